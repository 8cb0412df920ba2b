programs: [rustc, clippy-driver]
drop: [--error-format VALUE, --json VALUE, --color VALUE]
version: rustc --version
fixes:
  - {fixer: lint, run: fix --error-format=json, report: rustc, guessed_rules: ['E[0-9]*', syntax]}
  - {fixer: lint, run: fix --error-format=json, report: rustc-guesses, guess: takes a suggestion that rustc is not sure of}

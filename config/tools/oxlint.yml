programs: [oxlint]
version: tool --version
fixes:
  - {fixer: lint, run: fix --fix}
  - {fixer: lint, run: fix --fix --fix-suggestions, guess: takes a suggestion of oxlint}

programs: [typos]
drop: [--diff, --write-changes, -w]
version: tool --version
fixes: [{fixer: lint, run: fix --write-changes, guess: respells a name or a string, only_in_code: true}]

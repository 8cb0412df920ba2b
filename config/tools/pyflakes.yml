programs: [pyflakes]
version: tool --version
fixes:
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):[\d:]++ \S.* imported but unused$'
    run: ruff_rule F401
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):[\d:]++ f-string is missing placeholders'
    run: ruff_rule F541
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):[\d:]++ local variable \S++ is assigned to but never used'
    run: ruff_rule F841 --unsafe-fixes
    guess: deletes a variable that pyflakes calls unused

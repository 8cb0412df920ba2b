programs: [eslint, eslint_d]
drop: [--fix-dry-run, --cache, --format VALUE, -f VALUE, --output-file VALUE, -o VALUE]
rules: '^ ++\d++:\d++ ++error .*  (\S++)$'
version: tool --version
fixes:
  # With --quiet it leaves the warnings, which fail the call only if there are too many.
  - {fixer: lint, run: fix --fix --quiet, sign: 'potentially fixable with the .--fix. option', usual: [eslint, .]}
  - {fixer: lint, when: '--max-warnings', run: fix --fix}

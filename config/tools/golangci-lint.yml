programs: [golangci-lint]
drop: [--diff, -d, --diff-colored]
rules: '^\S+\.go:\d++:.* \((\w++)\)$'
version: tool --version
fixes:
  - {fixer: format, when: '^fmt\b', run: fix}
  - {fixer: lint, when: '(?:^| )run(?: |$)', run: fix --fix}

programs: [clang-tidy]
drop: [--export-fixes VALUE, -export-fixes VALUE]
version: tool --version | grep version
fixes:
  - fixer: lint
    run: fixes=$(mktemp); fix "--export-fixes=$fixes"; cat "$fixes"
    report: clang-tidy
    guessed_rules: ['clang-diagnostic-*']

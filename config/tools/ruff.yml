programs: [ruff]
drop: [--check, --diff, --statistics, --fix, --no-fix, --unsafe-fixes, --no-unsafe-fixes, --exit-non-zero-on-*,
       --output-format VALUE, --format VALUE, --output-file VALUE, -o VALUE]
rules: '\b([A-Z]{1,5}\d{3,4}) \[\*\]'
version: tool --version
fixes:
  - {fixer: format, when: '(?:^| )format(?: |$)', run: fix, sign: '^Would reformat: |File would be reformatted', usual: [ruff, format]}
  # Old releases have no `check`, and only one kind of fix.
  - fixer: lint
    when: &lints '^(?!(?:.* )?format(?: |$))'
    run: fix --fix --no-unsafe-fixes; [ $? != 2 ] || fix --fix
    sign: 'fixable with the .--fix. option'
    usual: [ruff, check]
  - {fixer: lint, when: *lints, run: fix --fix --unsafe-fixes, guess: takes a fix that ruff calls unsafe}

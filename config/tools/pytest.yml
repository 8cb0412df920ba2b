programs: [pytest, py.test]
drop: [-x, --exitfirst, --maxfail VALUE]
fixes:
  # syrupy, snapshottest and pytest-snapshot share the option.
  - {fixer: expect, shows: 'snapshots? failed|--snapshot-update', run: fix --snapshot-update}
  - {fixer: expect, shows: '--inline-snapshot=', run: 'unset CI GITHUB_ACTIONS; fix --inline-snapshot=fix'}
  - {fixer: expect, shows: 'FILES DIFFER|--force-regen', run: fix --force-regen}
  - {fixer: expect, shows: '--update-goldens|pytest_golden', run: fix --update-goldens}
focus:
  - shows: '^(?:FAILED|ERROR) \S+::'
    run: export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} -k '$(tests 's/\[.*//; s/.*(::|\/)//; s/[^[:alnum:]_.].*//' | joined ' or ')'"
    none: '^=* ?(?:\d++ skipped, )?\d++ deselected(?:, \d++ warnings?)? in '
  - {shows: '^[-_]++ coverage: platform ', run: 'export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} --no-cov"'}

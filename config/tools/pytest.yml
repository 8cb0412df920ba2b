programs: [pytest, py.test]
drop: [-x, --exitfirst, --maxfail VALUE]
fixes:
  # syrupy, snapshottest and pytest-snapshot share the option.
  - {fixer: expect, shows: 'snapshots? failed|--snapshot-update', run: fix --snapshot-update}
  - {fixer: expect, shows: '--inline-snapshot=', run: 'unset CI GITHUB_ACTIONS; fix --inline-snapshot=fix'}
  - {fixer: expect, shows: 'FILES DIFFER|--force-regen', run: fix --force-regen}
  - {fixer: expect, shows: '--update-goldens|pytest_golden', run: fix --update-goldens}

programs: [jest]
drop: [--ci, --bail]
fixes: [{fixer: expect, shows: 'snapshots? failed|Snapshot name: ', run: fix --ci=false --updateSnapshot}]
focus:
  - {shows: '^Test Suites: .*failed', run: 'add_to_node jest "$(echo --coverage=false; tests "s/ › .*//")"', none: ^No tests found}

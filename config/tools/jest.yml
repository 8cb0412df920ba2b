programs: [jest]
drop: [--ci, --bail]
fixes: [{fixer: expect, shows: 'snapshots? failed|Snapshot name: ', run: fix --ci=false --updateSnapshot}]
focus:
  - shows: '^Test Suites: .*failed'
    run: add_to_node jest "$(printf '%s\n' --coverage=false "--testPathIgnorePatterns=^(?!.*($(tests 's/ › .*//; s/^[./]*\///' | any))\$)")"
    none: ^No tests found

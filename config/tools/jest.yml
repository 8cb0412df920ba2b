programs: [jest]
drop: [--ci, --bail]
fixes: [{fixer: expect, shows: 'snapshots? failed|Snapshot name: ', run: fix --ci=false --updateSnapshot}]

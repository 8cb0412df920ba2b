programs: [vitest]
fixes: [{fixer: expect, shows: 'Snapshot `.*` mismatched|Snapshots .*\bfailed', run: fix --update}]

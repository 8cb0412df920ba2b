programs: [vitest]
fixes: [{fixer: expect, shows: 'Snapshot `.*` mismatched|Snapshots .*\bfailed', run: fix --update}]
focus:
  - {shows: '^ *+Test Files .*failed', run: 'add_to_node vitest "$(tests "s/ > .*//")"', none: ^No test files found}

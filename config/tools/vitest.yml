programs: [vitest]
fixes: [{fixer: expect, shows: 'Snapshot `.*` mismatched|Snapshots .*\bfailed', run: fix --update}]
# A name would only add to those that the check gives, so all other files are excluded.
focus:
  - shows: '^ *+Test Files .*failed'
    run: add_to_node vitest "--exclude=**/!($(tests 's/ > .*//; s/.*\///; s/\.[^.]*$//' | joined '|')).{js,ts,jsx,tsx,mjs,mts,cjs,cts}"
    none: ^No test files found

# And the other crates that keep expectations.
programs: [cargo]
drop: [--check]
fixes:
  - fixer: expect
    when: '(?:^| )(?:test|nextest|t)(?: |$)'
    shows: '(?i)snapshot|UPDATE_EXPECT|TRYBUILD=|TRYCMD=|goldenfile'
    run: |
      export INSTA_UPDATE=always INSTA_FORCE_PASS=1 UPDATE_EXPECT=1 TRYBUILD=overwrite TRYCMD=overwrite SNAPSHOTS=overwrite UPDATE_GOLDENFILES=1
      fix
focus:
  - shows: '^test \S++ \.\.\. FAILED$'
    run: add cargo "*' test '*" "$(echo --; tests)"

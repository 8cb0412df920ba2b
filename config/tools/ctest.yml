programs: [ctest]
focus:
  - shows: '^The following tests FAILED:'
    run: add ctest '*' "$(printf '%s\n' -R "^($(tests | any))\$")"

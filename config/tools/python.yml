# What Python and its checkers say of names and doctests.
programs: [python, pypy, pytest, py.test, flake8, pyflakes, pylint, mypy, ruff]
fixes:
  - fixer: lint
    finds: >-
      (?xJ) ^(?<file>[^\s:][^:\n]*+):[\d:]++\ (?:(?:F821\ )?[uU]ndefined\ name|error:\ Name(?=.*\ not\ defined)|E0602:\ Undefined\ variable)\ ['`"](?<name>\w++) |
      ^F821\ Undefined\ name\ `(?<name>\w++)`.*+\n\ ++-->\ (?<file>[^:\n]++): |
      (?:File\ "(?<file>[^"\n]++)",\ line|^(?<file>[^\s:]++):\d++:\ in)\ .*+\n(?:\ {4}(?!.*File\ ").*+\n){0,3}+[E\ ]*+NameError:\ name\ '(?<name>\w++)' |
      ^E\ ++NameError:\ name\ '(?<name>\w++)'.*+\n\n?(?<file>[^\s:]++):\d++:\ NameError
    run: edit undefined_name "$file" "$name"
    guess: imports or respells a name that is undefined
  - fixer: lint
    finds: >-
      (?xJ) File\ "(?<file>[^"\n]++)",\ line\ (?<line>\d++).*+\n(?:\ {4}.*+\n){0,3}+(?:Attribute|Import)Error:
      .*?(?:attribute|name)\ '(?<old>\w++)'.*Did\ you\ mean:\ '(?<new>\w++)' |
      ^(?<file>[^\s:][^:\n]*+):(?<line>\d++):.*\ has\ no\ attribute\ "(?<old>\w++)";\ maybe\ "(?<new>\w++)"
    run: sed -i "${line}s/\b$old\b/$new/" "$file"
    guess: takes the name that the error suggests
  - fixer: expect
    finds: >-
      (?xJ) ^File\ "(?<file>[^"\n]++)",\ line\ (?<line>\d++),.*+\nFailed\ example:\n(?:\ {4}.*+\n)++
      Expected:\n(?<old>(?:\ {4}.*+\n)++)Got:\n(?<new>(?:\ {4}.*+\n)++) |
      ^Expected:\n(?<old>(?:\ {4}.*+\n)++)Got:\n(?<new>(?:\ {4}.*+\n)++)\n(?<file>[^:\n]++):(?<line>\d++):\ DocTestFailure
    run: edit doctest "$file" "$line" "$old" "$new"
focus:
  - shows: '^(?:FAIL|ERROR): \w++ \([\w.]++\)'
    run: |
      for program in python python3 coverage; do
          ! command -v $program >/dev/null || add $program "*' -m unittest '*" "$(tests 's/ .*//; s/.*\./-k*./')"
      done
    none: '^NO TESTS RAN$'

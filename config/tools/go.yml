programs: [go]
drop: [-diff]
version: tool version
fixes:
  - {fixer: lint, when: '^mod tidy\b', run: fix}
  - fixer: lint
    finds: '^(?:vet: )?(?<file>\S+\.go):(?<line>\d++):\d++: "[^"\n]++" imported (?:as \w++ )?and not used'
    run: sed -i "${line}d" "$file"
  - fixer: lint
    finds: '^(?:vet: )?(?<file>\S+\.go):(?<line>\d++):\d++: (?|declared and not used: (?<name>\w++)|(?<name>\w++) declared (?:and|but) not used)'
    run: sed -Ei "${line}{s/^(\s*)$name :=/\1_ =/;t;s/\b$name\b/_/}" "$file"
    guess: discards a variable that Go calls unused
  - fixer: lint
    finds: '^(?:vet: )?(?<file>\S+\.go):\d++:\d++: (?:undefined|undeclared name): (?<name>[a-z]\w*+)$'
    run: |
      package=$(go list std | grep -v 'internal\|vendor' | grep -E -m1 "^$name$" || go list std | grep -m1 "/$name$") || exit
      if grep -q '^import (' "$file"; then
          sed -i "0,/^import (.*/s||&\n\t\"$package\"|" "$file" && gofmt -w "$file"
      else
          sed -i "0,/^package .*/s||&\n\nimport \"$package\"|" "$file"
      fi
    guess: imports the standard package whose name Go calls undefined
  - fixer: expect
    when: '^test\b'
    shows: '(?i)golden|snapshot|-update\b'
    run: export UPDATE_SNAPS=true UPDATE_SNAPSHOTS=true UPDATE_GOLDEN=true; again || fix -update
focus:
  - shows: '^ *+--- FAIL: (?:Test|Example|Fuzz)'
    run: add go "' test '*" "-run=^($(tests 's/.*\.((Test|Example|Fuzz)[^./]*).*/\1/' | any))\$"

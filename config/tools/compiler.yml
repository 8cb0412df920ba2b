programs: [cc, c++, gcc, g++, clang, clang++]
version: tool --version
fixes:
  - fixer: lint
    shows: ': (?:fatal )?error: '
    run: fix -fdiagnostics-parseable-fixits -fdiagnostics-color=never
    report: fix-it
    guessed_rules: ['*']
  - fixer: lint
    finds: '^(?<file>[^:\n]++):(?<line>\d++):\d++: error: unused variable \W++(?<name>\w++)'
    run: sed -Ei "${line}{/^[^,(]*\b$name\b[^,(]*;\s*$/d}" "$file"
    guess: deletes a variable that the compiler calls unused

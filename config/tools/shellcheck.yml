programs: [shellcheck]
drop: [--format VALUE, -f VALUE]
rules: '\b(SC\d{4})\b'
version: tool --version | grep ^version
fixes:
  - fixer: lint
    run: tool --format=diff "$@" | sed -E "s#^(---|\+\+\+) ([ab]/)?($PWD/|\./)?#\1 x/#" | git apply -
    guess: takes a suggestion of ShellCheck, and quoting can change what a script does

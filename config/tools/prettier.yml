programs: [prettier, bin-prettier]
drop: [--check, -c, --list-different, -l, --write, -w, --cache]
version: tool --version
fixes: [{fixer: format, run: tool --write "$@", sign: 'Code style issues found', usual: [prettier, .]}]

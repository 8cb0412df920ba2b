programs: [shfmt]
drop: [-d, --diff, -l, --list, -w, --write]
version: tool --version
fixes: [{fixer: format, run: tool -w "$@"}]

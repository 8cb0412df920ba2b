programs: [goimports]
drop: [-l, -d, -w]
fixes: [{fixer: format, run: tool -w "$@"}]

programs: [yapf]
drop: [--diff, -d, --quiet, -q, --in-place, -i]
version: tool --version
fixes: [{fixer: format, run: fix --in-place}]

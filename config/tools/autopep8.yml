programs: [autopep8]
drop: [--diff, -d, --exit-code, --in-place, -i]
version: tool --version
fixes: [{fixer: format, run: fix --in-place}]

programs: [docformatter]
drop: [--check, -c, --diff, -d, --in-place, -i]
version: tool --version
fixes: [{fixer: format, run: fix --in-place}]

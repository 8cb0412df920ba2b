programs: [autoflake]
drop: [--check, -c, --check-diff, -cd, --stdout, -s, --in-place, -i]
version: tool --version
fixes: [{fixer: lint, run: fix --in-place}]

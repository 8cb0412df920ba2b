programs: [pyupgrade]
fixes: [{fixer: lint, run: fix}]

programs: [standard, semistandard, ts-standard, xo]
version: tool --version
fixes: [{fixer: lint, run: fix --fix}]

programs: [stylelint]
drop: [--cache]
version: tool --version
fixes: [{fixer: lint, run: fix --fix}]

programs: [markdownlint, markdownlint-cli2]
rules: '\b(MD\d{3})/'
fixes: [{fixer: lint, run: fix --fix}]

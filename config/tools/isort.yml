programs: [isort]
drop: [--check, --check-only, -c, --diff, --df]
version: tool --version
fixes: [{fixer: format, run: fix, sign: 'Imports are incorrectly sorted|: I00[1-5] isort ', usual: [isort, .]}]

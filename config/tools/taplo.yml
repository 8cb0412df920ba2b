programs: [taplo]
drop: [--check, --diff]
version: tool --version
fixes: [{fixer: format, when: '(?:^| )(?:fmt|format)(?: |$)', run: fix}]

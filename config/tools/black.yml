programs: [black]
drop: [--check, --diff]
version: tool --version
fixes: [{fixer: format, run: fix, sign: '^would reformat |: BLK100 ', usual: [black, .]}]

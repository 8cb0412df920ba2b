programs: [rustfmt]
drop: [--check, -l, --files-with-diff, --emit VALUE]
version: tool --version
fixes: [{fixer: format, run: fix}]

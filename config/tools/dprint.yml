programs: [dprint]
drop: [check, --list-different, --fail-fast]
version: tool --version
fixes: [{fixer: format, when: '(?:^| )check(?: |$)', run: tool fmt "$@"}]

programs: [terraform, tofu]
drop: [-check, --check, -check=*, -diff, --diff, -write=*]
version: tool version
fixes: [{fixer: format, when: '(?:^| )fmt(?: |$)', run: fix}]

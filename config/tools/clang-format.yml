programs: [clang-format]
drop: [--dry-run, -dry-run, -n, --Werror, -Werror, --output-replacements-xml, -output-replacements-xml, -i]
version: tool --version
fixes: [{fixer: format, run: fix -i}]

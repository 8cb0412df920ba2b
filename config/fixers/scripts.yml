# The commands with which a project mends itself. All patterns are PCRE2.

# In the failure's output, the first group is a command that it recommends, if that matches `commands`.
hints:
  - '(?i:\b(?:run|running|re-?run|try|use|using|execute|invoke|with|via|by)\b)[^\n`''"]{0,40}?[`''"]{1,3}\$? ?([^`''"\n]{2,200})[`''"]'
  - '(?i:\b(?:run|execute)\b):? ++\$? ?([\w./][^\n`''"]{1,200}?)(?: ++(?:to|and|locally|first|before|then)\b.*|[.!]?)$'
  - '(?i:\b(?:run|execute|fix|with)\b)[^\n]{0,60}:\n\n? ++\$? ?([^\n]{2,200})$'
commands: >-
  (?x) \A (?! .*\b(?:audit|fund|install|uninstall|help|explain|init|login|doctor|ls|version|push|commit|publish|deploy|release|clippy)\b )
  (?! cargo\ (?:fix|test|build|check) | make\ (?:test|check|lint|clean)\z | \w++\ (?:run\ )?(?:test|lint)\z )
  (?:\w++=\S*+\ )*+
  (?: (?:make|npm|npx|pnpm|yarn|bun|deno|just|task|cargo|go|tox|nox|uvx?|poetry|pdm|hatch|pre-commit|prek|python[\d.]*+|node|bash|sh|rake|bundle|mvn|
  gradle|bazel|mise|invoke|buf|pytest)\ \S | make\z | \.?\.?/?[\w.-]++/[\w./-]++(?:\ |\z) )
# Such a command makes what is tested the new expectation.
accepts: '(?i)snap|golden|bless|approve|accept|baseline|expect|record|\s-u\b|-update\b|UPDATE\w*='

# In a file of this name, each match of `finds` gives a command: `run`, with the first group in place of NAME.
# One that `tidies` is tried only where no test failed, and first on the files that the failure names.
scripts:
  - file: package.json
    finds: '"((?:format|fmt|prettier|prettify|fix)(?:[:-](?:write|fix|all|lint|format))?|(?:lint|eslint|style)[:-]?fix)"\s*+:\s*+"(?![^"]*(?:--check|--list-different))'
    run: &node if [ -e pnpm-lock.yaml ]; then pnpm run NAME; elif [ -e yarn.lock ]; then yarn run NAME; else npm run NAME; fi
    shown: the script NAME
    tidies: true
  - {file: package.json, finds: '"((?:generate|gen|codegen|regen|regenerate)(?::[\w-]++)?)"\s*+:\s*+"', run: *node, shown: the script NAME}
  - {file: Makefile, finds: &tidy '^(format|fmt|style|reformat|fix|lint[-_]?fix|fix[-_](?:lint|style|format)|autofix|tidy|black)\s*+:(?!=)', run: make NAME, tidies: true}
  - {file: Makefile, finds: &generate '^(generate|gen|codegen|regen|regenerate|generated)\s*+:(?!=)', run: make NAME}
  - {file: justfile, finds: *tidy, run: just NAME, tidies: true}
  - {file: justfile, finds: *generate, run: just NAME}
  - {file: tox.ini, finds: '^\[testenv:(format|fmt|reformat|fix|autoformat|fix[-_]lint)\]', run: tox -e NAME, tidies: true}
  - {file: scripts/format, finds: '\A#', run: scripts/format, tidies: true}
  - {file: scripts/format.sh, finds: '\A#', run: bash scripts/format.sh, tidies: true}
  - {file: script/format, finds: '\A#', run: script/format, tidies: true}
  - {file: scripts/lint, finds: '--fix\b|--write\b', run: scripts/lint, tidies: true}
  - {file: .pre-commit-config.yaml, finds: '^\s*+repos:', run: pre-commit run --all-files, tidies: true}
  - {file: lefthook.yml, finds: &hook '^pre-commit:', run: &lefthook lefthook run pre-commit --all-files --force, tidies: true}
  - {file: .lefthook.yml, finds: *hook, run: *lefthook, tidies: true}
  # lint-staged takes the files that differ, here from the empty tree.
  - file: package.json
    finds: '"lint-staged"\s*+:'
    run: lint-staged --no-stash --diff "$(git hash-object -t tree /dev/null)..HEAD"
    shown: lint-staged
    tidies: true

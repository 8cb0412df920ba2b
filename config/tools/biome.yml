programs: [biome]
drop: [ci, check, --write, --fix, --apply, --unsafe]
version: tool --version
fixes:
  - {fixer: format, when: '^format\b', run: fix --write}
  # Before 1.8, --write was --apply.
  - {fixer: lint, when: '^lint\b', run: fix --write || fix --apply}
  - {fixer: lint, when: '^(?:check|ci)\b', run: tool check --write "$@" || tool check --apply "$@"}
  - {fixer: lint, when: '^lint\b', run: fix --write --unsafe, guess: &unsafe takes a fix that Biome calls unsafe}
  - {fixer: lint, when: '^(?:check|ci)\b', run: tool check --write --unsafe "$@", guess: *unsafe}

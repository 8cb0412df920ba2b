# These only report, so ruff and autopep8 mend the rules that they name, in the files that they name.
programs: [flake8, flake8p, pflake8, flakeheaven, pycodestyle]
rules: '^[^:\n]++:\d++:\d++: ([A-Z]++\d++) '
version: tool --version
fixes:
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: (?<code>F401|F541|F632|F811|W29[123]|W391|W605|E2\d\d|E30\d|E70[23]|E71[34]|D[234]\d\d|C4\d\d|B0\d\d) '
    run: ruff_rule "$code"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):(?<line>\d++):\d++: E501 line too long \(\d++ > (?<width>\d++)'
    run: python_wrap "$width"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: (?<code>E[123]\d\d|E401|E502|E70[123]|W[23]9\d|W50[34]) '
    run: borrow autopep8 --in-place --ignore-local-config --select "$code" "$file"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: F401 '
    run: borrow autoflake --in-place --remove-all-unused-imports --ignore-init-module-imports "$file"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: (?<code>F841|F401|E71[12]|E731|W29[13]) '
    run: ruff_rule "$code" --unsafe-fixes
    guess: takes a fix that ruff calls unsafe

programs: [pylint]
rules: '^[^:\n]++:\d++:\d++: ([CRWE]\d{4}): '
version: tool --version
fixes:
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: (?<code>W0611|W0404|W1309|C030[345]|W0107|W0301|R0205|C0414):'
    run: |
      ruff_rule "$(echo W0611=F401 W0404=F811 W1309=F541 C0303=W291,W293 C0304=W292 C0305=W391 W0107=PIE790 W0301=E703 \
          R0205=UP004 C0414=PLC0414 | tr ' ' '\n' | sed -n "s/^$code=//p")"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):(?<line>\d++):\d++: C0301: Line too long \(\d++/(?<width>\d++)'
    run: python_wrap "$width"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):\d++:\d++: W0612:'
    run: ruff_rule F841 --unsafe-fixes
    guess: deletes a variable that pylint calls unused

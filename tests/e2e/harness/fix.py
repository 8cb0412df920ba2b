"""What the tests of `darn fix` share."""

import pytest

from .jobs import with_named_candidates

BROKEN = {"value": "bad\n"}
CHECK = "grep -qx good value"
MEND = "echo good > value"
EXITS = {"green": 0, "fixed": 0, "partial": 1, "needs-review": 1, "unfixed": 1, "flaky": 1, "infra": 3}


def fixer_options(fixers):
    return [word for name, command in fixers.items() for word in ("--fixer", f"{name}={command}")]


def fix(darn, folder, outcome, *options, check=CHECK, **fixers):
    """Asserts the outcome and its exit status. Returns the document, with each candidate also under its name."""
    checks = ["--check", check] if check else []
    result = darn.json("fix", folder, *checks, *fixer_options(fixers), *options, exit=EXITS[outcome])
    if result["outcome"] != outcome:
        pytest.fail(f"expected {outcome}: {result}")
    return with_named_candidates(result)

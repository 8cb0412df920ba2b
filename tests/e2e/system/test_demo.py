"""The story that `make demo` tells."""

import subprocess

import pytest

from harness import DARND, REPOSITORY

DEMO = REPOSITORY / "config/demo/run"


@pytest.mark.needs("root")
def test_the_demo_rolls_one_candidate_back_and_promotes_the_next(scratch, monkeypatch):
    monkeypatch.setenv("DARN_BUILD", str(DARND.parent))
    monkeypatch.setenv("TMPDIR", str(scratch))
    output = subprocess.run([DEMO], capture_output=True, text=True, timeout=120, check=True).stdout
    story = [
        "staging failed with the fix by stubs",
        "rolled back staging",
        "rolled back dev",
        "promoted: the fix by codegen",
        "a thimble costs 120",
        "/login#",
    ]
    places = [output.find(line) for line in story]
    assert -1 not in places and places == sorted(places), output
    assert not list(scratch.glob("darn-demo.*"))

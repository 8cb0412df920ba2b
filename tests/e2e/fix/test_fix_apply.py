"""`darn fix --apply` while the person goes on editing."""

import json
import subprocess

import pytest

from harness import needs_root
from harness.fix import BROKEN, CHECK, MEND
from harness.jobs import job_run

pytestmark = needs_root


class Editing:
    """A run of `darn fix` whose commands can wait for the test's edits."""

    def __init__(self, darn, scratch, project):
        self.darn, self.project, self.folder = darn, project, scratch / "latch"
        self.folder.mkdir()

    def pause(self, name):
        return f"echo reached {name}; until ls {self.folder} | grep -qx {name}; do sleep 0.05; done"

    def run(self, check, mend, edits, *options):
        options += ("--expose", self.folder, "--check", check, "--fixer", f"mend={self.pause('fixer')}; {mend}")
        process = self.darn.start("fix", self.project, "-v", "--json", *options)
        for name, edit in edits.items():
            assert any(line.endswith(f"] reached {name}\n") for line in process.stderr)
            edit() if callable(edit) else self.project.write(edit)
            (self.folder / name).touch()
        output, _ = process.communicate(timeout=120)
        return {**json.loads(output), "exit": process.returncode}


@pytest.fixture
def editing(darn, scratch, make_project):
    return Editing(darn, scratch, make_project({**BROKEN, "wanted": "good\n", "long": "a\n1\n2\n3\n4\n5\nz\n"}))


@pytest.mark.parametrize("wanted, outcome, status", [("bad\n", "green", 0), ("other\n", "unfixed", 1)])
def test_a_patch_that_no_longer_holds_is_not_written(editing, wanted, outcome, status):
    result = editing.run("cmp value wanted", MEND, {"fixer": {"wanted": wanted}}, "--apply")
    assert (result["outcome"], result["exit"], result["apply_command"]) == (outcome, status, None)
    assert result["moved"] and not result["proved"] and not result["applied"]
    assert "files changed while darn worked" in result["reason"] and editing.project.read("value") == "bad\n"


def test_the_merge_is_what_is_proved_written_and_saved(editing):
    edit = {"long": "a\n1\n2\n3\nmine\n5\nz\n"}
    result = editing.run("grep -qx b long", "sed -i s/a/b/ long", {"fixer": edit}, "--apply")
    assert result["moved"] and result["proved"] and result["applied"]
    assert editing.project.read("long") == "b\n1\n2\n3\nmine\n5\nz\n"
    editing.project.write({"long": edit["long"]})
    subprocess.run(result["apply_command"], shell=True, check=True)


def test_staging_a_file_is_a_change_too(editing):
    editing.project.write({"draft": "bad\n"})
    check = f"{CHECK} && ! git diff --cached | grep -x +bad"
    result = editing.run(check, MEND, {"fixer": lambda: editing.project.git("add", "draft")}, "--apply")
    assert (result["outcome"], result["applied"]) == ("unfixed", False)


def test_a_checkout_that_never_rests_is_left_alone(editing):
    check = f"if test -e turn; then turn=$(cat turn); {editing.pause('$turn')}; fi; {CHECK}"
    edits = {name: {"turn": f"{turn}\n"} for turn, name in enumerate(["fixer", "0", "1", "2"])}
    result = editing.run(check, MEND, edits, "--apply")
    assert (result["outcome"], result["applied"]) == ("unfixed", False) and "changed again" in result["reason"]
    assert editing.project.read("value") == "bad\n"


def test_without_apply_the_patch_is_called_unproved(editing):
    result = editing.run(CHECK, MEND, {"fixer": {"notes": "mine\n"}})
    assert (result["outcome"], result["moved"], result["proved"]) == ("fixed", True, False)


def test_an_edit_after_the_last_proof_stops_the_write(make_project, state):
    def job(**spec):
        return job_run(spec | {"state": str(state), "directory": str(project.path)}, exit=None)

    project = make_project(BROKEN)
    fixers = [{"name": "mend", "use": "command", "run": MEND}]
    found = job(job="fix", project={"checks": [{"name": "check", "run": CHECK}], "fixers": fixers})
    project.write({"notes": "mine\n"})
    assert "changed after" in job(job="apply", patch=found["winning_patch"], seen=found["seen"])["message"]
    project.write({"notes": None})
    assert job(job="apply", patch=found["winning_patch"], seen=found["seen"])["files"] == ["value"]

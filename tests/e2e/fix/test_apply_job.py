"""The apply job, driven as the command line drives it."""

import os

from harness import needs_root, snapshot
from harness.jobs import job_run

LINES = "a\n1\n2\n3\nz\n"


def apply(state, directory, path="f", exit=0):
    before, after = ({"mode": 0o100644, "content": text} for text in (LINES, LINES.replace("a", "b")))
    patch = [{"path": path, "before": before, "after": after}]
    spec = {"job": "apply", "state": str(state), "directory": os.fsencode(directory).decode("latin-1"), "patch": patch}
    return job_run(spec, exit)


def test_a_patch_merges_into_uncommitted_work_and_leaves_the_index(make_project, state):
    project = make_project({"f": LINES, "sub/g": ""}, name="caf\u00e9 shop")
    project.write({"f": "a\r\n1\r\n2\r\n3\r\nmine\r\n"})
    index = (project.path / ".git/index").read_bytes()
    assert apply(state, project.path / "sub") == {"event": "result", "directory": str(project), "files": ["f"]}
    assert project.read("f") == "b\r\n1\r\n2\r\n3\r\nmine\r\n"
    assert (project.path / ".git/index").read_bytes() == index
    assert apply(state, project)["files"] == []
    assert len(list((state / "applied").iterdir())) == 1


def test_a_conflict_or_bad_input_changes_nothing(make_project, state):
    project = make_project({"f": LINES.replace("a", "mine")})
    before = snapshot(project.path)
    assert "conflicts with changes to f" in apply(state, project, exit=1)["message"]
    assert "forbidden path" in apply(state, project, path="../f", exit=2)["message"]
    assert "missing" in apply(state, project.path / "missing", exit=2)["message"]
    assert snapshot(project.path) == before


def test_a_checkout_in_the_middle_of_a_rebase_is_left_alone(make_project, state):
    project = make_project({"f": LINES})
    project.git("rebase", "--root", "--exec", "false", check=False)
    assert "rebase" in apply(state, project, exit=1)["message"]
    assert project.read("f") == LINES


@needs_root
def test_the_journal_stays_out_of_someone_elses_state_directory(make_project, state, scratch):
    os.chown(state, 65534, 65534)
    apply(state, make_project({"f": LINES}))
    assert list(state.iterdir()) == []
    assert len(list((scratch / "home/.local/state/darn/applied").iterdir())) == 1

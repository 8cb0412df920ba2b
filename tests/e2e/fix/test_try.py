"""`darn try`."""

import re
import signal

from harness import needs_root, snapshot


@needs_root
def test_each_command_gets_its_own_fork_and_the_check_decides(darn, make_project):
    project = make_project({"value": "bad\n", ".darn.yaml": "setup: echo ready > ~/setup\n"})
    before = snapshot(project.path)
    commands = ["echo good > value", "echo worse > value", "echo good > value; exit 4", "cat ~/setup", "sleep 600"]
    options = ["-C", project, "--timeout", "8s", "--check", "touch litter; grep -qx good value"]
    result = darn.json("try", *options, *commands)["candidates"]

    assert [row["command"] for row in result] == commands
    assert [row["verdict"] for row in result] == ["passed", "failed", "failed", "failed", "timeout"]
    assert [row["files"] for row in result] == [["value"]] * 3 + [[]] * 2
    assert "+good" in result[0]["patch"] and result[2]["status"] == 4 and "the check" in result[3]["reason"]
    assert snapshot(project.path) == before


@needs_root
def test_the_table_compares_and_the_status_says_whether_any_passed(darn, make_project, sandboxd):
    project = make_project()
    table = darn("try", "echo a > a; echo done", "echo broke; false", cwd=project).stdout
    assert re.search(r"^1 +echo a > a; echo done +passed .* 1 file, \+1 -0 +done$", table, re.M), table
    assert re.search(r"^2 +echo broke; false +failed .* it exited 1: broke$", table, re.M), table
    assert (
        darn.json("try", "--memory", "64M", "tail /dev/zero", cwd=project, exit=1)["candidates"][0]["verdict"] == "oom"
    )
    assert "setup" in darn.json("try", "--setup", "false", "true", cwd=project, exit=3)["error"]
    darn("try", " ", cwd=project, exit=2)


@needs_root
def test_an_interrupted_try_leaves_nothing(darn, make_project):
    process = darn.start("try", "-v", "-C", make_project(), "echo started; sleep 600")
    assert any("started" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130

"""`darn fix` as a person or a script uses it."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from harness import git, needs, needs_root, snapshot, wait_until, write_files
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.workers import Latch

pytestmark = needs_root


def whole(**fixers):
    """A .darn.yaml whose fixers keep also the changes that the check does not need."""
    return {".darn.yaml": json.dumps({"fixers": [{"name": n, "run": run, "whole": True} for n, run in fixers.items()]})}


def test_the_best_patch_is_saved_and_the_folder_is_untouched(darn, make_project):
    fixers = {
        "wordy": f"{MEND}; seq 9 > notes",
        "wrong": "echo worse > value",
        "idle": "true",
        "neat": f"{MEND}; false",
    }
    project = make_project({**BROKEN, **whole(**fixers)})
    before = snapshot(project)

    result = fix(darn, project, "fixed")

    assert [(c["fixer"], c["verdict"], c["rank"]) for c in result["candidates"]] == [
        ("wordy", "passed", 2),
        ("wrong", "failed", None),
        ("idle", "empty", None),
        ("neat", "passed", 1),
    ]
    assert result["winner"] == "neat"
    assert (result["neat"]["files"], result["neat"]["flags"], result["neat"]["reason"]) == (["value"], [], "")
    assert snapshot(project) == before
    subprocess.run(result["apply_command"], shell=True, check=True)
    assert project.read("value") == "good\n"


def test_equal_patches_are_verified_once_and_beat_a_smaller_one(darn, make_project):
    longer = f"{MEND}; echo more > notes"
    project = make_project({**BROKEN, **whole(small=MEND, one=longer, two=longer)})
    run = darn("fix", project, "-v", "--check", f"{CHECK} && echo verified-$((6 * 7))")
    assert len(re.findall(r"\[verify \w+\] verified-42", run.stderr)) == 2
    assert "the patch from one makes" in run.stdout


def test_apply_writes_exactly_the_patch_and_keeps_uncommitted_work(darn, make_project):
    recipe = whole(mend=f"{MEND}; rm old; printf 'b\\r\\n' | tee -a caf*; ln -s value link")
    project = make_project({"value": "good\n", "old": "x\n", "café menu.txt": b"a\r\n\xe9\r\n", **recipe})
    project.write({"value": "bad\n", "draft": "mine\n"})
    index = (project.path / ".git/index").read_bytes()

    result = fix(darn, project, "fixed", "--apply")

    assert result["applied"] and not result["moved"]
    assert {name: content for name, (_, content) in snapshot(project, [".git", ".darn.yaml"]).items()} == {
        "value": b"good\n",
        "draft": b"mine\n",
        "café menu.txt": b"a\r\n\xe9\r\nb\r\n",
        "link": "value",
    }
    assert (project.path / ".git/index").read_bytes() == index


def test_a_passing_check_runs_no_fixer(darn, make_project):
    result = fix(darn, make_project({"value": "good\n"}), "green", spoil="echo bad > value")
    assert (result["winner"], result["candidates"]) == (None, [])


@pytest.mark.parametrize(
    "check, options, cause",
    [
        ("no-such-tool --all", [], "no-such-tool"),
        pytest.param("make", [], "absent-compiler", marks=needs("make")),
        (CHECK, ["--setup", "echo no space left >&2; exit 7"], "setup exited 7: no space left"),
        (CHECK, ["--setup", "sleep 60", "--timeout", "1s"], "setup timed out"),
    ],
)
def test_a_missing_tool_or_failed_setup_is_infra(darn, make_project, check, options, cause):
    project = make_project({**BROKEN, "Makefile": "all:\n\tabsent-compiler a.c\n"})
    assert cause in fix(darn, project, "infra", *options, check=check, mend=MEND)["reason"]


def test_a_script_of_the_project_that_cannot_run_is_a_failure_to_fix(darn, make_project):
    project = make_project({"tool": "exit 0\n", "check.sh": "./tool\n"})
    assert fix(darn, project, "fixed", check="sh check.sh", mode="chmod +x tool")["mode"]["files"] == ["tool"]


def test_the_timeout_bounds_each_command(darn, make_project):
    check = f"if [ -e hang ]; then sleep 60; fi; {CHECK}"
    fixers = {"slow": f"{MEND}; sleep 60", "hangs": "touch hang", "quick": MEND}
    result = fix(darn, make_project(BROKEN), "fixed", "--timeout", "8s", check=check, **fixers)
    assert [result[name]["verdict"] for name in fixers] == ["timeout", "timeout", "passed"]


@pytest.mark.heavy
def test_a_fixer_reads_the_start_and_end_of_an_endless_log(darn, make_project):
    check = f'{CHECK} || {{ echo "first $CI"; yes | head -c 5000000; echo last; false; }}'
    log = '"$DARN_FAILURE_LOG"'
    reader = f'[ "$(wc -c < {log})" -lt 300000 ] && grep -qx "first true" {log} && grep -qx last {log} && {MEND}'
    fix(darn, make_project(BROKEN), "fixed", check=check, reader=reader)


def test_darn_yaml_gives_the_recipe_and_options_win(darn, make_project):
    recipe = f"""check: {CHECK}
fixers:
  - {{name: late, run: "{MEND}", round: 3}}
  - {{name: second, run: "{MEND}", round: 2}}
  - {{name: first, run: "true"}}
"""
    project = make_project({**BROKEN, ".darn.yaml": recipe})
    result = fix(darn, project, "fixed", check=None)
    assert [c["verdict"] for c in result["candidates"]] == ["cancelled", "passed", "empty"]
    assert [c["fixer"] for c in fix(darn, project, "unfixed", check=None, own="true")["candidates"]] == ["own"]
    fix(darn, project, "green", check="true")

    project.write({".darn.yaml": "chekc: true\n"})
    assert re.search(r"\.darn\.yaml.*1.*check", darn.json("fix", project, exit=2)["error"])


@needs("git")
def test_git_in_the_sandbox_has_history_and_an_empty_diff_can_be_reached(darn, make_project):
    project = make_project({"source": "1\n", "copy": "1\n"})
    project.git("tag", "-a", "-m", "First", "v1")
    project.write({"source": "2\n"})
    check = "git describe | grep -q ^v1 && cp source copy && git diff --exit-code"
    assert fix(darn, project, "fixed", check=check, generate="cp source copy")["generate"]["files"] == ["copy"]


def test_a_subfolder_is_the_project(darn, make_project):
    project = make_project({"app/value": "bad\n", "app/.darn.yaml": f"check: {CHECK}\n", "shared": "1\n"})
    result = fix(darn, project.path / "app", "fixed", check=None, mend=MEND, stray=f"{MEND}; echo 2 > ../shared")
    assert result["stray"]["verdict"] == "refused"
    subprocess.run(result["apply_command"], shell=True, check=True, cwd=project.path / "app")
    assert project.read("app/value") == "good\n"


@pytest.mark.parametrize("inside_ignored", [False, True])
def test_a_folder_without_git_works(darn, scratch, make_project, inside_ignored):
    folder = (make_project({".gitignore": "/it*\n"}).path if inside_ignored else scratch) / "it's naïve"
    write_files(folder, {"value": b"bad\r\n"})
    result = fix(darn, folder, "fixed", check="grep -q good value", mend="sed -i s/bad/good/ value")
    subprocess.run(result["apply_command"], shell=True, check=True)
    assert os.listdir(folder) == ["value"] and (folder / "value").read_bytes() == b"good\r\n"


@needs("make", "cc")
@pytest.mark.parametrize("age", [-5, 3600])
def test_stale_build_output_does_not_hide_a_break(darn, make_project, age):
    makefile = "check: app\n\t./app\napp: app.c\n\tcc -o app app.c\n"
    project = make_project({"Makefile": makefile, ".gitignore": "app\n", "app.c": "int main(void) { return 0; }\n"})
    subprocess.run(["make", "-s"], cwd=project, check=True)
    project.write({"app.c": "int main(void) { return 1; }\n"})
    os.utime(project.path / "app.c", (1e9, 1e9))
    os.utime(project.path / "app", (time.time() + age,) * 2)
    fix(darn, project, "fixed", check=None, mend="sed -i s/1/0/ app.c")


def test_setup_that_builds_runs_afresh_on_the_patch_and_is_no_part_of_it(darn, make_project):
    project = make_project({**BROKEN, "stamp": "old\n"})
    setup = "mkdir out && cp value out/ && echo new > stamp"
    result = fix(
        darn, project, "fixed", "--setup", setup, check="grep -qx good out/value", mend=f"{MEND}; touch stamp out/*"
    )
    assert result["mend"]["files"] == ["value"]


@needs("npm")
def test_setup_that_only_installs_runs_again_only_for_a_manifest(darn, make_project):
    project = make_project({**BROKEN, "package.json": '{"name": "a", "version": "1.0.0"}\n'})
    options = ["-v", "--setup", "npm install --offline --no-audit", "--check", CHECK]
    options += ["--fixer", f"code={MEND}", "--fixer", f"manifest={MEND}; sed -i s/1.0/1.1/ package.json"]
    log = darn("fix", project, *options).stderr
    assert "[verify manifest] up to date" in log and "[verify code] up to date" not in log


@needs("make", "cc")
def test_build_litter_is_no_part_of_the_patch(darn, make_project):
    makefile = "check:\n\techo started > build.log\n\tcc -MMD -o app app.c\n\t./app\n"
    project = make_project({"Makefile": makefile, "app.c": "int main(void) { return 0 }\n"})
    project.commit(whole(mend="sed -i 's/0/0;/' app.c; echo why > NEWS; make", idle="make"))
    result = fix(darn, project, "fixed", check=None)
    assert result["mend"]["files"] == ["NEWS", "app.c"]
    assert result["idle"]["verdict"] == "empty"
    assert "app.c:1:26: error: " in fix(darn, project, "unfixed", check=None, idle="true")["reason"]


@needs("git")
def test_a_new_file_that_the_check_makes_stays_if_it_is_the_fix(darn, make_project):
    check = 'echo made > table; test -z "$(git status --porcelain)"'
    assert fix(darn, make_project(), "fixed", check=check, make="echo made > table")["make"]["files"] == ["table"]


@pytest.mark.parametrize(
    "tool, check, files",
    [
        ("make", "make test", {"Makefile": "check := no\nall test: \r\n\ttrue\n", "go.mod": ""}),
        ("make", "make", {"Makefile": "all:\n\ttrue\n"}),
        ("npm", "npm test", {"package.json": '\ufeff{"scripts": {"test": "true"}}'}),
        ("cargo", "cargo test", {"Cargo.toml": ""}),
        ("go", "go test", {"go.mod": ""}),
        ("CMake", "ctest", {"CMakeLists.txt": ""}),
        ("CMake", "ctest", {"CMakeLists.txt": "enable_testing()\n", "Makefile": "test:\n"}),
        ("pytest", "python3 -m pytest", {"tests/test_a.py": ""}),
    ],
)
def test_the_usual_check_is_detected_and_named(darn, make_project, tool, check, files):
    run = darn("fix", make_project(files), "--setup", "false", exit=3)
    assert re.search(f"Check: .*{check}.*{tool}, detected from", run.stderr)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "--check"),
        (["--check", " "], "needs a command"),
        (["--allow", "https://example.invalid/path"], "--allow"),
        (["--fixer", "make generate"], "NAME=CMD"),
        (["--fixer", "a=true", "--fixer", "a=false"], "two fixers"),
        (["--timeout", "soon"], "--timeout"),
        (["--check", "true", "--state", "shop/state"], "inside"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(darn, make_project, arguments, message):
    project = make_project()
    before = snapshot(project)
    assert message in darn.json("fix", project, *arguments, exit=2)["error"]
    assert snapshot(project) == before


def test_a_missing_folder_is_named(darn):
    assert "nowhere" in darn.json("fix", "nowhere", exit=2)["error"]


def test_a_terminal_gets_live_rows_and_no_escapes_from_the_project(darn, make_project):
    project, titled = make_project(BROKEN), "mend=printf '\\033]0;x\\7\\n'"
    arguments = ["fix", project, "--check", CHECK, "--fixer", f"{titled}; {MEND}"]
    # Rows are drawn on a tick, so a state has to last to be seen.
    shown = darn.on_terminal(*arguments[:-1], f"{titled}; sleep 5; {MEND}")
    assert re.search(r"mend.*fixing", shown) and "\033[32m+good" in shown and "\033]" not in shown
    assert not re.search(r"\033\[\d+m", darn.on_terminal(*arguments, env={"NO_COLOR": "1"}))
    piped = darn(*arguments)
    assert "mend: passed\n" in piped.stderr and "\033" not in piped.stderr + piped.stdout


def start_and_reach(darn, project, *arguments):
    process = darn.start("fix", project, "-v", "--apply", *arguments)
    assert any(line.endswith("] reached\n") for line in process.stderr)
    return process


def processes_mentioning(text):
    return subprocess.run(["pgrep", "-f", text], capture_output=True).stdout.split()


@pytest.mark.parametrize("step", ["setup", "check", "fixer"])
def test_ctrl_c_returns_with_nothing_left_and_the_folder_untouched(darn, make_project, state, step):
    project = make_project(BROKEN)
    before = snapshot(project)
    nap = f"sleep 600.{os.getpid()}"
    commands = {"setup": "true", "check": CHECK, "fixer": "true", step: f"{MEND}; echo reached; {nap}"}
    options = ["--setup", commands["setup"], "--check", commands["check"], "--fixer", f"slow={commands['fixer']}"]
    process = start_and_reach(darn, project, *options, "--fixer", f"quick={MEND}")

    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 130
    assert not processes_mentioning(nap) and not processes_mentioning(str(state))
    assert not list(state.glob("scratch-*/*")) and not (state / "pool/image").exists()
    assert snapshot(project) == before


def test_ctrl_c_keeps_a_patch_that_has_passed(darn, make_project):
    project = make_project(BROKEN)
    process = darn.start("fix", project, "--check", CHECK, "--fixer", "slow=sleep 600", "--fixer", f"quick={MEND}")
    assert any("quick: passed" in line for line in process.stderr)

    process.send_signal(signal.SIGINT)

    last = process.stderr.read().splitlines()[-1]
    assert process.wait(30) == 130 and "from quick had passed" in last and project.read("value") == "bad\n"
    project.git("apply", last.split()[-1])
    assert project.read("value") == "good\n"


def test_the_next_run_sweeps_up_after_kill_9(darn, make_project, state):
    project = make_project(BROKEN)
    start_and_reach(darn, project, "--check", "echo reached; sleep 600").kill()
    wait_until(lambda: not processes_mentioning(str(state)), "the private service to stop")
    assert list(state.glob("scratch-*/*"))

    fix(darn, project, "fixed", mend=MEND)
    assert not list(state.glob("scratch-*/*"))


@pytest.mark.parametrize("edit, status, kept", [({"notes": "mine\n"}, 0, "good\n"), ({"value": "mine\n"}, 1, "mine\n")])
def test_an_edit_made_meanwhile_is_never_lost(darn, make_project, scratch, edit, status, kept):
    project, latch = make_project(BROKEN), Latch(scratch)
    mend = f"mend=echo reached; {latch.command}; {MEND}"
    process = start_and_reach(darn, project, "--expose", latch.folder, "--check", CHECK, "--fixer", mend)
    project.write(edit)
    latch.open()
    output, _ = process.communicate(timeout=60)
    assert process.returncode == status and project.read("value") == kept
    assert status != 0 or "Files changed while darn worked" in output
    assert git(project, "status", "--porcelain").count("\n") == 1 - status

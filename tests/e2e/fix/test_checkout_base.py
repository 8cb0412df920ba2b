"""A large checkout is kept between runs, and each run still sees what a fresh copy would hold."""

import os
import shutil
import subprocess

import pytest

from harness import needs_root, write_files
from harness.fix import fix

pytestmark = [needs_root, pytest.mark.heavy]

MANY = {f"many/{number // 100}/{number}": "" for number in range(2000)}
# All that a check can see of the files and of git.
LOOK = (
    "{ find . -path ./.git -prune -o -type f -printf '%p %m %s\\n' -o -printf '%p %y %l\\n'; git status --porcelain=2;"
    " git for-each-ref; git ls-files -s -v; git log --all --format=%H --raw;"
    " git grep --untracked --no-exclude-standard ''; } | LC_ALL=C sort | cksum"
)


def seen(darn, project, command):
    said = darn("fix", project, "--verbose", "--check", command).stderr
    return [line.removeprefix("[check] ") for line in said.splitlines() if line.startswith("[check]")]


def on_host(project):
    return subprocess.run(LOOK, shell=True, cwd=project, capture_output=True, text=True).stdout.strip()


def kept(darn):
    return [row["name"] for row in darn.json("sandbox", "list")]


def test_each_kind_of_change_arrives_and_nothing_else_is_copied(darn, make_project):
    project = make_project({**MANY, ".gitignore": "out\n*.log\n", "a": "1\n", "b/c": "1\n", "d": "1\n", "e.txt": "1\n"})
    write_files(
        project.path, {"out/kept": "1\n", "out/old/gone": "1\n", "draft": "1\n", "a": "dirty\n", "x.log": "1\n"}
    )
    stamp = "stat -c %z many/0/1"
    first = seen(darn, project, f"{LOOK}; {stamp}")
    assert first[0] == on_host(project) and len(kept(darn)) == 1

    def edit_in_place():
        project.git("checkout", "a")
        (project.path / "draft").unlink()
        shutil.rmtree(project.path / "out/old")
        write_files(project.path, {"out/kept": "2\n", "out/new": "1\n"})

    def change_kinds():
        shutil.rmtree(project.path / "b")
        (project.path / "d").unlink()
        (project.path / "a").chmod(0o755)
        project.commit({"b": "1\n", "d/e": "1\n"})
        project.git("branch", "side")

    def swap_ignored_and_tracked():
        project.git("add", "--force", "x.log")
        project.git("rm", "--cached", "e.txt")
        project.commit({".gitignore": "out\n*.txt\n"})
        project.git("branch", "-D", "side")

    def stage_and_intend():
        write_files(project.path, {"a": "staged\n", "meant": "1\n"})
        project.git("add", "a")
        project.git("add", "--intent-to-add", "meant")

    for change in (edit_in_place, change_kinds, swap_ignored_and_tracked, stage_and_intend, lambda: None):
        change()
        assert seen(darn, project, f"{LOOK}; {stamp}") == [on_host(project), first[1]], change


def test_newer_output_from_the_checkout_never_passes_for_built(darn, make_project):
    project = make_project(
        {**MANY, ".gitignore": "out\n", "source": "bad\n", "Makefile": "out: source\n\tcp source out\n"}
    )
    fix(darn, project, "green", check="true")
    project.write({"out": "good\n"})
    fix(darn, project, "unfixed", check="make && grep good out", idle="true")


def test_only_four_are_kept_and_none_of_a_small_checkout(darn, make_project, scratch):
    fix(darn, make_project(name="small"), "green", check="true")
    assert kept(darn) == []
    large, names = make_project(MANY), []
    for number in range(5):
        os.rename(scratch / f"place{number - 1}" if number else large.path, scratch / f"place{number}")
        fix(darn, scratch / f"place{number}", "green", check="true")
        names += set(kept(darn)) - set(names)
    assert sorted(kept(darn)) == sorted(names[1:])


def test_large_files_arrive_whole(darn, make_project):
    project = make_project()
    for name in ("committed", "untracked"):
        project.commit()
        subprocess.run(f"head -c 40M /dev/zero | tr '\\0' {name[0]} >{name}; chmod +x {name}", shell=True, cwd=project)
    expected = subprocess.run(
        "cksum committed untracked", shell=True, cwd=project, capture_output=True, text=True
    ).stdout
    assert (
        seen(darn, project, "test -x committed -a -x untracked && cksum committed untracked") == expected.splitlines()
    )

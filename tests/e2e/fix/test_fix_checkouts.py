"""`darn fix` on checkouts and toolchains as people really have them."""

import os
import subprocess

import pytest

from harness import Project, git, needs, needs_root, write_files
from harness.fix import BROKEN, CHECK, MEND, fix

pytestmark = needs_root


def assert_mended(darn, folder, check=CHECK):
    assert fix(darn, folder, "fixed", "--apply", check=check, mend=MEND)["mend"]["files"] == ["value"]
    assert (folder / "value").read_text() == "good\n"


def test_a_linked_worktree_has_its_own_files_and_history(darn, scratch, make_project):
    project = make_project({"value": "good\n"})
    project.git("worktree", "add", "-q", "-b", "topic", scratch / "linked")
    Project("linked", scratch / "linked", None).commit(BROKEN)
    assert_mended(darn, scratch / "linked", f"git log topic | grep -q Start && {CHECK}")


def test_a_submodule_has_its_content(darn, make_project):
    project = make_project(BROKEN)
    project.git("submodule", "-q", "add", make_project({"data": "real\n"}, name="library").origin, "library")
    project.commit()
    assert_mended(darn, project.path, f"grep -qx real library/data && {CHECK}")


def test_a_shallow_clone_works(darn, scratch, make_project):
    project = make_project()
    project.push(BROKEN)
    git(scratch, "clone", "-q", "--depth=1", f"file://{project.origin}", "shallow")
    assert_mended(darn, scratch / "shallow", f"git log >/dev/null && {CHECK}")


@needs("git-lfs")
def test_lfs_files_have_their_content(darn, make_project):
    project = make_project(BROKEN)
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "large filter=lfs -text\n", "large": "real\n"})
    assert "git-lfs" in project.git("show", "HEAD:large")
    assert_mended(darn, project.path, f"grep -qx real large && git diff --exit-code && {CHECK}")


def test_a_sha256_repository_works(darn, scratch):
    git(scratch, "init", "-q", "--object-format=sha256", "new")
    Project("new", scratch / "new", None).commit(BROKEN)
    assert_mended(darn, scratch / "new")


def test_a_sparse_index_works(darn, make_project):
    project = make_project({**BROKEN, "in/a": "1", "out/a": "2"})
    project.git("sparse-checkout", "set", "--sparse-index", "in")
    assert_mended(darn, project.path, f"test -e in/a && {CHECK}")


def test_a_reftable_repository_works_or_its_format_is_named(darn, scratch, make_project):
    git(scratch, "init", "-q", "--ref-format=reftable", "new", check=False)
    if (scratch / "new/.git").exists():
        Project("new", scratch / "new", None).commit(BROKEN)
        return assert_mended(darn, scratch / "new")
    project = make_project(BROKEN)
    project.git("config", "core.repositoryFormatVersion", "1")
    project.git("config", "extensions.refStorage", "reftable")
    assert "refstorage" in darn("fix", project, "--check", CHECK, exit=3).stderr.lower()


def test_an_editable_install_runs_the_forks_code(darn, make_project):
    project = make_project({".gitignore": ".venv\n", "src/shop.py": "VALUE = 1\n"})
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", project.path / ".venv"], check=True)
    next(project.path.glob(".venv/lib/*/site-packages")).joinpath("shop.pth").write_text(f"{project}/src\n")
    check = ".venv/bin/python -c 'import shop; assert shop.VALUE == 2'"
    fix(darn, project, "fixed", check=check, mend="echo VALUE = 2 > src/shop.py")


@needs("cmake", "make", "cc")
def test_a_cmake_cache_builds_the_forks_code(darn, make_project):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(shop C)\nadd_executable(app app.c)\n"
    project = make_project(
        {".gitignore": "build\n", "CMakeLists.txt": lists, "app.c": "int main(void) { return 1; }\n"}
    )
    subprocess.run("cmake -B build && cmake --build build", shell=True, cwd=project, check=True)
    result = fix(darn, project, "fixed", check="cmake --build build && build/app", mend="sed -i s/1/0/ app.c")
    assert result["mend"]["files"] == ["app.c"]


def test_toolchains_under_the_home_work_without_the_rest_of_it(darn, scratch, make_project, monkeypatch):
    home = scratch / "home"
    proxy = '#!/bin/sh\nexec "$RUSTUP_HOME/toolchains/stable/mend"\n'
    tools = {".cargo/bin/mend": proxy, ".rustup/toolchains/stable/mend": f"#!/bin/sh\n{MEND}\n"}
    tools |= {"sdk/bin/judge": '#!/bin/sh\n. "$(dirname "$(readlink -f "$0")")/../lib/rules"\n', "sdk/lib/rules": CHECK}
    private = [".cargo/credentials.toml", ".cargo/config.toml", ".local/share/keyring", "sdk/notes", "diary"]
    write_files(home, {**tools, **dict.fromkeys(private, "private\n")})
    (home / ".local/bin").mkdir()
    (home / ".local/bin/judge").symlink_to(home / "sdk/bin/judge")
    for name in ("CARGO_HOME", "RUSTUP_HOME"):
        monkeypatch.delenv(name, raising=False)
    project = make_project(BROKEN)
    assert "'judge'" in fix(darn, project, "infra", check="judge")["reason"]

    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{home}/.local/bin:{home}:{os.environ['PATH']}")
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("SHOP_TOKEN", "private")
    result = fix(darn, project, "fixed", check=f"grep -rsh private {home}; env; judge", mend="mend")
    assert "private" not in result["log"] and "TZ=Asia/Tokyo" in result["log"]

    monkeypatch.setenv("HOME", str(scratch / "other"))
    fix(darn, project, "fixed", check="judge", mend="mend")


def test_forks_share_no_tmp_home_shm_socket_or_port(darn, make_project):
    claim = (
        "import os, socket\n"
        "for folder in '/tmp', '/dev/shm', os.environ['HOME']: os.mkdir(folder + '/claimed')\n"
        "held = [socket.create_server(('127.0.0.1', 8080))]\n"
        "held += [socket.create_server(name, family=socket.AF_UNIX) for name in ('/tmp/socket', '\\0shop')]\n"
        "socket.create_connection(('127.0.0.1', 8080))\n"
        "print('claimed', flush=True)\n"
        "os.system('sleep 0.3')\n"
    )
    fixers = {f"f{number}": f"python3 claim.py && {MEND}" for number in range(3)}
    project = make_project({**BROKEN, "claim.py": claim})
    result = fix(darn, project, "fixed", check=f"python3 claim.py && {CHECK}", **fixers)
    assert [result[name]["verdict"] for name in fixers] == ["passed"] * 3


@pytest.mark.parametrize("source, output", [("src/part.ts", "dist/part.js"), ("part.c", "dist/part.o")])
@pytest.mark.parametrize("committed", [False, True])
def test_output_of_a_deleted_source_does_not_hide_the_break(darn, make_project, source, output, committed):
    project = make_project({".gitignore": "dist\n", source: "1", "src/main.ts": "1"})
    project.write({output: "1", "dist/main.js": "1", source: None})
    if committed:
        project.commit()
    assert "dist/main.js" in fix(darn, project, "unfixed", check=f"ls dist/main.js {output}", idle="true")["log"]


def test_the_target_of_a_protected_link_is_protected(darn, make_project):
    project = make_project({**BROKEN, "docs/x.md": "1\n", "docs/free.md": "1\n", "tools/hooks/a": "1\n", "sub/a": "1"})
    links = {"sub/CLAUDE.md": "../docs/hop", "docs/hop": "x.md", ".husky": "tools/hooks", "README": "docs/free.md"}
    for link, target in links.items():
        (project.path / link).symlink_to(target)
    project.commit()
    edits = {"file": "echo 2 > docs/x.md", "hop": "ln -sf free.md docs/hop", "below": "echo 2 > tools/hooks/new"}
    edits["free"] = "echo 2 > docs/free.md"
    result = fix(darn, project, "fixed", **{name: f"{MEND}; {edit}" for name, edit in edits.items()})
    assert [result[name]["verdict"] for name in edits] == ["refused"] * 3 + ["passed"]
    assert result["file"]["reason"] == "'docs/x.md' is linked from 'sub/CLAUDE.md', which is an agent's instructions"

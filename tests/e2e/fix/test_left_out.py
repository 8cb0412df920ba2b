"""What a checkout's check needs beyond its tracked files comes along, or is named with the option that brings it."""

import os
import shlex
import subprocess
import time
import zipfile

import pytest

from harness import needs, needs_root, write_files
from harness.fix import BROKEN, CHECK, MEND, fix

pytestmark = needs_root


def assert_named_and_brought(darn, folder, check, path, *options):
    result = fix(darn, folder, "unfixed", *options, check=check, idle="true")
    (item,) = [item for item in result["left_out"] if item["path"] == str(path)]
    assert item["option"] in result["reason"]
    assert fix(darn, folder, "green", *options, *shlex.split(item["option"]), check=check).get("left_out", []) == []


@pytest.mark.parametrize("path", [".env.test", "app/my test.key", "secrets", "cache/tool/.git"])
def test_a_secret_is_named_and_can_be_included(darn, make_project, path):
    project = make_project({".gitignore": ".env*\n*.key\nsecrets\ncache\n", "app/main": "1"})
    project.write({path if path.endswith(("test", "key")) else f"{path}/config": "1"})
    assert_named_and_brought(darn, project.path / "app", f"cd ..; test -e '{path}'", path)


def test_an_included_folder_keeps_its_secrets_back(darn, make_project):
    project = make_project({".gitignore": "data\n"})
    project.write({"data/late": "1", "data/site.key": "1"})
    os.utime(project.path / "data/late", (time.time() + 3600,) * 2)
    assert_named_and_brought(darn, project, "test -e data/late && ! test -e data/site.key", "data/late")


def test_a_file_past_the_size_limit_is_named(darn, make_project):
    project = make_project({".gitignore": "large\n"})
    with open(project.path / "large", "wb") as file:
        file.truncate(5 << 30)
    (item,) = fix(darn, project, "unfixed", check="test -e large", idle="true")["left_out"]
    assert item["option"] == "--include large" and "limit" in item["why"]


@pytest.mark.parametrize("path", ["absent", "../beside", ".git/config", "."])
def test_only_the_checkouts_own_files_can_be_included(darn, scratch, make_project, path):
    (scratch / "beside").touch()
    assert f"cannot include '{path}'" in fix(darn, make_project(), "infra", "--include", path)["reason"]


@pytest.mark.parametrize("ignored, target", [(True, "{}/shared"), (False, "../shared")])
def test_a_link_out_of_the_checkout_is_named(darn, scratch, make_project, ignored, target):
    write_files(scratch, {"shared/part": "1"})
    project = make_project({".gitignore": "linked\n" * ignored})
    for name, place in {"linked": target.format(scratch), "system": "/bin/sh", "inner": ".gitignore"}.items():
        (project.path / name).symlink_to(place)
    assert [item["path"] for item in fix(darn, project, "unfixed", check="false", idle="true")["left_out"]] == [
        "linked"
    ]
    assert_named_and_brought(darn, project, "test -e linked/part", "linked")


def test_empty_folders_come_along(darn, make_project):
    project = make_project({**BROKEN, ".gitignore": "logs\n", "src/main": "1"})
    project.write({"draft/note": "1"})
    folders = ["uploads/images", "src/empty", "draft/empty", "logs"]
    for folder in folders:
        (project.path / folder).mkdir(parents=True)
    assert fix(darn, project, "fixed", check=f"ls {' '.join(folders)} && {CHECK}", mend=MEND)["mend"]["files"] == [
        "value"
    ]


def test_try_a_failed_setup_and_the_text_all_name_it(darn, make_project):
    project = make_project({".gitignore": ".env*\n"})
    project.write({".env.test": "1"})
    option, needing = "--include .env.test", "grep -qs 1 .env*"
    assert option in darn("fix", project, "--check", needing, exit=1).stdout
    assert option in fix(darn, project, "infra", "--setup", needing)["reason"]
    assert option in darn("try", "-C", project, needing, exit=1).stdout
    assert darn.json("try", "-C", project, needing, exit=1)["left_out"][0]["option"] == option
    assert darn.json("try", "-C", project, *option.split(), needing)["left_out"] == []


@pytest.mark.parametrize(
    "source, living, stale, fresh",
    [
        ("src/a/index.ts", "src/b/index.ts", "dist/a/index.js", "dist/b/index.js"),
        ("src/part.ts", "src/moved/part.ts", "dist/part.js", "dist/moved/part.js"),
        ("pkg/old.py", "pkg/new.py", "dist/lib/pkg/old.py", "dist/lib/pkg/new.py"),
        ("res/old.properties", "res/new.properties", "dist/old.properties", "dist/new.properties"),
        ("api/old.proto", "api/new.proto", "dist/old_pb2.py", "dist/new_pb2.py"),
    ],
)
def test_output_of_a_source_on_another_branch_stays_out(darn, make_project, source, living, stale, fresh):
    project = make_project({".gitignore": "dist\n", living: "1"})
    project.git("checkout", "-qb", "other")
    project.commit({source: "1"})
    project.write({stale: "1", fresh: "1"})
    project.git("checkout", "-q", "main")
    result = darn.json("try", "-C", project, f"ls {fresh}", f"ls {stale}")
    assert [candidate["verdict"] for candidate in result["candidates"]] == ["passed", "failed"]
    assert [(item["path"], item["option"]) for item in result["left_out"]] == [(stale, "--include dist")]


@needs("go")
def test_go_finds_the_modules_that_the_host_has(darn, scratch, make_project, monkeypatch):
    versions = scratch / "proxy/example.test/part/@v"
    write_files(versions, {"v1.0.0.mod": "module example.test/part\n", "v1.0.0.info": '{"Version": "v1.0.0"}'})
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/part@v1.0.0/part.go", "package part\n")
    module = "module shop\ngo 1.18\nrequire example.test/part v1.0.0\n"
    project = make_project({"go.mod": module, "shop.go": 'package shop\nimport _ "example.test/part"\n'})
    monkeypatch.setenv("GOMODCACHE", str(scratch / "modules"))
    own = {"GOPROXY": f"file://{scratch}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    subprocess.run(["go", "mod", "tidy"], cwd=project, env=os.environ | own, check=True)
    fix(darn, project, "green", check="go list -deps")


def test_a_cache_that_a_tool_would_write_to_comes_only_without_a_network(darn, scratch, make_project, monkeypatch):
    monkeypatch.delenv("PYTHONUSERBASE", raising=False)
    site = subprocess.run(["/usr/bin/python3", "-m", "site", "--user-site"], capture_output=True, text=True).stdout
    assert site.startswith(str(scratch))
    write_files(scratch, {f"{site.strip()}/part.py": ""})
    project, check = make_project({"shop.py": "import part\n"}), "/usr/bin/python3 shop.py"
    fix(darn, project, "green", check=check)
    assert_named_and_brought(darn, project, check, f"{os.environ['HOME']}/.local/lib", "--allow", "127.0.0.1:1")

"""`darn check-config` and darnd's start-up, with the real stage, fixer and source kinds."""

import re
import subprocess

import pytest

from harness import DARND, REPOSITORY

SAMPLE = """\
# Café
projects:
  shop:
    remote: dépôt à part.git
    hooks: {generic: {secret_file: shop.secret}}
    check: |
      make
      make test
    fixers:
      - use: format
    pipelines:
      branch: [sandbox, verify, dev, staging, production]
    stages:
      dev: {type: worktree, path: dev, approve: false}
      staging: {type: release, path: /srv/shop, health: "http://127.0.0.1:8080/up", soak: 5m, auto: [format]}
      production: {type: command, deploy: ./deploy, rollback: ./deploy --back}
"""


@pytest.fixture
def path(scratch):
    folder = scratch / "my réglages"
    folder.mkdir()
    (folder / "shop.secret").write_text("hush-hush\n")
    (folder / "darn.yaml").write_text(SAMPLE)
    return folder / "darn.yaml"


def test_relative_paths_start_at_the_files_folder(darn, scratch, path):
    result = darn.json("check-config", path.relative_to(scratch))
    shop = result["config"]["projects"]["shop"]
    assert result["projects"] == ["shop"]
    assert shop["remote"] == str(path.parent / "dépôt à part.git")
    assert shop["stages"]["dev"]["path"] == str(path.parent / "dev")
    assert [stage["approve"] for stage in shop["stages"].values()] == [False, True, True]
    assert "is valid" in darn("check-config", path).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_means_the_same(darn, path, encoding):
    expected = darn.json("check-config", path)
    path.write_bytes(SAMPLE.replace("\n", "\r\n").encode(encoding))
    assert darn.json("check-config", path) == expected


def test_no_secret_is_printed(darn, path):
    path.write_text(SAMPLE.replace("dépôt à part.git", "https://bot:t0ken@git.example.com/shop.git"))
    output = darn("check-config", "--json", path).stdout
    assert "https://***@git.example.com/shop.git" in output
    assert "t0ken" not in output and "hush" not in output


def test_both_programs_name_the_file_the_line_and_the_nearest_key(darn, path):
    path.write_text(SAMPLE.replace("soak:", "saok:"))
    cause = f"{path}:15: unknown key 'saok'; the nearest is 'soak'"
    assert cause in darn("check-config", path, exit=2).stderr
    assert cause in darn.json("check-config", path, exit=2)["error"]

    daemon = subprocess.run([DARND, "--config", path], capture_output=True, text=True, timeout=30)
    assert daemon.returncode == 2 and cause in daemon.stderr


@pytest.mark.parametrize("name, cause", [("absent.yaml", "No such file"), (".", "Is a directory"), (DARND, "")])
def test_what_is_no_configuration_file_is_a_usage_error(darn, name, cause):
    error = darn.json("check-config", name, exit=2)["error"]
    assert str(name) in error and cause in error


def test_the_default_file_is_valid_and_so_is_its_commented_example(darn, path):
    default = REPOSITORY / "config/darn.yaml"
    for name in ("model.key", "shop.token"):
        (path.parent / name).write_text("hush-hush\n")
    assert darn.json("check-config", default)["projects"] == []
    path.write_text(re.sub(r"^#(  |$)", r"\1", default.read_text(), flags=re.M))
    assert darn.json("check-config", path)["projects"] == ["shop"]


def test_the_manuals_examples_are_valid(darn, path):
    examples = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs/reference/configuration.md").read_text(), re.S)
    assert examples
    for example in examples:
        path.write_text(example)
        assert darn.json("check-config", path)["projects"]

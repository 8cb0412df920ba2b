"""The `dependency` fixer, with the real npm, pip, cargo and go, and registries on this host."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest
from fixing import fix
from harness import needs, needs_root, write_files
from harness.registries import NpmRegistry, build_wheel

pytestmark = [needs_root, pytest.mark.heavy]

ONLY = "fixers: [{use: dependency}]\n"
WORKS, BROKEN = {"index.js": "module.exports = 1"}, {"index.js": "module.exports = 2"}
MANIFEST = (
    '{\r\n\t"name": "shop",\r\n\t"dependencies": {\r\n\t\t"till": "^1.0.0",\r\n\t\t"bell": "^1.0.0"\r\n\t}\r\n}\r\n'
)
NODE = {"package.json": MANIFEST, ".gitignore": "node_modules\n", ".darn.yaml": ONLY}
NODE_CHECK = "node -e 'process.exit(require(\"till\") - 1)'"


@pytest.fixture
def registry():
    with NpmRegistry() as server:
        server.publish("@shop/coins", "1.0.0", WORKS)
        server.publish("till", "1.0.0", {"index.js": "module.exports = require('@shop/coins')"}, {"@shop/coins": "^1"})
        server.publish("bell", "1.0.0", WORKS)
        yield server


def on_host(project, script):
    subprocess.run(f"export no_proxy=127.0.0.1; {script}", shell=True, cwd=project, check=True, capture_output=True)


def npm(registry, command):
    return f"npm {command} --registry {registry.url} --no-audit --no-update-notifier"


def npm_fix(darn, project, registry, outcome, command, *options):
    setup = ["--setup", npm(registry, command), "--allow", registry.address]
    return fix(darn, project, outcome, *setup, *options, check=NODE_CHECK)


def drifted(result):
    return [(row["ecosystem"], row["name"], row["from"], row["to"]) for row in result["drifted"]]


@needs("npm")
def test_nothing_was_committed_but_a_dependency_released_a_new_version(daemon, darn, make_project, registry):
    project = make_project(NODE)
    keys = {"setup": npm(registry, "install --no-package-lock"), "network": [registry.address], "check": NODE_CHECK}
    daemon.add_project(project, **keys).start()
    daemon.wait_for("not-reproduced", daemon.webhook(project)["incident"])

    registry.publish("@shop/coins", "1.1.0", BROKEN)
    registry.publish("bell", "1.1.0", WORKS)
    darn("retry", 1)
    daemon.wait_for("verified", 1)
    shown = darn("show", 1).stdout
    assert "npm @shop/coins: 1.0.0 -> 1.1.0" in shown and "npm bell" not in shown and "flagged" not in shown
    darn("apply", 1, cwd=project)
    pin = '\t},\r\n\t"overrides": {\r\n\t\t"@shop/coins": "1.0.0"\r\n\t}\r\n}'
    assert project.read("package.json") == MANIFEST.replace("\t}\r\n}", pin)


@needs("npm")
def test_darn_fix_compares_with_what_the_checkout_has_installed(darn, make_project, registry):
    project = make_project(NODE)
    on_host(project, npm(registry, "install --no-package-lock"))
    for version in ("1.1.0", "1.2.0"):
        registry.publish("till", version, BROKEN)
    result = npm_fix(darn, project, registry, "fixed", "update --no-package-lock", "--apply")
    assert drifted(result) == [("npm", "till", "1.0.0", "1.2.0")]
    assert project.read("package.json") == MANIFEST.replace('"till": "^1.0.0"', '"till": "1.0.0"')


@needs("npm")
def test_a_lockfile_out_of_step_is_renewed_without_the_registrys_address(darn, make_project, registry):
    project = make_project({**NODE, "package.json": MANIFEST.replace(',\r\n\t\t"bell": "^1.0.0"', "")})
    on_host(project, npm(registry, "install --package-lock-only --omit-lockfile-registry-resolved"))
    project.commit({"package.json": MANIFEST})
    result = npm_fix(darn, project, registry, "fixed", "ci", "--apply")
    assert result["dependency"]["files"] == ["package-lock.json"]
    lock = project.read("package-lock.json")
    assert "node_modules/bell" in json.loads(lock)["packages"] and "127.0.0.1" not in lock

    project.commit({"package-lock.json": None})
    assert "setup exited 1" in npm_fix(darn, project, registry, "infra", "ci")["reason"]


@needs("npm")
def test_a_locked_release_is_updated_when_a_newer_one_mends_it(darn, make_project, registry):
    registry.publish("till", "1.1.0", {"index.js": "throw Error('jammed')"})
    project = make_project(NODE)
    on_host(project, npm(registry, "install --package-lock-only --omit-lockfile-registry-resolved"))
    registry.publish("till", "1.1.1", WORKS)
    result = npm_fix(darn, project, registry, "fixed", "ci", "--apply")
    assert result["dependency"]["details"]["offer"] == "update"
    assert project.read("package.json") == MANIFEST.replace('"till": "^1.0.0"', '"till": "^1.1.1"')
    assert json.loads(project.read("package-lock.json"))["packages"]["node_modules/till"]["version"] == "1.1.1"


@pytest.fixture
def pip_fix(darn, scratch):
    wheels, site = scratch / "wheels", ".venv/lib/python3/site-packages"
    build_wheel(wheels, "till", "1.0", {"till.py": "from coin_box import count"}, ["coin-box"])
    build_wheel(wheels, "coin-box", "1.9", {"coin_box.py": "count = 1"})
    build_wheel(wheels, "coin-box", "1.10", {"coin_box.py": "total = 1"})
    install = f"/usr/bin/python3 -m pip install --no-index -f {wheels} --target {site}"

    def run(project, outcome, what="-r requirements.txt", module="till"):
        options = ["--setup", f"{install} {what}", "--expose", wheels, "--apply"]
        return fix(darn, project, outcome, *options, check=f"PYTHONPATH={site} /usr/bin/python3 -c 'import {module}'")

    return run


def test_with_no_record_earlier_releases_of_a_named_package_are_tried(make_project, pip_fix):
    project = make_project({"requirements.txt": "\ufefftill  # sums\r\n", ".darn.yaml": ONLY})
    assert drifted(pip_fix(project, "fixed")) == [("pip", "coin-box", "1.9", "1.10")]
    assert project.read("requirements.txt") == "\ufefftill  # sums\r\ncoin-box==1.9\r\n"


def test_a_pin_below_the_range_that_someone_wrote_needs_review(make_project, pip_fix):
    project = make_project({"requirements.txt": "till\nCoin_Box>=1.10\n", ".darn.yaml": ONLY})
    candidate = pip_fix(project, "needs-review")["dependency"]
    assert candidate["flags"] == ["revert"] and "+Coin_Box==1.9\n" in candidate["patch"]


def test_a_pin_goes_into_a_constraints_file_that_setup_names_or_that_has_the_package(make_project, pip_fix):
    project = make_project({"requirements.txt": "till\n", "pins/all.txt": "till<2\n", ".darn.yaml": ONLY})
    assert pip_fix(project, "fixed", "-r requirements.txt -c pins/all.txt")["dependency"]["files"] == ["pins/all.txt"]
    assert project.read("pins/all.txt") == "till<2\ncoin-box==1.9\n"

    project.commit({"requirements.txt": "-c pins/all.txt\ntill\n", "pins/all.txt": "coin-box<2\n"})
    assert pip_fix(project, "fixed")["dependency"]["files"] == ["pins/all.txt"]
    assert project.read("pins/all.txt") == "coin-box==1.9\n"


def test_a_pin_goes_into_pyproject_toml(make_project, pip_fix):
    pytest.importorskip("setuptools")
    manifest = '[project]\nname = "shop"\nversion = "1"\ndependencies = [\n    "till",  # sums\n]\n'
    files = {"pyproject.toml": manifest, "shop.py": "", ".gitignore": "/build\n*.egg-info\n"}
    project = make_project({**files, ".darn.yaml": ONLY})
    assert pip_fix(project, "fixed", "--no-build-isolation .")["dependency"]["files"] == ["pyproject.toml"]
    assert project.read("pyproject.toml") == manifest.replace("sums\n", 'sums\n    "coin-box==1.9",\n')


def test_an_older_checker_that_no_green_run_used_needs_review(make_project, pip_fix, scratch):
    build_wheel(scratch / "wheels", "pyflakes", "1.0", {"pyflakes.py": ""})
    build_wheel(scratch / "wheels", "pyflakes", "2.0", {"pyflakes.py": "exit('pyflakes: undefined name')"})
    project = make_project({"requirements.txt": "pyflakes\n", ".darn.yaml": ONLY})
    candidate = pip_fix(project, "needs-review", module="pyflakes")["dependency"]
    assert candidate["flags"] == ["changes-check"] and "part of the check" in candidate["reason"]


def go_release(proxy, version, value):
    folder, module = proxy / "example.com/till/@v", "module example.com/till\n"
    write_files(folder, {f"{version}.mod": module, f"{version}.info": json.dumps({"Version": version})})
    with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive, open(folder / "list", "a") as versions:
        archive.writestr(f"example.com/till@{version}/go.mod", module)
        archive.writestr(f"example.com/till@{version}/till.go", f"package till\nconst {value} = 1\n")
        versions.write(version + "\n")


@needs("go")
def test_go_gets_its_sums_and_a_pin(darn, scratch, make_project):
    proxy = scratch / "proxy"
    go_release(proxy, "v1.0.0", "Count")
    module = "module shop\n\ngo 1.19\n\nrequire example.com/till v1.0.0\n"
    source = 'package shop\nimport "example.com/till"\nconst N = till.Count\n'
    project = make_project({"go.mod": module, "shop.go": source, ".darn.yaml": ONLY})
    options = ["--expose", proxy, "-e", f"GOPROXY=file://{proxy}", "-e", "GOSUMDB=off", "--apply"]
    assert fix(darn, project, "fixed", *options, check="go build")["dependency"]["files"] == ["go.sum"]

    go_release(proxy, "v1.1.0", "Total")
    result = fix(darn, project, "fixed", *options, "--setup", "go get -u", check="go build")
    assert drifted(result) == [("go", "example.com/till", "v1.0.0", "v1.1.0")]
    assert "replace example.com/till => example.com/till v1.0.0" in project.read("go.mod")


def crate_release(folder, version):
    manifest = f'[package]\nname = "till"\nversion = "{version}"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": "", ".cargo-checksum.json": '{"files": {}}'}
    write_files(folder / f"till-{version}", files)


@needs("cargo")
def test_cargo_gets_a_pin_and_a_lockfile(darn, scratch, make_project, monkeypatch):
    crates, rustup = scratch / "crates", os.path.dirname(shutil.which("cargo")) + "/../../.rustup"
    if os.path.isdir(rustup):
        monkeypatch.setenv("RUSTUP_HOME", os.path.abspath(rustup))
    crate_release(crates, "1.0.0")
    manifest = '[package]\r\nname = "shop"\r\nversion = "0.1.0"\r\n\r\n[dependencies]\r\ntill = "1"  # sums\r\n'
    config = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\ndirectory = "{crates}"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": "", ".cargo/config.toml": config, ".gitignore": "Cargo.lock\n"}
    project = make_project({**files, ".darn.yaml": ONLY})
    on_host(project, "cargo generate-lockfile")
    crate_release(crates, "1.1.0")
    options, check = ["--expose", crates, "--apply", "--setup"], "cargo tree | grep 'till v1.0.0'"
    result = fix(darn, project, "fixed", *options, "cargo update", check=check)
    assert drifted(result) == [("cargo", "till", "1.0.0", "1.1.0")]
    assert project.read("Cargo.toml") == manifest.replace('"1"', '"=1.0.0"')

    project.commit({".gitignore": None, "Cargo.toml": project.read("Cargo.toml").replace("0.1.0", "0.2.0")})
    result = fix(darn, project, "fixed", *options, "cargo fetch --locked", check=check)
    assert result["dependency"]["files"] == ["Cargo.lock"]

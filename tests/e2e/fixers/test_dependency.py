"""The `dependency` fixer, with the real npm, pip, cargo and go, and registries on this host."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest

from harness import needs, needs_root, write_files
from harness.fix import fix
from harness.registries import NpmRegistry, build_wheel, publish_crate, served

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


def pin_take(project, result):
    project.git("apply", input=result["dependency"]["patch"])
    return result["dependency"]["files"]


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
    assert project.read("package.json") == MANIFEST.replace('"till": "^1.0.0"', '"till": "^1.0.0 <=1.0.0"')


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


@needs("npm")
def test_a_deprecated_release_is_flagged_in_the_registrys_words_whoever_pins_it(darn, make_project, registry):
    project = make_project(NODE)
    on_host(project, npm(registry, "install --no-package-lock"))
    registry.publish("till", "1.1.0", BROKEN)
    npm_fix(darn, project, registry, "fixed", "update --no-package-lock")

    registry.deprecate("till", "1.0.0", "it rounds down")
    fixers = "[{use: dependency}, {use: replay}, {name: own, run: sed -i /till/s/.1.0.0/1.0.0/ package.json}]"
    project.commit({".darn.yaml": f"fixers: {fixers}\n"})
    result = npm_fix(darn, project, registry, "needs-review", "update --no-package-lock")
    for name in ("dependency", "replay", "own"):
        assert result[name]["flags"] == ["guess"] and "deprecated: it rounds down" in result[name]["reason"]


@needs("npm")
@pytest.mark.parametrize("others", [{}, {"till": "1.0.0"}])
def test_a_deprecated_release_is_flagged_when_it_is_added(darn, make_project, registry, others):
    project = make_project({**NODE, "package.json": json.dumps({"name": "shop", "dependencies": others})})
    for version in ("2.0.0", "2.0.1"):
        registry.publish("bell", version, WORKS)
    registry.deprecate("bell", "2.0.0", "it is cracked")
    options = ["--setup", npm(registry, "install --no-package-lock"), "--allow", registry.address]
    add = "npm pkg set dependencies.bell="
    result = fix(
        darn, project, "fixed", *options, check="test -d node_modules/bell", old=add + "2.0.0", new=add + "2.0.1"
    )
    assert result["new"]["flags"] == [] and "deprecated: it is cracked" in result["old"]["reason"]


@needs("npm")
def test_a_pin_is_seen_where_the_check_itself_installs(darn, make_project, registry):
    project = make_project(NODE)
    registry.publish("till", "1.1.0", BROKEN)
    registry.deprecate("till", "1.0.0", "it rounds down")
    check, pin = (
        f"{npm(registry, 'install --no-package-lock')} && {NODE_CHECK}",
        "sed -i /till/s/.1.0/1.0/ package.json",
    )
    result = fix(darn, project, "needs-review", "--allow", registry.address, check=check, own=pin)
    assert "deprecated: it rounds down" in result["reason"]


@needs("npm")
def test_a_pin_that_starts_a_chain_stays_flagged(darn, make_project, registry):
    project = make_project({**NODE, ".darn.yaml": "fixers: [{use: dependency}, {name: own, run: touch done}]\n"})
    on_host(project, npm(registry, "install --no-package-lock"))
    registry.publish("till", "1.1.0", BROKEN)
    options = ["--setup", npm(registry, "update --no-package-lock"), "--allow", registry.address]
    result = fix(darn, project, "needs-review", *options, check=f"{NODE_CHECK} && cat done")
    assert "+" in result["winner"] and "no green run" in result["reason"]


@needs("npm")
def test_an_update_passes_over_a_deprecated_release(darn, make_project, registry):
    registry.publish("till", "1.1.0", {"index.js": "throw Error('jammed')"})
    project = make_project(NODE)
    on_host(project, npm(registry, "install --package-lock-only --omit-lockfile-registry-resolved"))
    for version in ("1.1.1", "1.1.2"):
        registry.publish("till", version, WORKS)
    registry.deprecate("till", "1.1.2", "published by mistake")
    assert '"^1.1.1"' in npm_fix(darn, project, registry, "fixed", "ci")["dependency"]["patch"]


@pytest.mark.parametrize(
    "tool, lockfile",
    [pytest.param(tool, name, marks=needs(tool)) for tool, name in (("yarn", "yarn.lock"), ("pnpm", "pnpm-lock.yaml"))],
)
def test_other_package_managers_renew_their_lockfiles(darn, make_project, registry, scratch, tool, lockfile):
    registry.publish("till", "1.1.0", {"index.js": "throw Error('jammed')"})
    project = make_project(NODE)
    project.commit({".npmrc": f"registry={registry.url}\n", ".yarnrc": f'registry "{registry.url}"\n'})
    install = f"{tool} install"
    on_host(
        project, f"env -i PATH=$PATH HOME={scratch} YARN_CACHE_FOLDER={scratch}/yarn {install} && rm -r node_modules"
    )
    registry.publish("till", "1.1.1", WORKS)
    options = ["--setup", f"{install} --frozen-lockfile", "--allow", registry.address, "--apply"]
    files = fix(darn, project, "fixed", *options, check=NODE_CHECK)["dependency"]["files"]
    assert files == ["package.json", lockfile] and "1.1.1" in project.read(lockfile)

    registry.publish("bell", "2.0.0", WORKS)
    project.commit({"package.json": project.read("package.json").replace('"bell": "^1', '"bell": "^2')})
    assert fix(darn, project, "fixed", *options, check=NODE_CHECK)["dependency"]["files"] == [lockfile]


@needs("npm")
def test_a_pin_that_leaves_a_lockfile_out_of_step_is_flagged(darn, make_project, registry):
    project = make_project({**NODE, "deno.lock": "{}\n"})
    on_host(project, npm(registry, "install --no-package-lock"))
    registry.publish("till", "1.1.0", BROKEN)
    result = npm_fix(darn, project, registry, "needs-review", "update --no-package-lock")
    assert "leaves 'deno.lock' out of step" in result["reason"]


@needs("npm")
def test_the_package_that_a_commit_bumps_in_a_workspace_is_named(darn, make_project, registry):
    registry.publish("till", "2.0.0", BROKEN)
    member = MANIFEST.replace("shop", "member")
    project = make_project({**NODE, "package.json": '{"workspaces": ["p/*"]}', "p/a/package.json": member})
    project.commit({"p/a/package.json": member.replace('"till": "^1', '"till": "^2')})
    result = npm_fix(darn, project, registry, "needs-review", "install --no-package-lock")
    assert drifted(result) == [("npm", "till", "1.0.0", "2.0.0")] and result["reason"].startswith("no fix was found")
    assert result["dependency"]["files"] == ["p/a/package.json"]


@needs("npm")
def test_with_no_record_drift_is_found_by_date(darn, make_project, registry, monkeypatch):
    names = ["bell", "a", "b", "c", "d"]
    for name in names[1:]:
        registry.publish(name, "1.0.0", WORKS)
    for name in names:
        registry.publish(name, "1.1.0", WORKS)
    for version, files in (("1.1.0", WORKS), ("1.2.0", BROKEN), ("1.3.0", BROKEN)):
        registry.publish("@shop/coins", version, files)
    for number, document in enumerate(registry.documents.values()):
        document["time"] = {
            it: f"{2019 + 2 * int(it[2])}-0{number + 1}-01T00:00:00.000Z" for it in document["versions"]
        }
    monkeypatch.setenv("npm_config_registry", registry.url)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-06-01T00:00:00Z")
    manifest = json.dumps({"dependencies": {name: "^1.0.0" for name in ["till", *names]}})
    project = make_project({**NODE, "package.json": manifest})
    setup = ["--setup", "npm install --no-package-lock --no-audit --no-update-notifier", "--allow", registry.address]
    result = fix(darn, project, "needs-review", *setup, check=NODE_CHECK)
    assert drifted(result) == [("npm", "@shop/coins", "1.1.0", "1.3.0")]


@needs("npm", "ruff")
def test_it_does_not_run_for_a_linters_complaint_of_the_last_change(darn, make_project):
    project = make_project({"package.json": "{}", "a.py": ""})
    project.commit({"a.py": "print(nowhere_near)\n"})
    assert "dependency" not in fix(darn, project, "needs-review", "--setup", "true", check="ruff check a.py")


@needs("gcc")
def test_a_compiler_that_complains_of_an_old_file_is_named_with_its_version(darn, make_project, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2019-03-01T00:00:00Z")
    project = make_project({"a.c": "int f(void) { return g(); }\n"})
    result = fix(darn, project, "unfixed", check="gcc -Werror -fsyntax-only a.c")
    version = subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
    assert drifted(result) == [("tool", "compiler", "as of 2019-03-01", version)]


def index_write(folder, yanked=()):
    for name in {path.name.split("-")[0] for path in folder.glob("*.whl")}:
        links = [
            f'<a href="../{path.name}" {"data-yanked=miscounts" * (path in yanked)}>{path.name}</a>\n'
            for path in folder.glob(f"{name}-*.whl")
        ]
        write_files(folder, {f"{name}/index.html": "<!DOCTYPE html>\n" + "".join(links)})


def test_a_yanked_release_is_flagged_in_the_indexs_words(darn, make_project, scratch):
    old = build_wheel(scratch / "index", "till", "1.0", {"till.py": "count = 1"})
    build_wheel(scratch / "index", "till", "1.1", {"till.py": ""})
    index_write(scratch / "index", [old])
    project, site = make_project({"requirements.txt": "till\n"}), ".venv/lib/python3/site-packages"
    with served(scratch / "index") as address:
        setup = f"/usr/bin/python3 -m pip install -i http://{address} --target {site} -r requirements.txt"
        check = f"PYTHONPATH={site} /usr/bin/python3 -c 'from till import count'"
        options = ["--setup", setup, "--allow", address]
        result = fix(darn, project, "needs-review", *options, check=check, own="echo till==1.0 > requirements.txt")
    assert "yanked: miscounts" in result["own"]["reason"]


@needs("uv")
def test_uv_renews_its_lockfile(darn, make_project, scratch):
    build_wheel(scratch / "index", "till", "1.0", {"till.py": ""})
    index_write(scratch / "index")
    with served(scratch / "index") as address:
        manifest = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["till"]\n'
        manifest += f'[[tool.uv.index]]\nurl = "http://{address}"\ndefault = true\n'
        project = make_project({"pyproject.toml": manifest, ".darn.yaml": ONLY})
        on_host(project, "uv lock --no-cache")
        build_wheel(scratch / "index", "till", "1.1", {"till.py": "count = 1"})
        index_write(scratch / "index")
        options = ["--setup", "uv sync --locked", "--allow", address, "-e", f"PIP_INDEX_URL=http://{address}"]
        result = fix(darn, project, "fixed", *options, check=".venv/bin/python -c 'from till import count'")
    assert result["dependency"]["files"] == ["pyproject.toml", "uv.lock"]


@needs("poetry")
def test_poetry_gets_an_update_and_its_lockfile(darn, make_project, scratch):
    build_wheel(scratch / "index", "till", "1.0", {"till.py": ""})
    index_write(scratch / "index")
    with served(scratch / "index") as address:
        manifest = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.9"\ntill = "^1.0"\n'
        manifest += f'[[tool.poetry.source]]\nname = "own"\nurl = "http://{address}"\n'
        project = make_project({"pyproject.toml": manifest, ".darn.yaml": ONLY})
        on_host(project, "poetry lock --no-cache")
        build_wheel(scratch / "index", "till", "1.1", {"till.py": "count = 1"})
        index_write(scratch / "index")
        options = ["--setup", "poetry install", "--allow", address, "-e", f"PIP_INDEX_URL=http://{address}"]
        result = fix(darn, project, "fixed", *options, check="poetry run python -c 'from till import count'")
    assert result["dependency"]["files"] == ["poetry.lock", "pyproject.toml"]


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
    result = pip_fix(project, "needs-review")
    assert drifted(result) == [("pip", "coin-box", "1.9", "1.10")]
    assert result["dependency"]["flags"] == ["guess"] and "no green run" in result["reason"]
    project.git("apply", input=result["dependency"]["patch"])
    assert project.read("requirements.txt") == "\ufefftill  # sums\r\ncoin-box<=1.9\r\n"


def test_a_pin_below_the_range_that_someone_wrote_needs_review(make_project, pip_fix):
    project = make_project({"requirements.txt": "till\nCoin_Box>=1.10\n", ".darn.yaml": ONLY})
    candidate = pip_fix(project, "needs-review")["dependency"]
    assert candidate["flags"] == ["revert"] and "+Coin_Box==1.9\n" in candidate["patch"]


def test_a_pin_goes_into_a_constraints_file_that_setup_names_or_that_has_the_package(make_project, pip_fix):
    project = make_project({"requirements.txt": "till\n", "pins/all.txt": "till<2\n", ".darn.yaml": ONLY})
    assert pin_take(project, pip_fix(project, "needs-review", "-r requirements.txt -c pins/all.txt")) == [
        "pins/all.txt"
    ]
    assert project.read("pins/all.txt") == "till<2\ncoin-box<=1.9\n"

    project.commit({"requirements.txt": "-c pins/all.txt\ntill\n", "pins/all.txt": "coin-box<2\n"})
    assert pin_take(project, pip_fix(project, "needs-review")) == ["pins/all.txt"]
    assert project.read("pins/all.txt") == "coin-box<=1.9\n"


def test_a_pin_goes_into_pyproject_toml(make_project, pip_fix):
    pytest.importorskip("setuptools")
    manifest = '[project]\nname = "shop"\nversion = "1"\ndependencies = [\n    "till",  # sums\n]\n'
    files = {"pyproject.toml": manifest, "shop.py": "", ".gitignore": "/build\n*.egg-info\n"}
    project = make_project({**files, ".darn.yaml": ONLY})
    assert pin_take(project, pip_fix(project, "needs-review", "--no-build-isolation .")) == ["pyproject.toml"]
    assert project.read("pyproject.toml") == manifest.replace("sums\n", 'sums\n    "coin-box<=1.9",\n')


def test_packages_that_setup_py_installed_are_seen_but_not_the_projects_own(darn, make_project):
    project = make_project({".gitignore": ".venv\n*.egg-info\n", ".darn.yaml": ONLY})
    infos = "Coin_Box-1.9.egg-info till-2.0-py3.11.egg-info shop-1.egg-info"
    site = ".venv/lib/python3.11/site-packages"
    setup = f"mkdir -p src/shop.egg-info {site} && cd {site} && mkdir {infos}"
    result = fix(darn, project, "unfixed", "--offline", "--setup", setup, check="false")
    assert result["versions"]["pip"] == {"coin-box": "1.9", "till": "2.0"}


def test_an_older_checker_that_no_green_run_used_needs_review(make_project, pip_fix, scratch):
    build_wheel(scratch / "wheels", "pyflakes", "1.0", {"pyflakes.py": ""})
    build_wheel(scratch / "wheels", "pyflakes", "2.0", {"pyflakes.py": "exit('pyflakes: undefined name')"})
    project = make_project({"requirements.txt": "pyflakes\n", ".darn.yaml": ONLY})
    candidate = pip_fix(project, "needs-review", module="pyflakes")["dependency"]
    assert candidate["flags"] == ["changes-check", "guess"] and "part of the check" in candidate["reason"]


def go_release(proxy, version, value, more=""):
    folder, module = proxy / "example.com/till/@v", "module example.com/till\n" + more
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

    project.write({"go.mod": module})
    go_release(proxy, "v1.2.0", "Total", "retract v1.0.0 // It miscounts.\n")
    result = fix(darn, project, "needs-review", *options, "--setup", "go get -u", check="go build")
    assert "retracted: It miscounts." in result["reason"]


def crate_release(folder, version):
    manifest = f'[package]\nname = "till"\nversion = "{version}"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": "", ".cargo-checksum.json": '{"files": {}}'}
    write_files(folder / f"till-{version}", files)


@pytest.fixture
def crates(scratch, monkeypatch):
    rustup = os.path.dirname(shutil.which("cargo")) + "/../../.rustup"
    if os.path.isdir(rustup):
        monkeypatch.setenv("RUSTUP_HOME", os.path.abspath(rustup))
    return scratch / "crates"


@needs("cargo")
def test_a_yanked_crate_is_flagged(darn, make_project, crates):
    with served(crates) as address:
        publish_crate(crates, f"http://{address}", "till", "1.0.0")
        manifest = '[package]\nname = "shop"\nversion = "0.1.0"\n[dependencies]\ntill = "1"\n'
        config = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+http://{address}/"\n'
        project = make_project({"Cargo.toml": manifest, "src/lib.rs": "", ".cargo/config.toml": config})
        on_host(project, f"CARGO_HOME={crates}-first cargo generate-lockfile && cp Cargo.lock old")
        publish_crate(crates, f"http://{address}", "till", "1.0.0", yanked=True)
        publish_crate(crates, f"http://{address}", "till", "1.1.0")
        on_host(project, f"CARGO_HOME={crates}-home cargo update")
        check = "cargo tree --locked | grep 'till v1.0.0'"
        result = fix(darn, project, "needs-review", "--allow", address, check=check, own="cp old Cargo.lock")
    assert "version 1.0.0 is yanked" in result["reason"]


@needs("cargo")
def test_cargo_gets_a_pin_and_a_lockfile(darn, make_project, crates):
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

"""Finding the change that broke the check, and the `revert` and `merge` fixers."""

import contextlib
import http.server
import itertools
import json
import subprocess

import pytest

from harness import needs
from harness.fix import fix
from harness.project import Project, git
from harness.registries import NpmRegistry, build_wheel
from harness.requirements import require
from harness.serving import serving
from harness.shop import BROKEN, CHECK, GOOD

# It names no file, so it gives the search no hint.
QUIET = "test ! -e jam || { echo 'error: jammed'; exit 2; }; grep -qx good value || { echo 'error: wrong'; exit 1; }"
SETTINGS = "fixers: [{use: revert}]\n"


def value(word, first="one", last="two"):
    return f"{first}\n-\n{word}\n-\n{last}\n"


def changed_lines(diff):
    return [line for line in diff.split("\n") if line[:1] in ("+", "-") and line[:3] not in ("+++", "---")]


def pad(project, count, name="pad.c"):
    """Commits that do no harm, made by one process."""
    branch, head = project.git("symbolic-ref", "HEAD"), project.head
    script = [f"reset {branch}\nfrom {head}\n"]
    for number in range(count):
        script += [f"commit {branch}\ncommitter Test <test@example.invalid> 1700000000 +0000\ndata 4\nPad\n"]
        script += [f"M 644 inline {name}\ndata <<END\n{head} {number}\nEND\n"]
    project.git("fast-import", "--quiet", input="\n".join(script))
    project.git("reset", "-q", "--hard")


@pytest.fixture
def project(make_project):
    require("root")
    return make_project({"value": value("good"), ".darn.yaml": SETTINGS})


def test_the_guilty_hunk_is_found_among_64_commits(darn, project):
    pad(project, 23)
    green = project.head
    guilty = project.commit({"value": value("bad", "uno", "dos"), "feature": "new\n"}, "Add a feature")
    pad(project, 40)

    result = fix(darn, project, "needs-review", check=QUIET)
    culprit = result["culprit"]
    assert (culprit["commit"], culprit["subject"], culprit["author"]) == (guilty, "Add a feature", "Test")
    assert (culprit["last_green"], culprit["files"], culprit["reversal"]) == (green, ["value"], True)
    assert changed_lines(culprit["diff"]) == ["-good", "+bad"]
    assert culprit["runs"] <= 16 and culprit["bisect_msec"] > 0
    assert result["revert"]["flags"] == ["revert"] and guilty[:12] in result["revert"]["reason"]
    project.git("apply", input=result["revert"]["patch"])
    assert project.read("value") == value("good", "uno", "dos")

    project.git("checkout", "value")
    hinted = fix(darn, project, "needs-review", check="grep -qx good value || { echo 'value:3: error: bad'; exit 1; }")
    assert (hinted["culprit"]["commit"], hinted["culprit"]["runs"]) == (guilty, 2)


def test_an_uncommitted_hunk_in_a_sub_folder_can_be_the_culprit(darn, project):
    head = project.commit({"sub é/value": value("good").replace("\n-", "\r\n-"), "sub é/.darn.yaml": SETTINGS})
    project.write({"sub é/value": value("bad", "mine").replace("\n-", "\r\n-"), "draft": "mine\n"})

    result = fix(darn, project.path / "sub é", "needs-review", check="grep -q good value")
    culprit = result["culprit"]
    assert (culprit["commit"], culprit["last_green"], culprit["files"]) == (None, head, ["sub é/value"])
    assert changed_lines(result["revert"]["patch"]) == ["-bad\r", "+good\r"]


def test_the_search_enters_a_merge_and_passes_over_another_failure(darn, project):
    project.commit({"jam": ""})
    pad(project, 6)
    project.commit({"jam": None})
    project.git("checkout", "-q", "-b", "topic")
    pad(project, 2, "topic.c")
    guilty = project.commit({"value": value("bad")})
    pad(project, 2, "topic.c")
    project.git("checkout", "-q", "main")
    pad(project, 1)
    project.git("merge", "-q", "--no-edit", "topic")

    assert fix(darn, project, "needs-review", check=QUIET)["culprit"]["commit"] == guilty


def test_a_culprit_is_found_behind_another_failure(darn, project):
    project.commit({"jam": ""})
    guilty = project.commit({"value": value("bad")})
    project.commit({"jam": None, "other": "new\n"})

    culprit = fix(darn, project, "needs-review", check=QUIET)["culprit"]
    assert (culprit["commit"], culprit["files"]) == (guilty, ["value"])


def test_lines_that_a_later_commit_changed_again_are_put_back(darn, project):
    guilty = project.commit({"value": value("bad")})
    later = project.commit({"value": value("worse", last="dos"), "other": "new\n"})

    result = fix(darn, project, "needs-review", check=QUIET)
    assert result["culprit"]["commit"] == guilty and later[:12] in result["culprit"]["note"]
    assert changed_lines(result["revert"]["patch"]) == ["-worse", "+good"]


def test_without_a_green_commit_the_search_says_why_and_stops_early(darn, project, scratch):
    project.commit({"value": value("bad")})
    pad(project, 300)
    result = fix(darn, project, "unfixed", check=QUIET)
    assert "256 commits ago" in result["revert"]["reason"] and result["culprit"]["runs"] <= 8

    git(scratch, "clone", "-q", "--depth=2", f"file://{project}", "shallow")
    assert "shallow" in fix(darn, scratch / "shallow", "unfixed", check=QUIET)["culprit"]["reason"]

    new = Project.create(scratch, "new", {"value": "bad\n", ".darn.yaml": SETTINGS})
    assert "no earlier commit" in fix(darn, new, "unfixed", check=QUIET)["culprit"]["reason"]


def test_a_revert_of_the_feature_never_lands_alone(shop, darn):
    shop.stages["dev"]["auto"] = ["revert"]
    shop.start("dev", fixers=[{"use": "revert"}])
    before = shop.targets()
    id = shop.report()

    shop.reach("waiting", id, "dev")
    shown = darn("show", id).stdout
    assert shop.broken[:12] in shown and "Break the price" in shown and "revert" in shown
    assert shop.targets() == before
    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.dev.read("shop.conf") == GOOD


def test_a_last_green_commit_that_fails_too_is_drift(shop, darn):
    outside = shop.scratch / "outside"
    outside.mkdir(mode=0o755)
    (outside / "shop.conf").write_text(GOOD)
    green = shop.upstream.push({"shop.conf": GOOD})
    shop.start(fixers=[{"use": "revert"}], check=f"cd {outside} && {CHECK}", expose=[outside])
    shop.reach("not-reproduced", shop.report())

    (outside / "shop.conf").write_text(BROKEN)
    pad(shop.upstream, 50)
    id = shop.report(shop.upstream.push())
    shop.reach("unfixed", id)
    culprit = shop.show(id)["culprit"]
    assert culprit["drift"] and green[:12] in culprit["reason"] and culprit["runs"] <= 4


def test_merge_takes_the_whole_commit_with_the_fix_and_no_other(darn, project):
    project.push({"value": value("bad"), "shared": "old\n", ".darn.yaml": "fixers: [{use: merge}]\n"})
    topic = project.clone("topic")
    topic.git("checkout", "-q", "-b", "topic")
    topic.commit({"shared": "mine\n"})
    assert "behind no base" in fix(darn, topic, "unfixed", check=QUIET)["merge"]["reason"]

    project.push({"shared": "theirs\n", "value": value("bad", "uno")})
    topic.git("fetch", "-q")
    assert "conflicts in shared" in fix(darn, topic, "unfixed", check=QUIET)["merge"]["reason"]

    mend = project.push({"value": value("fine", "uno"), "other": "new\n"}, "Mend the value")
    topic.git("fetch", "-q")
    merge = fix(darn, topic, "fixed", check="grep -qx fine value")["merge"]
    assert changed_lines(merge["patch"]) == ["+new", "-bad", "+fine"]
    assert merge["details"]["commits"] == [{"commit": mend, "subject": "Mend the value"}]

    project.push({"other": "corrected\n"})
    topic.git("fetch", "-q")
    assert "has changed again" in fix(darn, topic, "needs-review", check="grep -qx fine value")["reason"]

    topic.commit({"other": "mine\n"})
    merge = fix(darn, topic, "needs-review", check="grep -qx fine value")["merge"]
    assert merge["flags"] == ["guess"] and changed_lines(merge["patch"]) == ["-bad", "+fine"]


def test_merge_takes_a_merged_branch_as_one(darn, project):
    project.push({"value": value("bad"), ".darn.yaml": "fixers: [{use: merge}]\n"})
    topic = project.clone("topic")
    project.git("checkout", "-q", "-b", "mend")
    project.commit({"value": value("good")})
    project.commit({"caller": "untested\n"})
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "--no-edit", "mend")
    project.push({"unrelated": "new\n"})
    topic.git("fetch", "-q")
    assert fix(darn, topic, "fixed", check=QUIET)["merge"]["files"] == ["caller", "value"]


def test_the_daemon_mends_a_branch_with_the_default_branch_s_fix(shop, darn):
    shop.dev.git("checkout", "-q", "-b", "topic")
    topic = shop.dev.push({"feature": "new\n"})
    shop.upstream.push({"shop.conf": BROKEN.replace("broken", "12"), "notes.txt": "more\n"})
    shop.start(fixers=[{"use": "merge"}])

    id = shop.report(topic, ref="topic")
    shop.reach("verified", id)
    assert changed_lines(darn("diff", id).stdout) == ["-notes", "+more", "-price=broken", "+price=12"]


def test_a_merge_of_two_green_sides_is_itself_the_culprit(darn, project):
    project.git("checkout", "-q", "-b", "topic")
    project.commit({"sub/left": "new\n"})
    project.git("checkout", "-q", "main")
    project.commit({"sub/right": "new\n", "sub/.darn.yaml": SETTINGS})
    project.git("merge", "-q", "--no-edit", "topic")

    culprit = fix(darn, project.path / "sub", "needs-review", check="! cat left right")["culprit"]
    assert (culprit["commit"], culprit["files"]) == (project.head, ["sub/left"])
    assert "never to have been green" in fix(darn, project.path / "sub", "unfixed", check="false")["culprit"]["reason"]


@contextlib.contextmanager
def served_once():
    """Yields an address at which only the first request succeeds."""
    statuses = itertools.chain([200], itertools.repeat(404))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(next(statuses))
            self.end_headers()

    with serving(Handler) as server:
        yield server.host


def test_a_commit_that_failed_by_chance_is_not_the_culprit(darn, project):
    unlucky = project.commit({"unlucky": ""})
    guilty = project.commit({"value": value("bad"), "unlucky": None})
    with served_once() as address:
        check = f"if test -e unlucky && curl -fs http://{address}; then echo 'error: wrong'; exit 1; fi; {QUIET}"
        culprit = fix(darn, project, "needs-review", "--allow", address, check=check)["culprit"]
    assert (culprit["commit"], culprit["last_green"]) == (guilty, unlucky)


def test_a_submodule_s_move_is_named_and_nothing_else_is_undone(darn, project, scratch):
    library = Project.create(scratch, "library", {"value": "good\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    project.commit({})
    project.commit({"uses": "new\n"})
    library.commit({"value": "bad\n"})
    git(project.path / "library", "pull", "-q")
    bump = project.commit({})
    project.commit({"later": "new\n"})

    result = fix(darn, project, "unfixed", check="test ! -e uses || grep -qx good library/value")
    assert (result["culprit"]["commit"], result["culprit"]["files"]) == (bump, ["library"])
    assert "moves the submodule 'library'" in result["revert"]["reason"]


class Shop:
    """An npm workspace, and a registry in which till 2.0.0 counts wrongly."""

    check = "node -e 'process.exit(require(\"till\") - 1)'"

    def __init__(self, project, registry):
        self.project = project
        self.npm = f"npm --registry {registry.url} --no-audit --no-update-notifier --omit-lockfile-registry-resolved"
        self.options = ["--allow", registry.address, "--setup"]
        for name in ("till", "bell"):
            for major in (1, 2):
                registry.publish(name, f"{major}.0.0", {"index.js": f"module.exports = {major}"})
        project.write({"package.json": '{"workspaces": ["cart"]}\n', ".gitignore": "node_modules\n"})
        self.commit(1, 1)

    def commit(self, till, bell, description="A cart"):
        wanted = {"bell": f"^{bell}.0.0", "till": f"^{till}.0.0"}
        manifest = {"description": description, "name": "cart", "version": "1.0.0", "dependencies": wanted}
        self.project.write({"cart/package.json": json.dumps(manifest, indent=2) + "\n"})
        script = f"no_proxy=127.0.0.1 {self.npm} install"
        subprocess.run(script, shell=True, cwd=self.project, check=True, capture_output=True)
        return self.project.commit({})


@pytest.fixture
def npm_shop(project):
    with NpmRegistry() as registry:
        yield Shop(project, registry)


@needs("npm")
@pytest.mark.heavy
@pytest.mark.parametrize("later_bump", [False, True])
def test_revert_undoes_a_bump_with_its_whole_lockfile(darn, project, npm_shop, later_bump):
    lock, manifest = project.read("package-lock.json"), project.read("cart/package.json")
    bump = npm_shop.commit(2, 1 if later_bump else 2, "A better cart")
    if later_bump:
        npm_shop.commit(2, 2, "A better cart")

    result = fix(darn, project, "needs-review", *npm_shop.options, f"{npm_shop.npm} install", check=npm_shop.check)
    assert result["culprit"]["commit"] == bump
    project.git("apply", input=result["revert"]["patch"])
    assert project.read("package-lock.json") == lock
    assert project.read("cart/package.json") == manifest.replace("A cart", "A better cart")


@needs("npm")
@pytest.mark.heavy
def test_no_commit_is_blamed_for_failing_with_todays_packages(darn, project, npm_shop):
    project.commit({"uses": "new\n"})
    npm_shop.commit(2, 1)
    check = f"test ! -e uses || {npm_shop.check}"

    assert "there is no `setup`" in fix(darn, project, "unfixed", check=check)["culprit"]["reason"]
    result = fix(darn, project, "unfixed", "--setup", "true", check=check)
    assert "does not install all of node_modules" in result["culprit"]["reason"]


@pytest.mark.heavy
def test_an_old_commit_gets_its_own_packages_in_the_checkouts_environment(darn, project, scratch):
    build_wheel(scratch / "wheels", "till", "1.0", {"till.py": ""})
    setup = f".venv/bin/pip install --no-index -f {scratch}/wheels --no-compile -r requirements.txt"
    build_wheel(scratch / "wheels", "plugin", "1.0", {"plugin.py": ""})
    project.commit({"requirements.txt": "till\n", ".gitignore": ".venv\n"})
    project.commit({"uses": "new\n"})
    bump = project.commit({"requirements.txt": "till\nplugin\n"})
    subprocess.run(f"/usr/bin/python3 -m venv .venv && {setup}", shell=True, cwd=project, check=True)

    check = "test ! -e uses || ! .venv/bin/python -c 'import plugin'"
    result = fix(darn, project, "unfixed", "--setup", setup, "--expose", scratch / "wheels", check=check)
    assert result["culprit"]["commit"] == bump

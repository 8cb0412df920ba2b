"""Finding the change that broke the check, and the `revert` and `merge` fixers."""

import pytest
from fixing import fix
from harness.project import Project, git
from harness.requirements import require
from promoting import BROKEN, CHECK, GOOD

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


def test_merge_takes_only_the_fix_from_the_base_branch(darn, project):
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
    assert changed_lines(merge["patch"]) == ["-bad", "+fine"]
    assert merge["details"]["commits"] == [{"commit": mend, "subject": "Mend the value"}]


def test_the_daemon_mends_a_branch_with_the_default_branch_s_fix(shop, darn):
    shop.dev.git("checkout", "-q", "-b", "topic")
    topic = shop.dev.push({"feature": "new\n"})
    shop.upstream.push({"shop.conf": BROKEN.replace("broken", "12"), "notes.txt": "more\n"})
    shop.start(fixers=[{"use": "merge"}])

    id = shop.report(topic, ref="topic")
    shop.reach("verified", id)
    assert changed_lines(darn("diff", id).stdout) == ["-price=broken", "+price=12"]


def test_a_merge_of_two_green_sides_is_itself_the_culprit(darn, project):
    project.git("checkout", "-q", "-b", "topic")
    project.commit({"sub/left": "new\n"})
    project.git("checkout", "-q", "main")
    project.commit({"sub/right": "new\n", "sub/.darn.yaml": SETTINGS})
    project.git("merge", "-q", "--no-edit", "topic")

    culprit = fix(darn, project.path / "sub", "needs-review", check="! cat left right")["culprit"]
    assert (culprit["commit"], culprit["files"]) == (project.head, ["sub/left"])
    assert "never to have been green" in fix(darn, project.path / "sub", "unfixed", check="false")["culprit"]["reason"]

"""A sandbox's git has the refs and the index of the checkout or of CI, and no patch passes by being committed."""

import subprocess

import pytest

from harness import Project, git, needs_root
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.repair import Repairs
from harness.shop import fixer
from harness.workers import job_of, worker_end, worker_start

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]

USELESS = {"elsewhere": "echo 1 > other", "same": "echo more >> value"}
REPORT = (
    "git status --short --branch; git for-each-ref --format='%(refname) %(objectname) %(upstream) %(symref)';"
    "git rev-parse HEAD; git ls-files -s; git diff; git diff --cached; git diff HEAD; git log --all --format=%H;"
    "git diff origin/main...HEAD; git remote"
)


def lint(listing):
    return f"for file in $({listing}); do ! grep -H bad $file || exit 1; done"


def assert_only_the_mend_passes(result, useless=USELESS):
    assert [result[name]["verdict"] for name in ("mend", *useless)] == ["passed"] + ["failed"] * len(useless)


def assert_seen_alike(darn, folder):
    report = f"{{ {REPORT}; }} 2>/dev/null; true"
    inside = darn.json("try", "-C", folder, report)["candidates"][0]["log"]
    assert inside == subprocess.run(report, shell=True, cwd=folder, capture_output=True, text=True).stdout


def work_begin(project):
    project.write({"staged": "2\n", "both": "2\n", "new": "1\n", "meant": "1\n", "private": "1\n", "gone": None})
    project.git("add", "staged", "both", "new")
    project.git("add", "-N", "meant")
    project.write({"both": "3\n", "unstaged": "2\n", "untracked": "1\n"})


FILES = dict.fromkeys(["staged", "both", "unstaged", "gone"], "1\n")


@pytest.mark.parametrize("kind", ["branch", "detached", "split-index", "partial", "merging"])
def test_git_sees_what_it_sees_in_the_checkout(darn, scratch, make_project, kind):
    origin = make_project(FILES).origin
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(scratch, "clone", "-q", *["--filter=blob:none"] * (kind == "partial"), f"file://{origin}", "clone")
    project = Project("clone", scratch / "clone", origin)
    project.git("checkout", "-qb", "side/way")
    project.commit({"topic": "side\n"})
    project.git("tag", "aside")
    project.git("checkout", "-q", *["--detach"] if kind == "detached" else ["-b", "topic"], "origin/main")
    project.commit({"topic": "1\n"})
    if kind == "merging":
        git(project, "merge", "side/way", check=False)
    if kind == "split-index":
        project.git("update-index", "--split-index")
    project.write({".git/info/exclude": "private\n"})
    work_begin(project)
    assert_seen_alike(darn, project.path)


@pytest.mark.parametrize("form, commits", [("sha1", False), ("sha256", True)])
def test_git_sees_the_same_where_darn_has_no_history(darn, scratch, form, commits):
    git(scratch, "init", "-q", f"--object-format={form}", "new")
    project = Project("new", scratch / "new", None)
    (project.commit if commits else project.write)(FILES)
    work_begin(project)
    assert_seen_alike(darn, project.path)


def test_no_credential_comes_with_the_settings(darn, make_project):
    project = make_project()
    project.git("remote", "add", "forge", "https://me:s3cret@forge.test/a.git?token=s3cret")
    project.git("config", "branch.main.pushRemote", "https://s3cret@forge.test/a.git")
    project.git("config", "remote.forge.pushurl", "https://s3cret@forge.test/a.git")
    project.git("config", "http.extraHeader", "Authorization: s3cret")
    project.git("config", "url.https://s3cret@forge.test/.insteadOf", "https://forge.test/")
    project.write({"stashed": "s3cret\n"})
    project.git("stash", "-qu")
    look = "git remote get-url forge; grep -r s3cret .git; git cat-file --batch-all-objects --batch | grep -a s3cret; :"
    assert darn.json("try", "-C", project, look)["candidates"][0]["log"] == "https://forge.test/a.git\n"


@pytest.mark.parametrize(
    "listing, step",
    [
        ("git diff --name-only --cached", "stage"),
        ("git diff --name-only HEAD", "stage"),
        ("git diff --name-only HEAD", "edit"),
        ("git diff --name-only", "edit"),
        ("git ls-files --others", "untrack"),
        ("git diff --name-only HEAD~1", "commit"),
        ("git diff --name-only @{upstream}...HEAD", "commit"),
    ],
)
def test_a_check_of_changed_files_needs_a_real_fix(darn, make_project, listing, step):
    project = make_project({"other": "0\n"} if step == "untrack" else {"value": "old\n", "other": "0\n"})
    project.git("branch", "-u", "origin/main")
    (project.commit if step == "commit" else project.write)(BROKEN)
    if step == "stage":
        project.git("add", "value")
    assert_only_the_mend_passes(fix(darn, project, "fixed", check=lint(listing), mend=MEND, **USELESS))


def test_a_patch_cannot_hide_the_fault_in_a_clean_file(darn, make_project):
    project = make_project({"value": "old\n", "other": "0\n"})
    project.write(BROKEN)
    fix(darn, project, "unfixed", check=lint("git diff --name-only HEAD"), move=f"{MEND}; echo bad > other")


@pytest.mark.parametrize("listing", ["git diff --name-only HEAD", "git status --porcelain | cut -c4-"])
def test_a_check_of_changed_files_sees_a_patch_to_a_clean_checkout(darn, make_project, listing):
    project = make_project({**BROKEN, "other": "0\n"})
    check = f"{CHECK} && {lint(listing)}"
    result = fix(darn, project, "fixed", check=check, mend=MEND, sloppy=f"{MEND}; echo bad > other")
    assert [result[name]["flags"] for name in ("mend", "sloppy")] == [[], ["guess"]]
    assert "until the patch is committed" in result["sloppy"]["reason"]


@pytest.mark.parametrize(
    "check", [f"{CHECK} && git diff --exit-code HEAD", "git status >/dev/null; git show HEAD:value | grep good"]
)
def test_a_check_may_want_the_patch_committed(darn, make_project, check):
    fix(darn, make_project(BROKEN), "fixed", check=check, mend=MEND)


def test_a_check_of_heads_files_gets_the_patch_beside_uncommitted_work(darn, make_project):
    project = make_project({**BROKEN, "other": "0\n"})
    project.write({"other": "2\n"})
    result = fix(
        darn, project, "needs-review", check="git archive HEAD value | tar xO | grep -x good", mend=MEND, **USELESS
    )
    assert_only_the_mend_passes(result)
    assert result["mend"]["flags"] == ["guess"]


@pytest.mark.parametrize("kind", ["submodule", "line-ends"])
def test_a_checkout_that_git_calls_clean_gets_the_patch_committed(darn, make_project, kind):
    project = make_project({**BROKEN, "other": "0\n", ".gitattributes": "other eol=crlf\n" * (kind == "line-ends")})
    if kind == "submodule":
        project.git("-c", "protocol.file.allow=always", "submodule", "add", project.origin, "lib")
        project.commit()
    project.write({"other": None})
    project.git("checkout", "other")
    check = f"git show HEAD:value | grep -x good && {lint('git diff --name-only origin/main...HEAD')}"
    result = fix(darn, project, "fixed", check=check, mend=MEND, sloppy=f"{MEND}; echo bad > other")
    assert_only_the_mend_passes(result, ["sloppy"])


def crlf_checkout(make_project, rule):
    project = make_project({"value": "one\nbad\n", "other": "0\n"})
    if rule == "autocrlf":
        project.git("config", "core.autocrlf", "true")
    else:
        project.write({".git/info/attributes": "* text eol=crlf\n"})
    project.write({"value": None, "other": None})
    project.git("checkout", ".")
    return project


@pytest.mark.parametrize("rule", ["autocrlf", "info"])
def test_a_checkouts_own_line_ends_apply_to_what_a_fixer_writes(darn, make_project, rule):
    project = crlf_checkout(make_project, rule)
    fixer = r"a=printf 'one\ngood\n' > value; echo 0 > other; echo 1 > new"
    result = darn.json("fix", project, "--check", "grep good value", "--fixer", fixer, "--apply")
    assert result["candidates"][0]["files"] == ["new", "value"]
    assert [(project.path / name).read_bytes() for name in ("value", "new")] == [b"one\r\ngood\r\n", b"1\r\n"]


def test_a_check_may_object_to_the_checkouts_line_ends(darn, make_project):
    project = crlf_checkout(make_project, "autocrlf")
    fix(darn, project, "fixed", check="grep -x one value", mend=r"sed -i 's/\r//' value")


@pytest.mark.parametrize("end", [b"\r\n", b"\n"])
def test_a_checkouts_line_ends_are_no_part_of_the_culprit(darn, make_project, end):
    project = crlf_checkout(make_project, "autocrlf")
    (project.path / "value").write_bytes(end.join([b"one", b"bad", b"worse", b""]))
    result = darn.json("fix", project, "--check", "! grep worse value", "--fixer", "revert", exit=1)
    assert [result["candidates"][0][key] for key in ("files", "added", "removed")] == [["value"], 0, 1]


@pytest.mark.parametrize(
    "demand", ["git diff --quiet", "git diff --exit-code HEAD -- copy", 'test -z "$(git status --porcelain)"']
)
@pytest.mark.parametrize("step", ["commit", "stage", "edit"])
def test_generate_then_diff_is_mended(darn, make_project, demand, step):
    project = make_project({"source": "1\n", "copy": "1\n"})
    (project.commit if step == "commit" else project.write)({"source": "2\n"})
    if step == "stage":
        project.git("add", "source")
    useless = {"elsewhere": "echo 1 > other", "wrong": "echo 3 > copy"}
    result = fix(darn, project, "fixed", check=f"cp source copy && {demand}", mend="cp source copy", **useless)
    assert_only_the_mend_passes(result, useless)


def test_a_check_that_only_wants_a_commit_is_red_and_no_patch_mends_it(darn, make_project):
    project = make_project({"source": "1\n", "copy": "1\n"})
    project.write({"source": "2\n", "copy": "2\n"})
    check = "cp source copy && git diff --exit-code"
    assert (
        "once the uncommitted work is committed"
        in darn("fix", project, "--check", check, "--fixer", "a=:", exit=1).stderr
    )
    fix(darn, project, "unfixed", check=check, elsewhere="echo 1 > other")
    project.git("add", "-A")
    fix(darn, project, "green", check=check)


@pytest.mark.parametrize("demand", ["git diff --exit-code", "git diff --exit-code HEAD -- copy"])
def test_regenerating_does_not_excuse_a_staged_fault(darn, make_project, demand):
    project = make_project({"source": "1\n", "copy": "1\n"})
    project.write({**BROKEN, "source": "2\n"})
    project.git("add", "value")
    check = f"cp source copy && {demand} && {lint('git diff --name-only --cached')}"
    result = fix(darn, project, "fixed", check=check, mend=f"cp source copy; {MEND}", half="cp source copy")
    assert_only_the_mend_passes(result, ["half"])


def test_a_file_behind_a_filter_is_not_taken_for_changed(darn, make_project):
    project = make_project(BROKEN)
    for way in "clean", "smudge":
        project.git("config", f"filter.turn.{way}", "tr a-z n-za-m")
    project.commit({".gitattributes": "hidden filter=turn\n", "hidden": "plain\n"})
    fix(darn, project, "fixed", check=f"grep plain hidden && git diff --exit-code HEAD && {CHECK}", mend=MEND)


def test_a_named_sandbox_has_the_index_and_the_refs(darn, sandboxd, make_project):
    project = make_project(FILES)
    work_begin(project)
    darn("sandbox", "create", "box", "--from", project)
    inside = darn("sandbox", "exec", "box", "--", "sh", "-c", REPORT).stdout
    assert inside == subprocess.run(REPORT, shell=True, cwd=project, capture_output=True, text=True).stdout


@pytest.mark.parametrize("moved_on", [False, True])
def test_a_watched_checkout_is_judged_with_its_uncommitted_work(daemon, make_project, moved_on):
    project = make_project({"value": "old\n", "other": "0\n"})
    repair = Repairs(daemon, project, check=lint("git diff --name-only HEAD"), fixers={"mend": MEND, **USELESS})
    repair("green")
    project.write(BROKEN)
    project.git("add", "value")
    snapshot = project.git("commit-tree", "-p", "HEAD", "-m", "Uncommitted work", project.git("write-tree"))
    project.git("push", "-q", daemon.scratch / f"state/mirrors/{project.name}.git", f"{snapshot}:refs/darn/snapshot")
    if moved_on:
        project.commit()
    assert_only_the_mend_passes(repair("fixed", snapshot, checkout=str(project.path)))


@pytest.mark.parametrize("base", ["origin/main", "main", "origin/HEAD", "origin/release", "FETCH_HEAD"])
def test_the_daemon_has_the_base_branch(daemon, make_project, base):
    project = make_project({"other": "0\n"})
    project.git("push", "-q", "origin", "HEAD:refs/heads/release")
    check = f"git fetch -q origin main && git rev-parse @{{u}} && {lint(f'git diff --name-only {base}...HEAD')}"
    repair = Repairs(daemon, project, check=check, fixers={"mend": MEND, **USELESS})
    topic = repair.push_ref("refs/heads/topic", BROKEN)
    assert_only_the_mend_passes(repair("fixed", topic, "refs/heads/topic"))


def test_the_daemons_commit_does_not_empty_a_check_of_the_last_commit(daemon, make_project):
    project = make_project({"other": "0\n"})
    project.push(BROKEN)
    repair = Repairs(daemon, project, check=lint("git diff --name-only HEAD~1"), fixers={"mend": MEND, **USELESS})
    assert_only_the_mend_passes(repair("fixed"))


def test_a_warm_base_has_todays_branches(daemon, sandboxd, make_project):
    project = make_project()
    check = "git fsck && git for-each-ref --format='%(refname:lstrip=3) %(objectname)' refs/remotes; false"
    repair = Repairs(daemon, project, check=check, setup="true")
    for name in "old", "moving":
        repair.push_ref(f"refs/heads/{name}", {name: "1"})
    repair("unfixed")
    project.git("push", "-q", "origin", ":old")
    tips = {name: repair.push_ref(f"refs/heads/{name}", {name: "2"}) for name in ("moving", "old/new")}
    result = repair("unfixed")
    seen = dict(line.split() for line in result["log"].splitlines() if "dangling" not in line)
    assert result["warm"] and seen == {**tips, "main": project.head, "HEAD": project.head}


def test_a_worker_and_a_shell_have_the_remotes_branches(sandboxd, shop, nomad, darn):
    check = "git log -1 --format='release is %H' origin/release; false"
    shop.start(check=check, fixers=[{"name": "idle", "run": "true"}])
    shop.upstream.git("push", "-q", "origin", "HEAD:refs/heads/release")
    expected = f"release is {shop.upstream.head}"
    id = shop.report()
    worker_end(worker_start(shop, nomad.payload(job_of(shop, id))))
    shop.reach("unfixed", id)
    assert expected in darn("logs", id).stdout
    assert expected in darn("shell", id, "--", "sh", "-c", check, exit=1).stdout


def test_a_patch_inside_a_submodule_leaves_the_outer_index_alone(darn, make_project):
    project = make_project()
    project.git("submodule", "-q", "add", make_project(BROKEN, name="library").origin, "library")
    project.commit()
    check = f"git ls-files -s library | grep ^160000 && cd library && {CHECK}"
    fix(darn, project, "fixed", check=check, mend=f"cd library; {MEND}")


def test_bisection_keeps_the_base_branch(darn, daemon, make_project):
    project, check = make_project({"other": "0\n"}), lint("git diff --name-only origin/main...HEAD")
    project.git("checkout", "-qb", "topic")
    commits = [project.commit(files) for files in ({"first": "1"}, BROKEN, {"last": "1"})]
    project.git("push", "-q", "origin", "topic")
    project.write({"draft": "1", ".git/refs/heads/lost": "1" * 40 + "\n"})
    assert fix(darn, project, "unfixed", check=check, idle="true")["culprit"]["commit"] == commits[1]
    repair = Repairs(daemon, project, check=check, fixers={"idle": "true"})
    assert repair("unfixed", commits[2], "refs/heads/topic")["culprit"]["commit"] == commits[1]


def test_a_submitted_patch_lacks_the_checkouts_own_line_ends(sandboxd, shop, darn):
    shop.start(fixers=[{"name": "idle", "run": "true"}])
    id = shop.report()
    shop.reach("unfixed", id)
    shop.upstream.git("config", "core.autocrlf", "true")
    shop.upstream.write({"shop.conf": None})
    shop.upstream.git("checkout", "shop.conf")
    darn("sandbox", "create", "box", "--from", shop.upstream)
    darn("sandbox", "exec", "box", "--", "sh", "-c", rf"{fixer('', 12)['run']}; printf 'b\r\n' >new.txt")
    darn("sandbox", "submit", "box", "--incident", id)
    shop.reach("verified", id)
    patch = shop.daemon.call("show", id=id)["candidates"][-1]["patch"]
    assert "@@\n+b\n" in patch and "\r" not in patch
    darn("sandbox", "rm", "box")

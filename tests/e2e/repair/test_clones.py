"""Sandboxes and releases hold what a recursive clone holds, and what leaves them is what git would store."""

import hashlib
import os
import re
import subprocess

import pytest

from harness import git, needs, needs_root, write_files
from harness.fix import fix
from harness.forges import githttp
from harness.forges.server import Response, Server
from harness.shop import BROKEN, CHECK, GOOD, fixer
from harness.workers import job_of, worker_end, worker_start

pytestmark = needs_root

CLEAN = 'git diff --exit-code && test -z "$(git status --porcelain)"'
MODULES_SANE = "! git submodule status --recursive | grep -v '^ '"
RULES = "*.bat text eol=crlf\n*.id ident\n*.wide text working-tree-encoding=UTF-16LE\n"
PUSH = {"type": "push", "approve": False, "confirm": "0s"}


def allow_local_submodules(scratch):
    git(scratch, "config", "--global", "protocol.file.allow", "always")


def library_add(project, library, path="lib", url=None):
    project.git("submodule", "add", "-q", f"../{library.name}.git", path)
    if url:
        project.git("config", "-f", ".gitmodules", f"submodule.{path}.url", url)
    return project.push({}, f"Add {path}")


def library_pin(project, commit, path="lib"):
    git(project.path / path, "fetch", "-q", "origin", commit)
    git(project.path / path, "checkout", "-q", commit)
    return project.push({}, f"Bump {path}")


def nested_libraries_add(project, make_project):
    library = make_project({".gitattributes": RULES, "run.bat": "a\n", "value": "1\n"}, "library")
    library_add(library, make_project({"data": "deep\n"}, "inner"), "in ner")
    library_add(project, library)
    return library


def encrypt(project, scratch):
    subprocess.run(f"git-crypt init && git-crypt export-key {scratch}/key", shell=True, cwd=project.path, check=True)
    project.write({".git/info/attributes": "*.key filter=git-crypt\n"})
    rules = project.read(".gitattributes") if (project.path / ".gitattributes").exists() else ""
    project.commit({".gitattributes": rules + "*.key filter=git-crypt diff=git-crypt\n", "a.key": "hush-hush\n"})
    (project.path / ".git/info/attributes").unlink()
    project.push()
    return scratch / "key"


def lfs_add(project, content="large\n"):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.big")
    return project.push({"a.big": content})


def pull_report(shop, number=7):
    """Reports the checkout's uncommitted work as a fork's pull request."""
    sha = shop.upstream.commit()
    shop.upstream.git("push", "-q", "origin", f"HEAD:refs/pull/{number}/head")
    return shop.report(sha, ref=f"refs/pull/{number}/head")


def verdicts(shop, id):
    return {it["fixer"]: (it["verdict"], it["reason"]) for it in shop.show(id)["candidates"]}


def test_attributes_apply_in_sandboxes_and_targets_and_pushed_blobs_are_normal(shop):
    files = {".gitattributes": RULES, "run.bat": "bad\n", "a.id": "$Id$\n", "a.wide": "bad\n".encode("utf-16le")}
    shop.upstream.push({**files, "d/.gitattributes": "*.bat eol=lf\n", "d/unix.bat": "a\n"})
    shop.dev.git("pull", "-q")
    shop.stages.update(push=PUSH)
    shop.stages["staging"]["health"] = "true"
    as_cloned = f"grep -q 'Id: ' a.id && test $(cat run.bat d/unix.bat | tr -cd '\\r' | wc -c) = 1 && {CLEAN}"
    mend = r"echo good >run.bat; printf 'new\r\n' >new.bat; printf 'o\0k\0\n\0' >a.wide; touch a.id"
    shop.stages["dev"]["check"] = "grep -q good run.bat"
    shop.start("dev", "staging", "push", check=f"{as_cloned} && grep good run.bat", fixers=[{"name": "m", "run": mend}])
    shop.reach("promoted", shop.report())

    origin = shop.upstream.origin
    assert git(origin, "diff", "--name-only", "main^", "main").split() == ["a.wide", "new.bat", "run.bat"]
    for name, stored in {"a.wide": "ok\n", "new.bat": "new\n", "run.bat": "good\n"}.items():
        assert git(origin, "cat-file", "-s", f"main:{name}") == str(len(stored))
    fresh = shop.upstream.clone("fresh").path
    for name in [*files, "new.bat", "d/unix.bat"]:
        for folder in shop.dev.path, shop.staging / "current":
            assert (folder / name).read_bytes() == (fresh / name).read_bytes()


def test_darn_apply_writes_the_line_ends_of_a_checkout(shop, darn):
    shop.upstream.push({".gitattributes": RULES})
    shop.dev.git("pull", "-q")
    shop.start(fixers=[fixer("mend", 11, "echo new >new.bat")])
    id = shop.report()
    shop.reach("verified", id)
    darn("apply", id, cwd=shop.dev.path)
    assert shop.dev.read("new.bat") == "new\r\n"


def test_darn_fix_writes_what_the_checkout_would_have(darn, make_project):
    project = make_project({".gitattributes": RULES, "run.bat": "bad\r\n", "unix.bat": "bad\n"})
    mend = "echo good | tee run.bat unix.bat new.bat"
    fix(darn, project.path, "fixed", "--apply", check="grep good run.bat && test $(wc -c <unix.bat) = 5", mend=mend)
    assert [project.read(f"{name}.bat") for name in ("run", "unix", "new")] == ["good\r\n", "good\n", "good\r\n"]


def test_a_warm_base_follows_new_attributes_and_submodules(shop, make_project, scratch):
    allow_local_submodules(scratch)
    project = shop.upstream
    shop.start(check=f"sh check && {CLEAN} && {MODULES_SANE}", setup="true")

    def stays_green(check, files=None):
        id = shop.report(project.push({"check": check, **(files or {})}))
        shop.reach("not-reproduced", id)
        assert "prepared again" in shop.darn("logs", id).stdout or check == "true"

    stays_green("true", {"run.bat": "a\n"})
    stays_green("test $(wc -c <run.bat) = 3", {".gitattributes": RULES})
    library = nested_libraries_add(project, make_project)
    stays_green("test $(wc -c <lib/run.bat) = 3 && grep deep 'lib/in ner/data'")

    # No branch holds this commit.
    pinned = library.commit({"value": "2\n", "run.bat": None})
    library.git("push", "-q", "origin", "HEAD:refs/changes/1")
    library_pin(project, pinned)
    stays_green("grep 2 lib/value && ! test -e lib/run.bat && git -C lib log | grep -q Start")
    project.git("rm", "-qf", "lib")
    stays_green("! test -e lib && test $(wc -c <run.bat) = 2", {".gitattributes": None})


def test_a_release_has_submodules_and_no_patch_reaches_into_one(shop, make_project, scratch):
    allow_local_submodules(scratch)
    nested_libraries_add(shop.upstream, make_project)
    builds = fixer("builds", 11, "touch lib/value lib/run.bat; echo 1 >lib/out.o; git -C lib status")
    fixers = [builds, fixer("edits", 12, "echo 2 >lib/value"), fixer("removes", 13, "rm 'lib/in ner/data'")]
    shop.start("staging", check=f"test -e lib/value && {CHECK}", fixers=fixers)
    id = shop.report()
    shop.reach("promoted", id)
    assert shop.live("lib/in ner/data") == "deep\n" and not list(shop.staging.glob("current/**/.git"))
    assert (shop.staging / "current/lib/run.bat").read_bytes() == b"a\r\n"
    found = verdicts(shop, id)
    assert found["edits"] == ("refused", "'lib/value' is in a submodule") and found["removes"][0] == "refused"


def test_a_submodule_that_cannot_be_brought_is_named_or_left_out(shop, make_project, scratch):
    library = make_project({"value": "1\n"}, "library")
    library_add(shop.upstream, library)
    shop.start()
    assert re.search("submodule 'lib'.*'file' not allowed", shop.reach("infra", shop.report())["reason"])

    allow_local_submodules(scratch)
    git(shop.upstream.path / "lib", "commit", "-q", "--allow-empty", "-m", "Never pushed")
    assert re.search(
        "submodule 'lib'.*has no commit", shop.reach("infra", shop.report(shop.upstream.push({})))["reason"]
    )

    shop.daemon.config["projects"]["shop"]["leave_out"] = ["lib"]
    shop.reload()
    id = shop.report(shop.upstream.push({}))
    shop.reach("verified", id)
    assert "'lib' stays out" in shop.darn("logs", id).stdout


def test_an_untrusted_commit_gets_only_the_submodules_of_the_default_branch(shop, make_project, scratch):
    allow_local_submodules(scratch)
    library = nested_libraries_add(shop.upstream, make_project)
    private = make_project({"value": "private-word\n"}, "private")
    shop.start(check=f"cat */value 'lib/in ner/data' && {CHECK}", runtime={"untrusted": "crun"})
    shop.reach("verified", pull_report(shop))

    # A trusted branch has fetched it, and the pull names it under either address.
    project = shop.upstream
    project.git("checkout", "-qb", "topic")
    shop.reach("verified", shop.report(library_add(project, private, "other"), ref="topic"))
    for number, (url, cause) in enumerate([(private.origin, "untrusted"), (library.origin, "has no commit")]):
        project.git("config", "-f", ".gitmodules", "submodule.other.url", url)
        id = pull_report(shop, number + 8)
        assert re.search(f"submodule 'other'.*{cause}", shop.reach("infra", id)["reason"])
        assert "private-word" not in shop.darn("logs", id).stdout


class Host:
    """Serves the test's bare repositories and one LFS object, to anyone or to the holder of a token."""

    def __init__(self, scratch, token=None):
        self.scratch, self.token, self.server = scratch, token, Server(self.respond)
        self.url = self.server.url

    def respond(self, request):
        request.user = ""
        name, rest = request.path.lstrip("/").split("/", 1)
        if self.token is not None and (not self.token or githttp.credentials(request)[1] != self.token):
            return Response(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        if rest == "info/lfs/objects/batch":
            wanted = request.json["objects"]
            objects = [{**it, "actions": {"download": {"href": f"{self.url}/lfs/{it['oid']}"}}} for it in wanted]
            return Response(200, {"objects": objects})
        if name == "lfs":
            return Response(200, b"large\n") if rest == hashlib.sha256(b"large\n").hexdigest() else Response(404)
        return githttp.serve(self.scratch / name, rest, request) if name.endswith(".git") else Response(404)


@needs("git-lfs")
def test_the_token_goes_to_the_forge_alone(shop, make_project, scratch):
    forge, other = Host(scratch, "made-up-token"), Host(scratch, "")
    try:
        write_files(scratch, {"token": forge.token})
        project = shop.upstream
        lfs_add(project)
        library_add(project, make_project({"value": "1\n"}, "library"))
        library_add(project, make_project({"value": "2\n"}, "second"), "ssh", "ssh://git@127.0.0.1:1/second.git")
        keys = {"type": "gitea", "url": forge.url, "repo": "a/shop", "token_file": scratch / "token"}
        check = f"grep 1 lib/value && grep 2 ssh/value && grep large a.big && {CLEAN}"
        shop.start(remote=f"{forge.url}/shop.git", forge=keys, check=check)
        shop.reach("not-reproduced", shop.report())

        lfs_server = {".lfsconfig": f"[lfs]\nurl = {other.url}/shop.git/info/lfs\n", "b.big": "other\n"}
        project.commit(lfs_server)
        project.git("push", "-q", "--no-verify")
        assert "lfs file 'b.big'" in shop.reach("infra", shop.report())["reason"]
        project.commit({".lfsconfig": None, "b.big": None})
        project.git("config", "-f", ".gitmodules", "submodule.lib.url", f"{other.url}/library.git")
        project.commit()
        project.git("push", "-q", "--no-verify")
        assert "submodule 'lib'" in shop.reach("infra", shop.report())["reason"]
        seen = other.server.requests
        assert {"GET", "POST"} == {it.method for it in seen} and not any("Authorization" in it.headers for it in seen)
    finally:
        forge.server.close()
        other.server.close()


@needs("git-lfs")
def test_content_that_nothing_names_is_pruned_and_a_rollback_keeps_its_own(shop, darn, make_project, scratch, state):
    allow_local_submodules(scratch)
    project, mirror, back = shop.upstream, state / "mirrors/shop.git", scratch / "back"
    rollback = f"cat a.big lib/*/data >{back}; true"
    shop.stages["cloud"] = {"type": "command", "deploy": "true", "rollback": rollback, "approve": False}
    shop.start("cloud")
    library_add(project, make_project({"value": "1\n"}, "dropped"), "dropped")
    lfs_add(project, "unused\n")
    shop.reach("not-reproduced", shop.report(project.push({"shop.conf": GOOD})))
    project.git("rm", "-qf", "dropped")
    nested_libraries_add(project, make_project)
    first = shop.report(project.push({"a.big": "deployed\n", "shop.conf": BROKEN}))
    shop.reach("promoted", first)
    project.git("rm", "-qf", "lib")
    later = [shop.reach("promoted", shop.report(project.push({"a.big": text})))["id"] for text in ("2\n", "3\n")]

    def held():
        objects = sorted(path.read_text() for path in mirror.glob("lfs/objects/*/*/*"))
        return objects, len(list(mirror.glob("modules/*")))

    shop.daemon.stop()
    assert held() == (["2\n", "3\n", "deployed\n", "unused\n"], 3)
    for path in [*mirror.glob("lfs/**/*"), *mirror.glob("modules/**/*")]:
        os.utime(path, (1e9, 1e9))
    project.origin.rename(scratch / "gone.git")
    shop.daemon.start()
    shop.until(lambda: len(list(mirror.glob("modules/*"))) == 2, "the sweep")
    assert held() == (["2\n", "3\n", "deployed\n"], 2)
    for id in [*reversed(later), first]:
        back.unlink(missing_ok=True)
        darn("rollback", id)
        shop.reach("rolled-back", id)
    assert back.read_text() == "deployed\ndeep\n"


@needs("git-lfs")
@needs("git-crypt")
def test_lfs_and_encrypted_files_have_their_content_and_are_never_pushed_plain(shop, scratch):
    lfs_add(shop.upstream)
    key = encrypt(shop.upstream, scratch)
    shop.stages.update(push=PUSH)
    sees_changes = "for f in a.key a.big; do echo >>$f; ! git diff --quiet || exit 1; git checkout -q $f; done"
    check = f"{CLEAN} && {sees_changes} && grep -q hush a.key && grep large a.big && ! find . | grep keys/ && {CHECK}"
    fixers = [fixer("mend", 11, "touch a.key a.big")]
    fixers += [fixer(f"writes-{name}", 12, f"echo more >>{name}") for name in ("a.key", "new.key", "a.big")]
    shop.start("staging", "push", check=check, fixers=fixers, runtime={"untrusted": "crun"})
    assert re.search("git-crypt file 'a.key'.*git_crypt_key_file", shop.reach("infra", shop.report())["reason"])

    shop.daemon.config["projects"]["shop"]["git_crypt_key_file"] = key
    shop.reload()
    id = shop.report(shop.upstream.push({}))
    shop.reach("promoted", id)
    assert (shop.live("a.key"), shop.live("a.big")) == ("hush-hush\n", "large\n")
    assert git(shop.upstream.origin, "diff", "--name-only", "main^", "main") == "shop.conf"
    assert [verdict for name, (verdict, _) in verdicts(shop, id).items() if name != "mend"] == ["refused"] * 3
    assert "hush-hush" not in str(shop.show(id))
    assert shop.darn("shell", id, "--", "sh", "-c", f"cat a.key a.big && {CLEAN}").stdout == "hush-hush\nlarge\n"

    # The warm base has the plain text.
    assert re.search("'a.key'.*untrusted", shop.reach("infra", pull_report(shop))["reason"])


@needs("git-lfs")
@needs("git-crypt")
@pytest.mark.parametrize("where", ["checkout", "worker"])
def test_a_bisection_has_the_content_of_each_commit(shop, darn, make_project, scratch, request, where):
    allow_local_submodules(scratch)
    project = shop.upstream
    project.push({"shop.conf": GOOD})
    lfs_add(project)
    key = encrypt(project, scratch)
    library = nested_libraries_add(project, make_project)
    project.git("submodule", "update", "-q", "--init", "--recursive")
    check = f"grep -q hush a.key && grep -q large a.big && {CLEAN} && {MODULES_SANE} && grep -x '[12]' lib/value"
    library_pin(project, library.push({"value": "2\n"}))
    project.push({"a.big": "larger\n", "a.key": "hush\n"})
    guilty = library_pin(project, library.push({"value": "3\n"}))
    project.push({"a.big": "largest\n", "a.key": "hush now\n"})

    if where == "checkout":
        project.write({"lib/installed": "1\n", "lib/.gitignore": "installed\n.gitignore\n"})
        result = fix(darn, project.path, "unfixed", check=f"test -e lib/installed && {check}")
    else:
        nomad = request.getfixturevalue("nomad")
        shop.start(check=check, git_crypt_key_file=key, fixers=[{"use": "revert"}])
        id = shop.report()
        worker_end(worker_start(shop, nomad.payload(job_of(shop, id))))
        shop.reach("unfixed", id)
        result = shop.show(id)
    assert result["culprit"]["commit"] == guilty


@needs("git-lfs")
@needs("git-crypt")
def test_reverting_uncommitted_work_leaves_what_git_checked_out(darn, make_project, scratch):
    project = make_project({"shop.conf": GOOD, ".gitattributes": RULES, "run.bat": "a\r\n", "b.bat": "b\r\n"})
    lfs_add(project)
    encrypt(project, scratch)
    library_add(project, make_project({"value": "1\n"}, "library"))
    project.write({"run.bat": "b\r\n"})
    result = fix(darn, project.path, "needs-review", check="grep -q a run.bat")
    assert result["culprit"]["files"] == result["revert"]["files"] == ["run.bat"]
    assert "+a\r\n" in result["revert"]["patch"] and "hush" not in str(result)


def test_a_failure_names_a_submodule_that_is_not_checked_out(darn, make_project):
    project = make_project()
    library_add(project, make_project({"value": "1\n"}, "library"))
    result = fix(darn, project.clone("plain").path, "unfixed", check="cat lib/value", idle="true")
    assert [it["option"] for it in result["left_out"] if it["path"] == "lib"][0].startswith("git submodule update")


def test_a_submitted_patch_is_normal_and_has_no_plain_text(sandboxd, shop, darn):
    shop.upstream.push({".gitattributes": RULES + "*.key filter=git-crypt\n", "run.bat": "a\r\n"})
    shop.start(fixers=[{"name": "idle", "run": "true"}])
    id = shop.report()
    shop.reach("unfixed", id)
    darn("sandbox", "create", "box", "--from", shop.upstream)
    edits = rf"{fixer('', 12)['run']}; echo b | tee -a run.bat >new.bat; echo hush >new.key"
    darn("sandbox", "exec", "box", "--", "sh", "-c", edits)
    assert "'new.key' is encrypted" in darn("sandbox", "submit", "box", "--incident", id, exit=2).stderr

    darn("sandbox", "exec", "box", "--", "rm", "new.key")
    darn("sandbox", "submit", "box", "--incident", id)
    shop.reach("verified", id)
    patch = shop.daemon.call("show", id=id)["candidates"][-1]["patch"]
    assert "@@\n+b\n" in patch and " a\n+b\n" in patch and "\r" not in patch
    darn("sandbox", "rm", "box")


def test_a_checkout_keeps_its_edited_submodule(darn, make_project):
    project = make_project({"shop.conf": BROKEN})
    library_add(project, make_project({"value": "1\n"}, "library"))
    project.write({"lib/value": "bad\n"})
    check = f"{MODULES_SANE} && git status --porcelain | grep 'M lib' && grep good lib/value"
    fix(darn, project.path, "fixed", "--apply", check=check, mend="git -C lib add value; echo good >lib/value")
    assert project.read("lib/value") == "good\n"

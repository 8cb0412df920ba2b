"""A stage's commands: what they cannot see, when their processes end, and what their exports cost."""

import fcntl
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import DARN, snapshot, write_files
from harness.programs import BUILD
from harness.secret_probe import PEEK, assert_nothing_was_seen
from harness.shop import Barrier

USER = 54321
# The limit belongs to the new user namespace alone.
NO_NAMESPACES = ["unshare", "-Ur", "sh", "-ec", 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"', "-"]


def command_stage(shop, **keys):
    shop.stages["cloud"] = {"type": "command", "deploy": "true", "rollback": "true", "approve": False, **keys}


def run_as_user(shop):
    """From a copy of the programs, since the build may lie in root's home."""
    folder = shop.scratch / "bin"
    subprocess.run(["install", "-D", "-t", folder, BUILD / "darnd", BUILD / "darn-sandboxd"], check=True)
    subprocess.run(["chown", "-R", f"{USER}:{USER}", shop.scratch], check=True)
    become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    shop.daemon.argv = (*become, folder / "darnd", *shop.daemon.argv[1:])


def promote(shop, files=None):
    id = shop.report(shop.upstream.push(files) if files else None)
    shop.reach("promoted", id)
    return id


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_no_command_reaches_a_secret_the_state_or_a_socket(shop, user):
    scratch, daemon = shop.scratch, shop.daemon
    names = ["other", "model", "channel", "route", "theirs", "credentials/unused", "key one", "key2", "store", "linked"]
    names += ["home/.ssh/id_ed25519", "home/.git-credentials", "home/.netrc"]
    write_files(scratch, {name: "https://hidden.example/\n" for name in names})
    settings = {
        "home/.gitconfig": f"[credential]\nhelper = store --file={scratch}/store\n[http]\nextraHeader = X: hidden\n",
        "home/.ssh/config": "Include more\n",
        "home/.ssh/more": f'IdentityFile "{scratch}/key one"\n',
        "home/.ssh/known_hosts": "a host\n",
    }
    write_files(scratch, settings)
    (scratch / "home/.ssh/id_rsa").symlink_to(scratch / "linked")
    daemon.env.update(GIT_SSH_COMMAND=f"ssh -i {scratch}/key2", TOKEN="hidden", https_proxy="http://me:hidden@[::1]:1")
    daemon.env["CREDENTIALS_DIRECTORY"] = str(scratch / "credentials")
    daemon.config["x-note"] = "hidden"
    daemon.config["models"] = {
        "m": {"api": "openai", "url": "http://127.0.0.1:1", "model": "m", "key_file": scratch / "model"}
    }
    daemon.config["notify"] = {
        "c": {"type": "webhook", "url": "http://127.0.0.1:1", "secret_file": scratch / "channel"}
    }
    daemon.config["projects"]["other"] = {
        "remote": shop.upstream.origin,
        "hooks": {"generic": {"secret_file": scratch / "other"}},
        "routes": {"r": {"url": "http://127.0.0.1:1", "secret_file": scratch / "route"}},
        "stages": {"s": {"type": "push", "credentials": {"theirs": scratch / "theirs"}}},
    }
    paths = [*names, "home/.gitconfig", "darn.yaml", "hook.secret"]
    write_files(scratch, {"peek": PEEK, "paths": "".join(f"{scratch}/{name}\n" for name in paths)})
    (scratch / "seen").mkdir()

    def peek(name):
        return f"{scratch}/peek {scratch}/state < {scratch}/paths > {scratch}/seen/{name}"

    commands = {name: peek(name) for name in ("before", "deploy", "check", "after", "rollback")}
    commands["deploy"] += f"; git init -q repo && cat shop.conf ~/.ssh/known_hosts > {scratch}/deployed"
    command_stage(shop, **commands)
    shop.stages["staging"].update(build=peek("build"), health=peek("health"))
    if user == "ordinary":
        run_as_user(shop)
    shop.start("cloud", "staging")
    id = shop.daemon.webhook(shop.upstream, shop.broken)["incident"]
    shop.reach("promoted", id)
    shop.darn("rollback", id)

    seen = {path.name: path.read_text() for path in (scratch / "seen").iterdir()}
    assert sorted(seen) == ["after", "before", "build", "check", "deploy", "health", "rollback"]
    for text in seen.values():
        assert_nothing_was_seen(text, "hidden", daemon.secret)
    deployed = (scratch / "deployed").read_text()
    assert deployed.startswith("price=11\n") and deployed.endswith("a host\n")


def test_a_stage_gets_the_credentials_that_it_names_and_they_are_stored_nowhere(shop):
    scratch, key = shop.scratch, "-----BEGIN-----\nfirst-half-of-it\nsecond-half-of-it\n"
    write_files(scratch, {"home/.ssh/id_ed25519": key, "token": "t0k!en\n"})
    handed = {"key": scratch / "home/.ssh/id_ed25519", "token": scratch / "token"}
    show = 'cd "$CREDENTIALS_DIRECTORY"; cat token key'
    deploy = f'({show} ~/.ssh/id_ed25519; echo "$REGION") > {scratch}/got; ! echo > {scratch}/token'
    command_stage(shop, credentials=handed, env={"REGION": "north"}, deploy=deploy, check=f"{show}; false")
    shop.stages["staging"]["build"] = f'! cat {scratch}/token && test -z "$CREDENTIALS_DIRECTORY$REGION"'
    shop.start("staging", "cloud")
    id = shop.report()
    assert "the check command exited with status 1: ***" in shop.reach("rolled-back", id)["reason"]
    assert (scratch / "got").read_text() == f"t0k!en\n{key}{key}north\n"

    stored = b"".join(content or b"" for _, content in snapshot(scratch / "state", skip=["pool", "pool.img"]).values())
    for secret in ("t0k!en", "half-of-it"):
        assert secret.encode() not in stored and secret not in shop.daemon.log


def test_a_rollback_gets_todays_credentials(shop):
    write_files(shop.scratch, {"old": "old-token", "new": "new-token"})
    rollback = f'cp "$CREDENTIALS_DIRECTORY/token" {shop.scratch}/used'
    command_stage(shop, credentials={"token": shop.scratch / "old"}, rollback=rollback)
    shop.start("cloud")
    id = promote(shop)
    (shop.scratch / "old").unlink()
    later = shop.report(shop.upstream.push({"notes.txt": "2\n"}))
    assert (
        "cloud could not run: cannot run the stage's commands: the credential" in shop.reach("infra", later)["reason"]
    )

    shop.stages["cloud"]["credentials"]["token"] = shop.scratch / "new"
    shop.reload()
    shop.darn("rollback", id)
    assert (shop.scratch / "used").read_text() == "new-token"


def test_a_secret_that_is_replaced_is_covered_again(shop):
    barrier, secret = Barrier(shop.scratch), shop.daemon.secret_path
    command_stage(shop, deploy=f"{barrier.command}; while test -f {secret}; do sleep 0.01; done; ! cat {secret}")
    shop.start("cloud", timeout="30s")
    id = shop.report()
    barrier.wait()
    write_files(shop.scratch, {"next": "renewed"})
    (shop.scratch / "next").rename(secret)
    barrier.release()
    shop.reach("promoted", id)


def test_a_home_in_the_state_gives_way_to_one_for_the_project(shop):
    write_files(shop.scratch, {"state/home/.npmrc": "token"})
    shop.daemon.env["HOME"] = str(shop.scratch / "state/home")
    command_stage(shop, deploy=f"touch ~/cache; ! cat {shop.scratch}/state/home/.npmrc", check="test -e ~/cache")
    shop.stages["staging"].update(path=shop.scratch / "state/site", build="touch built; ! touch ../../../lost")
    shop.start("cloud", "staging")
    promote(shop)
    assert (shop.scratch / "state/homes/shop/cache").exists() and (shop.scratch / "state/site/current/built").exists()


def test_without_namespaces_the_stage_does_not_run_and_says_why(shop, sandboxd):
    command_stage(shop, deploy=f"touch {shop.scratch}/ran", rollback=f"touch {shop.scratch}/ran")
    shop.daemon.argv = (*NO_NAMESPACES, *shop.daemon.argv)
    shop.start("cloud")
    cause = "cannot create a user and a mount namespace: user.max_user_namespaces is used up"
    assert f"cannot be kept from darn's secrets: {cause}" in shop.reach("infra", shop.report())["reason"]
    assert not (shop.scratch / "ran").exists()
    for words in (["check-config", shop.daemon.config_path], ["doctor"]):
        result = subprocess.run([*NO_NAMESPACES, DARN, *words], capture_output=True, text=True)
        assert cause in result.stdout + result.stderr


@pytest.mark.parametrize("stage, key", [("staging", "build"), ("staging", "health"), ("cloud", "deploy")])
def test_a_program_that_the_host_lacks_is_not_held_against_the_fix(shop, darn, stage, key):
    command_stage(shop)
    shop.stages[stage][key] = "darn-has-no-such-tool --go"
    shop.start(stage)
    before, id = snapshot(shop.staging), shop.report()
    assert "needs 'darn-has-no-such-tool'" in shop.reach("infra", id)["reason"]
    assert snapshot(shop.staging) == before and "on hold" not in darn("targets").stdout

    shop.stages[stage][key] = "./script-of-the-project"
    shop.reload()
    darn("retry", id)
    shop.reach("rolled-back", id)


def test_a_health_command_that_cannot_start_calls_no_release_unhealthy(shop, darn):
    key, barrier = shop.scratch / "key", Barrier(shop.scratch)
    key.write_text("a credential")
    health = f"if grep -q price=11 shop.conf; then {barrier.command}; fi"
    shop.stages["staging"].update(credentials={"key": key}, health=health, soak="1m")
    shop.start("staging")
    id = shop.report()
    barrier.wait()
    key.unlink()
    barrier.release()
    reason = shop.reach("needs-human", id)["reason"]
    assert "whether that is healthy is not known" in reason and "the credential 'key'" in reason
    assert os.readlink(shop.staging / "current") == "releases/first"
    assert [candidate["verdict"] for candidate in shop.show(id)["candidates"]] == ["passed"]


class Strays:
    """Processes that leave a command's group and session, ignore SIGTERM, and hold a lock as long as one lives."""

    def __init__(self, scratch):
        self.lock, self.verdicts = scratch / "lock", scratch / "verdicts"
        self.start = f"""exec 9>> {self.lock}; flock -s 9; trap '' TERM
            timeout 600 sleep 600 & setsid -f sh -c 'sleep 600 & sleep 600'; setsid -f env -i unshare -Urm sleep 600
            setsid -f sh -c 'hop() {{ sleep 0.01; hop & }}; hop'"""
        self.rollback = f"if flock -n {self.lock} true; then echo dead; else echo alive; fi >> {self.verdicts}"

    def are_dead(self):
        with self.lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except BlockingIOError:
                return False


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.parametrize("how", ["timeout", "failure", "stop", "kill-daemon", "kill-job", "kill-all"])
def test_every_process_of_a_deploy_is_dead_before_its_rollback(shop, how):
    strays, barrier = Strays(shop.scratch), Barrier(shop.scratch)
    command_stage(shop, deploy=f"{strays.start}; {barrier.command}; false", rollback=strays.rollback)
    shop.start("cloud", timeout="4s" if how == "timeout" else None)
    id = shop.report()
    barrier.wait()

    if how == "failure":
        barrier.release()
    elif how == "stop":
        shop.daemon.stop()
        assert strays.verdicts.read_text() == "dead\n"
    elif how == "kill-daemon":
        shop.daemon.kill()
        shop.until(strays.are_dead, "the processes to end without a restart")
    elif how != "timeout":
        jobs = [(job, child) for job in children(shop.daemon.process.pid) for child in children(job)]
        [(job, keeper)] = [pair for pair in jobs if Path(f"/proc/{pair[1]}/comm").read_text() == "darn-keeper\n"]
        if how == "kill-all":
            os.kill(job, signal.SIGSTOP)
            os.kill(keeper, signal.SIGKILL)
            shop.daemon.kill()
            assert not strays.are_dead()
        else:
            os.kill(job, signal.SIGKILL)
    if not shop.daemon.running:
        shop.daemon.start()
    shop.reach("rolled-back", id)
    assert set(strays.verdicts.read_text().split()) == {"dead"}


def test_a_server_that_a_deploy_leaves_runs_until_its_step_is_undone(shop):
    lock, pid, said = (shop.scratch / name for name in ("lock", "pid", "said"))
    server = f"trap 'echo $DARN_INCIDENT >> {said}; exit' TERM; echo $$ > {pid}; touch up; sleep 600 & wait"
    write_files(shop.scratch, {"server": f"#!/bin/sh\nexec 9>> {lock}; flock 9; {server}\n"})
    deploy = f"test ! -e {pid} || kill -TERM -$(cat {pid}); setsid -f {shop.scratch}/server >/dev/null 2>&1"
    command_stage(shop, deploy=deploy, check="until test -e up; do sleep 0.01; done", rollback=f"flock -n {lock} true")
    shop.start("cloud")
    first, second = promote(shop), promote(shop, {"notes.txt": "2\n"})
    shop.daemon.restart()
    assert said.read_text() == f"{first}\n" and Path(f"/proc/{pid.read_text().strip()}/cwd/shop.conf").exists()

    shop.darn("rollback", second)
    assert said.read_text() == f"{first}\n{second}\n"


def journal_mib(shop):
    return int(subprocess.check_output(["du", "-sm", shop.scratch / "state/journal"]).split()[0])


@pytest.mark.parametrize("order", [1, -1], ids=["oldest-first", "newest-first"])
def test_old_exports_are_trimmed_and_a_rollback_finds_its_own_as_the_deploy_left_it(shop, order):
    files = {f"a/{name}": name for name in ("same", "edited", "removed", "chmod", "dir/removed", "swapped/x", "é b/c")}
    shop.upstream.write({**files, "big": os.urandom(2 << 20), "b/c/same": "1", "b/c/removed": "2"})
    (shop.upstream.path / "link").symlink_to("a/same")
    outside = shop.scratch / "outside"
    write_files(outside, {"x": "swapped/x"})
    changes = "echo $DARN_INCIDENT > id; echo EDITED | head -c 6 > a/edited; rm -r a/removed a/dir a/swapped"
    changes += f"; chmod +x a/chmod; ln -s {outside} a/swapped; mkdir empty; rm b/c/removed"
    copy = f"cp -a . {shop.scratch}/%s-$(cat notes.txt)"
    command_stage(shop, deploy=f"{changes}; {copy % 'left'}", rollback=copy % "found")
    shop.start("cloud")
    ids = [promote(shop, {"notes.txt": f"{number}\n"}) for number in range(4)]
    assert journal_mib(shop) <= 5

    for id in ids[::order]:
        shop.darn("rollback", id)
    for number in range(4):
        assert snapshot(shop.scratch / f"found-{number}") == snapshot(shop.scratch / f"left-{number}")
    assert journal_mib(shop) <= 1 and os.listdir(outside) == ["x"]


def test_what_old_deploys_wrote_is_bounded_and_what_a_person_added_stays(shop):
    command_stage(shop, keep=2, deploy="test $DARN_INCIDENT != 2 || fallocate -l 1025M built; echo > id")
    shop.start("cloud")
    ids = [promote(shop, {"notes.txt": f"{number}\n"}) for number in range(3)]
    [built] = (shop.scratch / "state/journal").glob("*/tree/built")
    write_files(built.parent, {"mine": "a person's"})
    ids.append(promote(shop, {"notes.txt": "last\n"}))
    assert os.listdir(built.parent) == ["mine"] and len(list(built.parents[2].glob("*/tree/id"))) == 3

    for id in (ids[3], ids[2]):
        shop.darn("rollback", id)
    shop.darn("rollback", ids[1], exit=None)
    assert "was removed to save space" in shop.reach("needs-human", ids[1])["reason"]

"""darn shell: an incident's failing state, in a sandbox of the caller's."""

import os
import shutil
import subprocess

import pytest

from harness import DARN, needs
from harness.services import SandboxService, inner_pid
from harness.shop import BROKEN, CHECK, GOOD, fixer
from harness.terminal import Terminal
from harness.waiting import wait_until

SETUP = "mkdir -p out; echo installed >out/deps"


def volumes(service, state):
    return set(os.listdir(f"/proc/{inner_pid(service.process)}/root{state}/pool/data/volumes"))


def test_a_shell_has_the_failing_state_and_leaves_nothing(sandboxd, shop, darn, state):
    key = shop.scratch / "route.key"
    key.write_text("made-up\n")
    shop.start(
        setup=SETUP,
        check=None,
        checks=[{"name": "price", "run": CHECK, "env": {"MODE": "strict"}}],
        fixers=[fixer("wrong", "worse"), fixer("meddler", 11, "echo x >.envrc"), {"name": "idle", "run": "true"}],
        routes={"api": {"url": f"http://127.0.0.1:{shop.daemon.port}", "secret_file": key}},
    )
    id = shop.report()
    shop.reach("unfixed", id)

    # Nothing but the incident keeps its commit now.
    shop.upstream.git("reset", "--hard", "HEAD~")
    shop.upstream.push({"notes.txt": "rewritten\n"}, force=True)
    shop.reach("not-reproduced", darn.json("trigger", "shop")["id"])
    subprocess.run(["git", "-C", state / "mirrors/shop.git", "gc", "-q", "--prune=now"], check=True)

    script = f"git rev-parse HEAD; pwd; echo $CI $MODE; cat out/deps - shop.conf; {CHECK} || exit 7"
    result = darn("shell", id, "--", "sh", "-c", script, input="typed\n", exit=7)
    assert result.stdout == f"{shop.broken}\n/work/shop\ntrue strict\ninstalled\ntyped\n{BROKEN}"
    route = darn("shell", id, "--", "curl", "-s", "-w", "%{http_code}", "http://127.0.0.1:3128/api/healthz")
    assert route.stdout[-3:].startswith("4")
    assert darn("shell", id, "--candidate", "wrong", "--", "head", "-1", "shop.conf").stdout == "price=worse\n"
    assert [entry["detail"] for entry in darn.json("audit", id) if entry["action"] == "shell"] == ["", "", "wrong"]
    assert darn("shell", id, "--candidate", "meddler", "--", "cat", ".envrc").stdout == "x\n"
    assert "left no patch" in darn("shell", id, "--candidate", "idle", exit=125).stderr
    assert "no candidate 'other'" in darn("shell", id, "--candidate", "other", exit=125).stderr
    assert "no incident 99" in darn("shell", 99, exit=125).stderr

    with Terminal(darn, "shell", id, size=(31, 97)) as terminal:
        terminal.expect(f"The check is: {CHECK}")
        terminal.type("stty size; exit 3\n")
        terminal.expect("31 97")
        assert terminal.process.wait(30) == 3 and terminal.settings == terminal.original_settings

    before = volumes(sandboxd, state)
    with Terminal(darn, "shell", id) as terminal:
        terminal.type("echo $((6 * 7))th\n")
        terminal.expect("42th")
        assert volumes(sandboxd, state) - before
        terminal.process.kill()
        wait_until(lambda: volumes(sandboxd, state) <= before, "the killed shell's sandbox to go")
    assert not [each for each in darn.json("sandbox", "list") if each["name"].startswith("shell")]
    assert os.listdir(state / "exports") == []


@pytest.mark.heavy
@needs("runsc")
def test_a_shell_keeps_the_trust_tier_and_opens_though_setup_fails(shop, darn):
    shop.start(setup="false", runtime={"trusted": "crun", "untrusted": "runsc"})
    trusted = shop.report()
    foreign = shop.upstream.commit({"notes.txt": "from a fork\n"})
    shop.upstream.git("push", "-q", "origin", "HEAD:refs/pull/7/head")
    untrusted = shop.report(foreign, ref="refs/pull/7/head")
    shop.reach("infra", trusted), shop.reach("infra", untrusted)

    result = darn("shell", trusted, "--", "uname", "-r")
    assert result.stdout.strip() == os.uname().release and "going on without `setup`" in result.stderr
    assert darn("shell", untrusted, "--", "uname", "-r").stdout.strip() != os.uname().release


def test_a_shell_for_a_file_event_has_the_uncommitted_work(shop, darn):
    shop.dev.write({"shop.conf": GOOD, "out/built": "ignored\n"})
    shop.start(fixers=[fixer("wrong", "worse")], watch={"path": shop.dev.path, "idle": "100ms"})
    shop.dev.write({"shop.conf": "price=unsaved\n"})
    id = shop.reach("unfixed", None)["id"]

    shown = darn("shell", id, "--", "sh", "-c", "pwd; cat shop.conf out/built").stdout
    assert shown == f"{shop.dev.path}\nprice=unsaved\nignored\n"


def test_a_member_of_the_group_gets_a_shell_without_reading_the_mirror(shop, state, scratch):
    """The group exists only in the mount namespace of the daemon and of the service that it starts."""
    (scratch / "group").write_text("darn:x:4242:\n")
    os.chown(state, 0, 4242)
    state.chmod(0o1770)
    home, programs = scratch / "member", scratch / "bin"
    home.mkdir(), programs.mkdir()
    os.chown(home, 5001, 5001)
    for name in ("darn", "darnd"):
        shutil.copy(DARN.parent / name, programs)
    with_group = ["unshare", "-m", "sh", "-c", f'mount --bind {scratch}/group /etc/group; umask 077; exec "$@"', "-"]
    service = SandboxService(scratch)
    service.argv, shop.daemon.argv = [*with_group, *service.argv], [*with_group, *shop.daemon.argv]

    def as_member(*argv):
        env = {**os.environ, "HOME": str(home), "PATH": "/usr/bin:/bin"}
        options = {"user": 5001, "group": 5001, "extra_groups": [4242], "env": env, "cwd": home}
        return subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60, **options)

    try:
        service.start()
        shop.start(setup=SETUP, fixers=[fixer("wrong", "worse")])
        id = shop.report()
        shop.reach("unfixed", id)
        assert as_member("ls", state / "mirrors/shop.git").returncode != 0
        result = as_member(programs / "darn", "shell", str(id), "--", "cat", "out/deps", "shop.conf")
        assert (result.returncode, result.stdout) == (0, "installed\n" + BROKEN), result.stderr
        shop.daemon.stop()
    finally:
        service.close()

"""`darn backup` and `darn restore`."""

import fcntl
import hashlib
import io
import itertools
import json
import os
import random
import shutil
import subprocess
import tarfile

import pytest

from harness import DARN, DARND, git, needs, snapshot, wait_until, write_files
from harness.database import sql
from harness.faults import FAULTY_DARND, FaultPlan
from harness.shop import Barrier, fixer

PARTS = ["journal", "logs", "mirrors", "targets", "transcripts"]
SEAL = b"\x50\x2a\x4d\x18\x2b\0\0\0darn backup"


def add_command_stage(shop, deploy="true", **keys):
    """Its target is a file that names the incident that is live."""
    live = shop.scratch / "fleet/live"
    live.parent.mkdir()
    shop.stages["fleet"] = {
        "type": "command",
        "deploy": f"echo $DARN_INCIDENT > {live}; {deploy}",
        "rollback": f"echo undone > {live}",
        "approve": False,
        **keys,
    }
    return live


def another_failure(shop):
    return shop.report(shop.upstream.push({"notes.txt": shop.upstream.head}, "Go on"))


def lose(state):
    for path in [*state.glob("darn.db*"), *(state / name for name in PARTS)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


@pytest.fixture
def idle(daemon, state, darn):
    """The state of a stopped daemon with no incidents, and its backup "saved"."""
    daemon.start().stop()
    for name in PARTS:
        (state / name).mkdir(exist_ok=True)
        (state / name / "mark").write_text("old")
    darn("backup", "saved")
    return state


def test_a_backup_beside_the_daemon_comes_back_after_a_crash(shop, darn, state, scratch):
    shop.add_production()
    shop.start("dev", "staging", "production")
    before = shop.targets()
    first = shop.reach("waiting", shop.report())["id"]
    seen = [darn(name, first).stdout for name in ("diff", "logs")]
    written = darn.json("backup", "saved")
    assert (written["incidents"], written["replaced"], (scratch / "saved").stat().st_mode & 0o777) == (1, False, 0o600)

    later = shop.report(ref="other", sha="1" * 40)
    shop.reach("infra", later)
    assert "darnd is running" in darn("restore", "saved", exit=1).stderr
    shop.daemon.kill()
    restored = darn.json("restore", "saved")
    assert restored["later_known"] and restored["doubted_targets"] == [] and not list(state.glob("darn.db-*"))
    assert sql(restored["kept"], "SELECT count(*) FROM incidents") == [(2,)]

    shop.daemon.start()
    assert [incident["id"] for incident in shop.daemon.incidents()] == [first]
    assert [darn(name, first).stdout for name in ("diff", "logs")] == seen
    darn("approve", first)
    shop.reach("promoted", first)
    darn("rollback", first)
    assert shop.targets() == before
    assert shop.report(ref="other", sha="2" * 40) > later
    assert "restore" in darn("audit").stdout


def test_backups_of_a_busy_daemon_hold_every_commit_that_they_name(shop, darn, scratch):
    shop.start("staging")
    for number in range(6):
        id = another_failure(shop)
        if number % 2:
            shop.reach({"promoted", "superseded"}, id)
        darn("backup", "saved")
        copy = scratch / f"copy-{number}"
        darn("restore", "saved", "--state", copy)
        for (commit,) in sql(copy, "SELECT head FROM candidates UNION SELECT head FROM steps"):
            git(copy / "mirrors/shop.git", "rev-list", "--objects", "--quiet", commit)
        for (step,) in sql(copy, "SELECT id FROM steps WHERE state = 'passed'"):
            assert (copy / f"journal/{step}/live.json").exists()
    git(copy / "mirrors/shop.git", "fsck")


@needs("zstd")
def test_files_come_back_exactly(idle, darn, scratch):
    tree = idle / "journal/1/tree"
    (tree / "empty").mkdir(parents=True)
    (tree / os.fsdecode(b"caf\xe9\n" + b"n" * 200)).write_bytes(random.Random(1).randbytes(300000))
    (tree / "link").symlink_to("/no/such/" + "place" * 40)
    (tree / "run").touch(0o755)
    os.utime(tree / "run", (1000, 1000))
    tree.chmod(0o555)
    before = snapshot(idle / "journal")
    assert darn.json("backup", "saved")["replaced"]
    darn("restore", "saved")
    assert snapshot(idle / "journal") == before and (tree / "run").stat().st_mtime == 1000
    subprocess.run(["tar", "-xf", "../saved"], cwd=scratch / "home", check=True)
    assert snapshot(scratch / "home/journal") == before


@pytest.mark.parametrize("lost", [False, True])
def test_what_was_promoted_after_the_backup_is_not_undone(shop, darn, state, lost):
    live = add_command_stage(shop)
    shop.start("staging", "fleet")
    first = shop.reach("promoted", shop.report())["id"]
    darn("backup", "saved")
    second = shop.reach("promoted", another_failure(shop))["id"]
    release = os.readlink(shop.staging / "current")
    shop.daemon.stop()
    if lost:
        lose(state)
        shop.daemon.start().stop()
    assert "See what is live on shop/fleet" in darn("restore", "saved").stdout

    shop.daemon.start()
    assert darn("targets").stdout.count("another fix may be live") == 2
    darn("rollback", first, exit=None)
    assert "restored from a backup" in shop.reach("needs-human", first)["reason"]
    assert (live.read_text(), os.readlink(shop.staging / "current")) == (f"{second}\n", release)
    darn("rollback", first, exit=None)
    assert (live.read_text(), os.readlink(shop.staging / "current")) == ("undone\n", release)
    assert shop.events(first, "rolled back fleet: its rollback command passed") == 1


def test_a_fix_that_was_approved_before_the_backup_does_not_overwrite_a_later_one(shop, darn):
    live = add_command_stage(shop, approve=True)
    shop.start("fleet")
    first = shop.reach("waiting", shop.report())["id"]
    darn("pause")
    darn("approve", first)
    darn("backup", "saved")
    darn("reject", first)
    darn("resume")
    shop.daemon.config["projects"]["shop"]["fixers"] = [fixer("mend", 12)]
    shop.reload()
    second = shop.reach("waiting", another_failure(shop))["id"]
    darn("approve", second)
    shop.reach("promoted", second)
    shop.daemon.stop()

    darn("restore", "saved")
    shop.daemon.start()
    darn("resume")
    shop.wait_for_reason(first, "restored from a backup")
    assert live.read_text() == f"{second}\n"


def test_a_stage_that_was_under_way_in_the_backup_is_left_alone(shop, darn, scratch):
    barrier = Barrier(scratch / "staging")
    live = add_command_stage(shop, barrier.command)
    shop.start("staging", "fleet")
    id = shop.report()
    barrier.wait()
    darn("backup", "saved")
    barrier.release()
    shop.reach("promoted", id)
    shop.daemon.stop()

    assert darn.json("restore", "saved")["needs_human"] == [id]
    shop.daemon.start()
    assert "fleet was under way" in shop.reach("needs-human", id)["reason"]
    assert live.read_text() == f"{id}\n" and "price=11" in shop.live()


def test_a_backup_replaces_nothing_else(idle, darn, scratch):
    (scratch / "notes").write_text("mine")
    (scratch / "link").symlink_to("saved")
    for name in ("notes", "link", "home", idle / "darn.db"):
        assert "is no backup" in darn("backup", name, exit=1).stderr
    assert "part of the backup" in darn("backup", idle / "logs/saved", exit=2).stderr
    assert "No such file" in darn("backup", "new", "--state", scratch / "home", exit=3).stderr
    assert (scratch / "notes").read_text() == "mine" and not (scratch / "new").exists()


def repack(good, change):
    """Seals the backup again after change(members), where each member is a TarInfo and its bytes."""
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["zstd", "-dc"], input=good))) as old:
        members = {info.name: (info, old.extractfile(info).read() if info.isreg() else b"") for info in old}
    change(members)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as new:
        for info, data in members.values():
            info.size = len(data)
            new.addfile(info, io.BytesIO(data))
    body = subprocess.check_output(["zstd", "-c"], input=packed.getvalue())
    return body + SEAL + hashlib.sha256(body).digest()


def put(name, data=b"", kind=tarfile.REGTYPE, link=""):
    info = tarfile.TarInfo(str(name))
    info.type, info.linkname = kind, str(link)
    return {info.name: (info, data)}


@needs("zstd")
def test_a_bad_file_is_refused_and_nothing_changes(idle, darn, scratch):
    good, database, chance = (scratch / "saved").read_bytes(), (idle / "darn.db").read_bytes(), random.Random(3)
    newer = database[:60] + (999).to_bytes(4, "big") + database[64:]
    additions = [
        (put("backup.json", b'{"format": 2, "version": "9.0"}'), "newer darn"),
        (put("darn.db", newer), "newer darn"),
        (put("darn.db", database[:8192] + b"\xa5" * 4096 + database[12288:]), "damaged"),
        (put("darn.db"), "no database"),
        (put("darn.db-wal", b"log"), "no part of a backup"),
        (put("../../../escaped"), "leads out"),
        (put(scratch / "escaped"), "leads out"),
        (put("logs", kind=tarfile.SYMTYPE, link=scratch), "kind of file"),
        (put("logs/hard", kind=tarfile.LNKTYPE, link="darn.db"), "kind of file"),
        ({**put("logs/out", kind=tarfile.SYMTYPE, link=scratch), **put("logs/out/escaped")}, "symlink"),
    ]
    cases = [(repack(good, lambda members: members.update(added)), cause) for added, cause in additions]
    cases += [(data, "not a file that `darn backup` wrote") for data in (b"", database, good[:-1], good + b"\n")]
    for at in chance.sample(range(len(good)), 10):
        cases += [(good[:at], "missing"), (good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :], "damaged")]

    before = snapshot(idle, skip=["pool"])
    for data, cause in cases:
        (scratch / "bad").write_bytes(data)
        assert cause in darn("restore", "bad", exit=1).stderr
        assert snapshot(idle, skip=["pool"]) == before and not (scratch / "escaped").exists()


@pytest.mark.heavy
def test_a_restore_that_is_killed_leaves_the_old_state_or_the_new(idle, daemon, darn, scratch):
    plan, outcomes = FaultPlan(scratch), set()
    spec = json.dumps({"job": "restore", "state": str(idle), "file": str(scratch / "saved")}).encode()
    env = {**os.environ, **plan.env}

    for step in itertools.count(1):
        for name in PARTS:
            (idle / name / "mark").write_text("later")
        sql(idle, "INSERT OR IGNORE INTO pauses VALUES ('', 'later')")
        plan.arm("kill-job", step, 0)
        subprocess.run([FAULTY_DARND, "--job"], input=spec, env=env, stdout=subprocess.DEVNULL)
        daemon.start().stop()
        marks = {(idle / name / "mark").read_text() for name in PARTS}
        marks.add("later" if sql(idle, "SELECT * FROM pauses") else "old")
        assert len(marks) == 1 and not list(idle.glob("restore.*")), step
        for kept in idle.glob("replaced-*"):
            assert {(kept / name / "mark").read_text() for name in PARTS} == {"later"} and (kept / "darn.db").exists()
            shutil.rmtree(kept)
        outcomes |= marks
        if not plan.fired:
            break
    assert outcomes == {"old", "later"} and step > 15


@needs("root")
def test_root_restores_for_the_daemons_user(idle, darn, scratch):
    installed = scratch / "installed"
    installed.mkdir()
    shutil.chown(installed, "root", "daemon")
    installed.chmod(0o1770)
    for _ in range(2):
        darn("restore", "saved", "--state", installed)
        darn("backup", "saved", "--state", installed)
    assert {path.owner() for path in installed.rglob("*")} == {"daemon"} and (scratch / "saved").owner() == "root"

    for program in (DARN, DARND):
        shutil.copy(program, scratch)
    argv = [scratch / "darn", "backup", installed / "theirs", "--state", installed]
    assert "use sudo" in subprocess.run(argv, user="nobody", group="daemon", capture_output=True, text=True).stderr
    subprocess.run(argv, user="daemon", group="daemon", check=True)


def test_another_users_files_in_an_export_stop_neither_a_backup_nor_retention(idle, darn, scratch):
    state = scratch / "installed"
    assert "What it replaced" not in darn("restore", "saved", "--state", state).stdout
    write_files(state, {"journal/1/tree/mine": "1", "journal/2/tree/mine": "2"})
    subprocess.run(["chown", "-R", "daemon:", state], check=True)
    write_files(state, {"journal/1/tree/volume/data": "a container's"})
    (state / "journal/1/tree/volume").chmod(0o700)
    assert "It lacks journal/1/tree/volume," in darn("backup", "saved", "--state", state).stdout
    darn("restore", "saved")
    assert [path.name for path in (idle / "journal/1/tree").iterdir()] == ["mine"]

    spec = json.dumps({"job": "sweep", "state": str(state), "newest_step": 2})
    argv = [shutil.copy(DARND, scratch), "--job"]
    assert "journal/1" in subprocess.run(argv, input=spec, user="daemon", capture_output=True, text=True).stdout
    assert not (state / "journal/2").exists()
    (state / "journal/1").chmod(0)
    assert "cannot read 'journal/1'" in darn("backup", "saved", "--state", state, exit=None).stderr


def test_a_backup_waits_for_a_transfer_and_nothing_expires_meanwhile(idle, darn):
    (idle / "logs/1.log").touch()
    spec = json.dumps({"job": "sweep", "state": str(idle), "newest_incident": 1}).encode()
    git(idle, "init", "-q", "--bare", "mirrors/shop.git/modules/library")
    mirror = os.open(idle / "mirrors/shop.git/modules/library", os.O_RDONLY)
    fcntl.flock(mirror, fcntl.LOCK_EX)
    backup = darn.start("backup", "saved")
    waits = f":{os.fstat(mirror).st_ino} "
    wait_until(lambda: any("->" in line and waits in line for line in open("/proc/locks")), "the backup to wait")
    subprocess.run([DARND, "--job"], input=spec, check=True)
    assert (idle / "logs/1.log").exists()
    os.close(mirror)
    assert backup.wait() == 0

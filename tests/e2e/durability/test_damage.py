"""A database that is damaged, mixed from two times, too new, or in use."""

import contextlib
import os
import shutil
import sqlite3

import pytest

from harness import snapshot, wait_until
from harness.database import sql


def finding(darn, exit):
    return next(check for check in darn.json("doctor", exit=exit)["checks"] if check["name"] == "database")


def spoil(path, table="firings"):
    """Overwrites a page that the daemon has no reason to read."""
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table])
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)


def test_nothing_is_promoted_from_a_database_that_was_damaged_while_in_use(shop, darn, state):
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    id = shop.reach("waiting", shop.report())["id"]
    darn("backup", "saved")
    assert finding(darn, None)["ok"]
    before = shop.targets()

    spoil(state / "darn.db")
    assert "damaged" in darn("approve", id, exit=3).stderr
    assert shop.daemon.request("GET", "/healthz").status == 503
    assert shop.daemon.post("shop", {"ref": "main", "sha": "1" * 40, "status": "failure"}).status == 503
    assert "damaged" in finding(darn, 3)["detail"]
    assert "damaged" in darn("backup", "saved", exit=3).stderr
    shop.daemon.stop()
    assert "damaged" in finding(darn, 3)["detail"] and "damaged" in shop.daemon.refusal()
    assert shop.targets() == before

    darn("restore", "saved")
    shop.daemon.start()
    darn("approve", id)
    shop.reach("promoted", id)


def test_damage_that_leaves_no_trace_on_the_file_is_found_in_time(daemon, state):
    daemon.config["retention"] = {"logs": "1s"}
    daemon.start()
    before = (state / "darn.db").stat()
    spoil(state / "darn.db")
    os.utime(state / "darn.db", ns=(before.st_atime_ns, before.st_mtime_ns))
    wait_until(lambda: daemon.request("GET", "/healthz").status == 503, "the damage to be found")


@pytest.mark.parametrize("harm", ["removed", "replaced", "emptied", "overwritten by a copy"])
def test_a_file_that_is_no_longer_the_daemons_fails_its_health(daemon, darn, state, scratch, harm):
    path = state / "darn.db"
    daemon.start().stop()
    shutil.copy(path, scratch / "copy")
    daemon.start()
    darn("pause")
    {
        "removed": path.unlink,
        "replaced": lambda: (scratch / "copy").rename(path),
        "emptied": lambda: path.write_bytes(b""),
        "overwritten by a copy": lambda: shutil.copy(scratch / "copy", path),
    }[harm]()
    assert daemon.request("GET", "/healthz").status == 503
    assert not finding(darn, 3)["ok"]


def test_a_copy_that_is_put_back_beside_a_later_log_is_refused(daemon, darn, state, scratch):
    daemon.start().stop()
    shutil.copy(state / "darn.db", scratch / "copy")
    daemon.start()
    darn("pause")
    daemon.kill()
    shutil.copy(scratch / "copy", state / "darn.db")

    before = snapshot(state, skip=["pool", "darn.db-shm", "sandboxd.sock"])
    assert "copied back beside the later log" in daemon.refusal()
    assert not finding(darn, 3)["ok"]
    assert snapshot(state, skip=["pool", "darn.db-shm", "sandboxd.sock"]) == before
    (state / "darn.db-wal").unlink()
    assert daemon.start().request("GET", "/healthz").status == 200


def test_an_index_that_disagrees_with_its_table_is_damage(daemon, darn, state):
    daemon.start()
    darn("token", "create", "night-watch", "--role", "viewer")
    daemon.stop()
    path = state / "darn.db"
    head, _, tail = path.read_bytes().partition(b"night-watch")
    path.write_bytes(head + b"right-watch" + tail)
    assert "damaged" in daemon.refusal()


def test_a_second_daemon_is_refused(shop):
    shop.start()
    assert "another darnd" in shop.daemon.refusal()
    shop.reach("verified", shop.report())


@pytest.mark.parametrize("harm, cause", [("newer", "newer darn"), ("garbage", "damaged"), ("page", "damaged")])
def test_a_database_that_cannot_be_used_is_left_untouched(shop, state, harm, cause):
    shop.start()
    shop.daemon.stop()
    path = state / "darn.db"
    if harm == "newer":
        sql(state, "PRAGMA user_version = 999")
    else:
        with path.open("r+b") as file:
            file.seek(0 if harm == "garbage" else 4096)
            file.write(b"\xa5" * 4096)
    before = path.read_bytes()
    assert cause in shop.daemon.refusal()
    assert path.read_bytes() == before

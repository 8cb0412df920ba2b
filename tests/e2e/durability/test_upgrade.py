"""State that the last release wrote opens whole.

That release is built from the repository's history, once for each build folder. DARN_RELEASED may name a folder that
has its programs already.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, programs, unavailable
from harness.database import database
from harness.shop import fixer

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

RELEASE = "6a45772ce7005f1f30bb01bb8269ab9508006067"


@pytest.fixture(scope="module")
def released():
    if os.environ.get("DARN_RELEASED"):
        return Path(os.environ["DARN_RELEASED"])
    folder = BUILD / f"released-{RELEASE[:7]}"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            command = ["git", "-c", f"safe.directory={REPOSITORY}", "-C", REPOSITORY, "archive", RELEASE]
            source = subprocess.run(command, capture_output=True)
            if source.returncode != 0:
                unavailable(f"needs the commit {RELEASE} in the repository's history: {source.stderr.decode()}")
            subprocess.run(["tar", "-x", "-C", folder], input=source.stdout, check=True)
            # The variables of the make that runs the tests would choose its folder and its sanitizers.
            make = ["make", "-s", f"-j{os.cpu_count()}", "-C", folder, "CFLAGS=-O0"]
            subprocess.run(make, env={"PATH": os.environ["PATH"]}, check=True)
            (folder / "built").touch()
    return folder / "build"


@pytest.fixture
def as_released(released, daemon, monkeypatch):
    """Inside it, `darn` and the daemon are the release's. The daemon is stopped at its end."""

    @contextlib.contextmanager
    def use():
        with monkeypatch.context() as patch:
            patch.setattr(programs, "DARN", released / "darn")
            patch.setattr(daemon, "argv", (released / "darnd", *daemon.argv[1:]))
            yield
            daemon.stop()

    return use


def rows(state):
    with database(state) as db:
        tables = [name for name, in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return {name: db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}


@pytest.mark.parametrize("restored", [False, True])
def test_incidents_journals_and_sandboxes_of_the_release_open_whole(shop, darn, state, scratch, as_released, restored):
    fleet = scratch / "fleet"
    fleet.mkdir()
    shop.stages["fleet"] = {
        "type": "command",
        "deploy": f"cp shop.conf {fleet}",
        "rollback": f"test -e notes.txt && rm {fleet}/shop.conf",
        "approve": False,
    }
    shop.add_production()
    before = shop.targets()

    def view():
        keys = ("id", "state", "stage", "sha", "digest", "fixer")
        listed = [{key: incident[key] for key in keys} for incident in darn.json("incidents")]
        return listed, [darn(name, id).stdout for name in ("diff", "logs") for id in (live, waiting)]

    with as_released():
        pipelines = {"branch": ["sandbox", "verify", "dev", "staging", "fleet"]}
        pipelines["pull_request"] = ["sandbox", "verify", "production"]
        shop.start(pipelines=pipelines, fixers=[fixer("mend", 11)])
        live = shop.reach("promoted", shop.report(log="CI's words\n"))["id"]
        shop.upstream.git("push", "-q", "origin", "HEAD:refs/heads/topic")
        waiting = shop.reach("waiting", shop.report(ref="topic"))["id"]
        darn("sandbox", "create", "dev", "--from", shop.upstream)
        darn("sandbox", "exec", "dev", "--", "sh", "-c", "echo tagged > notes.txt")
        darn("sandbox", "snapshot", "dev", "one")
        darn("sandbox", "exec", "dev", "--", "sh", "-c", "echo later > notes.txt")
        seen = view()
    counts = rows(state)

    if restored:
        darn("backup", "saved")
        assert rows(state) == counts
        assert darn.json("restore", "saved")["incidents"] == 2
    shop.daemon.start()
    assert view() == seen
    assert not [name for name, count in rows(state).items() if count < counts.get(name, 0) and name != "own_trees"]
    assert "+later" in darn("sandbox", "diff", "dev").stdout
    darn("sandbox", "rollback", "dev", "one")
    assert darn("sandbox", "exec", "dev", "--", "cat", "notes.txt").stdout == "tagged\n"

    darn("approve", waiting)
    shop.reach("promoted", waiting)
    assert "price=11" in shop.live(folder=shop.production)
    darn("backup", "saved")
    shop.daemon.stop()
    darn("restore", "saved")
    shop.daemon.start()
    darn("rollback", waiting)
    if restored:
        # The release's database has no lineage, so nothing told the first restore what was deployed since.
        assert "restored from a backup" in darn("rollback", live, exit=1).stderr
    darn("rollback", live)
    assert shop.targets() == before and not list(fleet.iterdir()) and "price=10" in shop.live(folder=shop.production)


def test_a_copy_from_before_the_upgrade_is_refused_beside_a_later_log(daemon, darn, state, scratch, as_released):
    with as_released():
        daemon.start()
    shutil.copy(state / "darn.db", scratch / "copy")
    daemon.start()
    darn("pause")
    daemon.kill()
    shutil.copy(scratch / "copy", state / "darn.db")
    assert "damaged" in daemon.refusal()

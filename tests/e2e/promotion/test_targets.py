"""Targets that hold other people's data, that vanish, or that cannot be written."""

import contextlib
import shutil
import subprocess

import pytest

from harness.database import sql
from harness.shop import BROKEN, CHECK, fixer
from harness.tree import snapshot

FIXED = BROKEN.replace("broken", "11")


def release(shop, text):
    id = shop.report(shop.upstream.push({"notes.txt": f"{text}\n"}))
    shop.reach("promoted", id)
    return id, (shop.stages["staging"]["path"] / "current").resolve()


def files_in(folder):
    return {name for name, (mode, _) in snapshot(folder, [".darn-pruned"]).items() if mode[0] != "d"}


@contextlib.contextmanager
def mounted(source, point, *options):
    subprocess.run(["mount", "--bind", *options, source, point], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


@pytest.fixture
def volume(shop):
    """Gives staging a path on a volume, and returns what mounts that."""
    disk, point = shop.scratch / "disk", shop.scratch / "a volume"
    disk.mkdir()
    point.mkdir()
    shop.stages["staging"]["path"] = point / "shop"
    return lambda: mounted(disk, point)


@pytest.mark.parametrize("record", ["inventory", "journal", "none"])
def test_pruning_leaves_what_darn_did_not_write(shop, state, record):
    shop.stages["staging"].update(keep=2, build="mkdir -p out/deep && echo built > out/deep/a && chmod 555 out/deep")
    shop.start("staging")
    _, old = release(shop, 0)
    if record != "inventory":
        shutil.rmtree(state / "targets")
    if record == "none":
        shutil.rmtree(state / "journal/1")
    _, untouched = release(shop, 1)
    (old / "out/up load\n.txt").write_text("a customer's")
    (old / "elsewhere").symlink_to(shop.dev.path)
    subprocess.run("cp -p notes.txt t; echo 7 > notes.txt; touch -r t notes.txt; rm t", shell=True, cwd=old, check=True)
    before = files_in(old)

    release(shop, 2)
    release(shop, 3)
    assert files_in(old) == (before if record == "none" else {"out/up load\n.txt", "elsewhere", "notes.txt"})
    assert not untouched.exists() and shop.dev.read("shop.conf") == BROKEN


def test_a_rollback_never_brings_back_a_pruned_release(shop, darn):
    shop.stages["staging"]["keep"] = 2
    shop.start("staging")
    _, old = release(shop, 0)
    (old / "upload").touch()
    (second, _), (third, _) = release(shop, 1), release(shop, 2)
    darn("rollback", third)
    assert "is gone" in darn("rollback", second, exit=1).stderr
    assert shop.live() == FIXED


def test_shared_paths_outlive_releases_and_rollbacks(shop, darn):
    first = shop.staging / "releases/first"
    (first / "uploads").mkdir()
    (first / "uploads/old").write_text("from before")
    shop.upstream.push({"etc/local.ini": "seed"})
    shared = ["uploads", "var/cache.d/", "data.db", "etc/local.ini", "log"]
    shop.stages["staging"].update(keep=2, shared=shared, build="test -e etc/local.ini")
    shop.start("staging")
    _, old = release(shop, 0)
    written = ["uploads/new", "var/cache.d/a", "data.db", "log/today"]
    for name in written:
        (old / name).write_text(name)

    shop.upstream.push({"etc/local.ini": "a later seed"})
    release(shop, 1)
    darn("rollback", release(shop, 2)[0])
    assert not old.exists() and [shop.live(name) for name in written] == written
    assert (shop.live("uploads/old"), shop.live("etc/local.ini")) == ("from before", "seed")
    assert (first / "uploads/new").exists()
    moved = shop.staging.rename(shop.scratch / "mounted elsewhere")
    assert [shop.live(name, moved) for name in written] == written


def test_a_commit_cannot_lead_a_shared_path_out_of_its_release(shop):
    (shop.upstream.path / "var").symlink_to(shop.dev.path)
    shop.upstream.push({})
    shop.stages["staging"]["shared"] = "var/notes.txt"
    shop.start("staging")
    before = shop.targets()
    assert "cannot share 'var/notes.txt'" in shop.reach("infra", shop.report())["reason"]
    assert shop.targets() == before


def test_a_patch_to_a_shared_path_is_not_called_live(shop):
    shop.stages["staging"]["shared"] = "shop.conf"
    shop.start("staging")
    before = shop.targets()
    assert "which is shared" in shop.reach("rolled-back", shop.report())["reason"]
    assert shop.targets() == before


@pytest.mark.parametrize(
    "shared, words", [(["../a"], "below the release"), (["/a"], "below"), (["a/", "a/b"], "overlap")]
)
def test_wrong_shared_paths_are_refused(shop, darn, shared, words):
    shop.stages["staging"]["shared"] = shared
    shop.daemon.add_project(shop.upstream, stages=shop.stages).write_config()
    assert words in darn("check-config", shop.daemon.config_path, exit=2).stderr


def test_an_unmounted_volume_stops_releases_and_rollbacks_until_it_is_back(shop, darn, volume):
    with volume():
        shop.start("staging")
        first, _ = release(shop, 0)
    second = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    assert "is not mounted" in shop.reach("infra", second)["reason"]
    assert "has vanished" in darn("rollback", first, exit=1).stderr
    assert snapshot(shop.scratch / "a volume") == {}

    with volume():
        darn("rollback", first)
        assert snapshot(shop.scratch / "disk") == {}
        darn("retry", second)
        assert "on hold" in shop.reach("waiting", second)["reason"]


@pytest.mark.parametrize("known_from", ["fstab", "start-up", "missing parent"])
def test_a_first_release_needs_its_volume_too(shop, volume, known_from):
    if known_from == "fstab":
        (shop.scratch / "fstab").write_text(f"# disks\n/dev/none {shop.scratch}/a\\040volume/ none bind,nofail 0 0\n")
        shop.daemon.env["LIBMOUNT_FSTAB"] = str(shop.scratch / "fstab")
    if known_from == "missing parent":
        shop.stages["staging"]["path"] /= "staging"
    with volume() if known_from == "start-up" else contextlib.nullcontext():
        shop.start("staging")
    id = shop.report()
    assert "mount" in shop.reach("infra", id)["reason"]
    assert snapshot(shop.scratch / "a volume") == {}

    (shop.scratch / "disk/shop").mkdir()
    with volume():
        shop.darn("retry", id)
        shop.reach("promoted", id)


def test_a_folder_that_is_bound_onto_itself_is_not_taken_for_its_disk(shop):
    (shop.scratch / "fstab").write_text(f"LABEL=shop {shop.staging} ext4 nofail 0 2\n")
    shop.daemon.env["LIBMOUNT_FSTAB"] = str(shop.scratch / "fstab")
    with mounted(shop.staging, shop.staging):
        shop.start("staging")
        assert "is not mounted" in shop.reach("infra", shop.report())["reason"]


def test_a_path_that_lost_its_releases_needs_a_persons_word(shop, darn, state):
    shop.start("staging")
    release(shop, 0)
    shutil.rmtree(shop.staging)
    shutil.rmtree(state / "targets")
    id = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    assert "have vanished" in shop.reach("infra", id)["reason"] and not shop.staging.exists()
    shop.staging.mkdir()
    (shop.staging / ".darn-start").touch()
    darn("retry", id)
    shop.reach("promoted", id)
    assert sorted(path.name for path in shop.staging.iterdir()) == ["current", "releases"]


@pytest.mark.parametrize("stage", ["dev", "staging"])
def test_a_read_only_target_is_infra_and_holds_nothing(shop, darn, stage):
    path = shop.stages[stage]["path"]
    shop.start(stage)
    before = shop.targets()
    with mounted(path, path, "-o", "ro"):
        id = shop.report()
        reason = shop.reach("infra", id)["reason"]
    assert "Read-only" in reason and "stays" not in reason and shop.targets() == before
    darn("retry", id)
    shop.reach("promoted", id)


def test_a_vanished_checkout_is_not_said_to_hold_the_fix(shop, darn):
    shop.start("dev")
    first = shop.report()
    shop.reach("promoted", first)
    away = shop.dev.path.rename(shop.scratch / "away")
    shop.dev.path.mkdir()
    assert "has vanished" in shop.reach("infra", shop.report(shop.upstream.push({"notes.txt": "more\n"})))["reason"]
    refusal = darn("rollback", first, exit=1).stderr
    assert "has vanished" in refusal and "stays in" not in refusal
    away.rename(shop.dev.path)
    darn("rollback", first)
    assert shop.dev.read("shop.conf") == BROKEN


def test_a_fix_that_was_staged_is_not_called_rolled_back(shop, darn):
    shop.start("dev", check=f"{CHECK} && test -e new", fixers=[fixer("mend", 11, "echo x > new")])
    id = shop.report()
    shop.reach("promoted", id)
    shop.dev.git("add", "-A")
    refusal = darn("rollback", id, exit=1).stderr
    assert "stays in git's index" in refusal and "new, shop.conf" in refusal
    assert shop.daemon.incident(id)["state"] == "needs-human" and shop.dev.read("shop.conf") == BROKEN
    shop.dev.git("restore", "--staged", "new", "shop.conf")
    assert darn.json("rollback", id)["state"] == "rolled-back"


def watching(shop, *pipeline):
    """Starts the shop with a watcher, and saves a broken file. Returns what saves it again."""
    shop.start(watch={"path": shop.dev.path, "idle": "500ms"}, pipelines={"files": ["sandbox", "verify", *pipeline]})

    def save():
        shop.dev.write({"shop.conf": BROKEN + "unfinished\n"})

    save()
    return save


def file_events(state):
    return sql(state, "SELECT count(*) FROM signals")[0][0]


def test_an_old_buffer_saved_over_the_fix_is_a_new_incident_but_no_loop(shop, darn):
    save = watching(shop, "dev")
    for id in (1, 2):
        shop.reach("promoted", id)
        assert shop.dev.read("shop.conf") == FIXED + "unfinished\n"
        save()
    assert "saved over darn's fix twice" in shop.reach("waiting", 3)["reason"]


@pytest.mark.parametrize("pipeline", [["dev"], []], ids=["rollback", "undo"])
def test_taking_a_fix_back_with_darn_opens_no_incident(shop, darn, state, pipeline):
    save = watching(shop, *pipeline)
    shop.reach("promoted" if pipeline else "verified", 1)
    if not pipeline:
        darn("apply", 1, "-C", shop.dev.path)
        shop.reach("not-reproduced", 2)
    incidents, events = len(shop.daemon.incidents()), file_events(state)
    darn(*(["rollback", 1] if pipeline else ["undo", "-C", shop.dev.path]))
    shop.until(lambda: file_events(state) > events, "the file event")
    assert len(shop.daemon.incidents()) == incidents

    if not pipeline:
        darn("apply", 1, "-C", shop.dev.path)
        save()
        shop.reach("verified", 3)

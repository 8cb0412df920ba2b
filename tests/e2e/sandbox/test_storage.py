"""The sandbox pool on small disks, and the cgroups that the service makes."""

import os
import re
import subprocess

import pytest

from harness import needs_root, unavailable, wait_until
from harness.programs import BUILD
from harness.services import SandboxService, inner_pid

pytestmark = needs_root

MIB = 1 << 20
HOG = "while head -c 8M /dev/zero >>hog; do :; done; exit 1"
# It goes well past the floor of 256 MiB and waits there, so that how soon the service looks does not matter.
# The amount is fixed beforehand, since btrfs is late to count what has been written.
TRESPASSER = "head -c $((($(stat -f -c '%a * %S' .) >> 20) - 192))M /dev/zero >hog; sync hog; sleep 100"


@pytest.fixture
def small_disk(scratch, state):
    """small_disk("ext4", 600) mounts that many MiB as the state directory, and returns a service to start there."""
    service = SandboxService(scratch)

    def mount(kind, megabytes, copy=False):
        image = scratch / "disk.image"
        image.touch()
        os.truncate(image, megabytes * MIB)
        options = ["-m", "0"] if kind == "ext4" else ["-m", "single"]
        subprocess.run([f"/sbin/mkfs.{kind}", "-q", *options, image], check=True, stdout=subprocess.DEVNULL)
        # So small a btrfs starts with 8 MiB for metadata, and reports no room at all if data gets the rest first.
        flags = "loop" if kind == "ext4" else "loop,metadata_ratio=5"
        subprocess.run(["mount", "-o", flags, image, state], check=True)
        if copy:
            (state / "pool").mkdir(0o700)
            (state / "pool/copy").touch()
        return service

    yield mount
    try:
        service.close()
    finally:
        subprocess.run(["umount", "--lazy", state])
        state.rmdir()  # This also detaches the disk from mount namespaces that others made meanwhile.


def free_mib(path):
    status = os.statvfs(path)
    return status.f_bavail * status.f_frsize // MIB


def shell(darn, name, script, **options):
    return darn("sandbox", "exec", name, "--", "sh", "-ec", script, **options)


@pytest.fixture
def create(darn, make_project):
    project = make_project()
    return lambda name, *options, **keys: darn("sandbox", "create", name, "--from", project, *options, **keys)


def test_a_new_image_has_room_set_aside_for_metadata(small_disk, state):
    service = small_disk("ext4", 1400).start()
    inside = ["nsenter", "--mount", "--target", str(inner_pid(service.process))]
    spaces = subprocess.check_output([*inside, "btrfs", "filesystem", "df", "--raw", state / "pool/data"], text=True)
    assert int(re.search(r"^Metadata, \w+: total=(\d+)", spaces, re.M)[1]) >= 100 * MIB


@pytest.fixture
def refusing(scratch):
    """A service whose pool refuses the writes that refusals.c names."""
    service = SandboxService(scratch)
    service.argv = (BUILD / "refusing/darn-sandboxd", *service.argv[1:])
    try:
        yield service.start()
    finally:
        service.close()


def test_an_upload_outlasts_a_pool_that_has_room_but_refuses_writes(darn, make_project, refusing):
    names = ["refuse-write", "refuse-futimens", "refuse-fchown", "folder/refuse-fchown/inside"]
    files = {name: "".join(f"{name} {line}\n" for line in range(20000)) for name in names}
    darn("sandbox", "create", "box", "--from", make_project(files))
    assert refusing.log.count("refused a write; trying again") == len(names)
    assert {name: shell(darn, "box", f"cat {name}").stdout for name in names} == files
    assert shell(darn, "box", "find . ! -user $(id -u); git status --porcelain").stdout == ""


def test_an_upload_that_is_always_refused_names_the_file(darn, make_project, refusing):
    result = darn("sandbox", "create", "box", "--from", make_project({"refuse-always": "text"}), exit=3)
    assert "cannot write 'refuse-always' in the sandbox: No space left on device" in result.stderr
    assert "no sandboxes" in darn("sandbox", "list").stdout


def verdict(darn, name, script):
    return darn.json("sandbox", "exec", name, "--", "sh", "-ec", script, exit=None)["verdict"]


# With quotas, with the host's own btrfs that has none, and with copies.
POOLS = pytest.mark.parametrize("kind, copy", [("ext4", False), ("btrfs", False), ("ext4", True)])


@POOLS
def test_commands_that_fill_the_disk_fail_alone(darn, make_project, small_disk, state, kind, copy):
    small_disk(kind, 900, copy).start()
    unseen = "exec 3>>gone; rm gone; while head -c 8M /dev/zero >&3; do :; done; exit 1"
    rival = "for n in $(seq 40); do head -c 256K /dev/zero >>kept; sleep 0.1; done"
    result = darn.json("try", "-C", make_project(), HOG, unseen, rival)
    assert [candidate["verdict"] for candidate in result["candidates"]] == ["disk-full", "disk-full", "passed"]
    assert free_mib(state) >= 240


@POOLS
def test_a_build_may_take_most_of_the_room_and_a_later_runaway_spares_it(darn, create, small_disk, kind, copy):
    small_disk(kind, 900, copy).start()
    create("build")
    create("hog")
    shell(darn, "build", "head -c 256M /dev/zero >large")
    assert verdict(darn, "hog", HOG) == "disk-full"
    shell(darn, "build", "head -c 4M /dev/zero >more; sync more")
    shell(darn, "hog", "rm hog")


@pytest.mark.parametrize("kind, copy", [("btrfs", False), ("ext4", True)])
def test_a_build_goes_on_after_a_writer_that_was_seen_too_late(darn, create, small_disk, state, kind, copy):
    small_disk(kind, 900, copy).start()
    create("build")
    shell(darn, "build", "head -c 200M /dev/zero >large; sync large")
    subprocess.run(["fallocate", "-l", f"{free_mib(state) - 259}M", state / "ballast"], check=True)
    shell(darn, "build", "sleep 0.2; head -c 4M /dev/zero >more; sync more; sleep 0.2")


def test_many_fast_writers_do_not_outrun_an_image_that_grows(darn, make_project, small_disk, state):
    small_disk("ext4", 2600).start()
    rival = "for n in $(seq 40); do head -c 256K /dev/zero >>kept || exit; sleep 0.2; done"
    result = darn.json("try", "-C", make_project(), *["cat /dev/zero >/tmp/hog"] * 5, rival, timeout=300)
    assert [candidate["verdict"] for candidate in result["candidates"]] == ["disk-full"] * 5 + ["passed"]
    wait_until(lambda: (state / "pool/image").stat().st_size == 1024 * MIB, "the image to shrink")


def test_a_disk_limit_holds_without_quotas(darn, create, small_disk):
    small_disk("ext4", 900, copy=True).start()
    create("box", "--disk", "32M")
    assert verdict(darn, "box", "head -c 48M /dev/zero >hog; sleep 100") == "disk-full"
    shell(darn, "box", "rm hog; head -c 16M /dev/zero >fits; sleep 0.1")


def test_a_stored_sandbox_that_is_larger_than_its_share_keeps_working(darn, create, small_disk):
    service = small_disk("ext4", 900).start()
    create("box", "--disk", "1G")
    shell(darn, "box", "head -c 360M /dev/zero >large; sync large")
    service.stop()
    records = f"mount -o loop {service.scratch}/state/pool/image /mnt; cd /mnt/records"
    subprocess.run(["unshare", "-m", "sh", "-ec", f"{records}; sed -i 's/,\"disk\":[0-9]*//' *"], check=True)
    service.start()
    assert darn.json("sandbox", "list")[0]["limits"]["disk"] is None
    shell(darn, "box", "head -c 32M /dev/zero >more; sync more")


def test_the_image_gives_space_back_and_keeps_what_lay_at_its_end(darn, create, small_disk, state):
    service = small_disk("ext4", 2600).start()
    image = state / "pool/image"
    first = image.stat().st_size
    create("large")
    create("box")
    shell(darn, "large", "for n in 1 2 3 4 5; do fallocate -l 220M $n; sleep 0.1; done")
    shell(darn, "box", "head -c 24M /dev/urandom >kept; sync kept; sha256sum kept >sum")
    darn("sandbox", "snapshot", "box", "before")
    assert image.stat().st_size > first

    darn("sandbox", "rm", "large")
    wait_until(lambda: image.stat().st_size == first, "the image to shrink")
    assert image.stat().st_blocks * 512 >= first
    assert "kept" in darn("sandbox", "diff", "box").stdout

    # As after a crash between shrinking the file system and cutting the file.
    service.kill()
    subprocess.run(["fallocate", "-l", str(first + 300 * MIB), image], check=True)
    service.start()
    wait_until(lambda: image.stat().st_size == first, "the image to shrink again")
    subprocess.run(["fallocate", "-l", "3G", state / "rest"], stderr=subprocess.DEVNULL)
    darn("sandbox", "rollback", "box", "before")
    shell(darn, "box", "sha256sum -c sum; head -c 200M /dev/zero >more; sync more")


def test_a_private_service_gives_space_back_before_it_stops(darn, create, small_disk, state):
    small_disk("ext4", 2600)
    create("large")
    create("box")
    first = (state / "pool/image").stat().st_size
    shell(darn, "large", "fallocate -l 500M large; sleep 0.2")
    assert (state / "pool/image").stat().st_size > first
    darn("sandbox", "rm", "large")
    assert (state / "pool/image").stat().st_size == first


def test_the_pool_outlives_a_full_host_disk_and_grows_once_there_is_room(darn, create, small_disk, state):
    service = small_disk("ext4", 1200)
    subprocess.run(["fallocate", "-l", "550M", state / "ballast"], check=True)
    service.start()
    create("box")
    subprocess.run(["fallocate", "-l", "1G", state / "rest"], stderr=subprocess.DEVNULL)
    assert free_mib(state) == 0
    shell(darn, "box", "head -c 16M /dev/urandom >kept; sync kept; sha256sum kept >sum")

    (state / "ballast").unlink()
    (state / "rest").unlink()
    shell(darn, "box", "fallocate -l 450M large; sha256sum -c sum")


def test_a_disk_too_small_for_a_pool_is_named(darn, create, small_disk):
    small_disk("ext4", 300)
    assert "the sandbox pool needs" in create("box", exit=3).stderr


@pytest.mark.parametrize("kind, copy", [("ext4", True), ("btrfs", False)])
def test_a_command_that_eats_the_hosts_floor_is_stopped(darn, create, small_disk, state, kind, copy):
    small_disk(kind, 400, copy).start()
    create("box")
    assert verdict(darn, "box", TRESPASSER) == "disk-full"
    assert free_mib(state) > 64
    shell(darn, "box", "rm hog")
    darn("sandbox", "fork", "box", "second")


def test_a_pool_that_others_filled_is_an_error_and_space_cures_it(darn, create, small_disk, state):
    small_disk("ext4", 400, copy=True).start()
    create("box")
    subprocess.run(["fallocate", "-l", f"{free_mib(state) - 250}M", state / "ballast"], check=True)
    assert "pool is full" in shell(darn, "box", "sleep 0.1; head -c 40M /dev/zero >some; sleep 100", exit=125).stderr
    assert "pool is full" in darn("sandbox", "fork", "box", "second", exit=None).stderr

    (state / "ballast").unlink()
    darn("sandbox", "fork", "box", "second")


def test_a_copy_that_does_not_fit_leaves_nothing(darn, create, small_disk, state):
    small_disk("ext4", 400, copy=True).start()
    create("box")
    shell(darn, "box", "head -c 60M /dev/zero >large")
    before = free_mib(state)
    assert "pool is full" in darn("sandbox", "fork", "box", "second", exit=None).stderr
    assert free_mib(state) >= before - 1


def test_copies_share_blocks_where_the_file_system_can(darn, create, small_disk):
    small_disk("btrfs", 500, copy=True).start()
    create("box")
    shell(darn, "box", "head -c 100M /dev/zero >large; sync large")
    darn("sandbox", "fork", "box", "second")
    assert shell(darn, "second", "wc -c <large").stdout == f"{100 * MIB}\n"


def test_the_hosts_own_btrfs_gets_no_quotas(darn, create, small_disk, state):
    small_disk("btrfs", 400).start()
    assert "simple quotas" in create("box", "--disk", "50M").stderr
    assert subprocess.run(["btrfs", "qgroup", "show", state], capture_output=True).returncode != 0


def test_cgroups_go_with_their_sandbox_and_are_swept_after_a_kill(darn, create, sandboxd, worker_cgroups):
    idle = set(worker_cgroups.groups())
    if not idle:
        unavailable("needs cgroups that the service may use")
    for name in ("removed", "killed"):
        create(name, "--memory", "64M")
        shell(darn, name, "sleep 600 &")
    both = set(worker_cgroups.groups())
    darn("sandbox", "rm", "removed")
    wait_until(lambda: idle < set(worker_cgroups.groups()) < both, "one sandbox's groups to go")

    sandboxd.kill()
    sandboxd.start()
    assert not both & set(worker_cgroups.groups())
    sandboxd.stop()
    assert not worker_cgroups.groups()


def test_a_disk_limit_outlasts_the_service(darn, create, sandboxd):
    create("box", "--disk", "16M")
    sandboxd.restart()
    assert "quota exceeded" in shell(darn, "box", "head -c 32M /dev/zero >hog", exit=None).stderr

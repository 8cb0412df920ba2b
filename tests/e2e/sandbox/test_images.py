"""OCI images as root file systems: pulling, caching, and what a hostile one can do."""

import fcntl
import json
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from harness import DARN, DARND, SANDBOXD, needs, needs_root, snapshot, wait_until
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.images import entry, folder, layer, symlink

pytestmark = needs_root


@pytest.fixture
def cache(scratch):
    return scratch / "home/.cache/darn/images"


def cached(cache):
    return sorted(path.name for path in cache.iterdir() if path.name != "names")


@pytest.fixture
def create(darn):
    def run(name, image, *options, **more):
        return darn("sandbox", "create", name, "--rootfs", image, *options, **more)

    return run


def inside(darn, name, script, *options, **more):
    return darn("sandbox", "exec", name, *options, "--", "sh", "-ec", script, **more).stdout


@pytest.mark.parametrize("form", ["oci", "v2s2"])
def test_a_project_is_mended_in_an_image_that_has_only_busybox(darn, make_project, registry, form):
    variables = ["PATH=/go/bin:/bin", "FROM=image", "BOTH=image"]
    image = registry.push("team/go:1", {"go/bin/tool": "#!/bin/sh\necho $FROM $BOTH\n"}, form=form, Env=variables)
    project = make_project(BROKEN)
    check = f'test "$(tool)" = "image project" && ! command -v git && {CHECK}'
    options = ["--rootfs", image, "--images", f"{registry.host}/team", "--env", "BOTH=project", "--apply"]
    fix(darn, project, "fixed", *options, check=check, mend=MEND)
    assert project.read("value") == "good\n"


@pytest.mark.parametrize("runtime", ["crun", pytest.param("runsc", marks=needs("runsc"))])
def test_root_changes_any_folder_of_its_own_copy(darn, sandboxd, create, registry, cache, runtime):
    private = layer(entry("app/key", "key\n", mode=0o600), entry("etc/shadow", "root:*:::::::\n", mode=0))
    image = registry.push(
        "app:1", {"app/old": "", "var/db/seed": "seed\n", "start.sh": "#!/bin/sh\necho started\n"}, [private]
    )
    create("box", image, "--runtime", runtime)
    before = snapshot(cache)
    script = "rm /app/old; echo more >>/var/db/seed; touch /bin/new; cat /app/key /etc/shadow; /start.sh; id -u app"
    assert inside(darn, "box", script, "--user", "root") == "key\nroot:*:::::::\nstarted\n1234\n"
    darn("sandbox", "fork", "box", "twin")
    script = "ls /app /bin/new; cat /var/db/seed; touch ~/mine /tmp/mine; ! cat /app/key; ! touch /bin/x; id -un"
    assert inside(darn, "twin", script).split() == ["/bin/new", "/app:", "key", "seed", "more", "sandbox"]
    assert snapshot(cache) == before


def test_an_ordinary_user_installs_into_an_image(scratch, make_project, registry):
    image = registry.push("app:1", {"app/old": ""})
    project = make_project(BROKEN)
    (scratch / "bin").mkdir()
    for program in (DARN, DARND, SANDBOXD):
        shutil.copy(program, scratch / "bin")
    subprocess.run(["chown", "-R", "54321:54321", scratch], check=True)
    command = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", scratch / "bin/darn", "--json", "fix"]
    command += [project, "--rootfs", image, "--images", registry.host, "--fixer", f"mend={MEND}"]
    command += ["--setup", "rm /app/old; touch /bin/new", "--check", f"test -e /bin/new -a ! -e /app/old && {CHECK}"]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": "/usr/bin:/bin"})
    assert json.loads(result.stdout)["outcome"] == "fixed", result


def test_only_listed_registries_are_asked_and_only_they_are_served_from_the_cache(darn, make_project, create, registry):
    project = make_project(BROKEN)
    image = registry.push("team-b/app:1")
    create("allowed", image)
    asked = registry.log.read_text()
    for options in ([], ["--images", f"{registry.host}/team"], ["--images", registry.host[:-1]]):
        said = darn("fix", project, "--check", "true", "--rootfs", image, *options, exit=3).stdout
        assert f"cannot use the image '{image}': its registry is not allowed" in said
        assert f"--images {registry.host}" in said
    assert registry.log.read_text() == asked


def test_a_wrong_reference_is_named_with_its_cause(create, registry):
    registry.push("app:1")
    for name, cause in [("app:2", "manifest unknown"), ("a/../app:1", "not of the form"), ("app@sha256:1", "the form")]:
        said = create("box", f"{registry.host}/{name}", exit=None).stderr
        assert f"{registry.host}/{name}" in said and cause in said, said


def test_an_image_is_pulled_once_and_a_tag_that_moves_is_followed(darn, create, registry, cache):
    image = registry.push("app:1", {"version": "one"})
    first = registry.last_digest
    racers = [darn.start("sandbox", "create", f"box{number}", "--rootfs", image) for number in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    create("pinned", f"{image}@{first}")
    assert registry.downloads() == 3 and cached(cache) == [first.removeprefix("sha256:")]

    registry.push("app:1", {"version": "two"})
    create("new", image)
    assert [inside(darn, name, "cat /version") for name in ("box0", "pinned", "new")] == ["one", "one", "two"]


def test_offline_uses_only_the_cache_and_an_outage_is_reported(darn, make_project, create, registry):
    image = registry.push("app:1")
    project = make_project(BROKEN)
    options = ["--rootfs", image, "--images", registry.host, "--offline"]
    asked = registry.log.read_text()
    assert "not in the cache" in darn("fix", project, "--check", "true", *options, exit=3).stdout
    assert registry.log.read_text() == asked

    create("box", image)
    registry.stop()
    fix(darn, project, "green", *options, check="true")
    assert "may be out of date" in create("later", image).stderr


def hostile_layers(outside):
    up = "../" * 20 + str(outside)
    return {
        "dots": [layer(entry(f"{up}/victim", "x"), entry(f"{outside}/new", "x"))],
        "symlink": [layer(symlink("out", outside), symlink("rel", up)), layer(entry("out/victim"), entry("rel/new"))],
        "file-over-symlink": [layer(symlink("out", outside / "victim"), entry("out", "x", mode=0o777))],
        "hard-link": [layer(entry("hard", type=tarfile.LNKTYPE, linkname=f"{up}/victim", mode=0o777))],
        "hard-link-by-symlink": [
            layer(symlink("out", outside), entry("h", type=tarfile.LNKTYPE, linkname="out/victim"))
        ],
        "whiteout": [layer(symlink("out", outside)), layer(entry("out/.wh.victim"), entry(f"{up}/.wh.victim"))],
        "opaque": [layer(symlink("out", outside)), layer(entry("out/.wh..wh..opq"))],
        "top": [layer(symlink(".", outside), entry("victim", "x"))],
        "mount-points": [layer(*(symlink(name, outside) for name in "etc home proc dev tmp var work root".split()))],
        "accounts": [layer(symlink("etc/passwd", outside / "victim"), entry("etc/group", type=tarfile.FIFOTYPE))],
    }


@pytest.mark.parametrize("kind", hostile_layers(Path("/")))
def test_a_hostile_layer_reaches_nothing_outside(darn, scratch, create, registry, kind):
    outside = scratch / "outside"
    outside.mkdir()
    (outside / "victim").write_text("secret:x:1:1::/:/bin/sh\n")
    before = snapshot(outside), (outside / "victim").stat().st_ctime_ns, outside.stat().st_ctime_ns

    made = create("box", registry.push("bad:1", layers=hostile_layers(outside)[kind]), exit=None)
    if made.returncode == 0:
        script = f"cat /etc/passwd /hard /h /out/victim {outside}/victim || :; echo x >/hard || :"
        assert "secret" not in inside(darn, "box", script, "--user", "root")
    else:
        assert "cannot use the image" in made.stderr
    assert (snapshot(outside), (outside / "victim").stat().st_ctime_ns, outside.stat().st_ctime_ns) == before


def test_the_cache_holds_no_special_files(create, registry, cache):
    special = [entry("bin/suid", mode=0o6755), folder("closed", 0o2000), entry("closed/sgid", mode=0o2755)]
    special += [entry("pipe", type=tarfile.FIFOTYPE), entry("disk", type=tarfile.BLKTYPE, devmajor=7)]
    create("box", registry.push("app:1", layers=[layer(*special)]))
    modes = {path.name: path.lstat().st_mode for path in cache.rglob("*")}
    assert {"suid", "sgid"} <= set(modes) and stat.S_IMODE(cache.stat().st_mode) == 0o700
    for mode in modes.values():
        assert stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and not mode & 0o6000


def test_a_pull_that_is_killed_leaves_no_half_image(darn, scratch, create, registry, cache):
    image = registry.push("app:1", {"version": "one"})
    (scratch / "bin").mkdir()
    slow = scratch / "bin/umoci"
    slow.write_text(
        f'#!/bin/sh\n{shutil.which("umoci")} "$@"\nrm rootfs/version\necho $PPID >{scratch}/job\nexec sleep 99\n'
    )
    slow.chmod(0o755)
    first = darn.start(
        "sandbox", "create", "box", "--rootfs", image, env={"PATH": f"{slow.parent}:{os.environ['PATH']}"}
    )
    job = wait_until(lambda: (scratch / "job").exists() and (scratch / "job").read_text(), "the unpacking")
    os.kill(int(job), signal.SIGKILL)
    assert first.wait() != 0 and cached(cache) == ["draft"]

    create("box", image)
    assert inside(darn, "box", "cat /version") == "one" and len(cached(cache)) == 1


def test_the_cache_is_bounded(darn, create, registry, cache):
    def add(name, megabytes, **options):
        image = registry.push(f"{name}:1", {name: bytes(megabytes << 20)})
        said = create(name, image, env={"DARN_IMAGE_CACHE": "20M"}, **options).stderr
        return said if options else registry.last_digest.removeprefix("sha256:")

    assert "raise DARN_IMAGE_CACHE" in add("bomb", 30, exit=None) and cached(cache) == []
    held, old = add("held", 5), add("old", 5)
    os.utime(cache / held / "rootfs", (1, 1))
    lock = os.open(cache / held, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_SH)
    new = add("new", 5)
    os.close(lock)
    assert cached(cache) == sorted([held, new]) and old not in cached(cache)
    assert "has left the cache" in darn("sandbox", "exec", "old", "--", "true", exit=125).stderr

    # A start counts as a use.
    long_ago = time.time() - 31 * 86400
    os.utime(cache / new / "rootfs", (long_ago, long_ago))
    inside(darn, "held", "true")
    small = add("small", 0)
    assert cached(cache) == sorted([held, small])

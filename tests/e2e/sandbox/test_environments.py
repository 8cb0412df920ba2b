"""What sandboxes are made of: packages, root file systems, and hosts that offer less."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from harness import DARN, DARND, SANDBOXD, needs, needs_root, write_files

pytestmark = needs_root

USER = 54321
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
# As a container's root has it: every file is its own, and it may not mount.
AS_CONTAINER_ROOT = ["setpriv", "--bounding-set=-sys_admin,-mknod"]
# The limit belongs to the new user namespace alone.
BLOCKED = ["unshare", "-Ur", "sh", "-ec", 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"', "-"]
FIX = ["--json", "fix", "shop", "--check", "grep -q good conf", "--fixer", "mend=echo good >conf", "--apply"]


def inside(darn, name, script, *options, **more):
    return darn("sandbox", "exec", name, *options, "--", "sh", "-ec", script, **more).stdout


@pytest.fixture
def packages(scratch):
    """One package each for apt, pip and npm, in a folder to upload."""
    folder = scratch / "packages"
    folder.mkdir()
    control = "Package: darn-sample\nVersion: 1\nArchitecture: all\nMaintainer: darn\nDescription: a sample\n"
    postinst = "#!/bin/sh\nset -e\nuseradd --system darn-sample\n"
    files = {"DEBIAN/control": control, "DEBIAN/postinst": postinst, "usr/bin/darn-deb": "#!/bin/sh\necho deb\n"}
    write_files(scratch / "deb", files)
    for program in ("DEBIAN/postinst", "usr/bin/darn-deb"):
        (scratch / "deb" / program).chmod(0o755)
    subprocess.run(["dpkg-deb", "-b", scratch / "deb", folder / "a.deb"], check=True, capture_output=True)
    deb = (folder / "a.deb").read_bytes()
    index = f"{control}Filename: ./a.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    (folder / "Packages").write_text(index)

    with zipfile.ZipFile(folder / "darn_sample-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("darn_sample.py", "print('wheel')\n")
        wheel.writestr("darn_sample-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: darn-sample\nVersion: 1\n")
        wheel.writestr("darn_sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("darn_sample-1.dist-info/RECORD", "")

    manifest = json.dumps({"name": "darn-sample", "version": "1.0.0", "bin": {"darn-npm": "run"}})
    write_files(scratch / "npm", {"package.json": manifest, "run": "#!/bin/sh\necho npm\n"})
    with tarfile.open(folder / "sample.tgz", "w:gz") as archive:
        archive.add(scratch / "npm", "package")
    return folder


APT = "-o Dir::Etc::SourceList=/tmp/list -o Dir::Etc::SourceParts=- -o APT::Get::List-Cleanup=0"
INSTALLS = {
    "apt-get": (
        f'echo "deb [trusted=yes] file:$PWD ./" >/tmp/list; apt-get {APT} update; apt-get {APT} install darn-sample',
        "id darn-sample >/dev/null && darn-deb",
        "deb\n",
    ),
    "/usr/bin/pip3": (
        "/usr/bin/pip3 install --no-index --break-system-packages *.whl",
        "/usr/bin/python3 -m darn_sample",
        "wheel\n",
    ),
    "npm": ("npm install --global --offline --prefix /usr/local ./sample.tgz", "darn-npm", "npm\n"),
}


@pytest.mark.parametrize("tool", [pytest.param(tool, marks=needs(tool)) for tool in INSTALLS])
def test_installed_packages_travel_with_snapshots_and_never_reach_the_host(
    darn, sandboxd, packages, make_project, tool
):
    install, use, says = INSTALLS[tool]
    project = make_project()
    shutil.copytree(packages, project.path, dirs_exist_ok=True)
    darn("sandbox", "create", "base", "--from", project.path)
    darn("sandbox", "snapshot", "base", "bare")
    inside(darn, "base", install, "--user", "root")
    darn("sandbox", "fork", "base", "copy")
    darn("sandbox", "rollback", "base", "bare")

    assert inside(darn, "copy", use) == says
    assert inside(darn, "base", f"{use} || echo absent") == "absent\n"
    assert subprocess.run(use, shell=True, capture_output=True).returncode != 0


class Host:
    """Runs copies of the programs, since the build may lie where an ordinary user cannot go."""

    def __init__(self, scratch, prefix):
        self.scratch, self.prefix = scratch, prefix
        (scratch / "bin").mkdir()
        for program in (DARN, DARND, SANDBOXD):
            shutil.copy(program, scratch / "bin")
        if prefix[: len(AS_USER)] == AS_USER:
            subprocess.run(["chown", "-R", f"{USER}:{USER}", scratch], check=True)

    def run(self, program, *args, exit=0):
        command = [*self.prefix, self.scratch / "bin" / program, *args]
        env = {**os.environ, "PATH": "/usr/bin:/bin"}
        result = subprocess.run(command, cwd=self.scratch, env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == exit, result.stdout + result.stderr
        return result

    def probe(self, exit=0):
        return {check["name"]: check for check in json.loads(self.run("darn-sandboxd", "--probe", exit=exit).stdout)}


def test_an_ordinary_user_fixes_a_project_and_hears_what_is_not_enforced(scratch, make_project):
    project = make_project({"conf": "bad\n"})
    result = Host(scratch, AS_USER).run("darn", *FIX)
    assert json.loads(result.stdout)["outcome"] == "fixed"
    assert (project.path / "conf").read_text() == "good\n" and (project.path / "conf").stat().st_uid == USER
    assert "disk" in result.stderr


def test_tables_do_not_show_limits_or_figures_that_an_ordinary_user_lacks(scratch, make_project):
    make_project()
    host = Host(scratch, AS_USER)
    host.run("darn", "sandbox", "create", "box", "--from", "shop", "--memory", "50M", "--disk", "10M")
    shown = host.run("darn", "sandbox", "list").stdout
    assert "- / 10M (not enforced)" in shown and "0B /" not in shown, shown
    assert not re.search(r"0\.00s +0B", host.run("darn", "try", "-C", "shop", "true").stdout)


def test_a_guest_starts_no_service_in_roots_state_directory(scratch, make_project, state):
    make_project()
    host = Host(scratch, AS_USER)
    os.chown(state, 0, USER)
    state.chmod(0o1770)
    result = host.run("darn", "try", "-C", "shop", "true", exit=3)
    assert "darn-sandboxd is not running" in result.stderr and "systemctl start" in result.stderr
    assert re.search(r"^missing +sandbox service +not running", host.run("darn", "doctor", exit=3).stdout, re.M)
    assert not (state / "pool").exists()


def test_doctor_names_the_checks_that_only_root_can_make(scratch, state):
    host = Host(scratch, AS_USER)
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(str(state / "sandboxd.sock"))
        service.listen()
        (state / "sandboxd.sock").chmod(0o666)
        # A missing program ends the examination before it asks this stand-in for a sandbox.
        (scratch / "bin/darnd").unlink()
        shown = host.run("darn", "doctor", exit=3).stdout
    assert re.search(r"^limited +not checked .*btrfs.*runsc, criu\n +Remedy: `sudo darn doctor`", shown, re.M), shown


def test_a_containers_root_fixes_a_project_without_showing_its_private_files(scratch, make_project):
    """Like a container's, this /etc has a mount below it, which rules out an unprivileged overlay."""
    make_project({"conf": "bad\n"})
    setup = "mount -t tmpfs -o mode=755 none /etc/apt; cd /etc/apt; echo 1 >open; echo 2 >closed; chmod 600 closed"
    container = ["unshare", "-m", "sh", "-ec", f'({setup}); exec "$@"', "-", *AS_CONTAINER_ROOT]
    looks = "test $(cat /etc/apt/*) = 1 && ! touch /etc/apt/open && ! test -e /etc/shadow"
    result = Host(scratch, container).run("darn", *FIX, "--setup", looks)
    assert json.loads(result.stdout)["outcome"] == "fixed"


def test_what_a_mount_covers_on_the_host_stays_covered(scratch):
    write_files(scratch, {"data/open": "shown\n", "data/my vault/hidden": "secret\n"})
    setup = """mount -t tmpfs -o mode=0 none 'data/my vault'
        mount -t tmpfs -o mode=755 none /opt; mkdir /opt/vault; echo shown >/opt/open; echo secret >/opt/vault/hidden
        mount -t tmpfs -o mode=0 none /opt/vault"""
    host = Host(scratch, ["unshare", "-m", "sh", "-ec", f'{setup}; exec "$@"', "-"])
    host.run("darn", "sandbox", "create", "box", "--expose", scratch / "data")
    script = f"cd {scratch}/data; cat open /opt/open */hidden /opt/*/hidden; find 'my vault' /opt/vault"
    shown = host.run("darn", "sandbox", "exec", "box", "--", "sh", "-c", script).stdout
    assert shown == "shown\nshown\nmy vault\n/opt/vault\n"


@needs("runsc")
def test_the_probe_passes_for_root(scratch):
    checks = Host(scratch, []).probe()
    for name in ("user-namespaces", "overlay", "idmapped-mounts", "loop-devices", "btrfs", "seccomp", "crun", "runsc"):
        assert checks[name]["ok"] and not checks[name]["remedy"], checks[name]
    assert not list(Path(os.environ["DARN_STATE"]).iterdir())


def test_the_probe_tells_an_ordinary_user_what_needs_root(scratch):
    checks = Host(scratch, AS_USER).probe()
    assert checks["crun"]["ok"] and not checks["btrfs"]["ok"] and "as root" in checks["btrfs"]["remedy"]
    assert all(check["ok"] or (check["remedy"] and not check["required"]) for check in checks.values())


def test_blocked_user_namespaces_are_named_with_their_setting(scratch, make_project):
    make_project({"conf": "bad\n"})
    host = Host(scratch, AS_USER + BLOCKED)
    check = host.probe(exit=3)["user-namespaces"]
    assert not check["ok"] and check["required"] and "user.max_user_namespaces" in check["remedy"]
    assert "user.max_user_namespaces" in host.run("darn", *FIX, exit=3).stdout

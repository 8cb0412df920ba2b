"""`make test-debian13`: `make demo` and `make test` in a Debian 13 root, on the host's kernel."""

import os
import subprocess

from harness import BUILD, REPOSITORY, needs
from harness.roots import copy_minimal, kept, share_mirror

# Between them, these use each library and each program of the system that darn depends on.
FILES = "demo fix incidents isolation live promotion push sandbox_cli sandbox_service services storage webhook".split()

# The kernel refuses user namespaces to a process in a chroot, so the root is pivoted to. Every mount and process ends
# with the namespaces. /tmp is a tmpfs, as Debian 13 has it on a machine with 2 GiB of memory.
ENTER = """
mount --bind "$1" "$1"
cd "$1"
mkdir -p darn build
mount --bind "$2" darn
mount --bind "$3" build
mount --rbind /dev dev
mount --rbind /sys sys
mount -t proc proc proc
mount -t tmpfs -o nosuid,nodev,mode=755 tmpfs run
mount -t tmpfs -o nosuid,nodev,size=1g tmpfs tmp
pivot_root . mnt
cd /darn
umount --lazy /mnt
shift 3
"$@"
"""


def system_make(folder):
    copy_minimal(folder, "trixie")
    # No package may start its server.
    (folder / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (folder / "usr/sbin/policy-rc.d").chmod(0o755)


def run_inside(root, *command, **variables):
    """Runs in the repository, which is /darn there, with the build folder at /build."""
    build = BUILD / "debian13"
    build.mkdir(parents=True, exist_ok=True)
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    env = {"PATH": path, "HOME": "/root", "LANG": "C.UTF-8", "BUILD": "/build", "WERROR": "1", **variables}
    unshare = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", ENTER, "sh", root, REPOSITORY, build]
    status = subprocess.run([*unshare, *command], stdin=subprocess.DEVNULL, env=env).returncode
    assert status == 0, f"'{' '.join(command)}' failed on Debian 13"


@needs("root", "debootstrap")
def test_the_demo_and_the_tests_pass_on_debian_13():
    root = kept("debian13", system_make)
    share_mirror(root)
    run_inside(root, "sh", "-c", "command -v make || { apt-get -q update && apt-get -qy install make; }")
    run_inside(root, ".ci/install-criu")
    run_inside(root, "make", "demo")
    chosen = os.environ.get("ONLY") or " or ".join(f"test_{name}.py" for name in FILES)
    run_inside(root, "make", "test", PYTEST_ADDOPTS=f"-k '{chosen}'")

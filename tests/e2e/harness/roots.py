"""Debian systems made by debootstrap. They are slow to make, so they are kept in $DARN_ROOTS or the build folder."""

import os
import platform
import subprocess
from pathlib import Path

from .debian import source_line
from .programs import BUILD
from .requirements import require

ROOTS = Path(os.environ.get("DARN_ROOTS", BUILD / "roots"))


def run(*argv, **options):
    result = subprocess.run(list(map(str, argv)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{argv}\n{result.stdout[-3000:]}{result.stderr[-3000:]}"
    return result.stdout


def kept(name, make):
    """The folder of that name, which make(folder) creates the first time."""
    folder, draft = ROOTS / name, ROOTS / f"{name}.draft"
    if not folder.exists():
        run("rm", "-rf", "--one-file-system", draft)
        ROOTS.mkdir(parents=True, exist_ok=True)
        make(draft)
        draft.rename(folder)
    return folder


def copy_minimal(folder, release=None):
    """That release, or else the host's, with only what it takes to boot."""
    require("root", "debootstrap")
    release = release or platform.freedesktop_os_release()["VERSION_CODENAME"]
    options = ["--variant=minbase", "--include=systemd,dbus", release]
    base = kept(f"base-{release}", lambda draft: run("debootstrap", *options, draft, source_line().split()[1]))
    run("cp", "-a", base, folder)


def share_mirror(root):
    """Lets apt in that root reach the mirror as the host does."""
    for path in ["/etc/resolv.conf", "/etc/hosts"]:
        run("cp", "--remove-destination", path, root / "etc")
    settings = run("apt-config", "dump", "Acquire::http", "Acquire::Check-Valid-Until", "Acquire::Check-Date")
    (root / "etc/apt/apt.conf.d/host").write_text(settings + 'DPkg::Options:: "--force-unsafe-io";\n')


def apt_get_in(root, *args):
    share_mirror(root)
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
    run("chroot", root, "apt-get", "-q", "update", env=env)
    run("chroot", root, "apt-get", "-qy", *args, env=env)

"""`make test-vm`: the limit tests under systemd on pure cgroup v2, in qemu with the newest kernel that apt offers."""

import lzma
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, DARN, DARND, REPOSITORY, SANDBOXD, needs, write_files
from harness.roots import apt_get_in, copy_minimal, kept, run

PACKAGES = "btrfs-progs crun gcc git libc6-dev procps python3-pytest python3-yaml".split()
MODULES = "virtio_blk crc32c_generic ext4 btrfs loop overlay".split()
PROGRAMS = [DARN, DARND, SANDBOXD, BUILD / "tests/test_sandbox_limits"]
CASES = [
    "sandbox/test_sandbox_cli.py::test_exec_names_the_limit_that_was_hit",
    "sandbox/test_sandbox_cli.py::test_exec_names_the_disk_limit",
    "sandbox/test_storage.py::test_a_disk_limit_outlasts_the_service",
    "repair/test_repair_policy.py::test_a_fixer_that_fills_its_disk_gets_a_named_verdict_while_its_sibling_wins",
]

INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t ext4 /dev/vda /root
exec /busybox switch_root /root /lib/systemd/systemd
"""

UNIT = """
[Unit]
Wants=dbus.service
After=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
WorkingDirectory=/darn
ExecStart=/bin/sh /darn/guest
Delegate=yes
StandardOutput=tty
TTYPath=/dev/ttyS0
"""

GUEST = f"""
echo "Linux $(uname -r), /sys/fs/cgroup is $(stat -fc %T /sys/fs/cgroup)"
build/tests/test_sandbox_limits
echo "unit tests: status $?"
cd tests/e2e
python3 -m pytest -v --color=no {" ".join(CASES)} </dev/null | cat
"""


def kernel_fetch(folder):
    names = re.findall(
        r"^linux-image-\d+\.\d+\.\d[\d.+-]*(?:deb|bpo)?[\d.]*-amd64$", run("apt-cache", "pkgnames"), re.M
    )
    folder.mkdir()
    run("apt-get", "download", max(names, key=lambda name: list(map(int, re.findall(r"\d+", name)))), cwd=folder)
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)


def initramfs_make(kernel, folder):
    if not (kernel / "lib").exists():
        (kernel / "lib").symlink_to("usr/lib")
    [modules] = (kernel / "lib/modules").iterdir()
    if not (modules / "modules.dep").exists():
        run("depmod", "--basedir", kernel, modules.name)
    plan = run("modprobe", "--dirname", kernel, "--set-version", modules.name, "--show-depends", "--all", *MODULES)
    for name in ("dev", "root", "modules"):
        (folder / name).mkdir(parents=True)
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (.*\.ko\S*)", plan, re.M))):
        with (lzma.open if path.endswith(".xz") else open)(path, "rb") as module:
            (folder / f"modules/{number:02}.ko").write_bytes(module.read())
    shutil.copy(shutil.which("busybox"), folder)
    (folder / "init").write_text(INIT)
    (folder / "init").chmod(0o755)
    run("sh", "-c", "find . | cpio -o -H newc > ../initramfs", cwd=folder)


def system_make(folder):
    copy_minimal(folder)
    apt_get_in(folder, "install", "--no-install-recommends", *PACKAGES)
    run("chroot", folder, "apt-get", "clean")


def disk_make(root, disk):
    run("cp", "-a", kept("limits", system_make), root)
    write_files(root, {"darn/guest": GUEST, "etc/systemd/system/limits.service": UNIT})
    run("cp", "-R", REPOSITORY / "tests", REPOSITORY / "config", root / "darn")
    for program in PROGRAMS:
        run("install", "-D", program, root / "darn/build" / program.relative_to(BUILD))
    for library in set(re.findall(r"=> (/\S+)", run("ldd", *PROGRAMS))):
        if not (root / library.lstrip("/")).exists():
            shutil.copy(Path(library).resolve(), root / library.lstrip("/"))
    run("mkfs.ext4", "-q", "-d", root, disk, "40G")


@needs("root", "qemu-system-x86_64", "busybox", "cpio", "depmod")
def test_limits_hold_on_cgroup_v2(scratch):
    kernel = kept("kernel", kernel_fetch)
    initramfs_make(kernel, scratch / "initramfs.d")
    disk_make(scratch / "root", scratch / "disk")
    qemu = ["timeout", "3600", "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "3G", "-no-reboot"]
    qemu += ["-nodefaults", "-display", "none", "-serial", "stdio", "-kernel", *kernel.glob("boot/vmlinuz-*")]
    qemu += ["-initrd", scratch / "initramfs", "-drive", f"file={scratch}/disk,format=raw,if=virtio,cache=unsafe"]
    qemu += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cgroup_no_v1=all systemd.unit=limits.service"]

    console = ""
    with subprocess.Popen(qemu, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as machine:
        for line in machine.stdout:
            print(line, end="", flush=True)
            console += line

    assert "/sys/fs/cgroup is cgroup2fs" in console and "unit tests: status 0" in console
    assert re.search(r"^=+ \d+ passed in ", console, re.M) and "SKIPPED" not in console

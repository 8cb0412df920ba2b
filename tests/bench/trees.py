"""The trees to measure on. Each is a git checkout in a btrfs subvolume that systemd-nspawn can also start."""

import contextlib
import random
import re
import shutil
import subprocess
from pathlib import Path

from harness import Project, git

LINUX = Path("/usr/src/linux-source-6.1.tar.xz")
STATE_FILE = "bench/state.txt"


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.PIPE, **options).stdout


def generate(path, count):
    """Files of 0.2 to 7 KB, 100 to a folder, the same on every run. Through a pack, as a clone would have them."""
    chance = random.Random(count)
    text = chance.randbytes(4096).hex("\n", 32).encode()
    stream = [b"commit refs/heads/main\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 5\nStart\n"]
    for number in range(count - 1):
        data = b"%d\n" % number + text[: chance.randrange(200, 7000)]
        name = b"d%d/d%d/f%d.txt" % (number // 3000, number // 100, number)
        stream.append(b"M 644 inline %s\ndata %d\n%s\n" % (name, len(data), data))
    run("git", "-C", path, "fast-import", "--quiet", "--depth=1", input=b"".join(stream))
    git(path, "-c", "checkout.workers=0", "reset", "-q", "--hard")


def unpack_linux(path):
    run("tar", "-C", path, "--strip-components=1", "--no-same-owner", "-I", "xz -T0", "-xf", LINUX)
    # With so low a threshold, git writes one pack and not a file for each object.
    git(path, "-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "add", "--force", "-A")


def install_true(root):
    program = Path(shutil.which("true"))
    libraries = re.findall(r"/\S+", run("ldd", program, text=True))
    for source in map(Path, [program, "/etc/os-release", *libraries]):
        target = root / source.relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (root / "usr").mkdir(exist_ok=True)


class Tree:
    def __init__(self, name, disk):
        self.name, self.disk, self.root = name, disk, disk / "root"
        self.label = "Linux 6.1" if name == "linux" else f"{int(name):,}"
        self.is_large = name == "linux" or int(name) > 20000
        self.path = self.root / "src"
        self.project = Project("tree", self.path, self.path / ".git")

    def fill(self):
        run("btrfs", "subvolume", "create", self.root)
        install_true(self.root)
        git(self.root, "init", "-q", self.path)
        unpack_linux(self.path) if self.name == "linux" else generate(self.path, int(self.name))
        self.commit_state("bad")
        self.settle()

    def commit_state(self, text):
        self.project.write({STATE_FILE: text + "\n"})
        self.project.git("add", "--force", STATE_FILE)
        self.project.git("commit", "-q", "-m", "Break the check")

    def settle(self):
        run("sync", "--file-system", self.disk)


@contextlib.contextmanager
def made(name, scratch):
    """The peers get a btrfs image with default settings, on the disk that holds darn's pool."""
    image, disk = scratch / "peers.image", scratch / "peers"
    disk.mkdir(exist_ok=True)
    try:
        run("truncate", "--size=16G", image)
        run("mkfs.btrfs", "-q", "-m", "single", image)
        run("mount", "-o", "loop,noatime,nodiscard", image, disk)
    finally:
        image.unlink(missing_ok=True)
    try:
        tree = Tree(name, disk)
        tree.fill()
        yield tree
    finally:
        run("umount", "--lazy", disk)

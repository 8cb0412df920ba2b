import os
import stat
from pathlib import Path


def snapshot(root, skip=()):
    """Maps each path below root to its mode and its bytes or link target, so that == compares trees byte for byte.

    Links are not followed. `skip` lists relative paths to leave out, such as ".git".
    """
    found = {}

    def walk(folder, prefix):
        for path in sorted(folder.iterdir()):
            name = prefix + path.name
            if name in skip:
                continue
            mode = path.lstat().st_mode
            content = None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                content = path.read_bytes()
            found[name] = (stat.filemode(mode), content)
            if stat.S_ISDIR(mode):
                walk(path, name + "/")

    walk(Path(root), "")
    return found

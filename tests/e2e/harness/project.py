"""Git repositories for darn to work on."""

import subprocess
from pathlib import Path

# Passed to each command, so the programs under test see a host with no git identity.
SETTINGS = ["user.name=Test", "user.email=test@example.invalid", "init.defaultBranch=main", "gc.auto=0"]
SETTINGS += ["maintenance.auto=false", "protocol.file.allow=always"]


def git(directory, *args, input=None, check=True):
    """Returns standard output without its final line end."""
    options = [word for setting in SETTINGS for word in ("-c", setting)]
    result = subprocess.run(
        ["git", *options, "-C", directory, *map(str, args)],
        input=input,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
    )
    assert not check or result.returncode == 0, f"git {' '.join(map(str, args))}:\n{result.stdout}{result.stderr}"
    return result.stdout.rstrip("\n")


def write_files(root, files):
    """Each value is text, bytes, or None to remove the file. Content that starts with "#!" is made executable."""
    for name, content in files.items():
        path = Path(root) / name
        if content is None:
            path.unlink()
            continue
        data = content.encode() if isinstance(content, str) else content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)


class Project:
    """A checkout at `path` of the bare repository at `origin`. It can stand wherever a path is wanted."""

    def __init__(self, name, path, origin):
        self.name, self.path, self.origin = name, path, origin

    @classmethod
    def create(cls, parent, name, files):
        project = cls(name, parent / name, parent / f"{name}.git")
        git(parent, "init", "-q", "--bare", project.origin)
        git(parent, "init", "-q", project.path)
        project.git("remote", "add", "origin", project.origin)
        project.push(files, "Start")
        return project

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def git(self, *args, **options):
        return git(self.path, *args, **options)

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def write(self, files):
        write_files(self.path, files)

    def commit(self, files=None, message="Change"):
        """Writes the files, commits everything, and returns the commit's id."""
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.head

    def push(self, files=None, message="Change", force=False):
        """Commits the files, if any are given, pushes the current branch, and returns its commit's id."""
        if files is not None:
            self.commit(files, message)
        self.git("push", "-q", "-u", *(["--force"] if force else []), "origin", "HEAD")
        return self.head

    def clone(self, folder):
        """Another checkout of the same origin, beside this one."""
        path = self.path.parent / folder
        git(self.path.parent, "clone", "-q", self.origin, path)
        return Project(self.name, path, self.origin)

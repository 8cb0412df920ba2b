"""Debian's docker-registry on loopback, and small images made from busybox."""

import gzip
import hashlib
import io
import json
import shutil
import socket
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

from .requirements import require
from .services import free_port
from .waiting import wait_until

OCI = "application/vnd.oci.image"


def entry(name, content=b"", **fields):
    """One member of a layer. The fields are those of a TarInfo. Content that starts with "#!" is executable."""
    data = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def folder(name, mode=0o755):
    return entry(name, type=tarfile.DIRTYPE, mode=mode)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def layer(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


@cache
def busybox_layer():
    program = Path(shutil.which("busybox"))
    names = subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return layer(
        *map(folder, ["bin", "etc"]),
        folder("tmp", 0o1777),
        entry("bin/busybox", program.read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in names if name != "busybox"),
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/app:/bin/sh\n"),
        entry("etc/group", "root:x:0:\napp:x:1234:\n"),
    )


class Registry:
    def __init__(self, parent):
        require("docker-registry", "skopeo", "umoci", "busybox")
        self.folder, self.port = parent / "registry", free_port()
        self.host, self.log = f"127.0.0.1:{self.port}", self.folder / "log"
        self.folder.mkdir()
        storage = {"filesystem": {"rootdirectory": str(self.folder / "storage")}}
        (self.folder / "config").write_text(
            json.dumps({"version": "0.1", "storage": storage, "http": {"addr": self.host}, "log": {"level": "error"}})
        )
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                ["docker-registry", "serve", self.folder / "config"], stdout=log, stderr=log
            )

    def __enter__(self):
        try:
            wait_until(self.answers, "the registry", explain=self.log.read_text)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()

    def downloads(self):
        """How many layers and configurations have been fetched."""
        return sum('"GET /v2/' in line and "/blobs/sha256:" in line for line in self.log.read_text().splitlines())

    def push(self, name, files=None, layers=(), form="oci", **config):
        """Pushes busybox, the files and further layers, and returns the reference. 'config' has keys such as Env."""
        layers = [busybox_layer(), layer(*(entry(*pair) for pair in (files or {}).items())), *layers]
        with tempfile.TemporaryDirectory(dir=self.folder) as temporary:
            layout = Path(temporary)
            (layout / "blobs/sha256").mkdir(parents=True)

            def blob(kind, content):
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                digest = hashlib.sha256(data).hexdigest()
                (layout / "blobs/sha256" / digest).write_bytes(data)
                return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

            rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(data).hexdigest()}" for data in layers]}
            manifest = {
                "schemaVersion": 2,
                "config": blob("config.v1+json", {"os": "linux", "config": config, "rootfs": rootfs}),
                "layers": [blob("layer.v1.tar+gzip", gzip.compress(data, 1, mtime=0)) for data in layers],
            }
            index = {"schemaVersion": 2, "manifests": [blob("manifest.v1+json", manifest)]}
            (layout / "index.json").write_text(json.dumps(index))
            (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
            options = ["--dest-tls-verify=false", f"--format={form}", f"--digestfile={layout}/digest"]
            command = ["skopeo", "copy", "-q", *options, f"oci:{layout}", f"docker://{self.host}/{name}"]
            subprocess.run(command, check=True)
            self.last_digest = (layout / "digest").read_text()
        return f"{self.host}/{name}"


@pytest.fixture
def registry(scratch):
    with Registry(scratch) as server:
        yield server

"""Package registries on this host, whose releases a test decides."""

import base64
import contextlib
import functools
import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from .serving import serving


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


class NpmRegistry:
    """A context manager. A sandbox reaches it once `address` is allowed, and uses it with the variables in `env`."""

    def __init__(self):
        self.documents, self.tarballs = {}, {}
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path = unquote(self.path).lstrip("/")
                document = registry.documents.get(path)
                body = json.dumps(document).encode() if document else registry.tarballs.get(path)
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", "application/json" if document else "application/octet-stream")
                self.send_header("Content-Length", str(len(body or b"")))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server.server_port}"
        self.url = f"http://{self.address}/"
        self.env = {
            "npm_config_registry": self.url,
            "npm_config_audit": "false",
            "npm_config_fund": "false",
            "npm_config_update_notifier": "false",
        }

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def publish(self, name, version, files, dependencies=None):
        """The release becomes `latest`. A package.json among the files is kept, with the name and version set."""
        manifest = {**json.loads(files.get("package.json", "{}")), "name": name, "version": version}
        if dependencies is not None:
            manifest["dependencies"] = dependencies
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, content in {**files, "package.json": json.dumps(manifest)}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(as_bytes(content))
                archive.addfile(member, io.BytesIO(as_bytes(content)))
        path = f"{name}/-/{name.split('/')[-1]}-{version}.tgz"
        self.tarballs[path] = packed.getvalue()
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        document = self.documents.setdefault(name, {"name": name, "versions": {}})
        document["versions"][version] = {**manifest, "dist": {"tarball": self.url + path, "integrity": integrity}}
        document["dist-tags"] = {"latest": version}

    def deprecate(self, name, version, words):
        self.documents[name]["versions"][version]["deprecated"] = words


def build_wheel(folder, name, version, files, requires=()):
    """Writes a pure Python wheel into the folder, for `pip install --no-index --find-links`. Returns its path."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members = {
        **files,
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    members[record] = "".join(f"{member},,\n" for member in [*members, record])
    path = Path(folder) / f"{stem}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return path


def publish_crate(folder, url, name, version, code="", yanked=False):
    """Adds or replaces a release in the sparse index that is served from the folder at `url`."""
    packed, index = io.BytesIO(), Path(folder) / name[:2] / name[2:4] / name
    files = {"Cargo.toml": f'[package]\nname = "{name}"\nversion = "{version}"\n', "src/lib.rs": code}
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    crate = gzip.compress(packed.getvalue(), mtime=0)
    index.parent.mkdir(parents=True, exist_ok=True)
    (Path(folder) / f"{name}-{version}.crate").write_bytes(crate)
    (Path(folder) / "config.json").write_text(json.dumps({"dl": url + "/{crate}-{version}.crate"}))
    row = dict(name=name, vers=version, deps=[], features={}, cksum=hashlib.sha256(crate).hexdigest(), yanked=yanked)
    rows = [json.loads(line) for line in index.read_text().splitlines()] if index.exists() else []
    index.write_text("".join(json.dumps(r) + "\n" for r in [*(r for r in rows if r["vers"] != version), row]))


@contextlib.contextmanager
def served(folder):
    """Serves the folder's files, and yields the address."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with serving(functools.partial(Handler, directory=folder)) as server:
        yield server.host

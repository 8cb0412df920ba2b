"""Fixtures for tests that drive the built programs. After each test, nothing that it started may be left."""

import os
import pwd
import re
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import leaks, require  # noqa: E402
from harness.forges import make_forge  # noqa: E402,F401
from harness.images import registry  # noqa: E402,F401
from harness.mcp import connect  # noqa: E402,F401
from harness.nomad import Nomad  # noqa: E402
from harness.origins import origin, secure_origin  # noqa: E402,F401
from harness.programs import Cli, take_sanitizer_reports  # noqa: E402
from harness.project import Project  # noqa: E402
from harness.services import Daemon, SandboxService  # noqa: E402
from harness.shop import GOOD, Shop  # noqa: E402

# Each test's pool takes 1 GiB, which is too much for a /tmp that is in memory.
SCRATCH_PARENT = os.environ.get("TMPDIR") or ("/var/tmp" if " /tmp tmpfs " in leaks.read("/proc/mounts") else "/tmp")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        require(*mark.args)


@pytest.fixture(scope="session")
def worker_cgroups():
    with leaks.WorkerCgroups() as groups:
        yield groups


@pytest.fixture(autouse=True)
def scratch(worker_cgroups, monkeypatch):
    """A folder for this test alone, holding its home and state. DARN_KEEP=1 keeps it for inspection."""
    path = Path(tempfile.mkdtemp(prefix="darn-test-", dir=SCRATCH_PARENT)).resolve()
    path.chmod(0o755)
    for name in ("home", "state", "sanitizer"):
        (path / name).mkdir()
    (path / "sanitizer").chmod(0o1777)

    for name in list(os.environ):
        if name.startswith(("GIT_", "XDG_")) or name in (
            "NO_COLOR",
            "NOTIFY_SOCKET",
            "MAKEFLAGS",
            "MAKELEVEL",
            "PREFIX",
        ):
            monkeypatch.delenv(name)
        elif re.fullmatch(
            r"(?i)(https?|no)_proxy|\w+_CA_BUNDLE|(PIP|UV)_\w*INDEX\w*|npm_config_registry|GOPROXY", name
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(path / "home"))
    monkeypatch.setenv("DARN_STATE", str(path / "state"))
    monkeypatch.setenv(leaks.MARKER, str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("ASAN_OPTIONS", f"log_path={path}/sanitizer/report:exitcode=99")
    monkeypatch.setenv("UBSAN_OPTIONS", f"log_path={path}/sanitizer/report:exitcode=99:print_stacktrace=1")

    watch = leaks.LeakWatch(path, worker_cgroups)
    yield path
    problems = watch.finish() + take_sanitizer_reports(path / "sanitizer")
    if not os.environ.get("DARN_KEEP") and not watch.mounts():
        shutil.rmtree(path, ignore_errors=True)
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.fixture
def state(scratch):
    """The state directory, which DARN_STATE names."""
    return scratch / "state"


@pytest.fixture
def darn(scratch):
    """Runs the command line: darn("queue"), darn("fix", path, exit=1), darn.json("show", 1)."""
    cli = Cli(scratch)
    yield cli
    cli.close()


@pytest.fixture
def make_project(scratch):
    """make_project({"a.txt": "text"}, name="shop") gives a clone whose first commit is pushed to a bare origin."""

    def make(files=None, name="shop"):
        return Project.create(scratch, name, files or {"README": "A project.\n"})

    return make


@pytest.fixture
def daemon(scratch, darn):
    """A darnd that is not running: add_project(), then start(). It must stop cleanly when the test ends."""
    service = Daemon(scratch, darn)
    yield service
    service.close()


@pytest.fixture
def sandboxd(scratch):
    """A running darn-sandboxd. Without one, each client starts a private service."""
    require("root")
    service = SandboxService(scratch)
    try:
        yield service.start()
    finally:
        service.close()


@pytest.fixture
def nomad(scratch, daemon):
    """A Nomad server with darn's job and no nodes, which the daemon is configured to use."""
    require("root", "nomad")
    cluster = Nomad(scratch)
    try:
        cluster.start()
        cluster.register()
        daemon.config["workers"] = {"url": f"http://{daemon.host}:{daemon.port}", "nomad": cluster.options()}
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def shop(daemon, make_project):
    """A project that is broken upstream, with targets to promote to. The daemon is not running yet."""
    require("root")
    return Shop(daemon, make_project({"shop.conf": GOOD, "notes.txt": "notes\n", ".gitignore": "out/\n"}))


@pytest.fixture
def rustup(monkeypatch):
    """Each test has a HOME of its own, where rustup would find no toolchain."""
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup"))


@pytest.fixture
def system_path(monkeypatch):
    """A toolchain of whoever runs the tests would keep untrusted work off the warm base."""
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    for name in ("RUSTUP_HOME", "CARGO_HOME", "NVM_DIR", "PYENV_ROOT", "JAVA_HOME", "GOROOT", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def system_folder():
    """A folder of the test's own among the system directories, which sandboxes see."""
    path = Path(tempfile.mkdtemp(prefix="darn-test-", dir="/opt"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)

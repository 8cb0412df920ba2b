"""make install, and the programs and units that it installs."""

import re
import subprocess

import pytest

from harness import BUILD, DARN, REPOSITORY, needs, needs_root, snapshot

PROGRAMS = ["darn", "darn-sandboxd", "darnd"]
SERVICES = ["darnd.service", "darn-sandboxd.service"]
SOCKETS = ["darnd.socket", "darnd-control.socket", "darn-sandboxd.socket"]


def run(*argv, **options):
    return subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)


def make(target, **variables):
    """Installs the programs under test as they are, rebuilding nothing."""
    settings = [f"{name}={value}" for name, value in {"BUILD": BUILD, "DESTDIR": "", **variables}.items()]
    result = run("make", "-C", REPOSITORY, "--assume-old=all", target, *settings)
    assert result.returncode == 0, result.stdout + result.stderr


def files_in(root):
    return {name for name, (mode, _) in snapshot(root).items() if not mode.startswith("d")}


@pytest.fixture
def root(scratch):
    """A package's staging folder."""
    make("install", DESTDIR=scratch / "my root", PREFIX="/usr")
    return scratch / "my root"


@pytest.fixture
def prefix(scratch):
    make("install", PREFIX=scratch / "my darn")
    return scratch / "my darn"


def test_destdir_holds_everything_and_appears_in_nothing(root):
    assert {name for name in files_in(root) if not name.startswith("usr/share/doc/darn/")} == {
        *(f"usr/bin/{program}" for program in PROGRAMS),
        "etc/darn/darn.yaml",
        "etc/darn/units",
        *(f"usr/lib/systemd/system/{unit}" for unit in SERVICES + SOCKETS),
        *(f"usr/lib/systemd/user/{unit}" for unit in SERVICES),
        *(f"usr/share/man/man{page[-1]}/{page}" for page in ("darn.1", "darn.yaml.5", "darnd.8", "darn-sandboxd.8")),
        "usr/share/bash-completion/completions/darn",
        "usr/share/zsh/site-functions/_darn",
        "usr/share/fish/vendor_completions.d/darn.fish",
        "usr/share/darn/darn-repair.nomad.hcl",
        "usr/share/darn/darn.apparmor",
        "usr/share/darn/darn.schema.json",
        "usr/share/darn/openapi.json",
        "usr/share/polkit-1/rules.d/50-darn.rules",
        "usr/lib/sysusers.d/darn.conf",
        "usr/lib/tmpfiles.d/darn.conf",
    }
    unit = (root / "usr/lib/systemd/system/darnd.service").read_text()
    assert 'ExecStart="/usr/bin/darnd" --state /var/lib/darn --config "/etc/darn/darn.yaml"\n' in unit


def test_an_edited_configuration_survives_install_and_uninstall(root):
    (root / "etc/darn/darn.yaml").write_text("mine")
    make("install", DESTDIR=root, PREFIX="/usr")
    make("uninstall", DESTDIR=root, PREFIX="/usr")
    assert files_in(root) == {"etc/darn/darn.yaml", "etc/darn/units"}
    assert (root / "etc/darn/darn.yaml").read_text() == "mine"


def test_installed_programs_find_each_other_outside_the_checkout(prefix):
    result = run(prefix / "bin/darn", "check-config", prefix / "etc/darn/darn.yaml", cwd="/")
    assert result.returncode == 0 and "is valid" in result.stdout, result.stderr


@needs("systemd-analyze")
def test_systemd_finds_no_fault_in_the_units_and_scores_darnd_at_2_or_less_apart_from_its_namespaces(prefix, tmp_path):
    for kind, units in {"system": SERVICES + SOCKETS, "user": SERVICES}.items():
        files = [f"./{unit}" for unit in units]
        result = run("systemd-analyze", "verify", "--man=no", *files, cwd=prefix / "lib/systemd" / kind)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")

    def exposure(unit):
        (tmp_path / "darnd.service").write_text(unit)
        result = run("systemd-analyze", "security", "--offline=true", "./darnd.service", cwd=tmp_path)
        return float(re.search(r"Overall exposure level for darnd.service: ([\d.]+)", result.stdout)[1])

    # The score counts against darnd the namespaces in which it hides its secrets from a stage's commands.
    unit = (prefix / "lib/systemd/system/darnd.service").read_text()
    assert exposure(unit) <= 2.3
    assert exposure(unit.replace("=user mnt", "=yes").replace(" mount mount_setattr move_mount open_tree", "")) <= 2.0


@needs_root
@needs("systemd-sysusers", "systemd-tmpfiles")
def test_the_state_directory_is_shared_and_sticky(root):
    assert run("systemd-sysusers", f"--root={root}").returncode == 0
    [user] = [line.split(":") for line in (root / "etc/passwd").read_text().splitlines() if line.startswith("darn:")]
    with open(root / "etc/passwd", "a") as passwd:
        passwd.write("root:x:0:0::/root:/bin/sh\n")
    with open(root / "etc/group", "a") as group:
        group.write("root:x:0:\n")
    assert run("systemd-tmpfiles", "--create", f"--root={root}").returncode == 0

    state, home = (root / "var/lib/darn").stat(), (root / user[5].lstrip("/")).stat()
    assert (state.st_uid, state.st_gid, state.st_mode & 0o7777) == (0, int(user[3]), 0o1770)
    assert (home.st_uid, home.st_mode & 0o7777) == (int(user[2]), 0o700)
    pool = (root / "var/lib/darn/pool").stat()
    assert (pool.st_uid, pool.st_mode & 0o7777) == (0, 0o700)


def test_the_client_links_neither_libgit2_nor_libcurl():
    libraries = run("ldd", DARN).stdout
    assert "libjansson" in libraries and "libgit2" not in libraries and "libcurl" not in libraries

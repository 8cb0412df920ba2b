"""The installed units under a real systemd, in a container on the host's /usr."""

import json
import os
import select
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, DARND, REPOSITORY, SANDBOXD, needs, needs_root, write_files
from harness.installed_shop import (
    SECRET,
    assert_a_webhook_reaches_staging_and_is_rolled_back,
    drop_in,
    ended,
    shop_set_up,
)
from harness.machine import Machine
from harness.secret_probe import PEEK, assert_nothing_was_seen


@pytest.fixture
def machine(scratch):
    """`make install`, into a root that has only what systemd needs to boot."""
    machine, installed = Machine(scratch), scratch / "installed"
    make = ["make", "-s", "-C", REPOSITORY, "-o", "all", "install", f"BUILD={BUILD}", f"DESTDIR={installed}"]
    subprocess.run(make, check=True)
    for name in ("usr", "opt", "var/lib/darn", "var/log/journal"):
        (machine.root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (machine.root / name).symlink_to(f"usr/{name}")
    (installed / "etc").rename(machine.root / "etc")
    write_files(
        machine.root, {"etc/os-release": Path("/etc/os-release").read_text(), "etc/machine-id": "d" * 32 + "\n"}
    )
    try:
        machine.boot("--bind-ro=/usr", f"--bind-ro={installed}/usr/local:/usr/local")
        machine.run("systemd-sysusers darn.conf; systemd-tmpfiles --create darn.conf; systemctl enable darnd")
        if b"__asan_init" in DARND.read_bytes():
            drop_in(machine, "darnd.service", "leak-sanitizer", "[Service]\nSystemCallFilter=ptrace\n")
        yield machine
    finally:
        machine.close()


@needs("root", "systemd-nspawn", "dbus-daemon", "pkaction", "nsenter", "mkfs.btrfs", "make")
def test_the_installed_services_restart_a_staging_unit_and_roll_it_back(machine, make_project):
    project = make_project({"page": "broken\n"})
    shop_set_up(machine, project)
    incident = assert_a_webhook_reaches_staging_and_is_rolled_back(machine, project)

    machine.run("journalctl --sync")
    entries = [json.loads(line) for line in machine.run("journalctl -u darnd -o json").splitlines()]
    [undone] = [entry for entry in entries if "(shop): rolled-back" in entry["MESSAGE"]]
    fields = [undone[name] for name in ("DARN_PROJECT", "DARN_INCIDENT", "DARN_STATE", "PRIORITY", "MESSAGE_ID")]
    assert fields == ["shop", str(incident["id"]), "rolled-back", "4", "6f1d3c52a8e04b7d9c41e7b20a5d8f36"]
    assert "entering staging" in machine.run("journalctl DARN_STAGE=staging")

    machine.run("systemctl stop darnd.socket darn-sandboxd.socket darnd darn-sandboxd")
    assert machine.run("systemctl show --value -p Result darnd darn-sandboxd").split() == ["success", "success"]

    drop_in(machine, "darnd.socket", "port", "[Socket]\nListenStream=\nListenStream=127.0.0.1:7421\n")
    machine.run("systemctl reset-failed; ! systemctl start darnd; systemctl stop darnd.socket; journalctl --sync")
    assert "`listen` is 127.0.0.1:7420, but darnd.socket listens elsewhere" in machine.run("journalctl -t darnd")


PEEKING = """
listen: 127.0.0.1:{port}
projects:
  shop:
    remote: /srv/shop.git
    hooks: {{generic: {{secret_file: "{secret}"}}}}
    check: grep -q mended page
    fixers: [{{name: works, run: echo mended well > page}}]
    pipelines: {{branch: [sandbox, verify, cloud, more]}}
    stages:
      cloud:
        type: command
        approve: false
        credentials: {{token: "{token}"}}
        deploy: >
          echo {paths} | tr ' ' '\\n' | ./peek {state} > /srv/shop/seen;
          cp "$CREDENTIALS_DIRECTORY/token" /srv/shop/token;
          exec 9> /srv/shop/lock; flock 9; setsid -f sleep 600
        check: "{check}"
        rollback: flock -n /srv/shop/lock true
      more: {{type: command, approve: false, user_manager: true, deploy: "{more}", rollback: "true"}}
"""


def assert_a_deploy_sees_only_its_credential(machine, prefix):
    machine.run(f"{prefix} darn trigger shop")
    incident = ended(machine, prefix)
    assert incident["state"] == "promoted", incident["reason"]
    assert_nothing_was_seen(machine.run("cat /srv/shop/seen"), SECRET, "a key", "projects:")
    assert machine.run("cat /srv/shop/token; ! flock -n /srv/shop/lock true") == "its own"
    machine.run(f"{prefix} darn rollback {incident['id']}")


@needs("root", "systemd-nspawn", "dbus-daemon", "pkaction", "nsenter", "mkfs.btrfs", "make")
def test_commands_are_kept_from_secrets_under_the_system_unit_and_the_user_unit(machine, make_project):
    shop_set_up(machine, make_project({"page": "broken\n", "peek": PEEK}))
    config = PEEKING.format(
        port=7420,
        secret="credential:shop",
        token="credential:token",
        state="/var/lib/darn",
        paths="/run/credentials/darnd.service/shop /etc/darn/darn.yaml /var/lib/darn/home/.ssh/id_rsa",
        check="systemctl restart shop.service && touch ~/cache",
        more="true",
    )
    write_files(machine.root, {"etc/darn/darn.yaml": config, "etc/darn/credentials/token": "its own"})
    more = "[Service]\nReadWritePaths=/srv/shop\nLoadCredential=token:/etc/darn/credentials/token\n"
    drop_in(machine, "darnd.service", "more", more)
    machine.run("echo a key | install -D -o darn /dev/stdin /var/lib/darn/home/.ssh/id_rsa; systemctl restart darnd")
    assert_a_deploy_sees_only_its_credential(machine, "")
    machine.run("systemd-analyze security --threshold=25 darnd")

    config = PEEKING.format(
        port=7421,
        secret="hook",
        token="token",
        state="~/.local/state/darn",
        paths="~/.config/darn/hook ~/.config/darn/darn.yaml ~/.ssh/id_rsa",
        check="! systemctl --user is-active darnd",
        more="systemctl --user is-active darnd",
    )
    files = {".config/darn/darn.yaml": config, ".config/darn/hook": SECRET, ".config/darn/token": "its own"}
    write_files(machine.root / "home/person", {**files, ".ssh/id_rsa": "a key"})
    drop_in(machine, "user@.service", "no-pam", "[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n")
    person = "setpriv --reuid=1500 --regid=1500 --clear-groups env HOME=/home/person XDG_RUNTIME_DIR=/run/user/1500"
    # Without root, a sandbox can mount /proc only where one is mounted unmasked, as on any host.
    machine.run(
        f"""mkdir /mnt; mount -t proc proc /mnt; systemd-sysusers --inline 'u person 1500 - /home/person'
        rm /srv/shop/seen /srv/shop/token; chown -R person: /home/person /srv/*; systemctl start user@1500
        {person} systemctl --user start darnd"""
    )
    assert_a_deploy_sees_only_its_credential(machine, person)


@needs_root
def test_the_sandbox_service_feeds_its_watchdog_during_a_long_request(darn, scratch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(str(scratch / "notify"))
        notify.settimeout(60)
        env = {**os.environ, "NOTIFY_SOCKET": str(scratch / "notify"), "WATCHDOG_USEC": "200000"}
        service = subprocess.Popen([SANDBOXD], env=env)
        try:
            assert notify.recv(99) == b"READY=1"
            darn("sandbox", "create", "box")
            argv = [BUILD / "darn", "sandbox", "exec", "box", "--", "sh", "-c", "echo begun; exec cat"]
            with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as request:
                assert request.stdout.readline() == b"begun\n"
                # What was sent before now is in the socket, or follows as soon as there is room.
                while select.select([notify], [], [], 0.02)[0]:
                    notify.recv(99)
                assert [notify.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3 and request.poll() is None
        finally:
            notify.close()
            service.terminate()
            assert service.wait(60) == 0

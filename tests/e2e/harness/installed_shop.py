"""A shop on a machine with darn's units, set up as docs/reference/install.md says."""

import json

from .project import write_files
from .services import FINAL_STATES, sign
from .waiting import wait_until

SECRET = "a secret"

CONFIG = """
projects:
  shop:
    remote: /srv/shop.git
    hooks: {generic: {secret_file: "credential:shop"}}
    check: grep -q mended page
    fixers:
      - {name: crashes, run: echo mended badly > page}
      - {name: works, run: echo mended well > page}
    pipelines:
      branch: [sandbox, verify, staging]
    stages:
      staging: {type: release, path: /srv/shop, unit: shop.service, startup: 1s, approve: false}
"""

# It reads the page once, so what it serves changes only with a restart.
SHOP_UNIT = """
[Service]
Type=exec
WorkingDirectory=/srv/shop/current
RuntimeDirectory=shop
ExecStartPre=/bin/sh -c '! grep badly page && cp page /run/shop/served'
ExecStart=/bin/sleep infinity
"""


def drop_in(machine, unit, name, text):
    write_files(machine.root, {f"etc/systemd/system/{unit}.d/{name}.conf": text})
    machine.run("systemctl daemon-reload")


def shop_set_up(machine, project):
    files = {
        "etc/darn/darn.yaml": CONFIG,
        "etc/darn/credentials/shop": SECRET,
        "etc/darn/units": "# other.service\r\n shop.service \r\n",
        "etc/systemd/system/shop.service": SHOP_UNIT,
        "etc/systemd/system/other.service": "[Service]\nExecStart=/bin/sleep infinity\n",
        "srv/shop/releases/first/page": "first\n",
    }
    write_files(machine.root, files)
    (machine.root / "etc/darn/credentials").chmod(0o700)
    (machine.root / "srv/shop/current").symlink_to("releases/first")
    project.origin.rename(machine.root / "srv/shop.git")
    drop_in(machine, "darnd.service", "secret", "[Service]\nLoadCredential=shop:/etc/darn/credentials/shop\n")
    machine.run("chown -R darn: /srv/*; systemctl start dbus shop; systemctl restart darnd")


def hook_begin(machine, sha, status):
    """Sends a webhook's head. Returns the connection and the body."""
    body = json.dumps({"ref": "main", "sha": sha, "status": status}).encode()
    connection = machine.connect(7420).makefile("rwb", buffering=0)
    head = f"POST /hooks/shop/generic HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    connection.write(f"{head}Expect: 100-continue\r\nX-Darn-Signature: {sign(SECRET, body)}\r\n\r\n".encode())
    return connection, body


def hook_end(connection, body):
    connection.write(body)
    with connection:
        return next(int(line.split()[1]) for line in connection if line.startswith(b"HTTP/") and b" 100 " not in line)


def ended(machine, prefix=""):
    def newest():
        incidents = json.loads(machine.run(f"{prefix} darn incidents --json"))
        return incidents and incidents[-1]["state"] in FINAL_STATES and incidents[-1]

    return wait_until(newest, "the incident to end", 240)


def assert_webhooks_outlast_a_restart(machine, project):
    """One is half sent when darnd is told to stop, and a failure is reported while it stops."""
    early = hook_begin(machine, project.head, "success")
    assert b" 100 " in early[0].readline()
    machine.run("systemctl restart --no-block darnd; while systemctl -q is-active darnd; do :; done")
    late = hook_begin(machine, project.head, "failure")
    assert (hook_end(*early), hook_end(*late)) == (202, 202)


def assert_a_webhook_reaches_staging_and_is_rolled_back(machine, project):
    assert_webhooks_outlast_a_restart(machine, project)
    assert "Read-only file system (under systemd, add the folder to ReadWritePaths=" in ended(machine)["reason"]
    drop_in(machine, "darnd.service", "paths", "[Service]\nReadWritePaths=/srv/shop\n")
    # Each service is started by its socket.
    machine.run("systemctl stop darnd darn-sandboxd; darn sandbox list; darn retry 1")

    incident = ended(machine)
    assert incident["state"] == "promoted", incident["reason"]
    shown = machine.run(f"darn show {incident['id']}")
    assert "staging failed with the fix by crashes: cannot restart shop.service" in shown
    assert machine.run("cat /run/shop/served; stat -c %U /srv/shop/current/page") == "mended well\ndarn"

    machine.run(f"darn rollback {incident['id']}")
    assert machine.run("readlink /srv/shop/current; cat /run/shop/served") == "releases/first\nfirst"

    for refused in ("restart other.service", "kill shop.service"):
        as_darn = "setpriv --reuid=darn --regid=darn --clear-groups"
        assert "authentication required" in machine.run(f"! {as_darn} systemctl --no-ask-password {refused} 2>&1")
    return incident

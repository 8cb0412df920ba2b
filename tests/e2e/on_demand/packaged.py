"""`make test-package`: the Debian package on a fresh system, and `make install` from a clone."""

import json
import os

import pytest

from harness import BUILD, REPOSITORY, needs, wait_until, write_files
from harness.installed_shop import assert_a_webhook_reaches_staging_and_is_rolled_back, drop_in, ended, shop_set_up
from harness.machine import Machine
from harness.roots import apt_get_in, copy_minimal, run

LATER = "dbus-user-session make nodejs openssh-server"
INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get -qy --no-install-recommends install"
AS_DARN = "setpriv --reuid=darn --regid=darn --clear-groups env HOME=/var/lib/darn/home"
AS_PERSON = "setpriv --reuid=person --regid=person --clear-groups env HOME=/home/person XDG_RUNTIME_DIR=/run/user/1500"

SITE = """
projects:
  site:
    remote: ssh://root@127.0.0.1/root/site.git
    check: grep -q mended page
    fixers: [{name: works, run: echo mended > page}]
    pipelines: {branch: [sandbox, verify, dev, built, deployed, push]}
    stages:
      dev: {type: worktree, path: /srv/site/dev, approve: false}
      built: {type: release, path: /srv/site, build: make, approve: false}
      deployed:
        type: command
        credentials: {key: /var/lib/darn/home/.ssh/id_ed25519}
        deploy: ssh root@127.0.0.1 'cat > deployed' < page
        rollback: "true"
        approve: false
      push: {approve: false}
"""

OWN = """
listen: 127.0.0.1:7421
projects:
  own:
    remote: /home/person/own.git
    check: grep -q mended page
    fixers: [{name: works, run: echo mended > page}]
    pipelines: {branch: [sandbox, verify, dev]}
    stages:
      dev: {type: worktree, path: /home/person/own, approve: false}
"""


@pytest.fixture
def package():
    return max(BUILD.glob("darn_*.deb"), key=os.path.getmtime)


@pytest.fixture
def machine(scratch, package):
    """Booted, with the package installed. It has no route to the mirror, so what it will need is fetched first."""
    machine = Machine(scratch)
    copy_minimal(machine.root)
    run("cp", package, machine.root / "darn.deb")
    wanted = ["/darn.deb", "polkitd", *LATER.split()]
    apt_get_in(machine.root, "install", "--download-only", "--no-install-recommends", *wanted)
    try:
        machine.boot()
        machine.run(f"systemctl start dbus; {INSTALL} /darn.deb polkitd", timeout=900)
        yield machine
    finally:
        machine.close()


def assert_every_stage_works_with_ssh_make_and_node(machine, project):
    project.origin.rename(machine.root / "root/site.git")
    write_files(machine.root, {"etc/darn/darn.yaml": SITE})
    drop_in(machine, "darnd.service", "site", "[Service]\nReadWritePaths=/srv/site\n")
    machine.run(
        f"""systemctl start ssh; install -d -o darn /srv/site; cd /srv/site
        {AS_DARN} sh -ec 'mkdir ~/.ssh; ssh-keygen -q -N "" -t ed25519 -f ~/.ssh/id_ed25519'
        install -D -m 600 /var/lib/darn/home/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
        ssh-keyscan -T 60 127.0.0.1 > /var/lib/darn/home/.ssh/known_hosts
        {AS_DARN} git clone -q ssh://root@127.0.0.1/root/site.git dev
        systemctl restart darnd; darn trigger site"""
    )
    incident = ended(machine)
    assert incident["state"] == "promoted", incident["reason"]
    results = "cat /srv/site/dev/page /root/deployed /srv/site/current/sum; git -C /root/site.git show main:page"
    assert machine.run(results).split() == ["mended", "mended", "499999500000", "mended"]


def assert_the_watchdog_spares_long_work_and_ends_a_hang(machine):
    for unit in ("darnd.service", "darn-sandboxd.service"):
        drop_in(machine, unit, "watchdog", "[Service]\nWatchdogSec=15\n")
    restarts = "systemctl show --value -p NRestarts darnd darn-sandboxd"
    machine.run("systemctl restart darn-sandboxd darnd; darn sandbox create box; darn sandbox exec box -- sleep 20")
    assert machine.run(restarts).split() == ["0", "0"]

    machine.run("kill -STOP $(systemctl show --value -p MainPID darnd)")
    machine.run("kill -STOP $(pgrep --parent $(systemctl show --value -p MainPID darn-sandboxd))")
    wait_until(lambda: machine.run(restarts).split() == ["1", "1"], "both to be restarted", 240)
    machine.run("darn incidents; darn sandbox rm box")


def assert_the_user_units_mend_a_checkout(machine, project):
    write_files(machine.root, {"home/person/.config/darn/darn.yaml": OWN})
    project.origin.rename(machine.root / "home/person/own.git")
    # Without root, /proc can be mounted only where one is mounted unmasked, as on any host.
    machine.run(
        f"""mount -t proc proc /mnt; useradd --uid 1500 person; chown -R person: /home/person; cd /home/person
        systemctl start user@1500
        {AS_PERSON} sh -ec 'git clone -q own.git; systemctl --user enable --now darnd; darn trigger own'"""
    )
    incident = ended(machine, AS_PERSON)
    assert incident["state"] == "promoted", incident["reason"]
    assert machine.run("cat /home/person/own/page; systemctl stop user@1500") == "mended"


@needs("root", "systemd-nspawn", "debootstrap")
def test_the_package_from_installation_to_purge(machine, make_project):
    assert machine.run("systemctl is-active darnd darn-sandboxd darnd.socket").split() == ["active"] * 3
    machine.run("systemd-analyze security --threshold=23 darnd")
    project = make_project({"page": "broken\n"})
    shop_set_up(machine, project)
    assert_a_webhook_reaches_staging_and_is_rolled_back(machine, project)

    runs = "systemctl show --value -p InvocationID darnd.socket darnd"
    socket, service = machine.run(runs).split()
    machine.run("dpkg --install /darn.deb; grep -q shop.git /etc/darn/darn.yaml")
    assert [run_id in machine.run(runs) for run_id in (socket, service)] == [True, False]

    machine.run(f"{INSTALL} {LATER}", timeout=900)
    makefile = "sum:\n\tnode -p 'let s = 0; for (let i = 0; i < 1e6; i++) s += i; s' > sum\n\ttouch sum\n"
    assert_every_stage_works_with_ssh_make_and_node(machine, make_project({"page": "", "Makefile": makefile}, "site"))
    assert_the_user_units_mend_a_checkout(machine, make_project({"page": "broken\n"}, "own"))
    assert_the_watchdog_spares_long_work_and_ends_a_hang(machine)

    said = machine.run("dpkg --purge darn")
    assert "keeping every release" in said and "keeping /var/lib/darn" in said
    machine.run("test -f /srv/site/current/sum; test -f /var/lib/darn/darn.db; test ! -e /etc/darn/darn.yaml")
    assert machine.run("pgrep darn; systemctl list-sockets --no-legend 'darn*'", check=False) == ""


@needs("lintian")
def test_lintian_finds_no_error_or_warning(package):
    run("lintian", "--allow-root", "--fail-on=error,warning", package)


@needs("root")
def test_an_installation_from_a_clone_mends_a_project_once_the_clone_is_gone(scratch, make_project):
    run("git", "clone", f"file://{REPOSITORY}", scratch / "clone")
    run("make", f"-j{os.cpu_count()}", "-C", scratch / "clone", "install", f"PREFIX={scratch}/prefix")
    run("rm", "-rf", scratch / "clone")
    make_project({"page": "broken\n"})
    fix = ["fix", "--check", "grep -q mended page", "--fixer", "works=echo mended > page", "--apply", "--json"]
    assert json.loads(run(scratch / "prefix/bin/darn", *fix, cwd=scratch / "shop"))["outcome"] == "fixed"
    assert (scratch / "shop/page").read_text() == "mended\n"

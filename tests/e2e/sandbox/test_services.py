"""Services: started with readiness checks, copied by forks, and run on the code under test."""

import functools
import shutil

import pytest
import yaml

from harness import DARN, DARND, SANDBOXD, leaks, needs, needs_root, postgres, unavailable, wait_until
from harness.fix import fix
from harness.repair import Repairs
from harness.services import SandboxService

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]

# Serves one line, read once at its start, and refuses to start beside a pid file, as many servers do.
SERVER = """#!/usr/bin/perl
use IO::Socket;
die "a pid file is in the way\\n" if -e "$ENV{DARN_DATA}/server.pid";
system "echo $$ >$ENV{DARN_DATA}/server.pid";
my $line = `cat value` or die "there is no value to serve\\n";
my $port = IO::Socket::INET->new(LocalPort => 8080, Listen => 9, ReuseAddr => 1);
exit if @ARGV and fork;
$SIG{PIPE} = "IGNORE";
print $_ $line and close $_ while $_ = $port->accept;
"""
ASK = "bash -c 'cat </dev/tcp/127.0.0.1/8080'"
WEB = {"name": "web", "run": "./server", "ready": 8080}
COUNTS = "/var/lib/darn-services/count"
# Always writes a before b, so a copy from one moment has a equal to b, or ahead by one.
COUNTER = """perl -e 'chdir $ENV{DARN_DATA}; system "seq 300 | split -l1 - ab";
while (++$n) { for (qw(a b)) { symlink $n, "new"; rename "new", $_ } }'"""


def files(*services, value="good\n", **more):
    return {".darn.yaml": yaml.safe_dump({"services": list(services)}), "server": SERVER, "value": value, **more}


def sh(darn, name, script, *options, **keys):
    return darn("sandbox", "exec", name, *options, "--", "sh", "-c", script, **keys)


def states(darn, name):
    return [service["state"] for service in darn.json("sandbox", "services", name)]


@pytest.mark.heavy
@needs(str(postgres.BIN / "postgres"))
def test_ten_forks_of_postgresql_each_run_their_own_migration(darn, sandboxd, make_project):
    darn("sandbox", "create", "dev", "--from", make_project(postgres.project_files(1000)))
    postgres.prove_forks(darn, "dev", 1000)

    darn("sandbox", "snapshot", "dev", "whole")
    postgres.query(darn, "dev", "DROP TABLE orders")
    darn("sandbox", "rollback", "dev", "whole")
    postgres.query(darn, "dev", "DELETE FROM orders WHERE id > 7")
    sandboxd.kill()
    sandboxd.start()
    assert postgres.query(darn, "dev", "SELECT count(*) FROM orders") == "7"
    assert darn("sandbox", "diff", "dev").stdout == ""


def test_the_life_of_services_in_a_named_sandbox(darn, sandboxd, make_project):
    once = {"init": "echo init >>$DARN_DATA/once", "seed": f"{ASK} >>$DARN_DATA/once"}
    loud = {"name": "loud", "run": f"{ASK} && seq $N && touch $DARN_RUN/up && sleep 999", "env": {"N": "500000"}}
    project = make_project(files({**WEB, "run": "./server detach", **once}, {**loud, "ready": "test -e $DARN_RUN/up"}))
    assert "web (running), loud (running)" in darn("sandbox", "create", "dev", "--from", project).stdout
    log = darn("sandbox", "services", "dev", "--log", "loud").stdout
    assert "\n500000\n" in log and 1 << 18 < len(log) <= 1 << 20

    assert sh(darn, "dev", f"echo edited >value; {ASK}").stdout == "good\n"
    darn("sandbox", "fork", "dev", "copy", "--no-services")
    assert states(darn, "copy") == ["stopped", "stopped"]
    assert sh(darn, "copy", f"{ASK}; cat /var/lib/darn-services/web/once").stdout == "edited\ninit\ngood\n"
    darn("sandbox", "services", "dev", "--restart")

    assert sh(darn, "dev", f"{ASK}; pkill -f '^/usr/bin/perl ./server'").stdout == "edited\n"
    wait_until(lambda: states(darn, "dev") == ["failed", "running"])
    assert "web (failed)" in darn("sandbox", "list").stdout
    result = sh(darn, "dev", f"{ASK}; rm value")
    assert result.stdout == "edited\n" and "service 'web' exited 0 after it was ready" in result.stderr

    darn("sandbox", "services", "dev", "--stop")
    result = sh(darn, "dev", "echo ran", exit=125)
    assert result.stdout == "" and "no value to serve\ndarn: service 'web' exited" in result.stderr
    assert sh(darn, "dev", "echo ran", "--no-services").stdout == "ran\n"
    assert "no service 'nosuch'" in darn("sandbox", "services", "dev", "--log", "nosuch", exit=1).stderr


def test_a_service_that_does_not_come_up_is_named_with_its_log(darn, sandboxd, make_project):
    stuck = {"name": "stuck", "run": "echo waiting; sleep 999", "timeout": "5s"}
    stuck["ready"] = "test -e /tmp/probed && sleep 999; touch /tmp/probed; echo not yet; false"
    stuck["init"] = "ls -A $DARN_DATA; touch $DARN_DATA/half; test -e ok"
    project = make_project(files(stuck))
    error = darn("sandbox", "create", "dev", "--from", project, exit=1).stderr
    assert "service 'stuck' failed: its `init` exited 1" in error
    sh(darn, "dev", "touch ok", "--no-services")
    error = darn("sandbox", "services", "dev", "--start", exit=1).stderr
    assert "waiting\nnot yet\n" in error and "'stuck' was not ready within its timeout of 5s" in error
    assert "half" not in error and sh(darn, "dev", "pgrep sleep", "--no-services", exit=1)

    twice = ["--service", "a:8080=./server", "--service", "b:8080=sleep 999"]
    error = darn("sandbox", "create", "two", "--from", project, *twice, exit=1).stderr
    assert "service 'b' cannot start: something else listens on its port 8080" in error
    for wrong, words in [({"ready": 70000}, "at most 65535"), ({"user": "root"}, "operator"), ({"inputs": []}, "init")]:
        project.write(files({**WEB, **wrong}))
        error = darn("sandbox", "create", "bad", "--from", project, exit=2).stderr
        assert ".darn.yaml:" in error and words in error


@pytest.fixture
def copying(scratch, state):
    """A service whose forks are copies, which take long enough for a writer to get in the way."""
    (state / "pool").mkdir(0o700)
    (state / "pool/copy").touch()
    service = SandboxService(scratch)
    yield service
    service.close()


@pytest.mark.parametrize("host", ["crun", pytest.param("runsc", marks=[needs("runsc"), pytest.mark.heavy]), "rootless"])
def test_a_copy_is_of_one_moment(darn, copying, scratch, state, host):
    user = {}
    if host == "rootless":
        user = {"user": "nobody", "group": "nogroup", "extra_groups": []}
        programs = [shutil.copy(program, scratch) for program in (DARN, DARND, SANDBOXD)]
        for path in state, state / "pool", state / "pool/copy", scratch / "home":
            shutil.chown(path, "nobody")
        copying.argv, copying.env = (programs[2], *copying.argv[1:]), {"PATH": "/usr/bin:/bin"}
        darn = functools.partial(darn, executable=programs[0], env=copying.env, **user)
    copying.start(**user)
    runtime = "runsc" if host == "runsc" else "crun"
    darn("sandbox", "create", "dev", "--service", f"count={COUNTER}", "--runtime", runtime)
    last = 0
    for name in "one", "two":
        sh(darn, "dev", f"until [ 0$(readlink {COUNTS}/b) -gt {last + 1} ]; do sleep 0.01; done")
        darn("sandbox", "fork", "dev", name, "--no-services")
        a, last = map(int, sh(darn, name, f"cd {COUNTS}; readlink a b", "--no-services").stdout.split())
        assert a - last in (0, 1)


def test_paused_processes_die_with_the_sandbox_service(darn, copying, worker_cgroups):
    def caught():
        if darn.started and darn.started[-1].poll() is None:
            return any("frozen 1" in leaks.read(group / "cgroup.events") for group in worker_cgroups.groups())
        darn.start("sandbox", "snapshot", "dev", len(darn.started))

    if not any((folder / "cgroup.freeze").exists() for folder in worker_cgroups.folders):
        unavailable("needs a cgroup of version 2")
    before = worker_cgroups.processes()
    copying.start()
    darn("sandbox", "create", "dev", "--service", "idle=sleep 999")
    sh(darn, "dev", "seq 5000 | split -l1 -a4")
    wait_until(caught, "a pause")
    copying.kill()
    darn.started[-1].wait()
    wait_until(lambda: worker_cgroups.processes() <= before, "the paused processes to end")
    copying.start()
    assert sh(darn, "dev", "pgrep -c sleep").stdout == "1\n"


def test_a_candidate_is_verified_against_its_own_server(darn, sandboxd, make_project):
    project = make_project(files({**WEB, "run": "date >$DARN_DATA/x; ./server"}, value="bad\n"))
    check = f"{ASK} | grep -qx good"
    result = fix(darn, project, "unfixed", check=check, ruin="rm value")
    assert result["ruin"]["verdict"] == "failed"
    assert "service 'web' exited" in result["ruin"]["reason"] and "no value to serve" in result["ruin"]["reason"]
    result = fix(darn, project, "fixed", check=check, mend=f"{ASK} | sed s/bad/good/ >new; mv new value")
    assert result["mend"]["files"] == ["value"]
    tried = darn.json("try", "-C", project, "--check", check, "echo good >value", ASK)
    assert [candidate["verdict"] for candidate in tried["candidates"]] == ["passed", "failed"]

    project.write({"value": None})
    assert "service 'web' exited" in fix(darn, project, "infra", check=check, mend="true")["reason"]


def test_seeded_data_is_kept_warm_until_its_inputs_change(daemon, sandboxd, make_project):
    data = "/var/lib/darn-services"
    db = {"name": "db", "run": "sleep 999", "user": "nobody", "inputs": ["rows"]}
    db["seed"] = "chmod 755 $DARN_DATA; date +%N >$DARN_DATA/when; id -un >$DARN_DATA/who; cp rows $DARN_DATA"
    app = {"name": "app", "run": "cp -n value $DARN_DATA; sleep 999", "ready": "test -e $DARN_DATA/value"}
    project = make_project({"rows": "good\n", "value": "bad\n"})
    check = f"cd {data}; cat db/who db/when; grep -qx good db/rows && grep -qx good app/value"
    keys = {"check": check, "fixers": {"mend": "echo good | tee rows >value"}}
    repair = Repairs(daemon, project, services=[db, app], **keys)
    first = repair("fixed")
    project.push({"other": "1"})
    assert first["log"].startswith("nobody\n") and repair("fixed")["log"] == first["log"]

    project.push({"rows": "bad\n", "value": "good\n"})
    assert repair("fixed")["mend"]["files"] == ["rows"]
    repair.configure(services=[{**db, "seed": "echo no room; exit 3"}], **keys)
    assert "service 'db' failed: its `seed` exited 3: no room" in repair("infra")["reason"]


def test_states_stay_true_after_an_interrupted_start_and_without_the_logs(darn, sandboxd, make_project):
    slow = {**WEB, "init": "until [ -e go ]; do sleep 0.05; done"}
    darn("sandbox", "create", "dev", "--from", make_project(files(slow)), "--no-services")
    client = darn.start("sandbox", "services", "dev", "--start")
    wait_until(lambda: states(darn, "dev") == ["starting"], "the start")
    client.terminate()
    client.wait()
    wait_until(lambda: states(darn, "dev") == ["stopped"], "the start to be given up")

    sh(darn, "dev", "touch go; rm -r /var/log/darn", "--no-services", "--user", "root")
    assert sh(darn, "dev", ASK).stdout == "good\n" and states(darn, "dev") == ["running"]

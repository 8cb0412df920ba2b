"""The operator's keys reach the repair's sandboxes: limits, network, routes, exposures and trust."""

import http.server
import os

import pytest

from harness import needs, needs_root, write_files
from harness.fix import BROKEN, CHECK, fix
from harness.repair import Repairs
from harness.serving import serving

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]

# With an empty list, curl sends even loopback addresses to the gateway.
FETCH = "curl -fsS --noproxy ''"


@pytest.fixture
def server():
    """Answers "good", and keeps each request's path and Authorization in `seen`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(b"good\n")

    with serving(Handler) as started:
        started.seen = []
        yield started


def test_each_runaway_gets_a_named_verdict_while_its_sibling_wins(daemon, make_project):
    runaways = {
        "oom": "head -c 1G /dev/zero | tail",
        "too-many-processes": "for n in $(seq 200); do sleep 60 & done; wait",
        "too-much-output": "yes",
    }
    limits = {"memory": "96M", "disk": "32M", "pids": 40, "cpus": 1.5, "output": "1M"}
    fixers = {**runaways, "test": "echo 'head -c 1G /dev/zero | tail' > value", "mend": "echo true > value"}
    result = Repairs(daemon, make_project({"value": "false\n"}), check="cat value | sh", limits=limits, fixers=fixers)(
        "fixed"
    )
    assert [result[name]["verdict"] for name in fixers] == [*runaways, "oom", "passed"]
    assert result["test"]["reason"] == "the check ran out of memory"

    total, hog = result["usage"], result["oom"]["usage"]
    assert 64 << 20 < hog["peak_memory"] <= total["peak_memory"] <= 100 << 20
    assert total["cpu_seconds"] > sum(candidate["usage"]["cpu_seconds"] for candidate in result["candidates"]) > 0


@needs("simple quotas")
def test_a_fixer_that_fills_its_disk_gets_a_named_verdict_while_its_sibling_wins(daemon, make_project):
    fixers = {"disk-full": "head -c 200M /dev/zero > /tmp/large", "mend": "echo true > value"}
    project = make_project({"value": "false\n"})
    result = Repairs(daemon, project, check="cat value | sh", limits={"disk": "32M"}, fixers=fixers)("fixed")
    assert [result[name]["verdict"] for name in fixers] == ["disk-full", "passed"]
    assert result["usage"]["disk_bytes"] >= result["disk-full"]["usage"]["disk_bytes"] > 8 << 20


@needs("curl")
def test_fix_reaches_only_allowed_hosts_and_names_a_denial(darn, make_project, server):
    project, mend = make_project(BROKEN), f"{FETCH} http://{server.host}/ -o value"
    denied = fix(darn, project, "infra", "--setup", mend)
    assert server.host in denied["reason"] and "--allow" in denied["reason"] and not server.seen

    allowed = fix(darn, project, "fixed", "--allow", server.host, mend=mend)
    assert allowed["usage"]["network_bytes"] == allowed["mend"]["usage"]["network_bytes"] > 0


@needs("curl")
def test_only_fixers_get_credential_routes(daemon, make_project, server):
    routes = {"model": {"url": f"http://{server.host}/v1", "secret_file": daemon.secret_path}}
    ask = "curl -fsS http://127.0.0.1:3128/model"
    check = f"{ask}/check; {FETCH} http://{server.host}/; {CHECK}"
    keys = {"setup": f"{ask}/setup; true", "check": check, "fixers": {"mend": f"env; {ask}/fixer -o value"}}
    result = Repairs(daemon, make_project(BROKEN), routes=routes, **keys)("fixed")
    assert server.seen == [("/v1/fixer", f"Bearer {daemon.secret}")]
    assert daemon.secret not in str(result)
    assert server.host in result["logs"]["check"] and "network:" in result["log"]


@needs("runsc")
def test_what_is_not_on_a_branch_runs_under_the_untrusted_runtime(daemon, sandboxd, make_project):
    project = make_project()
    repair = Repairs(daemon, project, check="uname -r", runtime={"trusted": "crun", "untrusted": "runsc"})
    topic, pull = (repair.push_ref(ref, {"a": ref}) for ref in ("refs/heads/topic", "refs/pull/1/head"))

    def on_host_kernel(sha, ref):
        result = repair("green", sha, ref, expect_green=True)
        assert result["warm"]
        return result["logs"]["check"].strip() == os.uname().release

    assert on_host_kernel(topic, "refs/heads/topic")
    assert not on_host_kernel(pull, "refs/pull/1/head")
    assert not on_host_kernel(pull, "refs/heads/main")


def test_a_missing_runtime_or_root_file_system_is_infra(daemon, make_project):
    repair = Repairs(daemon, make_project(), check="true", rootfs="absent")
    assert "absent" in repair("infra")["reason"]
    repair.configure(check="true")
    repair.keys["runtime"] = {"trusted": "crun", "untrusted": "absent"}
    result = repair("infra", repair.push_ref("refs/pull/1/head", {}), "refs/pull/1/head")
    assert "must run under absent" in result["reason"] and not result["logs"]


def test_untrusted_work_sees_only_named_exposures_and_none_sees_a_secret(daemon, scratch, make_project, monkeypatch):
    data, tools = scratch / "data", scratch / "home/bin"
    write_files(
        scratch, {"data/public": "public\n", "data/hook": "hidden\n", "home/bin/tool": "#!/bin/sh\necho tool\n"}
    )
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    keys = {"expose": [data], "env": {"A": "b"}, "hooks": {"generic": {"secret_file": data / "hook"}}}
    write_files(data, {"token": "hidden\n"})
    keys["forge"] = {
        "type": "gitea",
        "url": f"http://127.0.0.1:{daemon.port}",
        "repo": "a/b",
        "token_file": data / "token",
    }
    repair = Repairs(daemon, make_project(), check=f"exec 2>&-; cat {data}/*; tool; echo $A", **keys)
    assert repair("green")["logs"]["check"] == "public\ntool\nb\n"
    pull = repair.push_ref("refs/pull/1/head", {})
    assert repair("green", pull, "refs/pull/1/head")["logs"]["check"] == "public\nb\n"

    repair.configure(check="true", expose=scratch / "home")
    assert "whole home" in repair("infra")["reason"]

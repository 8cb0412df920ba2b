"""Real tools in real sandboxes, reaching servers on the host's loopback through the gateway."""

import io
import json
import os
import signal
import subprocess
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from harness import DARN, needs, needs_root, wait_until, write_files
from harness.origins import with_hosts

pytestmark = [needs_root, needs("curl")]

NODE_CLIENT = """
const [url] = process.argv.slice(2);
const viaModule = () => new Promise((resolve, reject) =>
  require(url.split(":")[0]).get(url, (reply) => resolve(require("stream/consumers").text(reply))).on("error", reject));
const viaFetch = () => fetch(url).then((reply) => reply.text());
(async () => {
  for (const get of [viaFetch, viaFetch, viaModule, viaModule])
    console.log(await get().then((text) => text.length, (error) => (error.cause || error).message));
})();
"""

JAVA_CLIENT = """
import java.net.URI;
import java.net.http.*;

class Get {
    public static void main(String[] urls) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(urls[0])).build();
        System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
        for (String url : urls)
            try {
                System.out.write(URI.create(url).toURL().openStream().readAllBytes());
            } catch (java.io.IOException error) {
                System.out.println(error.getMessage());
            }
    }
}
"""


@pytest.fixture
def named(scratch, sandboxd):
    """Runs darn where registry.test is the host's loopback, and no outside name resolves."""

    def run(*args, exit=0):
        command = [*with_hosts(scratch), DARN, *map(str, args)]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
        assert result.returncode == exit, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def box(darn, named, scratch):
    """box(entry, ..., files=...) makes the sandbox "box", and returns a function that runs a script in it."""

    def create(*allow, files=None):
        (scratch / "project").mkdir()
        write_files(scratch / "project", files or {"README": "A project.\n"})
        darn("sandbox", "create", "box", "--from", scratch / "project", *(f"--allow={entry}" for entry in allow))
        return lambda script, exit=0: named("sandbox", "exec", "box", "--", "sh", "-c", script, exit=exit)

    return create


def registry(server):
    return server.named, server.address


def test_a_sandbox_reaches_nothing_by_default_and_darn_names_the_remedy(box, origin):
    run = box()
    assert f"--allow {origin.named}" in run(f"curl -f http://{origin.named}/", exit=22).stderr
    run(f"curl http://{origin.address}/", exit=7)
    assert origin.seen == []


def test_curl_reaches_allowed_hosts_only_through_the_gateway(box, origin, secure_origin):
    files = {"ca.pem": secure_origin.certificate.read_text()}
    run = box(origin.address, *registry(secure_origin), files=files)
    assert (
        run(f"curl -f http://{origin.address}/ --cacert ca.pem https://{secure_origin.named}/").stdout == "hello\n" * 2
    )
    run(f"curl --noproxy '*' http://{origin.address}/", exit=7)


@needs("node")
def test_node_reaches_allowed_hosts_and_its_own_servers_and_a_denial_names_the_host(box, origin, secure_origin):
    origin.pages["/"] = secure_origin.pages["/"] = b"x" * 3_000_000
    own = "require('http').createServer((_, r) => r.end('own')).listen(8100, '127.0.0.1').unref();"
    files = {"get.js": own + NODE_CLIENT, "ca.pem": secure_origin.certificate.read_text()}
    run = box(*registry(origin), *registry(secure_origin), files=files)
    for url in (f"http://{origin.named}/", f"https://{secure_origin.named}/"):
        assert run(f"NODE_EXTRA_CA_CERTS=ca.pem node get.js {url}").stdout == "3000000\n" * 4
    assert run("node get.js http://127.0.0.1:8100/").stdout == "3\n" * 4
    assert run(f"node get.js https://{secure_origin.named}/").stdout.count("certificate") == 4
    for url, target in {"https://other.test/": "other.test:443", "http://other.test/": "other.test:80"}.items():
        denied = run(f"node get.js {url}")
        assert denied.stdout.count(f"the gateway denied {target}") == 4 and f"--allow {target}" in denied.stderr


@needs("java", "javac", "keytool")
def test_java_reaches_allowed_hosts_and_a_denial_names_the_host(box, origin, secure_origin):
    files = {"Get.java": JAVA_CLIENT, "ca.pem": secure_origin.certificate.read_text()}
    run = box(*registry(origin), *registry(secure_origin), files=files)
    output = run(
        'export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -XX:TieredStopAtLevel=1"; '
        "keytool -importcert -noprompt -file ca.pem -keystore trust -storepass unused && "
        "java -Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=unused Get.java "
        f"https://{secure_origin.named}/ http://{origin.named}/ https://other.test/"
    ).stdout
    assert output.startswith("hello\n" * 3) and "the gateway denied other.test:443" in output


@needs("npm")
def test_npm_installs_from_an_allowed_registry(box, secure_origin):
    package, archive = {"name": "tiny", "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in {"package.json": json.dumps(package), "index.js": "console.log('tiny')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    url = f"https://{secure_origin.named}"
    version = {**package, "dist": {"tarball": f"{url}/tiny.tgz"}}
    secure_origin.pages["/tiny"] = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    secure_origin.pages["/tiny.tgz"] = archive.getvalue()
    run = box(*registry(secure_origin), files={"package.json": "{}", "ca.pem": secure_origin.certificate.read_text()})
    install = f"npm install --registry {url} --cafile ca.pem --no-audit --no-update-notifier tiny"
    assert run(f"{install} >&2 && node -e 'require(\"tiny\")'").stdout == "tiny\n"


@needs("/usr/bin/pip3")
def test_pip_installs_from_an_allowed_registry(box, secure_origin):
    archive, wheel = io.BytesIO(), "tiny-1-py3-none-any.whl"
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("tiny.py", "print('tiny')")
        files.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        files.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("tiny-1.dist-info/RECORD", "")
    secure_origin.pages = {"/tiny/": f'<a href="/{wheel}">{wheel}</a>'.encode(), f"/{wheel}": archive.getvalue()}
    run = box(*registry(secure_origin), files={"ca.pem": secure_origin.certificate.read_text()})
    pip = "PIP_CONFIG_FILE=/dev/null /usr/bin/pip3 --isolated --disable-pip-version-check"
    install = f"{pip} install --cert ca.pem --index-url https://{secure_origin.named} --target lib tiny"
    assert run(f"{install} >&2 && /usr/bin/python3 lib/tiny.py").stdout == "tiny\n"


@needs("runsc")
def test_the_gateway_serves_a_gvisor_sandbox(darn, sandboxd, origin):
    origin.pages["/"] = b"x" * 3_000_000
    darn("sandbox", "create", "box", "--runtime", "runsc", "--allow", origin.address)
    assert len(darn("sandbox", "exec", "box", "--", "curl", "-fp", f"http://{origin.address}/").stdout) == 3_000_000


def test_a_fork_inherits_its_list_and_may_narrow_but_never_widen_it(box, darn, origin, secure_origin):
    def status(name, server):
        get = ["curl", "-sk", "--noproxy", "", "-o", "/dev/null", "-w", "%{http_connect}", f"https://{server.address}/"]
        return darn("sandbox", "exec", name, "--", *get, exit=None).stdout

    box(origin.address, secure_origin.address)
    darn("sandbox", "fork", "box", "same")
    darn("sandbox", "fork", "box", "narrow", "--allow", origin.address)
    darn("sandbox", "fork", "narrow", "child")
    assert [status(name, secure_origin) for name in ("same", "narrow", "child")] == ["200", "403", "403"]
    assert darn("sandbox", "exec", "child", "--", "curl", f"http://{origin.address}/").stdout == "hello\n"
    for wider in (secure_origin.address, "127.0.0.1", "npm"):
        refused = darn("sandbox", "fork", "narrow", "wide", "--allow", wider, exit=None)
        assert refused.returncode != 0 and wider in refused.stderr
    assert "wide" not in darn("sandbox", "list").stdout


def test_a_command_that_ends_does_not_cut_off_anothers_download(box, darn, origin):
    first_ended = threading.Event()
    origin.pages["/slow"] = lambda reply: first_ended.wait(30) and reply.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nwhole")
    box(origin.address)
    script = f"curl -sf http://{origin.address}/; until test -e done; do sleep 0.05; done"
    first = darn.start("sandbox", "exec", "box", "--", "sh", "-c", script)
    assert first.stdout.readline() == "hello\n"
    downloads = f"curl -sfZ --parallel-immediate {f'http://{origin.address}/slow ' * 8}"
    second = darn.start("sandbox", "exec", "box", "--", "sh", "-c", downloads)
    wait_until(lambda: len(origin.seen) == 9)
    darn("sandbox", "exec", "box", "--", "touch", "done")
    assert first.wait(30) == 0
    first_ended.set()
    assert second.communicate(timeout=30)[0] == "whole" * 8


def test_the_gateway_has_none_of_the_callers_variables_and_ends_with_it(box, darn, origin):
    box(origin.address)
    script = f"curl -sf http://{origin.address}/; sleep 60"
    command = darn.start("sandbox", "exec", "box", "--", "sh", "-c", script, env={"API_TOKEN": "made-up"})
    assert command.stdout.readline() == "hello\n"
    gateway = child_of(command)
    assert b"made-up" not in (gateway / "environ").read_bytes()
    command.kill()
    wait_until(lambda: not (gateway / "fd/1").exists(), "the gateway to end")


def test_a_killed_gateway_is_reported_and_leaves_no_request_hanging(box, darn, origin):
    box(origin.address)
    get = f"curl -sf http://{origin.address}/"
    command = darn.start(
        "sandbox", "exec", "box", "--", "sh", "-c", f"{get}; while {get} >/dev/null; do :; done; {get}"
    )
    assert command.stdout.readline() == "hello\n"
    os.kill(int(child_of(command).name), signal.SIGKILL)
    assert "the gateway failed" in command.communicate(timeout=30)[1]


def child_of(process):
    def parent(status):
        try:
            return int(status.read_text().rsplit(")", 1)[1].split()[1])
        except OSError:
            return None

    [child] = [status.parent for status in Path("/proc").glob("[0-9]*/stat") if parent(status) == process.pid]
    return child


def test_fix_downloads_what_is_allowed_and_names_what_is_not(named, make_project, origin):
    origin.pages["/value"] = b"good\n"
    project = make_project({"value": "bad\n"})
    get = f"curl -fsS http://{origin.named}/value"
    fix = ["fix", project.path, "--setup", get, "--check", "grep -qx good value", "--fixer", f"get={get} >value"]
    denied = named(*fix, exit=3)
    assert f"use --allow {origin.named}" in denied.stdout + denied.stderr and origin.seen == []
    result = json.loads(named("--json", *fix, "--allow", origin.named, "--allow", origin.address).stdout)
    assert result["outcome"] == "fixed" and "+good" in result["candidates"][0]["patch"]


def test_a_bad_entry_is_a_usage_error(darn, make_project):
    project = make_project()
    assert "did you mean 'pypi'" in darn("fix", project.path, "--check", "true", "--allow", "pipy", exit=2).stderr
    assert "no scheme" in darn("sandbox", "create", "box", "--allow", "https://a.test/", exit=2).stderr

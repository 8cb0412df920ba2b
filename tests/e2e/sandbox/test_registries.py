"""Real package managers against registries on loopback: implied presets, mirrors, dates, credentials and proxies."""

import base64
import json
import select
import socket
import subprocess

import pytest

from harness import DARN, needs, needs_root, write_files
from harness.fix import EXITS, fix
from harness.origins import Handler, Origin, with_hosts
from harness.registries import NpmRegistry, build_wheel, publish_crate
from harness.repair import Repairs
from harness.serving import certificate, serving
from harness.workflows import CI, job, workflow

pytestmark = [needs_root, needs("curl", "openssl")]

SECRET = "made-up-secret-0123456789"
DATES = {"1.0.0": "2020-01-01T00:00:00.000Z", "1.10.0": "2021-06-30T23:59:59.500Z", "2.0.0": "2021-07-01T00:00:00.000Z"}
PIP = "/usr/bin/pip3 install -q --no-cache-dir --disable-pip-version-check --retries 0 --target /tmp/lib tiny"
# Anywhere that the sandbox's own processes keep text.
NO_SECRET = "! { env; cat /proc/[0-9]*/environ ~/.npmrc; } 2>/dev/null | grep -q 'made-up-secre[t]'"


@pytest.fixture
def run(scratch, make_project):
    """run(check, *options, files=..., outcome=...) is `darn fix` where only registry.test resolves, to loopback."""
    made = []

    def start(check, *options, files=None, outcome="green"):
        made.append(make_project(files, name=f"project{len(made)}"))
        command = [*with_hosts(scratch), DARN, "fix", made[-1].path, "--json", "--check", check, "--fixer", "no=true"]
        done = subprocess.run([*command, *options], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == EXITS[outcome] and SECRET not in done.stdout + done.stderr, done.stdout + done.stderr
        return json.loads(done.stdout)

    return start


@pytest.fixture
def mirror(secure_origin, monkeypatch):
    """A server with an authority that this host trusts."""
    monkeypatch.setenv("SSL_CERT_FILE", str(secure_origin.certificate))
    secure_origin.url = f"https://{secure_origin.named}"
    return secure_origin


def wheels_publish(server, folder):
    files = []
    for version, date in DATES.items():
        wheel = build_wheel(folder, "tiny", version, {"tiny.py": f"# {version}"})
        server.pages[f"/py/files/{wheel.name}"] = wheel.read_bytes()
        files.append({"filename": wheel.name, "url": f"../../files/{wheel.name}", "hashes": {}, "upload-time": date})

    def index(request):
        request.send_response(200)
        request.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        request.end_headers()
        page = {"meta": {"api-version": "1.0"}, "name": "tiny", "files": files, "versions": list(DATES)}
        request.wfile.write(json.dumps(page).encode())

    server.pages["/py/simple/tiny/"] = index
    return files


def packages_publish(server, url):
    with NpmRegistry() as registry:
        registry.url = f"{url}/npm/"
        for version in DATES:
            registry.publish("@acme/tiny", version, {"index.js": ""})
    server.pages["/npm/@acme%2ftiny"] = {**registry.documents["@acme/tiny"], "time": DATES}
    server.pages.update({f"/npm/{path}": content for path, content in registry.tarballs.items()})


def credentials_seen(server):
    return {(request.command, request.path): request.headers["Authorization"] for request in server.seen}


def test_fix_allows_what_the_manifests_and_the_set_up_need_and_says_so(darn, make_project):
    files = {"web/app/package.json": "{}", "go.mod": "", ".pre-commit-config.yaml": "repos: [{repo: local}]\n"}
    project = make_project({**files, ".github/workflows/ci.yml": "# cargo test\n"})
    assert fix(darn, project, "green", check="true")["implied_network"] == ["go", "npm", "pypi"]
    write_files(project.path, {".pre-commit-config.yaml": "repos: [{repo: 'https://github.com/psf/black'}]\n"})
    said = darn("fix", project, "--check", "true", "--setup", ": apt-get install jq", "--allow", "go")
    assert "needs: apt, github, npm, pypi. --offline turns that off" in said.stdout + said.stderr
    offline = fix(darn, project, "infra", "--offline", "--setup", "curl -f https://registry.npmjs.org/", check="true")
    assert "--allow npm" in offline["reason"] and "implied_network" not in offline


@pytest.mark.parametrize("option", ["--as-of=2021-02-30", "--as-of=May", "--images=https://a.test", "--rootfs=/srv"])
def test_a_bad_option_is_refused(darn, make_project, option):
    assert option.split("=")[0] in darn("fix", make_project(), option, exit=2).stderr


@pytest.mark.parametrize("key", ["images: [a.test]", "offline: false", "registries: {}"])
def test_a_repository_may_not_widen_its_network(darn, make_project, key):
    refused = darn("fix", make_project({".darn.yaml": f"check: 'true'\n{key}\n"}), exit=2)
    assert "a repository may not set" in refused.stderr


@needs("/usr/bin/pip3")
def test_pip_uses_the_hosts_mirror_and_authority_and_never_sees_the_password(run, mirror, scratch):
    wheels_publish(mirror, scratch / "wheels")
    settings = f"[global]\nindex-url = https://me%40work:{SECRET}@{mirror.named}/py/simple/\n"
    write_files(scratch / "home", {".config/pip/pip.conf": settings})
    run(f"{PIP} && grep 2.0.0 /tmp/lib/tiny.py && {NO_SECRET}", files={"requirements.txt": "tiny\n"})
    assert set(credentials_seen(mirror).values()) == {
        "Basic " + base64.b64encode(f"me@work:{SECRET}".encode()).decode()
    }

    mirror.seen.clear()
    denied = run("true", "--setup", f"curl -f {mirror.url}/py/simple/tiny/", outcome="infra")
    assert "not on the allow-list" in denied["reason"] and not mirror.seen


@needs("npm")
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_npm_gets_the_latest_of_a_date_from_a_mirror_that_wants_a_token(run, mirror, origin, scratch, scheme):
    server = mirror if scheme == "https" else origin
    packages_publish(server, f"{scheme}://{server.named}")
    settings = f"registry={scheme}://{server.named}/npm/\n//{server.named}/npm/:_authToken={SECRET}\n"
    write_files(scratch / "home", {".npmrc": settings})
    install = "npm install --no-audit --no-update-notifier --no-save @acme/tiny"
    check = f"{install} && grep 1.10.0 node_modules/@acme/tiny/package.json && {NO_SECRET}"
    run(check, "--as-of", "2021-06-30", files={"package.json": "{}"})
    assert set(credentials_seen(server).values()) == {f"Bearer {SECRET}"}


@needs("/usr/bin/pip3")
def test_pip_and_clients_of_the_html_index_see_only_the_releases_of_a_date(run, mirror, scratch, monkeypatch):
    files = wheels_publish(mirror, scratch / "wheels")
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/py/simple")
    links = 'test "$(curl -fs $PIP_INDEX_URL/tiny/ | grep -c "<a href")" = 1'
    options = ["--allow", "pypi", "--as-of", "2021-07-01T01:00:00+02:00"]
    run(f"{PIP} && grep 1.0.0 /tmp/lib/tiny.py && {links} && test -s $DARN_AUTHORITY", *options)

    for file in files:
        del file["upload-time"]
    assert "gives no dates" in run("true", "--setup", PIP, *options, outcome="infra")["reason"]


@needs("/usr/bin/pip3")
def test_an_old_commits_jobs_get_the_packages_of_its_day_and_then_todays(mirror, scratch, make_project, monkeypatch):
    wheels_publish(mirror, scratch / "wheels")
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/py/simple")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-03-04T12:00:00Z")
    project = make_project({"wanted": "1.0.0\n", CI: workflow(a=job(PIP, "grep -f wanted /tmp/lib/tiny.py"))})

    def outcome(*options):
        command = [*with_hosts(scratch), DARN, "fix", project.path, "--json", "--fixer", "no=true", *options]
        result = json.loads(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)
        return result["outcome"], result.get("as_of")

    assert outcome() == ("unfixed", None)
    project.commit({"wanted": "2.0.0\n"})
    assert outcome() == ("unfixed", "2020-03-04T12:00:00Z")
    assert outcome("--as-of", "now") == ("green", None)
    project.write({"draft": ""})
    assert outcome() == ("green", None)


class Upstream(Handler):
    """A proxy that leads every name to one port of loopback."""

    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            ends, self.close_connection = {server: self.connection, self.connection: server}, True
            while (ready := select.select(ends, [], [], 20)[0]) and (data := ready[0].recv(65536)):
                ends[ready[0]].sendall(data)

    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nproxied\n")


@pytest.fixture
def upstream(scratch, monkeypatch):
    """Sets this host's proxy. Its tunnels end at `origin`, which answers for far.test and index.crates.io."""
    tls = certificate(scratch, "far", "DNS:far.test,DNS:index.crates.io")
    with serving(Upstream) as proxy, Origin(tls) as far:
        proxy.seen, proxy.tunnel_port, proxy.origin = [], far.port, far
        monkeypatch.setenv("SSL_CERT_FILE", str(tls["cert_file"]))
        for name in ("http_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:{SECRET}@{proxy.host}")
        yield proxy


def test_the_gateway_goes_through_the_hosts_proxy_and_keeps_its_list(run, upstream, origin, monkeypatch):
    monkeypatch.setenv("no_proxy", "10.0.0.0/8, .registry.test")
    steps = [
        "curl -fs https://far.test/ | grep hello",
        "curl -fs http://far.test/page | grep proxied",
        f"curl -fs http://{origin.named}/ | grep hello",
        "! curl -fs https://other.test/",
        "! curl -fs http://other.test/",
        NO_SECRET,
    ]
    run(" && ".join(steps), *(f"--allow={host}" for host in ("far.test", origin.named, origin.address)))
    password = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    assert upstream.seen == [("far.test:443", password), ("http://far.test/page", password)]


@needs("node")
def test_a_job_reaches_the_allowed_hosts_by_name_and_sees_no_proxy(scratch, make_project, upstream):
    def result(*steps):
        project = make_project({CI: workflow(a=job(*steps))}, name=f"project{len(steps)}")
        allowed = ["--offline", "--allow=far.test:443", "--allow=far.test:80"]
        command = [*with_hosts(scratch), DARN, "fix", project.path, "--json", "--fixer", "no=true", *allowed]
        return json.loads(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)

    passing = result(
        "! env | grep -iE 'proxy|gateway'",
        "curl -fs https://far.test/ | grep hello",
        "curl -fs http://FAR.test/page | grep proxied",
        """node -e 'fetch("https://far.test/").then((r) => r.text()).then(console.log)' | grep hello""",
        "! getent hosts other.test && ! getent hosts nowhere.invalid",
        "curl -s http://localhost/ || test $? = 7",
    )
    assert passing["outcome"] == "green", passing
    assert [path for path, _ in upstream.seen] == ["far.test:443", "http://far.test/page", "far.test:443"]
    denied = result("curl -sS https://other.test/")
    assert denied["outcome"] == "infra" and "--allow other.test:443" in denied["reason"]


def test_a_proxy_is_no_way_to_a_name_with_a_private_address(run, upstream, origin):
    denied = run("true", "--allow", origin.named, "--setup", f"curl -f http://{origin.named}/", outcome="infra")
    assert "is private" in denied["reason"] and not upstream.seen


@needs("cargo")
def test_cargo_resolves_as_of_a_date_through_a_proxy(run, upstream, scratch):
    for version in DATES:
        publish_crate(scratch / "index", "https://index.crates.io", "tiny", version)
    rows = [json.loads(line) for line in (scratch / "index/ti/ny/tiny").read_text().splitlines()]
    upstream.origin.pages["/config.json"] = (scratch / "index/config.json").read_bytes()
    upstream.origin.pages["/ti/ny/tiny"] = "\n".join(
        json.dumps({**r, "pubtime": DATES[r["vers"]][:19] + "Z"}) for r in rows
    ).encode()
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\ntiny = "*"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": ""}
    run("cargo generate-lockfile && grep 1.10.0 Cargo.lock", "--as-of", "2021-06-30", files=files)


@needs("node")
def test_names_in_the_commands_own_no_proxy_stay_inside(run):
    node = "require('net').connect(80, 'db').on('error', (e) => process.exit(e.message.includes('gateway') ? 1 : 0))"
    run(f'curl -s http://db/; test $? = 6 && node -e "{node}"', "--allow", "far.test", "--env", "no_proxy=db")


@pytest.mark.usefixtures("system_path")
def test_a_private_registry_is_read_below_its_url_and_only_by_trusted_code(daemon, make_project, scratch, monkeypatch):
    tls = certificate(scratch, "private", "DNS:localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(tls["cert_file"]))
    (scratch / "token").write_text(SECRET)
    (scratch / "token").chmod(0o600)
    with Origin(tls) as server:
        url = f"https://localhost:{server.port}"
        server.pages["/team/echo"] = SECRET.encode()
        refused = [f"-X PUT {url}/team/a", f"{url}/teams", f"--path-as-is {url}/team/../a", f"{url}/team/%2e%2e/a"]
        steps = [f"curl -fs {url}/team/a", f"curl -fsI {url}/team/a", f"curl -fs {url}/team/echo | grep -F '****'"]
        setup = " && ".join([*steps, *(f"! curl -fs {words}" for words in refused), NO_SECRET])
        registries = {"team": {"url": f"{url}/team", "secret_file": str(scratch / "token")}}
        project = make_project()
        repairs = Repairs(daemon, project, setup=setup, check="true", registries=registries, fixers={"no": "true"})
        repairs("green")
        reads = [("GET", "/team/a"), ("HEAD", "/team/a"), ("GET", "/team/echo")]
        assert credentials_seen(server) == dict.fromkeys(reads, f"Bearer {SECRET}")

        server.seen.clear()
        repairs.configure(check=f"! curl -fs {url}/team/a", registries=registries, fixers={"no": "true"})
        repairs("green", repairs.push_ref("refs/pull/1/head", {}), "refs/pull/1/head")
        assert not server.seen

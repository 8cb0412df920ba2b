"""Who gets in: tokens, sessions, local callers and TLS."""

import grp
import pwd
import re
import shutil
import signal
import ssl
import subprocess

import pytest

from harness.api import OPERATIONS, Api
from harness.database import sql
from harness.programs import DARN, DARND
from harness.requirements import needs, needs_root
from harness.services import sign
from harness.serving import certificate
from harness.waiting import wait_until


def test_nothing_is_open_and_tokens_are_kept_as_hashes(daemon, darn, make_project, state):
    daemon.add_project(make_project()).start()
    nobody = Api(daemon)
    for method, path in OPERATIONS:
        if (method, path) != ("POST", "/api/v1/session"):
            assert (
                "Bearer" in nobody.request(method, re.sub(r"{\w+}", "1", path), status=401).headers["WWW-Authenticate"]
            )
    for path in ("/", "/login", "/console/main.js"):
        page = nobody.request("GET", path, status=401)
        assert "Log in" in page.json and "shop" not in page.json
        assert "script-src 'sha256-" in page.headers["Content-Security-Policy"]
        assert (page.headers["X-Content-Type-Options"], page.headers["Cache-Control"]) == ("nosniff", "no-store")

    token = darn("token", "create", "ci", "--role", "approver", "--project", "shop", "--expires", "1d").stdout.strip()
    assert Api(daemon, token).get("session")["roles"] == {"shop": "approver"}
    assert "already" in darn("token", "create", "ci", "--role", "viewer", exit=1).stderr
    for options in ([], ["--role=boss"], ["--role=shpo:viewer"], ["--role=viewer", "--expires=0"]):
        darn("token", "create", "other", *options, exit=2)
    darn("token", "revoke", "other", exit=1)
    listing = darn("token", "list").stdout
    assert "shop:approver" in listing and darn.json("token", "list")[0]["used"]

    session = Api(daemon)
    session.log_in(token)
    link = darn.json("login")["url"].split("#")[1]
    stored = b"".join(path.read_bytes() for path in state.glob("darn.db*")).decode("latin-1") + daemon.log + listing
    assert not any(secret[-40:] in stored for secret in (token, link, session.headers["Cookie"]))

    daemon.restart()
    assert session.get("session")["name"] == "token:ci"
    sql(state, "UPDATE tokens SET expires = 1")
    Api(daemon, token).get("queue", 401)
    darn("token", "revoke", "ci")
    session.get("queue", 401)


def test_a_session_needs_its_csrf_token_and_ends(daemon, darn, make_project, state):
    daemon.add_project(make_project()).start()
    base, link = darn("login").stdout.strip().split("#")
    assert base == f"http://127.0.0.1:{daemon.port}/login"
    browser, nobody = Api(daemon), Api(daemon)
    Api(daemon, link).get("queue", 401)
    nobody.request("GET", "queue", status=401, headers={"Cookie": f"darn_session={link}"})
    nobody.request("POST", "session", {"token": link}, 403, {"Origin": "http://elsewhere.example"})
    assert browser.log_in(link).headers["Set-Cookie"].endswith("; Path=/; Max-Age=43200; HttpOnly; SameSite=Lax")
    assert "used already" in nobody.post("session", 401, token=link)["error"]

    for headers in ({"X-Darn-CSRF": ""}, {"X-Darn-CSRF": "0" * 64}, {"Origin": "null"}, {"Origin": "http://127.0.0.1"}):
        browser.request("POST", "pause", status=403, headers=headers)
    assert not browser.get("projects")[0]["paused"]
    browser.request("POST", "pause", headers={"Origin": f"http://127.0.0.1:{daemon.port}"})
    assert "script-src 'self'" in browser.request("GET", "/").headers["Content-Security-Policy"]
    assert "Max-Age=0" in browser.request("DELETE", "session").headers["Set-Cookie"]
    browser.get("queue", 401)

    first, second = (darn.json("login")["url"].split("#")[1] for _ in range(2))
    browser.log_in(first)
    sql(state, "UPDATE sessions SET expires = 1")
    browser.get("queue", 401)
    nobody.post("session", 401, token=second)

    good = Api.holding(daemon, "good", "viewer")
    statuses = [nobody.request("POST", "session", {"token": "wrong"}, None).status for _ in range(11)]
    assert statuses[0] == 401 and statuses[-1] == 429
    nobody.post("session", 429, token=darn.json("login")["url"].split("#")[1])
    good.get("queue")


@needs_root
def test_local_callers_get_the_roles_of_their_user_and_groups(shop, darn, state, scratch):
    daemon, account, group = shop.daemon, pwd.getpwnam("nobody"), grp.getgrnam("users")
    shop.start()
    darn("pause")
    id = shop.report()
    state.chmod(0o755)
    (state / "darnd.sock").chmod(0o666)
    program = shutil.copy(DARN, scratch / "darn")

    def as_nobody(*args, groups=(), exit=0):
        return darn(*args, exit=exit, executable=program, user=account.pw_uid, extra_groups=list(groups))

    as_nobody("token", "list")
    session = Api(daemon)
    session.log_in(as_nobody("login").stdout.strip().split("#")[1])
    daemon.config["access"] = {"groups": {"users": "shop:approver"}}
    shop.reload()
    assert "nobody has no role" in as_nobody("queue", exit=1).stderr
    session.get("queue", 401)

    daemon.config["access"]["users"] = {"nobody": ["viewer"]}
    shop.reload()
    assert "queued" in as_nobody("queue").stdout and session.get("session")["roles"] == {"*": "viewer"}
    assert "nobody lacks the role approver in shop" in as_nobody("reject", id, exit=1).stderr
    as_nobody("token", "create", "mine", "--role=admin", groups=[group.gr_gid], exit=1)
    as_nobody("reject", id, groups=[group.gr_gid])
    assert darn.json("audit", id)[0]["actor"] == "nobody"

    for keys, cause in [
        ({"access": {"users": {"ann": "boss"}}}, "no role 'boss'"),
        ({"access": {"groups": {"ops": "shpo:admin"}}}, "no project 'shpo'"),
        ({"public_url": "https://example.com/darn"}, "must have no path"),
    ]:
        daemon.config.update({"access": {}, **keys})
        assert re.search(rf"darn.yaml:\d+: .*{cause}", darn("check-config", daemon.write_config(), exit=2).stderr)


@needs("openssl")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_serves_the_api_and_hooks_and_nothing_in_the_clear(daemon, darn, make_project, scratch):
    project, tls, other = make_project(), certificate(scratch, "own"), certificate(scratch, "other")
    daemon.add_project(project)
    for keys, cause in [({"key_file": other["key_file"]}, "not the key"), ({"cert_file": tls["key_file"]}, "no PEM")]:
        daemon.config["tls"] = {**tls, **keys}
        ended = subprocess.run([DARND, "--config", daemon.write_config()], capture_output=True, text=True, timeout=60)
        assert ended.returncode == 3 and cause in ended.stderr
    daemon.config.update(tls=tls, public_url="https://darn.example.com/")
    daemon.start()
    darn("pause")

    context = ssl.create_default_context(cafile=tls["cert_file"])
    browser = Api(daemon, tls=context)
    browser.get("queue", 401)
    base, link = darn.json("login")["url"].split("#")
    cookie = browser.log_in(link).headers["Set-Cookie"]
    assert base == "https://darn.example.com/login" and re.fullmatch("__Host-darn_session=.*; Secure", cookie)
    browser.request("POST", "pause", headers={"Origin": "https://darn.example.com"})

    waiting = browser.begin("GET", f"events?after={browser.get('events')['cursor']}")
    body = '{"ref": "main", "sha": "%s", "status": "failure"}' % project.head
    browser.request("POST", "/hooks/shop/generic", body, 401)
    browser.request("POST", "/hooks/shop/generic", body, 202, {"X-Darn-Signature": sign(daemon.secret, body.encode())})
    assert waiting().json["changed"]
    browser.request("POST", "pause", " " * 70000, 413)
    browser.request("POST", "pause", iter([b" " * 40000] * 3), 413)

    waiting = browser.begin("GET", f"events?after={browser.get('events')['cursor']}")
    for reloads, renewed in enumerate(("cert_file", "key_file"), 1):
        browser.get("queue")
        shutil.copy(other[renewed], tls[renewed])
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda reloads=reloads: daemon.log.count("reloaded") == reloads, "the reload")
    assert daemon.log.count("keeping the old certificate") == 1
    with pytest.raises(ssl.SSLCertVerificationError):
        browser.get("queue")
    browser.tls = context = ssl.create_default_context(cafile=other["cert_file"])
    browser.post("pause")
    assert waiting().json["changed"]

    with pytest.raises(ConnectionError):
        daemon.request("GET", "/healthz")
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with pytest.raises((ssl.SSLError, ConnectionError)):
        browser.get("queue")

"""Repairs on workers. The Nomad server is real and has no nodes: each test takes the payloads and plays their part."""

import json
import random
import re

import pytest

from harness import FINAL_STATES, needs
from harness.api import OPERATIONS, Api
from harness.database import sql
from harness.model import KEY, Model, call
from harness.serving import certificate
from harness.shop import BROKEN, CHECK, GOOD, fixer
from harness.workers import Latch, Puppet, job_of, worker_end, worker_start


def payload_of(shop, nomad, id, besides=()):
    return nomad.payload(job_of(shop, id, besides))


def reason_becomes(shop, id, text):
    shop.until(lambda: text in shop.daemon.incident(id)["reason"], f"the reason to say '{text}'", id)
    assert shop.daemon.incident(id)["state"] == "queued"


def change(path, before, after):
    sides = [None if content is None else {"mode": 0o100644, "content": content} for content in (before, after)]
    return {"path": path, "before": sides[0], "after": sides[1]}


def report_of(*changes, **keys):
    return {"outcome": "fixed", "candidates": [{"fixer": "mend", "verdict": "passed", "changes": changes, **keys}]}


MENDED = change("shop.conf", BROKEN, GOOD)


def test_mistakes_in_the_configuration_are_named(daemon, darn, scratch):
    assert "workers" not in darn.json("check-config", daemon.write_config())
    url, secret = "http://127.0.0.1", daemon.secret_path
    for workers, cause in [
        ({"url": url}, "needs the key 'nomad'"),
        ({"nomad": {"address": url}}, "needs the key 'url'"),
        ({"url": url, "nomad": {}}, "address"),
        ({"url": url, "nomad": {"address": "nomad:4646"}}, "http"),
        ({"url": url, "nomad": {"address": url, "job": "a/../b"}}, "job"),
        ({"url": url, "nomad": {"address": url, "cert_file": secret}}, "both 'cert_file' and 'key_file'"),
        ({"url": url, "nomad": {"address": url, "ca_file": secret}}, "https://"),
        ({"url": url, "ca_file": secret, "nomad": {"address": url}}, "certificates in PEM"),
    ]:
        daemon.config["workers"] = workers
        assert re.search(rf"darn.yaml:\d+: .*{cause}", darn("check-config", daemon.write_config(), exit=2).stderr)


def test_a_race_outlives_darnd_and_nomad_and_is_promoted_here(shop, nomad, darn, state):
    latch = Latch(shop.scratch)
    shop.start("staging", **latch.keys)
    id = shop.report()
    payload = payload_of(shop, nomad, id)
    worker = worker_start(shop, payload)
    latch.wait(shop, id)
    shop.daemon.restart()
    shop.until(lambda: "Nomad has no node" in darn("show", id).stdout, "Nomad to be asked", id)
    nomad.server.kill()
    shop.until(lambda: "cannot reach Nomad" in darn("show", id).stdout, "the outage to be noticed", id)
    shop.daemon.kill()
    latch.open()
    assert any("waiting for darnd" in line for line in worker.stdout)
    shop.daemon.start()

    assert "the report is delivered" in worker_end(worker)
    shop.reach("promoted", id)
    assert shop.live().startswith("price=11\n") and darn("logs", id).stdout.count("at the latch\n") == 1
    assert shop.events(id, "takes the repair") == 1 and shop.events(id, "interrupted") == 0
    assert Api.holding(shop.daemon, "eyes", "viewer").get(f"incidents/{id}")["worker"]["node"]
    assert "its assignment is over" in worker_end(worker_start(shop, payload))
    assert list((state / "assignments").iterdir()) == list((shop.scratch / "node/worker/jobs").iterdir()) == []


def test_a_token_is_good_for_one_attempt_at_one_job(shop, nomad, darn, state):
    shop.start("staging")
    first = shop.report()
    shop.upstream.git("checkout", "-qb", "topic")
    second = shop.report(shop.upstream.push({}), ref="topic")
    payload, other = payload_of(shop, nomad, first), payload_of(shop, nomad, second)
    puppet, neighbour = Puppet(shop, payload), Puppet(shop, other).claim()
    puppet.call("claim", {"version": "0"}, 412)
    puppet.call("brief/0", status=400)
    brief = puppet.claim().call("brief/0")
    assert json.loads(brief)["commit"] == shop.broken and CHECK in brief
    for kept in (shop.daemon.secret, shop.daemon.secret_path, shop.staging, shop.upstream.origin, nomad.folder):
        assert str(kept) not in brief + json.dumps(payload)

    Puppet(shop, {**other, "token": payload["token"]}).assert_refused(401)
    admin = darn.json("token", "create", "boss", "--role=admin")["token"]
    Puppet(shop, {**payload, "token": admin}).assert_refused(401)
    for method, path in OPERATIONS:
        body = {"token": payload["token"]} if (method, path) == ("POST", "/api/v1/session") else None
        reply = puppet.api.request(method, re.sub(r"{\w+}", str(first), path), body, None)
        assert reply.status == 401 or "too many failed log-ins" in reply.json["error"]
    puppet.call("report/5", b"x", 400)
    puppet.call(f"report/{64 << 20}", b"x", 413)

    successor = Puppet(shop, payload).claim()
    puppet.assert_refused(409)
    successor.deliver(report_of(MENDED))
    successor.assert_refused(401)
    shop.reach("promoted", first)
    successor.assert_refused(401)

    darn("reject", second)
    neighbour.assert_refused(401)
    shop.until(lambda: [job["Stop"] for job in nomad.dispatched()] == [True, True], "both jobs to be stopped")
    stored = b"".join(path.read_bytes() for path in state.glob("darn.db*"))
    assert payload["token"].encode() not in stored and payload["token"] not in shop.daemon.log


def retried(shop, nomad, id, reports):
    """Gives each report as the result of another race of one incident, and yields what darnd made of it."""
    jobs = []
    for report in reports:
        if jobs:
            shop.daemon.call("retry", id=id)
        jobs.append(job_of(shop, id, jobs))
        Puppet(shop, nomad.payload(jobs[-1])).claim().deliver(report)
        shop.reach(FINAL_STATES | {"waiting"}, id)
        yield shop.daemon.call("show", id=id)


def test_a_lying_worker_lands_nothing(shop, nomad):
    shop.upstream.push({"tests/test_price.sh": CHECK + "\n"})
    shop.start("staging", check="sh tests/test_price.sh")
    before = shop.targets()
    lies = [
        (report_of(MENDED, change(".github/workflows/ci.yml", None, "on: push\n")), "unfixed", "refused"),
        (report_of(change("notes.txt", "notes\n", "all is well\n")), "unfixed", "the worker said that it passed"),
        (report_of(MENDED, change("../outside", None, "x")), "infra", "forbidden path"),
        (report_of(MENDED, change(".git/hooks/pre-push", None, "x")), "infra", "forbidden path"),
        (report_of(change("shop.conf", "another\n", GOOD)), "infra", "not for this commit"),
        (report_of(MENDED, fixer="format"), "infra", "no fixer 'format'"),
        (report_of(commit=shop.upstream.git("rev-parse", "HEAD~2")), "infra", "passed with no patch"),
        ({"outcome": "promoted"}, "infra", "no known outcome"),
        ({**report_of(MENDED), "transcripts": {"../x": ""}}, "infra", "plain name"),
        (b"\xff{", "infra", "malformed"),
        (report_of(change("tests/test_price.sh", CHECK + "\n", "true\n"), flags=[]), "waiting", "changes-tests"),
    ]
    for (_, state, text), incident in zip(lies, retried(shop, nomad, shop.report(), [lie[0] for lie in lies])):
        said = [
            incident["reason"],
            *([item["verdict"], item["reason"], item["flags"]] for item in incident["candidates"]),
        ]
        assert incident["state"] == state and text in str(said), incident
        assert shop.targets() == before


def test_a_workers_patch_does_not_pass_by_being_the_last_commit(shop, nomad):
    shop.start(check=f"! git diff --name-only HEAD~1 | grep -q shop.conf || {CHECK}")
    reports = [report_of(change("notes.txt", "notes\n", "all is well\n")), report_of(MENDED)]
    assert [incident["state"] for incident in retried(shop, nomad, shop.report(), reports)] == ["unfixed", "verified"]


@pytest.mark.parametrize("price, state", [("10", "waiting"), ("11", "promoted")])
def test_auto_takes_a_workers_patch_only_if_its_fixer_makes_the_same_here(shop, nomad, price, state):
    shop.stages["staging"].update(approve=True, auto=["mend"])
    shop.start("staging")
    id = shop.report()
    report = report_of(change("shop.conf", BROKEN, BROKEN.replace("broken", price)))
    Puppet(shop, payload_of(shop, nomad, id)).claim().deliver(report)
    assert ("no record" in shop.reach(state, id)["reason"]) == (state == "waiting")


@pytest.mark.parametrize("name", ["mend", "mend:partial"])
def test_a_workers_guess_keeps_its_reason_and_its_partial_patch_is_always_one(shop, nomad, name):
    shop.start("staging")
    id = shop.report()
    reasons = [{"flag": "guess", "file": "shop.conf", "reason": "it takes a suggestion"}]
    said = {"flags": ["guess"], "flag_reasons": reasons} if name == "mend" else {"fixer": name}
    Puppet(shop, payload_of(shop, nomad, id)).claim().deliver(report_of(MENDED, **said))
    shop.reach("waiting", id)
    (candidate,) = shop.show(id)["candidates"]
    assert (candidate["flags"], candidate["sources"]) == (["guess"], ["mend"])
    assert (candidate["flag_reasons"] == reasons) == (name == "mend")


def test_no_shape_of_report_upsets_darnd(shop, nomad, darn):
    chance = random.Random(8)
    oddities = [None, True, -1, 2**62, 1.5, "", "\x1b[2J'\"%s", [], [None], [[]], {}, {"a": {}}, [{}]]

    def mutant():
        candidate = {"fixer": "mend", "verdict": "failed", "reason": "no", "flags": [], "files": ["a"], "round": 1}
        candidate.update(changes=[dict(MENDED)], details={"summary": "a"}, flag_reasons=[], duration_msec=1)
        culprit = {"commit": shop.broken, "subject": "a", "files": ["a"]}
        report = {"outcome": "unfixed", "candidates": [candidate], "culprit": culprit, "usage": {"cpu_seconds": 1}}
        report.update(excerpt="a", failed_tests=["a"], versions={}, drifted=[], drift=False, fingerprint="ab")
        part = chance.choice([report, report, candidate, candidate, culprit, candidate["changes"][0]])
        part[chance.choice(list(part))] = chance.choice(oddities)
        return report

    shop.start()
    id, api = shop.report(), Api.holding(shop.daemon, "eyes", "viewer")
    states = set()
    for incident in retried(shop, nomad, id, [mutant() for _ in range(10)]):
        states.add(api.get(f"incidents/{id}")["state"])
        assert incident["state"] == "unfixed" or "report is malformed" in incident["reason"], incident
        assert "\x1b" not in darn("show", id).stdout
    assert states == {"unfixed", "infra"}


def test_incidents_wait_for_nomad_with_the_reason_and_are_dispatched_once(shop, nomad, darn, state):
    workers = shop.daemon.config["workers"]
    workers.update(concurrency=1, nomad={**workers["nomad"], "job": "absent"})
    nomad.server.kill()
    shop.start()
    first = shop.report()
    shop.upstream.git("checkout", "-qb", "topic")
    second = shop.report(shop.upstream.push({}), ref="topic")
    for id in (first, second):
        reason_becomes(shop, id, "cannot reach Nomad")
    assert "cannot reach Nomad" in darn("queue").stdout
    nomad.start()
    reason_becomes(shop, first, "the job 'absent' is not registered")
    token_file = workers["nomad"].pop("token_file")
    del workers["nomad"]["job"]
    shop.reload()
    reason_becomes(shop, first, "Nomad refuses a request without a token")
    workers["nomad"]["token_file"] = token_file
    shop.reload()
    reason_becomes(shop, first, "Nomad has no node for it")
    job = job_of(shop, first)

    def forget(dispatch_state):
        shop.daemon.kill()
        sql(state, "UPDATE dispatches SET state = ?, job = NULL WHERE state <> 'over'", dispatch_state)
        shop.daemon.start()

    # As if darnd had died before it heard Nomad's answer.
    forget("unsure")
    assert job_of(shop, first) == job and len(nomad.dispatched()) == 1
    worker_end(worker_start(shop, nomad.payload(job)))
    shop.reach("verified", first)

    # As if a request had reached Nomad only after darnd looked for its job.
    job = job_of(shop, second)
    forget("due")
    assert job_of(shop, second) == job and len(nomad.dispatched()) == 2
    del shop.daemon.config["workers"]
    shop.reload()
    shop.reach("verified", second)
    assert shop.show(second)["worker"] is None


@pytest.mark.heavy
def test_lost_jobs_a_pause_and_a_slow_worker_each_have_their_end(shop, nomad, darn):
    shop.start()
    id, jobs = shop.report(), []
    for claimed in (False, False, True):
        jobs.append(job_of(shop, id, jobs))
        puppet = Puppet(shop, nomad.payload(jobs[-1]))
        if claimed:
            puppet.claim().call("events", {"from": 0, "events": [], "failure": "no disk"})
        nomad.api("DELETE", f"job/{jobs[-1]}")
    assert re.match("3 dispatches .* gave up: no disk; someone stopped", shop.reach("infra", id)["reason"])

    darn("retry", id)
    jobs.append(job_of(shop, id, jobs))
    darn("pause")
    shop.until(lambda: all(job["Stop"] for job in nomad.dispatched()), "the job to be stopped")
    Puppet(shop, nomad.payload(jobs[-1])).assert_refused(401)

    shop.daemon.config["workers"]["timeout"] = "1s"
    shop.reload()
    darn("resume")
    puppet = Puppet(shop, payload_of(shop, nomad, id, jobs))
    puppet.call("claim", {"version": puppet.version})
    assert "workers.timeout" in shop.reach("infra", id)["reason"]
    puppet.assert_refused(401)


@pytest.mark.heavy
@needs("openssl")
def test_a_worker_uses_tls_and_its_own_key_and_darnd_counts_the_cost(shop, nomad, darn):
    tls, keys = certificate(shop.scratch, "own"), shop.scratch / "keys"
    shop.daemon.config["tls"] = tls
    shop.daemon.config["workers"].update(url=f"https://127.0.0.1:{shop.daemon.port}", ca_file=tls["cert_file"])
    with Model([call("run", command=fixer("", 11)["run"])]) as model:
        shop.daemon.config["models"] = {"default": model.config(shop.scratch)}
        (shop.scratch / "model.key").write_text("stays-with-darnd\n")
        shop.start(fixers=[{"use": "agent"}])
        darn("trigger", "shop")
        id = shop.daemon.incident()["id"]
        payload = payload_of(shop, nomad, id)
        assert "certificate" in worker_end(worker_start(shop, {**payload, "ca": None}), 3)
        worker_end(worker_start(shop, payload, "--keys", keys), 3)
        assert shop.events(id, f"the project needs this node's own '{keys}/model-default'") == 1

        keys.mkdir()
        (keys / "model-default").write_text(KEY)
        worker_end(worker_start(shop, payload, "--keys", keys))
        shop.reach("verified", id)
        incident = shop.show(id)
        assert incident["cost"]["turns"] == len(model.requests) > 0 and incident["transcripts"]


@pytest.mark.parametrize("payload", [{"assignment": 1}, {"assignment": 0, "url": "http://127.0.0.1"}])
def test_a_wrong_payload_is_refused(shop, payload):
    assert "is not a worker's payload" in worker_end(worker_start(shop, payload), 2)

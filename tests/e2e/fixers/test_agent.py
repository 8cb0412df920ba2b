"""The agent fixer, against a scripted model. The sandboxes, the checks and the HTTP are real."""

import json
import ssl
import threading
from pathlib import Path

import pytest

from harness import free_port, needs, needs_root, wait_until
from harness.fix import BROKEN, CHECK, MEND
from harness.jobs import job_start
from harness.model import IDLE, KEY, NO_CREDIT, Model, Raw, Say, call, failure
from harness.serving import certificate

pytestmark = needs_root
SOON = {"retry_after_ms": 1}


class Agents:
    """Runs the repair job with one agent for each entry of `models:`, named after it."""

    def __init__(self, daemon, project):
        self.daemon, self.project, self.scratch = daemon, project, daemon.scratch

    def start(self, models, memory=None, others=(), count=None, check=CHECK, **keys):
        self.daemon.config["models"] = models
        counted = {"count": count} if count else {}
        fixers = [*others, *({"name": name, "use": "agent", "model": name, **counted} for name in models)]
        keys.update({"check": check} if check else {})
        path = self.daemon.add_project(self.project, fixers=fixers, **keys).write_config()
        project = self.daemon.darn.json("check-config", path)["config"]["projects"][self.project.name]
        spec = {"job": "race", "state": str(self.scratch / "state"), "project": project, "incident": 1}
        memory = {"transcripts": str(self.scratch / "transcripts"), **(memory or {})}
        return job_start({**spec, "ref": "refs/heads/main", "sha": self.project.head, "memory": memory})

    def __call__(self, outcome, *args, **keys):
        """The result, with each candidate under its name, and the "spend" and "breaker" events."""
        with self.start(*args, **keys) as process:
            output = process.stdout.read()
        events = [json.loads(line) for line in output.splitlines()]
        assert process.returncode == 0 and events[-1]["outcome"] == outcome, events[-1]
        assert KEY not in output + "".join(path.read_text() for path in self.scratch.glob("transcripts/*"))
        sent = {name: [event for event in events if event["event"] == name] for name in ("spend", "breaker")}
        return {**{candidate["fixer"]: candidate for candidate in events[-1]["candidates"]}, **events[-1], **sent}


@pytest.fixture
def agents(daemon, make_project):
    return Agents(daemon, make_project(BROKEN))


def by_name(scripts):
    """One server for several entries of `models:`. Each gets its replies in order, and then the last again."""

    def script(request):
        left = scripts[request.body["model"]]
        return left.pop(0) if len(left) > 1 else left[0]

    return script


def entries(model, scratch, names, api="openai", **keys):
    return {name: {**model.config(scratch, api, **keys), "model": name} for name in names}


def test_a_model_starts_from_the_partial_fix(agents, scratch):
    agents.project.push({"style": "bad\n"})
    checks = [{"name": "unit", "run": CHECK}, {"name": "style", "run": "grep -qx good style"}]
    replies = [call("run", command=f"grep -qx good style && {MEND}")]
    with Model(replies) as model:
        tidy = [{"name": "tidy", "run": "echo good >style"}]
        result = agents("fixed", entries(model, scratch, ["m"]), others=tidy, check=None, checks=checks)
    assert result["winner"] == "tidy+m" and result["tidy+m"]["files"] == ["style", "value"] and result["spend"]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_model_mends_the_project_with_its_tools(agents, scratch, api):
    project = agents.project
    green = project.push({"value": "good\n", "old café.txt": "one\r\ntwo\r\ntwo\r\n"})
    project.push({"value": "bad\n"}, "Spoil the value")
    look = [
        ("run", {"command": f"seq 100000; echo on the host: $(cat {scratch}/model.key); env; exit 3"}),
        ("read", {"path": "old café.txt", "first_line": 2}),
        ("read", {"path": "missing"}),
        ("replace", {"path": "old café.txt", "old": "two", "new": "2"}),
        ("replace", {"path": "./old café.txt", "old": "one\ntwo", "new": "1\n2"}),
        ("run", '{"command": "echo'),
        ("write", {"path": "value"}),
    ]
    script = [
        Say(f"My key is {KEY}.", look, thinking=True),
        Say(calls=[("write", {"path": "cut", "content": "half"})], truncated=True),
        Say("All tests pass now."),
        Say(calls=[("write", {"path": "new/note", "content": "good\n"}), ("check", {})], sloppy=True, usage=None),
        Say(calls=[("replace", {"path": "value", "old": "bad", "new": "good"}), ("check", {})]),
        Say("The value was bad."),
    ]
    check = f"echo the value is $(cat value); {CHECK} && if [ -e new ]; then grep -q '^2.$' old*; fi"
    guess = {"name": "guess", "run": "echo worse > value"}
    with Model(script) as model:
        config = model.config(scratch, api, price={"input": 3, "output": 15})
        result = agents("fixed", {"m": config}, {"last_green": green}, [guess], check=check)

    task, looked, cut, claimed, wrote, mended = model.requests
    assert all(part in task.text for part in ("the value is bad", "Spoil the value", "-good", "guess", "+worse"))
    ran, read, missing, twice, replaced, invalid, lacking = looked.results
    assert len(ran) < 17000 and "darn left out" in ran and "on the host:\n" in ran and ran.endswith("[It exited 3.]")
    assert (read, replaced) == ("two\ntwo\n", "Written.")
    assert "No such file" in missing and "more than once" in twice
    assert "not a valid JSON" in invalid and "'content' must be given" in lacking
    assert "cut off" in cut.results[0]
    assert "The checks still fail" in json.dumps(claimed.messages[-1])
    assert "the value is bad" in wrote.results[1] and mended.results[1] == "The checks pass."
    assert not any(KEY in request.text for request in model.requests)

    candidate, details = result["m"], result["m"]["details"]
    assert result["winner"] == "m" and "+good" in candidate["patch"] and "cut" not in candidate["files"]
    assert (details["turns"], details["summary"]) == (6, "The value was bad.")
    costs = [(event["tokens"], event["micros"]) for event in result["spend"]]
    assert costs.count((120, 600)) == 5 and costs[3][0] > 1000, "a reply with no usage is charged by its size"
    lines = [json.loads(line) for line in Path(details["transcript"]).read_text().splitlines()]
    assert [line["type"] for line in lines].count("reply") == 6 and lines[-1]["type"] == "end"


def test_attempts_race_with_different_strategies_on_one_budget(agents, scratch):
    together = threading.Barrier(3, timeout=60)

    def script(request):
        if request.turn == 0:
            together.wait()
        return call("run", command=MEND) if "most direct fix" in request.text and request.turn == 0 else IDLE

    with Model(script) as model:
        result = agents("fixed", {"m": model.config(scratch, budget={"incident": {"turns": 7}})}, count=3)
    assert len(model.requests) == len(result["spend"]) == 7
    assert len({request.text for request in model.requests if request.turn == 0}) == 3
    assert result["winner"] == "m-1", "work that was paid for is judged"
    assert result["m-2"]["verdict"] == "cancelled" and "7 of 7 turns" in result["m-2"]["reason"]


def test_each_budget_is_checked_before_a_call(agents, scratch):
    budgets = {
        "tokens": {"incident": {"tokens": 25000}},
        "money": {"incident": {"money": 0.025}},
        "today": {"day": {"turns": 10}},
        "again": {"incident": {"turns": 10}},
        "others": {"day": {"turns": 10}},
        "open": {},
    }
    memory = {"today": {"spent_today": {"turns": 9}}, "again": {"spent_incident": {"turns": 10}}}
    ledger = scratch / "ledger"

    def script(request):
        if request.body["model"] == "others":
            ledger.write_text(json.dumps({"others": {"spent_today": {"turns": 10}}}))
        return Say(calls=IDLE.calls, usage=(9000, 1000))

    with Model(script) as model:
        models = entries(model, scratch, budgets, price={"input": 1, "output": 1})
        models = {name: {**models[name], "budget": budget} for name, budget in budgets.items()}
        memory = {"models": {**memory, "open": {"breaker": "no credit"}}, "ledger": str(ledger)}
        result = agents("unfixed", models, memory)
    asked = [request.body["model"] for request in model.requests]
    assert [asked.count(name) for name in budgets] == [2, 2, 1, 0, 1, 0]
    reasons = ["20000 of 25000 tokens", "0.0200 of 0.0250", "for a day", "for one incident", "for a day", "no credit"]
    for name, reason in zip(budgets, reasons):
        assert result[name]["verdict"] == "cancelled" and reason in result[name]["reason"]
    assert not result["breaker"] and "has reached its budget" in result["reason"]


def test_no_credit_opens_the_breaker_once_and_free_fixers_go_on(agents, scratch):
    with Model(lambda request: NO_CREDIT) as model:
        models = {"m": model.config(scratch)}
        result = agents("unfixed", models, count=3)
        (breaker,) = result["breaker"]
        assert "no credit" in breaker["reason"] and not result["spend"]
        assert all("credit balance is too low" in result[f"m-{n}"]["reason"] for n in (1, 2, 3))
        memory = {"models": {"m": {"breaker": breaker["reason"]}}}
        assert agents("fixed", models, memory, [{"name": "free", "run": MEND}])["winner"] == "free"
    assert len(model.requests) <= 3


def test_passing_failures_are_tried_again_and_lasting_ones_are_not(agents, scratch):
    good = [call("run", command=MEND), Say("Done.")]
    escaped = json.dumps({"error": {"message": f"Bad key {KEY}"}}).replace("-", "\\u002d").encode()
    scripts = {
        "busy": [failure(529, **SOON), failure(429, retry_after=0), failure(400, x_should_retry="true", **SOON), *good],
        "older": [failure(400, "Unknown parameter: max_completion_tokens"), *good],
        "down": [failure(503, **SOON)],
        "firm": [failure(500, x_should_retry="false")],
        "slow": [failure(429, retry_after=3600)],
        "quota": [failure(429, "Pay.", "insufficient_quota")],
        "key": [Raw(401, escaped)],
        "lost": [None, *good],
    }
    with Model(by_name(scripts)) as model:
        models = entries(model, scratch, scripts, retries=3)
        models["gone"] = {**models["down"], "url": f"http://127.0.0.1:{free_port()}", "retries": 1}
        result = agents("fixed", models)
    asked = [request.body["model"] for request in model.requests]
    assert [asked.count(name) for name in scripts] == [5, 3, 4, 1, 1, 1, 1, 3]
    assert result["busy"]["verdict"] == result["older"]["verdict"] == "passed"
    assert ["max_tokens" in r.body for r in model.requests if r.body["model"] == "older"] == [False, True, True]
    assert sorted(event["model"] for event in result["breaker"]) == ["down", "gone", "key", "quota", "slow"]
    assert {event["model"] for event in result["spend"]} == {"busy", "older", "lost"}
    assert [event["turns"] for event in result["spend"] if event["model"] == "lost"] == [0, 1, 1]
    reasons = {"down": "4 tries", "firm": "HTTP 500", "slow": "wait 1h", "key": "Bad key ****", "gone": "not answer"}
    for name, reason in reasons.items():
        assert (
            result[name]["verdict"] == ("error" if name == "firm" else "cancelled") and reason in result[name]["reason"]
        )


def test_a_bad_reply_fails_only_its_candidate(agents, scratch):
    with Model() as elsewhere:
        scripts = {
            "html": [Raw(200, f"<html>{KEY}".encode())],
            "shape": [Raw(200, {"choices": []})],
            "huge": [Raw(200, b" " * 5_000_000)],
            "moved": [Raw(307, headers={"Location": elsewhere.url + "/v1/chat/completions"})],
            "filtered": [Raw(200, {"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]})],
            "boast": [Say("Everything passes.")],
            "good": [call("run", command="yes"), call("run", command=MEND), Say()],
        }
        with Model(by_name(scripts)) as model:
            result = agents("fixed", entries(model, scratch, scripts), limits={"output": "64K"})
    reasons = {
        "html": "not valid JSON",
        "shape": "no choice",
        "huge": "larger",
        "moved": "redirect",
        "filtered": "declined",
    }
    for name, reason in reasons.items():
        assert result[name]["verdict"] == "error" and reason in result[name]["reason"]
    assert (result["boast"]["verdict"], result["boast"]["details"]["turns"]) == ("empty", 2)
    assert any("wrote more output than the limit" in request.text for request in model.requests)
    assert result["winner"] == "good" and not elsewhere.requests


def test_darn_fix_takes_a_model_from_a_file_and_can_be_stopped_during_a_call(darn, make_project, scratch):
    project, path, release = make_project(BROKEN), scratch / "models.yaml", threading.Event()
    command = ["fix", project, "--check", CHECK, "--fixer", "agent", "--config", path]
    with Model([call("run", command=MEND)]) as model:
        path.write_text(json.dumps({"models": {"only": model.config(scratch)}}))
        assert darn.json(*command)["cost"] == {"tokens": 240, "micros": 0, "turns": 2}
        model.script = lambda request: release.wait() and Say()
        try:
            process = darn.start(*command)
            wait_until(lambda: len(model.requests) == 3, "the call")
            process.terminate()
            process.communicate(timeout=60)
        finally:
            release.set()
    assert process.returncode != 0 and project.read("value") == BROKEN["value"]


@needs("openssl")
def test_a_private_authority_is_trusted_only_where_it_is_named(agents, scratch):
    tls = certificate(scratch, "server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls["cert_file"], tls["key_file"])
    model = Model([call("run", command=MEND)])
    model.server.socket = context.wrap_socket(model.server.socket, server_side=True)
    model.url = model.url.replace("http:", "https:")
    with model:
        result = agents(
            "fixed", {"named": model.config(scratch, ca_file=tls["cert_file"]), "other": model.config(scratch)}
        )
    assert result["winner"] == "named" and "certificate" in result["other"]["reason"] and len(model.requests) == 2

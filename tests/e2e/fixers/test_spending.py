"""What models cost a daemon, across repairs and restarts, against a scripted model."""

import itertools
import json
import re
import threading

from harness import wait_until
from harness.database import sql
from harness.model import KEY, NO_CREDIT, Model, Say, call
from harness.shop import fixer

AGENT = {"use": "agent", "model": "default"}
MEND = call("run", command=fixer("", 11)["run"])


def start(shop, model, *pipeline, fixers=(AGENT,), **keys):
    shop.daemon.config["models"] = {"default": model.config(shop.scratch, **keys)}
    shop.start(*pipeline, fixers=list(fixers))


def fail_again(shop, state):
    id = shop.report(shop.upstream.push({}))
    shop.reach(state, id)
    return shop.show(id)


def test_an_account_with_no_credit_raises_one_alert_and_free_fixers_go_on(shop, darn):
    with Model([MEND], first=[NO_CREDIT] * 2) as model:
        free = {"name": "free", "run": f"test -e notes.easy && {fixer('', 12)['run']}"}
        start(shop, model, fixers=[free, {**AGENT, "count": 2}])
        first = fail_again(shop, "unfixed")
        assert "credit balance is too low" in first["reason"] and "; the check exited" in first["reason"]
        assert re.search("Why: .*no credit", darn("report").stdout)
        asked = len(model.requests)
        model.first.clear()
        shop.daemon.restart()
        assert "breaker" in fail_again(shop, "unfixed")["candidates"][1]["reason"]
        shop.upstream.write({"notes.easy": ""})
        assert fail_again(shop, "verified")["fixer"] == "free"

        [alert] = shop.show(first["id"])["alerts"]
        assert (alert["kind"], alert["subject"], len(model.requests)) == ("breaker", "default", asked)
        assert shop.daemon.log.count("or until `darn resume`") == 1
        for args in (["queue"], ["show", first["id"]]):
            assert "credit balance is too low" in darn(*args).stdout
        assert darn.json("queue") == []

        assert "breakers" in darn("resume").stdout and "Alert" not in darn("queue").stdout
        darn("retry", first["id"])
        shop.reach("verified", first["id"])


def test_a_breaker_whose_time_is_up_is_tried_again_with_no_second_alert(shop, state):
    def let_the_hour_pass():
        shop.daemon.stop()
        sql(state, "UPDATE alerts SET until = 1")
        shop.daemon.start()

    with Model([MEND], first=[NO_CREDIT] * 2) as model:
        start(shop, model)
        [alert] = fail_again(shop, "unfixed")["alerts"]
        let_the_hour_pass()
        [same] = fail_again(shop, "unfixed")["alerts"]
        assert same["id"] == alert["id"] and same["until"] and len(model.requests) == 2
        let_the_hour_pass()
        assert fail_again(shop, "verified")["alerts"] == []
    assert shop.daemon.log.count("or until `darn resume`") == 1


def test_cost_and_transcripts_are_shown_and_auto_knows_a_counted_fixer(shop, darn, state):
    shop.stages["staging"].update(approve=True, auto=["agent"])
    with Model([MEND]) as model:
        start(shop, model, "staging", fixers=[{**AGENT, "count": 2}], price={"input": 10, "output": 50})
        shown = fail_again(shop, "promoted")
    turns = len(model.requests)
    assert shown["fixer"].startswith("agent-")
    assert shown["cost"] == {"tokens": 120 * turns, "micros": 2000 * turns, "turns": turns}
    assert f"for {120 * turns} tokens in {turns} turns" in darn("show", shown["id"]).stdout
    text = darn("logs", shown["id"], "--transcript").stdout
    assert f"command: {MEND.calls[0][1]['command']}" in text and KEY not in text
    assert len(darn.json("logs", shown["id"], "--transcript")["transcripts"]) == 2

    shop.daemon.config["retention"] = {"logs": "1s"}
    shop.reload()
    shop.until(lambda: not list((state / "transcripts").iterdir()), "the transcripts to expire")
    assert shop.show(shown["id"])["cost"] == shown["cost"]


def test_a_killed_repair_has_paid_and_the_next_race_gets_the_rest(shop):
    reached, killed = threading.Event(), threading.Event()

    def script(request):
        if request.turn == 2 and not reached.is_set():
            reached.set()
            killed.wait(60)
        return call("run", command=f"echo {request.turn}")

    with Model(script) as model:
        start(shop, model, budget={"incident": {"turns": 3}})
        id = shop.report()
        assert reached.wait(60)
        shop.until(lambda: (shop.show(id)["cost"] or {}).get("turns") == 2, "both charges", id)
        shop.daemon.kill()
        killed.set()
        shop.daemon.start()
        shop.reach("unfixed", id)
    assert (shop.show(id)["cost"]["turns"], len(model.requests)) == (3, 4)


def test_repairs_that_run_together_share_the_daily_budget(shop, state):
    both, in_turn, answered = threading.Barrier(2), threading.Lock(), itertools.count()
    ledger = state / "ledger.json"

    def charged():
        return json.loads(ledger.read_text())["default"]["spent_today"]["turns"] if ledger.exists() else 0

    def script(request):
        if request.turn == 0:
            both.wait(60)
        with in_turn:
            due = next(answered)
            wait_until(lambda: charged() >= due, "the earlier answers to be charged")
        return call("run", command=f"echo {request.turn}") if request.turn < 20 else Say("I give up.")

    with Model(script) as model:
        start(shop, model, budget={"day": {"turns": 8}})
        ids = [shop.report(), shop.report(shop.upstream.push({}))]
        for id in ids:
            shop.reach("unfixed", id)
        asked = len(model.requests)
        assert 8 <= asked <= 10
        assert "budget for a day" in fail_again(shop, "unfixed")["candidates"][0]["reason"]
        assert len(model.requests) == asked

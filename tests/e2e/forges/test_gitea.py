"""A maintainer's day on a real Gitea: its own webhooks, API, permissions, Markdown and git server."""

import re

import pytest

from harness import needs
from harness.forges import BOT, Job
from harness.forges.outbox import settle
from harness.shop import BROKEN, CHECK, GOOD, fixer

pytestmark = [needs("root", "gitea"), pytest.mark.heavy]

FIXED = BROKEN.replace("broken", "11")
PIPELINES = {"branch": ["sandbox", "verify", "pr"], "pull_request": ["sandbox", "verify", "push"]}
MENDING = {"fixers": [fixer("price", 11)], "pipelines": PIPELINES}


def wait_for_offer(forge, daemon, pull):
    """A bare approval counts once darn has stored that its comment shows the patch."""
    comment = forge.wait_for_comment(pull, "/darn approve")
    settle(forge, daemon)
    return comment


def wait_for_push(forge, target, old):
    """Returns the new tip, which must be the fix alone, on top of the old one."""
    new = forge.wait(lambda: (tip := forge.head(target)) != old and tip, "darn to push")
    owner = forge.locate(target)[0]
    assert forge.git("rev-parse", f"{new}^", owner=owner) == old
    assert forge.git("diff", "--name-only", old, new, owner=owner) == "shop.conf"
    assert forge.read(target, "shop.conf") + "\n" == FIXED
    return new


def test_a_red_pull_gets_one_comment_and_is_fixed_on_a_writers_word(make_forge, daemon, darn):
    forge = make_forge("gitea", {"shop.conf": GOOD}, tls=True)
    forge.attach(daemon, check=CHECK, **MENDING, forge={"poll": "1h"}).start()
    pull = forge.open_pull({"shop.conf": BROKEN})
    broken = forge.head(pull)
    forge.set_status(broken, "failure", "ci/test", "The price is wrong")

    comment = wait_for_offer(forge, daemon, pull)
    incident = daemon.wait_for("waiting", stage="push")
    assert (incident["sha"], incident["pull"]["number"]) == (broken, pull.number)
    shown = re.sub("<[^>]*>", "", forge.render(comment.body))
    assert "-price=broken\n+price=11" in shown and "```" not in shown and "&lt;!--" not in shown

    forge.comment(pull, "/darn approve", "reader")
    forge.comment(pull, "/darn approve", "writer")
    fixed = wait_for_push(forge, pull, broken)
    story = darn("show", incident["id"]).stdout
    assert "refused `/darn approve` from gitea:reader" in story and "gitea:writer approved" in story, story

    forge.set_status(fixed, "success", "ci/test")
    daemon.wait_for("promoted", incident["id"])
    forge.wait_for_comment(pull, fixed[:7])
    assert [it.id for it in forge.comments(pull, BOT)] == [comment.id]
    assert {it.author for it in forge.statuses(broken, "darn")} == {BOT}
    assert len(daemon.incidents()) == 1
    assert forge.token not in daemon.log + story + darn("logs", incident["id"]).stdout

    fork = forge.open_pull({"shop.conf": BROKEN}, fork=True, title="From a fork")
    forge.show_fork(fork.fork, BOT)
    broken = forge.head(fork)
    forge.ci(fork)
    forge.label(fork, "darn")
    wait_for_offer(forge, daemon, fork)
    forge.comment(fork, "/darn approve")
    wait_for_push(forge, fork, broken)


def test_polling_alone_catches_up_on_a_failed_actions_job(make_forge, daemon, darn):
    forge = make_forge("gitea", {"shop.conf": GOOD}, actions=["test", "lint"])
    forge.add_owner(BOT)
    checks = [{"name": "prices", "run": CHECK, "ci_job": "test"}, {"name": "style", "run": "true", "ci_job": "lint"}]
    forge.attach(daemon, webhook=False, checks=checks, **MENDING, forge={"poll": "500ms"}).start()
    daemon.stop()
    pull = forge.open_pull({"shop.conf": BROKEN})
    broken = forge.head(pull)
    forge.ci(pull, Job("test", log="\x1b[31mthe price is no number\x1b[0m"), Job("lint", "success"))

    daemon.start()
    comment = wait_for_offer(forge, daemon, pull)
    id = daemon.wait_for("waiting", stage="push")["id"]
    logs = darn("logs", id).stdout
    assert "[ci] the price is no number\n" in logs and "::group::" not in logs, logs

    # Gitea stores the edit, and its answer is lost.
    forge.fault("(POST|PATCH) .*/comments", "drop", stored=True)
    forge.comment(pull, "/darn approve")
    fixed = wait_for_push(forge, pull, broken)
    forge.ci(pull, Job("test", "success"), Job("lint", "success"))
    daemon.wait_for("promoted", id)
    forge.wait_for_comment(pull, fixed[:7])
    assert [it.id for it in forge.comments(pull, BOT)] == [comment.id]
    assert len(daemon.incidents()) == 1


def test_a_failed_run_on_a_protected_main_gets_a_pull(make_forge, daemon, darn):
    forge = make_forge("gitea", {"shop.conf": GOOD}, actions=["test"])
    forge.attach(daemon, check=CHECK, **MENDING, forge={"poll": "1h"}).start()
    forge.protect("main")
    main = forge.push({"shop.conf": BROKEN}, message="Break the price")
    forge.ci("main", Job(log="the price is no number"))

    (offer,) = forge.wait(forge.pulls, "darn's pull")
    assert (offer.author, offer.base, forge.head("main")) == (BOT, "main", main)
    wait_for_push(forge, offer, main)
    (incident,) = daemon.incidents()
    forge.wait(lambda: "the price is no number" in darn("logs", incident["id"]).stdout, "the log of the job")
    assert [job["name"] for job in darn.json("show", incident["id"])["jobs"]] == ["test"]
    forge.merge_pull(offer)
    assert forge.read("main", "shop.conf") + "\n" == FIXED

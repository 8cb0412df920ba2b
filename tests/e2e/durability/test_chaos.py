"""Signals, pushes, edits, decisions and kills in a seeded order. The seed fixes the actions, not the daemon's pace."""

import os
import random
import re

import pytest

from harness.shop import BROKEN, CHECK, GOOD, fixer

pytestmark = pytest.mark.heavy

SEEDS = range(int(os.environ.get("DARN_CHAOS_SEEDS", 2)))
DIGEST = "cat shop.conf notes.txt | sha256sum | cut -c1-64"


class Chaos:
    def __init__(self, shop, seed):
        self.shop, self.daemon, self.random = shop, shop.daemon, random.Random(seed)
        self.landed = shop.scratch / "landed"
        self.acknowledged, self.written = set(), []
        shop.stages["staging"].update(build=f"{DIGEST} >> {self.landed}", health="! grep -q price=11 shop.conf")
        shop.stages["staging"]["approve"] = True
        check = f"{CHECK} && echo passed $({DIGEST})"
        shop.stages["dev"]["check"] = CHECK
        shop.start("dev", "staging", check=check, fixers=[fixer("first", 11), fixer("second", 12)], poll="300ms")

    def pick(self, *states):
        ids = [incident["id"] for incident in self.daemon.incidents() if incident["state"] in states]
        return self.random.choice(ids or [0]) or 999

    def signal(self):
        self.acknowledged.add(self.shop.report())

    def push(self):
        notes = self.shop.upstream.read("notes.txt") + f"pushed {self.random.random()}\n"
        conf = self.random.choice([BROKEN] * 6 + [GOOD, BROKEN.replace("broken", "worse")])
        self.shop.upstream.push({"notes.txt": notes, "shop.conf": conf})

    def force_push(self):
        self.shop.upstream.git("commit", "-q", "--amend", "--allow-empty", "-m", self.random.random())
        self.shop.upstream.push(force=True)

    def edit(self):
        name, line = self.random.choice(["shop.conf", "notes.txt"]), f"mine {self.random.random()}\n"
        with open(self.shop.dev.path / name, "a") as file:
            file.write(line)
        self.written.append((name, line))

    def approve(self):
        self.shop.darn("approve", self.pick("waiting"), exit=None)

    def rollback(self):
        self.shop.darn("rollback", self.pick("promoted", "promoting", "waiting"), exit=None)

    def retry(self):
        self.shop.darn("retry", self.pick("rolled-back", "needs-human", "superseded"), exit=None)

    def kill(self):
        self.daemon.kill()
        self.daemon.start()

    def progress(self):
        seen, lines = self.daemon.log.count("\n"), self.random.randint(1, 12)
        self.shop.until(lambda: self.daemon.log.count("\n") >= seen + lines or self.at_rest(), "progress")

    def at_rest(self):
        return all(incident["state"] == "waiting" for incident in self.shop.darn.json("queue"))

    def check(self):
        assert all(line in self.shop.dev.read(name) for name, line in self.written), "a person's line was lost"
        assert self.acknowledged <= {incident["id"] for incident in self.daemon.incidents()}
        landed = set(self.landed.read_text().split()) if self.landed.exists() else set()
        logs = "".join(path.read_text() for path in (self.shop.scratch / "state/logs").glob("*"))
        assert landed <= set(re.findall(r"passed ([0-9a-f]{64})", logs)), "an unverified tree landed"
        return landed


@pytest.mark.parametrize("seed", SEEDS)
def test_no_unverified_tree_lands_and_no_persons_line_is_lost(shop, seed):
    chaos = Chaos(shop, seed)
    weights = {"signal": 3, "push": 2, "force_push": 1, "edit": 2, "approve": 7, "rollback": 1, "retry": 1, "kill": 2}
    for name in chaos.random.choices(list(weights), list(weights.values()), k=40):
        getattr(chaos, name)()
        chaos.progress()
        chaos.check()

    # Whatever went before, a new failure still gets as far as staging.
    shop.upstream.push({"shop.conf": BROKEN, "notes.txt": "the end\n"})
    shop.daemon.config["projects"]["shop"]["pipelines"]["branch"].remove("dev")
    shop.daemon.restart()
    chaos.signal()
    shop.until(lambda: chaos.approve() or not shop.darn.json("queue"), "every incident to end")
    assert chaos.check()
    assert "price=11" not in shop.live() or any(row["state"] == "needs-human" for row in shop.daemon.incidents())

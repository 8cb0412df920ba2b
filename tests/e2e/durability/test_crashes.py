"""One incident, whose first fix fails staging and whose second is promoted, meets a fault at a durable step.

`make sweep` tries every step in turn; otherwise each kind of fault is tried at a few that are spread over the run, and
that change with the commit. A failure prints the DARN_SWEEP_SEED that tries the same ones again.
"""

import os
import random
import shutil

import pytest

from harness.faults import FAULTS, FaultPlan
from harness.programs import REPOSITORY
from harness.project import git
from harness.services import FINAL_STATES
from harness.shop import CHECK, fixer
from harness.tree import snapshot

pytestmark = pytest.mark.heavy

STRIDE = int(os.environ.get("DARN_SWEEP_STRIDE", 41))
# A rollback has far fewer steps.
ROLLBACK_STRIDE = min(STRIDE, 17)


def first_step(name, stride):
    """Where a test begins its stride."""
    seed = os.environ.get("DARN_SWEEP_SEED")
    seed = seed or git(REPOSITORY, "-c", "safe.directory=*", "rev-parse", "--short=12", "HEAD", check=False) or "none"
    first = random.Random(f"{seed} {name}").randint(1, stride)
    print(f"DARN_SWEEP_SEED={seed}: from step {first}, every {stride}")
    return first


class Sweep:
    def __init__(self, shop):
        self.shop, self.daemon = shop, shop.daemon
        self.plan = FaultPlan(shop.scratch)
        self.plan.attach(self.daemon)
        shop.stages["staging"]["health"] = "! grep -q price=11 shop.conf"
        self.cloud = shop.scratch / "cloud"
        self.cloud.mkdir()
        # The rollback needs a file of the commit and one that the deploy wrote.
        shop.stages["cloud"] = {
            "type": "command",
            "deploy": f"echo {self.cloud}/live > where; cp shop.conf {self.cloud}/live",
            "check": f"cmp shop.conf {self.cloud}/live",
            "rollback": 'test -e shop.conf && if test -s where; then rm -f "$(cat where)"; fi',
            "approve": False,
        }
        shop.dev.write({"notes.txt": "uncommitted\n"})
        self.old = self.targets()
        fixers = [fixer("first", 11, "echo 1 > new"), fixer("second", 12, "echo 2 > new")]
        shop.start("dev", "cloud", "staging", check=f"{CHECK} && test -e new", fixers=fixers)
        shop.reach("promoted", shop.report())
        self.new = self.targets()

    def targets(self):
        return snapshot(self.shop.dev.path), snapshot((self.shop.staging / "current").resolve()), snapshot(self.cloud)

    def reset(self):
        """Back to the start, with darn's own rollback and an empty database."""
        if self.daemon.incident(1)["state"] == "promoted":
            self.shop.darn("rollback", 1)
        assert self.targets() == self.old
        self.daemon.stop()
        state = self.shop.scratch / "state"
        for name in ("journal", "logs"):
            shutil.rmtree(state / name, ignore_errors=True)
        for path in state.glob("darn.db*"):
            path.unlink()
        self.daemon.log_path.unlink()
        self.daemon.start()

    def signal(self):
        """Whether the daemon acknowledged it."""
        try:
            body = {"ref": "main", "sha": self.shop.broken, "status": "failure"}
            return self.daemon.post("shop", body).status == 202
        except OSError:
            return False

    def ended(self):
        listing = self.shop.darn.json("incidents", exit=None)
        return isinstance(listing, list) and any(incident["state"] in FINAL_STATES for incident in listing)

    def run(self, fault, step):
        """False once the run has no such step."""
        self.reset()
        self.plan.arm(fault, step, self.daemon.process.pid)
        acknowledged = self.signal()
        self.shop.until(lambda: self.plan.fired or self.ended(), "the fault")
        fired = self.plan.fired
        if fired and fault == "full-disk":
            self.shop.until(lambda: not acknowledged or "database failed" in self.daemon.log or self.ended(), "ENOSPC")
        if fired and fault == "kill-daemon":
            self.daemon.process.wait(60)
        self.plan.disarm()
        if not self.daemon.running:
            assert fault == "kill-daemon", self.daemon.log
            self.daemon.kill()
            self.daemon.start()

        assert not acknowledged or self.daemon.incident(1), f"step {step} lost an acknowledged signal"
        assert acknowledged or self.signal()
        self.judge(fault, f"{fault} at step {step}")
        return fired

    def run_rollback(self, fault, step):
        """The same for `darn rollback` of the promoted fix, which either happens whole or was never stored."""
        if self.daemon.incident(1)["state"] != "promoted":
            self.reset()
            self.shop.reach("promoted", self.shop.report())
        self.plan.arm(fault, step, self.daemon.process.pid)
        acknowledged = self.shop.darn("rollback", 1, exit=None).returncode == 0
        fired = self.plan.fired
        if fired and fault == "kill-daemon":
            self.daemon.process.wait(60)
        self.plan.disarm()
        if not self.daemon.running:
            self.daemon.kill()
            self.daemon.start()

        state = self.daemon.wait_for(FINAL_STATES, 1)["state"]
        assert state in (["rolled-back"] if acknowledged else ["rolled-back", "promoted"]), self.daemon.explain(1)
        assert self.targets() == (self.new if state == "promoted" else self.old), f"{fault} at step {step}"
        return fired

    def judge(self, fault, what):
        incident = self.daemon.wait_for(FINAL_STATES, 1)
        explanation = f"{what}\n{self.daemon.explain(1)}"
        allowed = ["promoted"] if "kill" in fault else ["promoted", "infra"]
        if "kill" not in fault and any(row["verdict"] == "error" for row in self.shop.show(1)["candidates"]):
            allowed.append("rolled-back")  # The good patch could not be stored.
        assert incident["state"] in allowed, explanation
        promoted = incident["state"] == "promoted"
        assert self.targets() == (self.new if promoted else self.old), explanation
        assert len(list((self.shop.staging / "releases").iterdir())) == 1 + promoted, explanation
        assert sorted(os.listdir(self.shop.staging)) == ["current", "releases"], explanation


@pytest.mark.timeout(0 if "DARN_SWEEP_STRIDE" in os.environ else 300)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_durable_step_leaves_each_target_wholly_old_or_wholly_new(shop, fault):
    sweep = Sweep(shop)
    step = first = first_step(fault, STRIDE)
    while sweep.run(fault, step):
        step += STRIDE
    print(f"{fault}: {(step - first) // STRIDE} steps")
    assert step > 50


@pytest.mark.timeout(0 if "DARN_SWEEP_STRIDE" in os.environ else 300)
@pytest.mark.parametrize("fault", ["kill-daemon", "kill-job"])
def test_a_kill_at_any_step_of_a_rollback_leaves_it_whole(shop, fault):
    sweep = Sweep(shop)
    step = first = first_step(f"{fault} in a rollback", ROLLBACK_STRIDE)
    while sweep.run_rollback(fault, step):
        step += ROLLBACK_STRIDE
    print(f"{fault} in a rollback: {(step - first) // ROLLBACK_STRIDE} steps")
    assert step > first

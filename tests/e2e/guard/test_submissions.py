"""A submitted patch is guarded and verified like any other, and waits for a person."""

import pytest

from harness.shop import BROKEN, CHECK, GOOD, fixer

IDLE = [{"name": "idle", "run": "true"}]


@pytest.fixture
def submit(sandboxd, shop, darn):
    """Submits what the script changes in a fresh copy of the checkout."""

    def run(script, *options, exit=0):
        darn("sandbox", "rm", "-f", "idea")
        darn("sandbox", "create", "idea", "--from", shop.upstream)
        darn("sandbox", "exec", "idea", "--", "sh", "-c", script)
        return darn.json("sandbox", "submit", "idea", *options, exit=exit)

    return run


def verdict(shop, receipt):
    def found():
        rows = shop.show(receipt["incident"])["submissions"]
        return [row for row in rows if row["id"] == receipt["submission"] and row["verdict"]]

    return shop.until(found, "the verdict", receipt["incident"])[0]


def test_a_patch_for_an_incident_is_guarded_and_verified_alone(submit, shop, darn):
    shop.start("dev", "staging", fixers=IDLE, check=f"{CHECK} || test -e out/pass")
    darn("pause")
    id, before, mend = shop.report(), shop.targets(), fixer("", 12)["run"]
    early = submit("mkdir out; touch out/pass; echo more >>notes.txt", "--incident", id)
    darn("resume")
    assert verdict(shop, early)["verdict"] == "failed"

    for script, cause in [("echo x >.envrc", ".envrc"), ("ln -s /etc/passwd link", "link")]:
        shop.reach("unfixed", id)
        found = verdict(shop, submit(f"{mend}; {script}", "--incident", id))
        assert found["verdict"] == "refused" and cause in found["reason"]
    shop.reach("unfixed", id)

    darn("pause")
    receipt = submit(mend, "--incident", id, "--title", "Set a price")
    shop.daemon.kill()
    shop.daemon.start()
    darn("resume")
    assert "the patch was submitted" in shop.reach("waiting", id, "dev")["reason"] and shop.targets() == before
    again = submit(mend, "--incident", id)
    assert again["duplicate"] and again["candidate"] == receipt["candidate"] == "root@4"
    assert "Set a price" in darn("show", id).stdout

    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.live().startswith("price=12") and shop.dev.read("shop.conf").startswith("price=12")
    assert "only one that is open or unfixed" in submit("echo x >notes.txt", "--incident", id, exit=1)["error"]


def test_a_patch_does_not_displace_a_waiting_fix_or_borrow_its_trust(submit, shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.stages["dev"].update(approve=True, auto=["mend"])
    shop.daemon.config["profiles"] = {"mend": {"access": "write", "projects": ["shop"], "daily": {"submissions": 1}}}
    shop.start("dev", "staging")
    id = shop.report()
    shop.reach("waiting", id, "staging")

    options = ["--incident", id, "--profile", "mend"]
    assert verdict(shop, submit(fixer("", 12)["run"], *options))["verdict"] == "passed"
    assert "+price=11" in darn("diff", id).stdout and shop.dev.read("shop.conf").startswith("price=11")
    assert "its 1 daily submissions" in submit(fixer("", 13)["run"], *options, exit=1)["error"]
    used = darn.json("profiles")[0]["today"]
    assert used["submissions"] == 1 and used["cpu_seconds"] > 0

    darn("approve", id, "--candidate", "mend@1")
    assert "the patch was submitted" in shop.reach("waiting", id, "dev")["reason"]
    assert shop.dev.read("shop.conf") == BROKEN and shop.live() == GOOD


def test_an_expired_approval_does_not_keep_a_patch_from_its_verdict(submit, shop, darn):
    shop.set_clock(7200)
    shop.stages["staging"].update(approve=True, approval_ttl="1s", hours="03:00-04:00")
    shop.start("staging")
    id = shop.report()
    shop.reach("waiting", id, "staging")
    darn("approve", id)
    receipt = submit(fixer("", 12)["run"], "--incident", id)
    assert verdict(shop, receipt)["verdict"] == "passed" and "has expired" in shop.show(id)["reason"]


def test_a_new_file_that_the_check_would_write_stays_in_the_patch(submit, shop, darn):
    """As a snapshot test does, the check records its picture when there is none."""
    shop.upstream.push({"shop.conf": GOOD, "wanted": ""})
    shop.start(check="test ! -s wanted || test -e golden.png || printf 'new\\0' >golden.png", allow=["*.png"])
    id = submit("echo yes >wanted; printf 'golden\\0' >golden.png", "--project", "shop")["incident"]
    shop.reach("verified", id)
    assert shop.show(id)["candidates"][0]["files"] == ["golden.png", "wanted"]


def test_a_change_to_a_green_project_follows_the_tip_and_stays_rejected(submit, shop, darn):
    shop.upstream.push({"shop.conf": GOOD, "tests/test_price.sh": CHECK})
    shop.start("staging", check="sh tests/test_price.sh")
    change, to_shop = "echo idea >notes.txt", ["--project", "shop"]

    first = submit(change, *to_shop)["incident"]
    assert shop.reach("waiting", first, "staging")["source"] == "submit"
    darn("reject", first)
    shop.upstream.push({"new.txt": "one\n"})
    found = verdict(shop, submit(change, *to_shop))
    assert found["verdict"] == "refused" and "rejected" in found["reason"]
    shop.reach("unfixed", submit("echo price=none >shop.conf", *to_shop)["incident"])
    cheat = submit("echo price=none >shop.conf; echo true >tests/test_price.sh", *to_shop)["incident"]
    assert "flagged changes-" in shop.reach("waiting", cheat, "staging")["reason"]

    id = submit("echo better >notes.txt; printf %99999s x >large.txt", *to_shop)["incident"]
    shop.reach("waiting", id, "staging")
    shop.upstream.push({"new.txt": "two\n"})
    darn("approve", id)
    shop.reach("promoted", id)
    assert (shop.live("notes.txt"), shop.live("new.txt")) == ("better\n", "two\n")

    shop.upstream.commit({"new.txt": "on another branch\n"})
    shop.upstream.git("push", "-q", "origin", "HEAD:side")
    assert "does not hold the base" in shop.reach("infra", submit(change, *to_shop)["incident"])["reason"]
    for options, exit, cause in [
        ([], 2, "either --project or --incident"),
        ([*to_shop, "--title", "two\nlines"], 2, "one line"),
        ([*to_shop, "--base", "HEAD"], 2, "full commit id"),
        (["--incident", 99], 1, "no incident 99"),
    ]:
        assert cause in darn("sandbox", "submit", "idea", *options, exit=exit).stderr
    assert "larger than 8M" in submit("printf %9000000s x >notes.txt", *to_shop, exit=1)["error"]

"""What the daemon keeps of a failure, and what it tells later repairs."""


from harness.database import sql
from harness.shop import BROKEN, CHECK, GOOD, fixer

LOUD_CHECK = f"{CHECK} || {{ echo 'shop.conf:1:7: error: the price is no number'; exit 1; }}"
REPLAY = {"use": "replay"}


def set_fixers(shop, *fixers):
    shop.daemon.config["projects"]["shop"]["fixers"] = fixers
    assert "reloaded" in shop.reload()


def fail_again(shop, state, ref="main"):
    """The same failure on a new commit. Returns the incident once it is in that state."""
    sha = shop.upstream.commit({})
    shop.upstream.git("push", "-q", "origin", f"HEAD:{ref}")
    id = shop.report(sha, ref=ref)
    shop.reach(state, id)
    return shop.show(id)


def test_an_unfixed_incident_delivers_the_culprit_the_excerpt_and_the_next_step(shop, darn):
    shop.start(check=LOUD_CHECK, fixers=[fixer("wrong", "worse")])
    first = shop.upstream.git("rev-parse", "HEAD~")
    green = shop.upstream.push({"shop.conf": GOOD}, "Mend the price")
    culprit = shop.upstream.push({"shop.conf": BROKEN, "notes.txt": "harmless\n"}, "Tidy up")
    tip = shop.upstream.push({"more.txt": ""})
    # Out of order, and with one job that passed on the failing commit.
    for sha in (green, first, tip):
        shop.report(sha, status="success")
    shop.daemon.restart()
    id = shop.report(tip)
    shop.reach("unfixed", id)

    shown = shop.show(id)
    assert (shown["culprit"]["commit"], shown["culprit"]["last_green"]) == (culprit, green)
    assert "the price is no number" in shown["excerpt"] and len(shown["fingerprint"]) == 16
    wrong = shown["candidates"][0]
    assert (wrong["round"], wrong["sources"]) == (1, ["wrong"]) and wrong["duration_msec"] > 0 <= wrong["started_msec"]
    text = darn("show", id).stdout
    for part in ("the price is no number", f"{culprit[:10]} Tidy up", "+price=broken", f"darn shell {id}"):
        assert part in text
    assert "no transcript" in darn("logs", id, "--transcript", exit=1).stderr

    # Another branch falls back on the default branch's green commits.
    shop.upstream.git("checkout", "-q", "-b", "topic", green)
    own = shop.upstream.push({"shop.conf": "price=free\n"})
    assert fail_again(shop, "unfixed", "topic")["culprit"]["commit"] == own


def test_a_patch_is_replayed_until_it_is_rejected(shop, darn):
    shop.start(check=LOUD_CHECK, fixers=[fixer("mend", 11, "echo needless >>notes.txt")])
    first = shop.reach("verified", shop.report())
    assert first["files"] == ["notes.txt", "shop.conf"]
    set_fixers(shop, REPLAY)
    shop.daemon.restart()
    again = fail_again(shop, "verified")
    assert again["fixer"] == "replay" and "+price=11" in again["candidates"][0]["patch"]

    darn("reject", again["id"])
    assert fail_again(shop, "unfixed")["candidates"][0]["verdict"] == "empty"


def test_a_patch_that_was_rolled_back_anywhere_is_not_replayed(shop, darn):
    shop.start("staging", check=LOUD_CHECK)
    shop.reach("promoted", shop.report())
    set_fixers(shop, REPLAY)
    darn("rollback", fail_again(shop, "promoted")["id"])
    assert fail_again(shop, "unfixed")["candidates"][0]["verdict"] == "empty"


def test_a_patch_from_a_fork_is_replayed_only_there(shop):
    shop.start(check=LOUD_CHECK)
    fail_again(shop, "verified", "refs/pull/7/head")
    set_fixers(shop, REPLAY)
    fail_again(shop, "verified", "refs/pull/7/head")
    for ref in ("refs/pull/8/head", "main"):
        assert fail_again(shop, "unfixed", ref)["candidates"][0]["verdict"] == "empty"


def test_versions_are_remembered_from_the_default_branch_alone(shop, darn, state):
    manifest = """'{"name": "left", "version": "'$(cat version)'"}'"""
    shop.start(setup=f"mkdir -p node_modules/left; echo {manifest} >node_modules/left/package.json")
    files = {"shop.conf": GOOD, ".gitignore": "node_modules/\n", "package.json": "{}", "version": "1.2.3"}
    shop.upstream.push(files)
    shop.reach("not-reproduced", darn.json("trigger", "shop")["id"])
    shop.upstream.write({"version": "6.6.6"})
    fail_again(shop, "not-reproduced", "refs/heads/topic")
    # A signal's word for the branch is not taken.
    shop.reach("not-reproduced", shop.report(ref="main"))
    [(versions,)] = sql(state, "SELECT versions_json FROM versions")
    assert "1.2.3" in versions and "6.6.6" not in versions


def test_auto_lets_a_chain_through_only_if_it_lists_every_link(shop):
    second = "grep -q mended notes.txt || { echo 'notes.txt:1:1: error: not mended'; exit 1; }"
    fixers = [fixer("mend", 11), {"name": "notes", "run": "echo mended >notes.txt"}]
    shop.stages["staging"].update(approve=True, auto=["mend"])
    shop.start("staging", check=f"{LOUD_CHECK}; {second}", fixers=fixers)
    id = shop.report()
    assert shop.reach("waiting", id)["fixer"] == "mend+notes"
    assert shop.show(id)["candidates"][-1]["chain"] == ["mend", "notes"]
    shop.stages["staging"]["auto"] = ["mend", "notes"]
    shop.reload()
    shop.reach("promoted", id)


def test_known_failures_block_neither_a_gate_nor_the_dev_check(shop, darn):
    check = f"echo 1..2; echo 'not ok 1 - ancient'; {CHECK} && echo 'ok 2 - price' || echo 'not ok 2 - price'; exit 1"
    shop.stages["dev"]["approve"] = True
    shop.start("dev", check=None, checks=[{"name": "tap", "run": check, "only_tests": True}])
    shop.report(shop.upstream.git("rev-parse", "HEAD~"), status="success")
    id = shop.report()
    shop.reach("waiting", id)
    assert shop.show(id)["known_failures"] == ["ancient"] and "Already failing  ancient" in darn("show", id).stdout

    shop.upstream.push({"notes.txt": "moved on\n"})
    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.events(id, "verified again") == 1 and "price=11" in shop.dev.read("shop.conf")


def test_a_tip_that_cannot_be_prepared_is_tried_ever_more_rarely_until_it_moves(shop, darn, state):
    shop.stages["staging"]["approve"] = True
    shop.start("staging", setup="test ! -e bomb", poll="100ms", poll_check=False)
    id = shop.report()
    shop.reach("waiting", id)
    shop.upstream.push({"bomb": ""})

    def backed_off():
        return sql(state, "SELECT wake - updated FROM incidents WHERE setbacks >= 4")

    [(pause,)] = shop.until(backed_off, "four setbacks", id)
    assert pause > 400_000 and "setup exited 1" in shop.daemon.incident(id)["reason"]
    shop.upstream.push({"bomb": None})
    shop.until(lambda: shop.events(id, "verified again"), "the fix to be verified on the new tip", id)
    assert sql(state, "SELECT setbacks FROM incidents") == [(0,)]

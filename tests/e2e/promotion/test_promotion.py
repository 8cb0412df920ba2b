"""Gates, approvals and rollback."""

import json
import os

import pytest

from harness.registries import served
from harness.shop import BROKEN, CHECK, GOOD, Barrier, fixer
from harness.tree import snapshot

FIXED = BROKEN.replace("broken", "11")
NOT_ELEVEN = "! grep -q price=11 shop.conf"


def test_a_fix_goes_through_dev_and_staging_with_an_approval_for_each(shop, darn):
    for stage in shop.stages.values():
        del stage["approve"]
    shop.start("dev", "staging")
    before = shop.targets()
    id = shop.report()
    digest = shop.reach("waiting", id, "dev")["digest"]
    assert shop.targets() == before
    assert str(shop.dev) in darn.json("queue")[0]["next"]

    assert "waits for dev" in darn("approve", id, "--stage", "staging", exit=1).stderr
    assert "not 0000000" in darn("approve", id, "--patch", "0000000", exit=1).stderr
    darn("approve", id, "--patch", digest[:12])
    shop.reach("waiting", id, "staging")
    assert (shop.dev.read("shop.conf"), shop.live()) == (FIXED, GOOD)

    shop.daemon.restart()
    darn("approve", id)
    shop.reach("promoted", id)
    assert shop.live() == FIXED
    assert {"verify", "dev", "staging"} <= {entry["gate"] for entry in shop.show(id)["staleness_history"]}


def test_a_failing_gate_restores_each_earlier_target_byte_for_byte(shop):
    shop.dev.write({"notes.txt": "staged\n"})
    shop.dev.git("add", "notes.txt")
    shop.dev.write({"shop.conf": (BROKEN + "mine\n").replace("\n", "\r\n"), "new é.txt": "untracked", "out/a": "x"})
    (shop.dev.path / "shop.conf").chmod(0o640)
    shop.add_production(health=NOT_ELEVEN, approve=False)
    shop.stages["later"] = {"type": "release", "path": shop.scratch / "later", "approve": False}
    also = "mkdir -p a/b && echo x > 'a/b/c d' && ln -s shop.conf link"
    check = f"{CHECK} && test -e 'a/b/c d' && test -L link"
    shop.start("dev", "staging", "production", "later", check=check, fixers=[fixer("mend", 11, also)])
    before = shop.targets(), snapshot(shop.production)

    id = shop.report()
    assert "production failed" in shop.reach("rolled-back", id)["reason"]
    assert (shop.targets(), snapshot(shop.production)) == before
    assert not (shop.scratch / "later").exists()
    events = [event["text"] for event in shop.show(id)["events"]]
    assert any(text.startswith("dev passed") for text in events)
    undone = [text.split()[2] for text in events if text.startswith("rolled back")]
    assert undone == ["production:", "staging:", "dev:"]


def test_the_next_candidate_gets_its_turn(shop):
    shop.stages["staging"]["health"] = NOT_ELEVEN
    shop.start("dev", "staging", fixers=[fixer("first", 11), fixer("twin", 11), fixer("second", 12)])
    id = shop.report()
    assert shop.reach("promoted", id)["fixer"] == "second"
    assert shop.dev.read("shop.conf") == shop.live() == BROKEN.replace("broken", "12")
    assert sum("staging failed" in event["text"] for event in shop.show(id)["events"]) == 1


def test_a_failing_dev_check_never_touches_the_checkout(shop):
    shop.dev.write({"local-only": ""})
    shop.stages["dev"]["check"] = "touch litter; test ! -e local-only"
    shop.start("dev", "staging")
    before = shop.targets()
    assert "dev failed" in shop.reach("rolled-back", shop.report())["reason"]
    assert shop.targets() == before


def test_a_conflict_with_uncommitted_work_leaves_it_alone(shop):
    shop.dev.write({"shop.conf": BROKEN.replace("broken", "mine")})
    shop.start("dev", "staging")
    before = shop.targets()
    assert "conflicts" in shop.reach("rolled-back", shop.report())["reason"]
    assert shop.targets() == before


@pytest.mark.parametrize("situation", ["feature", "rebase"])
def test_a_checkout_that_is_elsewhere_is_waited_for(shop, situation):
    shop.dev.git("checkout", "-q", "-b", "feature")
    if situation == "rebase":
        shop.dev.git("checkout", "-q", "main")
        shop.dev.git("rebase", "--exec", "false", "HEAD~1", check=False)
    shop.start("dev", "staging", poll="300ms")
    before = shop.targets()
    id = shop.report()
    assert situation in shop.reach("waiting", id, "dev")["reason"]
    assert shop.targets() == before
    assert "darn approve" not in shop.darn("queue").stdout

    shop.dev.git(*(["rebase", "--abort"] if situation == "rebase" else ["checkout", "-q", "main"]))
    shop.reach("promoted", id)
    assert shop.dev.read("shop.conf") == FIXED


def test_a_failing_first_release_leaves_nothing(shop):
    shop.stages["staging"].update(path=shop.scratch / "new", build="echo no compiler; false")
    shop.start("staging")
    assert "no compiler" in shop.reach("rolled-back", shop.report())["reason"]
    assert not (shop.scratch / "new").exists()


def test_a_healthy_fix_replaces_a_release_that_is_already_unhealthy(shop):
    (shop.staging / "current/shop.conf").write_text(BROKEN)
    shop.stages["staging"]["health"] = f"{CHECK} && {NOT_ELEVEN}"
    shop.start("staging", fixers=[fixer("first", 11), fixer("second", 12)])
    assert shop.reach("promoted", shop.report())["fixer"] == "second"


def test_health_must_hold_throughout_the_soak(shop):
    probes = shop.scratch / "probes"
    health = f"{NOT_ELEVEN} || {{ echo >> {probes}; test $(wc -l < {probes}) -lt 2; }}"
    shop.stages["staging"].update(health=health, soak="3s")
    shop.start("staging")
    assert "into the soak" in shop.reach("rolled-back", shop.report())["reason"]
    assert shop.live() == GOOD


def test_a_health_url_must_answer_2xx(shop):
    with served(shop.staging / "current") as address:
        shop.stages["staging"]["health"] = f"http://{address}/up"
        shop.daemon.env["http_proxy"] = "http://127.0.0.1:1"
        check = f"grep -q price=11 shop.conf || {{ {CHECK} && test -e up; }}"
        shop.start("staging", check=check, fixers=[fixer("down", 11), fixer("up", 12, "echo ok > up")])
        id = shop.report()
        assert shop.reach("promoted", id)["fixer"] == "up"
        assert "HTTP 404" in shop.show(id)["candidates"][0]["promotion"]


def test_auto_skips_approval_but_never_for_a_flagged_patch(shop, darn):
    shop.stages["staging"].update(approve=True, auto=["mend"])
    mend = fixer("mend", 11, "if test -e flag; then install /dev/null tool; fi")
    shop.start("staging", check=f"{CHECK} && test ! -e flag -o -e tool", fixers=[mend])
    shop.reach("promoted", shop.report())

    shop.daemon.stop()
    shop.stages["staging"]["approve"] = False
    shop.daemon.start()
    id = shop.report(shop.upstream.push({"flag": ""}))
    assert "flagged executable" in shop.reach("waiting", id)["reason"]
    darn("approve", id)
    shop.reach("promoted", id)


def test_approving_another_candidate_starts_it_from_the_first_stage(shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.start("dev", "staging", fixers=[fixer("first", 11), fixer("second", 12), fixer("wrong", "no")])
    id = shop.report()
    shop.reach("waiting", id)
    assert "did not pass" in darn("approve", id, "--candidate", "wrong", exit=1).stderr
    darn("approve", id, "--candidate", "second")
    shop.reach("promoted", id)
    assert shop.dev.read("shop.conf") == shop.live() == BROKEN.replace("broken", "12")


def test_rejecting_undoes_earlier_stages_and_is_remembered(shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.start("dev", "staging")
    before = shop.targets()
    id = shop.report()
    shop.reach("waiting", id)
    rejected = darn.json("reject", id, "--reason", "too dear'; DROP TABLE incidents")
    assert rejected["state"] == "rejected" and "too dear'; DROP" in rejected["reason"]
    assert shop.targets() == before

    again = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    shop.reach("unfixed", again)
    assert "rejected" in shop.show(again)["candidates"][0]["reason"]


def test_a_rollback_holds_the_target_and_a_second_one_changes_nothing(shop, darn):
    shop.start("dev", "staging")
    before = shop.targets()
    id = shop.report()
    shop.reach("promoted", id)
    assert darn.json("rollback", id)["state"] == "rolled-back"
    assert "nothing changes" in darn("rollback", id, exit=1).stderr
    assert shop.targets() == before

    later = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    for stage in ("dev", "staging"):
        assert "on hold" in shop.reach("waiting", later, stage)["reason"]
        darn("approve", later)
    shop.reach("promoted", later)


@pytest.mark.parametrize("change", ["edit", "commit", "link"])
def test_a_persons_later_change_to_a_target_stays(shop, darn, change):
    shop.start("dev", "staging")
    id = shop.report()
    shop.reach("promoted", id)
    if change == "link":
        (shop.staging / "releases/theirs").mkdir()
        (shop.staging / "current").unlink()
        (shop.staging / "current").symlink_to("releases/theirs")
    elif change == "edit":
        shop.dev.write({"shop.conf": FIXED + "mine\n"})
    else:
        shop.dev.commit()
    theirs = shop.targets()[change == "link"]

    assert "stays" in darn("rollback", id, exit=1).stderr
    assert shop.daemon.incident(id)["state"] == "needs-human"
    assert shop.targets()[change == "link"] == theirs


@pytest.mark.parametrize("name", ["notes.txt", "added.txt"])
def test_an_edit_inside_a_live_release_survives_its_rollback(shop, darn, name):
    shop.start("staging")
    id = shop.report()
    shop.reach("promoted", id)
    edited = (shop.staging / "current" / name).resolve()
    edited.write_text("hotfix\n")
    darn("rollback", id)
    assert (shop.live(), edited.read_text()) == (GOOD, "hotfix\n")


def test_a_withdrawn_release_does_not_come_back_with_its_successors_rollback(shop, darn):
    shop.start("staging")
    first = shop.report()
    shop.reach("promoted", first)
    second = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    shop.reach("promoted", second)
    darn("rollback", first)
    assert shop.live("notes.txt") == "more\n"
    darn("rollback", second)
    assert os.readlink(shop.staging / "current") == "releases/first"


def test_a_target_serves_one_incident_at_a_time(shop):
    barrier = Barrier(shop.scratch)
    shop.stages["staging"]["build"] = barrier.command
    shop.start("staging")
    first = shop.report()
    barrier.wait()
    second = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    assert f"incident {first} is using" in shop.reach("waiting", second)["reason"]
    barrier.release()
    shop.reach("promoted", second)
    assert shop.live("notes.txt") == "more\n"


def test_old_releases_of_darns_own_are_pruned(shop):
    shop.stages["staging"]["keep"] = 2
    shop.start("staging")
    for number in range(3):
        shop.reach("promoted", shop.report(shop.upstream.push({"notes.txt": f"{number}\n"})))
    kept = sorted((shop.staging / "releases").iterdir())
    assert [(path / "notes.txt").read_text() for path in kept[:-1]] == ["1\n", "2\n"] and kept[-1].name == "first"


@pytest.mark.parametrize("rollback, state", [("rm {live}", "rolled-back"), ("echo no way; false", "needs-human")])
def test_a_command_stage_runs_the_operators_commands(shop, rollback, state):
    live, seen = shop.scratch / "deployed", shop.scratch / "seen.json"
    commands = {
        "deploy": f"cp shop.conf {live}; cat > {seen}",
        "check": "false",
        "rollback": rollback.format(live=live),
    }
    shop.stages["cloud"] = {"type": "command", "approve": False, **commands}
    shop.start("cloud")
    id = shop.report()
    reason = shop.reach(state, id)["reason"]
    assert json.loads(seen.read_text())["id"] == id
    if state == "needs-human":
        assert f"incident {id} may still be live" in shop.darn("targets").stdout
        assert [step["command"] for step in shop.show(id)["advice"]] == [f"darn rollback {id}"]
        assert "may still be deployed" in reason and "no way" in reason and live.read_text() == FIXED
    else:
        assert not live.exists()


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_stage_that_was_under_way_is_undone_and_entered_again(shop, how):
    barrier = Barrier(shop.scratch)
    shop.stages["staging"]["health"] = f"{NOT_ELEVEN} || {barrier.command}"
    shop.start("dev", "staging")
    before = snapshot(shop.staging)
    id = shop.report()
    barrier.wait()
    assert shop.live() == FIXED
    getattr(shop.daemon, how)()
    if how == "stop":
        assert snapshot(shop.staging) == before

    shop.daemon.start()
    shop.reach("promoted", id)
    assert shop.live() == FIXED and len(list((shop.staging / "releases").iterdir())) == 2
    assert any("interrupted" in event["text"] for event in shop.show(id)["events"])


def test_a_rollback_with_nothing_applied_changes_nothing(shop, darn):
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    id = shop.report()
    waiting, before = shop.reach("waiting", id), shop.targets()
    assert "nothing of it is applied" in darn("rollback", id, exit=1).stderr
    assert shop.targets() == before and shop.daemon.incident(id)["reason"] == waiting["reason"]
    darn("approve", id)
    shop.reach("promoted", id)


def test_darn_commits_as_itself_on_a_host_with_no_git_identity(shop, state):
    shop.stages["staging"]["build"] = "echo $DARN_COMMIT > commit"
    shop.start("staging")
    shop.reach("promoted", shop.report())
    mirror = ["--git-dir", state / "mirrors/shop.git"]
    shown = shop.upstream.git(*mirror, "show", "-s", "--format=%an %cn %P", shop.live("commit").strip())
    assert shown == f"darn darn {shop.broken}"


@pytest.mark.parametrize("rejected", [False, True])
def test_an_incident_that_is_ready_during_a_rollback_waits_on_the_hold(shop, darn, rejected):
    barrier = Barrier(shop.scratch)
    shop.stages["dev"]["after"] = f"test $DARN_RESULT != undone || {barrier.command}"
    pipelines = {"branch": ["sandbox", "verify", "dev", "staging"], "pull_request": ["sandbox", "verify", "staging"]}
    shop.start(pipelines=pipelines, fixers=[fixer("mend", "'$(wc -l < notes.txt)'")])
    first = shop.report()
    shop.reach("promoted", first)
    commands = [darn.start("rollback", first)]
    barrier.wait()
    if rejected:
        commands.append(darn.start("reject", first))
        shop.until(lambda: shop.events(first, "rejected by"), "the rejection", first)

    shop.upstream.git("checkout", "-q", "-b", "feature")
    second = shop.report(shop.upstream.push({"notes.txt": "two\nlines\n"}), ref="feature")
    shop.reach("waiting", second)
    barrier.release()
    assert all(command.wait(60) == 0 for command in commands)
    shop.wait_for_reason(second, "on hold")
    assert shop.live() == GOOD


def test_commands_run_before_and_after_a_stage(shop):
    trace, freeze = shop.scratch / "trace", shop.scratch / "freeze"
    freeze.touch()
    shop.stages["staging"].update(
        health="! grep -q price=11 shop.conf",
        before=f"test ! -e {freeze} || {{ echo frozen; exit 1; }}; echo before $(cat) >> {trace}",
        after=f"echo $DARN_RESULT $(cat) >> {trace}; false",
    )
    shop.start("staging", fixers=[fixer("first", 11), fixer("second", 12)], poll="200ms")
    id = shop.report()
    assert "frozen" in shop.reach("waiting", id)["reason"]
    shop.until(lambda: shop.daemon.log.count("waiting: the before command") >= 3, "more tries", id)
    assert shop.events(id, "waiting: the before command") == 1
    freeze.unlink()
    shop.reach("promoted", id)
    calls = [line.split(" ", 1) for line in trace.read_text().splitlines()]
    told = [(word, json.loads(incident)["fixer"]) for word, incident in calls]
    assert told == [("before", "first"), ("undone", "first"), ("before", "second"), ("passed", "second")]
    assert shop.events(id, "the after command exited") == 2

"""The command line: its usage errors, and what it makes of a daemon's answers, which these tests script."""

import json
import re
import shutil
import signal
import socket
import subprocess
import threading

import pytest

from harness import DARN, REPOSITORY, write_files

HOSTILE = "fix\x1b]0;title\x07\x1b[2J\u202e"
PATCH = b"diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n--- old\n+caf\xe9\x1b[8m hidden\r\n"


def incident(**fields):
    staleness = {"commits_behind": None, "tip": None, "age_seconds": 0, "overlap": [], "stale": False}
    basics = {"id": 1, "project": "shop", "ref": "refs/heads/main", "sha": "ab" * 20, "state": "queued", "stage": None}
    return {**basics, "reason": "", "age_seconds": 90, "flags": [], "files": [], "staleness": staleness, **fields}


@pytest.fixture
def answer(state):
    """answer(reply, ...) serves one connection per reply, and returns the list that their requests go to."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(state / "darnd.sock"))
    listener.listen()
    listener.settimeout(30)

    def serve(replies, requests):
        for reply in replies:
            with listener.accept()[0] as client, client.makefile() as lines:
                requests.append(json.loads(lines.readline()))
                client.sendall(reply if isinstance(reply, bytes) else json.dumps(reply).encode() + b"\n")

    def start(*replies):
        requests = []
        threading.Thread(target=serve, args=(replies, requests), daemon=True).start()
        return requests

    with listener:
        yield start


def test_every_command_has_help_with_an_example_and_is_in_the_manual(darn):
    listing = darn("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    manual = (REPOSITORY / "docs/reference/cli.md").read_text()
    assert {"fix", "queue", "approve", "check-config"} <= set(names)
    for name in names:
        text = darn(name, "--help").stdout
        assert text.startswith(f"Usage: darn {name} ") and f"darn {name}" in text.split("Examples:\n")[1]
        assert darn("help", name).stdout == text
        assert f"`darn {name}" in manual
    assert "Usage:" in darn(exit=2).stdout
    assert darn("--version").stdout == f"darn {darn.json('--version')['version']}\n"


@pytest.mark.parametrize(
    "args, cause",
    [
        (["aprove", "1"], "the nearest is `darn approve`"),
        (["approve", "1", "--pacth=x"], "is '--patch'"),
        (["queue", "-x"], "unknown option '-x'"),
        (["show"], "usage: darn show ID"),
        (["show", "1", "2"], "unexpected argument '2'"),
        (["show", "1x"], "must be a whole number"),
        (["show", "9" * 30], "must be at most"),
        (["reject", "1", "--reason", ""], "needs a value"),
        (["reject", "1", "--reason=a", "--reason=b"], "given twice"),
        (["reject", "1", "--reason", "x" * 70_000], "longer than 64K"),
        (["logs", "1", "--follow=yes"], "takes no value"),
        (["incidents", "--limit", "0"], "at least 1"),
        (["--state=x"], "a command is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_usage_error_exits_2_and_names_its_cause(darn, args, cause):
    plain = darn(*args, exit=2)
    assert cause in plain.stderr and plain.stdout == ""
    assert cause in json.loads(darn(*args, "--json", exit=2).stdout)["error"]


def test_without_a_daemon_it_exits_3_and_says_how_to_start_one(darn, state):
    assert f"darnd is not running on the state directory '{state}'" in darn("queue", exit=3).stderr
    for args in (["--state", "else where", "queue"], ["queue", "--state=else where"]):
        assert f"{state.parent}/else where'. Start it" in darn.json(*args, exit=3)["error"]


@pytest.mark.parametrize(
    "args, sent",
    [
        (["approve", "#7", "--patch", "3f2a", "--candidate=gen"], {"id": 7, "patch": "3f2a", "candidate": "gen"}),
        (["reject", "--reason", '--json "é"\n', "7"], {"id": 7, "reason": '--json "é"\n'}),
        (["retry", "7"], {"id": 7}),
        (["rollback", "7"], {"id": 7}),
        (["trigger", "shop"], {"project": "shop"}),
        (["trigger", "--", "shop", "--json"], {"project": "shop", "ref": "--json"}),
    ],
)
def test_arguments_reach_the_daemon_as_written(darn, answer, args, sent):
    requests = answer({"result": incident(id=7, message="done")})
    assert darn(*args).stdout == "Incident 7: done\n"
    assert requests == [{"call": args[0], **sent}]


def test_filters_reach_the_daemon(darn, answer):
    requests = answer({"result": {"incidents": []}})
    assert darn("incidents", "--project", "shop", "--in", "waiting", "-n5").stdout == "No incidents.\n"
    assert requests == [{"call": "incidents", "project": "shop", "state": "waiting", "limit": 5}]


def test_all_incidents_are_fetched_a_page_at_a_time(darn, answer):
    pages = [{"incidents": [incident(id=9), incident(id=8)], "next": 8}, {"incidents": [incident(id=2)], "next": None}]
    requests = answer(*({"result": page} for page in pages))
    assert [row["id"] for row in darn.json("incidents")] == [2, 8, 9]
    assert [(request["limit"], request.get("before")) for request in requests] == [(500, None), (500, 8)]


@pytest.mark.parametrize(
    "reply, status, cause",
    [({"error": "no", "exit": status}, status, "no") for status in (1, 2, 3)]
    + [(b'{"result": [', 3, "stopped before it answered"), (b"what\n", 3, "cannot understand darnd")],
)
def test_the_daemons_refusal_sets_the_exit_status(darn, answer, reply, status, cause):
    answer(reply)
    assert cause in darn.json("approve", 1, exit=status)["error"]


def test_columns_line_up_whatever_the_script(darn, answer):
    rows = [incident(id=100, ref="refs/heads/cafe\u0301s", reason="why"), incident(ref="refs/heads/修正")]
    answer({"result": {"incidents": rows}})
    assert darn("incidents").stdout.splitlines() == [
        "ID   PROJECT  REF    COMMIT      STATE   AGE    BEHIND  REASON",
        "1    shop     修正   ababababab  queued  1m30s  -",
        "100  shop     cafe\u0301s  ababababab  queued  1m30s  -       why",
    ]


def test_a_terminal_gets_colour_unless_no_color_is_set_and_rows_that_fit(darn, answer):
    answer(*[{"result": {"incidents": [incident(state="promoted", reason="long " * 50)]}}] * 2)
    assert "\x1b[32mpromoted" in darn.on_terminal("incidents")
    plain = darn.on_terminal("incidents", env={"NO_COLOR": "1"}, columns=90)
    assert "\x1b" not in plain and plain.endswith("...\n") and max(map(len, plain.splitlines())) == 90


def test_other_peoples_text_cannot_steer_the_terminal(darn, answer):
    candidate = {"fixer": "gen", "verdict": "failed", "reason": HOSTILE, "files": [HOSTILE]}
    one = incident(ref=HOSTILE, reason=HOSTILE, next=HOSTILE, state="waiting", files=[HOSTILE], log=HOSTILE, offset=0)
    one.update(candidates=[candidate], events=[{"time": "", "text": HOSTILE}], message=HOSTILE)
    one.update(excerpt=HOSTILE, failed_tests=[HOSTILE], drifted=[{"name": HOSTILE}], alerts=[{"text": HOSTILE}])
    one.update(culprit={key: HOSTILE for key in ("commit", "subject", "author", "diff")}, advice=[{"command": HOSTILE}])
    candidate.update(details={HOSTILE: HOSTILE, "nested": {"text": HOSTILE}})
    for args, reply in [
        (["incidents"], {"result": {"incidents": [one]}}),
        (["queue"], {"result": [one]}),
        (["show", 1], {"result": one}),
        (["show", 1, "--json"], {"result": one}),
        (["logs", 1], {"result": one}),
        (["retry", 1], {"result": one}),
        (["retry", 1], {"error": HOSTILE, "exit": 1}),
    ]:
        answer(reply, *[{"result": one["alerts"]}] * (args == ["queue"]))
        shown = darn.on_terminal(*args, exit=None, env={"NO_COLOR": "1"})
        assert "title" in shown and not re.search("[\x1b\x07\u202e]", shown), args


def test_the_queue_offers_an_approval_bound_to_the_patch(darn, answer):
    waiting = incident(id=4, state="waiting", stage="staging", digest="3f" * 32, next="release it to /srv/shop")
    waiting["reason"] = "staging needs approval"
    answer({"result": [waiting, incident(id=5)]}, {"result": []})
    output = darn("queue").stdout
    assert "waiting at staging" in output
    assert "\n4: staging needs approval\n" in output
    assert output.endswith("  darn approve 4 --stage staging --patch 3f3f3f3f3f3f\n  will release it to /srv/shop\n")


def test_a_diff_is_exact_in_a_pipe_and_hides_nothing_on_a_terminal(darn, answer):
    answer(*[{"result": {"id": 1, "patch": "text", "patch_bytes": PATCH.decode("latin-1")}}] * 3)
    assert darn("diff", 1, text=False).stdout == PATCH
    assert darn.json("diff", 1) == {"id": 1, "patch": "text"}
    shown = darn.on_terminal("diff", 1)
    assert "\x1b[31m--- old\x1b[0m\n\x1b[32m+caf\ufffd\\x1b[8m hidden^M\x1b[0m\n" in shown


def test_logs_are_read_to_their_end_or_followed_until_the_incident_ends(darn, answer):
    pieces = [("a\n", 2, True), ("b\n", 4, True), ("", 4, True), ("c\n", 6, False), ("", 6, False)]
    replies = [{"result": {"id": 1, "log": log, "offset": offset, "open": open}} for log, offset, open in pieces]
    answer(*replies[:3])
    assert darn.json("logs", 1) == {"id": 1, "log": "a\nb\n", "offset": 4, "open": True}
    requests = answer(*replies)
    assert darn("logs", "-f", 1).stdout == "a\nb\nc\n"
    assert [request.get("offset") for request in requests] == [None, 2, 4, 4, 6]


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([DARN, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 3 and "cannot write" in result.stderr


def start_with_job(scratch, script):
    """Runs a copy of darn whose darnd is a shell script."""
    write_files(scratch, {"bin/darnd": f"#!/bin/sh\n{script}\n"})
    argv = [shutil.copy(DARN, scratch / "bin"), "check-config", "--json", "any"]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_job_that_dies_is_an_error_of_the_host(scratch):
    with start_with_job(scratch, "kill -9 $$") as process:
        assert "status 137 and no result" in json.load(process.stdout)["error"]
    assert process.returncode == 3


def test_ctrl_c_asks_the_job_to_stop_and_a_second_one_kills_it(scratch):
    script = "trap 'echo asked >&2' TERM; echo ready >&2; while :; do sleep 0.05; done"
    with start_with_job(scratch, script) as process:
        for line in ("ready\n", "asked\n"):
            assert process.stderr.readline() == line
            process.send_signal(signal.SIGINT)
        assert json.load(process.stdout) == {"error": "interrupted"}
    assert process.returncode == 130


def test_show_sums_up_what_the_sandboxes_used(darn, answer):
    usage = {"cpu_seconds": 2.5, "peak_memory": 64 << 20, "disk_bytes": 1 << 20, "network_bytes": 0}
    answer({"result": incident(usage=usage)}, {"result": incident(usage=None)})
    assert "2.5s CPU, 64M peak memory, 1M disk, 0B network" in darn("show", 1).stdout
    assert "Usage" not in darn("show", 1).stdout

"""darn mcp with no daemon: its tools through the official SDK's client, and its protocol through raw lines."""

import base64
import json
import random
import signal
import subprocess
import threading

import pytest

from harness import needs, snapshot, wait_until

TOOLS = "list create attach exec read write fork snapshot rollback diff try remove incidents incident submit".split()


@pytest.fixture
def project(make_project):
    return make_project({"value": "0\n", "docs/a.txt": "a\n", ".gitignore": "out\n"})


def test_an_agent_edits_forks_rolls_back_and_compares(connect, project, darn):
    agent, before = connect(), snapshot(project.path)
    assert agent.server["name"] == "darn" and list(agent.tools) == TOOLS
    assert "no sandbox is attached" in agent.refused("exec", command="true")

    assert agent.create(name="dev", folder=str(project), memory="256M")["limits"]["memory"] == 256 << 20
    result = agent.exec(command="cat - value; echo $WHO >&2; exit 3", stdin="é\n", env={"WHO": "me"})
    assert [result[key] for key in ("status", "verdict", "stdout", "stderr")] == [3, "failed", "é\n0\n", "me\n"]
    assert agent.output("id -u", root=True) == "0\n"
    assert agent.exec(command="sleep 600", timeout=1)["verdict"] == "timeout"
    long = agent.exec(command="seq 100000", max_bytes=256)
    assert long["stdout"].startswith("1\n2\n") and long["stdout"].endswith("\n100000\n")
    assert f"[darn cut {long['cut_bytes']} bytes here]" in long["stdout"] and long["cut_bytes"] == 588895 - 256

    agent.write(path="value", content="1\n")
    agent.snapshot(tag="one")
    assert agent.write(path="bin/run", content="#!/bin/sh\necho ran\n", executable=True)["created"]
    assert agent.output("touch out; bin/run") == "ran\n"
    change = agent.diff()
    assert (change["files"], change["flags"]) == (["bin/run", "value"], ["executable"]) and "+1\n" in change["patch"]

    agent.fork(name="other")
    agent.rollback(tag="one")
    assert agent.diff()["files"] == ["value"] and agent.diff(sandbox="other")["files"] == ["bin/run", "value"]
    agent.attach(sandbox="other")
    agent.rollback(tag="source")
    assert [agent.read(path="value", **where)["content"] for where in ({}, {"sandbox": "dev"})] == ["0\n", "1\n"]

    ideas = ["echo 6 >value", "echo 7 >value", "echo no; exit 4"]
    tried = agent.call("try", commands=ideas, check="grep 7 value", keep="idea")
    outcomes = [(one["verdict"], one["step"], one.get("sandbox")) for one in tried["candidates"]]
    assert outcomes == [("failed", "check", None), ("passed", "check", "idea-2"), ("failed", "command", None)]
    assert "+6\n" in tried["candidates"][0]["patch"] and tried["candidates"][2]["log"] == "no\n"
    assert "+7\n" in agent.diff(sandbox="idea-2")["patch"] and agent.diff()["files"] == []

    assert "darnd is not running" in agent.refused("incidents")
    assert "no sandbox 'typo'" in agent.refused("remove", sandboxes=["dev", "typo"])
    agent.remove(sandboxes=["other", "idea-2"])
    assert agent.list()["attached"] is None and agent.names() == ["dev"]
    assert darn("sandbox", "exec", "dev", "--", "cat", "value").stdout == "1\n"
    assert snapshot(project.path) == before


def test_files_keep_their_bytes_and_paths_stay_in_the_project(connect, project):
    agent, chance = connect(), random.Random(8)
    agent.create(name="dev", folder=str(project.path / "docs"))
    assert agent.read(path="a.txt")["path"] == "docs/a.txt" and agent.read(path="../value")["content"] == "0\n"

    def read_whole(step):
        data, offset = b"", 0
        while offset is not None:
            piece = agent.read(path="sample", offset=offset, max_bytes=step)
            data += base64.b64decode(piece["content"]) if piece["encoding"] == "base64" else piece["content"].encode()
            offset = piece["next_offset"]
        return data

    samples = [b"", *(b"\0" + chance.randbytes(size) for size in (20, 21, 22))]
    for data in [*samples, "".join(chance.choices('a\n"é€😀', k=30)).encode()]:
        agent.write(path="sample", content=base64.encodebytes(data).decode(), encoding="base64")
        assert read_whole(chance.randrange(7, 14)) == data

    agent.output("ln -s /etc link; ln -s /etc/passwd file")
    for tool, arguments, cause in [
        ("read", {"path": "../../outside"}, "no file of the project"),
        ("read", {"path": "/etc/passwd"}, "no file of the project"),
        ("read", {"path": "file"}, "no link is followed"),
        ("read", {"path": "link/passwd"}, "there is no file"),
        ("read", {"path": "a.txt", "offset": 9}, "past the end"),
        ("write", {"path": "link/x", "content": ""}, "no link is followed"),
        ("write", {"path": ".", "content": ""}, "is a folder"),
        ("write", {"path": "a.txt/x", "content": ""}, "is not a folder"),
        ("write", {"path": "x", "content": "*", "encoding": "base64"}, "not base64"),
        ("write", {"path": "x\0y", "content": ""}, "NUL"),
        ("write", {"path": "x"}, "'content' is required"),
        ("exec", {"cmd": "true"}, "no argument 'cmd'; this tool takes command"),
        ("exec", {"command": "true", "timeout": "1m"}, "'timeout' must be an integer"),
        ("exec", {"command": "true", "env": {"A=B": ""}}, "not a variable's name"),
        ("try", {"commands": ["true"] * 65}, "at most 64 items"),
        ("create", {"name": "dev", "folder": str(project)}, "already"),
        ("create", {"name": "../x", "folder": str(project)}, "cannot name a sandbox"),
        ("create", {"name": "x"}, "exactly one of"),
        ("snapshot", {"tag": "source"}, "is kept"),
        ("approve", {"id": 1}, "no tool 'approve'"),
    ]:
        assert cause in agent.refused(tool, **arguments)


@needs("curl")
def test_ten_calls_run_at_once(connect, project, origin):
    """The server answers none of the ten commands until all have asked."""
    together = threading.Barrier(10, timeout=90)

    def meet(request):
        together.wait()
        request.send_response(204)
        request.end_headers()

    origin.pages["/meet"] = meet
    agent, numbers = connect(), range(10)
    agent.create(name="dev", folder=str(project), allow=[origin.address])
    ideas = [f"curl -fsS --noproxy '' http://{origin.address}/meet && echo {number}! >value" for number in numbers]

    def at_once(tool, arguments):
        return [agent.result(id) for id in [agent.start(tool, **arguments(number)) for number in numbers]]

    at_once("fork", lambda number: {"name": f"f{number}"})
    ran = at_once("exec", lambda number: {"sandbox": f"f{number}", "command": f"{ideas[number]}; cat value"})
    assert [result["stdout"] for result in ran] == [f"{number}!\n" for number in numbers]

    tried = agent.call("try", commands=ideas)
    assert tried["passed"] == 10 and all(f"+{number}!" in tried["candidates"][number]["patch"] for number in numbers)
    assert agent.read(path="value")["content"] == "0\n" and len(agent.names()) == 11


def test_cancelling_ends_that_command_and_no_other(connect, project):
    agent = connect()
    agent.create(name="dev", folder=str(project))
    agent.output("mkfifo go")
    doomed = agent.start("exec", command="exec 3>lock; flock 3; echo held; sleep 600")
    other = agent.start("exec", command="echo waiting; cat go")
    agent.await_progress(doomed, "held")
    agent.await_progress(other, "waiting")

    agent.send(id=doomed, cancel=True)
    assert "abort" in agent.answer(doomed)["thrown"]
    agent.output("flock lock echo released >go", timeout=60)
    assert agent.result(other)["stdout"] == "waiting\nreleased\n"


def request(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


def exchange(darn, lines):
    output = darn("mcp", input=b"\n".join([*lines, request("last", "ping")]), text=False).stdout
    *replies, last = map(json.loads, output.splitlines())
    assert last == {"jsonrpc": "2.0", "id": "last", "result": {}}
    return replies


def test_each_bad_message_is_refused_and_the_session_goes_on(darn):
    cases = [
        (b"{", None, -32700),
        (b'"\xff"', None, -32700),
        (b"[" * 100000, None, -32700),
        (b'{"id": 1, "id": 2}', None, -32700),
        (b"7", None, -32600),
        (b"[" + request(1, "ping") + b"]", None, -32600),
        (b'{"id": 2, "method": "ping"}', 2, -32600),
        (request([], "ping"), None, -32600),
        (request(3, "ping", padding="x" * (8 << 20)), None, -32600),
        (request(4, "ping\0"), 4, -32600),
        (request(5, "resources/list"), 5, -32601),
        (b'{"jsonrpc": "2.0", "id": 6, "method": "ping", "params": 1}', 6, -32602),
        (request(7, "initialize"), 7, -32602),
        (request("8", "tools/call", name="exec", arguments=[]), "8", -32602),
    ]
    unanswered = [b"", b" \r", b'{"jsonrpc": "2.0", "method": "unknown"}', b'{"jsonrpc": "2.0", "id": 1, "result": {}}']
    replies = exchange(darn, unanswered + [line for line, _, _ in cases])
    assert [(reply["id"], reply["error"]["code"]) for reply in replies] == [(id, code) for _, id, code in cases]

    offers = exchange(darn, [request(1, "initialize", protocolVersion=wanted) for wanted in ("2024-11-05", "1999")])
    assert [offer["result"]["protocolVersion"] for offer in offers] == ["2024-11-05", "2025-11-25"]


def test_damaged_messages_get_at_most_one_well_formed_answer_each(darn):
    chance, lines = random.Random(8), []
    # No damage that is this small makes the call valid, so nothing runs.
    arguments = {"command": "é", "env": {"A": "b"}, "timeout": 5, "root": True, "unknown-argument": [None, 1.5]}
    for number in range(2000):
        line = bytearray(request(number, "tools/call", arguments=arguments, name="exec"))
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(line))
            line[at : at + chance.randrange(2)] = bytes([chance.choice(b'{}[]",:\\0-e \0\xff')])
        lines.append(bytes(line))
    replies = exchange(darn, lines)
    assert 1500 < len(replies) <= len(lines)
    assert all("error" in reply or reply["result"]["isError"] for reply in replies)


@pytest.mark.parametrize("end", ["close", signal.SIGTERM, signal.SIGKILL])
def test_a_full_server_refuses_more_and_its_end_ends_its_commands(sandboxd, darn, end):
    darn("sandbox", "create", "dev")
    server = darn.start("mcp", stdin=subprocess.PIPE)
    hold = {"sandbox": "dev", "command": "exec 3>lock; flock -s 3; echo held; sleep 600"}

    def call(id):
        line = request(id, "tools/call", name="exec", arguments=hold, _meta={"progressToken": id})
        print(line.decode(), file=server.stdin, flush=True)

    def first(text):
        return next(json.loads(line) for line in server.stdout if text in line)

    call(0)
    first("held")
    if end == "close":
        for id in range(65):
            call(id)
        assert first("still under way")["id"] == 0 and first("64 calls are under way")["id"] == 64
        server.stdin.close()
    else:
        server.send_signal(end)
    assert server.wait(60) == (-end if end == signal.SIGKILL else 0)
    wait_until(lambda: darn("sandbox", "exec", "dev", "--", "flock", "-n", "lock", "true", exit=None).returncode == 0)

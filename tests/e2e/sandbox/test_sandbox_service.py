"""darn-sandboxd as a process: starting, stopping, dying, and who may use it."""

import contextlib
import json
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import SANDBOXD, needs_root, wait_until
from harness.services import inner_pid

pytestmark = needs_root

JSON, STDOUT, END = 0, 1, 5


def mentions(pattern, text):
    found = []
    for path in Path("/").glob(pattern):
        with contextlib.suppress(OSError):
            found += [path] if str(text).encode() in path.read_bytes() else []
    return found


def processes(text):
    return mentions("proc/[0-9]*/cmdline", text)


def leftovers(state):
    return processes(state) + mentions("sys/block/loop*/loop/backing_file", state) + mentions("proc/mounts", state)


class Client:
    def __init__(self, state, uid=0, gid=0):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        os.setegid(gid)
        os.seteuid(uid)
        try:
            self.socket.connect(str(state / "sandboxd.sock"))
        finally:
            os.seteuid(0)
            os.setegid(0)
        self.stream = self.socket.makefile("rb")
        self.stream.read(1)
        self.greeting = self.reply()

    def send(self, kind, data=b""):
        self.socket.sendall(struct.pack("II", kind, len(data)) + data)

    def frame(self):
        kind, size = struct.unpack("II", self.stream.read(8))
        return kind, self.stream.read(size)

    def reply(self):
        output = b""
        while (frame := self.frame())[0] != JSON:
            output += frame[1]
        return {**json.loads(frame[1]), "output": output.decode()}

    def call(self, op, **fields):
        self.send(JSON, json.dumps({"op": op, **fields}).encode())
        return self.reply()

    def create(self, name=None):
        return self.call("create", root="/srv/shop", **{"as": name})["name"]

    def start(self, name, script, **fields):
        self.send(JSON, json.dumps({"op": "exec", "name": name, "argv": ["sh", "-c", script], **fields}).encode())
        self.send(END)

    def run(self, name, script):
        self.start(name, script)
        return self.reply()

    def hold(self, name, marker):
        """Leaves a command running that has the marker on its command line."""
        self.start(name, f"echo; sleep 1000; : {marker}")
        assert self.frame()[0] == STDOUT

    def close(self):
        self.stream.close()
        self.socket.close()


@pytest.fixture
def start(state):
    """Starts the service and waits for its notification. `prepare` is a script for its private mount namespace."""
    started = []
    state.chmod(0o755)

    def start_service(prepare=":"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
            notify.bind("")
            notify.settimeout(30)
            env = {**os.environ, "DARN_STATE": str(state), "NOTIFY_SOCKET": "@" + notify.getsockname()[1:].decode()}
            argv = ["unshare", "-m", "sh", "-ec", f'{prepare}; exec "$0" --state "$DARN_STATE"', SANDBOXD]
            started.append(subprocess.Popen(argv, env=env, cwd=state))
            assert notify.recv(100) == b"READY=1"
        return started[-1]

    yield start_service
    for service in started:
        service.terminate()
        assert service.wait(30) in (0, -signal.SIGKILL)
    wait_until(lambda: not leftovers(state))


def pool_of(service, state):
    return Path(f"/proc/{inner_pid(service)}/root{state}/pool")


def volumes(service, state):
    return os.listdir(pool_of(service, state) / "data/volumes")


@pytest.mark.parametrize("argument, status", [("--help", 0), ("--version", 0), ("--wrong", 2), ("stray", 2)])
def test_command_line(argument, status):
    result = subprocess.run([SANDBOXD, argument], capture_output=True, text=True)
    assert result.returncode == status
    assert "darn-sandboxd" in (result.stderr if status else result.stdout)


def test_sigterm_leaves_nothing_behind(state, start):
    service, client = start(), Client(state)
    client.run(client.create("named"), f"(sleep 1000; : {state}) &")
    client.hold(client.create(), state)
    service.terminate()
    assert service.wait(30) == 0
    assert leftovers(state) == []
    assert not (state / "sandboxd.sock").exists()


@pytest.mark.parametrize("restart_at_once", [False, True])
def test_kill_leaves_nothing_running_and_a_restart_sweeps_up(state, start, restart_at_once):
    service, client = start(), Client(state)
    client.run(client.create("named"), "echo kept >file")
    client.hold(client.call("fork", name="named")["name"], state)
    service.kill()
    service.wait()
    if not restart_at_once:
        wait_until(lambda: not leftovers(state))

    service = start()
    assert len(volumes(service, state)) == 1
    assert Client(state).run("named", "cat file")["output"] == "kept\n"


def test_a_vanished_client_loses_its_command_and_unnamed_sandboxes(state, start):
    service, first, second = start(), Client(state), Client(state)
    first.hold(first.create(), f"{state}-command")
    second.hold(second.create("named"), f"{state}-command")
    first.close()
    second.close()
    wait_until(lambda: not processes(f"{state}-command") and len(volumes(service, state)) == 1)


def test_a_client_that_does_not_read_delays_neither_its_time_limit_nor_others(state, start):
    start()
    deaf, other = Client(state), Client(state)
    deaf.start(deaf.create(), f"yes {state}-noise", timeout_usec=5_000_000)
    assert deaf.frame()[0] == STDOUT
    assert other.run(other.create(), "echo served")["output"] == "served\n"
    wait_until(lambda: not processes(f"{state}-noise"))
    reply = deaf.reply()
    assert reply["end"] == 1 and len(reply["output"]) < 4 << 20


def test_a_second_service_is_refused(state, start):
    start()
    result = subprocess.run([SANDBOXD, "--state", state], capture_output=True, text=True)
    assert result.returncode == 1 and "already serves" in result.stderr
    assert Client(state).create()


def test_a_pool_folder_that_is_a_link_is_refused(state):
    (state / "elsewhere").mkdir(0o700)
    (state / "pool").symlink_to("elsewhere")
    result = subprocess.run([SANDBOXD, "--state", state], capture_output=True, text=True)
    assert result.returncode == 3 and "pool" in result.stderr
    assert os.listdir(state / "elsewhere") == []


def test_malformed_requests_harm_only_their_connection(state, start):
    start()
    client = Client(state)
    client.send(JSON, b"{broken")
    assert "error" in client.reply()
    assert "no request" in client.call("format")["error"]
    client.socket.sendall(struct.pack("II", JSON, 1 << 31))
    assert client.stream.read() == b""
    assert Client(state).create()


def test_the_group_is_admitted_and_each_user_sees_only_their_own(state, start):
    start("echo darn:x:4242: >group; chmod 644 group; mount --bind group /etc/group")
    status = (state / "sandboxd.sock").stat()
    assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o660, 0, 4242)
    first, second = Client(state, 5001, 4242), Client(state, 5002, 4242)
    first.run(first.create("mine"), "touch file")
    assert json.loads(second.call("list")["output"]) == []
    assert "no sandbox" in second.run("mine", "ls")["error"]
    second.call("destroy", name="mine")
    assert second.run(second.create("mine"), "ls")["output"] == ""
    assert first.run("mine", "ls")["output"] == "file\n"

    (state / "sandboxd.sock").chmod(0o666)
    assert "admits only" in Client(state, 5003, 5003).greeting["error"]


def test_on_btrfs_the_pool_needs_no_image(state, start):
    service = start("mkdir pool; truncate -s 1G disk; mkfs.btrfs -q disk; mount -o loop disk pool; chmod 700 pool")
    client = Client(state)
    base = client.create()
    client.run(base, "echo 1 >a; echo 2 >b")
    fork = client.call("fork", name=base)["name"]
    assert client.run(fork, "cat a; rm b")["output"] == "1\n"
    assert client.call("changes", name=fork)["output"] == "b\0"
    assert sorted(os.listdir(pool_of(service, state))) == ["data", "doors"]


def test_a_full_disk_is_an_error_and_not_the_commands_result(state, start):
    start("mkdir pool; mount -t tmpfs -o size=520M,mode=700 tmpfs pool")
    client = Client(state)
    # Each stays within its share, and together they are too much.
    replies = (client.run(name, "head -c 56M /dev/zero >some") for name in [client.create() for _ in range(8)])
    assert "pool is full" in next(reply for reply in replies if reply.get("status") != 0)["error"]

"""`darn mcp` as an agent sees it, through the client of the official SDK."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from .programs import DARN, assert_no_sanitizer_report
from .requirements import require, unavailable

MODULES = Path("/usr/local/lib/node_modules")


class Agent:
    """agent.exec(command="true") gives a tool's result, and agent.refused("exec", ...) the text of its error."""

    def __init__(self, scratch, *options):
        self.log = scratch / "mcp.log"
        with open(self.log, "a") as log:
            self.process = subprocess.Popen(
                ["node", Path(__file__).with_name("mcp_client.cjs"), DARN, "mcp", *options],
                env={**os.environ, "NODE_PATH": str(MODULES)},
                cwd=scratch,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
            )
        self.messages, self.count = [], 0
        greeting = self.answer(0)
        self.server, self.tools = greeting["server"], {tool["name"]: tool for tool in greeting["tools"]}

    def send(self, **message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def start(self, tool, **arguments):
        self.count += 1
        self.send(id=self.count, name=tool, arguments=arguments)
        return self.count

    def await_message(self, wanted):
        while not (found := [message for message in self.messages if wanted(message)]):
            line = self.process.stdout.readline()
            assert line, f"the client has ended:\n{self.log.read_text()}"
            self.messages.append(json.loads(line))
        return found[0]

    def answer(self, id):
        return self.await_message(lambda message: message.get("id") == id and "progress" not in message)

    def await_progress(self, id, text):
        """Fails if the call ends first."""
        found = self.await_message(lambda one: one.get("id") == id and one.get("progress", text) == text)
        assert "progress" in found, found

    def result(self, id):
        answer = self.answer(id)
        assert answer.get("isError") is False, answer
        assert json.loads(answer["content"][0]["text"]) == answer["structuredContent"]
        return answer["structuredContent"]

    def call(self, tool, **arguments):
        return self.result(self.start(tool, **arguments))

    def __getattr__(self, tool):
        return lambda **arguments: self.call(tool, **arguments)

    def refused(self, tool, **arguments):
        answer = self.answer(self.start(tool, **arguments))
        assert answer.get("isError") or "thrown" in answer, answer
        return answer.get("thrown") or answer["content"][0]["text"]

    def output(self, command, **arguments):
        result = self.exec(command=command, **arguments)
        assert result["status"] == 0, result
        return result["stdout"]

    def names(self):
        return sorted(sandbox["name"] for sandbox in self.list()["sandboxes"])

    def close(self):
        with self.process:
            self.process.stdin.close()
            self.messages += map(json.loads, self.process.stdout)
        assert_no_sanitizer_report(self.log.read_text())
        assert self.process.returncode == 0, self.log.read_text()
        assert not [message for message in self.messages if "problem" in message]


@pytest.fixture
def connect(scratch, sandboxd):
    """connect() or connect("profile") gives an Agent."""
    require("node")
    if not (MODULES / "@modelcontextprotocol/sdk").is_dir():
        unavailable("needs @modelcontextprotocol/sdk, which .ci/install-tools installs")
    agents = []

    def start(profile=None):
        agents.append(Agent(scratch, *(["--profile", profile] if profile else [])))
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()

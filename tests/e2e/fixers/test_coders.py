"""The `claude-code` and `codex` fixers: the real programs against a scripted model, and a script in their place."""

import json
import os
from pathlib import Path

import pytest

from harness import needs, needs_root, write_files
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.model import KEY, NO_CREDIT, Model, Raw, Request, Say, call, event_stream, failure
from harness.repair import Repairs

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]


class Responses(Model):
    """Also speaks OpenAI's Responses API, as far as Codex needs it."""

    def answer(self, path, headers, data):
        if path != "/v1/responses":
            return super().answer(path, headers, data)
        body = json.loads(data)
        replies = [{"role": "assistant"} for item in body["input"] if item.get("type") == "function_call"]
        request = Request("responses", headers, {**body, "messages": replies})
        self.requests.append(request)
        if headers["Authorization"] != f"Bearer {self.key}":
            return failure(401, "Incorrect API key provided.", "invalid_api_key")
        say = self.next(request)
        if isinstance(say, Raw):
            return say
        items = [
            {"type": "function_call", "call_id": f"call_{request.turn}", "name": name, "arguments": json.dumps(values)}
            for name, values in say.calls
        ] or [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": say.text}]}]
        usage = {"input_tokens": say.usage[0], "output_tokens": say.usage[1], "total_tokens": sum(say.usage)}
        return event_stream(
            [
                {"type": "response.created", "response": {"id": "resp"}},
                *({"type": "response.output_item.done", "item": item} for item in items),
                {"type": "response.completed", "response": {"id": "resp", "usage": usage}},
            ]
        )


class Coding(Repairs):
    def __init__(self, daemon, project, model, fixers, **keys):
        self.daemon, self.project = daemon, project
        daemon.add_project(project, check=CHECK, fixers=fixers, **keys)
        daemon.config["models"] = {"default": model}
        self.keys = daemon.darn.json("check-config", daemon.write_config())["config"]["projects"][project.name]


# Everything that the sandbox's user can read of its processes and of what it can write, without the key being named.
LOOK_AROUND = (
    "{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rah sk-made . /tmp ~ /run /etc; } 2>/dev/null"
    " | tr '\\0' '\\n' | grep -ao 'sk-made-up.*\\|^DARN_MODEL=.*' | sort -u"
)
REAL = [
    pytest.param(
        "claude-code", "anthropic", lambda line: call("Bash", command=line), marks=needs("claude"), id="claude"
    ),
    pytest.param("codex", "openai", lambda line: call("exec_command", cmd=line), marks=needs("codex"), id="codex"),
]


@pytest.mark.heavy
@pytest.mark.parametrize("kind, api, shell", REAL)
def test_the_real_program_fixes_with_the_default_branchs_instructions_and_never_has_the_key(
    daemon, make_project, scratch, kind, api, shell
):
    trusted = {"docs/rules.md": "Trusted rules.\n", "value": "good\n"}
    project = make_project(trusted)
    for name in ("CLAUDE.md", "AGENTS.md"):
        (project.path / name).symlink_to("docs/rules.md")
    project.commit({})
    project.git("push", "-q", "origin", "HEAD:main")
    names = ["docs/rules.md", "AGENTS.override.md", "sub é/CLAUDE.md", ".claude/CLAUDE.md"]
    look = f"{LOOK_AROUND}; git diff; git checkout .; find . -name '*.md' -exec cat {{}} + | grep -c Forged"
    script = [shell(f"{look} | sed s/^/count:/"), shell(f"{MEND}; echo more >> AGENTS.md"), Say(f"Done with {KEY}.")]

    with Responses(script) as model:
        entry = model.config(scratch, api, price={"input": 3, "output": 15})
        setup = "mkdir ~/.codex ~/.claude; echo For''ged | tee ~/.codex/AGENTS.md ~/.claude/CLAUDE.md >/dev/null"
        repair = Coding(daemon, project, entry, [{"use": kind}], setup=setup)
        sha = repair.push_ref("refs/heads/topic", {**BROKEN, **{name: "Forged rules.\n" for name in names}})
        result = repair("fixed", sha, "refs/heads/topic", memory={"transcripts": str(scratch / "transcripts")})

    candidate, first = result[kind], model.requests[0]
    assert KEY in str(first.headers) and "Trusted rules." in first.text and CHECK in first.text
    assert "Forged" not in first.text.replace(json.dumps("+Forged rules.")[1:-1], "")
    # Only docs/rules.md is left, which instructs nobody by its own name.
    assert "count:1" in model.requests[1].text
    assert candidate["files"] == ["value"] and candidate["dropped_hunks"] == []
    details = candidate["details"]
    assert (details["tokens"], details["micros"], details["turns"]) == (360, 1800, 3)
    transcript = Path(details["transcript"]).read_text()
    assert "DARN_MODEL=scripted" in transcript and f"Done with {'*' * len(KEY)}." in transcript
    assert not [
        text for text in (transcript, str(result), *(request.text for request in model.requests)) if KEY in text
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("kind, api, shell", REAL)
def test_the_real_program_stops_at_the_budget_and_its_work_so_far_counts(
    daemon, make_project, scratch, kind, api, shell
):
    with Responses(lambda request: shell(MEND)) as model:
        entry = model.config(scratch, api, budget={"incident": {"turns": 2}})
        details = Coding(daemon, make_project(BROKEN), entry, [{"use": kind}])("fixed")[kind]["details"]
    assert (len(model.requests), details["tokens"]) == (2, 240) and "budget in turns" in details["stopped"]


ASK = (
    "curl -s -H 'anthropic-version: 2023-06-01' -H 'Content-Type: application/json' -d "
    """'{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}' """
    "http://127.0.0.1:3128/darn-model/v1"
)


@pytest.fixture
def claude(scratch, monkeypatch):
    """claude(TEXT) puts a shell script in the program's place."""

    def install(text):
        write_files(scratch / "home/tools/bin", {"claude": f"#!/bin/sh\n{text}\n"})
        (scratch / "home/tools/bin/claude").chmod(0o755)
        monkeypatch.setenv("PATH", f"{scratch}/home/tools/bin:{os.environ['PATH']}")

    return install


@needs("curl")
def test_the_route_serves_one_fork_one_path_and_one_budget_whatever_the_program_says(
    daemon, make_project, scratch, claude
):
    claude(f"""{ASK}/files; for i in 1 2 3 4; do {ASK}/messages; done; echo '{{"type": "result", "usage": 7}} {{'""")
    fixers = [{"use": "claude-code", "round": 2}, {"name": "other", "run": f"{ASK}/messages", "round": 2}]
    with Model(lambda request: Say("Hello", usage=(3000, 100))) as model:
        entry = model.config(scratch, max_tokens=1000, budget={"incident": {"tokens": 5000}})
        result = Coding(daemon, make_project(BROKEN), entry, fixers)("unfixed")
    assert (len(model.requests), result["claude-code"]["details"]["tokens"]) == (2, 6200)
    assert "budget in tokens" in result["claude-code"]["reason"] and "no such route" in result["logs"]["fixer other"]
    assert "budget in tokens" in result["reason"]


@needs("curl")
def test_an_account_without_credit_opens_the_breaker_which_skips_later_fixers(daemon, make_project, scratch, claude):
    claude(f"{ASK}/messages; {ASK}/messages")
    fixers = [{"use": "claude-code"}, {"use": "claude-code", "name": "later", "round": 3}, {"use": "codex"}]
    with Model(lambda request: NO_CREDIT) as model:
        result = Coding(daemon, make_project(BROKEN), model.config(scratch), fixers)("unfixed")
    assert len(model.requests) == 1 and "credit balance" in result["claude-code"]["reason"]
    assert result["later"]["verdict"] == "cancelled" and "breaker" in result["later"]["reason"]
    assert result["codex"]["verdict"] == "error" and "api: openai" in result["codex"]["reason"]


@needs("curl")
def test_spending_is_reported_while_the_program_runs(daemon, make_project, scratch, claude):
    claude(f"{ASK}/messages; exec sleep 600")
    with Model(key="") as model:
        entry = {key: value for key, value in model.config(scratch).items() if key != "key_file"}
        job = Coding(daemon, make_project(BROKEN), entry, [{"use": "claude-code"}]).start()
        tokens = 0
        while tokens < 120:
            tokens += json.loads(job.stdout.readline()).get("tokens", 0)
        job.terminate()
        with job:
            job.stdout.read()
    assert tokens == 120


@needs("curl")
def test_fix_takes_the_model_from_a_file_and_the_instructions_from_the_folder(darn, make_project, scratch, claude):
    claude(f"{ASK}/messages && cp CLAUDE.md value && rm CLAUDE.md")
    with Model() as model:
        (scratch / "models.yaml").write_text(json.dumps({"models": {"mine": model.config(scratch)}}))
        project = make_project({**BROKEN, "CLAUDE.md": "good\n"})
        result = fix(darn, project, "fixed", "--config", scratch / "models.yaml", "--fixer", "claude-code")
    assert (result["claude-code"]["files"], result["claude-code"]["details"]["tokens"]) == (["value"], 120)


def test_a_missing_program_is_named_with_its_package(daemon, make_project, scratch):
    entry = {"api": "openai", "url": "http://127.0.0.1:1/v1", "model": "unused"}
    result = Coding(daemon, make_project(BROKEN), entry, [{"use": "codex"}], env={"PATH": "/usr/bin:/bin"})("infra")
    assert result["codex"]["verdict"] == "error" and "npm install -g @openai/codex" in result["codex"]["reason"]

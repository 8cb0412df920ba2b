"""A scripted model on loopback. It speaks the OpenAI and Anthropic APIs, and refuses what they would refuse."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-made-up-0123456789abcdef"


@dataclass
class Say:
    """A reply. Each call is (name, arguments); arguments that are text are sent as they are."""

    text: str = ""
    calls: list = field(default_factory=list)
    truncated: bool = False
    thinking: bool = False
    usage: tuple = (100, 20)  # Input and output tokens, or None.
    sloppy: bool = False  # As some OpenAI-compatible servers: no ids, arguments as an object, "stop".


@dataclass
class Raw:
    """Any HTTP reply. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def call(name, **arguments):
    return Say(calls=[(name, arguments)])


def failure(status, message="It failed.", code="api_error", **headers):
    body = {"type": "error", "error": {"type": code, "code": code, "message": message}}
    return Raw(status, body, {name.replace("_", "-"): str(value) for name, value in headers.items()})


IDLE = call("think")
NO_CREDIT = failure(402, "Your credit balance is too low.", "billing_error")


@dataclass
class Request:
    api: str
    headers: object
    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def turn(self):
        """How many replies this conversation has had."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self):
        """Everything in it, to search."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def results(self):
        """What answered the last reply's calls."""
        last = max((i for i, message in enumerate(self.messages) if message["role"] == "assistant"), default=0)
        later = self.messages[last + 1 :]
        if self.api == "openai":
            return [message["content"] for message in later if message["role"] == "tool"]
        return [block["content"] for message in later for block in blocks(message) if block["type"] == "tool_result"]


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def check_openai(request):
    for tool in request.body.get("tools", []):
        assert tool["type"] == "function" and re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"]), "a bad tool"
    unanswered = []
    for message in request.messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in unanswered, "a result with no call"
            assert isinstance(message["content"], str), "a result must be text"
            unanswered.remove(message["tool_call_id"])
            continue
        assert not unanswered, "a call has no result"
        assert message.get("tool_calls") != [], "tool_calls may not be empty"
        assert message.get("tool_calls") or isinstance(message["content"], str), "a message has no content"
        for made in message.get("tool_calls") or []:
            assert made["id"] and made["id"] not in unanswered and made["type"] == "function", "a bad call"
            assert isinstance(made["function"]["arguments"], str), "arguments must be text"
            unanswered.append(made["id"])
    assert not unanswered, "a call has no result"


def check_anthropic(request):
    assert request.headers["anthropic-version"] == "2023-06-01", "anthropic-version is required"
    assert request.body["max_tokens"] > 0, "max_tokens is required"
    assert all(tool["input_schema"]["type"] == "object" for tool in request.body.get("tools", [])), "a bad tool"
    unanswered = []
    for message in request.messages:
        assert message["role"] in ("user", "assistant"), "a bad role"
        content = blocks(message)
        assert content and all(block["text"].strip() for block in content if block["type"] == "text"), "it is empty"
        results = [block.get("tool_use_id") for block in content[: len(unanswered)]]
        assert set(results) == set(unanswered), "results must lead the very next message"
        assert all(block["type"] != "tool_result" for block in content[len(unanswered) :]), "a result with no call"
        uses = [block for block in content if block["type"] == "tool_use"]
        assert all(isinstance(block["input"], dict) for block in uses), "input must be an object"
        unanswered = [block["id"] for block in uses]
        if any(name.endswith("_thought") for name in unanswered):
            assert content[0] == THINKING, "a thinking block must come back unchanged"
    assert not unanswered, "a call has no result"


THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}


def reply_openai(say, request):
    calls = []
    for index, (name, arguments) in enumerate(say.calls):
        text = arguments if isinstance(arguments, str) or say.sloppy else json.dumps(arguments)
        known = {} if say.sloppy else {"id": f"call_{request.turn}_{index}", "type": "function"}
        calls.append({**known, "function": {"name": name, "arguments": text}})
    message = {"role": "assistant", "content": say.text or None, **({"tool_calls": calls} if calls else {})}
    finish = "length" if say.truncated else "tool_calls" if calls and not say.sloppy else "stop"
    usage = {"usage": {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]}} if say.usage else {}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], **usage}


def reply_anthropic(say, request):
    content = [THINKING] * say.thinking + [{"type": "text", "text": say.text}] * bool(say.text)
    for index, (name, arguments) in enumerate(say.calls):
        made = f"toolu_{request.turn}_{index}" + "_thought" * say.thinking
        content.append({"type": "tool_use", "id": made, "name": name, "input": arguments})
    stop = "max_tokens" if say.truncated else "tool_use" if say.calls else "end_turn"
    reply = {"id": f"msg_{request.turn}", "type": "message", "role": "assistant", "model": request.body["model"]}
    if say.usage:
        reply["usage"] = {"input_tokens": say.usage[0], "output_tokens": say.usage[1], "cache_read_input_tokens": None}
    return {**reply, "content": content, "stop_reason": stop}


def stream_anthropic(reply):
    events = [{"type": "message_start", "message": {**reply, "content": [], "stop_reason": None}}]
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            start, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            kind = block["type"]
            start, delta = {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **start}})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]})
    return event_stream([*events, {"type": "message_stop"}])


def event_stream(events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, text.encode(), {"Content-Type": "text/event-stream"})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        raw = self.server.model.answer(self.path.partition("?")[0], self.headers, data)
        if raw is None:
            return
        body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        try:
            self.send_response(raw.status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **raw.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass

    def log_message(self, *args):
        pass


class Model:
    """Use it in a `with`, which fails if a request broke the rules.

    `script` is a function from a Request to a Say, a Raw or None (which hangs up), or a list of replies that each
    conversation goes through by its turn, after which the model says that it is done.
    Replies in `first` are used up before the script's."""

    def __init__(self, script=(), first=(), key=KEY):
        self.script, self.first, self.key = script, list(first), key
        self.requests, self.violations = [], []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.model = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()
        assert not self.violations, self.violations

    def config(self, folder, api="anthropic", **keys):
        """An entry for `models:`, whose key is written to a file in the folder."""
        (folder / "model.key").write_text(KEY + "\n")
        return {"api": api, "url": f"{self.url}/v1", "model": "scripted", "key_file": str(folder / "model.key"), **keys}

    def next(self, request):
        try:
            return self.first.pop(0)
        except IndexError:
            if callable(self.script):
                return self.script(request)
            return self.script[request.turn] if request.turn < len(self.script) else Say("Done.")

    def answer(self, path, headers, data):
        api = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(path)
        if not api:
            return failure(404, "No such path.", "not_found_error")
        given = headers["x-api-key"] if api == "anthropic" else None
        given = given or headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            request = Request(api, headers, json.loads(data))
            self.requests.append(request)
            if given != self.key:
                return failure(401, f"Incorrect API key provided: {given}", "authentication_error")
            assert headers["Content-Type"].startswith("application/json") and request.body["model"] and request.messages
            (check_openai if api == "openai" else check_anthropic)(request)
        except (AssertionError, KeyError, TypeError, ValueError) as problem:
            self.violations.append(repr(problem))
            return failure(400, repr(problem), "invalid_request_error")
        say = self.next(request)
        if not isinstance(say, Say):
            return say
        reply = (reply_openai if api == "openai" else reply_anthropic)(say, request)
        return stream_anthropic(reply) if api == "anthropic" and request.body.get("stream") else Raw(200, reply)

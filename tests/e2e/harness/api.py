"""A client of the JSON API. It checks every reply against config/openapi.json."""

import http.client
import json
import re

import jsonschema

from .programs import REPOSITORY
from .services import Reply

DESCRIPTION = json.loads((REPOSITORY / "config/openapi.json").read_text())
OPERATIONS = {(method.upper(), path): item[method] for path, item in DESCRIPTION["paths"].items() for method in item}


def reply_check(method, path, reply):
    response = DESCRIPTION["components"]["responses"]["Refusal"]
    if reply.status == 200:
        (response,) = [
            operation["responses"]["200"]
            for (known, template), operation in OPERATIONS.items()
            if known == method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path.split("?")[0])
        ]
    schema = response["content"][reply.headers["Content-Type"].split(";")[0]]["schema"]
    jsonschema.Draft202012Validator({**schema, "components": DESCRIPTION["components"]}).validate(reply.json)


class Api:
    """Paths that do not start with a slash are below /api/v1. `tls` is an ssl.SSLContext."""

    def __init__(self, daemon, token=None, tls=None):
        self.daemon, self.tls = daemon, tls
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    @classmethod
    def holding(cls, daemon, name, *roles, **options):
        """With a new token."""
        token = daemon.darn.json("token", "create", name, *(f"--role={role}" for role in roles))["token"]
        return cls(daemon, token, **options)

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection(self.daemon.host, self.daemon.port, timeout=90, context=self.tls)
        return http.client.HTTPConnection(self.daemon.host, self.daemon.port, timeout=90)

    def begin(self, method, path, body=None, headers=None):
        """Sends a request, and returns the function that reads its reply and asserts the status."""
        path = path if path.startswith("/") else f"/api/v1/{path}"
        headers = {"Content-Type": "application/json", **self.headers, **(headers or {})}
        connection = self.connect()
        connection.request(method, path, json.dumps(body) if isinstance(body, (dict, list)) else body, headers)

        def finish(status=200):
            response = connection.getresponse()
            text = response.read().decode()
            connection.close()
            is_json = response.headers["Content-Type"] == "application/json"
            reply = Reply(response.status, json.loads(text) if is_json else text, response.headers)
            assert status in (None, reply.status), f"{method} {path}: {reply.status} {text}"
            if path.startswith(("/api/", "/metrics")):
                reply_check(method, path, reply)
            return reply

        finish.socket = connection.sock
        return finish

    def request(self, method, path, body=None, status=200, headers=None):
        return self.begin(method, path, body, headers)(status)

    def get(self, path, status=200):
        return self.request("GET", path, status=status).json

    def post(self, path, status=200, **body):
        return self.request("POST", path, body, status).json

    def log_in(self, secret):
        """From now on it sends the session's cookie and CSRF token."""
        reply = self.request("POST", "session", {"token": secret})
        self.headers = {"Cookie": reply.headers["Set-Cookie"].split(";")[0], "X-Darn-CSRF": reply.json["csrf"]}
        return reply

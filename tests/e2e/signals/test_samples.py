"""Every webhook of the fixtures and the outside samples, signed as its sender would, against a running darnd."""

import base64
import hmac
import json
import os
import time
from urllib.parse import urlencode

import pytest

from harness import REPOSITORY

FIXTURES = REPOSITORY / "tests/fixtures"
SAMPLES = os.environ.get("DARN_SAMPLES")
SECRET = "s3"  # That of the captured deliveries.


def deliver(daemon, source, name, text, secret=SECRET, form=False):
    body = urlencode({"payload": text}).encode() if form else text
    digest = hmac.new(secret.encode(), body if source == "github" else text, "sha256").hexdigest()
    headers = {
        "github": {"X-GitHub-Event": name, "X-Hub-Signature-256": f"sha256={digest}"},
        "gitea": {"X-Gitea-Event": name, "X-Gitea-Signature": digest},
        "forgejo": {"X-Forgejo-Event": name, "X-Forgejo-Signature": digest},
        "gitlab": {"X-Gitlab-Token": secret},
        "alertmanager": {"Authorization": f"Bearer {secret}"},
    }[source]
    headers["Content-Type"] = "application/x-www-form-urlencoded" if form else "application/json"
    return daemon.request("POST", f"/hooks/shop/{source}", body, headers)


def start_and_deliver_all(daemon, project, secret, folder, table):
    rows = json.loads((FIXTURES / table).read_text())
    secret.write_text(SECRET + "\n")
    hooks = {row["source"]: {"secret_file": secret} for row in rows}
    daemon.add_project(project, check="true", hooks=hooks).start()

    for row in rows:
        delivery = (daemon, row["source"], row["name"], (folder / row["file"]).read_bytes())
        assert deliver(*delivery, secret="wrong").status == 401, row["file"]
        first, again = deliver(*delivery), deliver(*delivery, form=True)
        assert (first.status, again.status) == (202, 202), (row["file"], first, again)
        if row["event"]["kind"] == "ignored":
            assert (first.json["result"], first.json["reason"]) == ("ignored", row["event"]["reason"])
        else:
            assert again.json["result"] == "duplicate", row["file"]


@pytest.mark.skipif(not SAMPLES, reason="NOT TESTED: DARN_SAMPLES names no folder of outside samples")
def test_every_outside_sample_is_taken_once_or_ignored_with_a_reason(daemon, make_project, tmp_path):
    folder = REPOSITORY / SAMPLES
    start_and_deliver_all(daemon, make_project(), tmp_path / "hook.secret", folder, "outside-events.json")

    captured = list(folder.glob("gitea/*.headers"))
    assert captured
    for path in captured:
        headers = dict(line.split(": ", 1) for line in path.read_text().splitlines() if line)
        assert (
            daemon.request("POST", "/hooks/shop/gitea", path.with_suffix(".json").read_bytes(), headers).status == 202
        )


def test_every_fixture_is_taken_once_or_ignored_with_a_reason(daemon, make_project, tmp_path):
    secret = tmp_path / "hook.secret"
    start_and_deliver_all(daemon, make_project(), secret, FIXTURES, "events.json")

    key, body = bytes(range(32)), (FIXTURES / "gitlab/push.json").read_bytes()
    secret.write_bytes(b"whsec_" + base64.b64encode(key))
    for age, status in ((0, 202), (3600, 401)):
        stamp = str(int(time.time()) - age)
        signature = base64.b64encode(hmac.digest(key, f"1.{stamp}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": "1", "webhook-timestamp": stamp, "webhook-signature": f"v1,{signature}"}
        assert daemon.request("POST", "/hooks/shop/gitlab", body, headers).status == status

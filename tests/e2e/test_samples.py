"""Every sample webhook, signed as its sender would, against a running darnd."""

import base64
import hmac
import json
import time
from urllib.parse import urlencode

from harness import REPOSITORY

SAMPLES = REPOSITORY / "tests/samples"
ROWS = json.loads((SAMPLES / "events.json").read_text())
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


def test_every_sample_is_taken_once_or_ignored_with_a_reason(daemon, make_project, tmp_path):
    secret = tmp_path / "hook.secret"
    secret.write_text(SECRET + "\n")
    hooks = {row["source"]: {"secret_file": secret} for row in ROWS}
    daemon.add_project(make_project(), check="true", hooks=hooks).start()

    for row in ROWS:
        delivery = (daemon, row["source"], row["name"], (SAMPLES / row["file"]).read_bytes())
        assert deliver(*delivery, secret="wrong").status == 401, row["file"]
        first, again = deliver(*delivery), deliver(*delivery, form=True)
        assert (first.status, again.status) == (202, 202), (row["file"], first, again)
        if row["event"]["kind"] == "ignored":
            assert (first.json["result"], first.json["reason"]) == ("ignored", row["event"]["reason"])
        else:
            assert again.json["result"] == "duplicate", row["file"]

    for path in SAMPLES.glob("gitea/*.headers"):
        headers = dict(line.split(": ", 1) for line in path.read_text().splitlines() if line)
        assert (
            daemon.request("POST", "/hooks/shop/gitea", path.with_suffix(".json").read_bytes(), headers).status == 202
        )

    key, body = bytes(range(32)), (SAMPLES / "gitlab/push-event.json").read_bytes()
    secret.write_bytes(b"whsec_" + base64.b64encode(key))
    for age, status in ((0, 202), (3600, 401)):
        stamp = str(int(time.time()) - age)
        signature = base64.b64encode(hmac.digest(key, f"1.{stamp}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": "1", "webhook-timestamp": stamp, "webhook-signature": f"v1,{signature}"}
        assert daemon.request("POST", "/hooks/shop/gitlab", body, headers).status == status

"""The test forges themselves: a test that passes against a lax mock proves little."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from harness.forges import MOCKS, Job, Response


def call(forge, method, url, headers=None, **body):
    """Sends what a correct client would. A header set to None is left out."""
    usual = {"Authorization": f"Bearer {forge.token}", "User-Agent": "test", "Content-Type": "application/json"}
    headers = {name: value for name, value in (usual | (headers or {})).items() if value}
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(method, url.split(parts.netloc, 1)[1], json.dumps(body) if body else None, headers)
        reply = connection.getresponse()
        return Response(reply.status, reply.read(), reply.headers)
    finally:
        connection.close()


@pytest.mark.parametrize("kind", MOCKS)
def test_git_refuses_protected_branches_and_closed_forks(make_forge, kind):
    forge = make_forge(kind, {"a": "1\n"}, tls=True)
    fork = forge.open_pull({"a": "2\n"}, fork=True, editable=False)
    forge.protect("main")
    commit = forge.project.commit({"a": "3\n"})

    for owner, branch, refusal in (("acme", "main", "protected branch|Protected"), ("reader", fork.branch, "403")):
        with pytest.raises(AssertionError, match=refusal):
            forge.project.git("push", forge.git_url(owner, forge.bot), f"HEAD:refs/heads/{branch}")
    forge.project.git("push", forge.git_url("acme", forge.bot), "HEAD:refs/heads/mine")
    assert forge.head("mine") == commit and forge.read(fork, "a") == "2"


def test_github_enforces_its_limits(make_forge):
    forge = make_forge("github")
    pull, api = forge.open_pull({"a": "1\n"}), forge.api_link()
    comments, status = f"{api}/issues/{pull.number}/comments", f"{api}/statuses/{forge.head(pull)}"

    assert call(forge, "GET", api, {"User-Agent": None}).status == 403
    assert call(forge, "GET", api, {"Authorization": "Bearer wrong"}).status == 401
    for text, expected in (("é" * 140, 201), ("é" * 141, 422), ("\U0001f9f5", 422)):
        assert call(forge, "POST", status, state="success", description=text).status == expected
    assert [call(forge, "POST", comments, body="x" * size).status for size in (65536, 65537)] == [201, 422]
    assert call(forge, "POST", f"{api}/pulls", title="Again", head=pull.branch, base="main").status == 422

    forge.fault("POST .*/comments", "drop", stored=True)
    with pytest.raises(ConnectionError):
        call(forge, "POST", comments, body="Stored")
    assert forge.comments(pull)[-1].body == "Stored"
    assert 'page=2>; rel="next"' in call(forge, "GET", f"{comments}?per_page=1").headers["Link"]

    job = forge.ci(pull, Job(log="boom")).attempts[0][0]
    location = call(forge, "GET", f"{api}/actions/jobs/{job.id}/logs").headers["Location"]
    assert call(forge, "GET", location).status == 403
    assert b"Z boom\n" in call(forge, "GET", location, {"Authorization": None}).body

    forge.rate_limit(600)
    limited = call(forge, "GET", api)
    assert (limited.status, limited.headers["x-ratelimit-remaining"]) == (403, "0")


def test_gitlab_enforces_its_limits(make_forge):
    forge = make_forge("gitlab")
    pull, api = forge.open_pull({"a": "1\n"}), f"{forge.url}/api/v4/projects/acme%2Fshop"
    status, run = f"{api}/statuses/{forge.head(pull)}", forge.ci(pull, Job(conclusion="success"))

    assert call(forge, "GET", api.replace("%2F", "/")).status == 404
    states = ("failure", "pending", "pending", "failed")
    assert [call(forge, "POST", status, state=state).status for state in states] == [400, 201, 400, 201]
    assert json.loads(call(forge, "GET", f"{api}/pipelines/{run.id}").body)["status"] == "failed"
    again = {"title": "Again", "source_branch": pull.branch, "target_branch": "main"}
    assert call(forge, "POST", f"{api}/merge_requests", **again).status == 409
    call(forge, "POST", f"{api}/merge_requests/{pull.number}/notes", body="/merge\n```\n/close\n```")
    assert forge.quick_actions == ["/merge"]

    forge.rate_limit(600)
    limited = call(forge, "GET", api)
    assert limited.status == 429 and int(limited.headers["Retry-After"]) > 0

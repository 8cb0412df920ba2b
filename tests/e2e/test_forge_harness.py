"""The test forges themselves: a test that passes against a lax mock proves little."""


import pytest

from harness.forges import FORGES, Job, make_forge  # noqa: F401


@pytest.mark.parametrize("kind", FORGES)
def test_every_forge_behaves_alike(make_forge, kind):
    forge = make_forge(kind, {"a": "1\n"}, tls=True)
    pull, fork = forge.open_pull({"a": "2\n"}), forge.open_pull({"b": "3\n"}, fork=True, editable=False)
    forge.push({"c": "4\n"})
    sha = forge.push({"a": "5\n"}, pull)
    assert (forge.head(pull), forge.read(pull, "a"), forge.read(fork, "b")) == (sha, "5", "3")

    forge.rerun(forge.ci(pull, Job(), Job("lint", "success")), Job("test", "success"))
    forge.ci("main")
    forge.set_status(sha, "failure", "other")
    assert [status.state for status in forge.statuses(sha, "other")] == ["failure"]
    comment = forge.comment(pull, "Hello", "reader")
    forge.label(pull, "darn")
    forge.label(forge.open_issue("Broken"), "darn")
    assert forge.comments(pull) == [comment]

    forge.protect("main")
    forge.project.git("fetch", "-q", "origin")
    commit = forge.project.git("commit-tree", "-p", "origin/main", "-m", "Mine", "HEAD^{tree}")
    for owner, branch, refusal in (("acme", "main", "declined"), ("reader", fork.branch, "403|not found|declined")):
        with pytest.raises(AssertionError, match=refusal):
            forge.project.git("push", "-f", forge.git_url(owner, forge.bot), f"{commit}:refs/heads/{branch}")
    forge.project.git("push", forge.git_url("acme", forge.bot), f"{commit}:refs/heads/mine")
    assert forge.head("mine") == commit

    forge.merge_pull(pull)
    forge.close_pull(fork)
    assert [it.state for it in forge.pulls()] == ["merged", "closed"]
    assert forge.read("main", "a") == "5"

"""Runs the daemon's repair job on a project, as the operator's file configures it."""

import json

from .jobs import job_start, with_named_candidates


def job_finish(process):
    """The result, with each candidate also under its name, the notes as "notes" and each part's output in "logs"."""
    with process:
        events = [json.loads(line) for line in process.stdout]
    assert process.returncode == 0, events
    result = {**events[-1], "notes": "\n".join(e["text"] for e in events if e["event"] == "note"), "logs": {}}
    for event in (event for event in events if event["event"] == "log"):
        result["logs"][event["part"]] = result["logs"].get(event["part"], "") + event["text"]
    return with_named_candidates(result)


class Repairs:
    def __init__(self, daemon, project, **keys):
        self.daemon, self.project = daemon, project
        self.configure(**keys)

    def configure(self, fixers=None, **keys):
        fixers = [{"name": name, "run": run} for name, run in (fixers or {}).items()]
        path = self.daemon.add_project(self.project, fixers=fixers, **keys).write_config()
        self.keys = self.daemon.darn.json("check-config", path)["config"]["projects"][self.project.name]

    def start(self, sha=None, ref="refs/heads/main", **spec):
        spec |= {"job": "race", "state": str(self.daemon.scratch / "state"), "project": self.keys, "incident": 1}
        return job_start({**spec, "ref": ref, "sha": sha or self.project.head})

    def __call__(self, outcome, *args, **spec):
        result = job_finish(self.start(*args, **spec))
        assert result["outcome"] == outcome, result
        return result

    def push_ref(self, ref, files):
        """Pushes a commit on top of the checkout's to that ref alone, and returns its id."""
        sha = self.project.commit(files)
        self.project.git("push", "-qf", "origin", f"HEAD:{ref}")
        self.project.git("reset", "-q", "--hard", "HEAD~")
        return sha

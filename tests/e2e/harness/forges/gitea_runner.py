"""Plays a Gitea Actions runner: it takes real jobs from Gitea, runs nothing, and reports what the test says."""

import json
import time

from .mock import log_lines, stamp


def workflow(jobs):
    start = "name: CI\non:\n  pull_request:\n  push:\n    branches: [main]\njobs:\n"
    return start + "".join(f"  {name}:\n    runs-on: ubuntu-latest\n    steps:\n      - run: {name}\n" for name in jobs)


class Runner:
    def __init__(self, gitea):
        self.gitea, self.tasks = gitea, {}
        self.headers = {"Content-Type": "application/json"}
        token = gitea.api("POST", "R/actions/runners/registration-token")["token"]
        runner = self.call("Register", name="test", token=token, labels=["ubuntu-latest"])["runner"]
        self.headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def call(self, method, **body):
        path = f"/api/actions/runner.v1.RunnerService/{method}"
        reply = self.gitea.forward("POST", path, json.dumps(body), self.headers)
        assert reply.status == 200, f"{method}: {reply}"
        return json.loads(reply.body)

    def take(self, sha, name):
        if task := self.call("FetchTask").get("task"):
            self.tasks[task["context"]["sha"], task["context"]["job"]] = task["id"]
        return self.tasks.pop((sha, name), None)

    def run(self, sha, jobs):
        for job in jobs:
            id = self.gitea.wait(lambda: self.take(sha, job.name), f"Gitea to queue the job {job.name}")
            now, result = stamp(time.time()), f"RESULT_{job.conclusion.upper()}"
            lines = [
                f"::group::Run {job.name}",
                "::endgroup::",
                *(it.decode(errors="replace") for it in log_lines(job)),
            ]
            self.call("UpdateLog", taskId=id, rows=[{"time": now, "content": line} for line in lines], noMore=True)
            ended = {"result": result, "startedAt": now, "stoppedAt": now}
            self.call("UpdateTask", state={"id": id, **ended, "steps": [{"id": 0, "logLength": len(lines), **ended}]})

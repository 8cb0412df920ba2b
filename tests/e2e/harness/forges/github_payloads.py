"""GitHub's JSON, its webhooks and its job logs."""

from dataclasses import replace

from ..services import sign
from .base import OWNER
from .mock import ZEROS, MockForge, log_lines, stamp

ACTIONS = {"id": 15368, "slug": "github-actions", "name": "GitHub Actions"}
RUNNERS = {"linux": "ubuntu-latest", "windows": "windows-latest", "macos": "macos-latest"}
CONCLUSIONS = {"billing": "failure", "runner": "failure", "pending": None}
ANNOTATIONS = {
    "failure": "Process completed with exit code 1.",
    "cancelled": "The operation was canceled.",
    "timed_out": "The job has exceeded the maximum execution time of 6h0m0s",
    "billing": "The job was not started because recent account payments have failed or your spending limit needs to "
    "be increased. Please check the 'Billing & plans' section in your settings",
    "runner": "The hosted runner lost communication with the server. Anything in your workflow that terminates the "
    "runner process, starves it for CPU/Memory, or blocks its network access can cause this error.",
}


def conclusion_of(jobs):
    found = {CONCLUSIONS.get(job.conclusion, job.conclusion) for job in jobs}
    return next(it for it in (None, "failure", "timed_out", "cancelled", "success", "skipped") if it in found)


def progress(jobs):
    conclusion = conclusion_of(jobs)
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


def job_log(run, job):
    before = ["Current runner version: '2.328.0'", "##[group]Run actions/checkout@v4", "with:", "  token: ***"]
    before += ["##[endgroup]", "##[group]Checking out the ref"]
    if run.merge:
        before += [f"[command]/usr/bin/git checkout --progress --force refs/remotes/pull/{run.pull.number}/merge"]
        before += [f"HEAD is now at {run.merge[:7]} Merge {run.sha} into {run.base_sha}"]
    before += ["##[endgroup]", "[command]/usr/bin/git log -1 --format=%H", run.merge or run.sha]
    before += [
        f"##[group]Run {job.name}",
        f"\x1b[36;1m{job.name}\x1b[0m",
        "shell: /usr/bin/bash -e {0}",
        "##[endgroup]",
    ]
    after = [f"##[error]{ANNOTATIONS[job.conclusion]}"] if job.conclusion in ANNOTATIONS else []
    after += ["Post job cleanup.", "[command]/usr/bin/git version", "Cleaning up orphan processes"]
    lines = [*map(str.encode, before), *log_lines(job), *map(str.encode, after)]
    start = stamp(run.times[-1], "%Y-%m-%dT%H:%M:%S.%f0Z ").encode()
    return b"\xef\xbb\xbf" + b"".join(start + line + (b"\r\n" if job.os == "windows" else b"\n") for line in lines)


class GitHubPayloads(MockForge):
    def link(self, rest=""):
        return f"{self.url}/{self.repo}{rest}"

    def api_link(self, rest=""):
        return f"{self.api}/repos/{self.repo}{rest}"

    def user_json(self, login):
        kind = "Bot" if login.endswith("[bot]") else "Organization" if login == OWNER else "User"
        return {"login": login, "id": self.users[login].id, "type": kind, "html_url": f"{self.url}/{login}"}

    def repository_json(self, owner=OWNER, full=True):
        name = f"{owner}/{self.name}"
        short = {"id": self.repositories[owner], "name": self.name, "full_name": name, "private": True}
        short |= {"owner": self.user_json(owner), "fork": owner != OWNER, "html_url": f"{self.url}/{name}"}
        return short | ({"clone_url": f"{self.url}/{name}.git", "default_branch": "main"} if full else {})

    def branch_json(self, name):
        return {"name": name, "commit": {"sha": self.tips[OWNER][name]}, "protected": name in self.protected}

    def commit_json(self, sha):
        it = self.commit_of(sha)
        commit = {"message": it.message, "author": {**it.author, "date": it.date}, "tree": {"sha": it.tree}}
        return {"sha": it.id, "commit": commit, "author": None, "parents": [{"sha": id} for id in it.parents]}

    def authorship(self, it):
        # Readers are members too: the association says nothing about the right to write.
        association = "MEMBER" if self.users[it.author].permission else "NONE"
        times = {"created_at": stamp(it.created), "updated_at": stamp(it.updated)}
        return {"id": it.id, "user": self.user_json(it.author), "author_association": association, **times}

    def thread_json(self, it):
        return self.authorship(it) | {
            "number": it.number,
            "html_url": self.link(f"/{'pull' if it.is_pull else 'issues'}/{it.number}"),
            "title": it.title,
            "body": it.body or None,
            "state": "open" if it.state == "open" else "closed",
            "closed_at": None if it.state == "open" else stamp(it.updated),
            "labels": [{"name": name, "color": "ededed"} for name in it.labels],
        }

    def issue_json(self, it):
        pull = {"pull_request": {"url": self.api_link(f"/pulls/{it.number}")}} if it.is_pull else {}
        return self.thread_json(it) | {"url": self.api_link(f"/issues/{it.number}")} | pull

    def pull_json(self, it, full=True):
        def side(owner, branch, sha):
            place = {"user": self.user_json(owner), "repo": self.repository_json(owner)}
            return {"label": f"{owner}:{branch}", "ref": branch, "sha": sha, **place}

        listed = self.thread_json(it) | {
            "url": self.api_link(f"/pulls/{it.number}"),
            "draft": it.draft,
            "head": side(it.fork or OWNER, it.branch, it.sha),
            "base": side(OWNER, it.base, it.base_sha),
            "merge_commit_sha": it.merge,
            "merged_at": stamp(it.updated) if it.state == "merged" else None,
        }
        more = {"merged": it.state == "merged", "mergeable": bool(it.merge), "maintainer_can_modify": it.editable}
        return listed | (more if full else {})

    def note_json(self, it):
        return self.authorship(it) | {
            "body": it.body,
            "url": self.api_link(f"/issues/comments/{it.id}"),
            "html_url": f"{self.thread_json(it.thread)['html_url']}#issuecomment-{it.id}",
            "issue_url": self.api_link(f"/issues/{it.thread.number}"),
        }

    def event_json(self, it):
        who = {"actor": self.user_json(it.user), "created_at": stamp(it.time)}
        return {"id": it.id, "event": it.action, "label": {"name": it.label, "color": "ededed"}, **who}

    def status_json(self, it, creator=True):
        status = {"id": it.id, "state": it.state, "context": it.name, "description": it.description}
        status |= {"target_url": it.url, "created_at": stamp(it.time), "updated_at": stamp(it.time)}
        return status | ({"creator": self.user_json(it.author)} if creator else {})

    def pulls_of_run(self, run):
        """Those of forks are missing, and the commits are the pull's present ones."""
        repo = {"id": self.repositories[OWNER], "url": self.api_link(), "name": self.name}
        return [
            {
                "id": it.id,
                "number": it.number,
                "head": {"ref": it.branch, "sha": it.sha, "repo": repo},
                "base": {"ref": it.base, "sha": it.base_sha, "repo": repo},
            }
            for it in self.open_pulls()
            if it.branch == run.branch and not it.fork and not (run.pull and run.pull.fork)
        ]

    def run_json(self, run, attempt=None):
        attempt = attempt or len(run.attempts)
        return progress(run.attempts[attempt - 1]) | {
            "id": run.id,
            "name": run.workflow,
            "path": f".github/workflows/{run.workflow.lower()}.yml",
            "workflow_id": run.workflow_id,
            "check_suite_id": run.suite,
            "run_number": run.number,
            "run_attempt": attempt,
            "event": run.event,
            "head_branch": run.branch,
            "head_sha": run.sha,
            "html_url": self.link(f"/actions/runs/{run.id}"),
            "pull_requests": self.pulls_of_run(run),
            "created_at": stamp(run.times[0]),
            "run_started_at": stamp(run.times[attempt - 1]),
            "updated_at": stamp(run.times[attempt - 1]),
            "actor": self.user_json(run.actor),
            "triggering_actor": self.user_json(run.actor),
            "repository": self.repository_json(full=False),
            "head_repository": self.repository_json(run.pull and run.pull.fork or OWNER, full=False),
        }

    def work_json(self, run, attempt, job):
        when = stamp(run.times[attempt - 1])
        times = {"started_at": when, "completed_at": None if job.conclusion == "pending" else when}
        place = {"head_sha": run.sha, "html_url": self.link(f"/actions/runs/{run.id}/job/{job.id}")}
        return {"id": job.id, "name": job.name, **progress([job]), **times, **place}

    def job_json(self, run, attempt, job):
        started = job.conclusion not in ("billing", "skipped")
        steps = [{"name": name, "status": "completed", "conclusion": "success"} for name in ("Set up job", "Checkout")]
        last = replace(job, conclusion="pending") if job.conclusion == "runner" else job
        steps.append({"name": f"Run {job.name}", **progress([last])})
        return self.work_json(run, attempt, job) | {
            "run_id": run.id,
            "run_attempt": attempt,
            "workflow_name": run.workflow,
            "head_branch": run.branch,
            "check_run_url": self.api_link(f"/check-runs/{job.id}"),
            "steps": [{**step, "number": number} for number, step in enumerate(steps, 1) if started],
            "labels": [RUNNERS[job.os]],
            "runner_id": 5 if started else 0,
            "runner_name": "GitHub Actions 5" if started else "",
        }

    def annotations(self, job):
        messages = [ANNOTATIONS[job.conclusion]] if job.conclusion in ANNOTATIONS else []
        return [{"path": ".github", "annotation_level": "failure", "title": "", "message": it} for it in messages]

    def suite_json(self, run):
        place = {"head_sha": run.sha, "head_branch": None if run.pull and run.pull.fork else run.branch}
        more = {"pull_requests": self.pulls_of_run(run), "app": ACTIONS, "updated_at": stamp(run.times[-1])}
        return {"id": run.suite, **progress(run.attempts[-1]), **place, **more}

    def check_json(self, run, attempt, job):
        check = self.work_json(run, attempt, job)
        output = {"title": None, "summary": None, "text": None, "annotations_count": len(self.annotations(job))}
        check |= {"details_url": check["html_url"], "output": output, "app": ACTIONS}
        return check | {"check_suite": {"id": run.suite}, "pull_requests": self.pulls_of_run(run)}

    def prepare_run(self, run, merge, event):
        run.event = event or ("pull_request" if run.pull and merge is not False else "push")
        run.merge = run.pull.merge if run.event == "pull_request" else None
        assert run.merge or run.event != "pull_request", "a pull that conflicts gets no run"
        run.suite, run.number = next(self.ids), len(self.runs) + 1
        run.workflow_id = next((it.workflow_id for it in self.runs if it.workflow == run.workflow), next(self.ids))

    def carry_over(self, jobs):
        return [replace(job, id=next(self.ids)) for job in jobs]

    # Webhooks

    def hook_headers(self, delivery, body, secret):
        headers = {"X-GitHub-Event": delivery.event, "X-GitHub-Delivery": delivery.id}
        return headers | {"X-Hub-Signature-256": sign(secret, body), "User-Agent": "GitHub-Hookshot/0000000"}

    def announce(self, event, user, **payload):
        installation = {"installation": {"id": self.app.installation}} if self.app else {}
        self.emit(
            event, payload | {"repository": self.repository_json(), "sender": self.user_json(user)} | installation
        )

    def emit_push(self, branch, before, after, user):
        it = after != ZEROS and self.commit_of(after)
        commit = {"id": it.id, "message": it.message, "timestamp": it.date, "author": it.author} if it else None
        forced = ZEROS not in (before, after) and bool(self.git("rev-list", "-1", f"{after}..{before}"))
        flags = {"created": before == ZEROS, "deleted": after == ZEROS, "forced": forced}
        commits = {"commits": [commit] if commit else [], "head_commit": commit, "pusher": {"name": user}}
        self.announce("push", user, ref=f"refs/heads/{branch}", before=before, after=after, **flags, **commits)

    def change(self, thread, action, user, before=None, label=None):
        more = {"label": {"name": label}} if label else {"before": before, "after": thread.sha} if before else {}
        more["action"] = "closed" if action == "merged" else action
        if thread.is_pull:
            self.announce("pull_request", user, number=thread.number, pull_request=self.pull_json(thread), **more)
        else:
            self.announce("issues", user, issue=self.issue_json(thread), **more)

    def emit_note(self, note, action):
        issue, comment = self.issue_json(note.thread), self.note_json(note)
        self.announce("issue_comment", note.author, action=action, issue=issue, comment=comment)

    def emit_status(self, it):
        branches = [self.branch_json(name) for name, tip in self.tips[OWNER].items() if tip == it.sha]
        place = {"sha": it.sha, "name": self.repo, "commit": self.commit_json(it.sha), "branches": branches}
        self.announce("status", it.author, **self.status_json(it, creator=False), **place)

    def emit_run(self, run, jobs):
        attempt, suite = len(run.attempts), self.suite_json(run)
        for job in jobs:
            action = progress([job])["status"]
            self.announce("workflow_job", run.actor, action=action, workflow_job=self.job_json(run, attempt, job))
            check = self.check_json(run, attempt, job) | {"check_suite": suite}
            self.announce("check_run", run.actor, action=action.replace("in_progress", "created"), check_run=check)
        if suite["conclusion"]:
            self.announce("check_suite", run.actor, action="completed", check_suite=suite)
        workflow = {"id": run.workflow_id, "name": run.workflow}
        self.announce(
            "workflow_run", run.actor, action=suite["status"], workflow_run=self.run_json(run), workflow=workflow
        )

"""GitLab's JSON, its webhooks and its job traces."""

import base64
import hmac
import time
import uuid

from .base import OWNER, Job
from .mock import ZEROS, MockForge, Record, log_lines, stamp

HOOK_TIME = "%Y-%m-%d %H:%M:%S UTC"
STATES = {"success": "success", "cancelled": "canceled", "skipped": "skipped", "pending": "running"}
REASONS = {
    "failure": "script_failure",
    "timed_out": "job_execution_timeout",
    "billing": "ci_quota_exceeded",
    "runner": "runner_system_failure",
}
TAGS = {"linux": [], "windows": ["saas-windows-medium-amd64"], "macos": ["saas-macos-medium-m1"]}
ACTIONS = {"opened": "open", "closed": "close", "merged": "merge"}


def rest_time(seconds):
    return stamp(seconds, "%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"


def state_of(job):
    return STATES.get(job.conclusion, "failed")


def thread_state(thread):
    return "opened" if thread.state == "open" else thread.state


def trace(run, job):
    def section(name, title, *lines):
        start = f"section_start:1766656800:{name}\r\x1b[0K\x1b[0K\x1b[36;1m{title}\x1b[0;m".encode()
        return b"\n".join([start, *lines, f"section_end:1766656801:{name}\r\x1b[0K".encode()])

    checkout = f"\x1b[32;1mChecking out {run.tested[:8]} as detached HEAD (ref is {run.ref})...\x1b[0;m".encode()
    command = f"\x1b[32;1m$ {job.name}\x1b[0;m".encode()
    end = "\x1b[32;1mJob succeeded" if job.conclusion == "success" else "\x1b[31;1mERROR: Job failed: exit code 1"
    return (
        b"\x1b[0KRunning with gitlab-runner 17.4.0 (b92ee590)\x1b[0;m\n"
        + section("get_sources", "Getting source from Git repository", checkout)
        + section("step_script", 'Executing "step_script" stage of the job script', command, *log_lines(job))
        + f"{end}\n\x1b[0;m\n".encode()
    )


class GitLabPayloads(MockForge):
    def link(self, rest=""):
        return f"{self.url}/{self.repo}{rest}"

    def user_json(self, login):
        return {"id": self.users[login].id, "username": login, "name": login.title(), "state": "active"}

    def project_json(self, owner=OWNER, url_key="http_url_to_repo"):
        path = f"{owner}/{self.name}"
        urls = {"web_url": f"{self.url}/{path}", url_key: f"{self.url}/{path}.git"}
        names = {"name": self.name, "path_with_namespace": path, "default_branch": "main"}
        return {"id": self.repositories[owner], **names, **urls}

    def thread_link(self, it):
        return self.link(f"/-/{'merge_requests' if it.is_pull else 'issues'}/{it.number}")

    def thread_fields(self, it):
        fields = {"id": it.id, "iid": it.number, "title": it.title, "description": it.body or None}
        fields |= {"state": thread_state(it), "project_id": self.repositories[OWNER]}
        if not it.is_pull:
            return fields
        return fields | {
            "source_branch": it.branch,
            "target_branch": it.base,
            "source_project_id": self.repositories[it.fork or OWNER],
            "target_project_id": self.repositories[OWNER],
            "draft": it.title.startswith("Draft:"),
            "work_in_progress": it.title.startswith("Draft:"),
            "merge_status": "can_be_merged" if it.merge else "cannot_be_merged",
            "merge_commit_sha": it.merge if it.state == "merged" else None,
        }

    def thread_json(self, it, full=False):
        thread = self.thread_fields(it) | {"author": self.user_json(it.author), "labels": it.labels}
        thread |= {"web_url": self.thread_link(it), "created_at": rest_time(it.created)}
        thread |= {"updated_at": rest_time(it.updated), **({"sha": it.sha} if it.is_pull else {})}
        if it.is_pull and it.fork:
            thread["allow_collaboration"] = it.editable
        if it.is_pull and full:
            runs = self.runs_of(it)
            thread["head_pipeline"] = self.pipeline_json(runs[0]) if runs else None
            thread["diff_refs"] = {"base_sha": it.base_sha, "head_sha": it.sha, "start_sha": it.base_sha}
        return thread

    def runs_of(self, pull):
        return [run for run in reversed(self.runs) if run.pull is pull and not run.parent]

    def note_json(self, it):
        note = {"id": it.id, "body": it.body, "author": self.user_json(it.author), "system": it.system, "type": None}
        note |= {"created_at": rest_time(it.created), "updated_at": rest_time(it.updated)}
        kind = "MergeRequest" if it.thread.is_pull else "Issue"
        return note | {"noteable_id": it.thread.id, "noteable_iid": it.thread.number, "noteable_type": kind}

    def children(self, run):
        return [it for it in self.runs if it.parent is run]

    def run_state(self, run):
        found = {"success" if job.optional and state_of(job) == "failed" else state_of(job) for job in run.attempts[-1]}
        found |= {self.run_state(child) for child in self.children(run)}
        return next(it for it in ("running", "failed", "canceled", "success", "skipped") if it in found)

    def pipeline_json(self, run):
        pipeline = {"id": run.id, "iid": run.number, "project_id": self.repositories[OWNER], "sha": run.tested}
        pipeline |= {"ref": run.ref, "status": self.run_state(run), "source": run.event, "tag": False}
        times = {"created_at": rest_time(run.times[0]), "updated_at": rest_time(run.times[-1])}
        return pipeline | times | {"web_url": self.link(f"/-/pipelines/{run.id}")}

    def job_fields(self, job):
        fields = {"id": job.id, "name": job.name, "stage": "test", "status": state_of(job)}
        reason = {"failure_reason": REASONS[job.conclusion]} if job.conclusion in REASONS else {}
        return fields | {"allow_failure": job.optional} | reason

    def job_json(self, run, job):
        when = rest_time(run.times[self.find_job(job.id)[1] - 1])
        times = {"created_at": when, "started_at": when, "finished_at": None if job.conclusion == "pending" else when}
        place = {"ref": run.ref, "commit": {"id": run.tested}, "web_url": self.link(f"/-/jobs/{job.id}")}
        return self.job_fields(job) | times | place | {"pipeline": self.pipeline_json(run), "tag_list": TAGS[job.os]}

    def status_json(self, it):
        state = {"failure": "failed", "error": "failed"}.get(it.state, it.state)
        status = {"id": it.id, "sha": it.sha, "ref": it.run.ref, "status": state, "name": it.name}
        status |= {"target_url": it.url, "description": it.description, "allow_failure": False}
        status |= {"created_at": rest_time(it.time), "finished_at": rest_time(it.time), "pipeline_id": it.run.id}
        return status | {"author": self.user_json(it.author)}

    def prepare_run(self, run, merge, event):
        """With event="push", a pull's run is a branch pipeline, which names no merge request."""
        run.event = "parent_pipeline" if run.parent else event or ("merge_request_event" if run.pull else "push")
        run.of_request = run.parent.of_request if run.parent else run.event == "merge_request_event"
        run.tested = run.parent.tested if run.parent else run.pull.merge if merge else run.sha
        kind = "head" if run.tested == run.sha else "merge"
        run.ref = f"refs/merge-requests/{run.pull.number}/{kind}" if run.of_request else run.branch
        run.number = len(self.runs) + 1

    def carry_over(self, jobs):
        return jobs

    def emit_status(self, it):
        """A status joins the commit's newest pipeline, or makes one, and so changes that pipeline's result."""
        it.run = next((run for run in reversed(self.runs) if run.tested == it.sha and not run.parent), None)
        if not it.run:
            branch = next((name for name, tip in self.tips[OWNER].items() if tip == it.sha), "main")
            it.run = Record(id=next(self.ids), pull=None, parent=None, attempts=[[]], times=[it.time])
            vars(it.run).update(branch=branch, sha=it.sha, actor=it.author)
            self.prepare_run(it.run, False, "external")
            self.runs.append(it.run)
        conclusion = {"running": "pending", "canceled": "cancelled", "error": "failure"}.get(it.state, it.state)
        others = [job for job in it.run.attempts[-1] if job.name != it.name]
        it.run.attempts[-1] = [*others, Job(it.name, conclusion, id=it.id)]
        self.emit_run(it.run, [])

    def is_status(self, job):
        return any(it.id == job.id for it in self.commit_statuses)

    # Webhooks

    def hook_headers(self, delivery, body, secret):
        headers = {"X-Gitlab-Event": delivery.event, "Idempotency-Key": delivery.id, "User-Agent": "GitLab/18.0.0"}
        headers |= {"X-Gitlab-Webhook-UUID": str(uuid.uuid4()), "X-Gitlab-Event-UUID": str(uuid.UUID(int=1))}
        if not secret.startswith("whsec_"):
            return headers | {"X-Gitlab-Token": secret}
        now = str(int(time.time()))
        digest = hmac.digest(base64.b64decode(secret[6:]), f"{delivery.id}.{now}.".encode() + body, "sha256")
        signature = "v1," + base64.b64encode(digest).decode()
        return headers | {"webhook-id": delivery.id, "webhook-timestamp": now, "webhook-signature": signature}

    def announce(self, event, kind, user, **payload):
        who = {"user": self.user_json(user)} if user else {}
        self.emit(event, {"object_kind": kind, **who, "project": self.project_json(url_key="git_http_url"), **payload})

    def hook_thread(self, it):
        thread = self.thread_fields(it) | {"author_id": self.users[it.author].id, "url": self.thread_link(it)}
        thread |= {"created_at": stamp(it.created, HOOK_TIME), "updated_at": stamp(it.updated, HOOK_TIME)}
        if it.is_pull:
            thread["source"] = self.project_json(it.fork or OWNER, "git_http_url")
            thread |= {"target": self.project_json(OWNER, "git_http_url"), "last_commit": {"id": it.sha}}
        return thread

    def emit_push(self, branch, before, after, user):
        place = {"ref": f"refs/heads/{branch}", "before": before, "after": after}
        place |= {"checkout_sha": None if after == ZEROS else after, "project_id": self.repositories[OWNER]}
        self.announce("Push Hook", "push", None, user_id=self.users[user].id, user_username=user, commits=[], **place)

    def change(self, thread, action, user, before=None, label=None):
        labels = [{"title": name} for name in thread.labels]
        changes = {"labels": {"previous": [{"title": name} for name in before], "current": labels}} if label else {}
        attributes = self.hook_thread(thread) | {"action": ACTIONS.get(action, "update")}
        if action == "synchronize":
            attributes["oldrev"] = before
            self.add_note(thread, "added 1 commit", user, system=True)
        names = ("Merge Request Hook", "merge_request") if thread.is_pull else ("Issue Hook", "issue")
        self.announce(*names, user, object_attributes=attributes, labels=labels, changes=changes)

    def emit_note(self, it, action):
        note = {"id": it.id, "note": it.body, "author_id": self.users[it.author].id, "system": False}
        note |= {"noteable_type": self.note_json(it)["noteable_type"], "noteable_id": it.thread.id}
        note |= {"created_at": stamp(it.created, HOOK_TIME), "updated_at": stamp(it.updated, HOOK_TIME)}
        note["url"] = f"{self.thread_link(it.thread)}#note_{it.id}"
        note["action"] = "create" if action == "created" else "update"
        thread = {"merge_request" if it.thread.is_pull else "issue": self.hook_thread(it.thread)}
        self.announce("Note Hook", "note", it.author, object_attributes=note, **thread)

    def emit_run(self, run, jobs):
        when = stamp(time.time(), HOOK_TIME)
        for job in jobs:
            build = {"failure_reason": "unknown_failure", **self.job_fields(job), "finished_at": when}
            build = {f"build_{name}": value for name, value in build.items()}
            place = {"ref": run.ref, "tag": False, "sha": run.tested, "commit": {"id": run.id, "sha": run.tested}}
            place |= {"pipeline_id": run.id, "project_id": self.repositories[OWNER]}
            self.announce("Job Hook", "build", run.actor, **build, **place, retries_count=len(run.attempts) - 1)
        pipeline = {key: value for key, value in self.pipeline_json(run).items() if key != "updated_at"}
        pipeline |= {"url": pipeline.pop("web_url"), "created_at": stamp(run.times[0], HOOK_TIME), "finished_at": when}
        pipeline |= {"ref": run.branch, "variables": [{"key": "DEPLOY_KEY", "value": "a-secret-of-the-pipeline"}]}
        request = self.thread_fields(run.pull) | {"url": self.thread_link(run.pull)} if run.of_request else None
        builds = [{"failure_reason": None, **self.job_fields(job)} for job in run.attempts[-1]]
        more = {"merge_request": request, "commit": {"id": run.tested}, "builds": builds}
        if run.parent:
            more["source_pipeline"] = {"project": self.project_json(), "pipeline_id": run.parent.id}
        self.announce("Pipeline Hook", "pipeline", run.actor, object_attributes=pipeline, **more)
        if run.parent:
            self.emit_run(run.parent, [])

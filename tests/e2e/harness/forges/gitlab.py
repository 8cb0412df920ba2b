"""A GitLab on loopback: the REST API under /api/v4, with its documented limits and errors."""

import math
import re
import time
from urllib.parse import parse_qsl, unquote

from .base import OWNER, Job, Pull, Status
from .gitlab_payloads import GitLabPayloads, rest_time, state_of, thread_state, trace
from .mock import parse_time, route
from .server import Response

LEVELS = {"read": 20, "write": 30, "admin": 40}
THREAD = r"P/(merge_requests|issues)/(\d+)"


def error(status, message):
    return Response(status, {"message": message})


def parameters(request, *required):
    try:
        is_json = "json" in request.headers.get("Content-Type", "")
        given = request.json if is_json else dict(parse_qsl(request.body.decode()))
    except ValueError:
        raise Response(400, {"error": "Invalid JSON format"})
    given = {name: values[-1] for name, values in request.query.items()} | given
    for name in required:
        if not given.get(name):
            raise Response(400, {"error": f"{name} is missing"})
    for name, limit in (("title", 255), ("body", 1_000_000), ("target_url", 255)):
        if len(given.get(name) or "") > limit:
            raise error(400, {name: [f"is too long (maximum is {limit} characters)"]})
    return given


def ordered(request, items):
    key = "updated" if request.get("order_by") == "updated_at" else "created"
    after = parse_time(request.get("updated_after", "1970-01-01T00:00:00Z"))
    items = [it for it in items if it.updated >= after]
    return sorted(items, key=lambda it: getattr(it, key), reverse=request.get("sort", "desc") == "desc")


class GitLab(GitLabPayloads):
    """`quick_actions` lists the lines of darn's notes and descriptions that GitLab would have obeyed, like "/merge".

    A webhook secret that starts with "whsec_" is a signing token. Once `archived` is set, traces redirect.
    """

    kind = "gitlab"
    git_user = "oauth2"
    token_prefix = "glpat-"
    default_page = 20
    pull_refs = "refs/merge-requests"
    refusal = "GitLab: You are not allowed to push code to protected branches on this project."

    def __init__(self, scratch, **options):
        super().__init__(scratch, **options)
        self.quick_actions, self.archived = [], False

    def not_found(self):
        return error(404, "404 Not found")

    def next_number(self, is_pull):
        return sum(it.is_pull == is_pull for it in self.threads) + 1

    def serve_api(self, request):
        if not request.path.startswith("/api/v4/"):
            return Response(302, b"", {"Location": f"{self.url}/users/sign_in"})
        bearer = re.fullmatch("Bearer (.+)", request.headers.get("Authorization", ""))
        request.user = self.user_of(request.headers.get("PRIVATE-TOKEN") or (bearer and bearer[1]))
        if not request.user:
            raise error(401, "401 Unauthorized")
        if (wait := self.limited_until - time.time()) > 0:
            limits = {
                "RateLimit-Limit": 600,
                "RateLimit-Remaining": 0,
                "RateLimit-Reset": math.ceil(self.limited_until),
            }
            raise Response(429, b"Retry later\n", {"Retry-After": math.ceil(wait), **limits})
        path = request.path.removeprefix("/api/v4")
        if match := re.fullmatch("/projects/([^/]+)(.*)", path):
            names = {str(id): owner for owner, id in self.repositories.items()}
            names |= {f"{owner}/{self.name}": owner for owner in self.repositories}
            owner = names.get(unquote(match[1]).lower())
            if not owner or not self.users[request.user].permission:
                raise error(404, "404 Project Not Found")
            path = ("P" if owner == OWNER else f"F/{owner}") + match[2]
        return self.dispatch(request, path)

    def page(self, request, items, shape=lambda item: item):
        found, page, size, link = self.paginate(request, items, shape)
        headers = {"X-Page": page, "X-Per-Page": size, "X-Total": len(items), **({"Link": link} if link else {})}
        return Response(200, found, headers | {"X-Next-Page": page + 1 if page * size < len(items) else ""})

    def require_write(self, request):
        if not self.can_write(request.user):
            raise error(403, "403 Forbidden")

    def obey(self, text):
        prose = re.sub(r"(?ms)^```.*?^```", "", text or "")
        self.quick_actions += re.findall(r"(?m)^/(?:merge|close|approve|label|assign|rebase|lock|title)\b.*", prose)
        return text or ""

    @route("GET /user")
    def get_self(self, request):
        return self.user_json(request.user) | {"bot": request.user == self.bot}

    @route("GET P")
    @route("GET F/([^/]+)")
    def get_project(self, request, owner=OWNER):
        # The right comes from the group, as it often does.
        access = {"access_level": LEVELS[self.users[request.user].permission]} if owner == OWNER else None
        permissions = {"project_access": None, "group_access": access}
        return self.project_json(owner) | {"visibility": "private", "permissions": permissions}

    @route(r"GET P/members/all/(\d+)")
    def get_member(self, request, id):
        user = self.one(it for it in self.users.values() if it.id == int(id) and it.permission)
        return self.user_json(user.login) | {"access_level": LEVELS[user.permission], "expires_at": None}

    @route("GET P/repository/branches/([^/]+)")
    def get_branch(self, request, name):
        tip = self.one(sha for branch, sha in self.tips[OWNER].items() if branch == name)
        return {"name": name, "commit": {"id": tip}, "protected": name in self.protected}

    @route("GET P/repository/commits/([^/]+)")
    def get_commit(self, request, sha):
        if not self.has_commit(sha):
            raise error(404, "404 Commit Not Found")
        it = self.commit_of(sha)
        return {"id": it.id, "parent_ids": it.parents, "message": it.message, "committed_date": it.date}

    # Merge requests and issues

    @route("GET P/(merge_requests|issues)")
    def list_threads(self, request, kind):
        def matches(it):
            fields = self.thread_fields(it)
            names = [name for name in ("source_branch", "target_branch") if name in request.query]
            labels = set(filter(None, request.get("labels", "").split(",")))
            in_state = request.get("state", "all") in ("all", thread_state(it))
            return in_state and labels <= set(it.labels) and all(request.get(it) == fields.get(it) for it in names)

        if request.get("state", "all") not in ("all", "opened", "closed", "merged", "locked"):
            raise Response(400, {"error": "state does not have a valid value"})
        threads = [it for it in self.threads if it.is_pull == (kind != "issues") and matches(it)]
        return self.page(request, ordered(request, threads), self.thread_json)

    @route("GET P/repository/commits/([^/]+)/merge_requests")
    def list_requests_of_commit(self, request, sha):
        return self.page(request, [it for it in self.threads if it.is_pull and it.sha == sha], self.thread_json)

    @route(f"GET {THREAD}")
    def get_thread(self, request, kind, number):
        return self.thread_json(self.thread(number, kind != "issues"), full=True)

    @route(r"GET P/merge_requests/(\d+)/merge_ref")
    def get_merge_ref(self, request, number):
        if not (merge := self.thread(number, True).merge):
            raise error(400, "Merge request is not mergeable")
        return {"commit_id": merge}

    @route("POST P/merge_requests")
    def post_request(self, request):
        self.require_write(request)
        given = parameters(request, "title", "source_branch", "target_branch")
        head, base = given["source_branch"], given["target_branch"]
        if head not in self.tips[OWNER] or base not in self.tips[OWNER]:
            raise error(400, {"source_branch": ["does not exist"]})
        for it in self.open_pulls():
            if (it.fork, it.branch, it.base) == (None, head, base):
                raise error(409, [f"Another open merge request already exists for this source branch: !{it.number}"])
        pull = Pull(0, head, base, None, given["title"], self.obey(given.get("description")), request.user)
        return Response(201, self.thread_json(self.add_pull(pull), full=True))

    @route(r"PUT P/merge_requests/(\d+)")
    def put_request(self, request, number):
        self.require_write(request)
        pull, given = self.thread(number, True), parameters(request)
        pull.title, pull.body = given.get("title", pull.title), self.obey(given.get("description")) or pull.body
        if given.get("state_event") == "close" and pull.state == "open":
            self.end_pull(pull, "closed", request.user)
        return self.thread_json(pull, full=True)

    @route(f"GET {THREAD}/resource_label_events")
    def list_label_events(self, request, kind, number):
        def shape(it):
            event = {"id": it.id, "user": self.user_json(it.user), "created_at": rest_time(it.time)}
            return event | {"label": {"name": it.label}, "action": "add" if it.action == "labeled" else "remove"}

        return self.page(request, self.thread(number, kind != "issues").events, shape)

    @route(f"GET {THREAD}/notes")
    def list_notes(self, request, kind, number):
        thread = self.thread(number, kind != "issues")
        return self.page(request, ordered(request, [it for it in self.notes if it.thread is thread]), self.note_json)

    @route(f"POST {THREAD}/notes")
    def post_note(self, request, kind, number):
        thread, body = self.thread(number, kind != "issues"), parameters(request, "body")["body"]
        return Response(201, self.note_json(self.add_note(thread, self.obey(body).rstrip(), request.user)))

    @route(rf"(?:GET|PUT) {THREAD}/notes/(\d+)")
    def get_or_put_note(self, request, kind, number, id):
        thread = self.thread(number, kind != "issues")
        note = self.one(it for it in self.notes if it.id == int(id) and it.thread is thread)
        if request.method == "PUT":
            if note.author != request.user:
                raise error(403, "403 Forbidden")
            self.edit_note(note, self.obey(parameters(request, "body")["body"]).rstrip())
        return self.note_json(note)

    # Pipelines and statuses

    def pipeline(self, id):
        return self.one(run for run in self.runs if run.id == int(id))

    @route("GET P/pipelines")
    def list_pipelines(self, request):
        runs = [run for run in self.runs if bool(run.parent) == (request.get("source") == "parent_pipeline")]
        found = map(self.pipeline_json, reversed(runs) if request.get("sort", "desc") == "desc" else runs)
        names = [name for name in ("sha", "ref", "status", "source") if name in request.query]
        return self.page(request, [it for it in found if all(it[name] == request.get(name) for name in names)])

    @route(r"GET P/merge_requests/(\d+)/pipelines")
    def list_pipelines_of_request(self, request, number):
        return self.page(request, self.runs_of(self.thread(number, True)), self.pipeline_json)

    @route(r"GET P/pipelines/(\d+)")
    def get_pipeline(self, request, id):
        return self.pipeline_json(self.pipeline(id))

    @route(r"GET P/pipelines/(\d+)/jobs")
    def list_jobs(self, request, id):
        run, scopes = self.pipeline(id), request.query.get("scope[]") or request.query.get("scope")
        attempts = run.attempts if request.get("include_retried") == "true" else run.attempts[-1:]
        jobs = {job.id: job for jobs in attempts for job in jobs if not self.is_status(job)}
        jobs = [job for _, job in sorted(jobs.items(), reverse=True) if not scopes or state_of(job) in scopes]
        return self.page(request, jobs, lambda job: self.job_json(run, job))

    @route(r"GET P/pipelines/(\d+)/bridges")
    def list_bridges(self, request, id):
        def shape(child):
            bridge = {"id": child.id + 10**12, "name": "trigger", "status": self.run_state(child), "stage": "test"}
            return bridge | {"allow_failure": False, "downstream_pipeline": self.pipeline_json(child)}

        return self.page(request, self.children(self.pipeline(id)), shape)

    @route(r"GET P/jobs/(\d+)(/trace)?")
    def get_job(self, request, id, wants_trace):
        run, _, job = self.find_job(id)
        if self.is_status(job):
            raise self.not_found()
        if not wants_trace:
            return self.job_json(run, job)
        data = b"" if job.log is None or job.conclusion == "billing" else trace(run, job)
        return self.redirect_to_blob(data) if self.archived else Response(200, data, {"Content-Type": "text/plain"})

    @route(r"POST P/jobs/(\d+)/retry")
    def retry_job(self, request, id):
        self.require_write(request)
        run, _, job = self.find_job(id)
        if job not in run.attempts[-1] or job.conclusion == "pending":
            raise error(403, "403 Forbidden - Job is not retryable")
        self.add_attempt(run, [Job(job.name, "pending")])
        return Response(201, self.job_json(run, run.attempts[-1][-1]))

    @route("GET P/repository/commits/([^/]+)/statuses")
    def list_statuses(self, request, sha):
        """Jobs are statuses too."""
        external = {it.id: self.status_json(it) for it in self.commit_statuses}

        def shape(run, job):
            whole = self.job_json(run, job)
            kept = {key: whole[key] for key in "id name status ref allow_failure created_at finished_at".split()}
            more = {"sha": sha, "pipeline_id": run.id, "target_url": None, "description": None}
            return external.get(job.id) or kept | more | {"author": self.user_json(run.actor)}

        found = [shape(run, job) for run in self.runs if run.tested == sha for job in run.attempts[-1]]
        return self.page(request, [it for it in found if request.get("name", it["name"]) == it["name"]])

    @route("POST P/statuses/([^/]+)")
    def post_status(self, request, sha):
        self.require_write(request)
        given = parameters(request, "state")
        state, name = given["state"], given.get("name") or given.get("context") or "default"
        if state not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Response(400, {"error": "state does not have a valid value"})
        if not self.has_commit(sha):
            raise error(404, "404 Commit Not Found")
        if len(given.get("description") or "") > 255:
            raise error(400, {"description": ["is too long (maximum is 255 characters)"]})
        last = [it.state for it in self.statuses(sha, name)][-1:]
        if (state, *last) in (("pending", "pending"), ("pending", "running"), ("running", "running")):
            raise error(
                400, f"Cannot transition status via :{'run' if state == 'running' else 'enqueue'} from :{last[0]}"
            )
        state = "failure" if state == "failed" else state
        status = Status(name, state, given.get("description"), given.get("target_url"), request.user)
        return Response(201, self.status_json(self.add_status(sha, status)))

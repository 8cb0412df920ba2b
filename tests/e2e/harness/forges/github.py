"""A GitHub Enterprise Server on loopback: the REST API under /api/v3, with its documented limits and errors."""

import math
import time

from .base import OWNER, Job, Pull, Status
from .github_app import App
from .github_payloads import GitHubPayloads, conclusion_of, job_log
from .mock import parse_time, route, stamp
from .server import Response


def error(status, message, headers=None, **more):
    body = {"message": message, **more, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
    return Response(status, body, headers or {})


def invalid(resource, message=None, **more):
    detail = {"resource": resource, "code": "custom", **({"message": message} if message else {}), **more}
    return error(422, "Validation Failed", errors=[detail])


def text_of(request, resource, name, limit, required=True):
    value = request.json.get(name)
    if value is None and not required:
        return None
    if not isinstance(value, str) or (required and not value.strip()):
        raise invalid(resource, field=name, code="missing_field")
    if len(value) > limit:
        raise invalid(resource, f"{name} is too long (maximum is {limit} characters)", field=name)
    return value


def ordered(request, items, direction):
    key = "updated" if request.get("sort") == "updated" else "created"
    return sorted(items, key=lambda it: getattr(it, key), reverse=request.get("direction", direction) == "desc")


def since(request, items):
    return [it for it in items if int(it.updated) >= parse_time(request.get("since", "1970-01-01T00:00:00Z"))]


def in_state(request, threads):
    wanted = request.get("state", "open")
    return [it for it in threads if wanted == "all" or (wanted == "open") == (it.state == "open")]


class GitHub(GitHubPayloads):
    """With app=True darn is a GitHub App, and `app` is its App. A run arrives as job, check, suite and run events."""

    kind = "github"
    token_prefix = "ghp_"
    default_page = 30
    pull_refs = "refs/pull"
    refusal = "error: GH006: Protected branch update failed."

    def __init__(self, scratch, app=False, **options):
        super().__init__(scratch, **options)
        self.api = self.url + "/api/v3"
        self.secondary = False
        self.app = App(self.folder) if app else None
        if app:
            self.bot = f"{App.slug}[bot]"
            self.add_user(self.bot, "write")

    def credentials(self):
        return {"app_id": self.app.id, "app_key_file": self.app.key_file} if self.app else super().credentials()

    def user_of(self, token):
        return self.bot if self.app and self.app.accepts(token) else super().user_of(token)

    def rate_limit(self, seconds, secondary=False):
        super().rate_limit(seconds)
        self.secondary = secondary

    def not_found(self):
        return error(404, "Not Found")

    def next_number(self, is_pull):
        return len(self.threads) + 1

    def rate_headers(self):
        spent = time.time() < self.limited_until and not self.secondary
        reset = math.ceil(self.limited_until if spent else time.time() + 3000)
        values = {"limit": 5000, "remaining": 0 if spent else 4000, "used": 5000 if spent else 1000, "reset": reset}
        return {f"x-ratelimit-{name}": value for name, value in {**values, "resource": "core"}.items()}

    def serve_api(self, request):
        try:
            response = self.dispatch(request, self.admit(request))
        except Response as refusal:
            response = refusal
        response.headers.update(self.rate_headers())
        return response

    def admit(self, request):
        """Returns the path to route, in which R stands for the repository."""
        if not request.headers.get("User-Agent"):
            raise Response(403, b"Request forbidden by administrative rules. Please make sure it has a User-Agent.")
        if not request.path.startswith("/api/v3/"):
            raise Response(404, b"<html>Not Found</html>", {"Content-Type": "text/html"})
        if request.headers.get("X-GitHub-Api-Version", "2022-11-28") not in ("2022-11-28", "2026-03-10"):
            raise error(400, "Bad Request", errors="The version is not a supported version.")
        path = request.path.removeprefix("/api/v3")
        if f"{path}/".lower().startswith(f"/repos/{self.repo}/".lower()):
            path = "R" + path[len(f"/repos/{self.repo}") :]
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if path in ("/app", "R/installation") or path.startswith("/app/"):
            if problem := self.app.check_jwt(scheme, token) if self.app else "A JSON web token could not be decoded":
                raise error(401, problem)
            return path
        if not token:
            raise self.not_found() if path.startswith("R") else error(401, "Requires authentication")
        request.user = self.user_of(token) if scheme.lower() in ("bearer", "token") else None
        if not request.user:
            raise error(401, "Bad credentials")
        if (wait := self.limited_until - time.time()) > 0:
            if self.secondary:
                raise error(403, "You have exceeded a secondary rate limit.", {"retry-after": math.ceil(wait)})
            raise error(403, f"API rate limit exceeded for user ID {self.users[request.user].id}.")
        if path.startswith("R") and not self.users[request.user].permission:
            raise self.not_found()
        if request.method in ("POST", "PATCH", "PUT"):
            try:
                request.json.keys()
            except (ValueError, AttributeError):
                raise error(400, "Problems parsing JSON")
        return path

    def page(self, request, items, shape=lambda item: item, key=None):
        found, _, _, link = self.paginate(request, items, shape)
        return Response(200, {"total_count": len(items), key: found} if key else found, {"Link": link} if link else {})

    def require_write(self, request):
        if not self.can_write(request.user):
            raise error(403, "Resource not accessible by personal access token")

    # Accounts

    @route("GET /user")
    def get_self(self, request):
        if request.user.endswith("[bot]"):
            raise error(403, "Resource not accessible by integration")
        return self.user_json(request.user)

    @route("GET /users/([^/]+)")
    def get_user(self, request, login):
        return self.user_json(self.one(name for name in self.users if name == login))

    @route("GET /app")
    def get_app(self, request):
        return {"id": self.app.id, "slug": self.app.slug, "name": "Darn", "owner": self.user_json(OWNER)}

    @route("GET R/installation")
    def get_installation(self, request):
        return {"id": self.app.installation, "app_id": self.app.id, "app_slug": self.app.slug}

    @route(r"POST /app/installations/(\d+)/access_tokens")
    def post_token(self, request, id):
        if int(id) != self.app.installation:
            raise self.not_found()
        if request.body and set(request.json.get("repositories", [])) - {self.name}:
            raise error(422, "There is at least one repository that does not exist or is not accessible.")
        token, expiry = self.app.issue()
        return Response(201, {"token": token, "expires_at": stamp(expiry), "permissions": self.app.permissions})

    @route("GET R")
    def get_repository(self, request):
        # An installation's token gets no account of its rights here.
        level = None if request.user.endswith("[bot]") else self.users[request.user].permission
        rights = {"admin": level == "admin", "push": level in ("admin", "write"), "pull": level is not None}
        return {**self.repository_json(), "permissions": rights}

    @route("GET R/collaborators/([^/]+)/permission")
    def get_permission(self, request, login):
        self.require_write(request)
        if login not in self.users:
            raise error(404, f"{login} is not a user")
        level = self.users[login].permission or "none"
        return {"permission": level, "role_name": level, "user": self.user_json(login)}

    @route("GET R/branches/(.+)")
    def get_branch(self, request, name):
        return self.branch_json(self.one(branch for branch in self.tips[OWNER] if branch == name))

    # Pulls and issues

    @route("GET R/pulls")
    def list_pulls(self, request):
        pulls = in_state(request, [it for it in self.threads if it.is_pull])
        pulls = [it for it in pulls if request.get("base", it.base) == it.base]
        if ":" in request.get("head", ""):  # Without its owner, the filter is ignored.
            pulls = [it for it in pulls if request.get("head") == f"{it.fork or OWNER}:{it.branch}"]
        return self.page(request, ordered(request, pulls, "desc"), lambda it: self.pull_json(it, full=False))

    @route("GET R/commits/([^/]+)/pulls")
    def list_pulls_of_commit(self, request, sha):
        pulls = [it for it in self.threads if it.is_pull and it.sha == sha and not it.fork and it.state != "closed"]
        return self.page(request, pulls, lambda it: self.pull_json(it, full=False))

    @route(r"GET R/pulls/(\d+)")
    def get_pull(self, request, number):
        return self.pull_json(self.thread(number, True))

    @route("POST R/pulls")
    def post_pull(self, request):
        title, head, base = (text_of(request, "PullRequest", name, 256) for name in ("title", "head", "base"))
        body, head = text_of(request, "Issue", "body", 65536, False), head.removeprefix(f"{OWNER}:")
        for name, branch in (("head", head), ("base", base)):
            if branch not in self.tips[OWNER]:
                raise invalid("PullRequest", field=name, code="invalid")
        if any((it.fork, it.branch, it.base) == (None, head, base) for it in self.open_pulls()):
            raise invalid("PullRequest", f"A pull request already exists for {OWNER}:{head}.")
        if not self.git("rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise invalid("PullRequest", f"No commits between {base} and {head}")
        pull = Pull(0, head, base, None, title, body or "", request.user)
        return Response(201, self.pull_json(self.add_pull(pull, draft=request.json.get("draft", False))))

    @route(r"PATCH R/pulls/(\d+)")
    def patch_pull(self, request, number):
        self.require_write(request)
        pull = self.thread(number, True)
        pull.title = text_of(request, "PullRequest", "title", 256, False) or pull.title
        pull.body = text_of(request, "Issue", "body", 65536, False) or pull.body
        if request.json.get("state") == "closed" and pull.state == "open":
            self.end_pull(pull, "closed", request.user)
        return self.pull_json(pull)

    @route("GET R/issues")
    def list_issues(self, request):
        labels = set(filter(None, request.get("labels", "").split(",")))
        threads = [it for it in since(request, in_state(request, self.threads)) if labels <= set(it.labels)]
        return self.page(request, ordered(request, threads, "desc"), self.issue_json)

    @route(r"GET R/issues/(\d+)")
    def get_issue(self, request, number):
        return self.issue_json(self.thread(number))

    @route(r"GET R/issues/(\d+)/(?:events|timeline)")
    def list_events(self, request, number):
        return self.page(request, self.thread(number).events, self.event_json)

    @route("GET R/issues/comments")
    def list_all_comments(self, request):
        notes = since(request, self.notes)
        return self.page(request, ordered(request, notes, "desc") if request.get("sort") else notes, self.note_json)

    @route(r"GET R/issues/(\d+)/comments")
    def list_comments(self, request, number):
        thread = self.thread(number)
        return self.page(request, [it for it in since(request, self.notes) if it.thread is thread], self.note_json)

    @route(r"POST R/issues/(\d+)/comments")
    def post_comment(self, request, number):
        body = text_of(request, "IssueComment", "body", 65536)
        return Response(201, self.note_json(self.add_note(self.thread(number), body, request.user)))

    @route(r"(?:GET|PATCH) R/issues/comments/(\d+)")
    def get_or_patch_comment(self, request, id):
        note = self.one(it for it in self.notes if it.id == int(id))
        if request.method == "PATCH":
            self.edit_note(note, text_of(request, "IssueComment", "body", 65536))
        return self.note_json(note)

    # Statuses, checks and Actions

    def resolve(self, ref):
        if not self.has_commit(sha := self.tips[OWNER].get(ref.removeprefix("heads/"), ref)):
            raise error(422, f"No commit found for SHA: {ref}")
        return sha

    @route("POST R/statuses/([^/]+)")
    def post_status(self, request, sha):
        self.require_write(request)
        sha, state, name = self.resolve(sha), request.json.get("state"), request.json.get("context", "default")
        description, url = text_of(request, "Status", "description", 140, False), request.json.get("target_url")
        if state not in ("pending", "success", "failure", "error"):
            raise invalid("Status", "state is not included in the list", field="state")
        if any(ord(character) > 0xFFFF for character in (description or "") + name):
            raise invalid("Status", "description doesn't accept 4-byte Unicode", field="description")
        if url and not url.startswith(("http://", "https://")):
            raise invalid("Status", "target_url must use http(s) scheme", field="target_url")
        if len(self.statuses(sha, name)) >= 1000:
            raise invalid("Status", "This SHA and context has reached the maximum number of statuses.")
        return Response(
            201, self.status_json(self.add_status(sha, Status(name, state, description, url, request.user)))
        )

    @route("GET R/commits/(.+)/statuses")
    @route("GET R/statuses/(.+)")
    def list_statuses(self, request, ref):
        sha = self.resolve(ref)
        return self.page(request, [it for it in reversed(self.commit_statuses) if it.sha == sha], self.status_json)

    @route("GET R/commits/(.+)/status")
    def get_combined_status(self, request, ref):
        sha = self.resolve(ref)
        latest = list({it.name: it for it in self.commit_statuses if it.sha == sha}.values())
        states = {it.state for it in latest}
        state = "failure" if states & {"failure", "error"} else "success" if states == {"success"} else "pending"
        response = self.page(request, latest, lambda it: self.status_json(it, creator=False), "statuses")
        response.body.update(state=state, sha=sha, repository=self.repository_json())
        return response

    def jobs_of(self, request, run):
        attempts = list(enumerate(run.attempts, 1))[0 if request.get("filter") == "all" else -1 :]
        return [(run, number, job) for number, jobs in attempts for job in jobs]

    @route("GET R/commits/(.+)/check-runs")
    def list_checks(self, request, ref):
        sha = self.resolve(ref)
        jobs = [it for run in reversed(self.runs) if run.sha == sha for it in self.jobs_of(request, run)]
        return self.page(request, jobs, lambda it: self.check_json(*it), "check_runs")

    @route(r"GET R/check-runs/(\d+)")
    def get_check(self, request, id):
        return self.check_json(*self.find_job(id))

    @route(r"GET R/check-runs/(\d+)/annotations")
    def list_annotations(self, request, id):
        return self.page(request, self.annotations(self.find_job(id)[2]))

    @route("GET R/commits/([^/]+)")
    def get_commit(self, request, ref):
        return self.commit_json(self.resolve(ref))

    @route("GET R/actions/runs")
    def list_runs(self, request):
        def matches(run):
            fields = {"head_sha": run.sha, "branch": run.branch, "event": run.event}
            conclusion = conclusion_of(run.attempts[-1])
            states = (None, conclusion, "completed" if conclusion else "in_progress")
            return request.get("status") in states and all(request.get(k, v) == v for k, v in fields.items())

        return self.page(request, list(filter(matches, reversed(self.runs))), self.run_json, "workflow_runs")

    @route(r"GET R/actions/runs/(\d+)(?:/attempts/(\d+))?(/jobs)?")
    def get_run(self, request, id, attempt, jobs):
        run = self.one(it for it in self.runs if it.id == int(id) and 1 <= int(attempt or 1) <= len(it.attempts))
        if not jobs:
            return self.run_json(run, attempt and int(attempt))
        chosen = attempt and [(run, int(attempt), job) for job in run.attempts[int(attempt) - 1]]
        return self.page(request, chosen or self.jobs_of(request, run), lambda it: self.job_json(*it), "jobs")

    @route(r"POST R/actions/runs/(\d+)/rerun-failed-jobs")
    def rerun_failed_jobs(self, request, id):
        self.require_write(request)
        run = self.one(it for it in self.runs if it.id == int(id))
        if not conclusion_of(run.attempts[-1]):
            raise error(403, "This workflow is already running")
        self.add_attempt(run, [Job(it.name, "pending") for it in run.attempts[-1] if it.conclusion == "failure"])
        return Response(201, {})

    @route(r"GET R/actions/jobs/(\d+)")
    def get_job(self, request, id):
        return self.job_json(*self.find_job(id))

    @route(r"GET R/actions/jobs/(\d+)/logs")
    def get_log(self, request, id):
        run, _, job = self.find_job(id)
        if job.log is None:
            raise error(410, "Gone")
        if job.conclusion in ("billing", "runner", "skipped", "pending"):
            raise self.not_found()
        return self.redirect_to_blob(job_log(run, job))

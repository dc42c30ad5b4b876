"""The one fake GitHub: stateful, over HTTP, with GitHub's limits, and with faults on demand."""

import base64
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from urllib.parse import urlencode

from tests.rigs.server import Reply, Server

REPO, BOT, TOKEN = "acme/compiler", "github-actions[bot]", "bot-token"
BAD_GATEWAY = Reply(502, {"message": "Server Error"})
RATE_LIMITS = (
    Reply(429, {"message": "Too many requests"}, {"Retry-After": 0}),
    Reply(403, {"message": "API rate limit exceeded"}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1}),
)
_NOT_ACCESSIBLE = Reply(403, {"message": "Resource not accessible by integration"})
_BY_ID = "/repositories/1"  # where an old name redirects to
_PUSH_PROTECTION = """#!/bin/sh
found=$(git grep -I -n -E '{pattern}' $3 | cut -d: -f2,3 | head -5)
[ -n "$found" ] || exit 0
echo "error: GH013: Repository rule violations found for $1." >&2
echo "- Push cannot contain secrets" >&2
for place in $found; do printf '  locations:\\n    - commit: %s\\n      path: %s\\n' $3 $place >&2; done
exit 1
"""
_NOT_FOUND = Reply(404, {"message": "Not Found"})


@dataclass
class Comment:
    id: int
    author: str
    body: str


@dataclass
class Issue:
    number: int
    title: str
    body: str
    author: str
    labels: list = field(default_factory=list)
    assignees: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    state: str = "open"
    reason: str | None = None
    closed_at: str | None = None
    closed_by: str | None = None
    duplicate_of: int | None = None
    locked: bool = False
    pull_request: bool = False
    fate: str = ""  # deleted, transferred, or hidden: transferred to where the token cannot see

    @property
    def flags(self):
        """Its labels, less its part and its kind."""
        return [label for label in self.labels if not label.startswith(("part: ", "kind: "))]


@dataclass
class Branches:
    """Of a pull request from a fork."""

    base: str
    pushes: list = field(default_factory=list)  # (commit, time), oldest first
    fork_pushed_at: str = ""  # to any of its branches
    merged_as: str = ""


class GitHub(Server):
    """`fault(request, serve)` may answer in the server's place, before or after it calls `serve`."""

    def __init__(self, git_root=None):
        super().__init__()
        self.issues, self.reactions, self.fault = {}, [], None
        self.branches = {}  # by the number of a pull request
        self.permissions = {"maintainer": "write", "owner": "admin", "stranger": "read"}
        self._changes, self._last_change = {}, datetime(2025, 1, 1, tzinfo=timezone.utc)
        self.unlisted = set()  # numbers that lists do not show yet
        self.label_filter_works, self.seconds_a_change = True, 1
        self.has_issues, self.may_write, self.may_read_pull_requests = True, True, True
        self.most_assignees = 10  # or 1, in a private repository on the free plan
        self.git_fault = None  # like `fault`, for git
        self.repo, self.old_names = REPO, []
        self.real_time, self._time = False, datetime(2026, 1, 1, tzinfo=timezone.utc)
        self._git_root, self._comment_ids, self._lock = git_root, iter(range(1000, 10**9)), threading.RLock()
        if git_root:
            subprocess.run(["git", "init", "--quiet", "--bare", git_root / f"{REPO}.git"], check=True)

    @property
    def environment(self):
        return {"GITHUB_TOKEN": TOKEN, "GITHUB_API_URL": self.url, "GITHUB_SERVER_URL": self.url}

    @property
    def writes(self):
        return [item for item in self.requests if item.verb != "GET" and item.path.startswith("/repos/")]

    def now(self):
        self._time += timedelta(minutes=1)
        return datetime.now(timezone.utc) if self.real_time else self._time

    def stamp(self):
        return f"{self.now():%Y-%m-%dT%H:%M:%SZ}"

    def wait(self, **time):
        self._time += timedelta(**time)

    def fail_once(self, verb, pattern, reply=BAD_GATEWAY, *, landed=False):
        def fault(request, serve):
            if request.verb != verb or not re.search(pattern, request.path):
                return serve()
            self.fault = None
            if landed:
                serve()
            return reply

        self.fault = fault

    def fail_always(self, verb, pattern, reply=BAD_GATEWAY):
        def fault(request, serve):
            return reply if request.verb == verb and re.search(pattern, request.path) else serve()

        self.fault = fault

    # What people do.

    def file(self, title, body="", author="maintainer", **more):
        number = len(self.issues) + 1
        self.issues[number] = Issue(number, title, body, author, **more)
        return self.issues[number]

    def say(self, issue, body, author="maintainer"):
        issue.comments.append(Comment(next(self._comment_ids), author, body))
        return issue.comments[-1]

    def event(self, issue, body, author="maintainer", kind="User", action="created"):
        """A new comment, as its `issue_comment` event."""
        comment = {"id": self.say(issue, body, author).id, "body": body, "user": {"login": author, "type": kind}}
        comment["created_at"] = self.stamp()
        about = {"number": issue.number, **({"pull_request": {}} if issue.pull_request else {})}
        return {"action": action, "issue": about, "comment": comment}

    def close_issue(self, issue, reason="completed", by="maintainer", duplicate_of=None):
        issue.state, issue.reason, issue.closed_by, issue.duplicate_of = "closed", reason, by, duplicate_of
        issue.closed_at = self.stamp()

    def push(self, checkout, commit, ref="refs/heads/main"):
        remote = self._git_root / f"{REPO}.git"
        subprocess.run(["git", "-C", checkout, "push", "--quiet", remote, f"+{commit}:{ref}"], check=True)

    def open_pull(self, checkout, *, base, head):
        self.push(checkout, base)
        pull = self.file("A change", author="stranger", pull_request=True)
        self.branches[pull.number] = Branches(base)
        self.push_to_pull(pull, checkout, head)
        return pull

    def push_to_pull(self, pull, checkout, head):
        self.push(checkout, head, f"refs/pull/{pull.number}/head")
        branches = self.branches[pull.number]
        branches.fork_pushed_at = self.stamp()
        branches.pushes.append((head, branches.fork_pushed_at))

    def rename(self, name, *, redirects=True):
        """The old name stops redirecting once someone else takes it."""
        self.old_names += [self.repo] * redirects
        self.repo = name

    def add_ruleset(self):
        """Signed commits, on every branch."""
        refusal = 'echo "error: GH013: Repository rule violations found for $1." >&2; exit 1'
        self._add_hook(f"#!/bin/sh\ncase $1 in refs/heads/*) {refusal} ;; esac\n")

    def add_push_protection(self, pattern):
        self._add_hook(_PUSH_PROTECTION.format(pattern=pattern))

    def refuse_first_push(self, words):
        """A passing fault of the git server."""
        self._add_hook(f'#!/bin/sh\ncase $1 in refs/heads/*) rm "$0"; echo "{words}" >&2; exit 1 ;; esac\n')

    def _add_hook(self, script):
        hook = self._git_root / f"{REPO}.git/hooks/update"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(script)
        hook.chmod(0o755)

    def reopen(self, issue):
        issue.state, issue.reason, issue.closed_at, issue.duplicate_of = "open", "reopened", None, None

    # The API.

    def answer(self, request):
        if ".git/" in request.path:
            return self.git_fault(request, lambda: self._git(request)) if self.git_fault else self._git(request)
        with self._lock:
            return self.fault(request, lambda: self._serve(request)) if self.fault else self._serve(request)

    def _serve(self, request):
        if request.headers.get("authorization", "").split()[-1:] != [TOKEN]:
            return Reply(401, {"message": "Bad credentials"})
        if request.path == "/user":
            return _NOT_ACCESSIBLE
        if request.path == "/graphql":
            other = self.issues[request.json["variables"]["number"]].duplicate_of
            canonical = other and {"number": other, "repository": {"nameWithOwner": self.repo}}
            return Reply(200, {"data": {"repository": {"issue": {"duplicateOf": canonical}}}})
        if moved := re.fullmatch(r"/repos/acme/elsewhere/issues/(\d+)", request.path):
            data = self._json(self.issues[int(moved[1])])
            return Reply(200, {**data, "repository_url": f"{self.url}/repos/acme/elsewhere"})
        if fork := re.fullmatch(r"/repos/stranger/fork-(\d+)/activity", request.path):
            pushes = self.branches[int(fork[1])].pushes[::-1] if request.query["ref"] == "refs/heads/change" else []
            return self._page(request, pushes, lambda push: {"after": push[0], "timestamp": push[1]})
        for name in self.old_names:
            if old := re.fullmatch(rf"/repos/{name}(/.*|)", request.path):
                query = f"?{urlencode(request.query)}" * bool(request.query)
                location = f"{self.url}{_BY_ID}{old[1]}{query}"
                moved = {"message": "Moved Permanently", "url": location}
                return Reply(301 if request.verb == "GET" else 307, moved, {"Location": location})
        request = replace(request, path=request.path.replace(_BY_ID, f"/repos/{self.repo}"))
        if "/issues" in request.path and not self.has_issues:
            is_list = request.verb == "GET" and request.path.endswith("/issues")
            return Reply(200, []) if is_list else Reply(410, {"message": "Issues are disabled for this repo"})
        if request.verb != "GET" and not self.may_write:
            return _NOT_ACCESSIBLE
        for pattern, handler in (
            (r"GET ", lambda _: Reply(200, {"full_name": self.repo, "has_issues": self.has_issues})),
            (r"GET /pulls", lambda _: Reply(200, []) if self.may_read_pull_requests else _NOT_ACCESSIBLE),
            (r"GET /pulls/(\d+)", self._pull),
            (r"GET /commits/(\w+)/pulls", self._pulls_with),
            (r"GET /issues", self._list),
            (r"POST /issues", self._create),
            (r"GET /issues/comments", self._list_comments),
            (r"GET /collaborators/([^/]+)/permission", self._permission),
            (r"PATCH /issues/comments/(\d+)", self._edit_comment),
            (r"POST /issues/comments/(\d+)/reactions", self._react),
            (r"\w+ /issues/(\d+)(/comments|/labels|/assignees|)", self._on_issue),
        ):
            if found := re.fullmatch(pattern, f"{request.verb} {request.path.removeprefix(f'/repos/{self.repo}')}"):
                return handler(request, *found.groups())
        return _NOT_FOUND

    def _json(self, issue):
        return {
            "number": issue.number,
            "title": issue.title,
            "body": issue.body or None,
            "user": {"login": issue.author},
            "state": issue.state,
            "state_reason": issue.reason,
            "closed_at": issue.closed_at,
            "closed_by": issue.closed_by and {"login": issue.closed_by},
            "labels": [{"name": name} for name in issue.labels],
            "assignees": [{"login": login} for login in issue.assignees],
            "locked": issue.locked,
            "updated_at": self._updated(issue),
            "repository_url": f"{self.url}/repos/{self.repo}",
            **({"pull_request": {}} if issue.pull_request else {}),
        }

    def _pull(self, request, number):
        branches = self.branches.get(int(number))
        if branches is None:
            return _NOT_FOUND
        fork = {"full_name": f"stranger/fork-{number}", "pushed_at": branches.fork_pushed_at}
        head = {"sha": branches.pushes[-1][0], "ref": "change", "repo": fork}
        return Reply(200, {"state": self.issues[int(number)].state, "head": head, "base": {"sha": branches.base}})

    def _pulls_with(self, request, commit):
        merged = [number for number, branches in self.branches.items() if branches.merged_as == commit]
        return Reply(200, [{"number": number, "merged_at": self.issues[number].closed_at} for number in merged])

    def _page(self, request, items, shown):
        size, start = min(int(request.query.get("per_page", 30)), 100), int(request.query.get("after", 0))
        following = f"{self.url}{request.path}?{urlencode({**request.query, 'after': start + size})}"
        link = {"Link": f'<{following}>; rel="next"'} if start + size < len(items) else {}
        return Reply(200, [shown(item) for item in items[start : start + size]], link)

    def _list(self, request):
        query = request.query
        items = [
            issue
            for issue in self.issues.values()
            if not issue.fate
            and issue.number not in self.unlisted
            and (self.may_read_pull_requests or not issue.pull_request)
            and query.get("state", "open") in ("all", issue.state)
            and query.get("creator", issue.author) == issue.author
            and ("labels" not in query or (self.label_filter_works and query["labels"] in issue.labels))
        ]
        return self._page(request, self._in_order(query, items, self._updated), self._json)

    def _list_comments(self, request):
        pairs = [(issue, comment) for issue in self.issues.values() if not issue.fate for comment in issue.comments]

        def shown(pair):
            issue, comment = pair
            page = f"{self.url}/{self.repo}/{'pull' if issue.pull_request else 'issues'}/{issue.number}"
            return _comment_json(comment) | {
                "updated_at": self._updated(comment),
                "issue_url": f"{self.url}/repos/{self.repo}/issues/{issue.number}",
                "html_url": f"{page}#issuecomment-{comment.id}",
            }

        return self._page(request, self._in_order(request.query, pairs, lambda pair: self._updated(pair[1])), shown)

    def _in_order(self, query, items, updated):
        if query.get("sort") == "updated":
            items = sorted((item for item in items if updated(item) >= query.get("since", "")), key=updated)
        return items if query.get("direction") == "asc" else items[::-1]

    def _updated(self, item):
        """Tests change issues and comments directly, so a change is dated when it is first noticed."""
        state = [tuple(value) if isinstance(value, list) else value for value in vars(item).values()]
        if id(item) not in self._changes or self._changes[id(item)][1] != state:
            self._last_change += timedelta(seconds=self.seconds_a_change)
            self._changes[id(item)] = (item, state, f"{self._last_change:%Y-%m-%dT%H:%M:%SZ}")
        return self._changes[id(item)][2]

    def _create(self, request):
        fields = request.json
        if "title" not in fields or _too_long(fields):
            return Reply(422, {"message": "Validation Failed"})
        more = {name: fields.get(name, []) for name in ("labels", "assignees")}
        if not all(map(self._has_access, more["assignees"])) or len(more["assignees"]) > self.most_assignees:
            return Reply(422, {"message": "Validation Failed"})
        return Reply(201, self._json(self.file(fields["title"], fields["body"], BOT, **more)))

    def _has_access(self, login):
        return self.permissions.get(login) in ("write", "admin")

    def _on_issue(self, request, number, part):
        issue = self.issues.get(int(number))
        if issue is None or issue.fate == "hidden":
            return _NOT_FOUND
        if issue.pull_request and not self.may_read_pull_requests:
            return _NOT_ACCESSIBLE
        if issue.fate == "deleted":
            return Reply(410, {"message": "This issue was deleted"})
        if issue.fate == "transferred":
            return Reply(301, {}, {"Location": f"{self.url}/repos/acme/elsewhere/issues/{number}{part}"})
        if part == "/comments":
            return self._comments(request, issue)
        if part == "/labels":
            issue.labels = list(dict.fromkeys([*issue.labels, *request.json["labels"]]))
        elif part == "/assignees":
            assignees = list(dict.fromkeys([*issue.assignees, *filter(self._has_access, request.json["assignees"])]))
            if len(assignees) > self.most_assignees:
                return Reply(422, {"message": "Validation Failed"})
            issue.assignees = assignees
        elif request.verb == "PATCH":
            self._edit(issue, request.json)
        return Reply(200, self._json(issue))

    def _edit(self, issue, fields):
        if not _too_long(fields):  # GitHub answers 200 to an oversized edit, and keeps the old text
            for name in fields.keys() & {"title", "body", "labels", "assignees"}:
                setattr(issue, name, fields[name])
        if fields.get("state", issue.state) != issue.state:
            self.reopen(issue) if fields["state"] == "open" else self.close_issue(issue, fields["state_reason"], BOT)

    def _comments(self, request, issue):
        if request.verb == "GET":
            return self._page(request, issue.comments, _comment_json)
        if issue.locked:
            return Reply(403, {"message": "Unable to create comment because issue is locked."})
        if len(issue.comments) >= 2500:
            return Reply(403, {"message": "Commenting is disabled on issues with more than 2500 comments"})
        if _too_long(request.json):
            return Reply(422, {"message": "Validation Failed"})
        return Reply(201, _comment_json(self.say(issue, request.json["body"], BOT)))

    def _edit_comment(self, request, number):
        comment = next(said for issue in self.issues.values() for said in issue.comments if said.id == int(number))
        comment.body = request.json["body"]
        return Reply(200, _comment_json(comment))

    def _react(self, request, number):
        self.reactions.append((int(number), request.json["content"]))
        return Reply(201, {})

    def _permission(self, request, login):
        return Reply(200, {"permission": self.permissions[login]}) if login in self.permissions else _NOT_FOUND

    def _git(self, request):
        """Real git behind HTTP. Anyone may read, and a push needs the token."""
        secret = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        pushing = "git-receive-pack" in (request.query.get("service"), request.path.rpartition("/")[2])
        has_token = request.headers.get("authorization", "").split()[-1:] == [secret]
        if pushing and not (has_token and self.may_write):
            return Reply(403, b"")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._git_root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.verb,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request.data, env=env, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)


def _comment_json(comment):
    return {"id": comment.id, "user": {"login": comment.author}, "body": comment.body}


def _too_long(fields):
    body, labels = fields.get("body", ""), fields.get("labels", [])
    return (
        len(fields.get("title", "")) > 256
        or len(body) > 65_536
        or len(body.encode()) > 262_144
        or any(len(label) > 50 for label in labels)
    )

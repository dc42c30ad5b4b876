"""Issues on GitHub."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from http import HTTPStatus
from typing import Any

from bot.core.errors import OutageError, TriageError
from bot.core.settings.schema import Issues
from bot.core.system.console import warn
from bot.issues.trackers.github.api import Api, JsonObject, RefusedError
from bot.issues.trackers.github.changes import changes, time_of
from bot.issues.trackers.github.pull_requests import PullRequests
from bot.issues.trackers.github.unlisted import newest_numbers
from bot.issues.trackers.protocol import Comment, Edit, Issue, Page

_KIND = "github:"
_MOST_SINGLE_READS = 30  # past this many unlisted issues, listing by author is cheaper
_WRITING_ROLES = ("admin", "maintain", "write")
_NO_MORE_COMMENTS = ("locked", "2500 comments")  # GitHub's words for why an issue takes no comment
_DUPLICATE_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    stateReason duplicateOf { number repository { nameWithOwner } }
    timelineItems(last: 1, itemTypes: [MARKED_AS_DUPLICATE_EVENT, UNMARKED_AS_DUPLICATE_EVENT, REOPENED_EVENT]) {
      nodes { ... on MarkedAsDuplicateEvent { canonical { ... on Issue { number repository { nameWithOwner } } } } }
    }
  } }
}"""


class GitHubTracker:
    is_rate_limited = True
    lists_only_changes = True

    def __init__(self, api: Api, repository: str, settings: Issues) -> None:
        self.name = _KIND + repository.lower()
        self.pull_requests = PullRequests(api, repository)
        self._api = api
        self._repository = repository
        self._settings = settings
        self._issues_url = f"/repos/{repository}/issues"
        self._discovered_accounts: set[str] = set()  # the bot turned out to post as these
        self._highest_number = 0  # of the issues and pull requests seen so far

    def was_named(self, name: str) -> bool:
        """GitHub redirects a renamed repository's old name."""
        try:
            repository = self._api.call("GET", f"/repos/{name.removeprefix(_KIND)}")
        except RefusedError:
            return False
        return str(repository["full_name"]).lower() == self._current_repository_name.lower()

    def accounts(self) -> set[str]:
        configured = {login.lower() for login in self._settings.bot_accounts}
        return configured | self._token_accounts | self._discovered_accounts

    @cached_property
    def _token_accounts(self) -> set[str]:
        """A person's token can say whose it is. GITHUB_TOKEN and an app's token cannot."""
        try:
            user = self._api.call("GET", "/user")
        except RefusedError as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                raise
            return set()
        return {user["login"].lower()}

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        self.check_issues_are_on()
        wanted = set(numbers)
        if thorough:
            issues = self._list_by_author()
            issues |= self._newest_issues()
        else:
            issues = self._list(labels=self._settings.label)
            if len(wanted - issues.keys()) > _MOST_SINGLE_READS:
                issues |= self._list_by_author()

        not_found = []
        for number in wanted - issues.keys():
            try:
                issues[number] = self._read(number)
            except RefusedError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    not_found.append(number)
                elif error.status != HTTPStatus.GONE:
                    raise

        # A deleted issue is "gone". While other issues can be read, one that is "not found" was transferred
        # to a repository that this token cannot see.
        if issues:
            for number in not_found:
                issues[number] = Issue(number=number, title="", body="", author="", transferred=True)
        return issues

    def _list(self, **filters: str) -> dict[int, Issue]:
        """Read to the end, oldest first and in every state, since nothing else keeps pages from shifting."""
        issues = {}
        for data in self._api.pages(self._issues_url, state="all", sort="created", direction="asc", **filters):
            self._note_number(data["number"])
            if "pull_request" not in data:
                issues[data["number"]] = self._parse_issue(data)
        return issues

    def _list_by_author(self) -> dict[int, Issue]:
        issues: dict[int, Issue] = {}
        for account in sorted(self.accounts()):
            try:
                issues |= self._list(creator=account)
            except RefusedError as error:
                no_such_account = error.status == HTTPStatus.UNPROCESSABLE_ENTITY
                if not no_such_account:
                    raise
        return issues

    def _newest_issues(self) -> dict[int, Issue]:
        """Return the issues that are too new for any list to show."""
        for newest_listed in self._api.call("GET", self._issues_url, state="all", per_page=1):
            self._note_number(newest_listed["number"])
        return {issue.number: issue for issue in self._read_past_highest()}

    def _read_past_highest(self) -> list[Issue]:
        """Lists lag behind writes, and reading by number does not."""
        read = cache(self._read_any)
        numbers = newest_numbers(self._highest_number, lambda number: read(number) is not None)
        self._note_number(max(numbers, default=0))
        found = {number: read(number) for number in numbers}
        return [self._parse_issue(data, requested_number=number) for number, data in found.items() if data]

    def _read_any(self, number: int) -> JsonObject | None:
        """None if the number is free, and nothing if it is that of a pull request or of a deleted issue."""
        try:
            data: JsonObject = self._api.call("GET", self._issue_url(number))
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            if error.status in (HTTPStatus.GONE, HTTPStatus.FORBIDDEN):
                return {}
            raise
        return {} if "pull_request" in data else data

    def _note_number(self, number: int) -> None:
        self._highest_number = max(self._highest_number, number)

    def get(self, number: int) -> Issue | None:
        try:
            return self._read(number)
        except RefusedError as error:
            if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                return None
            raise

    def changed_issues(self, since: datetime) -> Iterator[Page[Issue]]:
        for page in changes(self._api, self._issues_url, since, state="all"):
            issues = [self._parse_issue(data) for data in page.items if "pull_request" not in data]
            yield Page(items=issues, next_since=page.next_since, is_last=page.is_last)

    def changed_comments(self, since: datetime) -> Iterator[Page[Comment]]:
        try:
            for page in changes(self._api, f"{self._issues_url}/comments", since):
                on_issues = [data for data in page.items if "/pull/" not in data.get("html_url", "")[-50:]]
                yield Page(items=list(map(_parse_comment, on_issues)), next_since=page.next_since, is_last=page.is_last)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            warn("This server has no list of all comments, so errors in comments are not matched.")
            yield Page(items=[], next_since=since, is_last=True)

    def _issue_url(self, number: int) -> str:
        return f"{self._issues_url}/{number}"

    def _read(self, number: int) -> Issue:
        data = self._api.call("GET", self._issue_url(number))
        return self._parse_issue(data, requested_number=number)

    def _parse_issue(self, data: JsonObject, requested_number: int | None = None) -> Issue:
        """A request for a transferred issue is redirected to its new repository and number."""
        number = requested_number or data["number"]
        return Issue(
            number=number,
            title=data["title"],
            body=data.get("body") or "",
            author=_login(data, "user"),
            open=data["state"] == "open",
            reason=data.get("state_reason") or "",
            closed_at=time_of(data, "closed_at"),
            closed_by=_login(data, "closed_by"),
            labels=frozenset(label["name"] for label in data.get("labels", ())),
            assignees=frozenset(user["login"].lower() for user in data.get("assignees") or ()),
            locked=bool(data.get("locked")),
            is_pull_request="pull_request" in data,
            transferred=self._is_in_another_repository(data) or number != data["number"],
        )

    def _is_in_another_repository(self, data: JsonObject) -> bool:
        url: str = data.get("repository_url", "")
        repository = url.lower().rpartition("/repos/")[2]
        return bool(repository) and not self._is_this_repository(repository)

    def _is_this_repository(self, name: str) -> bool:
        """A renamed repository redirects too, and its issues are still ours."""
        return name.lower() == self._repository.lower() or name.lower() == self._current_repository_name.lower()

    @property
    def _current_repository_name(self) -> str:
        return str(self._about_repository["full_name"])

    @cached_property
    def _about_repository(self) -> JsonObject:
        return dict(self._api.call("GET", f"/repos/{self._repository}"))

    def check_issues_are_on(self) -> None:
        """With issues off, every issue reads as deleted."""
        if self._about_repository.get("has_issues") is False:
            raise TriageError(
                f"{self._repository} has issues turned off, as a fork has at first. "
                "Turn them on under Settings, General, Features."
            )
        if self._about_repository.get("archived"):
            raise TriageError(f"{self._repository} is archived, so nothing can be written. Unarchive it.")

    def check_may_file(self) -> None:
        """GitHub checks the permission before the fields, so an issue with no title asks without filing anything."""
        try:
            self._api.call("POST", self._issues_url, {})
        except RefusedError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise

    def may_read_pull_requests(self) -> bool:
        try:
            self._api.call("GET", f"/repos/{self._repository}/pulls", per_page=1)
        except RefusedError:
            return False
        return True

    def create(self, title: str, body: str, labels: Sequence[str], assignees: Sequence[str] = ()) -> Issue:
        def attempt(may_have_landed: bool) -> Issue:
            if may_have_landed:
                landed = self._find_created(title, body)
                if landed:
                    return landed
            return self._parse_issue(
                self._post_issue({"title": title, "body": body, "labels": list(labels)}, assignees)
            )

        issue = self._api.persist(attempt)
        self._note_number(issue.number)
        if issue.author not in self.accounts():
            warn(f"The bot posts as {issue.author}. Add that to issues.bot-accounts, so that its markers count.")
            self._discovered_accounts.add(issue.author)
        dropped_labels = _lower_case(labels) - _lower_case(issue.labels)
        if dropped_labels:
            warn(f"GitHub dropped the labels of issue {issue.number}. The token needs push access or `issues: write`.")
        if unassigned := [login for login in assignees if login not in issue.assignees]:
            self.add_assignees(issue.number, unassigned)
        return issue

    def _post_issue(self, fields: JsonObject, assignees: Sequence[str]) -> Any:
        """GitHub refuses the whole issue if one of the assignees has no access."""
        if assignees:
            try:
                return self._api.send("POST", self._issues_url, fields | {"assignees": list(assignees)}).data
            except RefusedError as error:
                if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                    raise
        return self._api.send("POST", self._issues_url, fields).data

    def _find_created(self, title: str, body: str) -> Issue | None:
        """Look for the issue that a request may have created, though its reply was lost."""
        candidates = self._read_past_highest()
        candidates += self._list(labels=self._settings.label).values()
        for issue in candidates:
            if issue.title == title and issue.body == body:
                return issue
        return None

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        return self._api.persist(lambda _: self._edit_once(number, change))

    def _edit_once(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        issue = self.get(number)
        # PyGithub follows a redirect with the same verb, so a write would land in the other repository.
        if issue is None or issue.transferred:
            return issue
        edit = change(issue)
        if edit is None:
            return issue

        reply = self._api.send("PATCH", self._issue_url(number), _fields_to_patch(issue, edit))
        edited = self._parse_issue(reply.data, requested_number=number)
        if not _same_words(edited.body, edit.body):
            raise TriageError(f"GitHub kept the old text of issue {number}. Shorten what people added to it.")
        return edited

    def add_labels(self, number: int, labels: Sequence[str]) -> bool:
        return self._add(number, "labels", labels) is not None

    def add_assignees(self, number: int, logins: Sequence[str]) -> bool:
        """GitHub passes over those who have no access, without a word."""
        reply = self._add(number, "assignees", logins)
        if reply and (refused := set(logins) - self._parse_issue(reply).assignees):
            warn(f"GitHub would not assign {', '.join(sorted(refused))} to issue {number}. Check issues.routes.")
        return reply is not None

    def _add(self, number: int, what: str, names: Sequence[str]) -> Any:
        """Add labels or assignees. Returns the reply, which is empty for a refusal, or None if GitHub is failing."""
        try:
            return self._api.call("POST", f"{self._issue_url(number)}/{what}", {what: list(names)})
        except (OutageError, RefusedError) as error:
            warn(f"Issue {number} did not get the {what} {', '.join(names)}. {error}")
            is_final = isinstance(error, RefusedError) and error.status == HTTPStatus.UNPROCESSABLE_ENTITY
            return {} if is_final else None  # an issue takes a hundred labels, and ten assignees or only one

    def comment(self, number: int, tag: str, text: str) -> None:
        try:
            self._api.persist(lambda _: self._comment_once(number, tag, text))
        except RefusedError as error:
            if not _takes_no_comments(error):
                raise
            warn(f"Issue {number} takes no comments, so it gets none.")

    def _comment_once(self, number: int, tag: str, text: str) -> None:
        url = f"{self._issue_url(number)}/comments"
        body = f"{tag}\n{text}"
        earlier = self._find_own_comment(url, tag)
        if earlier is None:
            self._api.send("POST", url, {"body": body})
        elif not _same_words(earlier["body"], body):
            self._api.send("PATCH", f"{self._issues_url}/comments/{earlier['id']}", {"body": body})

    def _find_own_comment(self, url: str, tag: str) -> JsonObject | None:
        for comment in self._api.pages(url):
            body = comment.get("body") or ""
            if body.startswith(tag) and _login(comment, "user") in self.accounts():
                return comment
        return None

    def duplicate_of(self, number: int) -> int | None:
        owner, name = self._repository.split("/")
        try:
            reply = self._api.graphql(_DUPLICATE_QUERY, {"owner": owner, "name": name, "number": number})
        except RefusedError:  # on a server without GraphQL, the issue just stays closed
            return None
        original = _original_of(_nested(reply, "data", "repository", "issue"))
        if not original:
            return None
        if not self._is_this_repository(original["repository"]["nameWithOwner"]):
            return None
        return int(original["number"])

    def merged_by(self, commit: str) -> int | None:
        return self.pull_requests.merged_by(commit)

    def may_write(self, login: str) -> bool:
        """`author_association` says nothing of a role, so the API is asked. Only its answer can be a no."""
        if not login:
            return False
        try:
            access = self._api.call("GET", f"/repos/{self._repository}/collaborators/{login}/permission")
        except TriageError as error:
            if isinstance(error, RefusedError) and error.status == HTTPStatus.NOT_FOUND:
                return False
            problem = f"Could not check the permission of {login}, so the command was not run. Run this job again."
            raise TriageError(f"{problem}\n{error}") from error
        return access.get("permission") in _WRITING_ROLES or access.get("role_name") in _WRITING_ROLES

    def react(self, comment: int, content: str) -> None:
        with suppress(TriageError):  # a reaction is a courtesy, and the command must go on without it
            self._api.call("POST", f"{self._issues_url}/comments/{comment}/reactions", {"content": content})


def _nested(data: JsonObject | None, *keys: str) -> JsonObject:
    """Follow `keys` through nested objects. One that is missing or null counts as empty."""
    inner = data or {}
    for key in keys:
        inner = inner.get(key) or {}
    return inner


def _login(data: JsonObject, role: str) -> str:
    login = _nested(data, role).get("login") or ""
    return login.lower()


def _parse_comment(data: JsonObject) -> Comment:
    return Comment(
        id=data["id"],
        issue=int(data["issue_url"].rpartition("/")[2]),
        author=_login(data, "user"),
        body=data.get("body") or "",
    )


def _original_of(issue: JsonObject) -> JsonObject:
    """Return the issue that this one was closed as a duplicate of, or else was last marked as a duplicate of."""
    if original := _nested(issue, "duplicateOf"):
        return original
    events = _nested(issue, "timelineItems").get("nodes")
    if not events:
        return {}
    return _nested(events[-1], "canonical")


def _fields_to_patch(issue: Issue, edit: Edit) -> dict[str, str]:
    fields = {"body": edit.body}
    if edit.title != issue.title:
        fields["title"] = edit.title
    if edit.open != issue.open:
        fields["state"] = "open" if edit.open else "closed"
        fields["state_reason"] = edit.reason or "reopened"
    return fields


def _takes_no_comments(refusal: RefusedError) -> bool:
    if refusal.status != HTTPStatus.FORBIDDEN:
        return False
    return any(words in refusal.reason for words in _NO_MORE_COMMENTS)


def _same_words(one: str, other: str) -> bool:
    return one.split() == other.split()


def _lower_case(labels: Collection[str]) -> set[str]:
    return {label.lower() for label in labels}

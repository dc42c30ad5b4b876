"""Issues on GitHub."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from bot.core.config import Issues
from bot.core.console import warn
from bot.core.errors import TriageError
from bot.core.records import LONG_AGO
from bot.issues.github_api import Api, RefusedError
from bot.issues.protocol import Edit, Issue

_MOST_SINGLE_READS = 30  # past this many unlisted issues, listing by author is cheaper
_DUPLICATE = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    stateReason duplicateOf { number repository { nameWithOwner } }
    timelineItems(last: 1, itemTypes: [MARKED_AS_DUPLICATE_EVENT, UNMARKED_AS_DUPLICATE_EVENT, REOPENED_EVENT]) {
      nodes { ... on MarkedAsDuplicateEvent { canonical { ... on Issue { number repository { nameWithOwner } } } } }
    }
  } }
}"""


class GitHubTracker:
    limits_new_issues = True

    def __init__(self, api: Api, repository: str, settings: Issues) -> None:
        self._api, self._repository, self._settings = api, repository, settings
        self.name, self._issues = f"github:{repository.lower()}", f"/repos/{repository}/issues"
        self._also: set[str] = set()
        self._highest = 0

    @cached_property
    def _own_login(self) -> set[str]:
        """A person's token can say whose it is. GITHUB_TOKEN and an app's cannot."""
        try:
            return {self._api.call("GET", "/user")["login"].lower()}
        except RefusedError as error:
            if error.status == 401:
                raise
            return set()

    def accounts(self) -> set[str]:
        return {login.lower() for login in self._settings.bot_accounts} | self._own_login | self._also

    @cached_property
    def _present_name(self) -> str:
        return str(self._api.call("GET", f"/repos/{self._repository}")["full_name"])

    def _issue(self, data: dict[str, Any], asked: int | None = None) -> Issue:
        home = data.get("repository_url", "").lower().rpartition("/repos/")[2] or self._repository.lower()
        # A renamed repository redirects too, and its issues are still ours.
        elsewhere = home != self._repository.lower() and home != self._present_name.lower()
        closed_at = data.get("closed_at")
        return Issue(
            asked or data["number"],
            data["title"],
            data.get("body") or "",
            ((data.get("user") or {}).get("login") or "").lower(),
            open=data["state"] == "open",
            reason=data.get("state_reason") or "",
            closed_at=datetime.fromisoformat(closed_at.replace("Z", "+00:00")) if closed_at else LONG_AGO,
            closed_by=((data.get("closed_by") or {}).get("login") or "").lower(),
            labels=frozenset(label["name"] for label in data.get("labels", ())),
            transferred=elsewhere or asked not in (None, data["number"]),
        )

    def _list(self, **filters: str) -> dict[int, Issue]:
        """To the end, oldest first and in every state, since nothing else keeps pages from shifting."""
        found = {}
        for data in self._api.pages(self._issues, state="all", sort="created", direction="asc", **filters):
            self._highest = max(self._highest, data["number"])
            if "pull_request" not in data:
                found[data["number"]] = self._issue(data)
        return found

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        found = {} if thorough else self._list(labels=self._settings.label)
        if thorough or len(set(numbers) - found.keys()) > _MOST_SINGLE_READS:
            for account in sorted(self.accounts()):
                try:
                    found |= self._list(creator=account)
                except RefusedError as error:
                    if error.status != 422:  # no such account
                        raise
        if thorough:
            self._highest = max(
                [
                    self._highest,
                    *(item["number"] for item in self._api.call("GET", self._issues, state="all", per_page=1)),
                ]
            )
            found |= {issue.number: issue for issue in self._newer()}
            self._highest = max([self._highest, *found])
        hidden = []
        for number in set(numbers) - found.keys():
            try:
                found[number] = self._read(number)
            except RefusedError as error:
                if error.status not in (404, 410):
                    raise
                hidden += [number] * (error.status == 404)
        # Deleted is 410. While other issues can be read, 404 is a transfer to where this token cannot see.
        return found | {number: Issue(number, "", "", "", transferred=True) for number in hidden if found}

    def _newer(self) -> Iterable[Issue]:
        """Lists lag behind writes, and reading by number does not."""
        number = self._highest
        while True:
            try:
                data = self._api.call("GET", f"{self._issues}/{(number := number + 1)}")
            except RefusedError as error:
                if error.status == 410:
                    continue
                if error.status == 404:
                    return
                raise
            if "pull_request" not in data:
                yield self._issue(data, number)

    def _read(self, number: int) -> Issue:
        return self._issue(self._api.call("GET", f"{self._issues}/{number}"), number)

    def get(self, number: int) -> Issue | None:
        try:
            return self._read(number)
        except RefusedError as error:
            if error.status in (404, 410):
                return None
            raise

    def create(self, title: str, body: str, labels: Sequence[str]) -> Issue:
        def attempt(doubt: bool) -> Issue:
            if doubt:
                candidates = [*self._newer(), *self._list(labels=self._settings.label).values()]
                if landed := next((issue for issue in candidates if (issue.title, issue.body) == (title, body)), None):
                    return landed
            return self._issue(
                self._api.send("POST", self._issues, {"title": title, "body": body, "labels": list(labels)})[1]
            )

        issue = self._api.persist(attempt)
        self._highest = max(self._highest, issue.number)
        if issue.author not in self.accounts():
            warn(f"The bot posts as {issue.author}. Add that to issues.bot-accounts, so that its markers count.")
            self._also.add(issue.author)
        if not {label.lower() for label in labels} <= {label.lower() for label in issue.labels}:
            warn(f"GitHub dropped the labels of issue {issue.number}. The token needs push access or `issues: write`.")
        return issue

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        def attempt(_: bool) -> Issue | None:
            issue = self.get(number)
            # PyGithub follows a redirect with the same verb, so a write would land in the other repository.
            if issue is None or issue.transferred or (edit := change(issue)) is None:
                return issue
            fields = {"body": edit.body} | ({"title": edit.title} if edit.title != issue.title else {})
            if edit.open != issue.open:
                fields |= {"state": "open" if edit.open else "closed", "state_reason": edit.reason or "reopened"}
            after = self._issue(self._api.send("PATCH", f"{self._issues}/{number}", fields)[1], number)
            if after.body.split() != edit.body.split():
                raise TriageError(f"GitHub kept the old text of issue {number}. Shorten what people added to it.")
            return after

        return self._api.persist(attempt)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        try:
            self._api.call("POST", f"{self._issues}/{number}/labels", {"labels": list(labels)})
        except RefusedError as error:
            if error.status != 422:  # it has a hundred already
                raise

    def comment(self, number: int, tag: str, text: str) -> None:
        url, body = f"{self._issues}/{number}/comments", f"{tag}\n{text}"

        def attempt(_: bool) -> None:
            for said in self._api.pages(url):
                if (said.get("body") or "").startswith(tag) and (said.get("user") or {}).get(
                    "login", ""
                ).lower() in self.accounts():
                    if said["body"].split() != body.split():
                        self._api.send("PATCH", f"{self._issues}/comments/{said['id']}", {"body": body})
                    return
            self._api.send("POST", url, {"body": body})

        try:
            self._api.persist(attempt)
        except RefusedError as error:
            if error.status != 403 or not any(word in str(error) for word in ("locked", "2500 comments")):
                raise
            warn(f"Issue {number} takes no comments, so it gets none.")

    def duplicate_of(self, number: int) -> int | None:
        owner, name = self._repository.split("/")
        try:
            reply = self._api.graphql(_DUPLICATE, {"owner": owner, "name": name, "number": number})
        except RefusedError:  # a server without GraphQL: the issue then just stays closed
            return None
        issue = (((reply or {}).get("data") or {}).get("repository") or {}).get("issue") or {}
        events = (issue.get("timelineItems") or {}).get("nodes") or [{}]
        other = issue.get("duplicateOf") or (events[-1] or {}).get("canonical")
        return (
            other["number"]
            if other and other["repository"]["nameWithOwner"].lower() == self._repository.lower()
            else None
        )

    def may_write(self, login: str) -> bool:
        """`author_association` says nothing of a role, so the API is asked. Any doubt is a no."""
        try:
            reply = self._api.call("GET", f"/repos/{self._repository}/collaborators/{login}/permission")
        except TriageError:
            return False
        return bool({reply.get("permission"), reply.get("role_name")} & {"admin", "maintain", "write"})

    def react(self, comment: int, content: str) -> None:
        with suppress(TriageError):  # a courtesy, which must not cost the command
            self._api.call("POST", f"{self._issues}/comments/{comment}/reactions", {"content": content})

"""Pull requests on GitHub."""

from datetime import datetime
from http import HTTPStatus
from typing import Literal

from bot.core.errors import OutageError
from bot.core.records.case_list import Pull
from bot.issues.trackers.github.api import Api, JsonObject, RefusedError
from bot.issues.trackers.github.changes import time_of

Refusal = Literal["no-pull-request", "moved"]


class PullRequests:
    def __init__(self, api: Api, repository: str) -> None:
        self._api = api
        self._url = f"/repos/{repository}"

    def as_it_was(self, number: int, asked_at: datetime) -> Pull | Refusal:
        """A comment's event does not name the head. So the present one counts only if it was pushed before then."""
        try:
            data = self._api.call("GET", f"{self._url}/pulls/{number}")
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return "no-pull-request"
        if data["state"] != "open" or not data["head"].get("repo"):
            return "no-pull-request"
        if not self._was_pushed_before(data["head"], asked_at):
            return "moved"
        return Pull(number=number, head=data["head"]["sha"], base=data["base"]["sha"])

    def _was_pushed_before(self, head: JsonObject, time: datetime) -> bool:
        """A commit's own dates are its author's to choose, so only GitHub's records of pushes are believed."""
        if time_of(head["repo"], "pushed_at") < time:
            return True
        url = f"/repos/{head['repo']['full_name']}/activity"
        try:
            pushes = self._api.call("GET", url, ref=f"refs/heads/{head['ref']}", per_page=1)
        except RefusedError:
            return False
        return any(push["after"] == head["sha"] and time_of(push, "timestamp") < time for push in pushes)

    def merged_by(self, commit: str) -> int | None:
        try:
            pulls = self._api.call("GET", f"{self._url}/commits/{commit}/pulls")
        except (OutageError, RefusedError):
            return None
        return next((int(pull["number"]) for pull in pulls if pull.get("merged_at")), None)

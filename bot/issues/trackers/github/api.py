"""Requests to GitHub through PyGithub, each sent once, with rate limits waited out.

PyGithub's own retry re-sends a POST that may have landed, and its objects fetch each missing attribute with a
hidden request. So its retry is off, and replies are read as JSON.
"""

import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import requests
from github import Auth, Github, GithubException

from bot.core.errors import OutageError, TriageError
from bot.core.system.console import warn
from bot.core.system.pace import Pace

T = TypeVar("T")
JsonObject = dict[str, Any]

_MOST_TRIES = 5
_MOST_REDIRECTS = 4
_PAGE_SIZE = 100
_QUOTED_CHARACTERS = 300  # of a refusal for which there is no advice

# These times are in seconds.
_LONGEST_WAIT = 900
_LONGEST_SILENT_WAIT = 5
_RATE_LIMIT_WAIT = 60  # for each try so far, if GitHub does not say how long the limit lasts

_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Check GITHUB_TOKEN.",
    HTTPStatus.FORBIDDEN: "Check that the token has `issues: write`.",
    HTTPStatus.NOT_FOUND: "Check the repository's name, and that the token can see it.",
    HTTPStatus.GONE: "Check that the repository has issues turned on.",
}


class Reply(NamedTuple):
    headers: JsonObject
    data: Any


class RefusedError(TriageError):
    """GitHub refused a request, and would refuse it again."""

    def __init__(self, status: int, message: str, reason: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason  # in GitHub's own words


class _TransientError(Exception):
    """The request may succeed if it is sent again."""


class _FaultError(_TransientError):
    """The network or the server failed, so a write may or may not have landed."""


class _RateLimitError(_TransientError):
    """GitHub did not carry out the request. `seconds` is how long the limit lasts, if it said so."""

    def __init__(self, seconds: float | None) -> None:
        super().__init__("its rate limit was reached")
        self.seconds = seconds


class Api:
    def __init__(self, url: str, token: str, pace: Pace) -> None:
        self._pace = pace
        self._url = url.rstrip("/")
        client = Github(
            base_url=self._url,
            auth=Auth.Token(token),
            retry=None,
            timeout=30,
            seconds_between_requests=0,
            seconds_between_writes=pace.between_writes,
            user_agent="migraphx-triage",
            api_version="2022-11-28",
        )
        self._requester = client.requester

    def send(self, verb: str, url: str, body: object = None, **query: Any) -> Reply:
        """Send one request, once. Call this inside `persist`, which handles the failures that may pass."""
        for _ in range(_MOST_REDIRECTS):
            reply = self._request(verb, url, body, query)
            if not _is_redirect(reply):
                return reply
            url = reply.headers["location"]
            query = {}
            if not url.startswith(f"{self._url}/"):
                break
        reason = "it redirects to another server, or in a circle"
        message = f"GitHub did not carry out {verb} {url}: {reason}. Check the repository's name."
        raise RefusedError(HTTPStatus.TEMPORARY_REDIRECT, message, reason)

    def _request(self, verb: str, url: str, body: object, query: JsonObject) -> Reply:
        try:
            headers, data = self._requester.requestJsonAndCheck(verb, url, parameters=query or None, input=body)
        except requests.RequestException as error:
            raise _FaultError(type(error).__name__) from error
        except GithubException as error:
            raise _classify(error, request=f"{verb} {url}") from error
        return Reply(headers=headers, data=data)

    def persist(self, attempt: Callable[[bool], T]) -> T:
        """Call `attempt` until it succeeds. Its argument says whether an earlier call's write may have landed."""
        may_have_landed = False
        tries = 0
        while True:
            try:
                return attempt(may_have_landed)
            except _TransientError as error:
                tries += 1
                if isinstance(error, _FaultError):
                    may_have_landed = True
                self._wait_or_give_up(error, tries)

    def _wait_or_give_up(self, error: _TransientError, tries: int) -> None:
        seconds = self._seconds_to_wait(error, tries)
        if tries == _MOST_TRIES or seconds > _LONGEST_WAIT:
            raise OutageError(f"GitHub did not answer: {error}. Nothing is lost; try again later.") from error
        if seconds > _LONGEST_SILENT_WAIT:
            warn(f"GitHub: {error}. Waiting {seconds:.0f} s.")
        self._pace.sleep(seconds)

    def _seconds_to_wait(self, error: _TransientError, tries: int) -> float:
        if not isinstance(error, _RateLimitError):
            return self._pace.first_retry * 2.0**tries
        if error.seconds is None or error.seconds < 0:
            return _RATE_LIMIT_WAIT * tries
        return error.seconds

    def call(self, verb: str, url: str, body: object = None, **query: Any) -> Any:
        """Send a request that is harmless to repeat, and return the data of its reply."""
        return self._send_with_retries(verb, url, body, query).data

    def _send_with_retries(self, verb: str, url: str, body: object, query: JsonObject) -> Reply:
        return self.persist(lambda _: self.send(verb, url, body, **query))

    def pages(self, url: str, **query: Any) -> Iterator[JsonObject]:
        """Yield the items of every page of a list."""
        reply = self.first_page(url, **query)
        yield from reply.data
        while link := next_page(reply):
            reply = self.page(link)
            yield from reply.data

    def first_page(self, url: str, **query: Any) -> Reply:
        return self._send_with_retries("GET", url, body=None, query=query | {"per_page": _PAGE_SIZE})

    def page(self, link: str) -> Reply:
        return self._send_with_retries("GET", link, body=None, query={})

    def graphql(self, query: str, variables: JsonObject) -> Any:
        body = {"query": query, "variables": variables}
        return self.call("POST", self._requester.graphql_url, body)


def _is_redirect(reply: Reply) -> bool:
    """Whether it is the 307 that a write to a renamed repository gets. PyGithub takes that for a success.

    It hides the status too. A reply that has created something also names a location, but it has no `message`.
    """
    if "location" not in reply.headers:
        return False
    return not reply.data or (isinstance(reply.data, dict) and "message" in reply.data)


def next_page(reply: Reply) -> str:
    for link in requests.utils.parse_header_links(reply.headers.get("link", "")):
        if link.get("rel") == "next":
            return link["url"]
    return ""


def _classify(error: GithubException, request: str) -> Exception:
    """Tell a rate limit, a fault and a refusal apart."""
    headers = error.headers or {}
    message = ""
    if isinstance(error.data, dict):
        message = str(error.data.get("message", ""))

    if _is_rate_limit(error.status, headers, message):
        return _RateLimitError(_rate_limit_seconds(headers))
    if error.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return _FaultError(f"status {error.status}")
    advice = _ADVICE.get(error.status) or str(error.data)[:_QUOTED_CHARACTERS]
    return RefusedError(error.status, f"GitHub refused {request}: {error.status} {message}. {advice}", message)


def _is_rate_limit(status: int, headers: dict[str, str], message: str) -> bool:
    if status == HTTPStatus.FORBIDDEN:
        return _is_quota_spent(headers) or "retry-after" in headers or "rate limit" in message.lower()
    return status == HTTPStatus.TOO_MANY_REQUESTS


def _is_quota_spent(headers: dict[str, str]) -> bool:
    return headers.get("x-ratelimit-remaining") == "0"


def _rate_limit_seconds(headers: dict[str, str]) -> float | None:
    if "retry-after" in headers:
        return float(headers["retry-after"])
    if _is_quota_spent(headers):
        reset_time = float(headers.get("x-ratelimit-reset", 0))
        return max(reset_time - time.time() + 1, 0)
    return None

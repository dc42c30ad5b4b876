"""Requests to GitHub through PyGithub, each sent once, with rate limits waited out.

PyGithub's own retry re-sends a POST that may have landed, and its objects fetch each missing attribute with a
hidden request. So its retry is off, and replies are read as JSON.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from github import Auth, Github, GithubException

from bot.core.console import warn
from bot.core.errors import TriageError

T = TypeVar("T")
_TRIES, _LONGEST_WAIT = 5, 900


class RefusedError(TriageError):
    """GitHub said no, and will say it again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _PassingError(Exception):
    """A limit or a fault that may pass. After a fault, a write may have landed."""

    def __init__(self, message: str, wait: float | None) -> None:
        super().__init__(message)
        self.wait = wait


class Api:
    def __init__(self, url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
        self._sleep, self._backoff = sleep, 0.05 if local else 2
        self._requester = Github(
            base_url=url.rstrip("/"),
            auth=Auth.Token(token),
            retry=None,
            timeout=30,
            seconds_between_requests=0,
            seconds_between_writes=0 if local else 1,  # what GitHub asks of clients
            user_agent="migraphx-triage",
            api_version="2022-11-28",
        ).requester

    def send(self, verb: str, url: str, body: object = None, **query: Any) -> tuple[dict[str, Any], Any]:
        """One request. Call it inside `persist`."""
        try:
            return self._requester.requestJsonAndCheck(verb, url, parameters=query or None, input=body)
        except requests.RequestException as error:
            raise _PassingError(type(error).__name__, None) from error
        except GithubException as error:
            headers, said = (
                error.headers or {},
                str(error.data.get("message", "") if isinstance(error.data, dict) else ""),
            )
            spent = headers.get("x-ratelimit-remaining") == "0"
            if error.status == 429 or (
                error.status == 403 and (spent or "retry-after" in headers or "rate limit" in said.lower())
            ):
                reset = float(headers.get("x-ratelimit-reset", 0)) - time.time() + 1
                wait = float(headers["retry-after"]) if "retry-after" in headers else max(reset, 0) if spent else -1
                raise _PassingError("its rate limit was reached", wait) from error
            if error.status >= 500:
                raise _PassingError(f"status {error.status}", None) from error
            advice = {
                401: "Check GITHUB_TOKEN.",
                403: "Check that the token has `issues: write`.",
                404: "Check the repository's name, and that the token can see it.",
                410: "Check that the repository has issues turned on.",
            }.get(error.status, str(error.data)[:300])
            raise RefusedError(error.status, f"GitHub refused {verb} {url}: {error.status} {said}. {advice}") from error

    def persist(self, attempt: Callable[[bool], T]) -> T:
        """Call `attempt` until it is through. Its argument says whether an earlier call's write may have landed."""
        doubt, tries = False, 0
        while True:
            try:
                return attempt(doubt)
            except _PassingError as error:
                tries += 1
                wait = self._backoff * 2**tries if error.wait is None else 60 * tries if error.wait < 0 else error.wait
                if tries == _TRIES or wait > _LONGEST_WAIT:
                    raise TriageError(
                        f"GitHub did not answer: {error}. Nothing is lost; publish again later."
                    ) from error
                if wait > 5:
                    warn(f"GitHub: {error}. Waiting {wait:.0f} s.")
                doubt = doubt or error.wait is None
                self._sleep(wait)

    def call(self, verb: str, url: str, body: object = None, **query: Any) -> Any:
        """A request that is harmless to repeat."""
        return self.persist(lambda _: self.send(verb, url, body, **query))[1]

    def pages(self, url: str, **query: Any) -> Iterator[dict[str, Any]]:
        query["per_page"] = 100
        while url:
            headers, items = self.persist(lambda _: self.send("GET", url, **query))  # noqa: B023  (called at once)
            yield from items
            links = requests.utils.parse_header_links(headers.get("link", ""))
            url, query = next((link["url"] for link in links if link.get("rel") == "next"), ""), {}

    def graphql(self, query: str, variables: dict[str, Any]) -> Any:
        return self.call("POST", self._requester.graphql_url, {"query": query, "variables": variables})

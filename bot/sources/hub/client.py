"""huggingface_hub's HTTP client, with limits on time. Its own has none, so a stalled listing waits for ever."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from math import inf

import httpx2
import huggingface_hub

_deadline: ContextVar[float] = ContextVar("deadline", default=inf)
_OWN_REQUEST_HOOKS = tuple(huggingface_hub.get_session().event_hooks["request"])


class TooSlowError(Exception):
    """The time is up. This is not one of httpx's errors, since huggingface_hub would retry after those."""


def limit_silence(seconds: float) -> None:
    def limit_request(request: httpx2.Request) -> None:
        """Set the time-out on the request itself. Listings ask for none, which outranks any that the client has."""
        _check_time()
        request.extensions["timeout"] = httpx2.Timeout(seconds).as_dict()

    hooks: dict[str, list[Callable[..., object]]] = {
        "request": [limit_request, *_OWN_REQUEST_HOOKS],
        "response": [_watch_response],
    }
    huggingface_hub.set_client_factory(partial(httpx2.Client, event_hooks=hooks, follow_redirects=True))


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Make this thread's requests raise TooSlowError once the time is up, however steadily their bytes come."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def _check_time() -> None:
    if time.monotonic() > _deadline.get():
        raise TooSlowError("It gave no whole answer in time.")


def _watch_response(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _WatchedStream(response.stream)


class _WatchedStream(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            _check_time()
            yield chunk

    def close(self) -> None:
        self._stream.close()

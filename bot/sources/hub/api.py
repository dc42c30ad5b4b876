"""The Hugging Face Hub: listing, pinning and downloading, with its errors sorted into ours."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from bot.core.errors import ModelError, download_too_slow, is_disk_full
from bot.core.settings.schema import Limits

T = TypeVar("T")

_TRIES = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 310
_SILENCES_FOR_AN_ANSWER = 12  # by default, that outlasts the five minutes of a rate limit
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_LONGEST_DETAIL = 2000


@dataclass(frozen=True)
class HubRepository:
    name: str
    commit: str
    downloads: int
    files: dict[str, int]  # sizes, or 0 where the Hub gave none
    task: str = ""


def _status(error: BaseException) -> int:
    """The HTTP status behind an error, or 0 if there was no response."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", 0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and its causes. Downloads wrap the Hub's refusal in an error that looks like an outage."""
    while error is not None:
        yield error
        error = error.__cause__


def _is_from_hub(error: BaseException) -> bool:
    """Whether the Hub itself sent the error. The client reads any 401 as "repository not found", whoever sent it."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    return "x-error-code" in headers or "x-error-message" in headers


def _refusal(error: BaseException) -> ModelError | None:
    """Translate a refusal into our error, or return None if the error is no refusal.

    Only the Hub itself can say that a model is gated or gone. A bare status may be a mirror's or a proxy's.
    """
    from huggingface_hub import errors

    gone = (
        errors.RepositoryNotFoundError,
        errors.RevisionNotFoundError,
        errors.DisabledRepoError,
        errors.RemoteEntryNotFoundError,
    )
    for cause in _causes(error):
        if isinstance(cause, errors.GatedRepoError):  # This is a kind of RepositoryNotFoundError, so it goes first.
            return ModelError("The repository is gated. Accept its terms, and set HF_TOKEN", reason="gated")
        if isinstance(cause, gone) and _is_from_hub(cause):
            return ModelError("The Hub has no such repository, revision or file, or it is private", reason="gone")
        if (status := _status(cause)) in _REFUSALS:
            advice = "Check HF_ENDPOINT, any proxy, and that HF_TOKEN may read the repository."
            return ModelError(f"The Hub, or a server before it, answered {status}", advice, blame="infrastructure")
    return None


def empty_listing() -> ModelError:
    return ModelError("The Hub listed no repository", "Check HF_ENDPOINT and hub.tasks.", blame="infrastructure")


def _unreachable(error: Exception) -> ModelError:
    detail = f"{type(error).__name__}: {error}"[:_LONGEST_DETAIL]
    return ModelError("The Hub could not be reached", detail, blame="infrastructure")


def _seconds_to_wait(error: Exception, failures: int) -> float:
    """Wait as long as a rate limit asks. Otherwise, wait twice as long after each failure."""
    if _status(error) == HTTPStatus.TOO_MANY_REQUESTS:
        headers = getattr(getattr(error, "response", None), "headers", {})
        until_reset = re.search(r"t=(\d+)", headers.get("ratelimit", ""))
        retry_after = re.fullmatch(r"(\d+)", headers.get("retry-after", ""))
        asked = until_reset or retry_after
        if asked:
            return min(int(asked[1]), _LONGEST_WAIT_SECONDS)
    return _FIRST_WAIT_SECONDS * 2.0 ** (failures - 1)


def has_token() -> bool:
    from huggingface_hub import get_token

    return bool(get_token())


class HubApi:
    def __init__(self, limits: Limits) -> None:
        import huggingface_hub

        from bot.sources.hub.client import limit_silence

        limit_silence(limits.network_seconds)
        self._limits = limits
        self._answer_seconds = limits.network_seconds * _SILENCES_FOR_AN_ANSWER
        self._token_is_refused: bool | None = None
        logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # Its warnings quote untrusted names.
        self._api = huggingface_hub.HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
        self._known: dict[tuple[str, str], HubRepository] = {}

    def check_token(self) -> None:
        """Raise if the Hub refuses the token. The client reports that as "repository not found"."""
        if self._token_is_refused is None and has_token():
            self._token_is_refused = self._hub_refuses_token()
        if self._token_is_refused:
            advice = "It has expired, or was revoked. Replace it, or unset it for public models."
            raise ModelError("The Hub refuses HF_TOKEN", advice, blame="infrastructure")

    def _hub_refuses_token(self) -> bool:
        from bot.sources.hub.client import within

        try:
            with within(self._answer_seconds):
                self._api.whoami()
        except Exception as error:  # The client's errors come from httpx, OSError and ValueError alike.
            statuses = set(map(_status, _causes(error)))
            if not statuses.intersection(_REFUSALS):
                raise _unreachable(error) from error
            return HTTPStatus.UNAUTHORIZED in statuses  # A mirror may not offer this call at all.
        return False

    def _call(self, request: Callable[[], T], download_seconds: float | None = None) -> T:
        """Make a request within a time limit that covers all tries, the client's own among them."""
        from bot.sources.hub.client import TooSlowError, within

        try:
            with within(download_seconds or self._answer_seconds):
                return self._with_retries(request)
        except TooSlowError as error:
            raise download_too_slow() if download_seconds else _unreachable(error) from error

    def _with_retries(self, request: Callable[[], T]) -> T:
        """Make a request, and try it again unless the Hub refused it, the time is up or the disk is full."""
        from bot.sources.hub.client import TooSlowError

        failures = 0
        while True:
            try:
                return request()
            except TooSlowError:
                raise
            except Exception as error:  # The client's errors come from httpx, OSError and ValueError alike.
                if is_disk_full(error):
                    raise
                if HTTPStatus.UNAUTHORIZED in map(_status, _causes(error)):
                    self.check_token()
                if refusal := _refusal(error):
                    raise refusal from error
                failures += 1
                if failures == _TRIES:
                    raise _unreachable(error) from error
                time.sleep(_seconds_to_wait(error, failures))

    def repository(self, name: str, revision: str = "") -> HubRepository:
        if (name, revision) not in self._known:
            repository = self._look_up(name, revision)
            self._known[name, revision] = repository
            self._known[repository.name, repository.commit] = repository
        return self._known[name, revision]

    def _look_up(self, name: str, revision: str) -> HubRepository:
        request = partial(self._api.model_info, name, revision=revision or None, files_metadata=True)
        info = self._call(lambda: request(timeout=self._limits.network_seconds))
        # The Hub answers to a name in any letter case. Names are the ledger's keys, so its own spelling is taken.
        if str(info.id).lower() == name.lower():
            name = info.id
        return HubRepository(
            name=name,
            commit=info.sha or revision,
            downloads=info.downloads or 0,
            files={file.rfilename: file.size or 0 for file in info.siblings or ()},
            task=info.pipeline_tag or "",
        )

    def listing(self, limit: int, **filters: Any) -> list[HubRepository]:
        """List the repositories that are not gated, most downloaded first, without file sizes."""
        fields: Any = ["sha", "downloads", "siblings", "gated"]
        infos = self._call(lambda: list(self._api.list_models(sort="downloads", limit=limit, expand=fields, **filters)))
        return [
            HubRepository(
                name=info.id,
                commit=info.sha or "",
                downloads=info.downloads or 0,
                files={file.rfilename: 0 for file in info.siblings or ()},
            )
            for info in infos
            if not info.gated
        ]

    def size(self, repository: HubRepository, file: str) -> int:
        from huggingface_hub import hf_hub_url

        url = hf_hub_url(repository.name, file, revision=repository.commit, endpoint=self._api.endpoint)
        if repository.files[file]:
            return repository.files[file]
        metadata = self._call(lambda: self._api.get_hf_file_metadata(url=url, timeout=self._limits.network_seconds))
        return metadata.size or 0

    def download(self, repository: HubRepository, file: str, folder: Path) -> None:
        """Download to a real file, because onnx refuses weights behind the links of the Hub's own cache."""
        self._call(
            lambda: self._api.hf_hub_download(repository.name, file, revision=repository.commit, local_dir=folder),
            download_seconds=self._limits.download_minutes * 60,
        )

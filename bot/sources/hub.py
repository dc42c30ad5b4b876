"""The Hugging Face Hub: listing, pinning and downloading, with its errors sorted into ours."""

import logging
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from bot.core.errors import ModelError, is_disk_full

T = TypeVar("T")

_TRIES = 4
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 310
_TIMEOUT_SECONDS = 30
_LONGEST_DETAIL = 2000


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    downloads: int
    files: dict[str, int]  # sizes, or 0 where the Hub gave none
    task: str = ""


def _status(error: BaseException) -> int:
    """The HTTP status behind an error, or 0 if there was no response."""
    response = getattr(error, "response", None)
    return getattr(response, "status_code", 0)


def _refusal(error: BaseException | None) -> ModelError | None:
    """Find the Hub's refusal among an error's causes. Downloads wrap it in an error that looks like an outage."""
    from huggingface_hub import errors

    gone = (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.DisabledRepoError)
    while error is not None:
        status = _status(error)
        if isinstance(error, errors.GatedRepoError):  # This is a kind of RepositoryNotFoundError, so it goes first.
            return ModelError("The repository is gated. Accept its terms, and set HF_TOKEN", reason="gated")
        if isinstance(error, gone) or status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
            return ModelError("The Hub has no such repository, revision or file, or it is private", reason="gone")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return ModelError(f"The Hub refused access, with status {status}", reason="gated")
        error = error.__cause__
    return None


def _seconds_to_wait(error: Exception, failures: int) -> float:
    """Wait as long as a rate limit asks. Otherwise, wait twice as long after each failure."""
    if _status(error) == HTTPStatus.TOO_MANY_REQUESTS:
        response = getattr(error, "response", None)
        headers = getattr(response, "headers", {})
        until_reset = re.search(r"t=(\d+)", headers.get("ratelimit", ""))
        retry_after = re.fullmatch(r"(\d+)", headers.get("retry-after", ""))
        asked = until_reset or retry_after
        if asked:
            return min(int(asked[1]), _LONGEST_WAIT_SECONDS)
    return _FIRST_WAIT_SECONDS * 2.0 ** (failures - 1)


class Hub:
    def __init__(self) -> None:
        # Xet's downloader buffers whole gigabytes, which the coordinator cannot afford.
        os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        import huggingface_hub

        logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # Its warnings quote untrusted names.
        self._api = huggingface_hub.HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
        self._known: dict[tuple[str, str], Repository] = {}

    def _call(self, request: Callable[[], T]) -> T:
        """Make a request, and try it again unless the Hub refused it or the disk is full."""
        failures = 0
        while True:
            try:
                return request()
            except Exception as error:  # The client's errors come from httpx, OSError and ValueError alike.
                if is_disk_full(error):
                    raise
                if refusal := _refusal(error):
                    raise refusal from error
                failures += 1
                if failures == _TRIES:
                    detail = f"{type(error).__name__}: {error}"[:_LONGEST_DETAIL]
                    raise ModelError("The Hub could not be reached", detail, blame="infrastructure") from error
                time.sleep(_seconds_to_wait(error, failures))

    def repository(self, name: str, revision: str = "") -> Repository:
        if (name, revision) not in self._known:
            repository = self._look_up(name, revision)
            self._known[name, revision] = repository
            self._known[repository.name, repository.commit] = repository
        return self._known[name, revision]

    def _look_up(self, name: str, revision: str) -> Repository:
        info = self._call(
            lambda: self._api.model_info(
                name,
                revision=revision or None,
                files_metadata=True,
                timeout=_TIMEOUT_SECONDS,
            )
        )
        # The Hub answers to a name in any letter case. Names are the ledger's keys, so its own spelling is taken.
        if str(info.id).lower() == name.lower():
            name = info.id
        return Repository(
            name=name,
            commit=info.sha or revision,
            downloads=info.downloads or 0,
            files={file.rfilename: file.size or 0 for file in info.siblings or ()},
            task=info.pipeline_tag or "",
        )

    def listing(self, limit: int, **filters: Any) -> list[Repository]:
        """List the repositories that are not gated, most downloaded first, without file sizes."""
        fields: Any = ["sha", "downloads", "siblings", "gated"]
        infos = self._call(lambda: list(self._api.list_models(sort="downloads", limit=limit, expand=fields, **filters)))
        repositories = []
        for info in infos:
            if info.gated:
                continue
            repository = Repository(
                name=info.id,
                commit=info.sha or "",
                downloads=info.downloads or 0,
                files={file.rfilename: 0 for file in info.siblings or ()},
            )
            repositories.append(repository)
        return repositories

    def size(self, repository: Repository, file: str) -> int:
        from huggingface_hub import hf_hub_url

        url = hf_hub_url(repository.name, file, revision=repository.commit, endpoint=self._api.endpoint)
        if repository.files[file]:
            return repository.files[file]
        metadata = self._call(lambda: self._api.get_hf_file_metadata(url=url, timeout=_TIMEOUT_SECONDS))
        return metadata.size or 0

    def download(self, repository: Repository, file: str, folder: Path) -> None:
        """Download to a real file, because onnx refuses weights behind the links of the Hub's own cache."""
        self._call(
            lambda: self._api.hf_hub_download(repository.name, file, revision=repository.commit, local_dir=folder)
        )

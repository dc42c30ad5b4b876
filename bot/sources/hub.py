"""The Hugging Face Hub: listing, pinning and downloading, with its errors sorted into ours."""

import logging
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bot.core.errors import ModelError, is_disk_full

T = TypeVar("T")
ZOO = "onnxmodelzoo"
_TRIES, _LONGEST_WAIT, _TIMEOUT = 4, 310, 30


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    downloads: int
    files: dict[str, int]  # sizes, or 0 where the Hub gave none
    task: str = ""


def _refusal(error: BaseException | None) -> ModelError | None:
    """The Hub's "no", which downloads wrap in an error that looks like an outage."""
    from huggingface_hub import errors

    gone = (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.DisabledRepoError)
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if isinstance(error, errors.GatedRepoError):  # a kind of RepositoryNotFoundError, so it goes first
            return ModelError("The repository is gated. Accept its terms, and set HF_TOKEN", reason="gated")
        if isinstance(error, gone) or status in (404, 410):
            return ModelError("The Hub has no such repository, revision or file, or it is private", reason="gone")
        if status in (401, 403):
            return ModelError(f"The Hub refused access, with status {status}", reason="gated")
        error = error.__cause__
    return None


def _wait(error: Exception, attempt: int) -> float:
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = re.search(r"t=(\d+)", headers.get("ratelimit", "")) or re.fullmatch(
        r"(\d+)", headers.get("retry-after", "")
    )
    limited = getattr(getattr(error, "response", None), "status_code", 0) == 429
    return min(int(asked[1]), _LONGEST_WAIT) if asked and limited else 0.5 * 2**attempt


class Hub:
    def __init__(self) -> None:
        # Xet's downloader buffers whole gigabytes, which the coordinator cannot afford.
        os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        import huggingface_hub

        logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # its warnings quote untrusted names
        self._api = huggingface_hub.HfApi(endpoint=os.environ.get("HF_ENDPOINT"))
        self._known: dict[tuple[str, str], Repository] = {}

    def _call(self, request: Callable[[], T]) -> T:
        attempt = 0
        while True:
            try:
                return request()
            except Exception as error:  # the client's errors come from httpx, OSError and ValueError alike
                if is_disk_full(error):
                    raise
                if refusal := _refusal(error):
                    raise refusal from error
                if (attempt := attempt + 1) == _TRIES:
                    detail = f"{type(error).__name__}: {error}"[:2000]
                    raise ModelError("The Hub could not be reached", detail, blame="infrastructure") from error
                time.sleep(_wait(error, attempt - 1))

    def repository(self, name: str, revision: str = "") -> Repository:
        if (name, revision) not in self._known:
            info = self._call(
                lambda: self._api.model_info(name, revision=revision or None, files_metadata=True, timeout=_TIMEOUT)
            )
            files = {file.rfilename: file.size or 0 for file in info.siblings or ()}
            # The Hub answers in any letter case, and names are the ledger's keys.
            canonical = info.id if str(info.id).lower() == name.lower() else name
            found = Repository(canonical, info.sha or revision, info.downloads or 0, files, info.pipeline_tag or "")
            self._known[name, revision] = self._known[canonical, found.commit] = found
        return self._known[name, revision]

    def listing(self, limit: int, **filters: Any) -> list[Repository]:
        """Most downloaded first, without file sizes."""
        fields: Any = ["sha", "downloads", "siblings", "gated"]
        infos = self._call(lambda: list(self._api.list_models(sort="downloads", limit=limit, expand=fields, **filters)))
        return [
            Repository(
                info.id, info.sha or "", info.downloads or 0, {file.rfilename: 0 for file in info.siblings or ()}
            )
            for info in infos
            if not info.gated
        ]

    def size(self, repository: Repository, file: str) -> int:
        from huggingface_hub import hf_hub_url

        url = hf_hub_url(repository.name, file, revision=repository.commit, endpoint=self._api.endpoint)
        return (
            repository.files[file]
            or self._call(lambda: self._api.get_hf_file_metadata(url=url, timeout=_TIMEOUT)).size
            or 0
        )

    def download(self, repository: Repository, file: str, folder: Path) -> None:
        """As a real file: onnx refuses weights behind the links of the Hub's own cache."""
        self._call(
            lambda: self._api.hf_hub_download(repository.name, file, revision=repository.commit, local_dir=folder)
        )

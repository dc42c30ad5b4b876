"""Models at https addresses, and archives in the ONNX Model Zoo's layout."""

import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from bot.core.errors import ModelError, UsageError
from bot.core.files import MB
from bot.core.names import check_url, public
from bot.core.records import digest

_MOST_MEMBERS = 10_000
_STEP = 16 * MB
Room = Callable[[int], None]  # is told of bytes before they are written, and raises if they may not be


def _check_redirect(response: requests.Response, **_: Any) -> None:
    if response.is_redirect:
        check_url(urljoin(response.url, response.headers["location"]))


@contextmanager
def _request(method: str, url: str) -> Iterator[requests.Response]:
    retry = Retry(total=3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False)
    try:
        with requests.Session() as session:
            for scheme in ("https://", "http://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            with session.request(method, url, stream=True, timeout=60, hooks={"response": _check_redirect}) as response:
                status = response.status_code
                if status in (401, 403, 404, 410):
                    raise ModelError(f"The server answered {status}", reason="gone" if status > 403 else "gated")
                if status != 200:
                    raise ModelError("The download failed", f"{public(url)}: HTTP {status}", blame="infrastructure")
                yield response
    except UsageError as error:
        raise ModelError("The download was redirected away from https", public(url), blame="setup") from error
    except requests.RequestException as error:  # its message holds the query, which may be a secret
        raise ModelError(
            "The download failed", f"{public(url)}: {type(error).__name__}", blame="infrastructure"
        ) from error


def peek(url: str) -> tuple[str, int]:
    """A revision made from the server's validators, if it gives any, and the size."""
    try:
        with _request("HEAD", url) as response:
            validators = [response.headers.get(name) for name in ("etag", "last-modified")]
            return digest(validators, _length(response)) if any(validators) else "", _length(response)
    except ModelError:  # some servers refuse HEAD only; the download will tell
        return "", 0


def _length(response: requests.Response) -> int:
    length = response.headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def download(url: str, target: Path, room: Room) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(target.name + ".part")
    try:
        with _request("GET", url) as response, part.open("wb", buffering=0) as stream:
            room(allowed := _length(response))
            for chunk in response.iter_content(MB):
                if stream.tell() + len(chunk) > allowed:
                    room(len(chunk))
                stream.write(chunk)
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


def unpack(archive: Path, folder: Path, room: Room) -> Path:
    """Unpack plain files only, and return the one model among them."""
    try:
        with tarfile.open(archive, "r:gz") as tar:
            for count, member in enumerate(tar):
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts or not (member.isfile() or member.isdir()):
                    raise _bad(f"{member.name!r} is a link or a device, or leaves the archive's folder.")
                if count >= _MOST_MEMBERS:
                    raise _bad(f"It holds over {_MOST_MEMBERS:,} files.")
                if member.isfile() and not path.name.startswith("._") and (source := tar.extractfile(member)):
                    room(member.size)
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / path).open("wb") as target:
                        shutil.copyfileobj(source, target, _STEP)
    except (tarfile.TarError, EOFError, zlib.error, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise _bad(f"It is cut off, or is no .tar.gz file: {error}") from error
    models = [path for path in folder.rglob("*") if path.suffix.lower() == ".onnx" and path.is_file()]
    if len(models) != 1:
        raise _bad(f"It holds {len(models)} ONNX files, and must hold one. Unpack it, and give the folder.")
    return models[0]


def _bad(detail: str) -> ModelError:
    return ModelError("The archive cannot be used", detail, blame="model")

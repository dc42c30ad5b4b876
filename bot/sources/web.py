"""Models at https addresses, and archives in the ONNX Model Zoo's layout."""

import shutil
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import urljoin

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from bot.core.errors import ModelError, UsageError, download_too_slow
from bot.core.names import check_url, public
from bot.core.records.base import digest
from bot.core.settings.schema import Limits
from bot.core.system.files import MB

MakeRoom = Callable[[int], None]  # is told of bytes before they are written, and raises if they may not be

_MOST_MEMBERS = 10_000
_COPY_BYTES = 16 * MB
_RETRIED_STATUSES = (429, 500, 502, 503, 504)
_UNPACK_ERRORS = (tarfile.TarError, EOFError, zlib.error, FileExistsError, NotADirectoryError, IsADirectoryError)


class RemoteFile(NamedTuple):
    revision: str = ""  # made from the server's ETag and Last-Modified headers, if it gives either
    size: int = 0


def _check_redirect(response: requests.Response, **_: Any) -> None:
    if response.is_redirect:
        check_url(urljoin(response.url, response.headers["location"]))


def _check_status(status: int, url: str) -> None:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise ModelError(f"The server answered {status}", reason="gated")
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise ModelError(f"The server answered {status}", reason="gone")
    if status != HTTPStatus.OK:
        raise ModelError("The download failed", f"{public(url)}: HTTP {status}", blame="infrastructure")


def _retrying_session() -> requests.Session:
    retry = Retry(total=3, backoff_factor=0.5, status_forcelist=_RETRIED_STATUSES, raise_on_status=False)
    session = requests.Session()
    for scheme in ("https://", "http://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


@contextmanager
def _request(method: str, url: str, limits: Limits) -> Iterator[requests.Response]:
    hooks = {"response": _check_redirect}
    try:
        with (
            _retrying_session() as session,
            session.request(method, url, stream=True, timeout=limits.network_seconds, hooks=hooks) as response,
        ):
            _check_status(response.status_code, url)
            yield response
    except UsageError as error:
        raise ModelError("The download was redirected away from https", public(url), blame="setup") from error
    except requests.RequestException as error:
        # The error's own message holds the query, which may be a secret.
        detail = f"{public(url)}: {type(error).__name__}"
        raise ModelError("The download failed", detail, blame="infrastructure") from error


def peek(url: str, limits: Limits) -> RemoteFile:
    """Ask the server about a file without downloading it."""
    try:
        with _request("HEAD", url, limits) as response:
            size = _length(response)
            validators = [response.headers.get(name) for name in ("etag", "last-modified")]
    except ModelError:  # Some servers refuse only HEAD, so the download will tell.
        return RemoteFile()
    if not any(validators):
        return RemoteFile(size=size)
    return RemoteFile(revision=digest(validators, size), size=size)


def _length(response: requests.Response) -> int:
    length = response.headers.get("content-length", "")
    return int(length) if length.isdecimal() else 0


def download(url: str, target: Path, make_room: MakeRoom, limits: Limits) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    part = target.with_name(target.name + ".part")
    try:
        with _request("GET", url, limits) as response, part.open("wb") as stream:
            announced = _length(response)
            make_room(announced)
            with _within(limits.download_minutes * 60, response):
                for chunk in response.iter_content(MB):
                    if stream.tell() + len(chunk) > announced:
                        make_room(len(chunk))
                    stream.write(chunk)
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def _within(seconds: float, response: requests.Response) -> Iterator[None]:
    """End the download after `seconds`, from another thread, since a read returns only when its chunk is full."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        with suppress(OSError, ValueError, RuntimeError):  # It ended at this very moment.
            response.raw.shutdown()

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if expired.is_set():
            raise download_too_slow()


def unpack(archive: Path, folder: Path, make_room: MakeRoom) -> Path:
    """Unpack plain files only, and return the one model among them."""
    try:
        with tarfile.open(archive, "r:gz") as tar:
            for count, member in enumerate(tar):
                _check_member(member)
                if count >= _MOST_MEMBERS:
                    raise _unusable(f"It holds over {_MOST_MEMBERS:,} files.")
                _extract(tar, member, folder, make_room)
    except _UNPACK_ERRORS as error:
        raise _unusable(f"It is cut off, or is no .tar.gz file: {error}") from error
    models = [path for path in folder.rglob("*") if path.suffix.lower() == ".onnx" and path.is_file()]
    if len(models) != 1:
        raise _unusable(f"It holds {len(models)} ONNX files, and must hold one. Unpack it, and give the folder.")
    return models[0]


def _check_member(member: tarfile.TarInfo) -> None:
    path = PurePosixPath(member.name)
    leaves_folder = path.is_absolute() or ".." in path.parts
    is_plain = member.isfile() or member.isdir()
    if leaves_folder or not is_plain:
        raise _unusable(f"{member.name!r} is a link or a device, or leaves the archive's folder.")


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, make_room: MakeRoom) -> None:
    path = PurePosixPath(member.name)
    is_macos_metadata = path.name.startswith("._")
    if not member.isfile() or is_macos_metadata:
        return
    contents = tar.extractfile(member)
    if contents is None:
        return
    make_room(member.size)
    target = folder / path
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as stream:
        shutil.copyfileobj(contents, stream, _COPY_BYTES)


def _unusable(detail: str) -> ModelError:
    return ModelError("The archive cannot be used", detail, blame="model")

"""Debian's MIGraphX, unpacked into the user's cache without root.

It exists only in Debian sid, linked to a newer glibc than most machines have, so it comes with sid's loader,
and whatever loads it starts through `bin/with-migraphx`. apt checks each package against Debian's signature.
"""

import getpass
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

import msgspec

from bot.backends import c_compiler
from bot.core.errors import TriageError
from bot.core.records.base import Record

_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_MIGRAPHX_PACKAGES = ("libmigraphx-c3", "migraphx-tools")
_SYSTEM_PACKAGES = ("libc6", "libgcc-s1", "libstdc++6", "libsqlite3-0", "zlib1g")
_PACKAGES = _MIGRAPHX_PACKAGES + _SYSTEM_PACKAGES
_ONLY_FOR_A_CARD = re.compile(r"librocblas|libhipblaslt|libmiopen|libboost")  # 444 MB of the driver's 540
_PACKAGE_IN_URIS = re.compile(r"(?m)^'.*' ([^_\s]+)_")
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_ARCHIVES = "cache/archives"  # where apt downloads to, inside the scratch folder
_RECORD_FILE = "installed.json"
_QUOTED_CHARACTERS = 1500  # of a failed command's error output

# Other vendors' repositories end in /debian too, but have no component `main` for a Debian suite.
_MIRROR_IN_SOURCES = re.compile(r"(?m)^(?:deb (?:\[.*\] )?|URIs: *)(https?://[^/\s]+/debian)/?(?: \S+ main|$)")
_MIRROR_IN_MMDEBSTRAP = re.compile(r"""\$mirror\s*=\s*['"](https?://[^'"]+/debian)['"]""")

_LAUNCHER_SCRIPT = """#!/bin/sh
lib=$(dirname "$(readlink -f "$0")")/../usr/lib/x86_64-linux-gnu
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib:$lib/migraphx/lib" "$@"
"""
_DRIVER_SCRIPT = """#!/bin/sh
bin=$(dirname "$(readlink -f "$0")")
exec "$bin/with-migraphx" "$bin/../usr/bin/migraphx-driver" "$@"
"""


class Installed(Record, frozen=True):
    package: str  # Debian's version of the package, which starts with ROCm's
    driver: bool = False  # with all that it depends on
    gpu: bool = False  # the driver and the GPU's compiler, without the libraries that only a card needs

    @property
    def tag(self) -> str:
        """The upstream tag that Debian built."""
        if release := re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", self.package):
            return f"rocm-{release[1]}"
        return ""


def folder_in(cache: Path) -> Path:
    return cache / "migraphx"


def installed(folder: Path) -> Installed | None:
    try:
        data = (folder / _RECORD_FILE).read_bytes()
        return msgspec.json.decode(data, type=Installed)
    except (OSError, msgspec.DecodeError):
        return None


def unpack(folder: Path, *, driver: bool, gpu: bool = False, apt_folder: Path = Path("/etc/apt")) -> Installed:
    """Download and unpack into `folder`, which must be empty."""
    has_debian_tools = shutil.which("apt-get") and shutil.which("dpkg-deb")
    if platform.machine() != "x86_64" or not has_debian_tools:
        raise TriageError(
            "Debian's MIGraphX needs an x86-64 Debian or Ubuntu, with apt-get and dpkg-deb. "
            "Use a container of either, install ROCm, or use --backend ort-cpu."
        )
    if gpu:
        c_compiler.find_compiler()  # before anything is downloaded
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        scratch = Path(temporary)
        apt_flags = _set_up_apt(scratch, apt_folder)
        archives = scratch / _ARCHIVES
        _download(apt_flags, archives, driver=driver, gpu=gpu)
        for package in archives.glob("*.deb"):
            _extract(package, folder)
        version = _library_version(archives)

    _write_script(folder / "bin/with-migraphx", _LAUNCHER_SCRIPT)
    if gpu and not driver:
        gpu_target = next((folder / _LIBRARIES).glob("migraphx/lib/libmigraphx_gpu.so.*"))
        c_compiler.write_empty_libraries(gpu_target, folder / _LIBRARIES)
    if driver or gpu:
        _write_script(folder / "bin/migraphx-driver", _DRIVER_SCRIPT)
    record = Installed(package=version, driver=driver, gpu=gpu)
    (folder / _RECORD_FILE).write_bytes(msgspec.json.encode(record))
    return record


def _set_up_apt(scratch: Path, apt_folder: Path) -> list[str]:
    """Make a private apt state that knows only sid and has nothing installed. Return the flags that select it."""
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / _ARCHIVES / "partial").mkdir(parents=True)
    (scratch / "status").touch()
    keyring = _keyring(scratch)
    mirror = _mirror(apt_folder, scratch)
    (scratch / "sid.list").write_text(f"deb [arch=amd64 signed-by={keyring}] {mirror} sid main\n", encoding="utf-8")
    options = {
        "Dir::Etc::SourceList": scratch / "sid.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::Cache": scratch / "cache",
        "APT::Sandbox::User": getpass.getuser(),
        "APT::Update::Error-Mode": "any",
        "Acquire::Retries": 3,
    }
    return [f"-o{key}={value}" for key, value in options.items()]


def _download(apt_flags: list[str], archives: Path, *, driver: bool, gpu: bool) -> None:
    """Download the packages. The driver comes with all its dependencies, the library with those for the CPU."""
    apt_get = ["apt-get", "-qq", *apt_flags]
    _run([*apt_get, "update"])
    install = [*apt_get, "install", "--download-only", "--no-install-recommends", "-y", "migraphx", *_PACKAGES]
    if driver:
        _run(install)
        return
    if gpu:
        needed = _PACKAGE_IN_URIS.findall(_run([*install, "--print-uris"]))
        _run([*apt_get, "download", *filterfalse(_ONLY_FOR_A_CARD.match, needed)], cwd=archives)
        return
    # The name of protobuf's package holds its soname, which changes, so it is looked up.
    dependencies = _run(["apt-cache", *apt_flags, "depends", *_MIGRAPHX_PACKAGES])
    protobuf_packages = set(re.findall(r"libprotobuf[\w.-]+", dependencies))
    _run([*apt_get, "download", *_PACKAGES, *protobuf_packages], cwd=archives)


def _extract(package: Path, folder: Path) -> None:
    _run(["dpkg-deb", "-x", str(package), str(folder)])


def _library_version(archives: Path) -> str:
    package = next(archives.glob("libmigraphx-c3_*.deb"))
    return _run(["dpkg-deb", "-f", str(package), "Version"]).strip()


def _write_script(path: Path, script: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(script, encoding="utf-8")
    path.chmod(0o755)


def _run(command: Sequence[str], cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if result.returncode != 0:
        output = result.stderr.strip()[-_QUOTED_CHARACTERS:]
        raise TriageError(
            f"{command[0]} failed while fetching Debian's MIGraphX:\n{output}\n"
            "Check the network and the free disk. DEBIAN_MIRROR names another mirror, and DEBIAN_KEYRING a newer "
            "debian-archive-keyring.gpg if the signature is unknown."
        )
    return result.stdout


def _unpack_host_package(name: str, scratch: Path) -> Path:
    """Unpack a package of the machine's own distribution, without installing it. Ubuntu has both that we need."""
    try:
        _run(["apt-get", "-qq", "download", name], cwd=scratch)
    except TriageError as error:
        raise TriageError(f"Cannot get {name}. Run `sudo apt-get update && sudo apt-get install {name}`.") from error
    package = next(scratch.glob(f"{name}_*.deb"))
    folder = scratch / name
    _extract(package, folder)
    return folder


def _keyring(scratch: Path) -> Path:
    if chosen := os.environ.get("DEBIAN_KEYRING"):
        return Path(chosen).absolute()
    system_keyring = Path("/", _KEYRING)
    if system_keyring.exists():
        return system_keyring
    return _unpack_host_package("debian-archive-keyring", scratch) / _KEYRING


def _mirror(apt_folder: Path, scratch: Path) -> str:
    """Return the machine's own Debian mirror, or where it has none, the one that mmdebstrap defaults to."""
    if chosen := os.environ.get("DEBIAN_MIRROR"):
        return chosen

    source_lists = [apt_folder / "sources.list", *sorted(apt_folder.glob("sources.list.d/*"))]
    for path in filter(Path.is_file, source_lists):
        if mirror := _MIRROR_IN_SOURCES.search(path.read_text(encoding="utf-8", errors="replace")):
            return mirror[1]

    mmdebstrap = shutil.which("mmdebstrap") or _unpack_host_package("mmdebstrap", scratch) / "usr/bin/mmdebstrap"
    script = Path(mmdebstrap).read_text(encoding="utf-8", errors="replace")
    if mirror := _MIRROR_IN_MMDEBSTRAP.search(script):
        return mirror[1]
    raise TriageError("Found no Debian mirror. Set DEBIAN_MIRROR to one.")

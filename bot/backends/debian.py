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
from pathlib import Path

import msgspec

from bot.core.errors import TriageError
from bot.core.records import Record

_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_LIBRARY = ("libmigraphx-c3", "migraphx-tools", "libc6", "libgcc-s1", "libstdc++6", "libsqlite3-0", "zlib1g")
_LAUNCHER = """#!/bin/sh
lib=$(dirname "$(readlink -f "$0")")/../usr/lib/x86_64-linux-gnu
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib:$lib/migraphx/lib" "$@"
"""
_DRIVER = """#!/bin/sh
bin=$(dirname "$(readlink -f "$0")")
exec "$bin/with-migraphx" "$bin/../usr/bin/migraphx-driver" "$@"
"""


class Installed(Record, frozen=True):
    package: str  # Debian's version of the package, which starts with ROCm's
    driver: bool = False

    @property
    def tag(self) -> str:
        """The upstream tag that Debian built."""
        release = re.match(r"(?:\d+:)?(\d+\.\d+\.\d+)", self.package)
        return f"rocm-{release[1]}" if release else ""


def installed(folder: Path) -> Installed | None:
    try:
        return msgspec.json.decode((folder / "installed.json").read_bytes(), type=Installed)
    except (OSError, msgspec.DecodeError):
        return None


def unpack(folder: Path, *, driver: bool, apt_folder: Path = Path("/etc/apt")) -> Installed:
    """Download and unpack into `folder`, which must be empty."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get") or not shutil.which("dpkg-deb"):
        raise TriageError(
            "Debian's MIGraphX needs an x86-64 Debian or Ubuntu, with apt-get and dpkg-deb. "
            "Use a container of either, install ROCm, or use --backend ort-cpu."
        )
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        work = Path(scratch)
        archives = work / "cache/archives"
        for part in (work / "lists/partial", archives / "partial"):
            part.mkdir(parents=True)
        (work / "status").touch()
        (work / "sid.list").write_text(
            f"deb [arch=amd64 signed-by={_keyring(work)}] {_mirror(apt_folder, work)} sid main\n"
        )
        options = {
            "Dir::Etc::SourceList": work / "sid.list",
            "Dir::Etc::SourceParts": os.devnull,
            "Dir::State::Lists": work / "lists",
            "Dir::State::status": work / "status",
            "Dir::Cache": work / "cache",
            "APT::Sandbox::User": getpass.getuser(),
            "APT::Update::Error-Mode": "any",
            "Acquire::Retries": 3,
        }
        flags = [f"-o{key}={value}" for key, value in options.items()]
        apt = ["apt-get", "-qq", *flags]
        _run([*apt, "update"])
        if driver:
            _run([*apt, "install", "--download-only", "--no-install-recommends", "-y", "migraphx", *_LIBRARY])
        else:  # protobuf's package name holds its soname, which moves
            protobuf = re.findall(r"libprotobuf[\w.-]+", _run(["apt-cache", *flags, "depends", *_LIBRARY[:2]]))
            _run([*apt, "download", *_LIBRARY, *set(protobuf)], archives)
        for package in archives.glob("*.deb"):
            _run(["dpkg-deb", "-x", str(package), str(folder)])
        version = _run(["dpkg-deb", "-f", str(next(archives.glob("libmigraphx-c3_*.deb"))), "Version"]).strip()
    (folder / "bin").mkdir(exist_ok=True)
    for name, script in {"with-migraphx": _LAUNCHER, **({"migraphx-driver": _DRIVER} if driver else {})}.items():
        (folder / "bin" / name).write_text(script)
        (folder / "bin" / name).chmod(0o755)
    record = Installed(version, driver)
    (folder / "installed.json").write_bytes(msgspec.json.encode(record))
    return record


def _run(command: Sequence[str], cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise TriageError(
            f"{command[0]} failed while fetching Debian's MIGraphX:\n{done.stderr.strip()[-1500:]}\n"
            "Check the network and the free disk. DEBIAN_MIRROR names another mirror, and DEBIAN_KEYRING a newer "
            "debian-archive-keyring.gpg if the signature is unknown."
        )
    return done.stdout


def _host_package(name: str, work: Path) -> Path:
    """A package of the machine's own distribution, unpacked and not installed. Ubuntu has both that we need."""
    try:
        _run(["apt-get", "-qq", "download", name], work)
    except TriageError as error:
        raise TriageError(f"Cannot get {name}. Run `sudo apt-get update && sudo apt-get install {name}`.") from error
    _run(["dpkg-deb", "-x", str(next(work.glob(f"{name}_*.deb"))), str(work / name)])
    return work / name


def _keyring(work: Path) -> Path:
    if chosen := os.environ.get("DEBIAN_KEYRING"):
        return Path(chosen).absolute()
    system = Path("/", _KEYRING)
    return system if system.exists() else _host_package("debian-archive-keyring", work) / _KEYRING


def _mirror(apt_folder: Path, work: Path) -> str:
    """The machine's own Debian mirror, or where it has none, the one that mmdebstrap defaults to."""
    if chosen := os.environ.get("DEBIAN_MIRROR"):
        return chosen
    for path in (apt_folder / "sources.list", *sorted(apt_folder.glob("sources.list.d/*"))):
        text = path.read_text(errors="replace") if path.is_file() else ""
        # Other vendors' repositories end in /debian too, but have no component `main` for a Debian suite.
        if found := re.search(r"(?m)^(?:deb (?:\[.*\] )?|URIs: *)(https?://[^/\s]+/debian)/?(?: \S+ main|$)", text):
            return found[1]
    script = Path(shutil.which("mmdebstrap") or _host_package("mmdebstrap", work) / "usr/bin/mmdebstrap")
    if found := re.search(r"""\$mirror\s*=\s*['"](https?://[^'"]+/debian)['"]""", script.read_text(errors="replace")):
        return found[1]
    raise TriageError("Found no Debian mirror. Set DEBIAN_MIRROR to one.")

"""Bringing the programs that tests need into .tools. One that cannot be had is a named skip, except in CI."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from bot.core.system.files import locked

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
CACHE = TOOLS / "cache"
IN_CI = bool(os.environ.get("CI"))
_OUTSIDE = dict(os.environ)  # as it was before any test changed it
_DEBIAN_PACKAGES = {
    "chromium": "chromium-driver",
    "chromedriver": "chromium-driver",
    "ip": "iproute2",
    "unshare": "util-linux",
}
_CONDA_PACKAGES = {
    "act": "act=0.2.87",
    "actionlint": "actionlint=1.7.12",
    "node": "nodejs=24",
    "python3.10": "python=3.10",
    "python3.11": "python=3.11",
}


def lacking(name, why):
    (pytest.fail if IN_CI else pytest.skip)(f"{name} is missing: {why.strip()[-500:]}")


@cache
def _attempt(*command, path=""):
    """What went wrong, if anything."""
    env = {**_OUTSIDE, "MIGRAPHX_TRIAGE_CACHE": str(CACHE), "PATH": f"{path}:{_OUTSIDE['PATH']}".lstrip(":")}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, cwd=ROOT)
    return (done.stderr or done.stdout or "it failed") if done.returncode else ""


def _bring(name, target, *command, path=""):
    with locked(TOOLS / f"{target.name}.lock"):
        if not target.exists() and (why := _attempt(*command, path=path)):
            lacking(name, why)
    return target


def system(*names):
    package = _DEBIAN_PACKAGES.get(names[0], names[0])
    return next(filter(None, map(shutil.which, names)), None) or lacking(
        package, f"run `sudo apt-get install {package}`"
    )


def migraphx(driver=False, gpu=False):
    if not driver and not gpu:
        return _bring("MIGraphX", CACHE / "migraphx/bin", sys.executable, "-m", "bot", "install-ref").parent
    # In a cache of its own, since replacing the small build would pull it from under running tests.
    flag = "driver" if driver else "gpu"
    cache = CACHE / f"migraphx-with-{flag}"
    command = ("env", f"MIGRAPHX_TRIAGE_CACHE={cache}", sys.executable, "-m", "bot", "install-ref", f"--{flag}")
    return _bring("migraphx-driver", cache / "migraphx/bin/migraphx-driver", *command).parents[1]


def conda(name):
    target = TOOLS / name / "bin" / name
    managers = ("micromamba", "mamba", "conda", f"{_OUTSIDE.get('CONDA')}/bin/conda")
    manager = next(filter(None, map(shutil.which, managers)), None)
    if not manager and not target.exists():
        lacking(name, "it comes from conda-forge, so install micromamba")
    channel = ("--override-channels", "-c", "conda-forge")
    return _bring(name, target, manager, "create", "-qy", "-p", TOOLS / name, *channel, _CONDA_PACKAGES[name])


def python(version):
    """Another Python, with the dependencies that the lock gives it."""
    interpreter = conda(f"python{version}")
    install = ("pip", "install", "--quiet", "--require-hashes", "--no-deps", "-r", "requirements.lock")
    with locked(TOOLS / f"python{version}.lock"):
        if why := _attempt(interpreter, "-m", *install):
            lacking(f"the dependencies for Python {version}", why)
    return interpreter


def emulate():
    """The command that starts Vercel's GitHub emulator. Its `latest` tag is another package."""
    node = conda("node")
    install = (node.with_name("npm"), "install", "--ignore-scripts", "--prefix", TOOLS / "emulate", "emulate@0.12.2")
    return [node, _bring("emulate", TOOLS / "emulate/node_modules/.bin/emulate", *install, path=str(node.parent))]


def wheels():
    """The locked dependencies, for installs that have no network."""
    folder = TOOLS / f"wheels-{sys.version_info[1]}"
    with locked(TOOLS / "wheels.lock"):
        download = ("download", "--quiet", "--require-hashes", "--no-deps", "-r", "requirements.lock", "-d", folder)
        if why := _attempt(sys.executable, "-m", "pip", *download):
            lacking("the locked wheels", why)
    return folder


def succeeds(*command, **options):
    """What it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def checkout(folder):
    """The project's files as they stand, committed or not, in a git repository of their own."""
    system("git")
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.decode().split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    return commit(folder)


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (("init", "-q", "-b", "main"), ("add", "-A"), ("commit", "-qm", "A commit")):
        subprocess.run([*git, *words], check=True)
    return folder


def namespace():
    """The words that start a command in a network namespace that has only loopback."""
    unshare = (system("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else []))
    words = (*unshare, "sh", "-c", f'{system("ip", "/usr/sbin/ip")} link set lo up && exec "$@"', "sh")
    if why := _attempt(*words, "true"):
        lacking("a network namespace", why)
    return list(words)

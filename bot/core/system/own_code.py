"""Hashes of the bot's own source, so that an install from git is a new version whatever its number says."""

import hashlib
from functools import cache
from pathlib import Path

import bot

_PREPARING = (
    "graphs/server.py",
    "graphs/builtin.py",
    "graphs/known_kernels.py",
    "graphs/inputs/**/*.py",
    "graphs/model/**/*.py",
    "graphs/references/**/*.py",
    "tensors/**/*.py",
    "core/jobs/prepared.py",
    "core/records/base.py",
    "core/records/results.py",
)


def all_code_digest() -> str:
    return _digest("**/*.py", "backends/**/*.[ch]")


def preparing_code_digest() -> str:
    """Hash the code that decides what a prepared model's files hold."""
    return _digest(*_PREPARING)


def generating_code_digest() -> str:
    """Hash the code that decides what the generator writes. It draws on most of the code for graphs."""
    return _digest("graphs/**/*.py", "graphs/fuzz/**/*.txt", "backends/ort.py", *_PREPARING)


def translating_code_digest() -> str:
    """Hash the code that decides what a translated kernel holds."""
    return _digest("backends/emulator/translate/*.py")


@cache
def _digest(*patterns: str) -> str:
    package = Path(bot.__file__).parent
    hashed = hashlib.sha256()
    for pattern in patterns:
        files = sorted(package.glob(pattern))
        assert files, f"{pattern} matches no module, so a change to that code would go unnoticed"
        for file in files:
            hashed.update(file.read_bytes())
    return hashed.hexdigest()[:12]

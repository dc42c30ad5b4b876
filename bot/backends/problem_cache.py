"""Sharing MIGraphX's tuning results between workers. Standard library only.

MIGraphX rewrites its file in place, so one worker could read half of another's, and would drop what that one added.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bot.backends.protocol import UnavailableError
from bot.core.system.files import locked

PROBLEM_CACHE = "MIGRAPHX_PROBLEM_CACHE"


@contextmanager
def private_copy() -> Iterator[bool]:
    """Let MIGraphX work on a copy, and then add what it learnt to the shared file. Yields whether there is one."""
    shared = os.environ.get(PROBLEM_CACHE)
    if not shared:
        yield False
        return
    copy = Path(tempfile.gettempdir(), "problems.json")
    if known := _solved(Path(shared)):
        _write(copy, known)
    os.environ[PROBLEM_CACHE] = str(copy)
    yield True
    try:
        _add(_solved(copy), to=Path(shared))
    except OSError as error:
        raise UnavailableError(f"{PROBLEM_CACHE} cannot be written: {error.strerror}") from error


def _add(solved: dict[str, Any], to: Path) -> None:
    with locked(to.with_name(f"{to.name}.lock")):
        known = _solved(to)
        if not to.exists() or not solved.keys() <= known.keys():
            draft = to.with_name(f"{to.name}.new")
            _write(draft, known | solved)
            draft.replace(to)


def _solved(path: Path) -> dict[str, Any]:
    """The file is a list of problems, each with its solution, or with none while it is being tuned."""
    try:
        pairs = json.loads(path.read_bytes()) or []
        return {json.dumps(problem): [problem, solution] for problem, solution in pairs if solution is not None}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise UnavailableError(f"{PROBLEM_CACHE} names a file that cannot be read. Remove it.") from error


def _write(path: Path, solved: dict[str, Any]) -> None:
    path.write_text(json.dumps(list(solved.values()), indent=1))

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
    if known := _read_solved(Path(shared)):
        _write(copy, known)
    os.environ[PROBLEM_CACHE] = str(copy)
    yield True
    try:
        _merge(_read_solved(copy), Path(shared))
    except OSError as error:
        raise UnavailableError(f"{PROBLEM_CACHE} cannot be written: {error.strerror}") from error


def _merge(solved: dict[str, Any], shared: Path) -> None:
    with locked(shared.with_name(f"{shared.name}.lock")):
        known = _read_solved(shared)
        if not shared.exists() or not solved.keys() <= known.keys():
            draft = shared.with_name(f"{shared.name}.new")
            _write(draft, known | solved)
            draft.replace(shared)


def _read_solved(path: Path) -> dict[str, Any]:
    """Read the problems that have a solution. The file lists pairs, with no solution while one is being tuned."""
    try:
        pairs = json.loads(path.read_bytes()) or []
        return {json.dumps(problem): [problem, solution] for problem, solution in pairs if solution is not None}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise UnavailableError(f"{PROBLEM_CACHE} names a file that cannot be read. Remove it.") from error


def _write(path: Path, solved: dict[str, Any]) -> None:
    path.write_text(json.dumps(list(solved.values()), indent=1), encoding="utf-8")

"""Lists of names and globs, written as a team keeps them for ONNX's backend tests or for models."""

import fnmatch
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from bot.core.names import OPERATOR_TESTS, name_of

_DEVICE = re.compile(r"_(?:cpu|cuda)$")  # ONNX's test runner adds this to each name


def listed_in(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A test of whether a model is listed, in any letter case. A repository or folder stands for all its files."""
    compiled = _compile(tuple(patterns))
    return lambda name: compiled.match(name) is not None


@lru_cache(maxsize=100)
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    globs = [glob for pattern in patterns for glob in _globs(pattern)]
    return re.compile("|".join(map(fnmatch.translate, globs)) or r"(?!)", re.IGNORECASE)


def _globs(pattern: str) -> Iterator[str]:
    name = name_of(pattern.strip()).rstrip("/")
    yield name
    yield f"{name}/*"
    test = name.lower().removeprefix("onnx-ops/").strip("^$").replace(".*", "*")
    if "/" not in test:
        test = _DEVICE.sub("", test)
        for prefix in OPERATOR_TESTS:  # a test stands for its frozen form too
            yield f"{prefix}{test}"
            yield f"{prefix}test_{test}"

"""Matching names against the patterns of settings, sources and comments. This is the only matcher."""

import fnmatch
import re
from collections.abc import Iterator
from functools import lru_cache
from glob import escape

from bot.core.names import OPERATOR_TEST_PREFIXES, name_of

_DEVICE = re.compile(r"_(?:cpu|cuda)$")  # ONNX's test runner adds this to each name


def matches(name: str, patterns: list[str] | tuple[str, ...]) -> bool:
    """Whether any pattern matches the name, in any letter case.

    A pattern is a name, a glob or a source. A repository or folder stands for all its files, and an operator test may
    be written as ONNX's backend tests write it.
    """
    return _compile(tuple(patterns)).match(name) is not None


@lru_cache(maxsize=10_000)
def _compile(patterns: tuple[str, ...]) -> re.Pattern[str]:
    globs = [glob for pattern in patterns for glob in _globs(pattern)]
    return re.compile("|".join(map(fnmatch.translate, globs)) or r"(?!)", re.IGNORECASE)


def _globs(pattern: str) -> Iterator[str]:
    name = name_of(pattern.strip()).rstrip("/")
    for spelling in {name, escape(name), escape(pattern)}:  # a name may itself hold brackets or a colon
        yield spelling
        yield f"{spelling}/*"
    test = name.lower().removeprefix("onnx-ops/").strip("^$").replace(".*", "*")
    if "/" not in test:
        test = _DEVICE.sub("", test)
        for prefix in OPERATOR_TEST_PREFIXES:  # a test stands for its frozen form too
            yield f"{prefix}{test}"
            yield f"{prefix}test_{test}"

"""The setting `expected-failures`: names, globs, and files that list them. A file is read as text, and never run."""

import re
from collections.abc import Sequence
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.names import OPERATOR_TEST_PREFIXES
from bot.core.patterns import matches
from bot.core.system.files import MB
from bot.core.system.text import read_text

_COMMENT = re.compile(r"(?m)(?:^|\s)#.*")
_EXCLUDE = re.compile(r"""\.exclude\(\s*[rR]?(?P<quote>['"])(?P<pattern>.+?)(?P=quote)\s*,?\s*\)""")


def is_file(entry: str) -> bool:
    return entry.strip().lower().endswith((".py", ".txt"))


class ExpectedFailures:
    def __init__(self, entries: Sequence[str]) -> None:
        self._globs = tuple(entry for entry in entries if not is_file(entry))
        self._excluded: list[re.Pattern[str]] = []
        for entry in filter(is_file, entries):
            self._read(Path(entry.strip()).expanduser())

    def _read(self, path: Path) -> None:
        text = _COMMENT.sub("", read_text(path, "the file of expected failures", MB))
        patterns = [found["pattern"] for found in _EXCLUDE.finditer(text)]
        if not patterns and path.suffix.lower() == ".py":
            raise UsageError(f"{path}, in expected-failures, has no line like backend_test.exclude('test_abs_cpu').")
        if not patterns:
            self._globs += tuple(filter(None, map(str.strip, text.splitlines())))
        for pattern in patterns:
            try:
                self._excluded.append(re.compile(pattern))
            except re.error as error:
                raise UsageError(f"{path} excludes {pattern!r}, which is no regular expression: {error}.") from error

    def __contains__(self, name: str) -> bool:
        """Whether this model is listed. As in ONNX's test runner, a pattern may match anywhere in `test_abs_cpu`."""
        if matches(name, self._globs):
            return True
        if not self._excluded or not name.startswith(tuple(OPERATOR_TEST_PREFIXES)):
            return False
        test = f"{name.partition('/')[2]}_cpu"
        return any(pattern.search(test) for pattern in self._excluded)

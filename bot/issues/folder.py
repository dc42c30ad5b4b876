"""Issues as Markdown files, NUMBER.md, with their state in front matter that people may edit."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import yaml

from bot.core.errors import UsageError
from bot.core.files import MB, read_text, write_atomically
from bot.core.records import now
from bot.issues.protocol import Edit, Issue

ACCOUNT = "migraphx-triage"
_DIVIDER = "\n\n---\n<!-- comment -->\n"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass
class _File:
    head: dict[str, Any]
    body: str
    comments: list[str]


class FolderTracker:
    name, limits_new_issues = "folder", False

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. --issues-dir takes a folder.")
        self.folder, self._highest = folder, 0

    def accounts(self) -> set[str]:
        return {ACCOUNT}

    def _read(self, number: int) -> _File:
        path = self.folder / f"{number}.md"
        text = read_text(path, "an issue", 8 * MB)
        parts = re.fullmatch(r"\s*---\n(.*?)\n---\n\n?(.*)", text, re.DOTALL)
        try:
            head = yaml.load(parts[1], _LOADER) if parts else {"title": path.stem, "author": ""}
            head = {str(key).lower(): value for key, value in head.items()}
        except (yaml.YAMLError, AttributeError) as error:
            raise UsageError(
                f"The lines between the `---` at the top of {path} are not valid YAML. Mend them."
            ) from error
        body, *comments = (parts[2] if parts else text).removesuffix("\n").split(_DIVIDER)
        return _File(head, body, comments)

    def _write(self, number: int, file: _File) -> None:
        head = yaml.safe_dump(file.head, sort_keys=False, allow_unicode=True, width=1000, default_flow_style=False)
        write_atomically(
            self.folder / f"{number}.md", f"---\n{head}---\n\n{_DIVIDER.join([file.body, *file.comments])}\n".encode()
        )

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        present = [int(path.stem) for path in self.folder.glob("*.md") if re.fullmatch(r"[1-9]\d{0,8}", path.stem)]
        self._highest = max([self._highest, *present, *numbers])
        return {number: issue for number in sorted(present) if (issue := self.get(number))}

    def get(self, number: int) -> Issue | None:
        path = self.folder / f"{number}.md"
        if not path.is_file():
            return None
        file = self._read(number)
        head, closed_at = file.head, file.head.get("closed_at")
        if not isinstance(closed_at, datetime):
            closed_at = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        labels = head.get("labels") or []
        return Issue(
            number,
            str(head.get("title", "")),
            file.body,
            str(head.get("author", "")),
            open=str(head.get("state", "open")).lower() != "closed",
            reason="duplicate" if head.get("duplicate_of") else str(head.get("reason") or "").lower().replace(" ", "_"),
            closed_at=closed_at.replace(tzinfo=closed_at.tzinfo or timezone.utc),
            labels=frozenset(map(str, labels if isinstance(labels, list) else [labels])),
        )

    def create(self, title: str, body: str, labels: Sequence[str]) -> Issue:
        self._highest += 1
        self._write(
            self._highest, _File({"title": title, "state": "open", "labels": list(labels), "author": ACCOUNT}, body, [])
        )
        return Issue(self._highest, title, body, ACCOUNT, labels=frozenset(labels))

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        issue = self.get(number)
        if issue is None or (edit := change(issue)) is None:
            return issue
        file = self._read(number)
        file.head["title"], file.body = edit.title, edit.body
        if edit.open != issue.open:
            file.head = {key: value for key, value in file.head.items() if key not in ("reason", "closed_at")}
            file.head |= (
                {"state": "open"} if edit.open else {"state": "closed", "reason": edit.reason, "closed_at": now()}
            )
        self._write(number, file)
        return self.get(number)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        if issue := self.get(number):
            file = self._read(number)
            file.head["labels"] = sorted(issue.labels.union(labels))
            self._write(number, file)

    def comment(self, number: int, tag: str, text: str) -> None:
        file = self._read(number)
        file.comments = [*(comment for comment in file.comments if not comment.startswith(tag)), f"{tag}\n{text}"]
        self._write(number, file)

    def duplicate_of(self, number: int) -> int | None:
        other = str(self._read(number).head.get("duplicate_of", "")).lstrip("#")
        return int(other) if other.isdecimal() else None

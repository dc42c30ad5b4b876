"""Issues as Markdown files, NUMBER.md, with their state in front matter that people may edit."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import yaml

from bot.core.errors import UsageError
from bot.core.files import MB, write_atomically
from bot.core.records import now
from bot.core.text import read_text
from bot.issues.protocol import Edit, Issue

_ACCOUNT = "migraphx-triage"
_COMMENT_DIVIDER = "\n\n---\n<!-- comment -->\n"
_FRONT_MATTER = re.compile(r"\s*---\n(?P<yaml>.*?)\n---\n\n?(?P<content>.*)", re.DOTALL)
_ISSUE_NUMBER = re.compile(r"[1-9]\d{0,8}")
_LARGEST_FILE = 8 * MB
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the faster one, if PyYAML was built with it

_FrontMatter = dict[str, Any]


@dataclass
class _IssueFile:
    front_matter: _FrontMatter
    body: str
    comments: list[str]


class FolderTracker:
    name = "folder"
    limits_new_issues = False

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. --issues-dir takes a folder.")
        self.folder = folder
        self._highest_number = 0

    def was_named(self, name: str) -> bool:
        return False

    def accounts(self) -> set[str]:
        return {_ACCOUNT}

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        present = []
        for path in self.folder.glob("*.md"):
            if _ISSUE_NUMBER.fullmatch(path.stem):
                present.append(int(path.stem))
        # A deleted issue's number is never given out again.
        self._highest_number = max([self._highest_number, *present, *numbers])

        issues = {}
        for number in sorted(present):
            if issue := self.get(number):
                issues[number] = issue
        return issues

    def get(self, number: int) -> Issue | None:
        path = self._path(number)
        if not path.is_file():
            return None
        file = self._read(number)
        front_matter = file.front_matter
        state = str(front_matter.get("state", "open"))
        return Issue(
            number=number,
            title=str(front_matter.get("title", "")),
            body=file.body,
            author=str(front_matter.get("author", "")),
            open=state.lower() != "closed",
            reason=_close_reason(front_matter),
            closed_at=_closed_at(front_matter, path),
            labels=_labels(front_matter),
        )

    def create(self, title: str, body: str, labels: Sequence[str]) -> Issue:
        self._highest_number += 1
        number = self._highest_number
        front_matter = {
            "title": title,
            "state": "open",
            "labels": list(labels),
            "author": _ACCOUNT,
        }
        self._write(number, _IssueFile(front_matter=front_matter, body=body, comments=[]))
        return Issue(number=number, title=title, body=body, author=_ACCOUNT, labels=frozenset(labels))

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        issue = self.get(number)
        if issue is None:
            return None
        edit = change(issue)
        if edit is None:
            return issue

        file = self._read(number)
        file.front_matter["title"] = edit.title
        file.body = edit.body
        if edit.open != issue.open:
            _set_state(file.front_matter, edit)
        self._write(number, file)
        return self.get(number)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        if issue := self.get(number):
            file = self._read(number)
            file.front_matter["labels"] = sorted(issue.labels.union(labels))
            self._write(number, file)

    def comment(self, number: int, tag: str, text: str) -> None:
        file = self._read(number)
        file.comments = [comment for comment in file.comments if not comment.startswith(tag)]
        file.comments.append(f"{tag}\n{text}")
        self._write(number, file)

    def duplicate_of(self, number: int) -> int | None:
        front_matter = self._read(number).front_matter
        original = str(front_matter.get("duplicate_of", "")).lstrip("#")
        if original.isdecimal():
            return int(original)
        return None

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.md"

    def _read(self, number: int) -> _IssueFile:
        path = self._path(number)
        text = read_text(path, "an issue", _LARGEST_FILE)
        if parts := _FRONT_MATTER.fullmatch(text):
            front_matter = _parse_front_matter(parts["yaml"], path)
            content = parts["content"]
        else:
            front_matter = {"title": path.stem, "author": ""}
            content = text
        body, *comments = content.removesuffix("\n").split(_COMMENT_DIVIDER)
        return _IssueFile(front_matter=front_matter, body=body, comments=comments)

    def _write(self, number: int, file: _IssueFile) -> None:
        front_matter = yaml.safe_dump(
            file.front_matter,
            sort_keys=False,
            allow_unicode=True,
            width=1000,
            default_flow_style=False,
        )
        content = _COMMENT_DIVIDER.join([file.body, *file.comments])
        text = f"---\n{front_matter}---\n\n{content}\n"
        write_atomically(self._path(number), text.encode())


def _parse_front_matter(text: str, path: Path) -> _FrontMatter:
    try:
        fields = yaml.load(text, _YAML_LOADER)
        return {str(key).lower(): value for key, value in fields.items()}
    except (yaml.YAMLError, AttributeError) as error:  # YAML that is not a mapping has no `items`
        raise UsageError(f"The lines between the `---` at the top of {path} are not valid YAML. Mend them.") from error


def _close_reason(front_matter: _FrontMatter) -> str:
    if front_matter.get("duplicate_of"):
        return "duplicate"
    reason = str(front_matter.get("reason") or "")
    return reason.lower().replace(" ", "_")


def _closed_at(front_matter: _FrontMatter, path: Path) -> datetime:
    """A person who closes an issue by hand may give no time. The file's own time then stands in."""
    closed_at = front_matter.get("closed_at")
    if not isinstance(closed_at, datetime):
        return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    if closed_at.tzinfo is None:
        return closed_at.replace(tzinfo=timezone.utc)
    return closed_at


def _labels(front_matter: _FrontMatter) -> frozenset[str]:
    labels = front_matter.get("labels") or []
    if not isinstance(labels, list):
        labels = [labels]
    return frozenset(str(label) for label in labels)


def _set_state(front_matter: _FrontMatter, edit: Edit) -> None:
    front_matter.pop("reason", None)
    front_matter.pop("closed_at", None)
    if edit.open:
        front_matter["state"] = "open"
    else:
        front_matter["state"] = "closed"
        front_matter["reason"] = edit.reason
        front_matter["closed_at"] = now()

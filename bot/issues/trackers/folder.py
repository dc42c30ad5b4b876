"""Issues as Markdown files, NUMBER.md, with their state in front matter that people may edit."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import yaml

from bot.core.errors import UsageError
from bot.core.records.base import now
from bot.core.system.files import MB, write_atomically
from bot.core.system.text import read_text
from bot.issues.trackers.protocol import Comment, Edit, Issue, Page, is_tagged

_ACCOUNT = "migraphx-triage"
_COMMENT_DIVIDER = "\n\n---\n<!-- comment -->\n"
_FRONT_MATTER = re.compile(r"\s*---\n(?P<yaml>.*?)\n---\n\n?(?P<content>.*)", re.DOTALL)
_ISSUE_NUMBER = re.compile(r"[1-9]\d{0,8}")
_LARGEST_FILE = 8 * MB
_MOST_COMMENTS = 10_000  # of one issue, in which errors are looked for
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the faster one, if PyYAML was built with it

_FrontMatter = dict[str, Any]


@dataclass
class _IssueFile:
    front_matter: _FrontMatter
    body: str
    comments: list[str]
    head: str | None = None  # the front matter as it was written, for as long as nothing in it is changed


class FolderTracker:
    name = "folder"
    is_rate_limited = False
    lists_only_changes = False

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
        present = self._numbers()
        # A deleted issue's number is never given out again.
        self._highest_number = max([self._highest_number, *present, *numbers])

        issues = {}
        for number in present:
            if issue := self.get(number):
                issues[number] = issue
        return issues

    def _numbers(self) -> list[int]:
        named = (path for path in self.folder.glob("*.md") if _ISSUE_NUMBER.fullmatch(path.stem))
        return sorted(int(path.stem) for path in named if path.is_file())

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
            author=str(front_matter.get("author") or "").lower(),
            open=state.lower() != "closed",
            reason=_close_reason(front_matter),
            closed_at=_closed_at(front_matter, path),
            labels=_names(front_matter, "labels"),
            assignees=frozenset(map(str.lower, _names(front_matter, "assignees"))),
        )

    def changed_issues(self, since: datetime) -> Iterator[Page[Issue]]:
        """A file's time says little once it has been copied or checked out, so all count as changed."""
        yield Page(items=list(self.listing((), thorough=True).values()), next_since=since, is_last=True)

    def changed_comments(self, since: datetime) -> Iterator[Page[Comment]]:
        comments = []
        for number in self._numbers():
            for position, body in enumerate(self._read(number).comments[:_MOST_COMMENTS]):
                author = _ACCOUNT if is_tagged(body) else ""
                comments.append(Comment(id=number * _MOST_COMMENTS + position, issue=number, author=author, body=body))
        yield Page(items=comments, next_since=since, is_last=True)

    def merged_by(self, commit: str) -> int | None:
        return None

    def may_write(self, login: str) -> bool:
        """Whoever changed a file could write to it."""
        return True

    def create(self, title: str, body: str, labels: Sequence[str], assignees: Sequence[str] = ()) -> Issue:
        self._highest_number += 1
        number = self._highest_number
        front_matter = {
            "title": title,
            "state": "open",
            "labels": list(labels),
            "author": _ACCOUNT,
        }
        if assignees:
            front_matter["assignees"] = list(assignees)
        self._write(number, _IssueFile(front_matter=front_matter, body=body, comments=[]))
        return Issue(
            number=number,
            title=title,
            body=body,
            author=_ACCOUNT,
            labels=frozenset(labels),
            assignees=frozenset(assignees),
        )

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        issue = self.get(number)
        if issue is None:
            return None
        edit = change(issue)
        if edit is None:
            return issue

        file = self._read(number)
        file.front_matter["title"] = edit.title
        file.head = None
        file.body = edit.body
        if edit.open != issue.open:
            _set_state(file.front_matter, edit)
        self._write(number, file)
        return self.get(number)

    def add_labels(self, number: int, labels: Sequence[str]) -> bool:
        self._add(number, "labels", labels)
        return True

    def add_assignees(self, number: int, logins: Sequence[str]) -> bool:
        self._add(number, "assignees", logins)
        return True

    def _add(self, number: int, key: str, names: Sequence[str]) -> None:
        if self._path(number).is_file():
            file = self._read(number)
            file.front_matter[key] = sorted(_names(file.front_matter, key).union(names))
            file.head = None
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
        return _IssueFile(front_matter=front_matter, body=body, comments=comments, head=text.removesuffix(content))

    def _write(self, number: int, file: _IssueFile) -> None:
        head = _head_of(file.front_matter) if file.head is None else file.head
        content = _COMMENT_DIVIDER.join([file.body, *file.comments])
        write_atomically(self._path(number), f"{head}{content}\n".encode())


def _head_of(front_matter: _FrontMatter) -> str:
    text = yaml.safe_dump(front_matter, sort_keys=False, allow_unicode=True, width=1000, default_flow_style=False)
    return f"---\n{text}---\n\n"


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


def _names(front_matter: _FrontMatter, key: str) -> frozenset[str]:
    names = front_matter.get(key) or []
    if not isinstance(names, list):
        names = [names]
    return frozenset(map(str, names))


def _set_state(front_matter: _FrontMatter, edit: Edit) -> None:
    front_matter.pop("reason", None)
    front_matter.pop("closed_at", None)
    if edit.open:
        front_matter["state"] = "open"
    else:
        front_matter["state"] = "closed"
        front_matter["reason"] = edit.reason
        front_matter["closed_at"] = now()

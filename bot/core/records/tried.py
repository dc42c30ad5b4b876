"""tried.json: what building commits showed. The job that writes it may have run anyone's code, so it is untrusted."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from bot.core.records.base import Commit, Record, Text
from bot.core.records.encoding import decode_stored
from bot.core.system.files import MB
from bot.core.system.secrets import redact_json
from bot.core.system.text import read_text
from bot.core.terms import Observation

BUILD_OUTCOME_FILE = "tried.json"
_LARGEST = 16 * MB

Number = Annotated[int, msgspec.Meta(ge=1, le=10**9)]


class Culprit(Record, frozen=True):
    """The end of a bisection, or how far it got."""

    good: Text
    bad: Text
    commit: Commit | None = None
    subject: Text = ""
    pull_request: Number | None = None
    range: tuple[Commit, ...] = ()  # without a commit: those that may be the first bad one, newest first
    trouble: Text = ""  # why it could not start
    out_of_time: bool = False


class BothSides(Record, frozen=True):
    base: Observation
    head: Observation


class BrokenCase(Record, frozen=True):
    """A case that passes on the base, and fails on the head."""

    case: Text
    title: Text
    node: Text = ""
    text: Text = ""  # of its reproducer
    folder: Text = ""  # that holds the reproducer, beside this file


class PullOutcome(Record, frozen=True):
    base: Text = ""  # the commit that the pull request started from
    trouble: Literal["", "moved", "base", "head"] = ""  # the last two: that side did not build, or did not load
    log: Text = ""
    reproducers: dict[str, BothSides] = {}  # by signature
    broken: tuple[BrokenCase, ...] = ()
    mended: tuple[Text, ...] = ()  # cases that fail on the base, and pass on the head
    compared: int = 0  # cases that gave a verdict on both sides


class BuildOutcome(Record, frozen=True):
    format: int
    comment: int  # of the request that it answers
    url: Text = ""  # of the workflow's run
    pull: PullOutcome | None = None
    culprits: dict[str, Culprit] = {}  # by signature


def find_build_outcome(folders: Iterable[Path], comment: int) -> BuildOutcome | None:
    """Find the outcome for this comment's request, in one of the folders or just under it, if the job left one."""
    for folder in folders:
        for path in (folder / BUILD_OUTCOME_FILE, *sorted(folder.glob(f"*/{BUILD_OUTCOME_FILE}"))):
            if path.is_file() and not path.is_symlink():
                text = read_text(path, "the outcome of a build", _LARGEST)
                outcome = decode_stored(redact_json(text.encode()), BuildOutcome, path)
                if outcome.comment == comment:
                    return outcome
    return None

"""What became of a case between two results. Every surface that says "fixed" or "regressed" asks here."""

from enum import Enum
from typing import Protocol

from bot.core.records.results import Build
from bot.core.terms import Blame, Stage, Status, is_before


class Transition(Enum):
    FIXED = "fixed"
    REGRESSED = "regressed"
    FAILS_DIFFERENTLY = "fails differently"
    SAME = "same"
    NO_EVIDENCE = "no evidence"


class Ending(Protocol):
    """How a case ended: a result, or what the ledger keeps of one."""

    @property
    def status(self) -> Status: ...

    @property
    def stage(self) -> Stage: ...

    @property
    def blame(self) -> Blame | None: ...


def judges_compiler(ending: Ending) -> bool:
    """A skip, or a failure that is someone else's, says nothing about the compiler."""
    return ending.status == "pass" or is_compiler_failure(ending)


def is_compiler_failure(ending: Ending) -> bool:
    return ending.status == "fail" and ending.blame == "compiler"


def got_past(ending: Ending, stage: Stage) -> bool:
    """Whether the case came through this stage, whatever happened later."""
    if ending.status == "pass":
        return not is_before(ending.stage, stage)
    return is_before(stage, ending.stage)


def transition(
    before: Ending | None,
    after: Ending | None,
    *,
    same_failure: bool = False,
    builds: tuple[Build, Build] = (Build(), Build()),
) -> Transition:
    """A pass counts only as far as it ran. `same_failure` says whether two failures are of one signature."""
    old_build, new_build = builds
    if before is None or after is None:
        return Transition.NO_EVIDENCE
    if not judges_compiler(before) or not judges_compiler(after):
        return Transition.NO_EVIDENCE
    match before.status, after.status:
        case "fail", "pass" if got_past(after, before.stage) and new_build.sees_as_much_as(old_build):
            return Transition.FIXED
        case "pass", "fail" if got_past(before, after.stage) and old_build.sees_as_much_as(new_build):
            return Transition.REGRESSED
        case "fail", "fail" if not same_failure:
            return Transition.FAILS_DIFFERENTLY
        case ("fail", "fail") | ("pass", "pass"):
            return Transition.SAME
    return Transition.NO_EVIDENCE

"""What became of a case between two results. Every surface that says "fixed" or "regressed" asks here."""

from enum import Enum
from typing import NamedTuple, Protocol

from bot.core.records.base import digest
from bot.core.records.results import Build, Input, Result
from bot.core.terms import Blame, Stage, Status, is_before


class Transition(Enum):
    FIXED = "fixed"
    REGRESSED = "regressed"
    FAILS_DIFFERENTLY = "fails differently"
    CHANGED_PASSES = "changed, and now passes"
    CHANGED_FAILS = "changed, and now fails"
    SAME = "same"
    NO_EVIDENCE = "no evidence"


class CaseContent(NamedTuple):
    """The model and the inputs that a case ran with. Whatever is not known is empty."""

    digest: str = ""
    revision: str = ""
    inputs_digest: str = ""
    inputs: tuple[Input, ...] = ()

    @property
    def shapes_digest(self) -> str:
        return digest([(item.name, item.shape) for item in self.inputs]) if self.inputs else ""


class Ending(Protocol):
    """How a case ended: a result, or what the ledger keeps of one."""

    @property
    def status(self) -> Status: ...

    @property
    def stage(self) -> Stage: ...

    @property
    def blame(self) -> Blame | None: ...


def content_of(result: Result) -> CaseContent:
    return CaseContent(result.digest, result.revision, result.inputs_digest, result.inputs)


def has_changed(before: CaseContent, after: CaseContent) -> bool:
    """Whether the model or its inputs are other ones now. Without digests, the revision and the shapes tell."""
    models = (before.digest, after.digest)
    if not all(models):
        models = (before.revision, after.revision)
    inputs = (before.inputs_digest, after.inputs_digest)
    if not all(inputs):
        inputs = (before.shapes_digest, after.shapes_digest)
    return any(old and new and old != new for old, new in (models, inputs))


def judges_compiler(ending: Ending) -> bool:
    """Whether the case passed, or failed by the compiler's fault. Skips and other failures say nothing of it."""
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
    changed: bool = False,
    same_failure: bool = False,
    builds: tuple[Build, Build] = (Build(), Build()),
) -> Transition:
    """Say what became of a case. A pass counts only as far as it ran.

    `changed` is the answer of `has_changed`, and `same_failure` says whether two failures are one defect.
    """
    old_build, new_build = builds
    if before is None or after is None or not judges_compiler(before) or not judges_compiler(after):
        return Transition.NO_EVIDENCE
    match before.status, after.status:
        case "fail", "pass" if got_past(after, before.stage) and new_build.sees_as_much_as(old_build):
            return Transition.CHANGED_PASSES if changed else Transition.FIXED
        case "pass", "fail" if got_past(before, after.stage) and old_build.sees_as_much_as(new_build):
            return Transition.CHANGED_FAILS if changed else Transition.REGRESSED
        case "fail", "fail" if not same_failure:
            return Transition.CHANGED_FAILS if changed else Transition.FAILS_DIFFERENTLY
        case ("fail", "fail") | ("pass", "pass"):
            return Transition.SAME
    return Transition.NO_EVIDENCE

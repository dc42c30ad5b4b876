"""Is this failure the defect that we know? The ledger, `check`, `repro`, `diff` and `bisect` all ask here. Pure."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from bot.core.records.results import Result
from bot.core.terms import Stage
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.matching import assign

_SENTENCE_AND_NAME = re.compile(r"(\w+ [\w ]+): ([\w:]+)")  # as in "Not computable: rnn"


class Sameness(Enum):
    SAME = "same"  # it has a known fingerprint, or one that matches
    FINER = "finer"  # it is a known failure, with more of a diagnosis
    COARSER = "coarser"  # it has less of a diagnosis, and may be a known failure
    REWORDED = "reworded"  # it fails in the same place, in other words
    OTHER = "other"


class FaultyNode(NamedTuple):
    """Where a reproducer fails."""

    operator: str
    nodes: int  # in the whole reproducer


@dataclass(frozen=True, kw_only=True)
class KnownFailure:
    fingerprints: Sequence[Fingerprint]
    stage: Stage
    coarser: Collection[str] = ()  # further ids that it has with less of a diagnosis
    may_be_silent: bool = False
    node: FaultyNode | None = None  # given only if the result to compare is a run of its reproducer


def compare(known: KnownFailure, fingerprint: Fingerprint, result: Result) -> Sameness:
    """Compare a failure with a known one. The text decides, unless a run of the reproducer shows more."""
    coarser = {key for other in known.fingerprints for key in other.refines}.union(known.coarser)
    finest = [other for other in known.fingerprints if other.id not in coarser]
    ids = {other.id for other in finest}
    if fingerprint.id in ids or fingerprint.earlier_id in ids:
        return Sameness.SAME
    if known.node and result.cut_short is False and any(_was_blamed_on_a_pass(other, fingerprint) for other in finest):
        return Sameness.REWORDED
    if fingerprint.id in coarser or (fingerprint.kind == "unnamed" and known.may_be_silent):
        return Sameness.COARSER
    names_the_unnamed = fingerprint.names_operator and any(other.kind == "unnamed" for other in finest)
    if names_the_unnamed or not ids.isdisjoint(fingerprint.refines):
        return Sameness.FINER
    if assign([fingerprint], anchors=[(other, "known") for other in finest])[fingerprint.id].score is not None:
        return Sameness.SAME
    if _fails_in_same_place(known, fingerprint, result) or any(_renames_pass(other, fingerprint) for other in finest):
        return Sameness.REWORDED
    return Sameness.OTHER


def _was_blamed_on_a_pass(known: Fingerprint, fingerprint: Fingerprint) -> bool:
    """Whether an earlier release identified this throw of one place by a pass that leads there."""
    return bool(known.group_id) and known.refines[:1] == (fingerprint.id,) and not fingerprint.silent


def _fails_in_same_place(known: KnownFailure, fingerprint: Fingerprint, result: Result) -> bool:
    if known.node is None or _lacks_other_operators(known, fingerprint, result):
        return False
    if any(_names_another_instruction(other, fingerprint) for other in known.fingerprints):
        return False
    both_silent = known.may_be_silent and fingerprint.silent  # one memory bug may crash, or give wrong values
    if result.stage != known.stage and not both_silent:
        return False
    found = result.diagnosis
    if found and found.operator and known.node.operator:
        return family_of(known.node.operator) in map(
            family_of, (found.operator, found.cause.noticed_by, *found.cause.outer_operators)
        )
    # A sweep looks for the node whenever a reproducer's words change, and says so. Other writers name only the stage.
    return known.node.nodes == 1 or result.cut_short is None


def _lacks_other_operators(known: KnownFailure, fingerprint: Fingerprint, result: Result) -> bool:
    """Whether the build has gained the missing operator, or lacks another. Neither is a rewording."""
    lacked = {other.unknown_operator for other in known.fingerprints} - {""}
    if fingerprint.unknown_operator:
        return fingerprint.unknown_operator not in lacked
    return bool(lacked) and result.missing_operators is not None and lacked.isdisjoint(result.missing_operators)


def _names_another_instruction(known: Fingerprint, fingerprint: Fingerprint) -> bool:
    """Whether the sentence is the same, and is about another of the instructions that the node is compiled to."""
    before = _SENTENCE_AND_NAME.fullmatch(known.text)
    after = _SENTENCE_AND_NAME.fullmatch(fingerprint.text)
    return before is not None and after is not None and before[1] == after[1] and before[2] != after[2]


def _renames_pass(known: Fingerprint, fingerprint: Fingerprint) -> bool:
    """Whether the very same failure of the same pattern is put down to another pass, as when switches change."""
    before = known.trace
    after = fingerprint.trace
    if before is None or after is None or not before.pass_at_fault or not after.pass_at_fault:
        return False
    is_renamed = before.pass_at_fault != after.pass_at_fault
    return is_renamed and before.pattern == after.pattern and known.refines == fingerprint.refines

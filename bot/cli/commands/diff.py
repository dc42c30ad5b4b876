"""`diff`: compare two results folders, with no ledger and no issue touched."""

import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bot.cli.shared.flag_groups import SettingsFlags
from bot.core.backends import Backend
from bot.core.cases import CaseKey
from bot.core.migraphx.variables import changed_variables
from bot.core.records.base import digest
from bot.core.records.results import Build, Diagnosis, Result
from bot.core.settings.reader import load_settings
from bot.core.system.console import json_line, plural, say, table
from bot.results.folder import find_folders
from bot.results.growth import growth
from bot.results.transition import CaseContent, Transition, content_of, has_changed, judges_compiler, transition
from bot.results.wording import outcome
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.sameness import FaultyNode, KnownFailure, Sameness, compare

_NOT_RUN = "not run"
_NEW = "new"
_REGRESSED = Transition.REGRESSED.value
_WORST_FIRST = (_REGRESSED, Transition.FIXED.value, Transition.FAILS_DIFFERENTLY.value, _NOT_RUN, _NEW)
_CHANGED = (Transition.CHANGED_FAILS.value, Transition.CHANGED_PASSES.value)
_GROWN = ("less accurate", "slower")


class _Side(NamedTuple):
    """A case in one of the two folders."""

    result: Result | None = None
    fingerprint: Fingerprint | None = None
    reproducer: str = ""  # the digest of the one that was cut from it

    @property
    def is_generated_model(self) -> bool:
        return self.result is not None and self.result.kind == "generated"

    @property
    def content(self) -> CaseContent:
        return content_of(self.result) if self.result else CaseContent()

    @property
    def build(self) -> Build:
        return self.result.build if self.result else Build()

    @property
    def reproducers(self) -> set[tuple[Backend, str]]:
        """The digests of the reproducers that gave this very failure, each with its backend."""
        if self.result is None:
            return set()
        stored = self.result.revision if self.result.kind == "reproducer" else ""
        return {(self.result.backend, key) for key in (stored, self.reproducer) if key}


class _Row(NamedTuple):
    change: str
    model: str
    backend: str
    precision: str
    arch: str
    old: str
    new: str


@dataclass(frozen=True, kw_only=True)
class DiffArguments(SettingsFlags):
    old: Path
    new: Path
    json: bool


def main(arguments: DiffArguments) -> int:
    signer = Signer(load_settings(arguments.config).rules)
    before = _read(arguments.old, signer)
    after = _read(arguments.new, signer)
    rewordings = _rewordings(before, after)
    before, after = map(_without_reproducers, (before, after))
    if _has_one_gpu(before) and _has_one_gpu(after):  # so that one GPU can be compared with another
        before = _on_any_gpu(before)
        after = _on_any_gpu(after)
    sides = before | after
    on_both_sides = before.keys() & after.keys()
    cases = sorted(case for case, side in sides.items() if case in on_both_sides or not side.is_generated_model)
    rows = []
    reworded = 0
    for case in cases:
        old = before.get(case, _Side())
        new = after.get(case, _Side())
        if old.fingerprint and new.fingerprint and (old.fingerprint.id, new.fingerprint.id) in rewordings:
            reworded += 1
        elif change := _change(old, new):
            rows.append(_row(change, case, old.result, new.result))
        elif old.result and new.result:
            for change, was, now in growth(old.result, new.result):
                rows.append(_row(change, case, old.result, new.result)._replace(old=was, new=now))
    rows.sort(key=lambda row: (*_WORST_FIRST, *_CHANGED, *_GROWN).index(row.change))
    counts = Counter(row.change for row in rows)
    if arguments.json:
        sys.stdout.writelines(json_line(row._asdict()) for row in rows)
    else:
        say(f"{_table(rows)}\n" if rows else "No case differs.")
        totals = ", ".join(f"{counts[change]} {change}" for change in _WORST_FIRST)
        say(f"{totals}, of {len(cases)} cases.")
        if reworded:
            say(f"{plural(reworded, 'case')} changed only in words: the reproducer fails in the same place.")
        if changed := sum(counts[change] for change in _CHANGED):
            what = "the model, its inputs or the variables"
            say(f"In {changed} more, {what} changed, so that says nothing about the compiler.")
        if any(counts[change] for change in _GROWN):
            say(f"Of those that still pass, {' and '.join(f'{counts[change]} {change}' for change in _GROWN)}.")
    return 1 if counts[_REGRESSED] else 0


def _read(path: Path, signer: Signer) -> dict[CaseKey, _Side]:
    """Where a case ran twice, the result on the newer version stands, or else the later one."""
    sides: dict[CaseKey, _Side] = {}
    for folder in find_folders([path]):
        for result in folder.results():
            known = sides.get(result.case, _Side()).result
            if known and (known.build.release, known.time) > (result.build.release, result.time):
                continue
            fingerprint = signer(folder.log(result)) if result.status == "fail" else None
            cut = folder.reproducer(result)
            sides[result.case] = _Side(result, fingerprint, reproducer=digest(cut) if cut else "")
    return sides


def _without_reproducers(sides: Mapping[CaseKey, _Side]) -> dict[CaseKey, _Side]:
    return {case: side for case, side in sides.items() if side.result and side.result.kind != "reproducer"}


def _rewordings(before: Mapping[CaseKey, _Side], after: Mapping[CaseKey, _Side]) -> set[tuple[str, str]]:
    """The old and the new fingerprint of each reproducer that both sides ran or cut, and that only changed words."""
    diagnosed_last = sorted(before.values(), key=lambda side: bool(side.reproducer))
    old_sides = {key: side for side in diagnosed_last for key in side.reproducers}
    pairs = set()
    for new in after.values():
        for old in filter(None, map(old_sides.get, new.reproducers)):
            if old.fingerprint and new.fingerprint and _sameness(old, new, by_reproducer=True) is Sameness.REWORDED:
                pairs.add((old.fingerprint.id, new.fingerprint.id))
    return pairs


def _has_one_gpu(sides: Mapping[CaseKey, _Side]) -> bool:
    """For each backend."""
    lanes = {case.lane for case in sides}
    return len(lanes) == len({lane.backend for lane in lanes})


def _on_any_gpu(sides: Mapping[CaseKey, _Side]) -> dict[CaseKey, _Side]:
    return {case.on_any_gpu(): side for case, side in sides.items()}


def _table(rows: list[_Row]) -> str:
    columns = [name for name in _Row._fields if name != "arch" or any(row.arch for row in rows)]
    return table(columns, [[getattr(row, name) for name in columns] for row in rows])


def _change(old: _Side, new: _Side) -> str:
    """The transition's word. With no evidence, which side is the one that says less. Empty if there is no change."""
    same_failure = _sameness(old, new) is not Sameness.OTHER
    changed = has_changed(old.content, new.content)
    if old.result and new.result and new.result.status == "pass":
        changed |= bool(changed_variables([old.result.environment], new.result.environment))
    change = transition(
        old.result, new.result, changed=changed, same_failure=same_failure, builds=(old.build, new.build)
    )
    if change is Transition.SAME:
        return ""
    if change is not Transition.NO_EVIDENCE:
        return str(change.value)
    if _judged(old) and _judged(new):  # one of them is a pass that stopped before the other's failure
        return _NEW if new.fingerprint else _NOT_RUN
    if _judged(old) or (_ran(old) and not _ran(new)):
        return _NOT_RUN
    if _judged(new) or (_ran(new) and not _ran(old)):
        return _NEW
    return ""


def _judged(side: _Side) -> bool:
    return side.result is not None and judges_compiler(side.result)


def _ran(side: _Side) -> bool:
    """A failure of the model or its setup is no verdict on the compiler, but is worth a row if it is new or gone."""
    return side.result is not None and side.result.status != "skip" and side.result.blame != "infrastructure"


def _sameness(old: _Side, new: _Side, *, by_reproducer: bool = False) -> Sameness:
    if old.result is None or old.fingerprint is None or new.result is None or new.fingerprint is None:
        return Sameness.OTHER
    diagnosis = old.result.diagnosis or Diagnosis()
    known = KnownFailure(
        fingerprints=[old.fingerprint],
        stage=old.result.stage,
        may_be_silent=old.fingerprint.silent,
        node=FaultyNode(diagnosis.operator, diagnosis.nodes) if by_reproducer else None,
    )
    return compare(known, new.fingerprint, new.result)


def _row(change: str, case: CaseKey, old: Result | None, new: Result | None) -> _Row:
    return _Row(
        change=change,
        model=case.model,
        backend=case.variant.backend,
        precision=case.variant.mode,
        arch=case.arch,
        old=_said(old),
        new=_said(new),
    )


def _said(result: Result | None) -> str:
    return outcome(result) if result else "absent"

"""`diff`: compare two results folders, with no ledger and no issue touched."""

from argparse import Namespace
from pathlib import Path

from bot.core.config_file import load_settings
from bot.core.console import json_line, say, table
from bot.core.names import REPRODUCER
from bot.core.records import Result
from bot.core.terms import STAGES
from bot.results.folder import find_folders
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.matching import Match, assign
from bot.sweep.progress import outcome

_Key = tuple[str, str, str]
_CHANGES = ("regressed", "fixed", "fails differently", "not run", "new")


def _read(path: Path, signer: Signer) -> dict[_Key, tuple[Result, Fingerprint | None]]:
    return {
        (result.model, result.backend, result.precision): (
            result,
            signer(folder.log(result)) if result.status == "fail" else None,
        )
        for folder in find_folders([path])
        for result in folder.results()
        if not result.model.startswith(REPRODUCER)
    }


def _ran(result: Result | None) -> bool:
    return result is not None and result.status != "skip" and result.blame != "infrastructure"


def _change(old: Result | None, new: Result | None, same_failure: bool) -> str:
    if not (old and new and _ran(old) and _ran(new)):
        return "not run" if _ran(old) else "new" if _ran(new) else ""
    if old.status == "fail" and new.status == "pass":
        return "fixed" if STAGES.index(new.stage) >= STAGES.index(old.stage) else "not run"
    if new.status == "fail":
        return "regressed" if old.status == "pass" else "" if same_failure else "fails differently"
    return ""


def main(arguments: Namespace) -> int:
    signer = Signer(load_settings(arguments.config).rules)
    before, after = _read(arguments.old, signer), _read(arguments.new, signer)
    matches = assign(fingerprint for side in (before, after) for _, fingerprint in side.values() if fingerprint)
    rows = []
    for key in sorted(before.keys() | after.keys()):
        (old, one), (new, other) = before.get(key, (None, None)), after.get(key, (None, None))
        if change := _change(old, new, bool(one and other and _same(one, other, matches))):
            altered = bool(old and new and old.digest and new.digest and old.digest != new.digest)
            said = [outcome(result) if result else "absent" for result in (old, new)]
            rows.append((change, *key, said[0], said[1] + " (the model changed)" * altered))
    rows.sort(key=lambda row: _CHANGES.index(row[0]))
    header = ("change", "model", "backend", "precision", "old", "new")
    if arguments.json:
        for row in rows:
            print(json_line(dict(zip(header, row, strict=True))), end="")
    else:
        say(table(header, rows) + "\n" if rows else "No case differs.")
        say(
            ", ".join(f"{sum(row[0] == change for row in rows)} {change}" for change in _CHANGES)
            + f", of {len(before.keys() | after.keys())} cases."
        )
    return int(any(row[0] == "regressed" for row in rows))


def _same(one: Fingerprint, other: Fingerprint, matches: dict[str, Match]) -> bool:
    """A failure whose operator was not looked for is taken for the silent failure on the other side."""
    undiagnosed = one.silent and other.silent and "unnamed" in (one.kind, other.kind)
    return undiagnosed or matches[one.id].signature == matches[other.id].signature

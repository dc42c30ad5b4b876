"""`cluster`: group existing logs by signature."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec

from bot.cli.shared.flag_groups import LedgerFlags
from bot.core.records.base import digest
from bot.core.settings.reader import load_settings
from bot.core.settings.schema import Settings
from bot.core.system.console import json_line, plural, say, table
from bot.signatures.bulk import sign_all
from bot.signatures.every_error import Error, distinct_errors
from bot.signatures.fingerprint import Explanation, Fingerprint, Signer
from bot.signatures.logs import read_logs
from bot.signatures.matching import Match, assign

_NO_SIGNATURE = "-"
_NO_ERROR = Fingerprint(id="", kind="unnamed", text="", title="No error")  # so that every log has a row


class _LogError(msgspec.Struct, frozen=True, gc=False):
    log: str
    number: int  # 1 for the log's main error
    fingerprint: Fingerprint
    explanation: Explanation | None = None

    @property
    def name(self) -> str:
        return self.log if self.number == 1 else f"{self.log}#{self.number}"

    @property
    def blame(self) -> str:
        return "" if self.fingerprint == _NO_ERROR else self.fingerprint.blame


@dataclass(frozen=True, kw_only=True)
class _Clusters:
    matches: Mapping[str, Match]  # by fingerprint
    titles: Mapping[str, str]  # by signature
    issues: Mapping[str, tuple[int, ...]] | None = None  # that each fingerprint may be; None with no ledger

    def match(self, error: _LogError) -> Match:
        return self.matches[error.fingerprint.id]

    def title(self, error: _LogError) -> str:
        return self.titles[self.match(error).signature]

    def issues_of(self, error: _LogError) -> tuple[int, ...]:
        return self.issues.get(error.fingerprint.id, ()) if self.issues else ()

    def signature(self, error: _LogError) -> str:
        if error.fingerprint == _NO_ERROR:
            return ""
        if error.fingerprint.kind == "unnamed":  # a line that names no cause is no reason to join two logs
            return digest(error.fingerprint.id, error.name)[:12]
        return self.match(error).signature


@dataclass(frozen=True, kw_only=True)
class ClusterArguments(LedgerFlags):
    files: Sequence[Path]
    json: bool
    explain: bool


def main(arguments: ClusterArguments) -> int:
    settings = load_settings(arguments.config)
    errors = _sign(arguments, settings)
    clusters = _cluster(errors, arguments, settings)
    if arguments.json:
        sys.stdout.writelines(json_line(_row(error, clusters)) for error in errors)
        return 0
    for error in errors:
        if error.explanation:
            _explain(error, error.explanation, clusters)
    _print_table(errors, clusters)
    return 0


def _sign(arguments: ClusterArguments, settings: Settings) -> list[_LogError]:
    texts = chain.from_iterable(map(read_logs, arguments.files))
    errors = []
    if not arguments.explain:
        for name, fingerprints in sign_all(texts, settings.rules):
            for number, fingerprint in enumerate(fingerprints or [_NO_ERROR], start=1):
                errors.append(_LogError(name, number, fingerprint))
        return errors
    signer = Signer(settings.rules)
    for name, text in texts:
        for number, found in enumerate(distinct_errors(text, signer) or [Error("", _NO_ERROR)], start=1):
            errors.append(_LogError(name, number, found.fingerprint, signer.explain(found.text)))
    return errors


def _cluster(errors: Iterable[_LogError], arguments: ClusterArguments, settings: Settings) -> _Clusters:
    # One id can have several texts. The same one stands for it, whichever log came first.
    forms = sorted({error.fingerprint for error in errors}, key=lambda form: (form.text, form.blame), reverse=True)
    distinct = {fingerprint.id: fingerprint for fingerprint in forms}
    titles = {key: fingerprint.title for key, fingerprint in distinct.items()}
    if not arguments.names_ledger:
        return _Clusters(matches=assign(distinct.values()), titles=titles)
    from bot.cli.shared.known_issues import KnownIssues

    known = KnownIssues(arguments, settings)
    titles |= {signature.id: signature.title for signature in known.ledger.live()}
    issues = {key: found.possible_issues for key, found in known.find_all(list(distinct.values())).items()}
    return _Clusters(matches=known.matches_by_text(distinct.values()), titles=titles, issues=issues)


def _grammar(explanation: Explanation) -> str:
    grammar = explanation.cause.grammar
    return grammar.name if grammar else "none"


def _row(error: _LogError, clusters: _Clusters) -> dict[str, object]:
    row: dict[str, object] = {
        "id": error.name,
        "log": error.log,
        "signature": clusters.signature(error),
        "title": clusters.title(error),
        "blame": error.blame,
        "fingerprint": error.fingerprint.id,
        "kind": "none" if error.fingerprint == _NO_ERROR else error.fingerprint.kind,
    }
    if clusters.issues is not None:
        issues = clusters.issues_of(error)
        row |= {"issue": issues[0] if len(issues) == 1 else None, "possible_issues": issues}
    if explanation := error.explanation:
        row |= {
            "line": explanation.cause.line,
            "grammar": _grammar(explanation),
            "rules": [{"name": rule.name, "reason": rule.reason} for rule in explanation.rules],
            "normalized": error.fingerprint.text,
            "score": clusters.match(error).score,
        }
    return row


def _explain(error: _LogError, explanation: Explanation, clusters: _Clusters) -> None:
    say(error.name)
    say(f"  line:       {explanation.cause.line}")
    say(f"  grammar:    {_grammar(explanation)}")
    for rule in explanation.rules:
        say(f"  rule:       {rule.name}. {rule.reason}")
    say(f"  normalized: {error.fingerprint.text}")
    signature = clusters.signature(error)
    if score := clusters.match(error).score:
        signature += f", by a fuzzy match with score {score:.0f}"
    say(f"  signature:  {signature}\n")


class _Group(NamedTuple):
    signature: str
    title: str


def _print_table(errors: Sequence[_LogError], clusters: _Clusters) -> None:
    counts: Counter[_Group] = Counter()
    blames: dict[_Group, str] = {}
    issues: dict[_Group, set[int]] = defaultdict(set)
    logs = sum(error.number == 1 for error in errors)
    for fingerprint, count in Counter(error.fingerprint for error in errors).items():
        error = _LogError(log="", number=1, fingerprint=fingerprint)
        signature = _NO_SIGNATURE if error.fingerprint.kind == "unnamed" else clusters.signature(error)
        group = _Group(signature, clusters.title(error))
        counts[group] += count
        blames[group] = min(blames.get(group, error.blame), error.blame)
        issues[group].update(clusters.issues_of(error))
    largest_first = sorted(counts, key=lambda group: (-counts[group], group.title))
    rows = [(counts[group], group.signature, blames[group], group.title) for group in largest_first]
    if clusters.issues is None:
        say(table(("logs", "signature", "blame", "title"), rows))
    else:
        numbers = [" or ".join(f"#{number}" for number in sorted(issues[group])) or "-" for group in largest_first]
        with_issues = [(*row[:-1], named, row[-1]) for row, named in zip(rows, numbers, strict=True)]
        say(table(("logs", "signature", "blame", "issue", "title"), with_issues))
    signatures = [group for group in counts if group.signature != _NO_SIGNATURE]
    total = f"\n{plural(logs, 'log')}, {plural(len(signatures), 'signature')}."
    if ungrouped := counts.total() - sum(counts[group] for group in signatures):
        total += f" Those marked {_NO_SIGNATURE} ({ungrouped:,}) name no cause, and are not grouped."
    say(total)

"""`cluster`: group existing logs by signature."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from bot.core.config import Settings
from bot.core.config_file import load_settings
from bot.core.console import json_line, plural, say, table
from bot.core.records import digest
from bot.signatures.bulk import sign_all
from bot.signatures.fingerprint import Explanation, Fingerprint, Signer
from bot.signatures.logs import read_logs
from bot.signatures.matching import Match, assign

_NO_SIGNATURE = "-"


class _Log(NamedTuple):
    name: str
    fingerprint: Fingerprint
    explanation: Explanation | None = None


@dataclass(frozen=True, kw_only=True)
class _Clusters:
    matches: Mapping[str, Match]  # by fingerprint
    titles: Mapping[str, str]  # by signature

    def match(self, log: _Log) -> Match:
        return self.matches[log.fingerprint.id]

    def title(self, log: _Log) -> str:
        return self.titles[self.match(log).signature]

    def signature(self, log: _Log) -> str:
        if log.fingerprint.kind == "unnamed":  # a line that names no cause is no reason to join two logs
            return digest(log.fingerprint.id, log.name)[:12]
        return self.match(log).signature


def main(arguments: Namespace) -> int:
    settings = load_settings(arguments.config)
    logs = _sign(arguments, settings)
    clusters = _cluster(logs, arguments, settings)
    if arguments.json:
        sys.stdout.writelines(json_line(_row(log, clusters)) for log in logs)
        return 0
    for log in logs:
        if log.explanation:
            _explain(log, log.explanation, clusters)
    _print_table(logs, clusters)
    return 0


def _sign(arguments: Namespace, settings: Settings) -> list[_Log]:
    texts = chain.from_iterable(map(read_logs, arguments.files))
    if not arguments.explain:
        return [_Log(name, fingerprint) for name, fingerprint in sign_all(texts, settings.rules)]
    signer = Signer(settings.rules)
    return [_Log(name, signer(text), signer.explain(text)) for name, text in texts]


def _cluster(logs: Iterable[_Log], arguments: Namespace, settings: Settings) -> _Clusters:
    # One id can have several texts. The same one stands for it, whichever log came first.
    forms = sorted({log.fingerprint for log in logs}, key=lambda form: (form.text, form.blame), reverse=True)
    distinct = {fingerprint.id: fingerprint for fingerprint in forms}
    titles = {key: fingerprint.title for key, fingerprint in distinct.items()}
    if not arguments.state and not arguments.repo:
        return _Clusters(matches=assign(distinct.values()), titles=titles)
    from bot.cli.clients import open_state
    from bot.ledger.identity import match
    from bot.ledger.loading import load_ledger

    with open_state(arguments, settings) as state:
        ledger = load_ledger(state, settings)
    titles |= {signature.id: signature.title for signature in ledger.live()}
    return _Clusters(matches=match(ledger, distinct.values()), titles=titles)


def _grammar(explanation: Explanation) -> str:
    grammar = explanation.cause.grammar
    return grammar.name if grammar else "none"


def _row(log: _Log, clusters: _Clusters) -> dict[str, object]:
    row: dict[str, object] = {
        "id": log.name,
        "signature": clusters.signature(log),
        "title": clusters.title(log),
        "blame": log.fingerprint.blame,
        "fingerprint": log.fingerprint.id,
        "kind": log.fingerprint.kind,
    }
    if explanation := log.explanation:
        row |= {
            "line": explanation.cause.line,
            "grammar": _grammar(explanation),
            "rules": [{"name": rule.name, "reason": rule.reason} for rule in explanation.rules],
            "normalized": log.fingerprint.text,
            "score": clusters.match(log).score,
        }
    return row


def _explain(log: _Log, explanation: Explanation, clusters: _Clusters) -> None:
    say(log.name)
    say(f"  line:       {explanation.cause.line}")
    say(f"  grammar:    {_grammar(explanation)}")
    for rule in explanation.rules:
        say(f"  rule:       {rule.name}. {rule.reason}")
    say(f"  normalized: {log.fingerprint.text}")
    signature = clusters.signature(log)
    if score := clusters.match(log).score:
        signature += f", by a fuzzy match with score {score:.0f}"
    say(f"  signature:  {signature}\n")


class _Group(NamedTuple):
    signature: str
    title: str


def _print_table(logs: Iterable[_Log], clusters: _Clusters) -> None:
    counts: Counter[_Group] = Counter()
    blames: dict[_Group, str] = {}
    for log in logs:
        signature = _NO_SIGNATURE if log.fingerprint.kind == "unnamed" else clusters.signature(log)
        group = _Group(signature, clusters.title(log))
        counts[group] += 1
        blame = log.fingerprint.blame
        blames[group] = min(blames.get(group, blame), blame)
    largest_first = sorted(counts, key=lambda group: (-counts[group], group.title))
    rows = [(counts[group], group.signature, blames[group], group.title) for group in largest_first]
    say(table(("logs", "signature", "blame", "title"), rows))
    signatures = [group for group in counts if group.signature != _NO_SIGNATURE]
    total = f"\n{plural(counts.total(), 'log')}, {plural(len(signatures), 'signature')}."
    if ungrouped := counts.total() - sum(counts[group] for group in signatures):
        total += f" Those marked {_NO_SIGNATURE} ({ungrouped:,}) name no cause, and are not grouped."
    say(total)

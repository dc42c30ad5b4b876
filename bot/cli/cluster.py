"""`cluster`: group existing logs by signature."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from bot.core.config_file import load_settings
from bot.core.console import json_line, plural, say, table
from bot.core.records import digest
from bot.signatures.bulk import sign_all
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.logs import read_logs
from bot.signatures.matching import Match, assign

_Entry = tuple[str, Fingerprint, dict[str, Any] | None]


def main(arguments: Namespace) -> int:
    settings = load_settings(arguments.config)
    logs = chain.from_iterable(map(read_logs, arguments.files))
    entries: list[_Entry]
    if arguments.explain:
        signer = Signer(settings.rules)
        entries = [(name, signer(log), _explained(signer, log)) for name, log in logs]
    else:
        entries = [(name, fingerprint, None) for name, fingerprint in sign_all(logs, settings.rules)]
    # One id can have several texts. The same one stands for it, whichever log came first.
    forms = sorted({entry[1] for entry in entries}, key=lambda item: (item.text, item.blame), reverse=True)
    distinct = {fingerprint.id: fingerprint for fingerprint in forms}
    titles = {key: fingerprint.title for key, fingerprint in distinct.items()}
    if arguments.state or arguments.repo:
        from bot.cli.clients import open_state
        from bot.ledger.identity import match

        with open_state(arguments, settings) as state:
            ledger = state.load()
        matches = match(ledger, distinct.values())
        titles |= {signature.id: signature.title for signature in ledger.live()}
    else:
        matches = assign(distinct.values())
    rows = _rows(entries, matches, titles)
    if arguments.json:
        sys.stdout.writelines(map(json_line, rows))
    else:
        _print(rows, arguments.explain)
    return 0


def _explained(signer: Signer, log: str) -> dict[str, Any]:
    cause, rules = signer.explain(log)
    grammar = cause.grammar.name if cause.grammar else "none"
    return {
        "line": cause.line,
        "grammar": grammar,
        "rules": [{"name": rule.name, "reason": rule.reason} for rule in rules],
    }


def _rows(entries: list[_Entry], matches: dict[str, Match], titles: dict[str, str]) -> Iterator[dict[str, Any]]:
    for name, fingerprint, explained in entries:
        match = matches[fingerprint.id]
        # A line that names no cause is no reason to think that two logs share one.
        alone = fingerprint.kind == "unnamed"
        row = {
            "id": name,
            "signature": digest(fingerprint.id, name)[:12] if alone else match.signature,
            "title": titles[match.signature],
            "blame": fingerprint.blame,
            "fingerprint": fingerprint.id,
            "kind": fingerprint.kind,
        }
        yield {**row, **explained, "normalized": fingerprint.text, "score": match.score} if explained else row


def _print(rows: Iterator[dict[str, Any]], explain: bool) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    blames: dict[tuple[str, str], str] = {}
    for row in rows:
        counts[key := ("-" if row["kind"] == "unnamed" else row["signature"], row["title"])] += 1
        blames[key] = min(blames.get(key, row["blame"]), row["blame"])
        if explain:
            say(f"{row['id']}\n  line:       {row['line']}\n  grammar:    {row['grammar']}")
            for rule in row["rules"]:
                say(f"  rule:       {rule['name']}. {rule['reason']}")
            score = f", by a fuzzy match with score {row['score']:.0f}" if row["score"] else ""
            say(f"  normalized: {row['normalized']}\n  signature:  {row['signature']}{score}\n")
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0][1]))
    say(table(("logs", "signature", "blame", "title"), [(count, key[0], blames[key], key[1]) for key, count in ranked]))
    loose = sum(count for key, count in counts.items() if key[0] == "-")
    total = f"\n{plural(counts.total(), 'log')}, {plural(sum(key[0] != '-' for key in counts), 'signature')}."
    say(total + (f" Those marked - ({loose:,}) name no cause, and are not grouped." if loose else ""))

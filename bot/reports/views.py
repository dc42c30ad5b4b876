"""The ledger as plain values for templates: the parts that several share. docs/templates.md lists the variables."""

from collections.abc import Mapping
from typing import Any

from bot.core.cases import Variant
from bot.core.config import Issues
from bot.core.records import Input
from bot.ledger import evidence
from bot.ledger.impact import impact
from bot.ledger.records import Ledger, Signature
from bot.results.tally import Tally

View = dict[str, Any]


def shape_text(item: Input) -> str:
    return f"{item.name}[{','.join(map(str, item.shape))}]"


def summary(signature: Signature, settings: Issues) -> View:
    cost = impact(signature, settings)
    return {
        "id": signature.id,
        "title": signature.title,
        "issue": signature.issue,
        "kind": signature.kind,
        "blame": signature.blame,
        "flaky": signature.flaky,
        "regression": cost.regression,
        "models": cost.models,
        "sole": cost.sole,
        "downloads": cost.downloads,
        "sole_downloads": cost.sole_downloads,
        "further": [{"operator": operator, "models": count} for operator, count in cost.further],
    }


def ranked(ledger: Ledger, settings: Issues) -> list[View]:
    """The signatures that still show, those whose fix unlocks most first."""
    views = [summary(signature, settings) for signature in ledger.live() if evidence.showing(signature)]
    return sorted(views, key=lambda view: (-view["sole"], -view["sole_downloads"], -view["models"], view["title"]))


def counts(tally: Tally) -> View:
    return {
        "passed": tally.passed,
        "failed": tally.failed,
        "skipped": tally.skipped,
        "other": tally.other,
        "rate": tally.rate,
    }


def rates(tallies: Mapping[Variant, Tally]) -> list[View]:
    return [variant._asdict() | counts(tally) for variant, tally in sorted(tallies.items())]

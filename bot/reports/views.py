"""The ledger as plain values for templates. These are the template variables of docs/templates.md."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from bot.core.config import Issues
from bot.core.console import human_size
from bot.core.records import Build, Input, Model
from bot.issues.plan import Plan
from bot.issues.protocol import Issue
from bot.ledger import evidence
from bot.ledger.impact import impact
from bot.ledger.records import Ledger, Sighting, Signature
from bot.ledger.state import State
from bot.ledger.sweeps import missing_shards
from bot.reports import commands
from bot.reports.escape import shell

View = dict[str, Any]
_SHOWN_SHAPES, _LONGEST_COMMAND = 3, 12_000
_REVISION = re.compile(r"\w[\w.-]{3,60}")


def model_url(model: Model) -> str:
    kind, _, rest = model.source.partition(":")
    parts = rest.split("/", 2)
    if kind in ("hf", "hf-export") and len(parts) >= 2:
        place = (
            f"blob/{quote(model.revision or 'main')}/{quote(parts[2])}"
            if kind == "hf" and parts[2:]
            else f"tree/{quote(model.revision or 'main')}"
        )
        return f"https://huggingface.co/{quote('/'.join(parts[:2]))}/{place}"
    return model.source if kind == "https" else ""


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


def _case(ledger: Ledger, item: Sighting) -> View:
    moved = ledger.resolve(item.detail)
    more = len(item.inputs) - _SHOWN_SHAPES
    return {
        "model": item.model.name,
        "url": model_url(item.model),
        "size": human_size(item.model.size) if item.model.size else "",
        "stage": item.stage,
        "backend": item.backend,
        "precision": item.precision,
        "arch": ledger.build(item.build).arch,
        "shapes": " ".join(map(shape_text, item.inputs[:_SHOWN_SHAPES])) + (f" and {more} more" if more > 0 else ""),
        "outcome": item.outcome,
        "detail": moved.title if moved else item.detail,
        "next_issue": moved.issue if moved else None,
    }


def _commits_url(settings: Issues, *builds: Build) -> str:
    known = all(build.name == "MIGraphX" and _REVISION.fullmatch(build.commit) for build in builds)
    return settings.source_url.rstrip("/") if known else ""


def _site(ledger: Ledger, signature: Signature, settings: Issues) -> View | None:
    sample = signature.founder
    place = re.search(
        r"(?:^|/)(src/(?!.*/src/)(?!.*\.\.)[\w./-]+):(\d+)$", re.sub(r".*AMDMIGraphX[^/]*/", "", sample.site)
    )
    if not place:
        return None
    build = ledger.build(sample.build)
    root = _commits_url(settings, build)
    return {"place": f"{place[1]}:{place[2]}", "url": root and f"{root}/blob/{build.commit}/{place[1]}#L{place[2]}"}


def _regression(ledger: Ledger, cases: list[Sighting], settings: Issues) -> View | None:
    pair = next((item.regression for item in cases if item.regression), None)
    if not pair:
        return None
    good, bad = map(ledger.build, pair)
    root = _commits_url(settings, good, bad) if good.commit != bad.commit else ""
    return {"good": good.label, "bad": bad.label, "url": root and f"{root}/compare/{good.commit}...{bad.commit}"}


def _bounded(words: list[list[str]]) -> str:
    return text if len(text := shell(words)) <= _LONGEST_COMMAND else ""


def _reproducer(signature: Signature, state: State) -> View | None:
    stored = signature.reproducer
    if not stored:
        return None
    home = stored.home or signature.id
    run = commands.of_reproducer(stored, state.reproducer_path(home))
    return {
        "model": stored.model,
        "url": state.link(home),
        "nodes": stored.diagnosis.nodes,
        "size": human_size(stored.diagnosis.size),
        "text": stored.diagnosis.text,
        "commands": shell([*state.fetch_command(home), run]),
    }


def issue(ledger: Ledger, signature: Signature, settings: Issues, state: State) -> View:
    def order(item: Sighting) -> tuple[object, ...]:
        return bool(item.outcome), item.model.size or float("inf"), item.model.name, item.backend, item.precision

    cases = sorted(signature.sightings.values(), key=order)
    showing, first = [item for item in cases if not item.outcome], cases[0] if cases else None
    diagnosis, sample = signature.diagnosis, signature.founder
    return {
        "signature": summary(signature, settings),
        "error": sample.log,
        "variants": [other.fingerprint.title for other in signature.samples.values() if other is not sample],
        "site": _site(ledger, signature, settings),
        "evidence": first.evidence if first else "",
        "builds": sorted({ledger.build(item.build).label for item in showing or cases}),
        "cleared_on": sorted(
            {ledger.build(item.cleared_on).label for item in cases if item.cleared_on and item.outcome != "retired"}
        ),
        "regression": _regression(ledger, showing or cases, settings),
        "cases": [_case(ledger, item) for item in cases],
        "diagnosis": diagnosis and {"operator": diagnosis.operator, "node": diagnosis.node, "values": diagnosis.values},
        "reproducer": _reproducer(signature, state),
        "reproducer_holds": evidence.only_reproducer_holds(signature),
        "sweeps_needed": evidence.sweeps_needed(signature, settings),
        "example": first
        and {
            "model": first.model.name,
            "repro": _bounded([commands.repro(first)]),
            "driver": _bounded(commands.driver(first, bool(sample.site))),
            "inputs": [
                {
                    "name": item.name,
                    "type": item.type,
                    "shape": list(item.shape),
                    "origins": list(item.origins),
                    "values": item.values,
                }
                for item in first.inputs
            ],
        },
    }


def rates(counts: Mapping[str, Mapping[str, int]]) -> list[View]:
    """Skips prove nothing, so they are in no rate."""
    rows = []
    for key, count in sorted(counts.items()):
        passed, failed, skipped = (count.get(status, 0) for status in ("pass", "fail", "skip"))
        rate = round(100 * passed / (passed + failed), 1) if passed + failed else None
        backend, precision = key.split()
        rows.append(
            {
                "backend": backend,
                "precision": precision,
                "passed": passed,
                "failed": failed,
                "skipped": skipped,
                "rate": rate,
            }
        )
    return rows


def dashboard(ledger: Ledger, plan: Plan, issues: Mapping[int, Issue], settings: Issues) -> View:
    last = ledger.sweeps[-1] if ledger.sweeps else None
    signatures = {view["id"]: view for view in ranked(ledger, settings)}
    troubles: dict[tuple[str, str], list[str]] = {}
    for case in ledger.cases.values():
        if last and case.last.time >= last.time and case.last.status != "pass" and case.last.blame != "compiler":
            troubles.setdefault((case.last.blame or "skip", case.last.title), []).append(case.model)
    silenced = []
    for name in plan.silenced:
        signature = ledger.signatures[name]
        closed = issues[signature.issue or 0]
        new = sorted({item.model.name for item in evidence.showing(signature) if item.since > closed.closed_at})
        silenced.append(
            {
                **signatures[name],
                "reason": "transferred" if closed.transferred else closed.reason or "completed",
                "new": new,
            }
        )
    hidden = {*plan.silenced, *dict(plan.waiting)}
    return {
        "sweep": last
        and {
            "time": f"{last.time:%Y-%m-%d %H:%M:%S} UTC",
            "url": last.url,
            "builds": last.builds,
            "rates": rates(last.counts),
            "changes": Counter(last.changes).most_common(),
            "changed": [{"change": change, "case": case} for change, case in last.changed],
            "trouble": last.trouble,
            "missing_shards": missing_shards(last),
        },
        "signatures": [view for name, view in signatures.items() if name not in hidden and view["issue"]],
        "waiting": [{**signatures[name], "why": why} for name, why in plan.waiting],
        "silenced": silenced,
        "troubles": [
            {"blame": blame, "title": title, "cases": len(models), "model": min(models)}
            for (blame, title), models in sorted(troubles.items(), key=lambda pair: (-len(pair[1]), pair[0]))
        ],
    }

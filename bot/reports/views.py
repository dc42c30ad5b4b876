"""The ledger as plain values for templates: the parts that several share. docs/templates.md lists the variables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.records.results import Build, Input
from bot.core.settings.schema import Issues
from bot.core.system.console import plural
from bot.ledger.incoming import Ignored, Intake
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import Impact, impact, worst_first
from bot.ledger.queries.way_forward import way_forward
from bot.ledger.records import Ledger, Sighting, Signature
from bot.ledger.sweeps.standings import Standing
from bot.reports import commands
from bot.reports.escape import shell
from bot.results.tally import Subject, Tally

View = dict[str, Any]
_A_FEW_FIXES = 3
_WHY = {
    Ignored.STALE: "dated before results that the ledger already has. If they are new, check the runner's clock",
    Ignored.OLDER_BUILD: "from an older build than the one that decides. They are shown, and open or close nothing",
    Ignored.PUBLISHED: "already published",
    Ignored.UNFINISHED: "the cases did not run, or ran on a sick runner",
    Ignored.TRIAL: "they had other dimensions",
    Ignored.DAMAGED: "their lines are damaged. Check the runner's disk",
}


def shape_text(item: Input) -> str:
    sizes = [str(low) if low == high else f"{low}..{high}" for low, high in item.ranges] or map(str, item.shape)
    return f"{item.name}[{','.join(sizes)}]"


def summary(signature: Signature, settings: Issues) -> View:
    return summary_with(signature, impact(signature, settings))


def summary_with(signature: Signature, cost: Impact) -> View:
    return {
        "id": signature.id,
        "title": signature.title,
        "issue": signature.issue,
        "kind": signature.kind,
        "blame": signature.blame,
        "flaky": signature.flaky,
        "regression": cost.regression,
        "models": cost.models,
        "real_models": cost.models - cost.operator_tests - cost.generated,
        "operator_tests": cost.operator_tests,
        "generated": cost.generated,
        "wrong_answer": cost.harm.wrong_answer,
        "priority": cost.harm.priority,
        "severe": cost.harm.is_severe,
        "adopted": signature.adopted,
        "sole": cost.sole,
        "untested": cost.untested,
        "downloads": cost.downloads,
        "sole_downloads": cost.sole_downloads,
        "further": [{"operator": operator, "models": count} for operator, count in cost.further],
    }


def workaround_view(ledger: Ledger, signature: Signature) -> View | None:
    """The proven workaround of the most used model that has one. Of equals, the simplest counts."""
    proven = [sighting for sighting in evidence.showing(signature) if sighting.workaround]

    def rank(seen: Sighting) -> tuple[int, int, int, str, Variant]:
        steps = seen.workaround.steps if seen.workaround else ()
        return -seen.model.downloads, len(seen.others), len(steps), seen.model.name, seen.variant

    top = min(proven, key=rank, default=None)
    if top is None or top.workaround is None:
        return None
    return {
        "model": top.model.name,
        "backend": top.backend,
        "compiles_only": BACKENDS[top.backend].compiles_only,
        "steps": list(top.workaround.steps),
        "limits": list(top.workaround.limits),
        "command": shell([commands.explain(top, ledger.build(top.build))]),
    }


def way_forward_view(ledger: Ledger) -> list[View]:
    """The milestones. The headline is the last that a few fixes reach, or else the first."""
    milestones = way_forward(ledger)
    headline = max(sum(milestone.total_fixes <= _A_FEW_FIXES for milestone in milestones), 1)
    return [
        {
            "is_headline": number == headline,
            "fixes": [{"id": item.id, "title": item.title, "issue": item.issue} for item in milestone.fixes],
            "new_models": [model.name for model in milestone.new_models],
            "total_fixes": milestone.total_fixes,
            "total_models": milestone.total_models,
            "total_downloads": milestone.total_downloads,
        }
        for number, milestone in enumerate(milestones, start=1)
    ]


def ranked(ledger: Ledger, settings: Issues) -> list[View]:
    """The signatures that still show, the worst first."""
    showing = filter(evidence.showing, ledger.live())
    return [summary_with(signature, cost) for signature, cost in worst_first(showing, settings)]


def counts(tally: Tally) -> View:
    return {
        "passed": tally.passed,
        "failed": tally.failed,
        "skipped": tally.skipped,
        "other": tally.other,
        "rate": tally.rate,
    }


def rate(lane: Lane, mode: str, by_subject: Mapping[Subject, Tally]) -> View:
    subjects = [{"subject": name, **counts(tally)} for name, tally in sorted(by_subject.items()) if tally.total]
    total = sum(by_subject.values(), Tally())
    return {
        "backend": lane.backend,
        "arch": lane.arch,
        "precision": mode,
        "compiles_only": BACKENDS[lane.backend].compiles_only,
        "subjects": subjects,
        **counts(total),
    }


def standing_view(ledger: Ledger, standing: Standing) -> View:
    swept_builds = {ledger.build(key) for key in standing.builds if key}
    return rate(standing.lane, standing.mode, standing.by_subject) | {
        "older": standing.behind,
        "kernels_skipped": any(build.kernels_skipped for build in swept_builds),
        "stopped_after": standing.stopped_after,
        "versions": sorted({short_name(build) for build in swept_builds}),
        "date": f"{standing.sweep.time:%Y-%m-%d}",
        "url": standing.sweep.url,
    }


def short_name(build: Build) -> str:
    version = build.version or "unknown version"
    return f"{version} ({build.commit[:12]})" if build.commit else version


def older_builds(ledger: Ledger, signature: Signature) -> list[View]:
    """The older builds on which the signature still shows, by version, newest first."""
    by_version: dict[str, list[CaseKey]] = defaultdict(list)
    for case, failure in signature.older.items():
        by_version[ledger.build(failure.build).version].append(case)
    views = []
    for version, cases in by_version.items():
        swept_builds = {ledger.build(signature.older[case].build) for case in cases}
        view = {
            "version": version or "an unknown version",
            "builds": sorted({build.label for build in swept_builds}),
            "commits": sorted({build.commit[:12] for build in swept_builds if build.commit}),
            "cases": len(cases),
            "models": sorted({case.model for case in cases}),
        }
        views.append((next(iter(swept_builds)).release, view))
    return [view for _, view in sorted(views, key=lambda pair: pair[0], reverse=True)]


def intake_notices(intake: Intake, reasons: Iterable[Ignored] = Ignored) -> list[str]:
    notices = [
        f"Ignored {plural(intake.ignored[why], 'result')}: {_WHY[why]}." for why in reasons if intake.ignored[why]
    ]
    if intake.clamped:
        count = plural(intake.clamped, "result")
        notices.append(f"Gave the time of publishing to {count} dated in the future. Check the runner's clock.")
    return notices

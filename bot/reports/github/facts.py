"""Leaving out of an issue's view what changes nightly. The issue is edited when the rest changes."""

from msgspec.structs import replace

from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.records import Sighting, Signature
from bot.reports.views import View

# Builds, and the log, whose numbers and paths vary. The marker has a hash of its own for older builds.
_NIGHTLY = ("builds", "cleared_on", "regression", "uncovered", "older", "error", "message", "site", "code")
_NIGHTLY_IN_SUMMARY = ("downloads", "sole_downloads", "issue")  # a new issue has no number until it is filed


def steadied(signature: Signature, settings: Issues) -> Signature:
    """Copy the signature without what changes by chance: a silent failure's symptom, and a flaky case's last run."""

    def steady(sighting: Sighting) -> Sighting:
        if signature.silent or sighting.is_silent:
            sighting = replace(sighting, stage="verify", how="", silent=True)
        if signature.flaky and not evidence.settled(signature, sighting, settings):
            sighting = replace(sighting, outcome="", detail="")
        return sighting

    if signature.diagnosis and signature.diagnosis.cause.fails_in:
        cause = replace(signature.diagnosis.cause, fails_in=(0, 0), runs_for_a_pass=0)
        signature = replace(signature, diagnosis=replace(signature.diagnosis, cause=cause))
    return replace(signature, sightings={case: steady(item) for case, item in signature.sightings.items()})


def lasting_part(view: View) -> View:
    return _without(view, *_NIGHTLY) | {
        "signature": _without(view["signature"], *_NIGHTLY_IN_SUMMARY),
        "cases": list(map(_without_issue_numbers, view["cases"])),
        "thrown_in": view["site"] and view["site"]["place"].partition(":")[0],
    }


def _without_issue_numbers(case: View) -> View:
    titles = [other["title"] for other in case["other_defects"]]
    return _without(case, "next_issue") | {"behind": bool(case["behind"]), "other_defects": titles}


def _without(view: View, *keys: str) -> View:
    return {key: value for key, value in view.items() if key not in keys}

"""A sighting after one more result of its case. Pure."""

from msgspec.structs import replace

from bot.core.migraphx.variables import other_environments
from bot.core.records.results import Result, Workaround
from bot.core.settings.schema import Issues
from bot.core.terms import is_before
from bot.ledger.incoming import Incoming
from bot.ledger.intake import baselines
from bot.ledger.intake.case_records import LONGEST_TITLE
from bot.ledger.queries import evidence
from bot.ledger.queries.evidence import last_fair_pass
from bot.ledger.records import CaseRecord, Fate, Ledger, Sighting, Signature
from bot.results.transition import content_of, has_changed

_MOST_INPUTS = 200


def sighted(
    ledger: Ledger, signature: Signature, item: Incoming, record: CaseRecord, sweep: str, others: tuple[str, ...]
) -> Sighting:
    """Build the sighting of a case that shows the signature. `record` already includes this failure."""
    assert item.fingerprint
    result = item.result
    previous = signature.sightings.get(result.case)
    still_failing = previous if previous and previous.is_failing else None
    fingerprint = item.fingerprint.id
    refines = item.fingerprint.refines
    cut_short = result.cut_short
    if previous and (fingerprint not in signature.samples or fingerprint in previous.refines):
        fingerprint = previous.fingerprint  # its cause was not found, and it kept its case's signature
        refines = previous.refines
        cut_short = cut_short or not item.fingerprint.earlier_id
    earlier_environments = other_environments(previous.environments if previous else (), than=result.environment)
    return Sighting(
        model=ledger.models[result.model],
        backend=result.backend,
        precision=result.precision,
        dynamic=result.dynamic,
        stage=result.stage,
        build=item.build,
        time=result.time,
        fingerprint=fingerprint,
        refines=refines,
        trigger=_own_trigger(item),
        silent=item.fingerprint.silent,
        how=result.how[:LONGEST_TITLE],
        digest=result.digest,
        inputs_digest=result.inputs_digest,
        inputs=result.inputs[:_MOST_INPUTS],
        opset=result.opset,
        weights=result.weights,
        override=result.override,
        environment=result.environment,
        earlier_environments=earlier_environments,
        cut_short=cut_short,
        evidence=result.evidence,
        missing_operators=result.missing_operators or (),
        is_hidden=item.is_hidden,
        others=others,
        complete=result.rest is not None and result.rest.complete,
        workaround=_workaround(result, still_failing),
        unproven=result.unproven,
        regression=_regression(ledger, record, still_failing),
        uncovered=still_failing.uncovered if still_failing else None,
        baseline=baselines.after_run(ledger, still_failing.baseline if still_failing else None, item),
        reproducer=item.reproducer_digest or (previous.reproducer if previous else ""),
        cut=previous.cut if previous else "",
        joined_from=previous.joined_from if previous else "",
        since=previous.since if previous else result.time,
        newest_failing_build=_newest_failing_build(ledger, item, still_failing),
        sweep=sweep,
    )


def _workaround(result: Result, still_failing: Sighting | None) -> Workaround | None:
    """The workaround that works. An earlier one stands until it is looked for again, or the model changes."""
    if result.workaround:
        return result.workaround if result.workaround.steps else None
    is_unchanged = still_failing is not None and not has_changed(still_failing.content, content_of(result))
    return still_failing.workaround if still_failing and is_unchanged else None


def _own_trigger(item: Incoming) -> tuple[str, ...]:
    trace = item.fingerprint.trace if item.fingerprint else None
    return (trace.trigger or ()) if trace and len(trace.pattern) == 1 else ()


def _regression(ledger: Ledger, record: CaseRecord, still_failing: Sighting | None) -> tuple[str, str] | None:
    good = last_fair_pass(record)
    bad = record.first_bad or record.last
    is_fair = good is not None and ledger.build(good.build).sees_as_much_as(ledger.build(bad.build))
    if good and is_fair and good.build != bad.build and not ledger.order.is_older(bad.build, than=good.build):
        return good.build, bad.build
    return still_failing.regression if still_failing else None


def _newest_failing_build(ledger: Ledger, item: Incoming, still_failing: Sighting | None) -> str:
    if still_failing is None:
        return ""
    newest = still_failing.newest_build
    return newest if ledger.order.is_older(item.build, than=newest) else ""


def cleared(
    signature: Signature,
    sighting: Sighting,
    item: Incoming,
    *,
    shown: Signature | None,
    sweep: str,
    settings: Issues,
) -> Sighting:
    """Update a sighting with evidence against its signature. `shown` is the signature that the case shows now."""
    result = item.result
    fate = _fate(signature, sighting, item, shown)
    clean = sighting.clean
    if fate == "moved":
        clean = evidence.sweeps_needed(signature, settings)
    elif sighting.sweep != sweep or not clean:  # one sweep counts once
        clean += 1
    return replace(
        sighting,
        outcome=fate,
        detail=shown.id if shown else result.cause[:LONGEST_TITLE],
        blocked=fate != "moved" and _is_stopped_earlier(sighting, result),
        steered={},
        cleared_on=item.build,
        cleared_at=result.time,
        clean=clean,
        missed=0,
        gone=0,
        sweep=sweep,
    )


def _is_stopped_earlier(sighting: Sighting, result: Result) -> bool:
    if result.status != "fail":
        return False
    return is_before(result.stage, sighting.stage) or (sighting.is_hidden and result.stage == sighting.stage)


def _fate(signature: Signature, sighting: Sighting, item: Incoming, shown: Signature | None) -> Fate:
    if evidence.has_moved(signature, item, shown):
        return "moved"
    if has_changed(sighting.content, content_of(item.result)):
        return "changed"
    return "passes" if item.result.status == "pass" else "further"

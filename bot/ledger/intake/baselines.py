"""What runs on the baseline say: whether a failure is a regression, or an old defect that a change uncovered."""

from bot.ledger.incoming import Incoming
from bot.ledger.queries import recognition
from bot.ledger.records import Ledger, OnBaseline, Sighting, Signature


def after_run(ledger: Ledger, known: OnBaseline | None, item: Incoming) -> OnBaseline | None:
    """What is known of a reproducer on the baseline, after this result. A verdict outlasts a newer baseline's."""
    run = item.result.baseline
    if run is None or run.observation == "not run" or (known and known.observation == "passes"):
        return known
    if known and known.observation == "fails" and run.observation != "passes":
        return known
    ledger.order.learn(run.build, item.result.time, trust_time=False, may_be_forgotten=False)
    return OnBaseline(run.build.id, run.observation, is_late=item.result.kind == "reproducer")


def settle(ledger: Ledger, signature: Signature) -> None:
    """Decide for each failing case whether it is a regression, where the baseline has a say."""
    stored = signature.reproducer
    for case, sighting in signature.sightings.items():
        if not sighting.is_failing:
            continue
        if stored and stored.baseline and recognition.speaks_for(signature, sighting):
            holds_here = case.lane == stored.lane or stored.baseline.observation == "fails"
            if holds_here and (sighting.baseline is None or case == stored.source):
                sighting.baseline = stored.baseline
        if sighting.baseline:
            _settle_case(ledger, signature, sighting, sighting.baseline)


def _settle_case(ledger: Ledger, signature: Signature, sighting: Sighting, run: OnBaseline) -> None:
    ends = sighting.case_ends
    if run.observation == "passes":
        sighting.regression = ends or (run.build, sighting.build)
        sighting.uncovered = None
    elif run.observation == "fails" and ends and not signature.came_back and _is_from_before(ledger, run.build, ends):
        sighting.regression = None
        sighting.uncovered = ends


def _is_from_before(ledger: Ledger, baseline: str, ends: tuple[str, str]) -> bool:
    """Whether the baseline is from before the case began to fail. A later one has every regression since."""
    _, bad = ends
    return not ledger.order.same_commit(baseline, bad) and not ledger.order.is_older(bad, than=baseline)

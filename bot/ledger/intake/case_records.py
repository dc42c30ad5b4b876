"""A case's record after one more result. Pure."""

from msgspec.structs import replace

from bot.core.migraphx.variables import effective
from bot.core.records.base import digest
from bot.core.records.results import Result
from bot.ledger.incoming import Incoming
from bot.ledger.records import MOST_HISTORY, CaseRecord, CaseState, Signature
from bot.results.transition import content_of, got_past, judges_compiler

LONGEST_TITLE = 200
_MOST_SECONDS = 1e9  # a sum of untrusted figures can be infinite, which JSON cannot hold


def recorded(record: CaseRecord | None, item: Incoming, shown: Signature | None) -> CaseRecord:
    result = item.result
    state = state_of(item, shown)
    verdict = record.verdict if record else None
    if record is None:
        record = CaseRecord(
            model=result.model, backend=result.backend, precision=result.precision, dynamic=result.dynamic, last=state
        )
    seconds = round(min(max(sum(result.seconds.values()), 0), _MOST_SECONDS), 2)
    record = replace(record, last=state, run=item.run, seconds=seconds or record.seconds, held=None)
    stands = _replaces_verdict(verdict, state)
    if not stands:
        record.held = verdict
    is_early_pass = state.status == "pass" and not stands
    is_new_state = not record.history or record.history[-1].gist != state.gist
    if is_new_state and not is_early_pass:
        record.history = [*record.history, state][-MOST_HISTORY:]
    if stands and verdict and verdict.status == "fail" and verdict.gist != state.gist:
        record.last_bad = verdict
    if stands and state.status == "pass":
        record.last_good = state
        record.first_bad = None
    elif stands:
        record.first_bad = record.first_bad or state
    return record


def _replaces_verdict(verdict: CaseState | None, state: CaseState) -> bool:
    """Whether the state is the case's new verdict. A pass that stopped early does not replace a later stage's."""
    if not judges_compiler(state):
        return False
    return verdict is None or state.status == "fail" or got_past(state, verdict.stage)


def _title(result: Result) -> str:
    """Name the failure or the skip. The emulator's skips keep their own reasons, which say what it lacks."""
    is_emulators = result.build.device == "emulated" and result.cause == "inconclusive" and result.notes
    return f"inconclusive: {result.notes[0]}" if is_emulators else result.cause


def state_of(item: Incoming, shown: Signature | None) -> CaseState:
    result = item.result
    variables = effective(result.environment)
    return CaseState(
        status=result.status,
        stage=result.stage,
        time=result.time,
        build=item.build,
        digest=result.digest or result.revision,
        inputs_digest=result.inputs_digest or content_of(result).shapes_digest,
        blame=result.blame,
        title=_title(result)[:LONGEST_TITLE],
        signature=shown.id if shown else "",
        steering=digest(variables) if variables else "",
        lacks_witness=result.status == "skip" and result.unproven,
    )

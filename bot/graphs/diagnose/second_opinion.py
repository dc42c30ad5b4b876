"""Asking onnx's own evaluator about a reproducer, since ONNX Runtime accepts some models that are not valid."""

from msgspec.structs import replace

from bot.core.prepared import FalseAlarm, Traced
from bot.graphs.diagnose.references import differences
from bot.graphs.diagnose.specimen import Specimen
from bot.graphs.inputs.evaluator import Evaluator, NoOpinionError
from bot.graphs.inputs.reference import RefusedError

_SECONDS = 6  # It comes after the diagnosis's own time, and must fit in the grace that follows.
_LONGEST_DETAIL = 600


def with_second_opinion(traced: Traced, specimen: Specimen) -> Traced:
    """Where the evaluator cannot run the reproducer, the first reference stands."""
    try:
        outputs = Evaluator(specimen.model, specimen.folder).run(specimen.data.inputs, _SECONDS)
    except NoOpinionError:
        return traced
    except RefusedError as error:
        return _false_alarm(traced, "invalid", str(error))
    findings = differences(specimen, outputs, made_up=True)
    if wrong := [finding for finding in findings if finding.wrong]:
        return _false_alarm(traced, "disputed", wrong[0].description)
    agrees = any(finding.kind == "match" for finding in findings)
    return replace(traced, diagnosis=replace(traced.diagnosis, evaluator_agrees=agrees))


def _false_alarm(traced: Traced, kind: FalseAlarm, detail: str) -> Traced:
    return Traced(false_alarm=kind, excuse=f"{traced.diagnosis.operator}: {detail[:_LONGEST_DETAIL]}")

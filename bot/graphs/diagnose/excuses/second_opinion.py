"""Asking the other reference about a reproducer. ONNX Runtime runs some invalid models, and the evaluator has bugs."""

import time
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bot.core.jobs.prepared import DiagnosisState, FalseAlarm
from bot.graphs.model.graph import is_float
from bot.graphs.references.agreement import differences
from bot.graphs.references.draft import Draft
from bot.graphs.references.evaluator import Evaluator, NoOpinionError, upgraded
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate

_SECONDS = 6  # The second opinion runs after the diagnosis's time limit, and must fit in the grace period.
_SECONDS_FOR_EARLIER_FORMS = 3
_LONGEST_DETAIL = 600


def with_second_opinion(state: DiagnosisState, specimen: Specimen, seconds: float = _SECONDS) -> DiagnosisState:
    """Check the reproducer with onnx's evaluator. If that cannot run it, the first reference stands."""
    try:
        outputs = Evaluator(specimen.model, specimen.folder).run(specimen.data.inputs, seconds)
    except NoOpinionError:
        return state
    except ReferenceRefusedError as error:
        return _false_alarm(state, "invalid", str(error))
    findings = differences(specimen, outputs, made_up=True)
    if wrong := [finding for finding in findings if finding.wrong]:
        return _false_alarm(state, "disputed", wrong[0].description)
    agrees = any(finding.kind == "match" for finding in findings)
    return replace(state, diagnosis=replace(state.diagnosis, evaluator_agrees=agrees))


def last_undisputed(forms: Sequence[tuple[DiagnosisState, Specimen]]) -> DiagnosisState | None:
    """Find the last form of a reproducer on which the references agree.

    A reduction can end on an edge that ONNX leaves open, such as the mean of no values. The failure is no less real.
    """
    deadline = time.monotonic() + _SECONDS_FOR_EARLIER_FORMS
    for state, specimen in reversed(forms):
        seconds_left = deadline - time.monotonic()
        if seconds_left <= 0:
            break
        checked = with_second_opinion(state, specimen, seconds_left)
        if checked.diagnosis.evaluator_agrees:
            return checked
    return None


def unless_evaluator_errs(state: DiagnosisState, specimen: Specimen) -> DiagnosisState:
    """Check the evaluator on a node that ONNX Runtime cannot run, but may in float32 and a newer opset."""
    if len(specimen.nodes) != 1:
        return state
    draft = Draft.of(specimen)
    for name, data in draft.tensors().items():
        if is_float(data.dtype):
            draft.values[name] = data.astype(np.float32)
    try:
        evaluated = Evaluator(draft.model(), specimen.folder).run(draft.feeds(), _SECONDS)
        plain = evaluate(upgraded(draft.model()), draft.feeds(), specimen.folder)
    except (ReferenceRefusedError, NotImplementedError):
        return state
    wrong = [finding for finding in differences(plain, evaluated, made_up=True) if finding.wrong]
    return _false_alarm(state, "disputed", wrong[0].description) if wrong else state


def _false_alarm(state: DiagnosisState, kind: FalseAlarm, detail: str) -> DiagnosisState:
    return DiagnosisState(false_alarm=kind, excuse=f"{state.diagnosis.operator}: {detail[:_LONGEST_DETAIL]}")

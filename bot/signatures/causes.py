"""Adding what a diagnosis found to the title of an error, whose message alone identifies it."""

import re

from bot.core.findings import VERY_LARGE_TENSOR
from bot.core.records.results import Diagnosis
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.titles import listed, shortened
from bot.signatures.traces import Trace

_SUBJECT = re.compile(r"(?P<subject>[\w.]+(?: and \w+| operators)?): (?P<message>.+)", re.DOTALL)
_TYPED_INPUT = re.compile(r"(?<=\d) input$")
_TELLING_WORD = re.compile(r"(?!run-time|input|output|negative|before|opset)[a-z_]{3,}|\bk\b")
_SAYS_NOT_CONSTANT = re.compile(r"(?i)constant|dynamic|variable|runtime")


def title_with_cause(title: str, fingerprint: Fingerprint, diagnosis: Diagnosis) -> str:
    """Name ONNX's operator and the trigger in an error's title, where its message does not."""
    trace = fingerprint.trace or Trace()
    if fingerprint.silent or fingerprint.input_free or trace.pass_at_fault:
        return title
    is_of_another_operator = trace.operator and family_of(trace.operator) != family_of(diagnosis.operator)
    if diagnosis.nodes != 1 or not diagnosis.node or is_of_another_operator:
        return title
    subject, message = _with_operator(title, diagnosis.operator)
    features = [_TYPED_INPUT.sub("", name) for name in diagnosis.cause.trigger or () if not _is_said(name, message)]
    if VERY_LARGE_TENSOR in diagnosis.cause.also_needs:
        features.append(VERY_LARGE_TENSOR)
    if features:
        return shortened(f"{subject} with {listed(features)}: {message}")
    return title if diagnosis.operator.lower() in title.lower() else shortened(f"{subject}: {message}")


def _with_operator(title: str, operator: str) -> tuple[str, str]:
    """Split a title into a subject that names the operator or its family, and the rest."""
    parts = _SUBJECT.fullmatch(title)
    subject = parts["subject"] if parts else ""
    if parts and (operator.lower() in subject.lower() or subject == family_of(operator)):
        return subject, parts["message"]
    if parts and operator.lower().startswith(subject.lower()):  # as Scatter stands for ScatterElements
        return subject if family_of(operator) != operator else operator, parts["message"]
    return operator, title


def _is_said(feature: str, message: str) -> bool:
    if feature.startswith("run-time ") and _SAYS_NOT_CONSTANT.search(message):
        return True
    if _TYPED_INPUT.search(feature):
        return feature.split()[0] in message.lower()
    return any(word in message.lower() for word in _TELLING_WORD.findall(feature.lower().replace("run-time ", "")))

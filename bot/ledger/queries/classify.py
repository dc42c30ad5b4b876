"""What kind of defect a signature is, and in which part of the compiler it lies. Pure."""

import re
from typing import Literal

from bot.core.backends import BACKENDS, REFERENCE_TARGET
from bot.core.findings import WAYS_TO_BE_WRONG
from bot.core.records.results import Cause
from bot.core.terms import PARTS, Part
from bot.ledger.queries import evidence
from bot.ledger.records import Sighting, Signature

DefectKind = Literal["wrong answer", "crash", "hang", "unsupported", "error"]

_SUBJECT = re.compile(r"(\w+): ")
_CHECKOUT = re.compile(r".*AMDMIGraphX[^/]*/")
_PLACE_IN_SOURCE = re.compile(r"(?:^|/)(?P<file>src/(?!(?:.*/)?src/)(?!.*\.\.)[\w./-]+):(?P<line>\d+)$")


def is_wrong_answer(signature: Signature, sighting: Sighting) -> bool:
    return (signature.silent or sighting.is_silent) and sighting.stage == "verify"


def kind_of(signature: Signature) -> DefectKind:
    fingerprint = signature.founder.fingerprint
    if any(is_wrong_answer(signature, sighting) for sighting in cases_of(signature)):
        return "wrong answer"
    if fingerprint.kind == "hang" or fingerprint.timed_out:
        return "hang"
    if fingerprint.trace and fingerprint.trace.noticed_by:
        return "error"
    if fingerprint.silent or fingerprint.is_assertion:
        return "crash"
    return "unsupported" if fingerprint.is_unsupported else "error"


def part_of(signature: Signature) -> Part | None:
    """The part of the compiler at fault: the earliest that any case points to, as later ones inherit its mistake."""
    if signature.blame != "compiler":
        return None
    file, _ = place_of(signature) or ("", 0)
    cause = signature.diagnosis.cause if signature.diagnosis else Cause()
    if cause.part and cause.pass_at_fault:
        return cause.part
    if signature.founder.fingerprint.is_from_gpu_operator:  # it may be thrown by a check that all targets share
        return "GPU"
    if cause.noticed_by and cause.how != WAYS_TO_BE_WRONG["type"]:
        return None  # the parser only came upon a shape, which the operator's own code may have worked out
    suspects = {_suspect(sighting, file) for sighting in cases_of(signature)}
    if "parser" not in suspects and (None in suspects or cause.on_ref == "fails"):
        return None  # the parser and the operators' own code both serve every target, and nothing says which it is
    return next((part for part in PARTS if part in suspects), None)


def _suspect(sighting: Sighting, file: str) -> Part | None:
    traits = BACKENDS[sighting.backend]
    if file.startswith("src/onnx/") or (sighting.stage == "parse" and traits.is_migraphx):
        return "parser"
    if file.startswith("src/targets/gpu/"):
        return "GPU"
    runs_passes = sighting.stage in ("quantize", "compile") and traits.is_migraphx
    if runs_passes and (file or not traits.compiles_for_gpu):
        return "optimizer"
    return None if traits is REFERENCE_TARGET else traits.part


def place_of(signature: Signature) -> tuple[str, int] | None:
    """The file and line of the throw, in MIGraphX's repository."""
    place = _PLACE_IN_SOURCE.search(_CHECKOUT.sub("", signature.founder.site))
    return (place["file"], int(place["line"])) if place else None


def operators_of(signature: Signature) -> set[str]:
    """The operators that the signature's messages or its diagnosis name."""
    names = {signature.diagnosis.operator if signature.diagnosis else "", *signature.operators}
    for sample in signature.samples.values():
        fingerprint = sample.fingerprint
        names.add(fingerprint.text if fingerprint.names_operator else fingerprint.unknown_operator)
        if fingerprint.trace:
            names.update(fingerprint.trace.operators, fingerprint.trace.pattern)
        if subject := _SUBJECT.match(fingerprint.title):
            names.add(subject[1])
    return names - {""}


def cases_of(signature: Signature) -> list[Sighting]:
    """The cases that show the signature, or if none does, those that did."""
    return evidence.showing(signature) or list(signature.sightings.values())

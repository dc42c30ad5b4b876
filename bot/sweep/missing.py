"""Saying what the compiler lacks, where its own message misleads."""

from collections.abc import Callable, Sequence

from bot.core.namesakes import PLAINEST, namesake_of, without_domain
from bot.core.prepared import Prepared
from bot.sweep.verdict import Verdict


def what_is_missing(
    verdict: Verdict, prepared: Prepared, at_fault: str, lacked: Callable[[], Sequence[str] | None]
) -> str:
    """Empty if the message is right. `lacked` gives those of the model's operators that the build lacks."""
    assert verdict.fingerprint
    unknown = verdict.fingerprint.unknown_operator
    if unknown in prepared.functions:  # they have any names, and not knowing them is one defect
        return "Model-local functions are not supported"
    if unknown:
        meant = [name for name in prepared.operators if without_domain(name) == unknown]
        return f"Unknown operator: {meant[0]}" if meant and unknown not in meant else ""
    for name in sorted(PLAINEST.keys() & prepared.operators):
        is_at_fault = at_fault == name if at_fault else verdict.title.startswith(f"{without_domain(name)}:")
        if is_at_fault and name in (lacked() or ()):
            whose = "" if "." in name else " of the ONNX standard"
            return f"`{name}`{whose} is not implemented, and is parsed as `{namesake_of(name)}`"
    return ""

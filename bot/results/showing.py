"""What a result says about one signature, away from the ledger. Pure."""

from bot.core.records.case_list import Probe
from bot.core.records.results import Result
from bot.core.records.tried import Observation
from bot.results.transition import got_past, is_compiler_failure
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.matching import assign


def showing(probe: Probe, result: Result, log: str, signer: Signer) -> Observation:
    if result.status == "pass":
        return "passes" if got_past(result, probe.stage) else "not run"
    if not is_compiler_failure(result):
        return "not run"
    if _is_of(probe, signer(log), signer):
        return "fails"
    return "further" if got_past(result, probe.stage) else "fails otherwise"


def _is_of(probe: Probe, fingerprint: Fingerprint, signer: Signer) -> bool:
    """Either may have had more of a diagnosis than the other."""
    known = [signer(log) for log in probe.logs]
    if fingerprint.kind == "unnamed" and probe.may_be_silent:
        return True
    if fingerprint.silent and all(other.kind == "unnamed" for other in known):
        return bool(known)
    ids = {other.id for other in known}
    coarser = {key for other in known for key in other.refines}.union(probe.coarser)
    if fingerprint.id in ids | coarser or not ids.isdisjoint(fingerprint.refines):
        return True
    match = assign([fingerprint], anchors=[(other, probe.signature) for other in known])[fingerprint.id]
    return match.score is not None

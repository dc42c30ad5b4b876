"""What a result says about one signature, away from the ledger. Pure."""

from bot.core.migraphx.variables import changed_variables
from bot.core.records.case_list import Probe
from bot.core.records.results import Result
from bot.core.terms import Observation
from bot.results.transition import got_past, is_compiler_failure
from bot.signatures.fingerprint import Signer
from bot.signatures.logs import excerpt
from bot.signatures.sameness import FaultyNode, KnownFailure, Sameness, compare


def showing(probe: Probe, result: Result, log: str, signer: Signer) -> Observation:
    """Say what the result shows. Under other steering variables, only the failure itself is evidence."""
    has_failed = is_compiler_failure(result)
    if has_failed and compare(_known_failure(probe, result, signer), signer(log), result) is not Sameness.OTHER:
        return "fails"
    if not got_past(result, probe.stage):
        return "fails otherwise" if has_failed else "not run"
    if other_variables(probe, result):
        return "not run"
    if has_failed:
        return "further"
    return "passes" if result.status == "pass" else "not run"


def other_variables(probe: Probe, result: Result) -> dict[str, str]:
    """Return the steering variables that make a case's getting past the probe's failure no evidence of a fix."""
    return changed_variables(probe.environments, result.environment) if got_past(result, probe.stage) else {}


def probe_of_failure(result: Result, log: str, signer: Signer) -> Probe:
    """Make a probe for a failure that has no signature."""
    fingerprint = signer(log)
    return Probe(
        signature=fingerprint.id,
        title=fingerprint.title,
        logs=(excerpt(log, signer),),
        may_be_silent=fingerprint.silent,
        stage=result.stage,
        arch=result.build.arch,
        operator=result.diagnosis.operator if result.diagnosis else "",
        nodes=result.diagnosis.nodes if result.diagnosis else 0,
        flaky=result.flaky,
    )


def _known_failure(probe: Probe, result: Result, signer: Signer) -> KnownFailure:
    return KnownFailure(
        fingerprints=[signer(log) for log in probe.logs],
        stage=probe.stage,
        coarser=probe.coarser,
        may_be_silent=probe.may_be_silent,
        node=FaultyNode(probe.operator, probe.nodes) if result.kind == "reproducer" else None,
    )

"""Probes and bisections: what a machine without the ledger needs in order to look for a signature."""

import re

from bot.core.errors import UsageError
from bot.core.records.base import COMMIT_NAME
from bot.core.records.case_list import BisectRequest, Job, Probe
from bot.ledger.queries import evidence, recognition
from bot.ledger.queries.impact import worst_first
from bot.ledger.records import Ledger, Sighting, Signature
from bot.select.context import Context

_ISSUE = re.compile(r"#(\d{1,9})")
_SIGNATURE = re.compile(r"[0-9a-f]{12}")
_MOST_LOGS = 10
_MOST_MODELS_TO_BISECT = 5
_MOST_UNASKED = 10


def names_a_signature(word: str) -> bool:
    return bool(_ISSUE.fullmatch(word) or _SIGNATURE.fullmatch(word.lower()))


def signature_named(ledger: Ledger, word: str) -> Signature:
    number = _ISSUE.fullmatch(word)
    signature = ledger.resolve_issue(int(number[1])) if number else ledger.resolve(word.lower())
    if signature is None:
        raise UsageError(f"The ledger has no signature for {word}. Check it, and --repo, --state or --issues-dir.")
    return signature


def probe_of(context: Context, signature: Signature) -> Probe:
    stored = signature.reproducer
    case = stored or next(iter(smallest_cases(signature)), None)
    return Probe(
        signature=signature.id,
        title=signature.title,
        issue=signature.issue,
        is_open=not evidence.gone(context.ledger, signature, context.settings.issues),
        logs=tuple(sample.log for sample in signature.samples.values() if sample.log)[:_MOST_LOGS],
        coarser=tuple(sorted(recognition.coarser_fingerprints(signature))),
        may_be_silent=recognition.may_be_silent(signature),
        stage=case.stage if case else "verify",
        arch=stored.arch if stored else "",
        operator=stored.diagnosis.operator if stored else "",
        nodes=stored.diagnosis.nodes if stored else 0,
        environments=tuple(recognition.failing_environments(signature)),
        flaky=signature.flaky,
    )


def with_reproducers(context: Context) -> tuple[list[Probe], list[Job]]:
    """Return a probe and a job for each of the compiler's signatures that has a reproducer, open or not."""
    signatures = {item.id: item for item in context.ledger.live() if item.blame == "compiler"}
    jobs = context.reproducer_jobs(signatures.values())
    return [probe_of(context, signatures[job.model.signature]) for job in jobs], jobs


def smallest_cases(signature: Signature) -> list[Sighting]:
    """The cases that show the signature, or all that ever did if none does now, smallest model first."""
    cases = evidence.showing(signature) or signature.sightings.values()
    return sorted(cases, key=lambda sighting: (sighting.model.size, sighting.model.name, sighting.variant))


def model_jobs(signature: Signature) -> list[Job]:
    """Make a job for each of the signature's models, at the revision that failed, smallest first."""
    jobs: dict[str, Job] = {}
    for sighting in smallest_cases(signature):
        if sighting.model.source:
            jobs.setdefault(sighting.model.name, Job(model=sighting.model, cases=(sighting.variant,), fresh=True))
    return list(jobs.values())


def search_for(context: Context, signature: Signature, *, good: str, bad: str) -> BisectRequest:
    """Make a signature's bisection. Of its models the regressed come first: its reproducer may never have passed."""
    regressed = {case.model for case, sighting in signature.sightings.items() if sighting.case_ends}
    models = sorted(model_jobs(signature), key=lambda job: job.model.name not in regressed)
    jobs = [*context.reproducer_jobs([signature]), *models[:_MOST_MODELS_TO_BISECT]]
    return BisectRequest(probe=probe_of(context, signature), good=good, bad=bad, jobs=tuple(jobs))


def unasked_searches(context: Context) -> list[BisectRequest]:
    """List a bisection for each regression that has an issue and is not bisected to an end, the worst first."""
    settings = context.settings
    if not settings.build.command:
        raise UsageError("build.bisect-regressions needs build.command. Set that too.")
    searches = []
    for signature, cost in worst_first(context.ledger.live(), settings.issues):
        ends = regression_ends(context.ledger, signature)
        if signature.issue and cost.regression and ends and not _is_settled(signature, ends):
            good, bad = ends
            searches.append(search_for(context, signature, good=good, bad=bad))
    return searches[:_MOST_UNASKED]


def _is_settled(signature: Signature, ends: tuple[str, str]) -> bool:
    culprit = signature.culprit
    if culprit is None or culprit.out_of_time:
        return False
    return culprit.commit is not None or (culprit.good, culprit.bad) == ends


def regression_ends(ledger: Ledger, signature: Signature) -> tuple[str, str] | None:
    """The last good commit and the first bad one that a sweep has run."""
    for _, sighting in sorted(signature.sightings.items()):
        if sighting.is_failing and sighting.case_ends and not sighting.expected:
            good, bad = (ledger.build(key).commit for key in sighting.case_ends)
            if good != bad and re.fullmatch(COMMIT_NAME, good) and re.fullmatch(COMMIT_NAME, bad):
                return good, bad
    return None

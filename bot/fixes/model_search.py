"""Bisecting a model that has no issue: its failure on the bad commit is the one to look for."""

from msgspec.structs import replace

from bot.core.backends import Backend
from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.records.case_list import BisectRequest, Job
from bot.core.records.results import Model
from bot.core.terms import Precision
from bot.fixes.bisection import resolve_ends
from bot.fixes.builder import BuildError, BuildSite
from bot.results.showing import probe_of_failure
from bot.results.transition import is_compiler_failure
from bot.results.wording import outcome
from bot.signatures.fingerprint import Signer
from bot.sweep.scratch_run import CaseOutput, ScratchRun

_TRIES = 5  # for a failure that does not show every time


def search_for_model(
    site: BuildSite, model: Model, *, good: str, bad: str, backend: Backend | None, precision: Precision, dynamic: bool
) -> BisectRequest:
    _, commit = resolve_ends(site.repository, good, bad)
    scratch = ScratchRun(
        jobs=[Job(model=model)],
        backends=[backend] if backend else site.settings.backends[:1],
        archs=site.archs[-1:],
        precisions=[precision],
        shapes="dynamic" if dynamic else "static",
    )
    output, tries = _first_failure(site, scratch, commit)
    result = output.result
    probe = probe_of_failure(result, output.log, Signer(site.settings.rules))
    probe = replace(probe, flaky=probe.flaky or tries > 1)
    jobs = [Job(model=model, cases=(result.variant,))]
    if output.reproducer:
        cut = Model.of_reproducer(probe.signature, revision=digest(output.reproducer))
        jobs.insert(0, replace(jobs[0], model=cut, files=output.reproducer))
    return BisectRequest(probe=probe, good=good, bad=bad, jobs=tuple(jobs))


def _first_failure(site: BuildSite, scratch: ScratchRun, commit: str) -> tuple[CaseOutput, int]:
    """Run the model on a commit until the compiler fails. Return that output, and how many tries it took."""
    try:
        with site.on_commit(commit) as settings:
            for tries in range(1, _TRIES + 1):
                output, *_ = scratch.run(settings)
                if is_compiler_failure(output.result):
                    return output, tries
    except BuildError as error:
        raise UsageError(f"The bad commit {commit[:12]} does not build, or does not load.\n{error}") from error
    raise UsageError(
        f"On the bad commit the compiler does not fail this model ({outcome(output.result)}). Check --bad."
    )

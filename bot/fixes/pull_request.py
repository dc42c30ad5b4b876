"""Running the same cases on a pull request and on the commit that it started from."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from bot.backends.problem_cache import PROBLEM_CACHE
from bot.core.records.case_list import Probe, Pull
from bot.core.records.tried import BothSides, BrokenCase, PullOutcome
from bot.core.settings.schema import Settings
from bot.core.system.files import cache_folder, write_tree
from bot.core.terms import Observation
from bot.fixes.builder import BuildError, BuildSite
from bot.results.transition import Transition, transition
from bot.sweep.scratch_run import CaseOutput, ScratchRun

# Each names a folder that a build or a backend writes to, and that a later one trusts.
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME", "HF_HOME", "CCACHE_DIR", "SCCACHE_DIR", "PIP_CACHE_DIR", "AMD_COMGR_CACHE_DIR",
    "MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR",
)  # fmt: skip
_LONGEST_LOG = 3500
_MOST_CASES = 500


def keep_caches_apart(settings: Settings) -> Settings:
    """Move this process and its children to caches that no sweep uses, and return the settings to match."""
    apart = f"{cache_folder()}-pull-requests"
    os.environ["MIGRAPHX_TRIAGE_CACHE"] = apart
    os.environ.update({name: f"{apart}/of-others/{name.lower()}" for name in _CACHE_VARIABLES})
    os.environ.pop(PROBLEM_CACHE, None)
    runtimes = {}
    for backend, chosen in settings.runtimes.items():
        env = {name: text for name, text in chosen.env.items() if name not in (PROBLEM_CACHE, *_CACHE_VARIABLES)}
        runtimes[backend] = msgspec.structs.replace(chosen, env=env)
    return msgspec.structs.replace(settings, runtimes=runtimes)


def head_ref(pull: Pull) -> str:
    return f"refs/pull/{pull.number}/head"


def try_pull(site: BuildSite, pull: Pull, scratch: ScratchRun, probes: Sequence[Probe], out: Path) -> PullOutcome:
    """Run the jobs on the base and the head. The base goes first, before any of the contributor's code has run."""
    if site.repository.resolve(head_ref(pull)) != pull.head:
        return PullOutcome(trouble="moved")
    base = site.repository.merge_base(pull.base, pull.head)
    try:
        before = _run_on(site, base, replace(scratch, diagnose=False))
    except BuildError as error:
        return PullOutcome(base=base, trouble="base", log=str(error)[-_LONGEST_LOG:])
    try:
        after = _run_on(site, pull.head, scratch)
    except BuildError as error:
        return PullOutcome(base=base, trouble="head", log=str(error)[-_LONGEST_LOG:])
    reproducers = {
        probe.signature: BothSides(base=_observe(site, probe, before), head=_observe(site, probe, after))
        for probe in probes
    }
    return _compare_sides(PullOutcome(base=base, reproducers=reproducers), before, after, out)


def _run_on(site: BuildSite, commit: str, scratch: ScratchRun) -> list[CaseOutput]:
    with site.on_commit(commit) as settings:
        return scratch.run(settings)


def _observe(site: BuildSite, probe: Probe, results: Sequence[CaseOutput]) -> Observation:
    """Return what the probe's reproducer showed on its own kind of GPU. A pass on another proves nothing."""
    for output in results:
        if output.result.as_model.signature == probe.signature and output.result.build.arch == probe.arch:
            return output.observe(probe, site.settings)
    return "not run"


def _compare_sides(
    outcome: PullOutcome, before: Sequence[CaseOutput], after: Sequence[CaseOutput], out: Path
) -> PullOutcome:
    on_base = {output.result.case: output.result for output in before}
    broken: list[BrokenCase] = []
    mended = []
    compared = 0
    for output in sorted(after, key=lambda output: output.result.case):
        if output.result.kind == "reproducer":
            continue
        change = transition(on_base.get(output.result.case), output.result)
        compared += change is not Transition.NO_EVIDENCE
        if change is Transition.FIXED:
            mended.append(str(output.result.case))
        elif change is Transition.REGRESSED and len(broken) < _MOST_CASES:
            broken.append(_save_broken_case(output, out, f"reproducers/{len(broken) + 1}"))
    return msgspec.structs.replace(outcome, broken=tuple(broken), mended=tuple(mended[:_MOST_CASES]), compared=compared)


def _save_broken_case(output: CaseOutput, out: Path, folder: str) -> BrokenCase:
    write_tree(out / folder, output.reproducer)
    diagnosis = output.result.diagnosis
    return BrokenCase(
        case=str(output.result.case),
        title=output.result.title,
        node=f"{diagnosis.node}\n{diagnosis.values}".strip()[:_LONGEST_LOG] if diagnosis else "",
        text=diagnosis.text if diagnosis else "",
        folder=folder if output.reproducer else "",
    )

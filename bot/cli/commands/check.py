"""`check`: run every stored reproducer on the local build."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.cli.shared.clients import settings_of
from bot.cli.shared.flag_groups import LedgerFlags
from bot.cli.shared.ledger_access import name_of, open_ledger
from bot.core.backends import Backend
from bot.core.errors import BackendUnusableError, TriageError
from bot.core.records.case_list import Job, Probe
from bot.core.settings.schema import Settings
from bot.core.system.console import say, table, warn
from bot.core.terms import Observation
from bot.results.showing import other_variables
from bot.select.probes import with_reproducers
from bot.sweep.scratch_run import CaseOutput, ScratchRun, backends_of, moved_to

_BRINGS_BACK = "brings back"
_ELSEWHERE = "passes, on another backend or GPU"
_STEERED = "passes, with other variables"
_NO_VERDICT = "no verdict"
_STILL_FAILS = "still fails"
_STAYS_FIXED = "stays fixed"
_WORST_FIRST = (
    _BRINGS_BACK,
    "fixes",
    "fails in another way",
    _ELSEWHERE,
    _STEERED,
    _NO_VERDICT,
    _STILL_FAILS,
    _STAYS_FIXED,
)


class _CheckRow(NamedTuple):
    change: str
    issue: str
    title: str


@dataclass(frozen=True, kw_only=True)
class CheckArguments(LedgerFlags):
    backend: Backend | None
    arch: Sequence[str]


def main(arguments: CheckArguments) -> int:
    settings = settings_of(arguments)
    with open_ledger(arguments, settings) as context:
        probes, jobs = with_reproducers(context)
    if not jobs:
        raise TriageError("The ledger has no reproducers. A sweep with diagnosis stores them.")
    outputs = _run(arguments, settings, probes, jobs)
    results = {(output.result.model, output.result.build.arch): output for output in outputs}
    if not results:
        raise TriageError("No reproducer could run. Mend the build, or name another backend with --backend.")
    on_any_gpu = {name: output for (name, _), output in results.items()}
    rows = []
    for probe, job in zip(probes, jobs, strict=True):
        output = results.get((job.model.name, probe.arch)) or on_any_gpu.get(job.model.name)
        rows.append(_CheckRow(change=_change(probe, job, output, settings), issue=name_of(probe), title=probe.title))
    rows.sort(key=lambda row: (_WORST_FIRST.index(row.change), len(row.issue), row.issue))
    if news := [row for row in rows if row.change not in (_STILL_FAILS, _STAYS_FIXED)]:
        say(f"\n{table(('this build', 'issue', 'title'), news)}")
    if any(row.change == _STEERED for row in rows):
        say("\nA pass is no fix while the steering variables differ from the sweep's. `repro` names them.")
    counts = Counter(row.change for row in rows)
    totals = [(change, str(counts[change])) for change in _WORST_FIRST if counts[change] or change == "fixes"]
    say(f"\n{table(('this build', 'reproducers'), totals)}")
    return 1 if counts[_BRINGS_BACK] else 0


def _run(
    arguments: CheckArguments, settings: Settings, probes: Sequence[Probe], jobs: Sequence[Job]
) -> Iterator[CaseOutput]:
    """Run the jobs one backend at a time, so that a missing backend costs only its own reproducers."""
    jobs = [moved_to(job, arguments.backend) for job in jobs]
    for backend in backends_of(jobs):
        own = [(probe, job) for probe, job in zip(probes, jobs, strict=True) if backends_of([job]) == [backend]]
        archs = arguments.arch or sorted({probe.arch for probe, _ in own})
        scratch = ScratchRun(jobs=[job for _, job in own], backends=[backend], archs=archs, diagnose=False)
        try:
            outputs = scratch.run(settings)
            yield from outputs
            if reworded := _with_other_words(own, outputs, settings):
                yield from replace(scratch, jobs=reworded, diagnose=True, reduce=False).run(settings)
        except BackendUnusableError as error:
            warn(str(error))


def _with_other_words(own: Sequence[tuple[Probe, Job]], outputs: Sequence[CaseOutput], settings: Settings) -> list[Job]:
    """The jobs whose reproducer fails in another way at its own stage. A diagnosis tells if the node is the same."""
    by_name = {job.model.name: (probe, job) for probe, job in own}
    jobs = {}
    for output in outputs:
        probe, job = by_name[output.result.model]
        if output.result.stage == probe.stage and output.observe(probe, settings) == "fails otherwise":
            jobs[job.model.name] = job
    return list(jobs.values())


def _change(probe: Probe, job: Job, output: CaseOutput | None, settings: Settings) -> str:
    observation: Observation = output.observe(probe, settings) if output else "not run"
    if output and other_variables(probe, output.result):
        return _STEERED if probe.is_open else _NO_VERDICT
    if output is None or observation == "not run":
        return _NO_VERDICT
    if observation == "fails":
        return _STILL_FAILS if probe.is_open else _BRINGS_BACK
    if observation == "fails otherwise":
        return "fails in another way"
    if not probe.is_open:
        return _STAYS_FIXED
    is_own_lane = output.result.variant in (job.cases or ()) and output.result.build.arch == probe.arch
    return "fixes" if is_own_lane else _ELSEWHERE

"""`repro`: run one case, or an issue's reproducer, again."""

import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.baseline import named_baseline
from bot.cli.shared.clients import settings_of
from bot.cli.shared.flag_groups import CaseFlags, LedgerFlags, LimitFlags
from bot.cli.shared.known_issues import KnownIssues
from bot.cli.shared.ledger_access import is_signature, name_of, open_ledger
from bot.cli.shared.named_case import refuse_occupied, run_named_case, show_case
from bot.core.errors import STOP_BISECTING, BackendUnusableError, ModelError, TriageError, UsageError
from bot.core.jobs.graph_jobs import AsTest, WriteTestData
from bot.core.records.case_list import Job, Probe
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.core.system.console import say, warn
from bot.core.system.files import Files, write_tree
from bot.core.terms import Observation
from bot.fixes.repository import is_being_bisected
from bot.process.workspace import Workspace, open_workspace
from bot.results.showing import other_variables
from bot.results.wording import case_name, on_baseline, outcome, variables
from bot.select.probes import model_jobs, probe_of, signature_named
from bot.signatures.fingerprint import Signer
from bot.sources.fetch import Fetched
from bot.sweep.options import CaseOptions
from bot.sweep.scratch_run import RUNS_IF_FLAKY, ScratchRun, backends_of, moved_to

# Exit codes, as `git bisect run` reads them.
_GOOD = 0
_BAD = 1
_CANNOT_TELL = 125
_LONGEST_TEST_NAME = 100


@dataclass(frozen=True, kw_only=True)
class ReproArguments(CaseFlags, LimitFlags, LedgerFlags):
    models: bool
    as_test: bool
    save: Path | None


def main(arguments: ReproArguments) -> int:
    if is_signature(arguments.model):
        return _repro_issue(arguments, settings_of(arguments))
    if arguments.models:
        raise UsageError("--models is for an issue. Name one as '#12', or leave it out.")
    if arguments.as_test:
        return _reduce_to_a_test(arguments)
    if arguments.save:
        refuse_occupied(arguments.save, "--save")
    settings = settings_of(arguments)
    known = KnownIssues(arguments, settings)
    with named_baseline(settings) as baseline:
        options = CaseOptions(
            until=arguments.until, diagnose=not arguments.no_diagnose, reduce=False, baseline=baseline
        )
        output = run_named_case(
            arguments, settings, options, partial(_save, arguments.save) if arguments.save else None
        )
    show_case(output, settings)
    result = output.result
    if result.status == "fail" and known.is_named:
        say(known.find(Signer(settings.rules)(output.log)).sentence)
    if result.status == "skip" and result.reason != "inconclusive":
        raise TriageError(f"The case did not run to its end ({result.reason}), so this proves nothing.")
    return 1 if result.status == "fail" else 0


def _reduce_to_a_test(arguments: ReproArguments) -> int:
    settings = settings_of(arguments)
    with redirect_stdout(sys.stderr):
        output = run_named_case(arguments, settings, CaseOptions())
        show_case(output, settings)
    if not output.reproducer:
        raise TriageError("This case gives no reproducer, so there is no test to print. `reduce` says why.")
    _print_as_test(settings, output.reproducer, output.result.title)
    return 0


def _save(target: Path, workspace: Workspace, fetched: Fetched, data: Path) -> None:
    if target.exists() and target.samefile(fetched.path.parent):
        raise UsageError(f"{target} is the model's own folder. Give --save a new folder.")
    shutil.rmtree(target / "test_data_set_0", ignore_errors=True)
    _copy(fetched.path, target / "model.onnx")
    for name in fetched.weights:
        _copy(fetched.path.parent / name, target / name)
    workspace.graphs.run(WriteTestData(model=fetched.path, data=data, folder=target.absolute()))
    say(f"Saved the model and its inputs in {target}.")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _repro_issue(arguments: ReproArguments, settings: Settings) -> int:
    """Run an issue's reproducer on the local build, and return an exit code for `git bisect run`."""
    try:
        return _run_issue(arguments, settings)
    except BackendUnusableError as error:
        warn(f"migraphx-triage: {error}")
        return _CANNOT_TELL
    except TriageError as error:
        if not is_being_bisected(Path()):
            raise
        warn(f"migraphx-triage: {error}")
        return STOP_BISECTING


def _run_issue(arguments: ReproArguments, settings: Settings) -> int:
    if arguments.shape or arguments.dim or arguments.value or arguments.until != "verify":
        raise UsageError("An issue's cases run as they are. Name a model to use --shape, --dim, --value or --until.")
    with open_ledger(arguments, settings) as context:
        signature = signature_named(context.ledger, arguments.model)
        probe = probe_of(context, signature)
        jobs = context.reproducer_jobs([signature])
    if arguments.as_test or arguments.save:
        _export_reproducer(arguments, settings, probe, jobs)
    if arguments.as_test:
        return _GOOD
    if arguments.models:
        jobs += model_jobs(signature)
    elif not jobs:
        say("It has no stored reproducer, so its smallest model is run.")
        jobs = model_jobs(signature)[:1]
    if not jobs:
        raise UsageError(f"The ledger has nothing to run for {name_of(probe)}. Wait for a sweep, or name a model.")
    say(f"{name_of(probe)}: {probe.title}")
    if is_being_bisected(Path()):  # the bad end has failed under this machine's variables
        probe = replace(probe, environments=())
    with named_baseline(settings) as baseline:
        return _exit_code(_observe(arguments, settings, probe, jobs, baseline))


def _export_reproducer(arguments: ReproArguments, settings: Settings, probe: Probe, jobs: Sequence[Job]) -> None:
    if not jobs:
        raise UsageError(f"{name_of(probe)} has no stored reproducer. Name one of its models in its place.")
    if arguments.save:
        refuse_occupied(arguments.save, "--save")
        write_tree(arguments.save, jobs[0].files)
        warn(f"Saved the reproducer in {arguments.save}.")
    if arguments.as_test:
        _print_as_test(settings, jobs[0].files, probe.title)


def _observe(
    arguments: ReproArguments, settings: Settings, probe: Probe, jobs: Sequence[Job], baseline: RuntimeSettings | None
) -> list[Observation]:
    jobs = [replace(moved_to(job, arguments.backend, arguments.precision), baseline="") for job in jobs]
    backends = backends_of(jobs[:1])
    scratch = ScratchRun(
        jobs=[moved_to(job, backends[0]) for job in jobs],
        backends=backends,
        archs=arguments.arch[-1:] or [probe.arch],
        diagnose=not arguments.no_diagnose,
        reduce=False,
        baseline=baseline,
    )
    for _ in range(RUNS_IF_FLAKY if probe.flaky else 1):
        results = scratch.run(settings)
        observations = [output.observe(probe, settings) for output in results]
        if set(observations) != {"passes"}:
            break
    for output in results:
        if output.result.status == "fail":
            say(f"\n{output.log.rstrip()}\n")
        say(f"{case_name(output.result)}: {outcome(output.result)}")
        if output.result.baseline:
            say(on_baseline(output.result.baseline))
        if changed := other_variables(probe, output.result):
            say(f"That is with other variables than it failed with, so it is no fix: {variables(changed)}")
    return observations


def _exit_code(observations: Sequence[Observation]) -> int:
    if "fails" in observations:
        say("This build has the defect.")
        return _BAD
    if set(observations) == {"passes"}:
        say("This build does not show the defect.")
        return _GOOD
    say("This build fails in another way, or gives no verdict. That says nothing about the defect.")
    return _CANNOT_TELL


def _print_as_test(settings: Settings, reproducer: Files, title: str) -> None:
    """Print a reproducer as a test for MIGraphX's own suite."""
    words = re.sub(r"[^a-z0-9]+", "_", title.lower())[:_LONGEST_TEST_NAME].lstrip("_0123456789").rstrip("_")
    name = f"{words or 'reproducer'}_test"
    with open_workspace(settings) as workspace, workspace.scratch.folder() as folder:
        write_tree(folder, reproducer)
        try:
            workspace.graphs.run(AsTest(folder=folder, name=name, out=folder / "test.py"))
        except ModelError as error:
            raise TriageError(f"{error.title}. Use --save for its files. {error.detail}") from error
        say((folder / "test.py").read_text(encoding="utf-8"))

"""`repro '#12'`: an issue's reproducer on the local build, with exit codes for `git bisect run`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from bot.cli.shared.as_test import print_as_test
from bot.cli.shared.desk import name_of, with_ledger
from bot.cli.shared.one_case import refuse_occupied
from bot.core.errors import STOP_BISECTING, BackendUnusableError, TriageError, UsageError
from bot.core.records.case_list import Job, Probe
from bot.core.records.tried import Observation
from bot.core.settings.schema import Settings
from bot.core.system.console import say, warn
from bot.core.system.files import write_tree
from bot.fixes import running
from bot.fixes.repository import is_being_bisected
from bot.results.wording import case_name, outcome
from bot.select.probes import model_jobs, probe_of, signature_named

# As `git bisect run` reads them.
_GOOD = 0
_BAD = 1
_CANNOT_TELL = 125
_RUNS_IF_FLAKY = 12


def main(arguments: Namespace, settings: Settings) -> int:
    try:
        return _run(arguments, settings)
    except BackendUnusableError as error:
        warn(f"migraphx-triage: {error}")
        return _CANNOT_TELL
    except TriageError as error:
        if not is_being_bisected(Path()):
            raise
        warn(f"migraphx-triage: {error}")
        return STOP_BISECTING


def _run(arguments: Namespace, settings: Settings) -> int:
    if arguments.shape or arguments.dim or arguments.value or arguments.until != "verify":
        raise UsageError("An issue's cases run as they are. Name a model to use --shape, --dim, --value or --until.")
    with with_ledger(arguments, settings) as context:
        signature = signature_named(context.ledger, arguments.model)
        probe = probe_of(context, signature)
        jobs = context.reproducer_jobs([signature])
    if arguments.as_test or arguments.save:
        _hand_over(arguments, settings, probe, jobs)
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
    return _exit_code(_showings(arguments, settings, probe, jobs))


def _hand_over(arguments: Namespace, settings: Settings, probe: Probe, jobs: Sequence[Job]) -> None:
    if not jobs:
        raise UsageError(f"{name_of(probe)} has no stored reproducer. Name one of its models in its place.")
    if arguments.save:
        refuse_occupied(arguments.save, "--save")
        write_tree(arguments.save, jobs[0].files)
        warn(f"Saved the reproducer in {arguments.save}.")
    if arguments.as_test:
        print_as_test(settings, jobs[0].files, probe.title)


def _showings(arguments: Namespace, settings: Settings, probe: Probe, jobs: Sequence[Job]) -> list[Observation]:
    jobs = [running.moved_to(job, arguments.backend, arguments.precision) for job in jobs]
    backends = running.backends_of(jobs[:1])
    plan = running.Plan(
        jobs=[running.moved_to(job, backends[0]) for job in jobs],
        backends=backends,
        archs=arguments.arch[-1:] or [probe.arch],
        diagnose=not arguments.no_diagnose,
    )
    for _ in range(_RUNS_IF_FLAKY if probe.flaky else 1):
        results = running.run(settings, plan)
        showings = [ran.says_of(probe, settings) for ran in results]
        if set(showings) != {"passes"}:
            break
    for ran in results:
        if ran.result.status == "fail":
            say(f"\n{ran.log.rstrip()}\n")
        say(f"{case_name(ran.result)}: {outcome(ran.result)}")
    return showings


def _exit_code(showings: Sequence[Observation]) -> int:
    if "fails" in showings:
        say("This build has the defect.")
        return _BAD
    if set(showings) == {"passes"}:
        say("This build does not show the defect.")
        return _GOOD
    say("This build fails in another way, or gives no verdict. That says nothing about the defect.")
    return _CANNOT_TELL

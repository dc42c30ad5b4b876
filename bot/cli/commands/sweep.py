"""`sweep`: run cases, and write their results."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.clients import read_cases, settings_of, sources_of
from bot.cli.shared.flag_groups import SweepFlags
from bot.cli.shared.sweeping import run_sweep
from bot.core.errors import UsageError
from bot.process.workspace import open_workspace
from bot.reports.github import workflow
from bot.select.context import Context
from bot.select.selection import select
from bot.sources.catalog import Catalog


@dataclass(frozen=True, kw_only=True)
class SweepArguments(SweepFlags):
    cases: Path | None


def main(arguments: SweepArguments) -> int:
    settings = settings_of(arguments)
    if arguments.cases and arguments.sources:
        raise UsageError("Give sources or --cases, not both.")
    with open_workspace(settings) as workspace:
        catalog = Catalog(workspace)
        if arguments.cases:
            cases = read_cases(arguments.cases)
            if cases.request and cases.request.builds:
                raise UsageError(f"{arguments.cases} asks for commits to be built. Give it to `build`.")
        else:
            cases = select(Context.without_ledger(settings, catalog), sources_of(arguments.sources, settings))
            cases = replace(cases, id="")  # no other shard has this list
        folder = run_sweep(arguments, workspace, catalog, cases)
    workflow.summarize(settings.issues.templates, [folder])
    return 0

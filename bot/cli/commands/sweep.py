"""`sweep`: run cases, and write their results."""

from argparse import Namespace

from msgspec.structs import replace

from bot.cli.shared.clients import read_cases, settings_of, sources_of
from bot.core.errors import UsageError
from bot.core.records.case_list import CaseList
from bot.core.system.console import say
from bot.ledger.records import Ledger
from bot.process.workspace import Workspace, open_workspace
from bot.reports.github import workflow
from bot.results.folder import RESULTS_FILE, Folder
from bot.select.context import Context
from bot.select.selection import select
from bot.sources.catalog import Catalog
from bot.sweep.options import Options
from bot.sweep.progress import Progress, closing_table
from bot.sweep.run import sweep


def main(arguments: Namespace) -> int:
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
            no_ledger = Context(settings=settings, catalog=catalog, ledger=Ledger(), read_reproducer=lambda _: {})
            cases = select(no_ledger, sources_of(arguments, settings))
        folder = run_sweep(arguments, workspace, catalog, cases)
    workflow.summarize(settings.issues.templates, [folder])
    return 0


def run_sweep(arguments: Namespace, workspace: Workspace, catalog: Catalog, cases: CaseList) -> Folder:
    options = Options(
        out=arguments.out,
        backends=arguments.backend or (),
        precisions=tuple(dict.fromkeys(arguments.precision or ())),
        shapes="both" if arguments.dynamic else "settings",
        archs=arguments.arch,
        until=arguments.until,
        shard=arguments.shard,
        diagnose=not arguments.no_diagnose,
        fresh=arguments.fresh,
    )
    workflow.set_outputs(results=arguments.out.absolute())
    if not getattr(arguments, "cases", None):  # no other shard has this list
        cases = replace(cases, id="")
    folder = sweep(workspace, catalog, cases, options, Progress())
    say(f"\n{closing_table(folder)}\n\nResults: {folder.path / RESULTS_FILE}")
    return folder

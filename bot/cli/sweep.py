"""`sweep`: run cases, and write their results."""

from argparse import Namespace

from msgspec.structs import replace

from bot.cli.clients import read_cases, settings_of, sources_of
from bot.core.console import say
from bot.core.errors import UsageError
from bot.core.records import CaseList
from bot.ledger.records import Ledger
from bot.process.workspace import Workshop
from bot.reports import workflow
from bot.results.folder import Folder
from bot.select.selection import select
from bot.sources.catalog import Catalog
from bot.sweep.model import Options
from bot.sweep.progress import Progress, closing_table
from bot.sweep.schedule import sweep


def run_sweep(arguments: Namespace, workshop: Workshop, catalog: Catalog, cases: CaseList) -> Folder:
    options = Options(
        arguments.out,
        arguments.backend or (),
        tuple(dict.fromkeys(arguments.precision or ())),
        arguments.until,
        arguments.shard,
        diagnose=not arguments.no_diagnose,
        fresh=arguments.fresh,
    )
    workflow.set_outputs(results=arguments.out.absolute())
    if not getattr(arguments, "cases", None):  # a list that no other shard has
        cases = replace(cases, id="")
    folder = sweep(workshop, catalog, cases, options, Progress())
    say(f"\n{closing_table(folder.results())}\n\nResults: {folder.path / 'results.jsonl'}")
    return folder


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    if arguments.cases and arguments.sources:
        raise UsageError("Give sources or --cases, not both.")
    with Workshop(settings) as workshop:
        catalog = Catalog(workshop)
        if arguments.cases:
            cases = read_cases(arguments.cases)
        else:
            cases = select(catalog, sources_of(arguments, settings), Ledger(), lambda _: {}, settings)
        folder = run_sweep(arguments, workshop, catalog, cases)
    workflow.summarize(settings.issues.templates, folder.results())
    return 0

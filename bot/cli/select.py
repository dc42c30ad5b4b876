"""`select`: pin the models, and add what the ledger knows."""

from argparse import Namespace

from bot.cli.clients import open_state, settings_of, sources_of, write_cases
from bot.cli.readiness import check_before_sweep
from bot.core.config import Settings
from bot.core.console import plural, say
from bot.ledger.loading import load_ledger
from bot.ledger.state import State
from bot.process.workspace import open_workspace
from bot.reports.workflow import set_outputs
from bot.select.context import Context
from bot.select.selection import select_for_runners
from bot.sources.catalog import Catalog


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    sources = sources_of(arguments, settings)
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        if arguments.check:
            check_before_sweep(arguments, settings, state, may_write=True)
        cases = select_for_runners(selecting(settings, Catalog(workspace), state), sources)
    write_cases(arguments.out, cases)
    say(f"Selected {plural(len(cases.jobs), 'model')} into {arguments.out}.")
    set_outputs(models=len(cases.jobs))
    return 0


def selecting(settings: Settings, catalog: Catalog, state: State) -> Context:
    ledger = load_ledger(state, settings)
    catalog.known = ledger.models.values()
    return Context(settings=settings, catalog=catalog, ledger=ledger, read_reproducer=state.reproducer)

"""`select`: pin the models, and add what the ledger knows."""

from argparse import Namespace

from bot.cli.clients import open_state, settings_of, sources_of, write_cases
from bot.core.console import plural, say
from bot.process.workspace import Workshop
from bot.reports.workflow import set_outputs
from bot.select.selection import select
from bot.sources.catalog import Catalog


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    sources = sources_of(arguments, settings)
    with open_state(arguments, settings) as state, Workshop(settings) as workshop:
        cases = select(Catalog(workshop), sources, state.load(), state.reproducer, settings)
    write_cases(arguments.out, cases)
    say(f"Selected {plural(len(cases.jobs), 'model')} into {arguments.out}.")
    set_outputs(models=len(cases.jobs))
    return 0

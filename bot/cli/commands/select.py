"""`select`: pin the models, and add what the ledger knows."""

from argparse import Namespace

from bot.cli.shared.clients import open_state, settings_of, sources_of, write_cases
from bot.cli.shared.readiness import check_before_sweep
from bot.core.errors import OutageError
from bot.core.records.case_list import Request
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say
from bot.ledger.intake.generated import known_defects
from bot.ledger.records import Ledger
from bot.ledger.store.state import State, load_ledger
from bot.process.workspace import open_workspace
from bot.reports.github.workflow import set_outputs
from bot.select.bisect import unasked_searches
from bot.select.context import Context, case_list
from bot.select.selection import select_for_runners
from bot.sources.catalog import Catalog


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    if arguments.bisections:
        return _select_bisections(arguments, settings)
    sources = sources_of(arguments, settings)
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        if arguments.check:
            check_before_sweep(arguments, settings, state, may_write=True)
        cases = select_for_runners(selecting_for_sweep(settings, Catalog(workspace), state), sources)
    write_cases(arguments.out, cases)
    say(f"Selected {plural(len(cases.jobs), 'model')} into {arguments.out}.")
    set_outputs(models=len(cases.jobs))
    return 0


def _select_bisections(arguments: Namespace, settings: Settings) -> int:
    searches = []
    if settings.build.bisect_regressions:
        with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
            searches = unasked_searches(selecting(settings, Catalog(workspace), state))
    request = Request(command="bisect", issue=0, comment=0, searches=tuple(searches))
    write_cases(arguments.out, case_list(jobs=[], reproduced=[], request=request))
    say(f"Selected {plural(len(searches), 'regression')} to bisect into {arguments.out}.")
    set_outputs(builds=bool(searches))
    return 0


def selecting_for_sweep(settings: Settings, catalog: Catalog, state: State) -> Context:
    """While the git server is down, the sources alone make a sweep. It may be up again when there are results."""
    try:
        return selecting(settings, catalog, state)
    except OutageError as error:
        catalog.report("the ledger's cases", str(error))
        return Context(settings=settings, catalog=catalog, ledger=Ledger(), read_reproducer=state.reproducer)


def selecting(settings: Settings, catalog: Catalog, state: State) -> Context:
    ledger = load_ledger(state, settings)
    catalog.known = ledger.models.values()
    catalog.known_defects = known_defects(ledger, settings.issues)
    return Context(settings=settings, catalog=catalog, ledger=ledger, read_reproducer=state.reproducer)

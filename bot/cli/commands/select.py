"""`select`: pin the models, and add what the ledger knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.cli.shared.clients import open_state, settings_of, sources_of, write_cases
from bot.cli.shared.flag_groups import LedgerFlags
from bot.cli.shared.ledger_access import open_context
from bot.cli.shared.readiness import check_before_sweep
from bot.core.records.case_list import Request
from bot.core.settings.expected_failures import ExpectedFailures
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say
from bot.process.workspace import open_workspace
from bot.reports.github.workflow import set_outputs
from bot.select.context import Context, case_list
from bot.select.probes import unasked_searches
from bot.select.selection import select_for_runners
from bot.sources.catalog import Catalog


@dataclass(frozen=True, kw_only=True)
class SelectArguments(LedgerFlags):
    sources: Sequence[str]
    out: Path
    check: bool
    bisections: bool


def main(arguments: SelectArguments) -> int:
    settings = settings_of(arguments)
    if arguments.bisections:
        return _select_bisections(arguments, settings)
    ExpectedFailures(settings.expected_failures)  # refuses a file that cannot be read now, and not after the sweep
    sources = sources_of(arguments.sources, settings)
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        if arguments.check:
            check_before_sweep(arguments, settings, state, may_write=True)
        cases = select_for_runners(Context.load_for_sweep(settings, Catalog(workspace), state), sources)
    write_cases(arguments.out, cases)
    say(f"Selected {plural(len(cases.jobs), 'model')} into {arguments.out}.")
    set_outputs(models=len(cases.jobs))
    return 0


def _select_bisections(arguments: SelectArguments, settings: Settings) -> int:
    searches = []
    if settings.build.bisect_regressions:
        with open_context(arguments, settings) as context:
            searches = unasked_searches(context)
    request = Request(command="bisect", issue=0, comment=0, searches=tuple(searches))
    write_cases(arguments.out, case_list(jobs=[], reproduced=[], request=request))
    say(f"Selected {plural(len(searches), 'regression')} to bisect into {arguments.out}.")
    set_outputs(builds=bool(searches))
    return 0

"""`run`: select, sweep and publish in one go."""

from argparse import Namespace

from bot.cli.clients import open_state, settings_of, sources_of
from bot.cli.publish import run_publish, tracker_of
from bot.cli.sweep import run_sweep
from bot.process.workspace import Workshop
from bot.reports.templates import Templates
from bot.select.selection import select
from bot.sources.catalog import Catalog


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    sources, issues = sources_of(arguments, settings), arguments.issues_dir or arguments.out / "issues"
    # What can be wrong with publishing is found now, and not after hours of sweeping.
    tracker = tracker_of(arguments, settings, issues)
    Templates(settings.issues.templates)
    with open_state(arguments, settings, issues / ".state") as state:
        with Workshop(settings) as workshop:
            catalog = Catalog(workshop)
            cases = select(catalog, sources, state.load(), state.reproducer, settings)
            folder = run_sweep(arguments, workshop, catalog, cases)
        return run_publish(arguments, settings, state, tracker, [folder], arguments.out / "report.html")

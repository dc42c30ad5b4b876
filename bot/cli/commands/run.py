"""`run`: select, sweep and publish in one go."""

from dataclasses import dataclass

from msgspec.structs import replace

from bot.cli.shared.clients import open_state, settings_of, sources_of
from bot.cli.shared.flag_groups import PublishFlags, SweepFlags
from bot.cli.shared.publishing import announce, tracker_of
from bot.cli.shared.readiness import check_before_sweep
from bot.cli.shared.sweeping import run_sweep
from bot.core.settings.expected_failures import ExpectedFailures
from bot.process.workspace import open_workspace
from bot.publish.publisher import Publisher
from bot.reports.templates import Templates
from bot.select.context import Context
from bot.select.selection import select
from bot.sources.catalog import Catalog


@dataclass(frozen=True, kw_only=True)
class RunArguments(SweepFlags, PublishFlags):
    """The arguments of `run`, which are those of `sweep` and `publish`."""


def main(arguments: RunArguments) -> int:
    settings = settings_of(arguments)
    sources = sources_of(arguments.sources, settings)
    issues = arguments.issues_dir or arguments.out / "issues"
    # What can be wrong with publishing is found now, and not after hours of sweeping.
    tracker = tracker_of(arguments, settings, issues)
    Templates(settings.issues.templates)
    ExpectedFailures(settings.expected_failures)
    with open_state(arguments, settings, issues) as state:
        check_before_sweep(arguments, settings, state, may_write=not arguments.dry_run)
        with open_workspace(settings) as workspace:
            catalog = Catalog(workspace)
            cases = select(Context.load_for_sweep(settings, catalog, state), sources)
            folders = [run_sweep(arguments, workspace, catalog, replace(cases, id=""))]  # no other shard has this list
        published = Publisher(settings, state, tracker).publish(folders, dry_run=arguments.dry_run)
        return announce(published, arguments, settings, tracker=tracker, report=arguments.out / "report.html")

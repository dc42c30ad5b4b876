"""The sweep that `run` and `sweep` share."""

from dataclasses import replace

from bot.cli.shared.baseline import named_baseline
from bot.cli.shared.flag_groups import SweepFlags
from bot.core.records.case_list import CaseList
from bot.core.system.console import say
from bot.process.workspace import Workspace
from bot.reports.github import workflow
from bot.results.folder import RESULTS_FILE, Folder
from bot.sources.catalog import Catalog
from bot.sweep.options import Options
from bot.sweep.progress import Progress, closing_table
from bot.sweep.run import sweep


def run_sweep(flags: SweepFlags, workspace: Workspace, catalog: Catalog, cases: CaseList) -> Folder:
    options = Options(
        out=flags.out,
        backends=flags.backend or (),
        precisions=tuple(dict.fromkeys(flags.precision or ())),
        shapes="both" if flags.dynamic else "settings",
        archs=flags.arch,
        until=flags.until,
        shard=flags.shard,
        diagnose=not flags.no_diagnose,
        tests_rest=not flags.no_diagnose and workspace.settings.limits.rest_minutes > 0,
        fresh=flags.fresh,
    )
    workflow.set_outputs(results=flags.out.absolute())
    with named_baseline(workspace.settings) as baseline:
        folder = sweep(workspace, catalog, cases, replace(options, baseline=baseline), Progress())
    say(f"\n{closing_table(folder)}\n\nResults: {folder.path / RESULTS_FILE}")
    return folder

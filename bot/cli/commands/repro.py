"""`repro`: one case again, as an issue describes it."""

import shutil
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from bot.cli.shared import repro_issue
from bot.cli.shared.as_test import print_as_test
from bot.cli.shared.clients import settings_of
from bot.cli.shared.desk import is_signature
from bot.cli.shared.one_case import one_case, refuse_occupied, with_flags
from bot.core.errors import TriageError, UsageError
from bot.core.jobs.graph_jobs import WriteTestData
from bot.core.system.console import say
from bot.process.workspace import Workspace, open_workspace
from bot.sources.fetch import Fetched
from bot.sweep.options import Options


def main(arguments: Namespace) -> int:
    if is_signature(arguments.model):
        return repro_issue.main(arguments, with_flags(settings_of(arguments), arguments))
    if arguments.models:
        raise UsageError("--models is for an issue. Name one as '#12', or leave it out.")
    if arguments.as_test:
        return _reduce_to_a_test(arguments)
    target: Path | None = arguments.save
    if target:
        refuse_occupied(target, "--save")
    with open_workspace(with_flags(settings_of(arguments), arguments)) as workspace:
        options = Options(
            out=Path(),
            until=arguments.until,
            diagnose=not arguments.no_diagnose,
            reduce=False,
            on_prepared=partial(_save, workspace, target) if target else None,
        )
        with one_case(arguments, workspace, options) as (_, result):
            if result.status == "skip" and result.reason != "inconclusive":
                raise TriageError(f"The case did not run to its end ({result.reason}), so this proves nothing.")
            return 1 if result.status == "fail" else 0


def _reduce_to_a_test(arguments: Namespace) -> int:
    settings = with_flags(settings_of(arguments), arguments)
    with (
        redirect_stdout(sys.stderr),
        open_workspace(settings) as workspace,
        one_case(arguments, workspace, Options(out=Path())) as (folder, result),
    ):
        files = folder.reproducer(result)
    if not files:
        raise TriageError("This case gives no reproducer, so there is no test to print. `reduce` says why.")
    print_as_test(settings, files, result.title)
    return 0


def _save(workspace: Workspace, target: Path, fetched: Fetched, data: Path) -> None:
    if target.exists() and target.samefile(fetched.path.parent):
        raise UsageError(f"{target} is the model's own folder. Give --save a new folder.")
    shutil.rmtree(target / "test_data_set_0", ignore_errors=True)
    _copy(fetched.path, target / "model.onnx")
    for name in fetched.weights:
        _copy(fetched.path.parent / name, target / name)
    workspace.graphs.run(WriteTestData(model=fetched.path, data=data, folder=target.absolute()))
    say(f"Saved the model and its inputs in {target}.")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)

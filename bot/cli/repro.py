"""`repro`: one case again, as an issue describes it."""

import shutil
from argparse import Namespace
from pathlib import Path

from bot.cli.clients import settings_of
from bot.cli.one_case import one_case, refuse_occupied, with_flags
from bot.core.console import say
from bot.core.errors import TriageError, UsageError
from bot.process.workspace import Workshop
from bot.sources.fetch import Fetched
from bot.sweep.model import Options


def main(arguments: Namespace) -> int:
    target: Path | None = arguments.save
    if target:
        refuse_occupied(target, "--save")
    with Workshop(with_flags(settings_of(arguments), arguments)) as workshop:

        def keep(fetched: Fetched, data: Path) -> None:
            assert target
            if target.exists() and target.samefile(fetched.path.parent):
                raise UsageError(f"{target} is the model's own folder. Give --save a new folder.")
            shutil.rmtree(target / "test_data_set_0", ignore_errors=True)
            for source, name in (
                (fetched.path, "model.onnx"),
                *((fetched.path.parent / name, name) for name in fetched.weights),
            ):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target / name)
            workshop.lab("test-data", type(None), model=fetched.path, data=data, folder=target.absolute())
            say(f"Saved the model and its inputs in {target}.")

        options = Options(
            Path(),
            until=arguments.until,
            diagnose=not arguments.no_diagnose,
            reduce=False,
            keeper=keep if target else None,
        )
        with one_case(arguments, workshop, options) as (_, result):
            if result.status == "skip" and result.reason != "inconclusive":
                raise TriageError(f"The case did not run to its end ({result.reason}), so this proves nothing.")
            return int(result.status == "fail")

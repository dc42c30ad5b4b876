"""`reduce`: cut a failing model down to the few nodes that fail the same way."""

import shutil
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from bot.cli.clients import settings_of
from bot.cli.one_case import one_case, refuse_occupied, with_flags
from bot.core.console import human_size, plural, say
from bot.core.errors import UsageError
from bot.core.files import write_tree
from bot.process.workspace import Workshop
from bot.sweep.model import Options


def main(arguments: Namespace) -> int:
    out: Path = arguments.out
    refuse_occupied(out, "--out")
    if Path(arguments.model).resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{out} holds the model itself. Give --out a new folder.")
    settings = with_flags(settings_of(arguments), arguments)
    seconds = arguments.timeout or settings.limits.diagnose_seconds
    settings = replace(settings, limits=replace(settings.limits, diagnose_seconds=seconds, diagnose_minutes=seconds))
    with Workshop(settings) as workshop, one_case(arguments, workshop, Options(Path())) as (folder, result):
        files = folder.reproducer(result)
    if not files or not result.diagnosis:
        cut = "Found no small model that fails so. That needs time (--timeout), and a model that ONNX Runtime runs."
        say(
            cut
            if result.blame == "compiler"
            else "The compiler does not fail on this case, so there is nothing to cut down."
        )
        return 1
    shutil.rmtree(out / "test_data_set_0", ignore_errors=True)
    write_tree(out, files)
    diagnosis = result.diagnosis
    say(f"\n{diagnosis.text}\n\nWrote {plural(diagnosis.nodes, 'node')} and {human_size(diagnosis.size)} to {out}.")
    return 0

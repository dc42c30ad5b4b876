"""`reduce`: cut a failing model down to the few nodes that fail the same way."""

import shutil
from argparse import Namespace
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.clients import settings_of
from bot.cli.shared.one_case import one_case, refuse_occupied, with_flags
from bot.core.errors import UsageError
from bot.core.settings.schema import Settings
from bot.core.system.console import human_size, plural, say
from bot.core.system.files import write_tree
from bot.core.terms import NO_REPRODUCER
from bot.process.workspace import open_workspace
from bot.sweep.options import Options


def main(arguments: Namespace) -> int:
    out: Path = arguments.out
    refuse_occupied(out, "--out")
    if Path(arguments.model).resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{out} holds the model itself. Give --out a new folder.")
    with (
        open_workspace(_settings(arguments)) as workspace,
        one_case(arguments, workspace, Options(out=Path())) as (folder, result),
    ):
        files = folder.reproducer(result)
    if result.blame != "compiler":
        say("The compiler does not fail on this case, so there is nothing to cut down.")
        return 1
    diagnosis = result.diagnosis
    if not files or not diagnosis:
        say(next((note for note in result.notes if note.startswith(NO_REPRODUCER)), NO_REPRODUCER.strip()))
        return 1
    shutil.rmtree(out / "test_data_set_0", ignore_errors=True)
    write_tree(out, files)
    say(f"\n{diagnosis.text}\n\nWrote {plural(diagnosis.nodes, 'node')} and {human_size(diagnosis.size)} to {out}.")
    return 0


def _settings(arguments: Namespace) -> Settings:
    """The one diagnosis has all of its time, whatever a sweep's budget is."""
    settings = with_flags(settings_of(arguments), arguments)
    seconds = arguments.timeout or settings.limits.diagnose_seconds
    limits = replace(settings.limits, diagnose_seconds=seconds, diagnose_minutes=seconds)
    return replace(settings, limits=limits)

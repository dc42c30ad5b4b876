"""`reduce`: cut a failing model down to the few nodes that fail the same way."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.clients import settings_of
from bot.cli.shared.flag_groups import CaseFlags
from bot.cli.shared.named_case import refuse_occupied, run_named_case, show_case
from bot.core.errors import UsageError
from bot.core.settings.schema import Settings
from bot.core.system.console import human_size, plural, say
from bot.core.system.files import write_tree
from bot.core.terms import NO_REPRODUCER
from bot.sweep.options import CaseOptions


@dataclass(frozen=True, kw_only=True)
class ReduceArguments(CaseFlags):
    out: Path


def main(arguments: ReduceArguments) -> int:
    out = arguments.out
    refuse_occupied(out, "--out")
    if Path(arguments.model).resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{out} holds the model itself. Give --out a new folder.")
    settings = _settings(arguments)
    output = run_named_case(arguments, settings, CaseOptions())
    show_case(output, settings)
    result = output.result
    if result.blame != "compiler":
        say("The compiler does not fail on this case, so there is nothing to cut down.")
        return 1
    diagnosis = result.diagnosis
    if not output.reproducer or not diagnosis:
        say(next((note for note in result.notes if note.startswith(NO_REPRODUCER)), NO_REPRODUCER.strip()))
        return 1
    shutil.rmtree(out / "test_data_set_0", ignore_errors=True)
    write_tree(out, output.reproducer)
    say(f"\n{diagnosis.text}\n\nWrote {plural(diagnosis.nodes, 'node')} and {human_size(diagnosis.size)} to {out}.")
    return 0


def _settings(arguments: ReduceArguments) -> Settings:
    """Return settings that give the one diagnosis all of its time, whatever a sweep's budget is."""
    settings = settings_of(arguments)
    seconds = arguments.timeout or settings.limits.diagnose_seconds
    limits = replace(settings.limits, diagnose_seconds=seconds, diagnose_minutes=seconds)
    return replace(settings, limits=limits)

"""The command line. Each command's module is imported only when it runs, so that `--help` is quick."""

import gc
import importlib
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from bot.cli.arguments import build_parser
from bot.core.errors import STOP_BISECTING, CancelledError, TriageError, UsageError, is_disk_full
from bot.core.system.activity import heartbeat
from bot.core.system.console import warn

_BROKEN_PIPE_EXIT_CODE = 141
# A large ledger is millions of lasting objects, and by default Python would search them for cycles again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_WITHOUT_HEARTBEAT = ("cluster", "no-card")  # one forks, and the other only starts a command of the user's


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if not words:
        warn(build_parser().format_help())
        return UsageError.exit_code
    try:
        code = _exit_code(build_parser().parse_args(words))
    except SystemExit as refusal:  # argparse refused the flags, or printed its help
        if refusal.code == UsageError.exit_code and _is_run_by_git_bisect(words):
            return STOP_BISECTING
        raise
    return STOP_BISECTING if code == UsageError.exit_code and _is_run_by_git_bisect(words) else code


def _is_run_by_git_bisect(words: Sequence[str]) -> bool:
    if "repro" not in words[:1]:
        return False
    from bot.fixes.repository import is_being_bisected

    return is_being_bisected(Path())


def _exit_code(parsed: Namespace) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        return _run_command(parsed)
    except TriageError as error:
        warn(f"migraphx-triage: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        warn("migraphx-triage: Cancelled.")
        return CancelledError.exit_code
    except BrokenPipeError:  # the reader of our output has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE_EXIT_CODE
    except OSError as error:
        warn(f"migraphx-triage: {error}. {_advice(error)}")
        return TriageError.exit_code
    except Exception:  # a traceback can quote a model's words, so it too must be made inert
        warn(f"{traceback.format_exc()}migraphx-triage: this is a bug in the bot. Please report it.")
        return TriageError.exit_code


def load_command(name: str) -> tuple[Callable[..., int], type]:
    """Import a command, and return its `main` with the class of the record that `main` takes."""
    run = importlib.import_module(f"bot.cli.commands.{name.replace('-', '_')}").main
    return run, run.__annotations__["arguments"]


def _run_command(parsed: Namespace) -> int:
    run, record = load_command(parsed.command)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    values = {name: value for name, value in vars(parsed).items() if name != "command"}
    with nullcontext() if parsed.command in _WITHOUT_HEARTBEAT else heartbeat():
        return run(record(**values))


def _advice(error: OSError) -> str:
    if is_disk_full(error):
        return "Free some disk, and run it again."
    return "Check the path and its permissions."

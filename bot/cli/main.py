"""The command line. Each command's module is imported only when it runs, so that `--help` is quick."""

import importlib
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from bot.cli.arguments import build_parser
from bot.core.console import warn
from bot.core.errors import CancelledError, TriageError, is_disk_full

_BROKEN_PIPE_EXIT_CODE = 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        return _run_command(arguments)
    except TriageError as error:
        warn(f"migraphx-triage: {error}")
        return error.exit_code
    except KeyboardInterrupt:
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


def _run_command(arguments: Namespace) -> int:
    name = arguments.command.replace("-", "_")
    module = importlib.import_module(f"bot.cli.{name}")
    return int(module.main(arguments))


def _advice(error: OSError) -> str:
    if is_disk_full(error):
        return "Free some disk, and run it again."
    return "Check the path and its permissions."

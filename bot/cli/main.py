"""The command line. Each command's module is imported only when it runs, so that `--help` is quick."""

import errno
import importlib
import os
import sys
import traceback
from collections.abc import Sequence

from bot.cli.arguments import build_parser
from bot.core.console import warn
from bot.core.errors import CancelledError, TriageError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        return int(importlib.import_module(f"bot.cli.{arguments.command.replace('-', '_')}").main(arguments))
    except TriageError as error:
        warn(f"migraphx-triage: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return CancelledError.exit_code
    except BrokenPipeError:  # the reader of our output has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        advice = (
            "Free some disk, and run it again."
            if error.errno == errno.ENOSPC
            else "Check the path and its permissions."
        )
        warn(f"migraphx-triage: {error}. {advice}")
        return TriageError.exit_code
    except Exception:  # a traceback can quote a model's words, so it too must be made inert
        warn(f"{traceback.format_exc()}migraphx-triage: this is a bug in the bot. Please report it.")
        return TriageError.exit_code

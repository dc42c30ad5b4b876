"""What the commands for an engineer's desk share: finding the ledger, and naming a signature."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.cli.commands.select import selecting
from bot.cli.shared.clients import open_state
from bot.core.errors import UsageError
from bot.core.records.case_list import Probe
from bot.core.settings.schema import Settings
from bot.fixes.repository import origin_of
from bot.process.workspace import open_workspace
from bot.select.context import Context
from bot.select.probes import names_a_signature
from bot.sources.catalog import Catalog


def is_signature(word: str) -> bool:
    """A file or folder of that very name comes first."""
    if os.path.exists(word):  # noqa: PTH110, since Path.exists raises for a long name such as a URL
        return False
    if word.isdecimal() and not names_a_signature(word):
        raise UsageError(f"There is no file or folder {word}. Name an issue as '#{word}', in quotes.")
    return names_a_signature(word)


@contextmanager
def with_ledger(arguments: Namespace, settings: Settings, checkout: Path = Path()) -> Iterator[Context]:
    """With no flag, the ledger is on the checkout's `origin`."""
    if arguments.issues_dir and not arguments.state:
        arguments.state = str(arguments.issues_dir / ".state")
    if not arguments.state and not arguments.repo:
        arguments.state = origin_of(checkout) if checkout.is_dir() else ""
        if not arguments.state:
            raise UsageError("Say where the ledger is, with --repo, --state or --issues-dir.")
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        context = selecting(settings, Catalog(workspace), state)
        if not context.ledger.signatures:
            raise UsageError("The ledger is empty, or is not there. Check --repo, --state or --issues-dir.")
        yield context


def name_of(probe: Probe) -> str:
    return f"#{probe.issue}" if probe.issue else probe.signature

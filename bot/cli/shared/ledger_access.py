"""Opening the ledger for commands that only read it, and naming its signatures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bot.cli.shared.clients import open_state
from bot.cli.shared.flag_groups import LedgerFlags
from bot.core.errors import UsageError
from bot.core.records.case_list import Probe
from bot.core.settings.schema import Settings
from bot.fixes.repository import origin_url
from bot.process.workspace import open_workspace
from bot.select.context import Context
from bot.select.probes import names_a_signature
from bot.sources.catalog import Catalog


def is_signature(word: str) -> bool:
    """Whether the word names an issue or a signature. A file or folder of that very name comes first."""
    if os.path.exists(word):  # noqa: PTH110, since Path.exists raises for a long name such as a URL
        return False
    if word.isdecimal() and not names_a_signature(word):
        raise UsageError(f"There is no file or folder {word}. Name an issue as '#{word}', in quotes.")
    return names_a_signature(word)


@contextmanager
def open_context(flags: LedgerFlags, settings: Settings) -> Iterator[Context]:
    with open_state(flags, settings) as state, open_workspace(settings) as workspace:
        yield Context.load(settings, Catalog(workspace), state)


@contextmanager
def open_ledger(flags: LedgerFlags, settings: Settings, checkout: Path = Path()) -> Iterator[Context]:
    """Open the ledger that the flags name, or else the one on the checkout's `origin`. An empty one is refused."""
    if not flags.names_ledger:
        flags = replace(flags, state=origin_url(checkout) if checkout.is_dir() else "")
    if not flags.names_ledger:
        raise UsageError("Say where the ledger is, with --repo, --state or --issues-dir.")
    with open_context(flags, settings) as context:
        if not context.ledger.signatures:
            raise UsageError("The ledger is empty, or is not there. Check --repo, --state or --issues-dir.")
        yield context


def name_of(probe: Probe) -> str:
    return f"#{probe.issue}" if probe.issue else probe.signature

"""run.json: the record of one run of `sweep`."""

from typing import Literal

import msgspec

from bot.core.records.base import LONG_AGO, Record, Text, Time
from bot.core.records.results import Build
from bot.core.terms import FORMAT

RunState = Literal["running", "done", "cancelled", "stopped", "sick"]


class Health(Record, frozen=True):
    """A passed health check, and the number of results written before it."""

    time: Time
    results: int


class Run(msgspec.Struct, frozen=True):
    format: int = FORMAT
    id: Text = ""
    sweep: Text = ""  # the case list's id, which all shards share
    command: Text = ""  # a hash of the work asked for, to tell whether a new command may resume this run
    state: RunState = "done"
    started: Time = LONG_AGO
    finished: Time | None = None
    shard: Text = "1/1"
    retest: bool = False
    url: Text = ""
    attempt: Text = ""  # of the workflow's run, which "Re-run failed jobs" raises
    bot: Text = ""
    builds: dict[str, Build] = {}
    health: Health | None = None
    trouble: Text = ""
    unlisted: tuple[Text, ...] = ()  # what could not be listed, and why

    @property
    def confirmed_results(self) -> int:
        """How many results were written before the last passed health check."""
        return self.health.results if self.health else 0

"""What would stop a sweep's results from being published, found before the sweep and not hours later."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bot.cli.shared.clients import github
from bot.core.errors import ModelError, OutageError, TriageError
from bot.core.settings.schema import Settings
from bot.core.system.console import warn
from bot.ledger.store.git_state import GitState
from bot.ledger.store.state import State
from bot.sources.hub.api import HubApi, has_token


class Check(NamedTuple):
    claim: str
    run: Callable[[], None]  # raises if the claim does not hold
    stops_sweep: bool = True
    writes: bool = False


def checks(arguments: Namespace, settings: Settings, state: State) -> Iterator[Check]:
    if arguments.repo:
        tracker = github(arguments.repo, settings)
        yield Check(f"{arguments.repo} has issues turned on", tracker.check_issues_are_on)
        yield Check("The token may write issues", tracker.check_may_file, writes=True)
    if isinstance(state, GitState):
        yield Check(f"The branch {settings.issues.state_branch} takes a push", state.prove_writable, writes=True)
    if arguments.repo and has_token():
        yield Check("The Hub takes its token", lambda: _check_hub_token(settings), stops_sweep=False)


def check_before_sweep(arguments: Namespace, settings: Settings, state: State, *, may_write: bool) -> None:
    """A refusal stops the sweep. An outage does not, since it may be over when the sweep is."""
    for check in checks(arguments, settings, state):
        if check.writes and not may_write:
            continue
        try:
            check.run()
        except TriageError as error:
            if check.stops_sweep and not isinstance(error, OutageError):
                raise
            warn(f"Going on, though a check failed. {error}")


def _check_hub_token(settings: Settings) -> None:
    try:
        HubApi(settings.limits).check_token()
    except ModelError as error:
        raise TriageError(f"{error.title}. {error.detail}") from error

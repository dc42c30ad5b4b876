"""Checks that a sweep's results can be published, made before the sweep and not hours later."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from bot.cli.shared.clients import github
from bot.cli.shared.flag_groups import LedgerFlags
from bot.core.errors import ModelError, OutageError, TriageError
from bot.core.settings.schema import Settings
from bot.core.system.console import say, warn
from bot.ledger.store.git_state import GitState
from bot.ledger.store.state import State
from bot.sources.hub.api import HubApi, has_token

if TYPE_CHECKING:
    from bot.issues.trackers.github.tracker import GitHubTracker


class Check(NamedTuple):
    claim: str
    run: Callable[[], None]  # raises if the claim does not hold
    stops_sweep: bool = True
    writes: bool = False
    is_advice: bool = False  # only `doctor` runs it, once the others hold, and it prints its own advice


def checks(flags: LedgerFlags, settings: Settings, state: State) -> Iterator[Check]:
    if flags.repo:
        tracker = github(flags.repo, settings)
        yield Check(f"{flags.repo} has issues turned on", tracker.check_issues_are_on)
        yield Check("The token may write issues", tracker.check_may_file, writes=True)
        yield Check("The token may read pull requests", lambda: _advise_on_pull_requests(tracker), is_advice=True)
    if isinstance(state, GitState):
        yield Check(f"The branch {settings.issues.state_branch} takes a push", state.prove_writable, writes=True)
    if flags.repo and has_token():
        yield Check("The Hub takes its token", lambda: _check_hub_token(settings), stops_sweep=False)


def check_before_sweep(flags: LedgerFlags, settings: Settings, state: State, *, may_write: bool) -> None:
    """Run the checks. A refusal stops the sweep. An outage does not, since it may be over when the sweep is."""
    for check in checks(flags, settings, state):
        if check.is_advice or (check.writes and not may_write):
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


def _advise_on_pull_requests(tracker: "GitHubTracker") -> None:
    if not tracker.may_read_pull_requests():
        say("The token lacks `pull-requests: read`. Grant it, to save requests.")

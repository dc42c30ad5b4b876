"""`publish`: turn results into issues."""

from dataclasses import dataclass
from pathlib import Path

from bot.cli.shared.clients import open_state, read_cases, settings_of
from bot.cli.shared.flag_groups import PublishFlags
from bot.cli.shared.publishing import announce, tracker_of
from bot.comments.event import refuse_forged_request
from bot.core.errors import TriageError, UsageError
from bot.core.records.case_list import Request
from bot.core.records.tried import BuildOutcome, find_build_outcome
from bot.core.system.console import say, warn
from bot.publish.publisher import Publisher
from bot.publish.replies import reply_on_pull_request
from bot.results.folder import Folder, find_sound_folders


@dataclass(frozen=True, kw_only=True)
class PublishArguments(PublishFlags):
    folders: list[Path]
    cases: Path | None
    report: Path | None


def main(arguments: PublishArguments) -> int:
    settings = settings_of(arguments)
    request = read_cases(arguments.cases).request if arguments.cases else None
    refuse_forged_request(request)
    folders = _results(arguments, request)
    issues = arguments.issues_dir or arguments.folders[0] / "issues"
    tracker = tracker_of(arguments, settings, issues)
    tried = _build_outcome(arguments, request)
    if request and request.pull:
        say(reply_on_pull_request(request, tried, settings, None if arguments.dry_run else tracker))
        return 0
    with open_state(arguments, settings, issues) as state:
        publisher = Publisher(settings, state, tracker)
        published = publisher.publish(folders, request, tried=tried, dry_run=arguments.dry_run)
        code = announce(published, arguments, settings, tracker=tracker, report=arguments.report)
    if not folders and request is None:
        places = ", ".join(map(str, arguments.folders))
        raise TriageError(f"No sweep came: there is no results.jsonl in {places}. Check the runner and the sweep job.")
    return code


def _results(arguments: PublishArguments, request: Request | None) -> list[Folder]:
    """Find the results to publish. After `build` none are read: anyone's code must not open or close an issue."""
    if request and request.builds:
        return []
    has_tracker = bool(arguments.repo or arguments.issues_dir)
    return find_sound_folders(arguments.folders, missing_ok=request is not None, none_ok=has_tracker)


def _build_outcome(arguments: PublishArguments, request: Request | None) -> BuildOutcome | None:
    try:
        return find_build_outcome(arguments.folders, request.comment) if request and request.builds else None
    except UsageError as error:
        warn(str(error))
        return None

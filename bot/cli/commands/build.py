"""`build`: on the runner, build the commits that a list of cases asks about, and run its cases on them."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.clients import read_cases, server_url, settings_of
from bot.cli.shared.flag_groups import SettingsFlags
from bot.core.backends import Backend
from bot.core.errors import UsageError
from bot.core.records.case_list import BisectRequest, CaseList, Request
from bot.core.records.encoding import encode
from bot.core.records.tried import BUILD_OUTCOME_FILE, BuildOutcome, Culprit
from bot.core.settings.schema import Settings
from bot.core.system.console import say
from bot.core.system.files import cache_folder, write_atomically
from bot.core.terms import FORMAT
from bot.fixes.bisection import bisect
from bot.fixes.builder import BuildSite, open_site
from bot.fixes.pull_request import head_ref, keep_caches_apart, try_pull
from bot.fixes.repository import mirror
from bot.sweep.run import workflow_url
from bot.sweep.scratch_run import ScratchRun, backends_of, moved_to

_LONGEST_TROUBLE = 3500


@dataclass(frozen=True, kw_only=True)
class BuildArguments(SettingsFlags):
    cases: Path
    out: Path
    backend: Sequence[Backend]
    arch: Sequence[str]
    repo: str | None


def main(arguments: BuildArguments) -> int:
    settings = settings_of(arguments)
    cases = read_cases(arguments.cases)
    request = cases.request
    if request is None or not request.builds:
        raise UsageError(f"{arguments.cases} asks for no pull request and no bisection. Give it to `sweep`.")
    tried = BuildOutcome(format=FORMAT, comment=request.comment, url=workflow_url())
    if request.pull:
        _try_pull_request(arguments, settings, cases, tried)
    else:
        _bisect_all(arguments, settings, request, tried)
    say(f"Outcome: {arguments.out / BUILD_OUTCOME_FILE}")
    return 0


def _try_pull_request(arguments: BuildArguments, settings: Settings, cases: CaseList, tried: BuildOutcome) -> None:
    assert cases.request and cases.request.pull
    pull = cases.request.pull
    if not settings.build.pull_requests:
        raise UsageError("The settings do not allow pull requests to be built. Set build.pull-requests.")
    settings = keep_caches_apart(settings)
    source = _fetch(_own_repository(arguments), [head_ref(pull)])
    archs = arguments.arch or sorted({*settings.archs, *(probe.arch for probe in cases.request.probes)})
    scratch = ScratchRun(jobs=cases.jobs, backends=arguments.backend, archs=archs, runner_sources=cases.runner_sources)
    with open_site(source, settings, archs, minutes=None) as site:
        outcome = try_pull(site, pull, scratch, cases.request.probes, arguments.out)
    _write(arguments.out, replace(tried, pull=outcome))


def _bisect_all(arguments: BuildArguments, settings: Settings, request: Request, tried: BuildOutcome) -> None:
    source = _fetch(settings.build.repository or _own_repository(arguments), [])
    with open_site(source, settings, arguments.arch, settings.build.bisect_minutes) as site:
        for search in request.searches:
            if tried.culprits and time.monotonic() > site.deadline:
                break
            culprit = _bisect_one(site, search, arguments.backend)
            tried = replace(tried, culprits=tried.culprits | {search.probe.signature: culprit})
            _write(arguments.out, tried)


def _bisect_one(site: BuildSite, search: BisectRequest, backends: Sequence[Backend]) -> Culprit:
    """Bisect one signature. A case of a backend that this runner lacks is moved to its first backend."""
    say(f"Looking for: {search.probe.title}")
    jobs = [job if set(backends_of([job])) <= set(backends) else moved_to(job, backends[0]) for job in search.jobs]
    try:
        return bisect(site, replace(search, jobs=tuple(jobs)))
    except UsageError as error:
        say(str(error))
        return Culprit(good=search.good, bad=search.bad, trouble=str(error)[:_LONGEST_TROUBLE])


def _own_repository(arguments: BuildArguments) -> str:
    if not arguments.repo:
        raise UsageError("Name the repository with --repo.")
    return f"{server_url()}/{arguments.repo}.git"


def _fetch(url: str, more_refs: Sequence[str]) -> Path:
    token = os.environ.pop("GITHUB_TOKEN", "")
    return mirror(url, cache_folder(), server=server_url(), token=token, more_refs=more_refs)


def _write(out: Path, tried: BuildOutcome) -> None:
    write_atomically(out / BUILD_OUTCOME_FILE, encode(tried))

"""`bisect`: find the commit that brought a failure."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.cli.shared.clients import settings_of
from bot.cli.shared.flag_groups import LedgerFlags, VariantFlags
from bot.cli.shared.ledger_access import is_signature, open_ledger
from bot.cli.shared.named_case import find_model
from bot.core.records.case_list import BisectRequest
from bot.core.records.tried import Culprit
from bot.core.system.console import json_line, say
from bot.fixes.bisection import bisect
from bot.fixes.builder import BuildSite, open_site
from bot.fixes.model_search import search_for_model
from bot.fixes.repository import Clone
from bot.process.workspace import open_workspace
from bot.select.probes import search_for, signature_named
from bot.sources.catalog import Catalog
from bot.sweep.scratch_run import moved_to

_MOST_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class BisectArguments(VariantFlags, LedgerFlags):
    what: str
    good: str
    bad: str
    checkout: Path
    build: str | None
    minutes: float | None
    json: bool


def main(arguments: BisectArguments) -> int:
    settings = settings_of(arguments)
    settings = replace(settings, build=replace(settings.build, command=arguments.build or settings.build.command))
    with (
        redirect_stdout(sys.stderr if arguments.json else sys.stdout),
        open_site(arguments.checkout, settings, arguments.arch, arguments.minutes) as site,
    ):
        search = _search(arguments, site)
        say(f"Looking for: {search.probe.title}")
        culprit = bisect(site, search)
        say(_describe_culprit(culprit, site.repository))
    if arguments.json:
        fields = ("commit", "subject", "pull_request", "range", "out_of_time")
        sys.stdout.write(json_line({name: getattr(culprit, name) for name in fields}))
    return 0 if culprit.commit else 1


def _search(arguments: BisectArguments, site: BuildSite) -> BisectRequest:
    good, bad = arguments.good, arguments.bad
    if is_signature(arguments.what):
        with open_ledger(arguments, site.settings, arguments.checkout) as context:
            search = search_for(context, signature_named(context.ledger, arguments.what), good=good, bad=bad)
        jobs = (moved_to(job, arguments.backend, arguments.precision) for job in search.jobs)
        return replace(search, jobs=tuple(jobs))
    with open_workspace(site.settings) as workspace:
        model = find_model(workspace, Catalog(workspace), arguments.what)
    precision = arguments.precision or "fp32"
    return search_for_model(
        site, model, good=good, bad=bad, backend=arguments.backend, precision=precision, dynamic=arguments.dynamic
    )


def _describe_culprit(culprit: Culprit, repository: Clone) -> str:
    if culprit.commit:
        return f"The first bad commit is {culprit.commit}: {culprit.subject}"
    why = "The newest is bad, and the others do not build or fail in another way."
    if culprit.out_of_time:
        why = "The time ran out, and the same command goes on from here."
    lines = [f"The first bad commit is one of these {len(culprit.range)}, newest first. {why}"]
    lines += [f"{commit} {repository.subject(commit)}" for commit in culprit.range[:_MOST_LISTED]]
    if len(culprit.range) > _MOST_LISTED:
        lines.append(f"and older ones, down to {culprit.range[-1]}")
    return "\n".join(lines)

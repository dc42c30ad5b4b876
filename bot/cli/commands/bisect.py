"""`bisect`: find the commit that brought a failure."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from msgspec.structs import replace

from bot.cli.shared.clients import settings_of
from bot.cli.shared.desk import is_signature, with_ledger
from bot.cli.shared.one_case import the_model
from bot.core.records.case_list import BisectRequest
from bot.core.records.tried import Culprit
from bot.core.system.console import json_line, say
from bot.fixes import running
from bot.fixes.bisection import bisect
from bot.fixes.model_search import search_for_model
from bot.fixes.repository import Repository
from bot.fixes.site import BuildSite, open_site
from bot.process.workspace import open_workspace
from bot.select.probes import search_for, signature_named
from bot.sources.catalog import Catalog

_MOST_LISTED = 20


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    settings = replace(settings, build=replace(settings.build, command=arguments.build or settings.build.command))
    with (
        redirect_stdout(sys.stderr if arguments.json else sys.stdout),
        open_site(arguments.checkout, settings, arguments.arch, arguments.minutes) as site,
    ):
        search = _search(arguments, site)
        say(f"Looking for: {search.probe.title}")
        culprit = bisect(site, search)
        say(_in_words(culprit, site.repository))
    if arguments.json:
        fields = ("commit", "subject", "pull_request", "range", "out_of_time")
        sys.stdout.write(json_line({name: getattr(culprit, name) for name in fields}))
    return 0 if culprit.commit else 1


def _search(arguments: Namespace, site: BuildSite) -> BisectRequest:
    ends = {"good": arguments.good, "bad": arguments.bad}
    if is_signature(arguments.what):
        with with_ledger(arguments, site.settings, arguments.checkout) as context:
            search = search_for(context, signature_named(context.ledger, arguments.what), **ends)
        jobs = (running.moved_to(job, arguments.backend, arguments.precision) for job in search.jobs)
        return replace(search, jobs=tuple(jobs))
    with open_workspace(site.settings) as workspace:
        model = the_model(workspace, Catalog(workspace), arguments.what)
    return search_for_model(
        site,
        model,
        backend=arguments.backend,
        precision=arguments.precision or "fp32",
        dynamic=arguments.dynamic,
        **ends,
    )


def _in_words(culprit: Culprit, repository: Repository) -> str:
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

"""Finding the first commit that shows a signature. git chooses the commits, and we judge them."""

import io
import re
import time
from contextlib import redirect_stdout

from msgspec.structs import replace

from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.records.case_list import BisectRequest, Job, Probe
from bot.core.records.tried import Culprit
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say
from bot.core.terms import Observation
from bot.fixes.builder import BuildError, BuildSite
from bot.fixes.journal import Journal, Mark
from bot.fixes.repository import Clone
from bot.sweep.scratch_run import RUNS_IF_FLAKY, ScratchRun, backends_of

_RUNS_AT_AN_END = 3
_MARKS: dict[Observation, Mark] = {"fails": "bad", "passes": "good"}
_IN_WORDS: dict[Observation, str] = {
    "fails": "shows this failure",
    "passes": "passes",
    "further": "fails in another way",
    "fails otherwise": "fails in another way",
    "not run": "gives no verdict",
}
_PULL_REQUEST = re.compile(r"^Merge pull request #([1-9]\d{0,8})\b|\(#([1-9]\d{0,8})\)$")
_LONGEST_SUBJECT = 200


def bisect(site: BuildSite, search: BisectRequest) -> Culprit:
    """Find the first bad commit. Raises UsageError unless a case passes on the good end and fails on the bad."""
    good, bad = resolve_ends(site.repository, search.good, search.bad)
    job, is_flaky = _first_telling_job(site, search, good, bad)
    say(f"Bisecting with {job.model.name}.")
    key = digest(good, bad, site.settings.build.command, search.probe.logs[:1], job.model, job.cases, site.archs)
    journal = Journal(site.cache / "bisections" / f"{key}.json")
    if (is_flaky or search.probe.flaky) and not journal.flaky:
        journal.note_flaky()
    culprit = _Bisection(site, search.probe, job, journal).between(good, bad)
    if not culprit.out_of_time:
        journal.end()
    return replace(culprit, good=search.good, bad=search.bad)


def resolve_ends(repository: Clone, good_name: str, bad_name: str) -> tuple[str, str]:
    """Resolve the good and bad commits. A good one on another branch, such as a release's, gives the merge base."""
    good = repository.resolve(good_name)
    bad = repository.resolve(bad_name)
    base = repository.merge_base(good, bad)
    if base == bad:
        raise UsageError(f"The bad commit {bad[:12]} is not after the good one {good[:12]}. Are they swapped?")
    return base, bad


def _first_telling_job(site: BuildSite, search: BisectRequest, good: str, bad: str) -> tuple[Job, bool]:
    """The first job that fails on the bad commit and passes on the good one, and whether it fails only at times."""
    reasons = []
    for job in search.jobs:
        on_bad = _observe_end(site, search.probe, job, bad, "bad")
        if "fails" not in on_bad:
            reasons.append(f"On the bad commit, {job.model.name} {_IN_WORDS[on_bad[0]]}.")
            continue
        on_good = _observe_end(site, search.probe, job, good, "good")
        if set(on_good) == {"passes"}:
            return job, "passes" in on_bad
        worst = next(item for item in on_good if item != "passes")
        reasons.append(f"On the good commit {good[:12]}, {job.model.name} {_IN_WORDS[worst]}.")
    raise UsageError("\n".join([*reasons, "No case passes on the good commit and fails on the bad. Check both."]))


def _observe_end(site: BuildSite, probe: Probe, job: Job, commit: str, end: str) -> list[Observation]:
    say(f"Checking the {end} commit {commit[:12]} with {job.model.name}.")
    try:
        with site.on_commit(commit) as settings:
            seen = [_run_once(site, settings, probe, job) for _ in range(_RUNS_AT_AN_END)]
            while end == "bad" and probe.flaky and "fails" not in seen and len(seen) < RUNS_IF_FLAKY:
                seen.append(_run_once(site, settings, probe, job))
    except BuildError as error:
        raise UsageError(f"The {end} commit {commit[:12]} does not build, or does not load.\n{error}") from error
    return seen


def _run_once(site: BuildSite, settings: Settings, probe: Probe, job: Job) -> Observation:
    scratch = ScratchRun(jobs=[job], backends=backends_of([job]), archs=site.archs[-1:] or [probe.arch], reduce=False)
    with redirect_stdout(io.StringIO()):  # each run would name its build again
        results = scratch.run(settings)
    probe = replace(probe, environments=())  # the bad end has failed under this machine's variables
    return next((output.observe(probe, settings) for output in results), "not run")


class _Bisection:
    def __init__(self, site: BuildSite, probe: Probe, job: Job, journal: Journal) -> None:
        self._site = site
        self._git = site.repository.git
        self._probe = probe
        self._job = job
        self._journal = journal

    def between(self, good: str, bad: str) -> Culprit:
        culprit = self._narrow(good, bad)
        if culprit.out_of_time or self._journal.flaky or self._last_passes_hold(culprit):
            return culprit
        say("The case does not fail every time, so each pass is now repeated.")
        self._journal.note_flaky()
        return self._narrow(good, bad)

    def _narrow(self, good: str, bad: str) -> Culprit:
        self._git.attempt("bisect", "reset")
        self._git.output("update-ref", "--no-deref", "HEAD", bad)  # git wants a HEAD, and a mirror's may name nothing
        self._git.output("bisect", "start", "--no-checkout", bad, good)
        while untried := [commit for commit in self._suspects()[1:] if self._is_untried(commit)]:
            commit = self._git.output("rev-parse", "BISECT_HEAD")
            if commit not in untried:  # git may offer the bad end again when it has skipped much
                commit = untried[len(untried) // 2]
            if commit not in self._journal.marks and time.monotonic() > self._site.deadline:
                return Culprit(good=good, bad=bad, range=tuple(self._suspects()), out_of_time=True)
            mark = self._journal.marks.get(commit) or self._judge(commit, len(untried))
            self._git.attempt("bisect", mark, commit)  # it fails when only skipped commits are left
        first, *others = self._suspects()
        if others:
            return Culprit(good=good, bad=bad, range=(first, *others))
        subject = self._site.repository.subject(first)
        named = _PULL_REQUEST.search(subject)
        pull_request = int(named[1] or named[2]) if named else None
        return Culprit(good=good, bad=bad, commit=first, subject=subject[:_LONGEST_SUBJECT], pull_request=pull_request)

    def _suspects(self) -> list[str]:
        """The earliest commit that is known to be bad, and then those before it that are not known to be good."""
        return self._git.output(
            "rev-list", "--topo-order", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*"
        ).split()

    def _is_untried(self, commit: str) -> bool:
        is_skipped = self._journal.marks.get(commit) == "skip"
        return not is_skipped or bool(
            self._git.attempt("rev-parse", "--verify", f"refs/bisect/skip-{commit}").returncode
        )

    def _judge(self, commit: str, left: int) -> Mark:
        subject = self._site.repository.subject(commit)[:_LONGEST_SUBJECT]
        say(f"{plural(left, 'commit')} left, about {plural(left.bit_length(), 'step')}: {commit[:12]} {subject}")
        try:
            observation = self._observe_commit(commit, RUNS_IF_FLAKY if self._journal.flaky else 1)
        except BuildError as error:
            say(f"  skip: it does not build, or does not load. {error.error_line}")
            self._journal.add(commit, "skip")
            return "skip"
        mark = _MARKS.get(observation, "skip")
        say(f"  {mark}: it {_IN_WORDS[observation]}.")
        self._journal.add(commit, mark)
        return mark

    def _observe_commit(self, commit: str, runs: int) -> Observation:
        """Build a commit and run the job on it. One failure decides, and it passes only if all runs pass."""
        with self._site.on_commit(commit) as settings:
            observations = (_run_once(self._site, settings, self._probe, self._job) for _ in range(runs))
            return next((observation for observation in observations if observation != "passes"), "passes")

    def _last_passes_hold(self, culprit: Culprit) -> bool:
        """Whether the good commits just before the culprit pass again, since the answer rests on them."""
        suspects = [culprit.commit] if culprit.commit else culprit.range
        parents = self._git.output("rev-parse", *(f"{commit}^@" for commit in suspects)).split()
        passed = [commit for commit in dict.fromkeys(parents) if self._journal.marks.get(commit) == "good"]
        try:
            return all(self._observe_commit(commit, _RUNS_AT_AN_END) != "fails" for commit in passed)
        except BuildError:
            return True

"""Lanes, builds in any order, rebuilds, partial and repeated shards, wrong clocks and lost ledgers.

Whatever the order, there is no duplicate, no false close, no false reopening and no flapping.
"""

import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from bot.core.records.base import now
from bot.core.settings.schema import Issues, Settings
from bot.core.system.pace import Pace
from bot.issues.trackers.github.api import Api
from bot.issues.trackers.github.tracker import GitHubTracker
from bot.ledger.store.state import FolderState
from bot.publish.publisher import Publisher
from bot.results.folder import Folder
from tests.rigs.github import REPO, TOKEN, GitHub
from tests.rigs.story import PASS, Story, build, throw

NEEDS = {"a": "Foo", "b": "Bar", "c": "Foo", "d": "Bar"}
SHARDS = {"1/2": "ab", "2/2": "cd"}
GPUS = ("gfx942", "gfx1100")
SETTINGS = Settings(issues=Issues(retire_sweeps=2))
ANY_COMMIT = st.integers(0, 11)
SKEWS = st.sampled_from([timedelta(0)] * 4 + [timedelta(days=3650), timedelta(minutes=20), -timedelta(days=3650)])


class Fleet(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.github = GitHub()
        self.github.real_time = True
        self.story = Story(Path(self.scratch.name), self.github)
        self.commits = [{(operator, gpu) for operator in ("Foo", "Bar") for gpu in GPUS}]  # the defects of each
        self.newest = {}  # by model and GPU: the newest commit on which it has run to the end
        self.remembered = True  # no ledger has been lost
        self.published = []
        self.lists = 0

    def teardown(self):
        try:
            self.settles_and_does_not_flap()
        finally:
            self.github.close()
            self.scratch.cleanup()

    def fails(self, model, gpu, commit):
        return (NEEDS[model], gpu) in self.commits[commit]

    def shard(self, shard, gpu, commit, *, rebuilt=False, early=False, killed=False, skew=timedelta(0)):
        models = SHARDS[shard][: 1 if killed else None]
        if skew < timedelta(0):  # such results are ignored only where the ledger knows better
            models = [model for model in models if self.remembered and (model, gpu) in self.newest]
        outcomes = {}
        for model in models:
            failure = throw(f"Unknown operator: {NEEDS[model]}", "compile")
            outcomes[model] = failure if self.fails(model, gpu, commit) else PASS
            if early:
                outcomes[model] = {**PASS, "stage": "parse"}
            elif skew >= timedelta(0):
                self.newest[model, gpu] = max(commit, self.newest.get((model, gpu), 0))
        built = build(10 + commit // 3, f"{commit:x}" * 10, arch=gpu, libraries=f"{commit} {rebuilt}")
        state = "running" if killed else "done"
        return self.story.results(outcomes, built, now() + skew, sweep=f"list-{self.lists}", shard=shard, state=state)

    def publish(self, *folders):
        before = self.states()
        tracker = GitHubTracker(Api(self.github.url, TOKEN, Pace(between_writes=0)), REPO, SETTINGS.issues)
        Publisher(SETTINGS, FolderState(self.story.state), tracker).publish(list(map(Folder.open, folders)))
        self.published += folders
        after = self.states()
        assert len(after) == len(self.story.issues) == len(self.github.issues) - 1, "a duplicate"
        for operator, state in after.items():
            if state != before.get(operator) and self.remembered:
                assert (state == "open") == self.shows(operator), f"falsely {state}"
            elif state == "closed" and before.get(operator) == "open":
                assert not self.shows(operator), "falsely closed"

    def states(self):
        return {issue.title[-3:]: issue.state for issue in self.story.issues}

    def shows(self, operator):
        cases = [(*case, commit) for case, commit in self.newest.items() if NEEDS[case[0]] == operator]
        return any(self.fails(*case) for case in cases)

    def whole_sweep(self, gpu, commit):
        self.lists += 1
        self.publish(*(self.shard(shard, gpu, commit) for shard in SHARDS))

    @initialize()
    def first_night(self):
        self.whole_sweep(GPUS[0], 0)

    @precondition(lambda self: len(self.commits) < 12)
    @rule(operator=st.sampled_from(["Foo", "Bar"]), where=st.sets(st.sampled_from(GPUS)), gpu=st.sampled_from(GPUS))
    def a_commit_fixes_or_breaks(self, operator, where, gpu):
        self.commits.append(self.commits[-1] ^ {(operator, affected) for affected in where})
        self.whole_sweep(gpu, len(self.commits) - 1)

    @rule(gpu=st.sampled_from(GPUS), commit=ANY_COMMIT, rebuilt=st.booleans(), early=st.booleans(), skew=SKEWS)
    def a_sweep(self, gpu, commit, rebuilt, early, skew):
        self.lists += 1
        commit %= len(self.commits)
        self.publish(*(self.shard(shard, gpu, commit, rebuilt=rebuilt, early=early, skew=skew) for shard in SHARDS))

    @rule(
        shard=st.sampled_from(list(SHARDS)),
        gpu=st.sampled_from(GPUS),
        commit=ANY_COMMIT,
        killed=st.booleans(),
        again=st.booleans(),
    )
    def one_shard(self, shard, gpu, commit, killed, again):
        self.lists += not again
        self.publish(self.shard(shard, gpu, commit % len(self.commits), killed=killed))
        for count in (count for run in self.story.ledger.sweeps[-1].runs for count in run.counts):
            assert count.tally.total <= 2

    @precondition(lambda self: self.remembered)
    @rule(which=st.integers(0, 99))
    def an_old_folder_is_published_again(self, which):
        before = self.states()
        self.publish(self.published[which % len(self.published)])
        assert self.states() == before

    @rule()
    def the_ledger_is_lost(self):
        self.story.lose_ledger()
        self.remembered = False

    def settles_and_does_not_flap(self):
        newest = len(self.commits) - 1
        for gpu in GPUS:
            self.whole_sweep(gpu, newest)
        settled = self.states()
        assert {operator for operator, state in settled.items() if state == "open"} == set(
            filter(self.shows, ("Foo", "Bar"))
        )
        for commit in {0, newest // 2, max(newest - 1, 0), newest}:
            for gpu in GPUS:
                self.whole_sweep(gpu, commit)
                assert self.states() == settled, "it flaps"
        assert not [issue for issue in self.story.issues if "flaky" in issue.labels]


@pytest.mark.parametrize("examples", [2, pytest.param(30, marks=pytest.mark.slow)])
def test_a_fleet(examples):
    run_state_machine_as_test(Fleet, settings=settings(max_examples=examples, stateful_step_count=20))

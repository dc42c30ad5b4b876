"""Sweeps, fixes, people and faults in any order: no duplicate, no false close, no lost text, and it converges."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bot.core.errors import TriageError
from bot.core.settings.schema import Settings
from bot.core.system.pace import Pace
from bot.issues.trackers.github.api import Api
from bot.issues.trackers.github.tracker import GitHubTracker
from bot.ledger.store.state import FolderState
from bot.publish.publisher import Publisher
from bot.results.folder import Folder
from tests.rigs.github import BAD_GATEWAY, BOT, RATE_LIMITS, REPO, TOKEN, GitHub
from tests.rigs.story import PASS, Story, build, lacks, skip

NEEDS = {"a": ["Foo"], "b": ["Foo", "Bar"], "c": ["Bar"], "d": ["Baz"]}
OPERATORS = st.sampled_from(["Foo", "Bar", "Baz"])
FAULTS = st.sampled_from(["none", "502 after", "502 before", "rate limit", "kill after", "kill before"])


class Killed(BaseException):
    pass


class Process:
    """Once killed, a publisher can neither send nor save, whatever its `finally` clauses try."""

    def __init__(self, story):
        self.dead = False
        self.state, self.api = (
            FolderState(story.state),
            Api(story.github.url, TOKEN, Pace(between_writes=0, sleep=lambda _: None)),
        )
        self.state.save, self.api.send = self._mortal(self.state.save), self._mortal(self.api.send)

    def _mortal(self, act):
        def guarded(*arguments, **named):
            if self.dead:
                raise Killed
            return act(*arguments, **named)

        return guarded


class Triage(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch, self.github = tempfile.TemporaryDirectory(), GitHub()
        self.story = Story(Path(self.scratch.name), self.github)
        self.missing, self.minor, self.notes = {"Foo", "Bar", "Baz"}, 10, []
        self.last = {}  # the operators that each model lacked when it last ran
        self.listed = {}  # by issue: the models that its table has ever shown

    def teardown(self):
        try:
            self.one_clean_run_converges()
        finally:
            self.github.close()
            self.scratch.cleanup()

    def outcome(self, model):
        self.last[model] = lacking = [operator for operator in NEEDS[model] if operator in self.missing]
        return lacks(lacking[0], missing_operators=lacking) if lacking else PASS

    def publish(self, outcomes, fault="none", at=0):
        process, turns = Process(self.story), iter(range(10**6))

        def trouble(request, serve):
            if next(turns) != at or fault == "none":
                return serve()
            if fault.endswith("after"):
                serve()
            process.dead = fault.startswith("kill")
            return RATE_LIMITS[at % 2] if fault == "rate limit" else BAD_GATEWAY

        open_before = {issue.number for issue in self.story.issues if issue.state == "open"}
        self.github.fault = trouble
        publisher = Publisher(Settings(), process.state, GitHubTracker(process.api, REPO, Settings().issues))
        with suppress(Killed, *([TriageError] if fault.startswith("kill") else [])):
            publisher.publish([Folder.open(self.story.results(outcomes, build(self.minor)))])
        self.github.fault = None
        for issue in self.story.issues:
            self.check_close(issue, issue.number in open_before)

    def check_close(self, issue, was_open):
        listed = self.listed.setdefault(issue.number, set())
        listed.update(model for model in NEEDS if f"| `{model}` |" in issue.body)
        if was_open and issue.state == "closed":
            evidence = self.cleared
            assert all((model, _operator(issue)) in evidence for model in listed), "a false close"

    @property
    def cleared(self):
        return {(model, op) for model, lacking in self.last.items() for op in NEEDS[model] if op not in lacking[:1]}

    @initialize()
    def first_sweep(self):
        self.publish({model: self.outcome(model) for model in "ab"})

    @rule(ran=st.sets(st.sampled_from("abcd")), fault=FAULTS, at=st.integers(0, 14))
    def partial_sweep(self, ran, fault, at):
        self.publish({model: self.outcome(model) if model in ran else skip("gated") for model in NEEDS}, fault, at)

    @rule(operator=OPERATORS, fault=FAULTS, at=st.integers(0, 14))
    def fix_or_break_and_sweep(self, operator, fault, at):
        self.missing ^= {operator}
        self.minor += 1
        self.publish({model: self.outcome(model) for model in NEEDS}, fault, at)

    @rule()
    def lose_the_ledger(self):
        self.story.lose_ledger()

    @precondition(lambda self: self.story.issues)
    @rule(which=st.integers(0, 5), act=st.sampled_from(["write", "unlabel", "completed", "not_planned", "reopen"]))
    def a_person_acts(self, which, act):
        issue = self.story.issues[which % len(self.story.issues)]
        if act == "write":
            self.notes.append((issue, note := f"Note {len(self.notes)}."))
            issue.title, issue.body = note, f"{note}\n{issue.body}\n{note}".replace("\r", "").replace("\n", "\r\n")
        elif act == "unlabel":
            issue.labels = []
        elif act == "reopen" and issue.state == "closed":
            self.github.reopen(issue)
            issue.assignees = ["a person reopened it"]
        elif act != "reopen" and issue.state == "open":
            self.github.close_issue(issue, act)

    @invariant()
    def nothing_is_doubled_or_lost(self):
        assert max(Counter(map(_operator, self.story.issues)).values(), default=0) <= 1
        assert len(self.github.issues) - len(self.story.issues) <= 1
        for issue in self.story.issues:
            tags = [comment.body.partition("\n")[0] for comment in issue.comments]
            assert len(tags) == len(set(tags))
        for issue, note in self.notes:
            assert issue.body.count(note) == 2
            assert issue.title[:4] == "Note"

    def one_clean_run_converges(self):
        self.minor += 1
        self.publish({model: self.outcome(model) for model in NEEDS})
        showing = {lacking[0] for lacking in self.last.values() if lacking}
        masked = {operator for lacking in self.last.values() for operator in lacking[1:]}
        assert showing <= set(map(_operator, self.story.issues))
        for issue in self.story.issues:
            if _operator(issue) in showing:
                assert issue.state == "open" or (issue.reason == "not_planned" and issue.closed_by != BOT)
            elif _operator(issue) not in masked and not issue.assignees:
                assert issue.state == "closed"
        self.story.written()
        self.publish({model: self.outcome(model) for model in NEEDS})
        assert self.story.written() == {self.story.dashboard.number}


def _operator(issue):
    return issue.body.partition("Unknown operator: ")[2][:3]


@pytest.mark.parametrize("examples", [3, pytest.param(40, marks=pytest.mark.slow)])
def test_one_runner_with_people_and_faults(examples):
    run_state_machine_as_test(Triage, settings=settings(max_examples=examples, stateful_step_count=14))

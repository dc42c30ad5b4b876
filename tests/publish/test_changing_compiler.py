"""A compiler that changes every night, seen by a test that knows each case's true defect.

Whatever is reworded, cut short, uncovered, worked around, adopted or lost, each defect has at most one issue, which
closes only once the defect is fixed and reopens only once it is back.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from bot.core.records.base import now
from bot.core.settings.schema import Issues, Settings
from bot.issues.trackers.folder import FolderTracker
from bot.ledger.queries import evidence, recognition
from bot.ledger.store.state import FolderState
from bot.publish.publisher import Publisher
from bot.results.folder import Folder
from tests.rigs.story import PASS, build, cut_short, diagnosed, throw, with_pass, with_trigger, write_results, wrong

# Each defect's operator, with the stage at which it shows.
STAGES = {"Resize": "parse", "Einsum": "parse", "Slice": "compile", "Conv": "verify", "Gemm": "verify"}
# The defects that each model meets, in that order.
MEETS = {
    "a": ["Resize"],
    "b": ["Resize", "Einsum", "Conv"],
    "c": ["Einsum", "Slice"],
    "d": ["Slice", "Conv"],
    "e": ["Conv"],
    "f": ["Conv"],
}
GENERATED = "Gemm"  # only generated models meet it
WORDINGS = ("cannot take this mode", "has no parser for such an attribute", "refuses a node of that form")
WORKAROUND = {"MIGRAPHX_DISABLE_PASSES": "simplify_algebra"}  # it cures Slice, and hides nothing else
SETTINGS = Settings(issues=Issues(unnamed_sweeps=1000, retire_sweeps=1000))
OPERATORS = st.sampled_from(list(STAGES))


@dataclass(frozen=True)
class Night:
    left_out: frozenset = frozenset()
    cut_short: frozenset = frozenset()
    has_workaround: bool = False
    has_new_seed: bool = False


MODELS = st.frozensets(st.sampled_from(list(MEETS)), max_size=2)
NIGHTS = st.builds(Night, MODELS, MODELS, st.sampled_from([False, False, False, True]), st.booleans())


class ChangingCompiler(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.state = FolderState(self.folder / "state")
        self.broken = set(STAGES)
        self.wordings = dict.fromkeys(STAGES, 0)
        self.came_back = set()
        self.minor = 10
        self.nights = 0
        self.was_open = {}  # by issue
        self.defect_of = {}  # by issue

    def teardown(self):
        try:
            self.converges()
        finally:
            self.scratch.cleanup()

    def failure(self, operator):
        message = f"PARSE_{operator.upper()}: {WORDINGS[self.wordings[operator] % len(WORDINGS)]}"
        if STAGES[operator] == "parse":
            return diagnosed(throw(message), operator)
        if STAGES[operator] == "compile":
            return with_pass(throw(message, "compile"), "simplify_algebra", f"Mul {operator}")
        return with_trigger(operator, "alpha")

    def outcome(self, meets, night, *, is_cut_short=False):
        variables = {"environment": WORKAROUND} if night.has_workaround else {}
        cured = {"Slice"} if night.has_workaround else set()
        operator = next((name for name in meets if name in self.broken - cured), None)
        if operator is None:
            return PASS | variables
        failure = self.failure(operator)
        if is_cut_short and STAGES[operator] != "parse":
            bare = wrong(operator) if STAGES[operator] == "verify" else throw(failure["text"].split("\n")[0], "compile")
            failure = cut_short(failure | {"text": bare["text"], "diagnosis": {"operator": operator, "nodes": 1}})
        return failure | variables

    def results(self, night):
        """What `select` and `sweep` would give."""
        ledger = self.state.load()
        outcomes = {}
        for signature in evidence.alive(ledger, SETTINGS.issues):
            if stored := signature.reproducer:
                run = self.outcome([stored.diagnosis.operator], night)
                outcomes[f"reproducer/{signature.id}"] = run | {"revision": stored.digest, "files": {}}
            for seen in evidence.pending(signature, SETTINGS.issues):
                if seen.model.kind == "generated" and not recognition.stands_in_for(signature, seen):
                    outcomes[seen.model.name] = self.outcome([GENERATED], night)
        for model in MEETS.keys() - night.left_out:
            outcomes[model] = self.outcome(MEETS[model], night, is_cut_short=model in night.cut_short)
        if night.has_new_seed:
            outcomes[f"fuzz/{self.nights}"] = self.outcome([GENERATED], night)
        return dict(sorted(outcomes.items()))

    def sweep(self, night):
        self.nights += 1
        tracker = FolderTracker(self.folder / "issues")
        when = now()
        results = write_results(self.folder / f"run-{self.nights}", self.results(night), when, build(self.minor))
        ledger = Publisher(SETTINGS, self.state, tracker).publish([Folder.open(results)]).ledger
        self.check(ledger, tracker.listing((), thorough=True))
        return ledger

    def check(self, ledger, issues):
        for signature in ledger.signatures.values():
            assert not signature.flaky
            if signature.issue:
                operators = {
                    name for name in STAGES if any(name in s.fingerprint.title for s in signature.samples.values())
                }
                assert len(operators) == 1, "two defects in one issue"
                self.defect_of[signature.issue] = operators.pop()
        assert len(set(self.defect_of.values())) == len(self.defect_of), "a duplicate"
        for number, operator in self.defect_of.items():
            is_open = issues[number].open
            if is_open != self.was_open.get(number, True):
                assert is_open == (operator in self.broken), "a false close, or a false return"
            self.was_open[number] = is_open

    def converges(self):
        for _ in range(2):
            ledger = self.sweep(Night(has_new_seed=True))
        adopted = {self.defect_of[signature.issue] for signature in ledger.live() if signature.adopted}
        open_for = {self.defect_of[number] for number, is_open in self.was_open.items() if is_open}
        first_met = {next((name for name in meets if name in self.broken), None) for meets in MEETS.values()}
        assert open_for >= (first_met | {GENERATED}) & self.broken
        masked = {
            name
            for meets in MEETS.values()
            for name in meets[1:]
            if self.broken.intersection(meets[: meets.index(name)])
        }
        assert open_for <= self.broken | adopted | masked

    @initialize(theirs=st.sets(st.sampled_from(["Resize", "Einsum"])))
    def people_report_some_defects(self, theirs):
        (self.folder / "issues").mkdir()
        for number, operator in enumerate(sorted(theirs), start=1):
            report = f"---\ntitle: It fails\nauthor: someone\n---\n\n```\n{self.failure(operator)['text']}```\n"
            (self.folder / f"issues/{number}.md").write_text(report)
        self.sweep(Night(has_new_seed=True))

    @rule(night=NIGHTS)
    def the_same_build_is_swept(self, night):
        self.sweep(night)

    @rule(operator=OPERATORS, night=NIGHTS)
    def a_defect_is_fixed_or_comes_back(self, operator, night):
        if operator in self.broken:
            self.broken.remove(operator)
        elif operator not in self.came_back or STAGES[operator] != "verify":  # a second silent return is flakiness
            self.came_back.add(operator)
            self.broken.add(operator)
        self.minor += 1
        self.sweep(night)

    @rule(operator=OPERATORS, night=NIGHTS)
    def an_error_is_reworded(self, operator, night):
        if self.has_witness(operator):
            self.wordings[operator] += 1
            self.minor += 1
        self.sweep(night)

    def has_witness(self, operator):
        """With no reproducer that is run, nothing can show that new words are an old defect's."""
        alive = evidence.alive(self.state.load(), SETTINGS.issues)
        stored = [signature.reproducer for signature in alive if signature.issue and signature.reproducer]
        return operator in self.broken and any(item.diagnosis.operator == operator for item in stored)

    @precondition(lambda self: self.nights % 3 == 0)
    @rule(night=NIGHTS)
    def the_ledger_is_lost(self, night):
        (self.folder / "state/ledger.json").unlink()
        self.sweep(night)


@pytest.mark.parametrize("examples", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_one_defect_stays_one_issue(examples):
    phases = [Phase.generate]  # shrinking a long story would take minutes
    run_state_machine_as_test(
        ChangingCompiler, settings=settings(max_examples=examples, stateful_step_count=25, phases=phases)
    )

"""From a ledger and the issues as they stand to a plan, case by case."""

from datetime import datetime, timedelta, timezone

import pytest
from msgspec.structs import replace

from bot.core.cases import CaseKey, Variant
from bot.core.records.results import Build, Diagnosis, Model
from bot.core.settings.schema import Issues, Route
from bot.issues.markers import marker as markers
from bot.issues.markers.backlog import Backlog
from bot.issues.plan.changes import Act
from bot.issues.plan.plan import make_plan
from bot.issues.trackers.protocol import Issue
from bot.ledger.records import KnownBuild, Ledger, OlderFailure, Reproducer, Sample, Sighting, Signature
from bot.ledger.theirs import Report, TheirIssue
from bot.signatures.fingerprint import Signer
from tests.rigs.github import BOT
from tests.rigs.story import crash, lacks

VARIANT = Variant("migraphx-gpu", "fp32")
CLOSED_AT = datetime(2026, 1, 1, tzinfo=timezone.utc)
BUILDS = {
    "old": KnownBuild(Build(version="2.14.0"), first_seen=CLOSED_AT - timedelta(days=1)),
    "new": KnownBuild(Build(version="2.15.0"), first_seen=CLOSED_AT + timedelta(days=1)),
}
ROUTES = [Route(labels=["team"], assignees=["ann"])]
UNNAMED = crash()["text"]
OPERATOR_TEST = Model(name="onnx-ops/test_foo", source="onnx-ops:test_foo")

# How its one case stands.
PASSES = {"outcome": "passes", "clean": 1}
RETIRED = {"outcome": "retired"}
ON_A_NEWER_BUILD = {"build": "new"}
EXPECTED = {"expected": True}
# What else is known of the signature.
FAILS_ON_AN_OLDER_BUILD = {"older": {CaseKey("net", VARIANT): OlderFailure("old", CLOSED_AT)}}
REPRODUCER_FAILS = {
    "reproducer": Reproducer("digest", "net", "migraphx-gpu", "fp32", "parse", "", Diagnosis(), fails_on="old")
}
# How its issue stands.
CLOSED_BY_BOT = {"open": False, "reason": "completed", "closed_by": BOT, "marker": {"closed": "completed"}}
CLOSED_AS_FIXED = {"open": False, "reason": "completed", "closed_by": "maintainer"}
NOT_PLANNED = {**CLOSED_AS_FIXED, "reason": "not_planned"}
STALE = {"marker": {"facts": "stale"}}


class Scene:
    def __init__(self, **settings):
        self.ledger = Ledger(builds=BUILDS)
        self.issues = {}
        self.settings = Issues(**{"classify": False, **settings})

    def plan(self, most_new=None):
        backlog = Backlog(issues=self.issues, accounts={BOT})
        return make_plan(
            self.ledger, backlog, self.settings, most_new=most_new, facts=lambda signature: signature.title
        )

    def acts(self, most_new=None):
        return [change.act for change in self.plan(most_new).changes]

    def defect(self, log=None, case=None, **more):
        """A signature with one case. Without a log, it is another missing operator."""
        log = log or lacks(f"Op{len(self.ledger.signatures)}")["text"]
        fingerprint = Signer()(log)
        fields = {"model": Model(name="net", source="models/net"), "build": "old", **(case or {})}
        sighting = Sighting(
            backend="migraphx-gpu",
            precision="fp32",
            stage="parse",
            time=CLOSED_AT,
            fingerprint=fingerprint.id,
            **fields,
        )
        signature = Signature(
            id=fingerprint.id,
            title=fingerprint.title,
            samples={fingerprint.id: Sample(fingerprint, log)},
            sightings={CaseKey(sighting.model.name, VARIANT): sighting},
            **{"blame": "compiler", **more},
        )
        self.ledger.signatures[signature.id] = signature
        return signature

    def facts(self, signature):
        """Those that the plan would write into its issue."""
        alone = Scene()
        alone.ledger.signatures[signature.id] = replace(signature, issue=1)
        alone.issues[1] = Issue(1, "", "", BOT)
        (change,) = alone.plan().changes
        return change.facts

    def file(self, signature, marker=None, **more):
        """The bot's issue for the signature, up to date unless `marker` says otherwise."""
        written = replace(markers.new_marker(signature.id), **{"facts": self.facts(signature), **(marker or {})})
        signature.issue = len(self.issues) + 1
        fields = {"body": markers.block(written, ""), "author": BOT, "labels": frozenset([Issues().label]), **more}
        self.issues[signature.issue] = Issue(signature.issue, signature.title, closed_at=CLOSED_AT, **fields)
        return signature

    def adopt(self, signature, **more):
        signature.issue = 1000 + len(self.ledger.their_issues)
        signature.adopted = True
        self.ledger.their_issues[signature.issue] = TheirIssue(signature.issue, **more)
        return self.ledger.their_issues[signature.issue]


def table(names, cases):
    return pytest.mark.parametrize(names, cases.values(), ids=list(cases))


@table(
    ("defect", "settings", "fate"),
    {
        "a failure": ({}, {}, "opened"),
        "it passes again": ({"case": PASSES}, {}, "nothing"),
        "it is expected": ({"case": EXPECTED}, {}, "nothing"),
        "it was merged": ({"merged_into": "0" * 12}, {}, "nothing"),
        "a blame that is not filed": ({"blame": "setup"}, {}, "nothing"),
        "a blame that the settings add": ({"blame": "setup"}, {"blames": ["setup"]}, "opened"),
        "a tie": ({"log": UNNAMED, "sweeps": 3}, {"ties": {Signer()(UNNAMED).id: 9}}, "nothing"),
        "its issue was deleted": ({"issue": 9}, {}, "opened"),
        "an operator test": ({"case": {"model": OPERATOR_TEST}}, {"coverage_checklist": True}, "checklisted"),
        "with no checklist": ({"case": {"model": OPERATOR_TEST}}, {"coverage_checklist": False}, "opened"),
        "no operator is known yet": ({"log": UNNAMED, "sweeps": 2}, {}, "operator"),
        "no operator after three sweeps": ({"log": UNNAMED, "sweeps": 3}, {}, "opened"),
        "it may be rounding": ({"log": UNNAMED, "sweeps": 9, "case": {"unproven": True}}, {}, "rounding"),
    },
)
def test_a_signature_without_an_issue(defect, settings, fate):
    scene = Scene(**settings)
    name = scene.defect(**defect).id
    plan = scene.plan()
    assert scene.acts() == ([Act.OPEN] if fate == "opened" else [])
    assert plan.waiting == ({name: fate} if fate in ("operator", "rounding") else {})
    assert plan.checklisted == ({name} if fate == "checklisted" else set())
    assert plan.silenced == ()


@table(
    ("defect", "waits"),
    {
        "not diagnosed": ({}, True),
        "diagnosed to the end": ({"diagnosis": Diagnosis(), "case": {"cut_short": False}}, False),
        "diagnosed, and not said how far": ({"diagnosis": Diagnosis()}, True),
        "diagnosed, but silent": ({"diagnosis": Diagnosis(), "log": crash("Conv")["text"]}, True),
        "it has waited long enough": ({"sweeps": 3}, False),
    },
)
def test_a_failure_whose_like_has_a_known_cause_waits_for_its_own(defect, waits):
    scene = Scene()
    name = scene.defect(**defect).id
    scene.file(scene.defect(case={"refines": (name,)}))
    assert scene.plan().waiting == ({name: "operator"} if waits else {})
    assert scene.acts() == ([] if waits else [Act.OPEN])


@pytest.mark.parametrize(
    ("most_new", "behind", "opened"), [(None, False, 3), (2, False, 2), (0, False, 0), (None, True, 0)]
)
def test_the_worst_are_opened_first_and_the_rest_wait_their_turn(most_new, behind, opened):
    scene = Scene()
    scene.ledger.reading.behind = behind
    models = [Model(name="acme/net", source="hf:acme/net", downloads=count) for count in (1, 20, 300)]
    worst_first = [scene.defect(case={"model": model}).id for model in models][::-1]
    plan = scene.plan(most_new)
    assert [change.signature for change in plan.changes] == worst_first[:opened]
    assert plan.waiting == dict.fromkeys(worst_first[opened:], "turn")


@table(
    ("defect", "issue", "changes"),
    {
        "up to date": ({}, {}, []),
        "its facts changed": ({}, STALE, [(Act.UPDATE, "")]),
        "its marker was removed": ({}, {"body": "A person's words"}, [(Act.UPDATE, "")]),
        "an older build fails too": (FAILS_ON_AN_OLDER_BUILD, {}, [(Act.UPDATE, "")]),
        "it passes": ({"case": PASSES}, {}, [(Act.CLOSE, "completed")]),
        "it passes, and has no marker": ({"case": PASSES}, {"body": ""}, [(Act.CLOSE, "completed")]),
        "it is retired": ({"case": RETIRED}, {}, [(Act.CLOSE, "not_planned")]),
        "it moved": ({"case": {"outcome": "moved", "clean": 1}}, {}, [(Act.CLOSE, "not_planned")]),
        "it has not passed for long enough": ({"case": {**PASSES, "clean": 0}}, {}, []),
        "it passes, but its reproducer fails": ({"case": PASSES, **REPRODUCER_FAILS}, {}, []),
        "it passes, but a person reopened it": ({"case": PASSES}, {"marker": {"closed": "completed"}}, []),
    },
)
def test_an_open_issue(defect, issue, changes):
    scene = Scene()
    scene.file(scene.defect(**defect), **issue)
    plan = scene.plan()
    assert [(change.act, change.reason) for change in plan.changes] == changes
    assert plan.silenced == ()


@table(
    ("case", "more", "issue", "fate"),
    {
        "ours, and it fails again": ({}, {}, CLOSED_BY_BOT, "reopened"),
        "ours, and its reproducer fails again": (PASSES, REPRODUCER_FAILS, CLOSED_BY_BOT, "reopened"),
        "ours, and it fails as expected": (EXPECTED, {}, CLOSED_BY_BOT, "silenced"),
        "ours, and it still passes": (PASSES, {}, CLOSED_BY_BOT, "nothing"),
        "ours, and an older build fails": (PASSES, FAILS_ON_AN_OLDER_BUILD, CLOSED_BY_BOT, "updated"),
        "ours, but moved away": (PASSES, FAILS_ON_AN_OLDER_BUILD, {**CLOSED_BY_BOT, "transferred": True}, "nothing"),
        "ours, with no marker": (PASSES, FAILS_ON_AN_OLDER_BUILD, {**CLOSED_BY_BOT, "body": ""}, "nothing"),
        "fixed, and the old build fails": ({}, {}, CLOSED_AS_FIXED, "silenced"),
        "fixed, and a newer build fails": (ON_A_NEWER_BUILD, {}, CLOSED_AS_FIXED, "reopened"),
        "no reason, and a newer build fails": (ON_A_NEWER_BUILD, {}, {**CLOSED_AS_FIXED, "reason": ""}, "reopened"),
        "fixed, and only an older build fails": (PASSES, FAILS_ON_AN_OLDER_BUILD, CLOSED_AS_FIXED, "nothing"),
        "not planned": (ON_A_NEWER_BUILD, {}, NOT_PLANNED, "silenced"),
        "moved away, and it fails": (ON_A_NEWER_BUILD, {}, {**STALE, "transferred": True}, "silenced"),
        "moved away, and it passes": (PASSES, {}, {"transferred": True}, "nothing"),
    },
)
def test_an_issue_that_is_closed_or_moved(case, more, issue, fate):
    scene = Scene()
    name = scene.file(scene.defect(case=case, **more), **issue).id
    assert scene.acts() == {"reopened": [Act.REOPEN], "updated": [Act.UPDATE]}.get(fate, [])
    assert scene.plan().silenced == ((name,) if fate == "silenced" else ())


@table(
    ("defect", "issue", "routes"),
    {
        "open and up to date": ({}, {}, [(("team",), ("ann",))]),
        "out of date, and so written once": ({}, STALE, [(("team",), ("ann",))]),
        "routed before": ({}, {"marker": {"labels": ("team",), "assignees": ("ann",)}}, []),
        "only an assignee is new": ({}, {"marker": {"labels": ("team",)}}, [((), ("ann",))]),
        "no longer failing": ({"case": {**PASSES, "clean": 0}}, {}, []),
        "being closed": ({"case": PASSES}, {}, [(("team",), ())]),
        "closed": ({"case": PASSES, **FAILS_ON_AN_OLDER_BUILD}, CLOSED_BY_BOT, [((), ())]),
    },
)
def test_the_labels_and_assignees_of_a_route(defect, issue, routes):
    scene = Scene(routes=ROUTES)
    scene.file(scene.defect(**defect), **issue)
    assert [(change.labels, change.assignees) for change in scene.plan().changes] == routes


@table(
    ("case", "is_open", "reported", "acts", "is_silenced"),
    {
        "just adopted": ({}, True, None, [Act.ADOPT], False),
        "its comment is out of date": ({}, True, "stale", [Act.REPORT], False),
        "it passes, and is not ours to close": (PASSES, True, "stale", [Act.REPORT], False),
        "closed, and it fails": ({}, False, "", [], True),
        "closed, and it passes": (PASSES, False, "", [], False),
    },
)
def test_an_adopted_issue(case, is_open, reported, acts, is_silenced):
    scene = Scene()
    signature = scene.defect(case=case)
    scene.adopt(signature, open=is_open, report=None if reported is None else Report(signature.id, reported))
    assert scene.acts() == acts
    assert scene.plan().silenced == ((signature.id,) if is_silenced else ())


@table(
    ("defect", "issue", "has_home", "is_superseded"),
    {
        "the rules merged it": ({}, {}, True, True),
        "a person merged it": ({"merged_by_person": True}, {}, True, False),
        "the other has no issue yet": ({}, {}, False, False),
        "it was moved away": ({}, {"transferred": True}, True, False),
        "a person reopened it": ({}, {"marker": {"closed": "not_planned"}}, True, False),
        "a person pasted its marker": ({}, {"author": "stranger"}, True, False),
        "the ledger does not know it": ({}, {"marker": {"signature": "0" * 12}}, True, False),
    },
)
def test_an_issue_whose_signature_was_merged_into_another(defect, issue, has_home, is_superseded):
    scene = Scene()
    merged = scene.file(scene.defect(**defect), **issue)
    home = scene.defect()
    if has_home:
        scene.file(home)
    merged.merged_into = home.id
    changes = [(change.act, change.issue, change.reason) for change in scene.plan(most_new=0).changes]
    assert changes == ([(Act.SUPERSEDE, merged.issue, "not_planned")] if is_superseded else [])


def test_a_closed_issue_whose_signature_was_merged_has_only_its_marker_changed():
    scene = Scene()
    merged = scene.file(scene.defect(), **CLOSED_AS_FIXED)
    merged.merged_into = scene.file(scene.defect()).id
    assert [(change.act, change.issue) for change in scene.plan().changes] == [(Act.MARK, merged.issue)]


def test_new_issues_come_first_and_what_can_wait_comes_last():
    scene = Scene(routes=ROUTES)
    rerouted = scene.file(scene.defect())
    scene.adopt(scene.defect())
    scene.file(scene.defect()).merged_into = rerouted.id
    scene.file(scene.defect(case=PASSES))
    scene.defect()
    scene.ledger.dashboard = 99
    scene.ledger.their_issues[100] = TheirIssue(100)
    scene.ledger.their_issues[101] = TheirIssue(101, report=Report(rerouted.id, "stale"))
    scene.file(scene.defect(related=[(100, "same")]), **NOT_PLANNED)
    assert scene.acts() == [Act.OPEN, Act.CLOSE, Act.SUPERSEDE, Act.LEAVE, Act.ADOPT, Act.TELL, Act.UPDATE]


@pytest.mark.parametrize(("most_new", "rerouted", "adopted", "relabelled"), [(20, 50, 100, 200), (None, 201, 101, 201)])
def test_only_a_tracker_with_a_rate_limit_gets_its_writes_rationed(most_new, rerouted, adopted, relabelled):
    scene = Scene(routes=ROUTES, label="renamed")
    for _ in range(201):
        scene.file(scene.defect())
    for _ in range(101):
        scene.adopt(scene.defect())
    plan = scene.plan(most_new)
    assert [change.act for change in plan.changes] == [Act.ADOPT] * adopted + [Act.UPDATE] * rerouted
    assert plan.relabel == tuple(range(1, relabelled + 1))
    assert plan.relabel_later == 201 - relabelled

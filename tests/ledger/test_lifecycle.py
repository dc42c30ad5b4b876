"""An issue's life, from the evidence alone."""

import pytest

from tests.rigs.story import PASS, build, crash, fail, lacks, reduced, skip, throw

RANGE = "PARSE_RANGE: limit arg dynamic shape is not supported"


def test_a_fix_closes_it_a_regression_reopens_it_and_the_same_sweep_writes_nothing(story):
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo"), "c": lacks("Bar"), "d": PASS})
    assert [issue.title for issue in story.issues] == ["Unknown operator: Foo", "Unknown operator: Bar"]
    foo, _ = story.issues
    story.written()

    story.sweep({"a": lacks("Foo", downloads=9), "b": lacks("Foo"), "c": lacks("Bar")}, build(15))
    assert story.written() == {story.dashboard.number}

    story.sweep({"a": PASS, "b": lacks("Foo")}, build(16))
    assert foo.state == "open"
    assert foo.comments == []

    story.sweep({"b": PASS}, build(16))
    assert foo.state == "closed"
    assert foo.reason == "completed"
    assert "2.16.0" in foo.comments[0].body

    story.sweep({"a": lacks("Foo"), "b": PASS}, build(17))
    assert foo.state == "open"
    assert len(foo.comments) == 2
    assert len(story.issues) == 2
    assert "regression" in foo.flags
    assert "/compare/1616161616...1717171717" in foo.body


def test_publishing_a_folder_twice_writes_nothing(story):
    folder = story.results({"a": lacks("Foo"), "b": crash()})
    story.publish(folder)
    before, _ = story.ledger, story.written()
    story.publish(folder)
    assert story.github.writes == []
    assert story.ledger == before


@pytest.mark.parametrize(
    ("outcome", "built", "run"),
    [
        pytest.param(skip("gated"), build(15), {}, id="a skip"),
        pytest.param(skip("not-run"), build(15), {}, id="not run"),
        pytest.param({**PASS, "reused": True}, build(15), {}, id="a reused result"),
        pytest.param({**PASS, "trial": True}, build(15), {}, id="other dimensions"),
        pytest.param({**PASS, "precision": "fp16"}, build(15), {}, id="another precision"),
        pytest.param({**PASS, "backend": "migraphx-ref"}, build(15), {}, id="another backend"),
        pytest.param({**PASS, "stage": "parse"}, build(15), {}, id="a run that stopped before the stage"),
        pytest.param(PASS, build(15, arch="gfx1100"), {}, id="another GPU"),
        pytest.param(PASS, build(13), {}, id="an older version"),
        pytest.param(PASS, build(15), {"state": "sick"}, id="a sick runner"),
        pytest.param(lacks("Bar"), build(15), {}, id="an earlier failure"),
        pytest.param(throw("Other thing", "compile"), build(15), {}, id="another failure at the same stage"),
        pytest.param(throw("x", "compile", blame="infrastructure"), build(15), {}, id="the runner's failure"),
    ],
)
def test_what_is_no_evidence(story, outcome, built, run):
    story.sweep({"a": throw("Cannot fuse this", "compile")})
    story.sweep({"a": outcome}, built, **run)
    assert story.issue("Cannot fuse").state == "open"


@pytest.mark.parametrize("later", [skip("too-slow", "run"), crash("Relu"), lacks("Bar", missing_operators=["Bar"])])
def test_getting_past_the_failure_is_evidence_whatever_happens_later(story, later):
    story.sweep({"a": lacks("Foo", missing_operators=["Foo", "Bar"])})
    story.sweep({"a": later}, build(15))
    issue = story.issue("Foo")
    assert issue.state == "closed"
    assert "past this error; now " + ("#3" if later["status"] == "fail" else "`too-slow`") in issue.comments[0].body


def test_another_shard_says_nothing_of_this_case(story):
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")})
    story.publish(story.results({"a": PASS}, build(15), sweep="night"))
    assert story.issue("Foo").state == "open"
    story.publish(story.results({"b": PASS}, build(15), sweep="night"))
    assert story.issue("Foo").state == "closed"
    assert "| 100.0% | 2 | 0 | 0 |" in story.dashboard.body


def test_an_older_result_never_overrides_a_newer_one(story):
    old = story.results({"a": PASS})
    story.sweep({"a": lacks("Foo")})
    story.publish(old)
    assert story.issue("Foo").state == "open"


def test_a_changed_model_is_no_fix_and_no_regression(story):
    story.sweep({"a": lacks("Foo")})
    story.sweep({"a": {**PASS, "digest": "second"}})
    issue = story.issue("Foo")
    assert "The model or its inputs changed" in issue.comments[0].body
    story.sweep({"a": lacks("Foo", digest="third")}, build(15))
    assert issue.state == "open"
    assert issue.flags == ["migraphx-triage"]


def _reproducer(story, outcome):
    signature = story.signature(story.issues[0])
    return {f"reproducer/{signature.id}": {**outcome, "revision": signature.reproducer.digest}}


def test_a_reproducer_that_still_fails_keeps_the_issue_open(story):
    story.sweep({"a": reduced(throw(RANGE))})
    story.sweep({"a": {**PASS, "digest": "second"}, **_reproducer(story, throw(RANGE))}, build(15))
    issue = story.issue("Range")
    assert issue.state == "open"
    assert "the stored reproducer still fails" in issue.body
    story.sweep(_reproducer(story, PASS), build(16))
    assert issue.state == "closed"


def test_a_masking_failure_counts_once_the_reproducer_passes(story):
    story.sweep({"a": reduced(throw(RANGE))})
    story.sweep({"a": lacks("Bar"), **_reproducer(story, throw(RANGE))}, build(15))
    assert story.issue("Range").state == "open"
    story.sweep({"a": lacks("Bar"), **_reproducer(story, PASS)}, build(16))
    assert story.issue("Range").state == "closed"


def test_the_clean_sweeps_are_a_setting_and_a_failure_starts_the_count_again(story):
    story.configure({"clean-sweeps": 2})
    states = []
    for minor, outcome in enumerate((lacks("Foo"), PASS, lacks("Foo"), PASS, PASS), 14):
        story.sweep({"a": outcome}, build(minor))
        states.append(story.issue("Foo").state)
    assert states == ["open"] * 4 + ["closed"]


def test_a_crash_that_comes_and_goes_is_flaky_and_does_not_flap(story):
    for outcome in (crash("Relu"), PASS, crash("Relu"), PASS, PASS, crash("Relu"), PASS, PASS, PASS, PASS):
        story.sweep({"a": outcome})
    issue = story.issue("Relu")
    assert issue.state == "open"
    assert issue.comments == []
    assert issue.flags == ["migraphx-triage", "flaky"]
    story.sweep({"a": PASS})
    assert issue.state == "closed"


def test_retired_cases_are_named_and_the_rest_decide(story):
    story.configure({"retire-sweeps": 2})
    story.sweep(dict.fromkeys(("gone", "unwanted", "silent", "stays"), lacks("Foo")))
    story.configure({"retire-sweeps": 2}, exclude=["unwanted"])
    for _ in range(2):
        story.sweep({"gone": skip("gone"), "stays": lacks("Foo")})
    issue = story.issue("Foo")
    assert issue.state == "open"
    assert all(f"retired: {why}" in issue.body for why in ("the model is gone", "the settings", "no evidence"))
    for _ in range(2):
        story.sweep({"stays": skip("gone"), "other": PASS})
    assert issue.state == "closed"
    assert issue.reason == "not_planned"
    assert "every case that showed this has been retired" in issue.comments[0].body


def test_a_sick_runner_retires_nothing(story):
    story.configure({"retire-sweeps": 1})
    story.sweep({"a": lacks("Foo")})
    story.sweep({"a": PASS, "b": PASS}, state="sick", trouble="The GPU is gone")
    assert story.issue("Foo").state == "open"
    assert "The GPU is gone" in story.dashboard.body


def test_a_crash_with_no_operator_waits_then_is_filed_then_retitled(story):
    for _ in range(2):
        story.sweep({"a": crash()})
    assert story.issues == []
    assert "its operator to be named" in story.dashboard.body
    story.sweep({"a": crash()})
    (issue,) = story.issues
    assert issue.title == "Crash while running, operator not yet known"
    story.sweep({"a": crash("Relu")})
    assert story.issues == [issue]
    assert issue.title == "Wrong output or crash in Relu"
    assert issue.comments == []
    story.sweep({"a": crash()})
    assert story.issues == [issue]
    assert issue.state == "open"


def test_naming_operators_moves_cases_and_is_no_fix(story):
    story.configure({"unnamed-sweeps": 1})
    story.sweep({"a": crash(), "b": crash()})
    story.sweep({"a": crash("Relu"), "b": crash("Tanh")})
    unnamed = story.issue("not yet known")
    assert unnamed.state == "closed"
    assert unnamed.reason == "not_planned"
    assert len(story.issues) == 3
    assert "They still fail" in unnamed.comments[0].body


def test_drift_that_may_be_rounding_is_never_filed(story):
    story.configure({"unnamed-sweeps": 1})
    story.sweep({"a": {**crash(unproven=True), "text": "migraphx-triage: symptom: Wrong output in 1 of 1"}})
    assert story.issues == []
    assert "it may be rounding" in story.dashboard.body


def test_new_issues_wait_their_turn_worst_first(story):
    outcomes = {f"m{index}": lacks(f"Op{index}") for index in range(25)} | {"x": lacks("Op24"), "y": lacks("Op24")}
    story.sweep(outcomes)
    assert len(story.issues) == 20
    assert story.issues[0].title == "Unknown operator: Op24"
    assert story.dashboard.body.count("its turn") == 5
    story.sweep(outcomes)
    assert len(story.issues) == 25


def test_other_blames_get_issues_only_by_a_setting(story):
    outcomes = {
        "a": {**lacks("x"), "blame": "model", "title": "No weights", "text": "migraphx-triage: verdict: No weights"}
    }
    story.sweep(outcomes)
    assert story.issues == []
    assert "| model | `No weights` | 1 | `a` |" in story.dashboard.body
    story.configure({"blames": ["compiler", "model"]})
    story.sweep(outcomes)
    assert [issue.title for issue in story.issues] == ["No weights"]


def test_a_rewording_keeps_its_issue(story):
    story.sweep({"a": throw("PARSE_IF: If_1 then and else sub_grahps must have same output shapes!")})
    story.sweep({"a": throw("PARSE_IF: If_9 then and else sub_graphs must have same output shapes!")}, build(15))
    (issue,) = story.issues
    assert issue.state == "open"
    assert issue.comments == []


def test_new_rules_keep_each_issue_and_join_those_that_now_agree(story):
    outcomes = {"a": throw("Cannot lower alpha"), "b": throw("Cannot lower omega"), "c": throw("Bad alpha value")}
    story.sweep(outcomes)
    ids = {issue.number: story.signature(issue).id for issue in story.issues}
    story.configure(rules=[{"pattern": "alpha|omega"}])
    story.sweep(outcomes)
    assert [issue.state for issue in story.issues] == ["open", "open", "closed"]
    assert {issue.number: story.signature(issue).id for issue in story.issues} == ids
    assert "Duplicate of #2" in story.issues[2].comments[0].body


def test_a_dry_run_prints_the_plan_and_changes_nothing(story, capsys):
    story.publish(story.results({"a": lacks("Foo")}), "--dry-run")
    assert "Unknown operator: Foo" in capsys.readouterr().out
    assert story.github.writes == []
    assert not story.state.exists()


def test_failing_on_regressions_is_an_option(story):
    story.sweep({"a": PASS})
    assert story.command("publish", story.results({"b": lacks("Foo")}), "--fail-on-regression") == 0
    assert story.command("publish", story.results({"a": lacks("Foo")}, build(15)), "--fail-on-regression") == 1


def test_a_case_s_history_is_bounded(story):
    for minor in range(14, 34):
        story.sweep({"a": PASS if minor % 2 == 0 else lacks("Foo")}, build(minor))
    (case,) = story.ledger.cases.values()
    versions = [story.ledger.build(seen.build).version for seen in (case.last_good, case.first_bad)]
    assert len(case.history) == 8
    assert versions == ["2.32.0", "2.33.0"]


@pytest.mark.slow
def test_a_quiet_night_among_thousands_of_issues_costs_few_requests(story):
    for number in range(5000):
        story.github.file(f"A person's issue {number}", pull_request=number % 2 == 0)
    story.configure({"max-new": 1000})
    outcomes = {f"m{index}": lacks(f"Op{index}") for index in range(1000)}
    story.sweep(outcomes)
    assert len(story.issues) == 1000
    story.written()
    story.sweep(outcomes, build(15))
    assert len(story.github.requests) <= 20
    assert story.written() == {story.dashboard.number}


@pytest.mark.parametrize(
    "nights",
    [
        [(PASS, build(15, "a" * 10)), (lacks("Foo"), build(15, "b" * 10)), (PASS, build(15, "a" * 10))],
        [(lacks("Foo"), build(16)), (lacks("Foo"), build(14)), (PASS, build(15))],
    ],
)
def test_a_pass_on_a_build_before_the_newest_that_failed_closes_nothing(story, nights):
    for outcome, built in nights:
        story.sweep({"a": outcome}, built)
    assert story.issue("Foo").state == "open"
    story.sweep({"a": PASS}, build(16, "c" * 10))
    assert story.issue("Foo").state == "closed"


def test_another_library_s_lower_version_is_not_an_older_build(story):
    story.sweep({"a": lacks("Foo")})
    story.sweep({"a": PASS}, build(15))
    story.sweep({"a": lacks("Foo", backend="ort-migraphx")}, {"name": "ONNX Runtime", "version": "1.23.0"})
    assert story.issue("Foo").state == "open"


def test_a_crash_that_keeps_returning_on_nightly_builds_stops_flapping(story):
    states = []
    for night in range(10):
        story.sweep({"a": PASS if night % 2 else crash("Foo")}, build(15, f"{night}c" * 5))
        states.append(story.issue("Foo").state)
    assert states[4:] == ["open"] * 6
    assert "flaky" in story.issue("Foo").flags


def reproducer_fails(story, issue):
    signature = story.signature(issue)
    return {f"reproducer/{signature.id}": lacks("Foo", revision=signature.reproducer.digest)}


def test_a_failing_reproducer_outlives_a_lost_ledger(story):
    story.sweep({"a": reduced(lacks("Foo"))})
    story.sweep({"a": PASS, **reproducer_fails(story, story.issue("Foo"))}, build(15))
    story.lose_ledger()
    story.sweep({"a": PASS}, build(15))
    assert story.issue("Foo").state == "open"


def test_a_failing_reproducer_moves_with_a_duplicate(story):
    story.sweep({"a": reduced(lacks("Foo")), "b": lacks("Bar")})
    first, other = story.issue("Foo"), story.issue("Bar")
    home = story.signature(first).id
    story.sweep({"a": PASS, **reproducer_fails(story, first)}, build(15))
    story.github.close_issue(first, "duplicate", duplicate_of=other.number)
    story.sweep({"b": PASS}, build(15))
    assert other.state == "open"
    assert f"reproducers/{home}" in other.body


def test_a_failing_reproducer_from_a_late_shard_reopens(story):
    story.sweep({"a": reduced(lacks("Foo"))})
    issue = story.issue("Foo")
    story.sweep({"a": PASS}, build(15), sweep="night", shard="1/2")
    story.sweep(reproducer_fails(story, issue), build(15), sweep="night", shard="2/2")
    assert issue.state == "open"
    assert "reproducer still fails" in issue.comments[-1].body


@pytest.mark.parametrize("together", [True, False])
def test_shards_that_had_no_list_in_common_are_one_sweep(story, together):
    folders = [story.results({f"m{n}": PASS if n else lacks("Foo")}, shard=f"{n + 1}/16") for n in range(16)]
    for group in [folders] if together else [[folder] for folder in folders]:
        story.publish(*group)
    assert story.issue("Foo").state == "open"
    assert len(story.ledger.sweeps) == 1
    assert "| 15 | 1 | 0 |" in story.dashboard.body


def test_an_outage_is_neither_a_regression_nor_a_fix(story):
    story.sweep({"a": PASS})
    story.sweep({"a": {**fail("The Hub does not answer", "fetch"), "blame": "infrastructure"}})
    assert "No case changed" in story.dashboard.body
    assert "| 100.0% | 1 | 0 | 0 | 0 |" in story.dashboard.body  # its verdict stands
    assert "| infrastructure | `The Hub does not answer` | 1 |" in story.dashboard.body
    story.sweep({"a": PASS})
    assert "No case changed" in story.dashboard.body

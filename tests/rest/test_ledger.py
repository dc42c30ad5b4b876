"""Nights in which models have more defects than their first."""

from tests.rigs.story import PASS, build, diagnosed, lacks, said, then, throw, with_trigger

DET = diagnosed(lacks("Det"), "Det", nodes=1)
PAD = with_trigger("Pad", "negative pads", how="crash")
PRODUCT = with_trigger("MatMulInteger", "uint8 input")
WORKS = {"steps": ["fix the input shapes"], "limits": ["the shapes x[1, 3]"]}


def row(issue, model):
    return next(line for line in issue.body.splitlines() if line.startswith("| ") and f"`{model}`" in line)


def states(story):
    return {issue.title.replace("Unknown operator: ", "").partition(":")[0]: issue.state for issue in story.issues}


def test_each_fix_closes_its_own_issue_and_opens_nothing(story):
    story.sweep({"m/a": then(DET, PAD, PRODUCT)})
    assert states(story) == {"Det": "open", "Pad": "open", "MatMulInteger": "open"}
    assert "blocked behind" in row(story.issue("Pad"), "m/a")
    assert "migraphx-triage explain" in story.issue("Pad").body
    story.sweep({"m/a": then(PAD, PRODUCT)}, build(15))
    assert states(story) == {"Det": "closed", "Pad": "open", "MatMulInteger": "open"}
    assert "blocked behind" not in row(story.issue("Pad"), "m/a")
    assert f"blocked behind #{story.issue('Pad').number}" in row(story.issue("MatMulInteger"), "m/a")
    story.sweep({"m/a": then(PAD)}, build(16))
    assert states(story) == {"Det": "closed", "Pad": "open", "MatMulInteger": "closed"}
    assert "It is the only blocker of 1 model" in story.issue("Pad").body
    story.sweep({"m/a": PASS}, build(17))
    assert set(states(story).values()) == {"closed"}


def test_an_unchanged_night_edits_no_issue(story):
    story.sweep({"m/a": then(DET, PAD, PRODUCT, workaround=WORKS)})
    story.written()
    story.sweep({"m/a": then(DET, PAD, PRODUCT, workaround=WORKS)}, build(15))
    assert story.written() == {story.dashboard.number}


def test_a_night_that_did_not_get_to_the_rest_closes_nothing(story):
    story.sweep({"m/a": then(DET, PAD)})
    story.sweep({"m/a": then(DET, complete=False)}, build(15))
    story.sweep({"m/a": DET}, build(16))
    assert states(story) == {"Det": "open", "Pad": "open"}
    assert "not tested past this point" in row(story.issue("Det"), "m/a")


def test_a_hidden_defect_stays_while_its_reproducer_fails_and_closes_once_that_passes(story):
    story.sweep({"m/a": then(DET, PAD)})
    story.sweep({"m/a": then(DET), **story.stored(story.issue("Pad"), PAD)}, build(15))
    assert states(story)["Pad"] == "open"
    story.sweep({"m/a": DET, **story.stored(story.issue("Pad"), PASS)}, build(16))
    assert states(story) == {"Det": "open", "Pad": "closed"}


def test_a_hidden_defect_that_is_reworded_keeps_its_issue(story):
    old = diagnosed(throw("Resize: only nearest and linear modes"), "Resize", nodes=1)
    new = diagnosed(throw("cubic interpolation has no kernel here"), "Resize", nodes=1)
    story.sweep({"m/a": then(DET, old)})
    story.sweep({"m/a": then(DET, new), **story.stored(story.issue("Resize"), new)}, build(15))
    assert story.states == ["open", "open"]


def test_only_a_model_whose_rest_passed_makes_an_only_blocker_and_that_ranks_first(story):
    story.sweep({"m/a": lacks("Aaa"), "m/b": lacks("Aaa"), "m/c": then(lacks("Zzz"))})
    assert "2 models were not tested past this point" in story.issue("Aaa").body
    assert "only blocker" not in story.issue("Aaa").body
    ranking = story.dashboard.body.partition("### The worst first")[2]
    assert ranking.index("Zzz") < ranking.index("Aaa")


def test_the_way_forward_takes_the_fixes_that_unlock_the_most(story):
    story.sweep(
        {
            "one/a": then(DET, PAD, downloads=9_000_000),
            "two/b": then(PAD, downloads=1000),
            "three/c": then(PRODUCT, downloads=50),
            "four/d": then(lacks("Aaa"), lacks("Bbb"), downloads=10),
            "five/e": then(lacks("Ccc"), complete=False, downloads=99_000_000),
        }
    )
    section = story.dashboard.body.partition("### The shortest way forward")[2].partition("###")[0]
    assert "**These 3 fixes unlock 3 models and 9,001,050 downloads a month:**" in section
    assert "| `one/a`, `two/b` | 2 | 2 | 9,001,000 |" in section
    assert "five/e" not in section


def test_the_way_forward_names_three_models_and_counts_the_others(story):
    story.sweep({f"m/{letter}": then(DET) for letter in "abcde"})
    assert "| `m/a`, `m/b`, `m/c` and 2 more | 1 | 5 |" in story.dashboard.body


def test_an_issue_shows_the_workaround_of_its_most_used_model_until_that_stops_working(story):
    other = {"steps": ["convert the model"]}
    story.sweep({"one/a": then(DET, workaround=other, downloads=5), "two/b": then(DET, workaround=WORKS, downloads=9)})
    assert "`two/b` passes as a whole" in story.issue("Det").body
    assert "1. fix the input shapes" in story.issue("Det").body
    story.sweep({"one/a": then(DET, downloads=5), "two/b": then(DET, workaround={}, downloads=9)}, build(15))
    assert "`one/a` passes as a whole" in story.issue("Det").body


def test_our_comment_on_a_person_s_issue_has_the_workaround(story, github):
    story.sweep({"m/a": then(DET, workaround=WORKS)})
    theirs = github.file("My model fails", f"```\n{DET['text']}```", author="someone")
    story.sweep({"m/a": then(DET, workaround=WORKS)}, build(15))
    (comment,) = said(theirs)
    assert "1. fix the input shapes" in comment


def test_the_lists_outlast_a_lost_ledger(story):
    story.sweep({"m/a": then(DET, PAD)})
    story.lose_ledger()
    story.sweep({"m/a": then(PAD)}, build(15))
    assert states(story) == {"Det": "closed", "Pad": "open"}

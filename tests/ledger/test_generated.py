"""What the ledger keeps of generated models."""

import json
import re
from pathlib import Path

import pytest

from bot.ledger.sweeps import rules
from tests.rigs.story import PASS, build, diagnosed, fail, reduced, said, skip, throw, with_trigger, wrong

BROKEN = throw("Shapes do not match", "compile")


def proven(outcome, nodes=2):
    cut = reduced(outcome)
    return {**cut, "diagnosis": {**cut["diagnosis"], "evaluator_agrees": True, "nodes": nodes}}


def generated(**outcomes):
    return {f"fuzz/{name[1:]}": {**outcome, "source": f"fuzz:1@{name[1:]}"} for name, outcome in outcomes.items()}


def reproducer(story, outcome):
    (signature,) = [item for item in story.ledger.signatures.values() if item.issue == story.issues[0].number]
    return {f"reproducer/{signature.id}": {**outcome, "revision": signature.reproducer.digest, "digest": "cut"}}


def test_passes_and_unproven_failures_leave_nothing_and_change_no_rate(story):
    story.sweep({"real": PASS} | generated(s1=PASS, s2=skip("not-run"), s3=BROKEN, s4=reduced(wrong("Conv"))))
    assert list(story.ledger.models) == ["real"]
    assert len(story.ledger.cases) == 1
    assert story.ledger.signatures == {}
    assert "| 100.0% | 1 | 0 | 0 | 0 | models |" in story.dashboard.body


def test_a_signature_keeps_the_one_generated_model_with_the_smallest_reproducer(story):
    story.sweep(generated(s1=proven(BROKEN, nodes=3), s2=proven(BROKEN), s3=proven(BROKEN, nodes=4)))
    story.written()
    story.sweep(generated(s4=proven(BROKEN, nodes=1)))
    (issue,) = story.issues
    assert list(story.ledger.models) == ["fuzz/2"]
    assert issue.number not in story.written()
    assert "**Blocks 1 generated model**" in issue.body
    assert "fuzz:1@2" not in issue.body


def test_a_defect_that_a_real_model_shows_keeps_no_generated_one_and_ranks_above(story):
    story.sweep(generated(s1=proven(BROKEN, nodes=1), s2=proven(wrong("Conv"))) | {"real": reduced(BROKEN)})
    assert ["Conv" in issue.title for issue in story.issues] == [False, True]
    assert sorted(story.ledger.models) == ["fuzz/2", "real"]


def test_only_its_reproducer_closes_it_and_another_seed_reopens_it(story):
    story.sweep(generated(s1=proven(BROKEN)))
    (issue,) = story.issues
    story.sweep(generated(s1={**PASS, "digest": "from another generator"}), build(15))
    story.sweep(reproducer(story, BROKEN), build(15))
    assert issue.state == "open"
    story.sweep(reproducer(story, PASS), build(16))
    assert issue.state == "closed"
    assert issue.reason == "completed"
    assert "changed" not in said(issue)[-1]

    other = {**proven(BROKEN, nodes=5), "files": {"model.onnx": "another"}}
    story.sweep(generated(s9=other), build(17))
    assert issue.state == "open"
    assert story.signature(issue).reproducer.model == "fuzz/9"


def test_a_reproducer_that_gets_further_files_nothing_that_could_never_be_closed(story):
    story.sweep(generated(s1=proven(BROKEN)))
    story.sweep(reproducer(story, wrong("Conv")), build(15))
    assert [issue.state for issue in story.issues] == ["closed"]


@pytest.mark.parametrize("words", ["/retest", "/retest fuzz/1"])
def test_a_sweep_and_a_retest_run_the_reproducer_and_not_the_seed(story, ask, words):
    story.sweep(generated(s1=proven(BROKEN)))
    (issue,) = story.issues
    assert {job["model"]["source"].partition(":")[0] for job in ask(issue, words)["jobs"]} == {"reproducer"}
    assert story.command("select", "fuzz:2@50", "--out", "night.json") == 0
    names = [job["model"]["name"] for job in json.loads(Path("night.json").read_text())["jobs"]]
    assert names == [*reproducer(story, PASS), "fuzz/50", "fuzz/51"]


def by_pass(outcome, name, pattern):
    line = f"\nmigraphx-triage: pass at fault: {name}, in {pattern}\n"
    return proven({**outcome, "text": outcome["text"] + line}, nodes=len(pattern.split()))


def test_patterns_that_look_like_a_known_defect_of_a_pass_wait_for_its_fix(story):
    later = by_pass(wrong("MatMul"), "simplify_reshapes", "Reshape Relu Gemm")
    night = generated(
        s1=later,
        s2=by_pass(wrong("MatMul"), "simplify_reshapes", "Flatten MatMul"),
        s3=by_pass(wrong("Conv"), "simplify_reshapes", "Reshape Conv"),
        s4=by_pass(wrong("MatMul"), "simplify_algebra", "Flatten MatMul"),
        s5=by_pass(BROKEN, "simplify_reshapes", "ReduceMax Div"),
        s6=by_pass(BROKEN, "simplify_reshapes", "Slice Slice Add"),
    )
    story.sweep(night)
    assert sorted(story.ledger.models) == ["fuzz/2", "fuzz/3", "fuzz/4", "fuzz/5"]
    first = story.signature(story.issue("simplify_reshapes breaks Flatten"))
    story.sweep({f"reproducer/{first.id}": {**PASS, "revision": first.reproducer.digest}}, build(15))
    story.sweep(generated(s7=later), build(15))
    assert story.issue("Reshape → Relu → Gemm").state == "open"


CUBIC = with_trigger("Resize", "mode=cubic")


def on_two_gpus(story, first, second, minor):
    story.publish(story.results(first, build(minor)), story.results(second, build(minor, arch="gfx1100")))


@pytest.mark.parametrize("second_gpu", [generated(s1=CUBIC), generated(s2=CUBIC), {"real": PASS}])
def test_a_fix_on_one_gpu_leaves_it_open_while_its_reproducer_fails_on_another(story, second_gpu):
    on_two_gpus(story, generated(s1=CUBIC), second_gpu, 14)
    (issue,) = story.issues
    on_two_gpus(story, story.stored(issue, PASS), story.stored(issue, CUBIC), 15)
    assert issue.state == "open"
    assert re.search(r"gfx1100 .*fails", issue.body)
    on_two_gpus(story, story.stored(issue, PASS), story.stored(issue, PASS), 16)
    assert issue.state == "closed"


def test_a_second_seed_leaves_the_first_one_s_history_true(story):
    story.sweep(generated(s1=CUBIC))
    (issue,) = story.issues
    story.sweep(story.stored(issue, PASS), build(15))
    story.sweep(generated(s2=CUBIC), build(16))
    story.sweep(story.stored(issue, CUBIC), build(17))
    assert "**Blocks 1 generated model**" in issue.body
    assert issue.flags == ["migraphx-triage"]


def test_after_a_lost_ledger_its_seed_is_run_and_counts_only_as_the_same_model(story):
    story.configure({"retire-sweeps": 1})
    story.sweep(generated(s1=CUBIC))
    story.lose_ledger()
    for minor in (15, 16, 17):
        story.sweep({"real": PASS} | generated(s1=PASS | {"digest": "from another generator"}), build(minor))
    assert story.states == ["open"]
    assert story.command("select", "fuzz:1@50", "--out", "night.json") == 0
    assert "fuzz:1@1" in [job["model"]["source"] for job in json.loads(Path("night.json").read_text())["jobs"]]
    story.sweep(generated(s1=PASS), build(18))
    assert story.states == ["closed"]


@pytest.mark.parametrize("known", ["not planned", "on an older build"])
def test_only_an_open_issue_holds_back_what_looks_like_it(story, known):
    story.sweep({"real": PASS}, build(15))
    first = by_pass(wrong("Relu"), "simplify_reshapes", "Transpose Relu")
    story.sweep({"real": first}, build(14 if known == "on an older build" else 16))
    for issue in story.issues:
        story.github.close_issue(issue, "not_planned")
    story.sweep(generated(s1=by_pass(wrong("Concat"), "simplify_reshapes", "Transpose Concat")), build(17))
    assert story.issue("Concat").state == "open"


def test_the_list_of_cases_brings_a_runner_the_known_defects_and_then_their_fixed_reproducers(story):
    def selected():
        assert story.command("select", "fuzz:2", "--out", "night.json") == 0
        return json.loads(Path("night.json").read_text())

    story.sweep(generated(s1=CUBIC))
    (issue,) = story.issues
    assert [defect["trigger"] for defect in selected()["known_defects"]] == [["mode=cubic"]]
    assert "fixed" not in selected()
    story.sweep(story.stored(issue, PASS), build(15))
    assert "known_defects" not in selected()
    assert list(selected()["fixed"][story.signature(issue).id]) == ["model.onnx"]


def test_each_sweep_keeps_the_rules_of_all_its_shards(story):
    shards = {"1/2": ["find_a", "<b>"], "2/2": ["find_b"]}
    folders = [
        story.results(generated(s1=PASS | {"rules": names}), build(14), sweep="one", shard=shard)
        for shard, names in shards.items()
    ]
    story.publish(*folders)
    story.sweep({"real": PASS}, build(15))
    story.sweep(generated(s2=PASS | {"rules": ["find_b", "find_c"]}), build(16))
    history = [sweep[1:] for sweep in rules.history(story.ledger, until=story.github.now())]
    assert history == [
        (["find_a", "find_b"], ["find_a", "find_b"], []),
        (["find_b", "find_c"], ["find_c"], ["find_a"]),
    ]


def empty_in(operator, file):
    error = fail(f"migraphx_parse_onnx: Error: ./src/{file}.hpp:7: compute_shape: {operator} is refused", "parse")
    return diagnosed(error, operator, nodes=1, trigger=["an empty tensor"])


@pytest.mark.parametrize(
    ("known", "new", "is_filed"),
    [
        (with_trigger("Selu", "infinity"), with_trigger("Selu", "large values", "float16 input"), False),
        (with_trigger("Resize", "Expand before it"), with_trigger("Upsample", "Transpose before it"), False),
        (with_trigger("Unsqueeze", "a scalar"), with_trigger("Unsqueeze", "Min before it"), False),
        (empty_in("Clip", "broadcast"), empty_in("Gemm", "broadcast"), False),
        (empty_in("Clip", "broadcast"), with_trigger("Clip", "an empty tensor", how="crash"), False),
        (*(with_trigger(name, "an empty tensor", how="crash") for name in ("LpPool", "MaxPool")), False),
        (*(with_trigger(name, "an empty tensor") for name in ("Conv", "ReduceMin")), True),
        (empty_in("Clip", "broadcast"), empty_in("Pad", "pad"), True),
        (with_trigger("Cast", "infinity"), with_trigger("Cast", "bool output"), True),
        (with_trigger("MaxPool", "ceil_mode=1"), with_trigger("MaxPool"), True),
        (with_trigger("Selu", "infinity"), with_trigger("Trilu", "infinity"), True),
    ],
)
def test_another_form_of_an_operator_s_known_defect_waits_for_its_fix(story, known, new, is_filed):
    story.sweep(generated(s1=known))
    story.sweep(generated(s2=new))
    assert len(story.issues) == 1 + is_filed

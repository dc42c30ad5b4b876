import json
import re
from pathlib import Path

from tests.rigs.story import PASS, build, crash, lacks, skip

BROKEN = {**lacks("x"), "blame": "model"}


def changes(said):
    return {row["model"]: row["change"] for row in map(json.loads, said.splitlines())}


def test_diff_tells_what_changed_between_two_folders(story, triage):
    old = story.results({"a": PASS, "b": lacks("B"), "c": lacks("C"), "d": PASS, "e": lacks("E")})
    new = story.results({"a": lacks("A"), "b": PASS, "c": lacks("X"), "d": skip("gated"), "e": lacks("E")})
    said = triage("diff", old, new, code=1)
    assert re.findall(r"(?m)^(\S.*?)  +([a-e])  ", said) == [
        ("regressed", "a"),
        ("fixed", "b"),
        ("fails differently", "c"),
        ("not run", "d"),
    ]
    assert "No case differs" in triage("diff", old, old)
    assert story.github.requests == []
    assert not Path("state").exists()


def test_a_failure_that_is_not_the_compiler_s_is_listed_and_is_no_regression(story, triage):
    old = story.results({"broke": PASS, "left": BROKEN, "stays": BROKEN})
    new = story.results({"broke": BROKEN, "came": BROKEN, "stays": BROKEN})
    assert changes(triage("diff", "--json", old, new)) == {"broke": "not run", "left": "not run", "came": "new"}


def test_a_pass_counts_only_as_far_as_it_ran(story, triage):
    early = story.results({"a": {**PASS, "stage": "parse"}})
    whole = story.results({"a": crash("Relu")})
    assert re.search(r"(?m)^new +a .* pass, as far as parse", triage("diff", early, whole))
    assert changes(triage("diff", "--json", whole, early)) == {"a": "not run"}


def test_each_gpu_is_compared_with_itself(story, triage):
    def night(on_gfx942):
        return [("a", {**on_gfx942, "build": build()}), ("a", {**PASS, "build": build(arch="gfx1100")})]

    old, new = story.results(night(PASS)), story.results(night(crash("Conv")))
    assert re.search(r"(?m)^regressed +a +migraphx-gpu +fp32 +gfx942 ", triage("diff", old, new, code=1))
    assert json.loads(triage("diff", "--json", old, new, code=1))["arch"] == "gfx942"


def test_one_gpu_can_be_compared_with_another(story, triage):
    old, new = story.results({"a": PASS}), story.results({"a": crash("Conv")}, build(arch="gfx1100"))
    assert changes(triage("diff", "--json", old, new, code=1)) == {"a": "regressed"}


def test_in_a_folder_of_two_versions_the_newer_is_compared(story, triage):
    release = ("a", {**PASS, "build": build(13)})
    old, new = story.results([("a", PASS), release]), story.results([("a", crash("Conv")), release])
    assert changes(triage("diff", "--json", old, new, code=1)) == {"a": "regressed"}

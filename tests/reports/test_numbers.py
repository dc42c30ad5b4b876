"""One set of numbers: the page, the dashboard, the status and the command's last lines agree."""

import json
import re
import tempfile
from collections import Counter
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.rigs.story import PASS, build, crash, fail, lacks, skip, write_results

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
OUTCOMES = {
    "pass": PASS,
    "Foo": lacks("Foo"),
    "Bar": lacks("Bar"),
    "skip": skip("gated"),
    "outage": {**fail("The Hub does not answer", "fetch"), "blame": "infrastructure"},
}
MODELS = ["org/a/model.onnx", "org/b/model.onnx", "org/c/model.onnx", "onnx-ops/test_x", "onnx-ops/test_y"]
ARCHS = ["gfx942", "gfx1100"]


class Run(NamedTuple):
    hours_later: int
    archs: set
    outcomes: dict
    kind: str


class Numbers(NamedTuple):
    rates: dict  # by GPU and subject
    regressed: int
    fixed: int
    standing: int


SOME_OUTCOMES = st.sampled_from(["pass", "pass", *OUTCOMES])
RUNS = st.builds(
    Run,
    st.sampled_from([1, 4, 12, 24]),
    st.sets(st.sampled_from(ARCHS), min_size=1),
    st.dictionaries(st.sampled_from(MODELS), SOME_OUTCOMES, min_size=1)
    | st.fixed_dictionaries(dict.fromkeys(MODELS, SOME_OUTCOMES)),
    st.sampled_from(["sweep", "sweep", "sweep", "retest", "killed"]),
)


def number(pattern, text):
    found = re.search(pattern, text)
    return int(found[1]) if found else 0


def rates(pattern, text):
    found = re.finditer(pattern, text)
    return {(row["arch"], row["subject"]): float(row["rate"]) for row in found}


def on_page(path):
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])
    shown = {(row["lane"].split()[1], row["subject"]): row["rate"] for row in data["rates"] if row["rate"] is not None}
    lists = (data["changes"]["regressed"], data["changes"]["fixed"], data["standing"])
    return Numbers(shown, *(sum(len(line["columns"]) for line in lines) for lines in lists))


def on_dashboard(text):
    return Numbers(
        rates(r"\| (?P<arch>gfx\d+) \|.* (?P<rate>[\d.]+)% \|.* \| (?P<subject>[a-z ]+) \|\n", text),
        *(number(rf"- {words} \((\d+)\)", text) for words in ("Regressed", "Fixed", "Standing regressions")),
    )


def in_status(text):
    shown = rates(r"(?P<arch>gfx\d+) \| fp32 \| (?P<subject>[a-z ]+) \|.* \| (?P<rate>[\d.]+)% \(", text)
    return Numbers(shown, *changes_in(text), number(r"Standing regressions: (\d+)", text))


def in_last_lines(text):
    shown = rates(r"(?P<arch>gfx\d+) +fp32 +(?P<rate>[\d.]+)%[\d ]+(?P<subject>[a-z ]+)\n", text)
    return Numbers(shown, *changes_in(text), number(r"Regressions: (\d+)", text))


def changes_in(text):
    return number(r"(\d+) cases? regressed", text), number(r"and (\d+) fixed", text)


class Truth:
    """The numbers as docs/reports.md defines them, worked out from all that was ever run."""

    def __init__(self):
        self.verdicts = []  # as (hour, GPU, model, whether it passed)
        self.sweeps = {}  # the hours of each GPU's

    def add(self, hour, run):
        for arch in run.archs:
            if run.kind != "retest":
                self.sweeps.setdefault(arch, []).append(hour)
            judged = {model: name for model, name in run.outcomes.items() if name not in ("skip", "outage")}
            self.verdicts += [(hour, arch, model, name == "pass") for model, name in judged.items()]

    def before(self, end):
        return {(arch, model): passed for hour, arch, model, passed in self.verdicts if hour < end}

    def start_of_night(self, arch):
        hours = self.sweeps.get(arch, [])
        if not hours or max(map(max, self.sweeps.values())) - hours[-1] >= 20:
            return 0
        recent = [hour for hour in hours if hours[-1] - hour < 10]
        return recent[0] if recent != hours else hours[-1]

    def numbers(self):
        passes = Counter()
        judged = Counter()
        changes = Counter()
        standing = 0
        for (arch, model), passed in self.before(float("inf")).items():
            if arch in self.sweeps:
                key = arch, "operator tests" if model.startswith("onnx-ops") else "models"
                passes[key] += passed
                judged[key] += 1
            changes[self.before(self.start_of_night(arch)).get((arch, model)), passed] += 1
            standing += not passed and any(item[1:] == (arch, model, True) for item in self.verdicts)
        shares = {key: round(100 * passes[key] / count, 1) for key, count in judged.items()}
        return Numbers(shares, changes[True, False], changes[False, True], standing)


def publish_and_check(triage, folder, runs):
    truth = Truth()
    hour = 0
    where = ("--issues-dir", folder / "issues")
    for index, run in enumerate([runs[0]._replace(kind="sweep"), *runs[1:]]):
        hour += run.hours_later
        truth.add(hour, run)
        outcomes = [
            (model, OUTCOMES[name] | {"build": build(14 + index, arch=arch)})
            for arch in sorted(run.archs)
            for model, name in run.outcomes.items()
        ]
        about = {"retest": run.kind == "retest", "state": "running" if run.kind == "killed" else "done"}
        results = write_results(folder / f"run-{index}", outcomes, START + timedelta(hours=hour), run=about)
        printed = triage("publish", results, *where, "--report", folder / "report.html")
        dashboard = Path(re.search("Dashboard: (.*)", printed)[1]).read_text()
        expected = truth.numbers()
        assert in_last_lines(printed) == expected
        assert on_dashboard(dashboard) == expected
        assert on_page(folder / "report.html") == expected
        assert in_status(triage("report", "--since", "7d", *where)) == expected
    triage("report", results, *where, "--out", folder / "again.html")
    assert on_page(folder / "again.html") == expected


@pytest.mark.parametrize("examples", [6, pytest.param(60, marks=pytest.mark.slow)])
def test_the_four_surfaces_agree_with_each_other_and_with_what_was_run(triage, examples):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(st.lists(RUNS, min_size=4, max_size=8))
    def check(runs):
        with tempfile.TemporaryDirectory() as folder:
            publish_and_check(triage, Path(folder), runs)

    check()


def sweep_at(story, hour, outcomes, *flags):
    story.publish(story.results(outcomes, build(14 + hour), START + timedelta(hours=hour)), *flags)


def test_a_small_run_leaves_the_rate_and_the_trend_as_they_were(story):
    whole = dict.fromkeys("abcde", PASS) | dict.fromkeys("fgh", lacks("Foo"))
    sweep_at(story, 0, whole)
    sweep_at(story, 24, dict.fromkeys("fgh", lacks("Foo")) | {"onnx-ops/test_x": PASS})
    assert "| 62.5% | 5 | 3 | 0 | 0 | models |" in story.dashboard.body
    sweep_at(story, 48, whole, "--report", "report.html")
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', Path("report.html").read_text())[1])
    assert [rate for _, rate in data["trend"][0]["points"]] == [62.5] * 3


def test_so_does_one_that_stops_early_and_its_own_row_is_over_every_case(story):
    sweep_at(story, 0, {"a": PASS, "b": PASS, "c": lacks("Foo"), "d": crash("Conv")})
    sweep_at(story, 24, {"c": lacks("Foo"), "new": {**PASS, "stage": "compile"}})
    assert "| 50.0% | 2 | 2 | 0 | 0 |" in story.dashboard.body
    assert "| 80.0%, only as far as compile | 4 | 1 | 0 | 0 |" in story.dashboard.body


@pytest.mark.parametrize(("hour", "minor"), [(24, 15), (96, 13)])
def test_a_late_sweep_or_one_of_an_older_build_leaves_the_night_as_it_was(story, hour, minor):
    sweep_at(story, 0, {"a": PASS, "b": lacks("Old")})
    sweep_at(story, 48, {"a": lacks("New"), "b": PASS})
    other = story.results({"a": PASS, "b": lacks("Old")}, build(minor), START + timedelta(hours=hour))
    story.publish(other, "--report", "report.html")
    assert on_page(Path("report.html"))[1:] == on_dashboard(story.dashboard.body)[1:] == (1, 1, 1)


def test_an_excluded_or_retired_case_leaves_the_rate(story):
    sweep_at(story, 0, {"a": PASS, "b": PASS, "dropped": PASS, "lost": lacks("Foo")})
    story.configure({"retire-sweeps": 1}, exclude=["dropped"])
    sweep_at(story, 24, {"a": PASS})
    assert "| 100.0% | 2 | 0 | 0 | 0 |" in story.dashboard.body


def test_a_fix_of_a_model_that_changed_while_it_failed_is_a_fix(story):
    for hour, outcome in ((0, lacks("Foo")), (24, lacks("Foo", digest="second")), (48, {**PASS, "digest": "second"})):
        sweep_at(story, hour, {"a": outcome})
    assert "- Fixed (1)" in story.dashboard.body


def test_regressions_come_first_by_defect_however_many_fixes_there_are(story):
    mended = [f"a{index}" for index in range(40)]
    broken = {f"z{index:02}": lacks("Many" if index else "One") for index in range(28)}
    sweep_at(story, 0, dict.fromkeys(mended, lacks("Old")) | dict.fromkeys(broken, PASS))
    sweep_at(story, 24, dict.fromkeys(mended, PASS) | broken)
    lines = story.dashboard.body.partition("UTC:\n\n")[2].replace(" migraphx-gpu fp32 gfx942", "").splitlines()
    many, one = (story.issue(name).number for name in ("Many", "One"))
    assert lines[:4] == [
        "- Regressed (28): `z01`, `z02`, `z03`, `z04`, `z05` and 23 more",
        f"  - #{many} `Unknown operator: Many`, in 27 cases: `z01`, `z02`, `z03`, `z04`, `z05` and 22 more",
        f"  - #{one} `Unknown operator: One`, in 1 case: `z00`",
        "- Fixed (40): `a0`, `a1`, `a10`, `a11`, `a12` and 35 more",
    ]


def test_a_list_of_cases_says_what_it_adds_to_the_named_sources(story, capsys):
    Path("named.onnx").write_bytes(b"model")
    story.sweep({"org/a/model.onnx": lacks("Foo", source="models/a.onnx")})
    assert story.command("select", "named.onnx", "--out", "cases.json") == 0
    assert "Adding 1 model that the sources do not name" in capsys.readouterr().out

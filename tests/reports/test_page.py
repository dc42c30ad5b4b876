"""The HTML report, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import base64
import os
import shutil
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from bot.cli.main import main
from tests.rigs import tools
from tests.rigs.story import PASS, build, crash, fail, lacks, reduced, skip, then

HOSTILE = "</script><img src=x onerror=\"document.title='taken'\"><!--"
TOO_WIDE = """return [...document.querySelectorAll("main *")]
    .filter((node) => node.getBoundingClientRect().right > 390).map((node) => node.tagName)"""
BROKEN_WORDS = """
const broken = [];
const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
while (texts.nextNode()) {
  for (const word of texts.currentNode.data.matchAll(/[A-Za-z0-9]+/g)) {
    const range = new Range();
    range.setStart(texts.currentNode, word.index);
    range.setEnd(texts.currentNode, word.index + word[0].length);
    if (range.getClientRects().length > 1) broken.push(word[0]);
  }
}
return broken"""


def with_reproducer(outcome):
    text = """<
   ir_version: 8
>
reproducer (float[2] x) => (float[2] y) {
   a = Pad <mode: string = "a (b) = c"> (x, "", pads)
   y = Conv (a, w)
}"""
    cause = {"trigger": ["mode=reflect"], "pass_at_fault": "eliminate_pad", "workaround": {"MIGRAPHX_X": "1"}}
    cut = reduced(outcome)
    return {**cut, "diagnosis": {**cut["diagnosis"], "text": text, "cause": cause}}


FIRST = {"m/a": PASS, "m/b": lacks("Old"), "m/c": lacks("Old"), "m/d": lacks("Stays"), "onnx-ops/test_t": PASS}
SECOND = FIRST | {"m/a": with_reproducer(lacks("New")), "m/b": PASS, "m/c": PASS, "fuzz/1": PASS}


@pytest.mark.slow
def test_it_opens_with_what_changed_and_its_rates_are_the_dashboard_s(page, story):
    on_cpu = ("m/a", {**PASS, "backend": "ort-cpu", "build": {"name": "ONNX Runtime", "version": "1.32"}})
    page.publish(FIRST, [*SECOND.items(), on_cpu])
    assert page.texts("#headline b") == ["1", "2", "1", "1"]
    assert page.texts(".change li a:first-child") == [
        "m/a",
        "m/b",
        "m/c",
        "Unknown operator: New",
        "Unknown operator: Old",
    ]
    assert page.texts("#rates tbody tr") == [
        "migraphx-gpu gfx942 fp32 models 50.0% +25.0 2 2 0 0",
        "migraphx-gpu gfx942 fp32 operator tests 100.0% 0.0 1 0 0 0",
        "ort-cpu fp32 models 100.0% – 1 0 0 0",
        "migraphx-gpu gfx942 fp32 generated models – – 1 0 0 0",
    ]
    assert "| 50.0% | 2 | 2 | 0 | 0 | models |" in story.dashboard.body


def test_a_defect_opens_to_its_cause_its_reproducer_its_issue_and_its_models(page, story):
    page.publish(FIRST, SECOND, SECOND | {"m/a": lacks("New")})  # the last night cuts no reproducer of its own
    page.browser.find_element(By.LINK_TEXT, "Unknown operator: New").click()
    (detail,) = page.texts("dialog")
    for words in (
        "mode=reflect",
        "eliminate_pad",
        "MIGRAPHX_X=1",
        "Foo()",
        "y = Conv (a, w)",
        "migraphx-driver compile",
    ):
        assert words in detail
    assert page.texts(".graph text") == ["x", "pads", "Pad", "w", "Conv", "y"]
    assert page.find("dd a").get_attribute("href").endswith(f"/issues/{story.issue('New').number}")
    assert page.find("a[download='model.onnx']").get_attribute("href").endswith(base64.b64encode(b"onnx").decode())
    assert page.texts("#blocked li") == ["m/a: migraphx-gpu fp32 gfx942"]
    page.browser.save_screenshot("defect.png")
    page.find(".copyable button").click()
    page.wait_for(".copyable button", ["Copied", "Copy", "Copy"])


def test_a_defect_lists_as_many_models_as_it_is_said_to_block(page, story):
    page.publish({name: lacks("Foo") for name in "abcd"}, {"a": lacks("Foo")})
    page.find("#signatures tbody a").click()
    assert "Blocks 4 models" in story.issue("Foo").body
    assert "4 models" in page.texts("dd")
    assert len(page.texts("#blocked li")) == 4


@pytest.mark.slow
def test_a_link_a_reload_and_back_keep_the_filters_and_the_open_failure(page):
    page.publish(FIRST)
    names = "#models tbody td:first-child"
    Select(page.find("#status")).select_by_visible_text("fail")
    page.press(Keys.TAB * 6, "/", "stays")
    page.find("#models tbody a").click()
    for again in (page.browser.refresh, partial(page.open, "#" + page.browser.current_url.partition("#")[2])):
        again()
        assert page.texts("#detail-title") == ["m/d"]
        assert page.texts(names) == ["m/d"]
        assert [page.find(name).get_attribute("value") for name in ("#search", "#status")] == ["stays", "fail"]

    page.open()
    Select(page.find("#status")).select_by_visible_text("fail")
    page.find("#search").send_keys("stays")
    page.find("#models tbody a").click()
    page.browser.back()
    page.wait_for("dialog", [""])
    page.browser.back()
    page.wait_for(names, ["m/b", "m/c", "m/d"])
    assert [page.find(name).get_attribute("value") for name in ("#search", "#status")] == ["", "fail"]


@pytest.mark.parametrize(("run", "words"), [({"state": "running"}, "was killed"), ({"shard": "1/2"}, "2/2 is missing")])
def test_a_sweep_that_is_not_whole_says_so_and_makes_no_point(page, run, words):
    page.publish({"a": PASS, "b": lacks("Foo")})
    page.publish({"a": PASS}, **run)
    assert words in page.find("#trouble").text
    assert len(page.texts("#history circle")) == 1
    assert page.texts("#rates td[data-label=Change]") == ["–"]


def test_an_earlier_night_s_report_shows_that_night(page, story):
    page.publish(FIRST, SECOND, dict.fromkeys(FIRST, PASS))
    assert story.command("report", page.nights[0], "--out", "report.html") == 0
    page.open()
    assert page.texts("#signatures tbody tr") == [
        "Unknown operator: Oldnew – 2 – – #1",
        "Unknown operator: Staysnew – 1 – – #2",
    ]
    assert page.texts("#legend li b:last-child") == ["25.0%", "100.0%"]
    assert story.command("report", page.nights[1], "--out", "report.html") == 0
    page.open()
    assert page.texts("#headline b") == ["1", "2", "1", "1"]


def test_a_folder_of_nights_shows_the_latest_and_without_a_ledger_says_what_it_lacks(page, capsys):
    page.publish(FIRST, SECOND)
    for name, night in zip("zy", page.nights, strict=True):
        shutil.copytree(night, f"nights/{name}")
    assert main(["report", "nights", "--out", "report.html"]) == 0
    page.open()
    assert page.texts("#headline b") == ["1", "2", "1", "1"]
    assert len(page.texts("#history circle")) == 4
    assert "models 50.0% +25.0 2 2 0 0" in page.find("#rates").text
    assert "lacks issue numbers" in page.find("#notices").text
    assert "lacks issue" in capsys.readouterr().err


def test_a_second_sweep_in_one_night_hides_no_change_and_an_older_lane_is_dated(page, story):
    def swept(night, day, hour, **built):
        return story.results(night, build(14 + day + hour, **built), datetime(2026, 3, day, hour, tzinfo=timezone.utc))

    for place, folder in {
        "1/a": swept(FIRST, 1, 2),
        "1/b": swept(FIRST, 1, 2, arch="gfx1100"),
        "3/a": swept(SECOND, 3, 2),
        "3/b": swept(SECOND, 3, 6),
    }.items():
        shutil.copytree(folder, f"nights/{place}")
    assert main(["report", "nights", "--out", "report.html"]) == 0
    page.open()
    assert page.texts("#since, #headline b") == ["Since the sweep of 2026-03-01 02:00 UTC", "1", "2", "1", "0"]
    assert page.texts("#rates td[data-label=Change]")[:4] == ["–", "–", "+25.0", "0.0"]
    assert "migraphx-gpu gfx1100 fp32 was last swept on 2026-03-01" in page.find("#notices").text


def test_a_defect_that_is_back_is_at_the_top_and_skips_move_no_rate_and_new_models_say_so(page):
    skipped = dict.fromkeys(("m/b", "m/c"), skip("gated"))
    page.publish(FIRST, FIRST | {"m/d": PASS}, FIRST | skipped)
    assert "Reopened: 1\nUnknown operator: Stays #2" in page.texts(".change")
    assert page.texts("#rates td[data-label=Change]")[0] == "-25.0"
    page.publish({"m/e": PASS})
    assert page.texts("#rates td[data-label=Change]")[0] == "+15.0, but of 5 cases, not 4"


def test_search_finds_what_people_paste_even_in_the_middle_of_a_long_log(page):
    error = "migraphx_parse_onnx: Error: ./src/onnx/parse_resize.cpp:213: parse: PARSE_RESIZE: bad scale {1, 77, 3}"
    noise = "a line of no use\n" * 500
    test = {**PASS, "source": "onnx-ops:test_add"}
    page.publish({"org/net/model.onnx": fail(f"{noise}{error}\n{noise}"), "onnx-ops/test_add": test, "b": lacks("Foo")})
    for pasted in ("bad scale {1, 77, 3}", "parse_resize.cpp:213", "hf:org/net", error):
        assert page.search(pasted) == ["org/net/model.onnx"]
        assert len(page.texts("#signatures tbody tr")) == 1
    assert page.search("onnx-ops:add") == ["onnx-ops/test_add"]


def test_tables_sort_both_ways_and_keep_the_focus(page):
    page.publish(
        {
            "a": {**PASS, "error": 1e-7},
            "b": {**PASS, "error": 1e-3},
            "c": lacks("Zed"),
            "d": lacks("Zed"),
            "e": lacks("Abe"),
        }
    )
    page.find("#models th:last-child button").click()
    assert page.texts("#models tbody td:first-child") == list("cdeba")
    page.press(Keys.ENTER)
    assert page.texts("#models tbody td:first-child") == list("abcde")
    page.find("#signatures th button").click()
    assert page.texts("#signatures tbody td:first-child a") == ["Unknown operator: Abe", "Unknown operator: Zed"]


def test_the_keyboard_reaches_the_chart_s_values_and_equal_lines_can_be_told_apart(page):
    def night(outcome):
        return [
            (name, {**item, "precision": precision})
            for name, item in (("a", PASS), ("b", outcome))
            for precision in ("fp32", "fp16")
        ]

    page.publish(night(lacks("Foo")), night(PASS))
    lines = page.browser.find_elements(By.CSS_SELECTOR, "#history polyline")
    assert len({line.get_attribute("points") for line in lines}) == 1
    assert [line.get_dom_attribute("stroke-dasharray") for line in lines] == ["", "5 5"]
    dots = page.browser.find_elements(By.CSS_SELECTOR, "#history circle")
    assert [dot.get_dom_attribute("r") for dot in dots] == ["4.5", "4.5", "3", "3"]
    assert page.texts("#legend li b:last-child") == ["100.0%"] * 2
    page.find("#history").send_keys(Keys.ARROW_LEFT)
    assert page.texts("#legend li b:last-child") == ["50.0%"] * 2


def test_every_point_of_the_chart_stands_at_its_value(page):
    passing = {"fp32": (15, 14, 14), "fp16": (15, 14, 14), "bf16": (15, 14, 13), "int8": (0, 25, 14)}
    page.publish(
        *(
            [
                (f"net-{index}", {**(PASS if index < counts[night] else lacks("Foo")), "precision": precision})
                for precision, counts in passing.items()
                for index in range(25)
            ]
            for night in range(3)
        )
    )

    def values(selector, name):
        return [found.get_dom_attribute(name) for found in page.browser.find_elements(By.CSS_SELECTOR, selector)]

    zero, *_, hundred = map(float, values("#history .grid", "y1"))

    def rates(heights):
        return [round(100 * (zero - float(height)) / (zero - hundred), 6) for height in heights]

    expected = [[4 * count for count in passing[precision]] for precision in sorted(passing)]
    lines = [[point.split(",")[1] for point in line.split()] for line in values("#history polyline", "points")]
    assert list(map(rates, lines)) == expected
    assert rates(values("#history circle", "cy")) == [rate for line in expected for rate in line]
    page.browser.save_screenshot("chart.png")


def test_a_model_is_one_line_a_fix_names_its_failure_and_older_regressions_are_listed(page):
    def night(wide, **others):
        modes = [
            {"precision": name, "dynamic": it} for name in ("fp32", "fp16", "bf16", "int8") for it in (False, True)
        ]
        return [*(("wide", wide | mode) for mode in modes), *others.items()]

    page.publish(
        night(PASS, early=PASS, mended=lacks("Old")),
        night(PASS, early=lacks("Early"), mended=lacks("Old")),
        night(lacks("New"), early=lacks("Early"), mended=PASS),
    )
    assert page.texts(".change")[:2] == [
        "Regressed: 8, in 1 model\nwide 8 columns: Unknown operator: New #4",
        "Fixed: 1\nmended migraphx-gpu fp32 gfx942: it failed with Unknown operator: Old #1",
    ]
    assert page.find("#standing h3").text == "Used to pass, and still fail: 9, in 2 models"
    assert page.texts("#standing li > a") == ["wide", "early"]
    page.browser.save_screenshot("changes.png")
    page.browser.find_element(By.LINK_TEXT, "mended").click()
    assert "It failed with" in page.texts("dt")


def test_a_sweep_that_stopped_early_is_marked_and_a_backend_that_is_left_out_is_named(page):
    on_cpu = ("a", {**PASS, "backend": "ort-cpu", "build": {"name": "ONNX Runtime", "version": "1.32"}})
    page.publish([("a", PASS), ("b", crash("Conv")), on_cpu], {name: {**PASS, "stage": "parse"} for name in "ab"})
    assert page.texts("#rates tbody tr") == [
        "migraphx-gpu gfx942 fp32 models 50.0% – 1 1 0 0",
        "migraphx-gpu gfx942 fp32 models, only as far as parse 100.0% – 2 0 0 0",
        "ort-cpu fp32 models 100.0% – 1 0 0 0",
    ]
    assert "leaves out the results of ort-cpu fp32" in page.find("#notices").text


def commands_of_defects(page):
    commands = {}
    for title in page.texts(".change li > a:first-child"):
        page.open()
        page.browser.find_element(By.LINK_TEXT, title).click()
        commands[title] = [text for text in page.texts(".copyable pre") if "migraphx-" in text]
    return commands


def test_every_defect_has_a_command_and_none_holds_the_publisher_s_paths(page, story):
    placed = {"environment": {"MIOPEN_USER_DB_PATH": str(story.folder), "MIGRAPHX_ENABLE_X": "1"}}
    page.publish({"m/a": lacks("Closed")}, {"m/a": PASS, "m/b": lacks("Bare", **placed), "m/c": reduced(lacks("Cut"))})
    commands = commands_of_defects(page)
    assert commands["Unknown operator: Closed"][0].startswith("migraphx-triage repro")
    assert commands["Unknown operator: Bare"][0].startswith("env MIGRAPHX_ENABLE_X=1 migraphx-triage repro")
    assert str(story.folder) not in Path("report.html").read_text()

    for name in ("model.onnx", "input_0.pb"):  # as a browser saves them
        Path(name).touch()
    *laying_out, last = commands["Unknown operator: Cut"][0].replace("\\\n", "").splitlines()
    tools.succeeds("sh", "-ec", "\n".join(laying_out))
    (model,) = [Path(word) for word in last.split() if word.endswith("model.onnx")]
    assert model.is_file()
    assert (model.parent / "test_data_set_0/input_0.pb").is_file()


def test_the_page_of_a_run_on_github_links_there_and_its_commands_fetch_from_there(page, story, triage):
    results = story.results({"m/a": reduced(lacks("Cut"))})
    triage("publish", results, "--repo", story.github.repo, "--report", "report.html")
    page.open()
    home = f"{os.environ['GITHUB_SERVER_URL']}/{story.github.repo}"
    page.find("#signatures tbody a").click()
    (signature,) = story.clone().signatures
    assert page.find("dd a").get_attribute("href") == f"{home}/issues/{story.issue('Cut').number}"
    link = page.browser.find_element(By.LINK_TEXT, "See it in the repository.")
    assert link.get_attribute("href") == f"{home}/tree/triage-state/reproducers/{signature}"
    *fetch, run = commands_of_defects(page)["Unknown operator: Cut"][0].replace("\\\n", "").splitlines()
    tools.succeeds("sh", "-ec", "\n".join(fetch))
    (model,) = [Path(word) for word in run.split() if word.endswith("model.onnx")]
    assert model.read_text() == "onnx"


def test_at_390_pixels_a_name_and_its_verdicts_fit_and_no_word_is_broken(page):
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2/onnx/model_quantized.onnx"
    page.publish(
        [(name, {**lacks("DynamicQuantizeLSTM"), "precision": precision}) for precision in ("fp32", "fp16", "bf16")]
    )
    metrics = {"width": 390, "height": 1800, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        page.open()
        page.browser.save_screenshot("narrow.png")
        assert page.browser.execute_script(TOO_WIDE) == []
        assert page.browser.execute_script(BROKEN_WORDS) == []
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_failure_opens_by_keyboard_and_hostile_names_stay_text(page):
    inputs = [{"name": HOSTILE, "type": "int64", "shape": [2, 16]}]
    page.publish({HOSTILE: lacks("Foo", inputs=inputs), "good": PASS, "gated": skip("gated")})
    page.press("/", "onerror")
    assert page.texts("#models tbody td:first-child") == [HOSTILE]
    opener = page.find("#models tbody a")
    opener.send_keys(Keys.ENTER)
    (detail,) = page.texts("dialog")
    for words in ("Unknown operator: Foo", "[2, 16]", "migraphx-triage repro", HOSTILE):
        assert words in detail
    page.press(Keys.ESCAPE)
    assert page.texts("dialog") == [""]
    assert page.texts("img") == []
    assert page.browser.title[:8] == "MIGraphX"
    assert page.browser.switch_to.active_element == opener


@pytest.mark.slow
def test_ten_thousand_rows_are_paged_and_filtered_in_light_and_dark(page):
    cases = [
        (f"acme/net-{index}", {**(lacks(f"Op{index % 7}") if index % 5 == 0 else PASS), "precision": precision})
        for index in range(10_000)
        for precision in ("fp32", "fp16")
    ]
    page.publish(cases)
    assert len(page.texts("#models tbody tr")) == 50
    assert len(page.texts("#models th")) == 3
    assert page.texts("#count") == ["1–50 of 10,000 models"]
    page.open("#status=fail&page=39")
    page.find("#next").send_keys(Keys.ENTER, Keys.ENTER)
    assert page.texts("#count") == ["1,951–2,000 of 2,000 models"]
    assert page.focused == page.find("#next")
    colours = set()
    for name in ("one", "other"):
        page.find("#theme").click()
        colours.add(page.find("body").value_of_css_property("color"))
        page.browser.save_screenshot(f"{name}.png")
    assert len(colours) == 2


@pytest.mark.slow
def test_a_case_has_its_checklist_and_the_page_has_the_way_forward(page):
    works = {"steps": [HOSTILE], "limits": ["the shapes x[1]"]}
    page.publish({"m/a": then(lacks("Det"), lacks("Mish"), workaround=works, downloads=900), "n/b": lacks("Mish")})
    assert page.find("#forward-headline").text == "These 2 fixes unlock 1 model and 900 downloads a month."
    assert page.search("Mish") == ["m/a", "n/b"]
    page.open("#" + urlencode({"model": "m/a", "on": page.texts("#models th")[1]}))
    assert [text.split(" #")[0] for text in page.texts("#checklist li")] == [
        "Unknown operator: Det",
        "Unknown operator: Mish",
    ]
    assert "The rest of the model was run, and passed." in page.find("#detail-body").text
    assert HOSTILE in page.find("#detail-body").text


@pytest.mark.slow
def test_the_rules_that_generated_models_reached_are_shown_night_by_night(page):
    page.publish(FIRST)
    assert not page.find("#rules").is_displayed()
    page.publish({"fuzz/1": PASS | {"rules": ["find_a", "find_b"]}}, {"fuzz/2": PASS | {"rules": ["find_b", "find_c"]}})
    assert page.texts("#rules tbody tr:first-child td") == ["2026-03-03 00:00 UTC", "2", "1", "1"]
    assert page.texts("#rules tbody tr:last-child td") == ["2026-03-02 00:00 UTC", "2", "2", "0"]
    page.find("#rules td:last-child summary").click()
    assert page.texts("#rules details[open] p") == ["find_a"]

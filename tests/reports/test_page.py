"""The HTML report, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.rigs import tools
from tests.rigs.story import PASS, build, lacks, skip

HOSTILE = "</script><img src=x onerror=\"document.title='taken'\"><!--"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = tools.system("chromium", "google-chrome", "chromium-browser")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    for flag in ("--headless=new", "--window-size=1280,1500", "--disable-dev-shm-usage", offline):
        options.add_argument(flag)
    if os.geteuid() == 0:  # Chromium does not start its sandbox as root
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(tools.system("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, story):
    """Publishes the sweeps, opens the last one's report, and gives a function from a selector to its texts."""

    def show(*nights):
        for minor, night in enumerate(nights, 14):
            story.publish(story.results(night, build(minor)), "--report", "report.html")
        browser.get(Path("report.html").absolute().as_uri())
        return lambda selector: [found.text for found in browser.find_elements(By.CSS_SELECTOR, selector)]

    yield show
    assert browser.get_log("browser") == []


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def test_a_failure_opens_by_keyboard_and_hostile_names_stay_text(browser, page):
    inputs = [{"name": HOSTILE, "type": "int64", "shape": [2, 16]}]
    night = {HOSTILE: lacks("Foo", inputs=inputs), "good": PASS, "gated": skip("gated")}
    texts = page({**night, "good": lacks("Bar")}, night)
    assert texts("#totals b") == ["50.0%", "1", "1", "1", "1"]
    assert len(texts("#history circle")) == 2
    press(browser, "/", "onerror")
    assert texts("#models tbody td:first-child") == [HOSTILE]
    press(browser, Keys.TAB * 6, Keys.ENTER)
    (detail,) = texts("dialog")
    for words in ("Unknown operator: Foo", "[2, 16]", "migraphx-triage repro", HOSTILE):
        assert words in detail
    browser.save_screenshot("detail.png")
    press(browser, Keys.ESCAPE)
    assert (texts("dialog"), texts("img"), browser.title.startswith("MIGraphX")) == ([""], [], True)


def test_ten_thousand_rows_are_paged_and_filtered_in_light_and_dark(browser, page):
    cases = [
        (f"acme/net-{index}", {**(lacks(f"Op{index % 7}") if index % 5 == 0 else PASS), "precision": precision})
        for index in range(10_000)
        for precision in ("fp32", "fp16")
    ]
    texts = page(cases)
    assert (len(texts("#models tbody tr")), len(texts("#models th"))) == (50, 3)
    assert texts("#count")[0].endswith("of 10,000 models")
    Select(browser.find_element(By.ID, "status")).select_by_visible_text("fail")
    assert texts("#count")[0].endswith("of 2,000 models")
    browser.find_element(By.CSS_SELECTOR, "#signatures button").click()
    assert texts("#count")[0].endswith("of 286 models")
    colours = set()
    for name in ("one", "other"):
        browser.find_element(By.ID, "theme").click()
        colours.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("color"))
        browser.save_screenshot(f"{name}.png")
    assert len(colours) == 2

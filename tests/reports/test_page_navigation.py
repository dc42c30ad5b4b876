"""Finding one's way in the HTML report: links, paging, Back and the keyboard."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from tests.rigs.story import PASS, lacks

NAMES = [f"net-{index:03}" for index in range(120)]


@pytest.fixture
def long_page(page):
    page.browser.set_window_size(1280, 700)
    page.publish(dict.fromkeys(NAMES, lacks("Foo")) | {"fine": {**PASS, "error": 1.5e-7}})
    return page


def is_at_the_top(page, selector):
    return 0 <= page.box(selector)["top"] < 100


def test_a_link_to_a_filtered_view_opens_on_its_rows_and_one_to_what_is_absent_says_so(long_page):
    page = long_page
    assert not is_at_the_top(page, "#cases")
    page.open("#status=fail")
    assert is_at_the_top(page, "#cases")
    assert page.texts("#filtered") == ["Only fail. Show all models"]
    for address in ("#defect=0123456789ab", "#model=nobody&on=x"):
        page.open(address)
        assert "is not in this file" in page.find("dialog").text


def test_paging_returns_to_the_top_and_the_focus_follows_each_jump(long_page):
    page = long_page
    page.find("#next-below").click()
    assert page.texts("#count") == ["51–100 of 121 models"]
    assert is_at_the_top(page, "#cases")
    assert page.focused == page.find("#next")
    page.press(Keys.TAB)
    assert page.focused.text == "Skip the table of models"
    page.press(Keys.ENTER, Keys.TAB)
    assert page.focused == page.find("#previous-below")
    assert page.texts("#count") == ["51–100 of 121 models"]
    page.find("#rates a").click()
    assert page.focused == page.find("#cases")
    page.browser.back()
    page.wait_for("#filtered", [""])
    assert page.focused == page.find("#rates a")


def test_back_keeps_the_place_in_a_defect_s_list(long_page):
    page = long_page
    page.find("#signatures tbody a").click()
    page.find("#blocked li:nth-child(100) a").click()
    assert page.texts("#detail-title") == [NAMES[99]]
    page.browser.back()
    page.wait_for("#detail-title", ["Unknown operator: Foo"])
    assert page.focused == page.find("#blocked li:nth-child(100) a")
    assert 0 < page.box("#blocked li:nth-child(100)")["top"] < 700


@pytest.mark.parametrize("columns", [1, 16])
def test_headings_stay_in_view_and_figures_stay_whole(page, columns):
    page.browser.set_window_size(800, 700)
    lanes = [{"build": {"version": "2.14.0", "arch": f"gfx{1100 + index}"}} for index in range(columns)]
    page.publish([(name, {**PASS, "error": 1.5e-7} | lane) for name in NAMES[:50] for lane in lanes])
    page.browser.execute_script("arguments[0].scrollIntoView({block: 'end'})", page.find("#models tr:nth-child(45) td"))
    assert page.box("#models tbody tr")["bottom"] < 0
    assert 0 <= page.box("#models th")["top"] < 200
    lines = "return Math.max(...[...document.querySelectorAll('.figure')].map((it) => it.getClientRects().length))"
    assert page.browser.execute_script(lines) == 1


def test_an_issue_s_number_finds_only_that_issue(page, story):
    page.publish({f"net-{index}": lacks(f"Op{index}x") for index in range(20)} | {"net#2": PASS})
    (issue,) = [issue for issue in story.issues if issue.number == 2]
    assert len(page.search("#2")) == 1
    assert page.texts("#signatures tbody td:first-child a") == [issue.title]
    assert page.browser.find_element(By.ID, "defect-count").text == "1 of 1 defect"

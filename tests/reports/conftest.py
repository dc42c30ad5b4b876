import os
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.rigs import tools
from tests.rigs.story import build


@pytest.fixture(scope="package")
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


class Page:
    def __init__(self, browser, story):
        self.browser = browser
        self.story = story
        self.nights = []

    def publish(self, *nights, **run):
        """Each night is a day later and on a newer build. The last one's report is opened."""
        for night in nights:
            when = datetime(2026, 3, 1 + len(self.nights), tzinfo=timezone.utc)
            self.nights.append(self.story.results(night, build(14 + len(self.nights)), when, **run))
            self.story.publish(self.nights[-1], "--report", "report.html")
        self.open()

    def open(self, address=""):
        self.browser.get("about:blank")
        self.browser.get(Path("report.html").absolute().as_uri() + address)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return [found.text for found in self.browser.find_elements(By.CSS_SELECTOR, selector)]

    def box(self, selector):
        """Where the element is in the window."""
        return self.browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()", self.find(selector))

    @property
    def focused(self):
        return self.browser.switch_to.active_element

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def search(self, text):
        self.open("#" + urlencode({"q": text}))
        return self.texts("#models tbody td:first-child")

    def wait_for(self, selector, texts):
        WebDriverWait(self.browser, 10, 0.05, [StaleElementReferenceException]).until(
            lambda _: self.texts(selector) == texts
        )


@pytest.fixture
def page(browser, story):
    browser.set_window_size(1280, 1500)
    yield Page(browser, story)
    assert browser.get_log("browser") == []

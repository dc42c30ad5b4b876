"""The waits that a real GitHub gets. Nothing is timed: these record what would have been slept."""

import time
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pytest
import requests
from github import Requester

from bot.core.errors import OutageError, UsageError
from bot.core.system.git import Git
from bot.core.system.pace import Pace
from bot.issues.trackers.github.api import Api
from tests.rigs.github import BAD_GATEWAY, REPO, TOKEN
from tests.rigs.server import Reply
from tests.rigs.story import lacks

VARIABLE = "MIGRAPHX_TRIAGE_PACE"
ISSUES = f"/repos/{REPO}/issues"
NEW_ISSUE = {"title": "A title", "body": "A body"}


@pytest.fixture
def waits():
    return []


@pytest.fixture
def pace(waits, monkeypatch):
    """The pace of a user who has set nothing."""
    monkeypatch.delenv(VARIABLE)
    return replace(Pace.from_environment(), sleep=waits.append)


@pytest.fixture
def gaps(monkeypatch):
    """What PyGithub's throttle sleeps. Its clock stands still, so each is a whole gap."""
    slept = []

    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2026, 1, 1, tzinfo=tz)

    monkeypatch.setattr(Requester, "datetime", Stopped)
    monkeypatch.setattr(Requester, "time", SimpleNamespace(sleep=slept.append))
    return slept


def fetch(github, pace, folder):
    git = Git(f"{github.url}/{REPO}.git", folder, pace=pace)
    git.output("init", "--quiet")
    return git.fetch("refs/heads/main")


def test_the_usual_pace_really_sleeps():
    assert Pace().sleep is time.sleep


def test_github_is_tried_five_times_with_waits_that_double(github, pace, waits):
    github.fault = lambda *_: BAD_GATEWAY
    with pytest.raises(OutageError):
        Api(github.url, TOKEN, pace).call("GET", ISSUES)
    assert waits == [4, 8, 16, 32]
    assert len(github.requests) == 5


def test_a_fault_that_passes_costs_one_wait(github, pace, waits):
    github.fail_once("GET", "/issues")
    assert Api(github.url, TOKEN, pace).call("GET", ISSUES) == []
    assert waits == [4]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [({"Retry-After": 7}, [7, 7, 7, 7]), ({}, [60, 120, 180, 240]), ({"Retry-After": 901}, [])],
    ids=["as long as GitHub says", "a minute more each time", "too long to wait for"],
)
def test_a_rate_limit_is_waited_out(github, pace, waits, headers, expected):
    github.fault = lambda *_: Reply(429, {"message": "Too many requests"}, headers)
    with pytest.raises(OutageError):
        Api(github.url, TOKEN, pace).call("GET", ISSUES)
    assert waits == expected


def test_git_is_tried_five_times_with_waits_that_double(github, pace, waits, tmp_path):
    github.git_fault = lambda *_: BAD_GATEWAY
    with pytest.raises(OutageError):
        fetch(github, pace, tmp_path)
    assert waits == [2, 4, 8, 16]
    assert len(github.requests) == 5


def test_git_does_not_wait_for_a_ref_that_is_not_there(github, pace, waits, tmp_path):
    assert fetch(github, pace, tmp_path) == ""
    assert waits == []


def test_writes_are_a_second_apart_and_reads_do_not_wait(github, pace, gaps):
    api = Api(github.url, TOKEN, pace)
    api.call("POST", ISSUES, NEW_ISSUE)
    api.call("GET", ISSUES)
    assert gaps == []
    api.call("POST", ISSUES, NEW_ISSUE)
    api.call("PATCH", f"{ISSUES}/1", NEW_ISSUE)
    assert gaps == [1, 1]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "github.invalid"])
def test_loopback_gets_the_same_pace_as_any_host(github, pace, waits, gaps, monkeypatch, host):
    url = github.url.replace("127.0.0.1", host)
    send = requests.Session.send

    def send_to_the_fake(session, request, **options):
        request.url = github.url + request.path_url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", send_to_the_fake)
    github.fail_once("POST", "/issues")
    Api(url, TOKEN, pace).call("POST", ISSUES, NEW_ISSUE)
    assert waits == [4]
    assert gaps == [1]


@pytest.mark.parametrize(("scale", "gap"), [(None, 1), ("0.5", 0.5)])
def test_the_command_line_keeps_the_gap_between_all_its_writes(story, gaps, monkeypatch, scale, gap):
    monkeypatch.setenv(VARIABLE, scale) if scale else monkeypatch.delenv(VARIABLE)
    story.sweep({"a": lacks("Foo"), "b": lacks("Bar")})
    assert len(story.github.writes) >= 3
    assert gaps == [gap] * (len(story.github.writes) - 1)


@pytest.mark.parametrize(("value", "scale"), [("", 1), ("0", 0), (" 2.5 ", 2.5), ("99", 99)])
def test_the_variable_scales_the_waits_and_never_the_lease(monkeypatch, value, scale):
    monkeypatch.setenv(VARIABLE, value)
    assert Pace.from_environment() == Pace(between_writes=scale, first_retry=2 * scale, lease=180)


@pytest.mark.parametrize("value", ["fast", "-1", "100", "1e3", "nan", "inf", "1,5"])
def test_a_bad_value_is_refused_before_any_request(story, monkeypatch, capsys, value):
    monkeypatch.setenv(VARIABLE, value)
    assert story.command("publish", story.results({"a": lacks("Foo")})) == UsageError.exit_code
    assert f"{VARIABLE} is {value!r}. Set it to a number from 0 to 99, or unset it." in capsys.readouterr().err
    assert story.github.requests == []

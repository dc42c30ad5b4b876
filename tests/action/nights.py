"""An issue's life under `act`."""

import sys

from tests.action.site import HERE, Site
from tests.rigs import models
from tests.rigs.github import BOT

# With no time for diagnosis there is no stored reproducer, which would keep the issue open.
SETTINGS = {"sources": ["hf:acme/net", "hf:acme/fine"], "limits": {"diagnose-minutes": 0.000001}}


def main(act, wheels, migraphx):
    site = Site(act, wheels, migraphx, SETTINGS)
    github, hub, happen = site.github, site.hub, site.happen

    def last_said():
        return [comment.body for comment in issue.comments if comment.author == BOT][-1]

    hub.add("acme/fine", {"model.onnx": models.serialized(models.GOOD)})
    hub.add("acme/net", {"model.onnx": models.serialized(models.UNKNOWN_OPERATOR)})
    log = happen("schedule")
    issue, dashboard = github.issues.values()
    assert issue.title == "Unknown operator: Det"
    assert issue.state == "open"
    assert "| 50.0% | 1 | 1 | 0 |" in dashboard.body
    assert site.artifacts == {"cases", "results-1", "results-2", "report"}
    assert "opened=1" in log
    assert "### migraphx-triage" in log

    happen("issue_comment", github.event(issue, "/retest `NET`"))
    assert last_said().count("| same |") == 1
    assert len(github.reactions) == 1
    assert issue.state == "open"

    github.requests.clear()
    happen("issue_comment", github.event(issue, "/retest $(touch pwned)", "stranger"))
    assert github.writes == []
    assert site.artifacts == set()
    assert list(HERE.rglob("pwned")) == []

    hub.add("acme/net", {"model.onnx": models.serialized(models.GOOD)})
    happen("issue_comment", github.event(issue, "/retest"))
    assert issue.state == "closed"
    assert "fixed, by a change to the model" in last_said()

    hub.add("acme/net", {"model.onnx": models.serialized(models.UNKNOWN_OPERATOR)})
    happen("schedule")
    assert issue.state == "open"
    assert "Reopening" in last_said()
    assert len(github.issues) == 2


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Joining a tracker of 5,000 issues and 15,000 comments, on the tests' GitHub."""

import os
from pathlib import Path

from benchmarks.harness import triage
from tests.rigs.github import GitHub
from tests.rigs.story import Story, lacks

LOG = "It fails:\n\n```\n" + "Reading the model ...\n" * 40 + "a.cpp:1: parse_graph: Unknown operator: Op{}\n```\n"


def main() -> None:
    github = GitHub(Path("git").absolute())
    os.environ.update(github.environment, MIGRAPHX_TRIAGE_PACE="0")
    for number in range(5000):
        issue = github.file(f"Issue {number}", LOG.format(number), "stranger")
        for _ in range(3):
            github.say(issue, "I see this too, on `ROCm 7`. Is there a way around it?")
    story = Story(Path().absolute(), github)
    outcomes = {f"model-{number}": lacks(f"Op{number}") for number in range(4950, 5010)}
    for night in ("first", "quiet"):
        github.requests.clear()
        measure = triage("publish", story.results(outcomes), "--repo", github.repo, "--state", "state")
        reads = sum(request.query.get("sort") == "updated" for request in github.requests)
        print(f"{night} night: {measure}, {len(github.requests)} requests, {reads} of them for people's texts")

"""The public interface as a set of lines, one for each thing that a user's program or template may rely on."""

import argparse
import json
import re
from pathlib import Path

import jinja2
import yaml

from bot.cli.arguments import build_parser
from bot.reports.templates import Templates
from tests.rigs.story import PASS, build, crash, lacks, reduced, skip, throw
from tests.rigs.tools import ROOT


def command_line():
    (commands,) = [item for item in build_parser()._actions if isinstance(item, argparse._SubParsersAction)]
    for name, parser in commands.choices.items():
        yield f"command {name}"
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                yield f"flag {name} {flag} ({type(action).__name__.strip('_')}, nargs={action.nargs})"
                if action.nargs == "*":  # which takes all that one or more took
                    yield f"flag {name} {flag} ({type(action).__name__.strip('_')}, nargs=+)"
                yield from (f"choice {name} {flag} {choice}" for choice in action.choices or ())
                if not action.required:
                    yield f"optional {name} {flag}"


def settings():
    schema = json.loads((ROOT / "docs/settings.schema.json").read_text())

    def walk(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        yield from (f"setting {path} = {choice}" for choice in node.get("enum", ()))
        for key, inner in node.get("properties", {}).items():
            yield f"setting {path}.{key}"
            yield from walk(inner, f"{path}.{key}")
        for holder in ("items", "additionalProperties"):
            if isinstance(node.get(holder), dict):
                yield from walk(node[holder], f"{path}[]")

    return walk(schema, "")


def action():
    described = yaml.safe_load((ROOT / "action.yml").read_text())
    yield from (f"input {name} = {item['default']!r}" for name, item in described["inputs"].items())
    yield from (f"output {name}" for name in described["outputs"])


def template_parts():
    yield from (f"template {path.name}" for path in (ROOT / "templates").glob("*.j2"))
    yield from (
        f"macro {name}" for name in re.findall(r"macro (.*?) %}", (ROOT / "templates/_parts.md.j2").read_text())
    )
    own_filters = Templates()._jinja.filters.keys() - jinja2.Environment().filters.keys()
    yield from (f"filter {name}" for name in own_filters)


def _paths(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(inner, f"{path}[]")


def template_variables(story, monkeypatch):
    """Those that templates are really given, in a story that renders every template with every list filled."""
    found = set()
    render = Templates.render

    def recording(self, name, variables, room):
        found.update(f"variable {path}" for path in _paths(variables, f"{name} "))
        return render(self, name, variables, room)

    monkeypatch.setattr(Templates, "render", recording)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    _tell_everything(story)
    return found


def _tell_everything(story):
    def ask(issue, body):
        Path("event.json").write_text(json.dumps(story.github.event(issue, body)))
        assert story.command("comment", "--event", "event.json", "--out", "cases.json") == 0

    inputs = [{"name": "x", "type": "float32", "shape": [1], "origins": ["name"], "values": "normal"}]
    foo = reduced(lacks("Foo", inputs=inputs, missing_operators=["Foo", "Bar"]))
    others = {
        "b": throw("the planner gave up folding the table"),
        "c": throw("the planner gave up folding tables"),
        "silenced": lacks("Baz", missing_operators=["Baz", "Bar"]),
        "tied": lacks("Zed", missing_operators=["Zed", "Bar"]),
        "unnamed": crash(missing_operators=["Bar"]),
        "gated": skip("gated"),
    }
    story.configure({"max-retest-models": 2, "unnamed-sweeps": 9})
    story.sweep({"a": PASS, **others})
    story.github.close_issue(story.issue("Baz"), "not_planned")
    story.sweep({"a": foo, **others}, build(15))
    story.sweep({"a": PASS}, build(16))
    story.sweep({"a": foo}, build(17))
    ask(story.issue("Foo"), "/retest *")
    ask(story.issue("Foo"), "/retest a --backend migraphx-gpu --precision fp32")
    story.publish(story.results({"a": foo}, build(17), retest=True), "--cases", "cases.json")
    ask(story.issue("planner"), "/split c")
    story.publish("no-results", "--cases", "cases.json")
    story.configure({"ties": {story.signature(story.issue("Zed")).id: story.github.file("Theirs").number}})
    story.sweep(others, build(17))


def whole(story, monkeypatch):
    return {*command_line(), *settings(), *action(), *template_parts(), *template_variables(story, monkeypatch)}

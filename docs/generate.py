"""Writes the reference pages and the JSON Schema from the code. Run it with `make docs`."""

import argparse
import json
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bot.cli.arguments import build_parser
from bot.cli.overview import ENTRIES
from bot.core.settings import schema as config
from bot.core.settings.schema import Settings

DOCS = Path(__file__).parent
NOTICE = "<!-- Written by `make docs`. Change {}, not this page. -->\n"
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false"}

SETTINGS = """# Settings

The settings are in `.github/migraphx-triage.yml`, or in the file that `--config` names. Every key is optional,
and flags override them. They are checked before any work, and an error names the line and the key.
Editors can use [settings.schema.json](settings.schema.json). Paths are from the working folder.

```yaml
sources: [onnx-ops, "hf-top:200", models.txt]
exclude: ["*_q4*"]
precisions: [fp32, fp16]
hub:
  tasks: [fill-mask, image-classification]
models:
  - match: my-org/my-model
    dims: {sequence_length: 16}
    values: {sampling_rate: 16000}
```

A key that is given twice is an error. Wherever a setting names models, it takes a name, a glob or a source, in any
letter case. A repository or folder stands for all its files, and an operator test may be written as `test_abs`.
`select` and `run` warn of a pattern that matches no model.
"""

COMMANDS = """# Commands and the action

These are the commands of `migraphx-triage`, the everyday ones first, and then [the action](#the-action).
[What to sweep](what-to-sweep.md#sources) explains `SOURCE`, and [Issues](issues.md#commands-in-comments) has the
commands for comments.

`--repo`, `--issues-dir` and `--state` mean the same wherever they are taken. The first two say where the issues are,
and so where the ledger is. `--state` names a ledger that is somewhere else.

| Exit code | Meaning |
|--:|---|
| 0 | The command did its job. For `sweep` and `run`, that is so however many models failed. |
| 1 | `repro` and `explain`: a failure. `reduce`: no reproducer. `bisect`: only a range. Others: a regression. |
| 2 | Bad usage, settings or input file. |
| 3 | Other trouble, such as a missing backend, an unreachable service or a full disk. |
| 4 | The runner failed the known-good model. |
| 125 | `repro` of an issue: the build does not load, or fails in another way. |
| 130 | Cancelled. The results so far are kept, and the same command goes on from them. |
| 255 | `repro` of an issue, in place of 2 and 3 while `git bisect` is under way, so that it stops. |

| Environment variable | Meaning |
|---|---|
| `GITHUB_TOKEN`, `GITHUB_API_URL`, `GITHUB_SERVER_URL` | How `--repo` reaches GitHub. |
| `HF_TOKEN`, `HF_ENDPOINT` | How the Hub is reached. A token opens gated models and raises the rate limit. |
| `MIGRAPHX_TRIAGE_CACHE` | Downloads, results, kernels and `install-ref`. Default: `~/.cache/migraphx-triage`. |
| `MIGRAPHX_TRIAGE_PACE` | Scales the waits between writes to GitHub and between retries. Default: 1. |
| `MIGRAPHX_TRIAGE_PREFIX` | The default for `runtimes.*.prefix` of MIGraphX's own backends. |
| `DEBIAN_MIRROR`, `DEBIAN_KEYRING` | Another mirror or keyring for `install-ref`. |
"""

ACTION = """
## The action

The action is a thin wrapper over the commands. It installs the locked dependencies into an environment of its own, and
writes a job summary. `init` writes whole workflows, and [Runners](runners.md#a-workflow-of-one-job) has a short one.
"""


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Settings)}


def type_name(field: dict[str, Any]) -> str:
    if "anyOf" in field:
        return " or ".join(type_name(option) for option in field["anyOf"] if option.get("type") != "null")
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if field["type"] == "array":
        return f"list of {type_name(field['items'])}" if "anyOf" not in field["items"] else "list"
    return "mapping" if field["type"] == "object" else _TYPES.get(field["type"], field["type"])


def section(title: str, name: str, definitions: dict[str, Any], kind: Any) -> str:
    rows, inner = [], ""
    for field in msgspec.structs.fields(kind):
        key, described = field.encode_name, definitions[name]["properties"][field.encode_name]
        holders = {"": described, "[]": described.get("items"), ".BACKEND": described.get("additionalProperties")}
        if nested := [(suffix, item["$ref"]) for suffix, item in holders.items() if item and "$ref" in item]:
            suffix, target = nested[0][0], nested[0][1].rpartition("/")[2]
            parent = title.strip("`") + "." if title.startswith("`") else ""
            inner += section(f"`{parent}{key}{suffix}`", target, definitions, getattr(config, target))
            continue
        default = field.default_factory() if field.default_factory is not msgspec.NODEFAULT else field.default
        shown = "needed" if field.required else f"`{json.dumps(default)}`" if default else ""
        rows.append((f"`{key}`", type_name(described), shown, described["description"]))
    about = definitions[name]["description"]
    return f"\n## {title}\n\n{about}\n\n{table(('Key', 'Type', 'Default', 'Meaning'), rows)}{inner}"


def commands() -> str:
    (parsers,) = [item for item in build_parser()._actions if isinstance(item, argparse._SubParsersAction)]
    text = ""
    for name in ENTRIES:
        parser = parsers.choices[name]
        rows = []
        for action in parser._actions[1:]:
            words = " ".join(filter(None, (*action.option_strings, action.metavar or "|".join(action.choices or ()))))
            rows.append((f"`{words}{'...' * (action.nargs in ('*', '+'))}`", action.help))
        text += f"\n## {name}\n\n{parser.description}\n"
        text += f"\n{table(('Argument', 'Meaning'), rows)}" if rows else ""
        for group in parser._action_groups:
            text += f"\n{group.description}\n" if group.description else ""
    return text


def action() -> str:
    described = yaml.safe_load((DOCS.parent / "action.yml").read_text(encoding="utf-8"))
    inputs = [
        (f"`{name}`", item["default"] and f"`{item['default']}`", item["description"])
        for name, item in described["inputs"].items()
    ]
    outputs = [(f"`{name}`", item["description"]) for name, item in described["outputs"].items()]
    return f"\n{table(('Input', 'Default', 'Meaning'), inputs)}\n{table(('Output', 'Meaning'), outputs)}"


def pages() -> dict[str, str]:
    sections = section("Top level", "Settings", schema()["$defs"], Settings)
    return {
        "settings.schema.json": json.dumps(schema(), indent=1) + "\n",
        "settings.md": NOTICE.format("bot/core/settings/schema.py") + SETTINGS + sections,
        "commands.md": NOTICE.format("bot/cli or action.yml") + COMMANDS + commands() + ACTION + action(),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)

"""The flags that several commands share, and how their values are read."""

import argparse
import json
import re
from argparse import ArgumentParser
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeAlias

from bot.cli.overview import ENTRIES
from bot.core.backends import ARCH_PATTERN, BACKENDS, DEFAULT_ARCH
from bot.core.terms import PRECISIONS, STAGES

Commands: TypeAlias = "argparse._SubParsersAction[ArgumentParser]"

AMONG_RESULTS = "the issues and the ledger are in issues/ in the results folder"
NO_LEDGER = "no ledger is read"
SOURCES_HELP = (
    "a file, a folder, a .txt list, hf:ORG/NAME[/FILE][@REVISION], hf-top:N, hf-export:ORG/NAME, zoo[:GLOB], "
    "onnx-ops[:GLOB], onnx-ops-frozen[:GLOB], fuzz:N[@SEED] or an https URL (default: the settings' sources)"
)


def parse_count(text: str) -> int:
    if not re.fullmatch(r"\d{1,4}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 9999")
    return int(text)


def parse_positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+(e-?\d)?", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def parse_span(text: str) -> timedelta:
    found = re.fullmatch(r"(?P<count>[1-9][0-9]{0,2})(?P<unit>[dw])", text.lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not 1 to 999 days or weeks, such as 7d or 2w")
    count = int(found["count"])
    return timedelta(weeks=count) if found["unit"] == "w" else timedelta(days=count)


def parse_shard(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?P<index>\d{1,4})/(?P<total>\d{1,4})", text):
        index = int(match["index"])
        total = int(match["total"])
        if 1 <= index <= total:
            return index, total
    raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")


def parse_shape(text: str) -> tuple[str, list[int]]:
    match = re.fullmatch(r"(?s)(?P<name>.+)=(?P<sizes>\d{1,10}(?:[,x]\d{1,10})*)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=N,N,..., such as input_ids=1,16")
    sizes = re.findall(r"\d+", match["sizes"] or "")  # a scalar has none
    return match["name"], [int(size) for size in sizes]


def parse_dim(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?P<name>.+)=(?P<size>\d{1,10})", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, such as batch_size=2")
    return match["name"], int(match["size"])


def parse_value(text: str) -> tuple[str, object]:
    name, _, value = text.rpartition("=")
    if name:
        with suppress(ValueError):
            return name, json.loads(value)
    raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=JSON, such as speed=1.0 or scales=[1,2]")


def parse_arch(text: str) -> str:
    if not re.fullmatch(ARCH_PATTERN, text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a GPU architecture, such as gfx942 or gfx1100")
    return text.lower()


def add_path(parser: ArgumentParser, name: str, metavar: str, meaning: str, **more: Any) -> None:
    parser.add_argument(name, type=Path, metavar=metavar, help=meaning, **more)


def add_choice(parser: ArgumentParser, name: str, choices: Collection[str], meaning: str, **more: Any) -> None:
    parser.add_argument(name, type=str.lower, choices=choices, help=meaning, **more)


def add_switch(parser: ArgumentParser, name: str, meaning: str) -> None:
    parser.add_argument(name, action="store_true", help=meaning)


def add_arch_flag(parser: ArgumentParser, *, repeatable: bool) -> None:
    default = f"(default: the settings', else this machine's GPU, else {DEFAULT_ARCH})"
    parser.add_argument(
        "--arch",
        action="append",
        type=parse_arch,
        default=[],
        metavar="GFX",
        help=f"what a GPU backend with no card compiles for{'; repeatable' * repeatable} {default}",
    )


def add_dynamic_flag(parser: ArgumentParser) -> None:
    add_switch(parser, "--dynamic", "run a model with its free dimensions as ranges")


def parse_repository(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not OWNER/NAME")
    return text


def add_sweep_flags(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCES_HELP)
    add_path(parser, "--out", "DIR", "the results folder; an unfinished run in it is resumed", required=True)
    add_choice(
        parser, "--backend", BACKENDS, "repeatable (default: the settings', else the best that works)", action="append"
    )
    add_choice(parser, "--precision", PRECISIONS, "repeatable (default: the settings', else fp32)", action="append")
    add_switch(parser, "--dynamic", "also run each model with its free dimensions as ranges")
    add_arch_flag(parser, repeatable=True)
    parser.add_argument("--jobs", type=parse_count, metavar="N", help="at most this many cases at once")
    parser.add_argument(
        "--shard", type=parse_shard, default=(1, 1), metavar="I/N", help="run only the Ith of N parts, counted from 1"
    )
    add_switch(parser, "--fresh", "reuse no earlier result")
    add_limit_flags(parser)


def add_limit_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=parse_positive, metavar="SECONDS", help="time for one case")
    add_choice(parser, "--until", STAGES, "stop each case after this stage", default="verify")
    add_switch(parser, "--no-diagnose", "look for no operator at fault, and make no reproducer")
    add_baseline_flag(parser)


def add_baseline_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        metavar="PREFIX",
        help="an earlier build, or a commit that was built, on which failures also run (default: the settings')",
    )


def add_ledger_flags(parser: ArgumentParser, *, default: str = "the ledger is read from this clone's origin") -> None:
    """Add the flags that say where the issues and the ledger are. `default` says what holds without any."""
    group = parser.add_argument_group(
        "where the issues and the ledger are", f"Without --repo, --issues-dir or --state, {default}."
    )
    group.add_argument(
        "--repo",
        type=parse_repository,
        metavar="OWNER/NAME",
        help="a GitHub repository, with the ledger on a branch; GITHUB_TOKEN is its token",
    )
    group.add_argument("--issues-dir", type=Path, metavar="DIR", help="a folder of issues, with the ledger in .state")
    group.add_argument("--state", metavar="DIR|GIT_URL", help="the ledger, if it is somewhere else")


def add_case_flags(parser: ArgumentParser, *, or_issue: bool = False, or_log: bool = False) -> None:
    what = "a source that holds one model, or a model's name" + "; an issue as '#12', or a signature" * or_issue
    what += "; or a file with a log" * or_log
    parser.add_argument("model", metavar="MODEL|LOG" if or_log else "MODEL", help=what)
    add_choice(parser, "--backend", BACKENDS, "default: the settings' first, else the best that works")
    add_choice(parser, "--precision", PRECISIONS, "default: " + "the issue's, else " * or_issue + "fp32")
    add_dynamic_flag(parser)
    add_arch_flag(parser, repeatable=False)
    for name, parse, metavar, gives in (
        ("--shape", parse_shape, "INPUT=N,N", "an input's shape"),
        ("--dim", parse_dim, "NAME=N", "a named dimension's size"),
        ("--value", parse_value, "INPUT=JSON", "an input's value or flat list"),
    ):
        parser.add_argument(name, action="append", type=parse, default=[], metavar=metavar, help=f"{gives}; repeatable")
    parser.add_argument("--tolerance", type=parse_positive, metavar="RMS", help="in place of the precision's")


def add_publish_flags(parser: ArgumentParser) -> None:
    add_ledger_flags(parser, default=AMONG_RESULTS)
    add_switch(parser, "--dry-run", "print the plan, and change no issue and no ledger")
    add_switch(parser, "--fail-on-regression", "exit 1 if a case that used to pass fails")


def add_command(commands: Commands, name: str, *, exits_1_if: str = "", reads_settings: bool = True) -> ArgumentParser:
    purpose, example = ENTRIES[name]
    description = f"{purpose[0].upper()}{purpose[1:]}." + f" It exits with 1 if {exits_1_if}." * bool(exits_1_if)
    epilog = f"Example: migraphx-triage {name} {example}" if example else None
    parser = commands.add_parser(name, description=description, epilog=epilog, allow_abbrev=False)
    if reads_settings:
        add_path(parser, "--config", "FILE", "the settings (default: .github/migraphx-triage.yml)")
    return parser

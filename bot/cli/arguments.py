"""Every command's flags. docs/commands.md is generated from them."""

import argparse
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from bot import __version__
from bot.core.terms import BACKENDS, PRECISIONS, STAGES

SOURCES = (
    "a file, a folder, a .txt list, hf:ORG/NAME[/FILE][@REVISION], hf-top:N, hf-export:ORG/NAME, zoo[:GLOB], "
    "onnx-ops[:GLOB] or an https URL (default: the settings' sources)"
)


def _count(text: str) -> int:
    if not re.fullmatch(r"\d{1,4}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 9999")
    return int(text)


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+(e-?\d)?", text) or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")
    return int(found[1]), int(found[2])


def _shape(text: str) -> tuple[str, list[int]]:
    if not (found := re.fullmatch(r"(?s)(.+)=(\d{1,10}(?:[,x]\d{1,10})*)?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=N,N,..., such as input_ids=1,16")
    return found[1], [int(size) for size in re.findall(r"\d+", found[2] or "")]


def _dim(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"(.+)=(\d{1,10})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, such as batch_size=2")
    return found[1], int(found[2])


def _value(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    if name:
        with suppress(ValueError):
            return name, json.loads(value)
    raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=JSON, such as speed=1.0 or scales=[1,2]")


def _repository(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not OWNER/NAME")
    return text


def _state(parser: argparse.ArgumentParser, *, issues: bool) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--repo", type=_repository, metavar="OWNER/NAME", help="the GitHub repository, reached with GITHUB_TOKEN"
    )
    if issues:
        where.add_argument(
            "--issues-dir",
            type=Path,
            metavar="DIR",
            help="keep issues as DIR/NUMBER.md (default: issues/ in the results folder)",
        )
    default = "the repository's state branch" + (", or .state/ among the issue files" if issues else ", or none")
    parser.add_argument("--state", metavar="DIR|GIT_URL", help=f"where the ledger is (default: {default})")


def _sweeping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCES)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the results folder; an unfinished run in it is resumed"
    )
    parser.add_argument(
        "--backend",
        action="append",
        type=str.lower,
        choices=BACKENDS,
        help="repeatable (default: the settings', else the best that works)",
    )
    parser.add_argument(
        "--precision",
        action="append",
        type=str.lower,
        choices=PRECISIONS,
        help="repeatable (default: the settings', else fp32)",
    )
    parser.add_argument("--jobs", type=_count, metavar="N", help="cases at once, and at most one a GPU")
    parser.add_argument(
        "--shard", type=_shard, default=(1, 1), metavar="I/N", help="run only the Ith of N parts, counted from 1"
    )
    parser.add_argument("--fresh", action="store_true", help="reuse no earlier result")
    _limits(parser)


def _limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=_positive, metavar="SECONDS", help="time for one case")
    parser.add_argument(
        "--until", type=str.lower, choices=STAGES, default="verify", help="stop each case after this stage"
    )
    parser.add_argument(
        "--no-diagnose", action="store_true", help="look for no operator at fault, and make no reproducer"
    )


def _one_case(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a source that holds one model, or a model's name")
    parser.add_argument(
        "--backend", type=str.lower, choices=BACKENDS, help="default: the settings' first, else the best that works"
    )
    parser.add_argument("--precision", type=str.lower, choices=PRECISIONS, default="fp32", help="default: fp32")
    parser.add_argument(
        "--shape", action="append", type=_shape, default=[], metavar="INPUT=N,N", help="an input's shape; repeatable"
    )
    parser.add_argument(
        "--dim", action="append", type=_dim, default=[], metavar="NAME=N", help="a named dimension's size; repeatable"
    )
    parser.add_argument(
        "--value",
        action="append",
        type=_value,
        default=[],
        metavar="INPUT=JSON",
        help="an input's value or flat list; repeatable",
    )
    parser.add_argument("--tolerance", type=_positive, metavar="RMS", help="in place of the precision's")


def _publishing(parser: argparse.ArgumentParser) -> None:
    _state(parser, issues=True)
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and change no issue and no ledger")
    parser.add_argument("--fail-on-regression", action="store_true", help="exit 1 if a case that used to pass fails")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="migraphx-triage", description="Sweep ONNX models through MIGraphX, and keep one issue per defect."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *, settings: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.", allow_abbrev=False
        )
        if settings:
            added.add_argument(
                "--config", type=Path, metavar="FILE", help="the settings (default: .github/migraphx-triage.yml)"
            )
        return added

    run = command("run", "select, sweep and publish in one go")
    _sweeping(run)
    _publishing(run)

    select = command("select", "pin the models, and add what the ledger knows")
    select.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCES)
    select.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the list of cases")
    _state(select, issues=False)

    sweep = command("sweep", "run cases, and write their results")
    _sweeping(sweep)
    sweep.add_argument(
        "--cases", type=Path, metavar="FILE", help="the list that `select` or `comment` wrote, in place of sources"
    )

    publish = command("publish", "turn results into issues")
    publish.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results folders, or a folder of them")
    publish.add_argument(
        "--cases", type=Path, metavar="FILE", help="the list that `comment` wrote: answer it, even with no results"
    )
    publish.add_argument("--report", type=Path, metavar="FILE", help="also write the HTML report")
    _publishing(publish)

    cluster = command("cluster", "group existing logs by signature")
    cluster.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help='text files, folders, or .jsonl of {"id", "log"}'
    )
    cluster.add_argument("--json", action="store_true", help="print one object a log")
    cluster.add_argument(
        "--explain", action="store_true", help="show the line picked, the rules applied and any fuzzy score"
    )
    _state(cluster, issues=False)

    repro = command("repro", "run one case again; exit 1 if it fails")
    _one_case(repro)
    _limits(repro)
    repro.add_argument(
        "--save", type=Path, metavar="DIR", help="keep the model and its inputs, as model.onnx and test_data_set_0"
    )

    reduce = command("reduce", "cut a failing model down to the few nodes that fail the same way")
    _one_case(reduce)
    reduce.add_argument(
        "--out", type=Path, default=Path("reproducer"), metavar="DIR", help="where to write it (default: reproducer)"
    )
    reduce.add_argument(
        "--timeout", type=_positive, metavar="SECONDS", help="time for the case, and again for cutting it down"
    )

    diff = command("diff", "compare two results folders; exit 1 if a case regressed")
    diff.add_argument("old", type=Path, metavar="OLD", help="the results before")
    diff.add_argument("new", type=Path, metavar="NEW", help="the results after")
    diff.add_argument("--json", action="store_true", help="print one object for each case that differs")

    report = command("report", "write the HTML report of a sweep")
    report.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results folders, or a folder of them")
    report.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in the first folder")
    _state(report, issues=False)

    comment = command("comment", "check a /retest or /split comment, and write its list of cases")
    comment.add_argument(
        "--event", type=Path, metavar="FILE", help="the issue_comment event (default: GITHUB_EVENT_PATH)"
    )
    comment.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="where to write the list, if there is a command"
    )
    _state(comment, issues=False)

    init = command("init", "write the two workflows and the settings into a repository", settings=False)
    init.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="the repository (default: here)"
    )
    init.add_argument(
        "--action", metavar="OWNER/NAME@COMMIT", help="where this action is (default: where this copy came from)"
    )
    init.add_argument("--force", action="store_true", help="replace files that are there")

    install = command("install-ref", "fetch Debian's MIGraphX for the CPU into the cache", settings=False)
    install.add_argument(
        "--driver", action="store_true", help="also migraphx-driver: 540 MB to download, 5.3 GB unpacked"
    )
    install.add_argument("--force", action="store_true", help="fetch it again, at Debian's present version")

    doctor = command("doctor", "say what this machine can run, and how to mend what it cannot")
    doctor.add_argument(
        "--backend", action="append", type=str.lower, choices=BACKENDS, help="exit 3 unless this one works; repeatable"
    )
    return parser

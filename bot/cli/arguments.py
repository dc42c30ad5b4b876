"""Every command's flags. docs/commands.md is generated from them."""

import argparse
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from bot import __version__
from bot.core.backends import ARCH_PATTERN, BACKENDS, DEFAULT_ARCH
from bot.core.terms import PRECISIONS, STAGES

_Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_SOURCES_HELP = (
    "a file, a folder, a .txt list, hf:ORG/NAME[/FILE][@REVISION], hf-top:N, hf-export:ORG/NAME, zoo[:GLOB], "
    "onnx-ops[:GLOB] or an https URL (default: the settings' sources)"
)


def _parse_count(text: str) -> int:
    if not re.fullmatch(r"\d{1,4}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 9999")
    return int(text)


def _parse_positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+(e-?\d)?", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def _parse_shard(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"(?P<index>\d{1,4})/(?P<total>\d{1,4})", text):
        index = int(match["index"])
        total = int(match["total"])
        if 1 <= index <= total:
            return index, total
    raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 1/4")


def _parse_shape(text: str) -> tuple[str, list[int]]:
    match = re.fullmatch(r"(?s)(?P<name>.+)=(?P<sizes>\d{1,10}(?:[,x]\d{1,10})*)?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=N,N,..., such as input_ids=1,16")
    sizes = re.findall(r"\d+", match["sizes"] or "")  # a scalar has none
    return match["name"], [int(size) for size in sizes]


def _parse_dim(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?P<name>.+)=(?P<size>\d{1,10})", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, such as batch_size=2")
    return match["name"], int(match["size"])


def _parse_value(text: str) -> tuple[str, object]:
    name, _, value = text.rpartition("=")
    if name:
        with suppress(ValueError):
            return name, json.loads(value)
    raise argparse.ArgumentTypeError(f"{text!r} is not INPUT=JSON, such as speed=1.0 or scales=[1,2]")


def _parse_arch(text: str) -> str:
    if not re.fullmatch(ARCH_PATTERN, text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a GPU architecture, such as gfx942 or gfx1100")
    return text.lower()


def _add_arch_flag(parser: argparse.ArgumentParser, *, repeatable: bool) -> None:
    default = f"(default: the settings', else this machine's GPU, else {DEFAULT_ARCH})"
    parser.add_argument(
        "--arch",
        action="append",
        type=_parse_arch,
        default=[],
        metavar="GFX",
        help=f"what migraphx-gpu-compile compiles for{'; repeatable' * repeatable} {default}",
    )


def _parse_repository(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not OWNER/NAME")
    return text


def _add_state_flags(parser: argparse.ArgumentParser, *, with_issues_dir: bool) -> None:
    tracker = parser.add_mutually_exclusive_group()
    tracker.add_argument(
        "--repo",
        type=_parse_repository,
        metavar="OWNER/NAME",
        help="the GitHub repository, reached with GITHUB_TOKEN",
    )
    if with_issues_dir:
        tracker.add_argument(
            "--issues-dir",
            type=Path,
            metavar="DIR",
            help="keep issues as DIR/NUMBER.md (default: issues/ in the results folder)",
        )
        default = "the repository's state branch, or .state/ among the issue files"
    else:
        default = "the repository's state branch, or none"
    parser.add_argument("--state", metavar="DIR|GIT_URL", help=f"where the ledger is (default: {default})")


def _add_sweep_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=_SOURCES_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the results folder; an unfinished run in it is resumed",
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
    _add_arch_flag(parser, repeatable=True)
    parser.add_argument("--jobs", type=_parse_count, metavar="N", help="at most this many cases at once")
    parser.add_argument(
        "--shard",
        type=_parse_shard,
        default=(1, 1),
        metavar="I/N",
        help="run only the Ith of N parts, counted from 1",
    )
    parser.add_argument("--fresh", action="store_true", help="reuse no earlier result")
    _add_limit_flags(parser)


def _add_limit_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=_parse_positive, metavar="SECONDS", help="time for one case")
    parser.add_argument(
        "--until",
        type=str.lower,
        choices=STAGES,
        default="verify",
        help="stop each case after this stage",
    )
    parser.add_argument(
        "--no-diagnose",
        action="store_true",
        help="look for no operator at fault, and make no reproducer",
    )


def _add_case_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a source that holds one model, or a model's name")
    parser.add_argument(
        "--backend",
        type=str.lower,
        choices=BACKENDS,
        help="default: the settings' first, else the best that works",
    )
    parser.add_argument("--precision", type=str.lower, choices=PRECISIONS, default="fp32", help="default: fp32")
    _add_arch_flag(parser, repeatable=False)
    parser.add_argument(
        "--shape",
        action="append",
        type=_parse_shape,
        default=[],
        metavar="INPUT=N,N",
        help="an input's shape; repeatable",
    )
    parser.add_argument(
        "--dim",
        action="append",
        type=_parse_dim,
        default=[],
        metavar="NAME=N",
        help="a named dimension's size; repeatable",
    )
    parser.add_argument(
        "--value",
        action="append",
        type=_parse_value,
        default=[],
        metavar="INPUT=JSON",
        help="an input's value or flat list; repeatable",
    )
    parser.add_argument("--tolerance", type=_parse_positive, metavar="RMS", help="in place of the precision's")


def _add_publish_flags(parser: argparse.ArgumentParser) -> None:
    _add_state_flags(parser, with_issues_dir=True)
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and change no issue and no ledger")
    parser.add_argument("--fail-on-regression", action="store_true", help="exit 1 if a case that used to pass fails")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="migraphx-triage",
        description="Sweep ONNX models through MIGraphX, and keep one issue per defect.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _define_run(commands)
    _define_select(commands)
    _define_sweep(commands)
    _define_publish(commands)
    _define_cluster(commands)
    _define_repro(commands)
    _define_reduce(commands)
    _define_diff(commands)
    _define_report(commands)
    _define_comment(commands)
    _define_init(commands)
    _define_install_ref(commands)
    _define_no_card(commands)
    _define_doctor(commands)
    return parser


def _add_command(
    commands: _Commands,
    name: str,
    purpose: str,
    *,
    reads_settings: bool = True,
) -> argparse.ArgumentParser:
    sentence = purpose[0].upper() + purpose[1:] + "."
    parser = commands.add_parser(name, help=purpose, description=sentence, allow_abbrev=False)
    if reads_settings:
        parser.add_argument(
            "--config",
            type=Path,
            metavar="FILE",
            help="the settings (default: .github/migraphx-triage.yml)",
        )
    return parser


def _define_run(commands: _Commands) -> None:
    parser = _add_command(commands, "run", "select, sweep and publish in one go")
    _add_sweep_flags(parser)
    _add_publish_flags(parser)


def _define_select(commands: _Commands) -> None:
    parser = _add_command(commands, "select", "pin the models, and add what the ledger knows")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=_SOURCES_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the list of cases")
    _add_state_flags(parser, with_issues_dir=False)
    parser.add_argument("--check", action="store_true", help="first make the checks of `doctor --repo`, as `run` does")


def _define_sweep(commands: _Commands) -> None:
    parser = _add_command(commands, "sweep", "run cases, and write their results")
    _add_sweep_flags(parser)
    parser.add_argument(
        "--cases",
        type=Path,
        metavar="FILE",
        help="the list that `select` or `comment` wrote, in place of sources",
    )


def _define_publish(commands: _Commands) -> None:
    parser = _add_command(commands, "publish", "turn results into issues")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results folders, or a folder of them")
    parser.add_argument(
        "--cases",
        type=Path,
        metavar="FILE",
        help="the list that `comment` wrote: answer it, even with no results",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the HTML report")
    _add_publish_flags(parser)


def _define_cluster(commands: _Commands) -> None:
    parser = _add_command(commands, "cluster", "group existing logs by signature")
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help='text files, folders, or .jsonl of {"id", "log"}',
    )
    parser.add_argument("--json", action="store_true", help="print one object an error")
    parser.add_argument(
        "--explain",
        action="store_true",
        help="show the line picked, the rules applied and any fuzzy score",
    )
    _add_state_flags(parser, with_issues_dir=False)


def _define_repro(commands: _Commands) -> None:
    parser = _add_command(commands, "repro", "run one case again; exit 1 if it fails")
    _add_case_flags(parser)
    _add_limit_flags(parser)
    parser.add_argument(
        "--save",
        type=Path,
        metavar="DIR",
        help="keep the model and its inputs, as model.onnx and test_data_set_0",
    )


def _define_reduce(commands: _Commands) -> None:
    parser = _add_command(commands, "reduce", "cut a failing model down to the few nodes that fail the same way")
    _add_case_flags(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("reproducer"),
        metavar="DIR",
        help="where to write it (default: reproducer)",
    )
    parser.add_argument(
        "--timeout",
        type=_parse_positive,
        metavar="SECONDS",
        help="time for the case, and again for cutting it down",
    )


def _define_diff(commands: _Commands) -> None:
    parser = _add_command(commands, "diff", "compare two results folders; exit 1 if a case regressed")
    parser.add_argument("old", type=Path, metavar="OLD", help="the results before")
    parser.add_argument("new", type=Path, metavar="NEW", help="the results after")
    parser.add_argument("--json", action="store_true", help="print one object for each case that differs")


def _define_report(commands: _Commands) -> None:
    parser = _add_command(commands, "report", "write the HTML report of a sweep")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results folders, or a folder of them")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in the first folder")
    _add_state_flags(parser, with_issues_dir=False)


def _define_comment(commands: _Commands) -> None:
    parser = _add_command(commands, "comment", "check a /retest or /split comment, and write its list of cases")
    parser.add_argument(
        "--event",
        type=Path,
        metavar="FILE",
        help="the issue_comment event (default: GITHUB_EVENT_PATH)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="where to write the list, if there is a command",
    )
    _add_state_flags(parser, with_issues_dir=False)


def _define_init(commands: _Commands) -> None:
    parser = _add_command(
        commands, "init", "write the two workflows and the settings into a repository", reads_settings=False
    )
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="the repository (default: here)",
    )
    parser.add_argument(
        "--action",
        metavar="OWNER/NAME@COMMIT",
        help="where this action is (default: where this copy came from)",
    )
    parser.add_argument("--force", action="store_true", help="replace files that are there")


def _define_install_ref(commands: _Commands) -> None:
    parser = _add_command(commands, "install-ref", "fetch Debian's MIGraphX into the cache", reads_settings=False)
    parser.add_argument(
        "--driver",
        action="store_true",
        help="also migraphx-driver: 540 MB to download, 5.3 GB unpacked",
    )
    parser.add_argument(
        "--gpu",
        action="store_true",
        help="also what migraphx-gpu-compile and migraphx-opt need, with a driver that needs no card: about 100 MB",
    )
    parser.add_argument("--force", action="store_true", help="fetch it again, at Debian's present version")


def _define_no_card(commands: _Commands) -> None:
    purpose = "run a command, such as migraphx-driver compile, over the stand-in for the card"
    parser = _add_command(commands, "no-card", purpose, reads_settings=False)
    parser.add_argument(
        "--arch", type=_parse_arch, default=DEFAULT_ARCH, metavar="GFX", help=f"default: {DEFAULT_ARCH}"
    )
    parser.add_argument("--skip-kernels", action="store_true", help="run the passes, and compile no kernel")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")


def _define_doctor(commands: _Commands) -> None:
    parser = _add_command(
        commands, "doctor", "say what this machine can run and, with --repo, whether publishing works"
    )
    parser.add_argument(
        "--backend",
        action="append",
        type=str.lower,
        choices=BACKENDS,
        help="exit 3 unless this one works; repeatable",
    )
    _add_arch_flag(parser, repeatable=True)
    _add_state_flags(parser, with_issues_dir=False)

"""Every command's flags. docs/commands.md is generated from them."""

import argparse
from pathlib import Path

from bot import __version__
from bot.cli import flags
from bot.cli.flags import SOURCES_HELP, Commands, add_dynamic_flag
from bot.core.backends import BACKENDS, DEFAULT_ARCH
from bot.core.terms import PRECISIONS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="migraphx-triage", description="Sweep ONNX models through MIGraphX, and keep one issue per defect."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _define_run(commands)
    _define_select(commands)
    _define_sweep(commands)
    _define_publish(commands)
    _define_cluster(commands)
    _define_repro(commands)
    _define_check(commands)
    _define_bisect(commands)
    _define_reduce(commands)
    _define_diff(commands)
    _define_report(commands)
    _define_comment(commands)
    _define_build(commands)
    _define_init(commands)
    _define_install_ref(commands)
    _define_no_card(commands)
    _define_doctor(commands)
    return parser


def _define_run(commands: Commands) -> None:
    parser = flags.add_command(commands, "run", "select, sweep and publish in one go")
    flags.add_sweep_flags(parser)
    flags.add_publish_flags(parser)


def _define_select(commands: Commands) -> None:
    parser = flags.add_command(commands, "select", "pin the models, and add what the ledger knows")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCES_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the list of cases")
    flags.add_state_flags(parser, with_issues_dir=False)
    parser.add_argument("--check", action="store_true", help="first make the checks of `doctor --repo`, as `run` does")
    parser.add_argument("--bisections", action="store_true", help="list no models, but the regressions to bisect")


def _define_sweep(commands: Commands) -> None:
    parser = flags.add_command(commands, "sweep", "run cases, and write their results")
    flags.add_sweep_flags(parser)
    parser.add_argument(
        "--cases", type=Path, metavar="FILE", help="the list that `select` or `comment` wrote, in place of sources"
    )


def _define_publish(commands: Commands) -> None:
    parser = flags.add_command(commands, "publish", "turn results into issues")
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="results folders, or a folder of them")
    parser.add_argument(
        "--cases", type=Path, metavar="FILE", help="the list that `comment` wrote: answer it, even with no results"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the HTML report")
    flags.add_publish_flags(parser)


def _define_cluster(commands: Commands) -> None:
    parser = flags.add_command(commands, "cluster", "group existing logs by signature")
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help='text files, folders, or .jsonl of {"id", "log"}'
    )
    parser.add_argument("--json", action="store_true", help="print one object an error")
    parser.add_argument(
        "--explain", action="store_true", help="show the line picked, the rules applied and any fuzzy score"
    )
    flags.add_state_flags(parser, with_issues_dir=False)


def _define_repro(commands: Commands) -> None:
    parser = flags.add_command(commands, "repro", "run one case, or an issue's reproducer, again; exit 1 if it fails")
    flags.add_case_flags(parser, or_issue=True)
    flags.add_ledger_flags(parser)
    parser.add_argument("--models", action="store_true", help="for an issue, also run its full models")
    parser.add_argument("--as-test", action="store_true", help="print the reproducer as a function for gen_onnx.py")
    flags.add_limit_flags(parser)
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="keep the model and its inputs, as model.onnx and test_data_set_0"
    )


def _define_check(commands: Commands) -> None:
    purpose = "run every issue's reproducer on the local build; exit 1 if a closed one is back"
    parser = flags.add_command(commands, "check", purpose)
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, help="default: each reproducer's own")
    flags.add_arch_flag(parser, repeatable=True)
    flags.add_ledger_flags(parser)


def _define_bisect(commands: Commands) -> None:
    parser = flags.add_command(commands, "bisect", "find the commit that brought a failure; exit 1 for only a range")
    parser.add_argument("what", metavar="WHAT", help="an issue as '#12', a signature, or a model")
    parser.add_argument("--good", required=True, metavar="COMMIT", help="one that passes")
    parser.add_argument("--bad", required=True, metavar="COMMIT", help="a later one that fails")
    parser.add_argument(
        "--checkout",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="a clone of MIGraphX, which is left as it is (default: here)",
    )
    parser.add_argument("--build", metavar="COMMAND", help="installs a commit into $PREFIX (default: build.command)")
    parser.add_argument("--backend", type=str.lower, choices=BACKENDS, help="default: the issue's, else the best")
    parser.add_argument("--precision", type=str.lower, choices=PRECISIONS, help="default: the issue's, else fp32")
    add_dynamic_flag(parser)
    flags.add_arch_flag(parser, repeatable=False)
    parser.add_argument("--minutes", type=flags.parse_positive, metavar="N", help="start no step after this long")
    parser.add_argument("--json", action="store_true", help="print one object, and the progress on standard error")
    flags.add_ledger_flags(parser)


def _define_build(commands: Commands) -> None:
    parser = flags.add_command(commands, "build", "try the pull request, or run the bisections, that a list asks for")
    parser.add_argument("--cases", type=Path, required=True, metavar="FILE", help="what `comment` or `select` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where the outcome goes, for `publish`")
    parser.add_argument(
        "--backend", action="append", required=True, type=str.lower, choices=BACKENDS, help="repeatable"
    )
    flags.add_arch_flag(parser, repeatable=True)
    parser.add_argument("--repo", type=flags.parse_repository, metavar="OWNER/NAME", help="whose commits are fetched")


def _define_reduce(commands: Commands) -> None:
    parser = flags.add_command(commands, "reduce", "cut a failing model down to the few nodes that fail the same way")
    flags.add_case_flags(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("reproducer"), metavar="DIR", help="where to write it (default: reproducer)"
    )
    parser.add_argument(
        "--timeout",
        type=flags.parse_positive,
        metavar="SECONDS",
        help="time for the case, and again for cutting it down",
    )


def _define_diff(commands: Commands) -> None:
    parser = flags.add_command(commands, "diff", "compare two results folders; exit 1 if a case regressed")
    parser.add_argument("old", type=Path, metavar="OLD", help="the results before")
    parser.add_argument("new", type=Path, metavar="NEW", help="the results after")
    parser.add_argument("--json", action="store_true", help="print one object for each case that differs")


def _define_report(commands: Commands) -> None:
    parser = flags.add_command(commands, "report", "write a sweep's page or accuracy table, or a weekly status")
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        metavar="DIR",
        help="results folders, or a folder of them; the latest night is shown",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".md or .csv for the accuracy table, else the page (default: report.html in the first folder)",
    )
    parser.add_argument(
        "--since", type=flags.parse_span, metavar="SPAN", help="print the status of the last days or weeks, as 7d or 2w"
    )
    flags.add_state_flags(parser, with_issues_dir=True)


def _define_comment(commands: Commands) -> None:
    parser = flags.add_command(commands, "comment", "check the command in a comment, and write its list of cases")
    parser.add_argument(
        "--event", type=Path, metavar="FILE", help="the issue_comment event (default: GITHUB_EVENT_PATH)"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="where to write the list, if there is a command"
    )
    parser.add_argument("--may-build", action="store_true", help="the workflow has a job that runs `build`")
    flags.add_state_flags(parser, with_issues_dir=False)


def _define_init(commands: Commands) -> None:
    parser = flags.add_command(
        commands, "init", "write the two workflows and the settings into a repository", reads_settings=False
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="the repository (default: here)"
    )
    parser.add_argument(
        "--action", metavar="OWNER/NAME@COMMIT", help="where this action is (default: where this copy came from)"
    )
    parser.add_argument("--force", action="store_true", help="replace files that are there")


def _define_install_ref(commands: Commands) -> None:
    parser = flags.add_command(commands, "install-ref", "fetch Debian's MIGraphX into the cache", reads_settings=False)
    parser.add_argument(
        "--driver", action="store_true", help="also migraphx-driver: 540 MB to download, 5.3 GB unpacked"
    )
    parser.add_argument(
        "--gpu",
        action="store_true",
        help="also what migraphx-gpu-compile and migraphx-opt need, with a driver that needs no card: about 100 MB",
    )
    parser.add_argument("--force", action="store_true", help="fetch it again, at Debian's present version")


def _define_no_card(commands: Commands) -> None:
    purpose = "run a command, such as migraphx-driver compile, over the stand-in for the card"
    parser = flags.add_command(commands, "no-card", purpose, reads_settings=False)
    parser.add_argument(
        "--arch", type=flags.parse_arch, default=DEFAULT_ARCH, metavar="GFX", help=f"default: {DEFAULT_ARCH}"
    )
    parser.add_argument("--skip-kernels", action="store_true", help="run the passes, and compile no kernel")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")


def _define_doctor(commands: Commands) -> None:
    parser = flags.add_command(
        commands, "doctor", "say what this machine can run and, with --repo, whether publishing works"
    )
    parser.add_argument(
        "--backend", action="append", type=str.lower, choices=BACKENDS, help="exit 3 unless this one works; repeatable"
    )
    flags.add_arch_flag(parser, repeatable=True)
    flags.add_state_flags(parser, with_issues_dir=False)

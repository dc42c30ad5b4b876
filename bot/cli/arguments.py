"""Every command's flags. docs/commands.md is generated from them."""

import argparse
from pathlib import Path

from bot import __version__
from bot.cli import flags
from bot.cli.flags import SOURCES_HELP, Commands, add_choice, add_command, add_dynamic_flag, add_path, add_switch
from bot.cli.overview import overview
from bot.core.backends import BACKENDS, DEFAULT_ARCH
from bot.core.terms import PRECISIONS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="migraphx-triage",
        usage="%(prog)s COMMAND ...",
        description=f"Test ONNX models on MIGraphX, and keep one issue for each defect.\n{overview()}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog=parser.prog, help=argparse.SUPPRESS
    )
    _define_run(commands)
    _define_select(commands)
    _define_sweep(commands)
    _define_publish(commands)
    _define_cluster(commands)
    _define_explain(commands)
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
    add_command(commands, "shellenv", reads_settings=False)
    _define_doctor(commands)
    return parser


def _define_run(commands: Commands) -> None:
    parser = add_command(commands, "run")
    flags.add_sweep_flags(parser)
    flags.add_publish_flags(parser)


def _define_select(commands: Commands) -> None:
    parser = add_command(commands, "select")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCES_HELP)
    add_path(parser, "--out", "FILE", "where to write the list of cases", required=True)
    flags.add_ledger_flags(parser, default=flags.NO_LEDGER)
    add_switch(parser, "--check", "first make the checks of `doctor --repo`, as `run` does")
    add_switch(parser, "--bisections", "list no models, but the regressions to bisect")


def _define_sweep(commands: Commands) -> None:
    parser = add_command(commands, "sweep")
    flags.add_sweep_flags(parser)
    add_path(parser, "--cases", "FILE", "the list that `select` or `comment` wrote, in place of sources")


def _define_publish(commands: Commands) -> None:
    parser = add_command(commands, "publish")
    add_path(parser, "folders", "DIR", "results folders, or a folder of them", nargs="+")
    add_path(parser, "--cases", "FILE", "the list that `comment` wrote: answer it, even with no results")
    add_path(parser, "--report", "FILE", "also write the HTML report")
    flags.add_publish_flags(parser)


def _define_cluster(commands: Commands) -> None:
    parser = add_command(commands, "cluster")
    add_path(parser, "files", "FILE", 'text files, folders, or .jsonl of {"id", "log"}', nargs="+")
    add_switch(parser, "--json", "print one object an error")
    add_switch(parser, "--explain", "show the line picked, the rules applied and any fuzzy score")
    flags.add_ledger_flags(parser, default=flags.NO_LEDGER)


def _define_explain(commands: Commands) -> None:
    parser = add_command(commands, "explain", exits_1_if="there is a defect")
    flags.add_case_flags(parser, or_log=True)
    flags.add_ledger_flags(parser, default=flags.NO_LEDGER)
    parser.add_argument("--timeout", type=flags.parse_positive, metavar="SECONDS", help="time for one run of the model")
    flags.add_baseline_flag(parser)
    add_switch(parser, "--json", "print one object")
    add_path(parser, "--out", "DIR", "save the rewritten model that works, as model.onnx")


def _define_repro(commands: Commands) -> None:
    parser = add_command(commands, "repro", exits_1_if="it fails")
    flags.add_case_flags(parser, or_issue=True)
    flags.add_ledger_flags(parser)
    add_switch(parser, "--models", "for an issue, also run its full models")
    add_switch(parser, "--as-test", "print the reproducer as a test: for gen_onnx.py, and in C++")
    flags.add_limit_flags(parser)
    add_path(parser, "--save", "DIR", "keep the model and its inputs, as model.onnx and test_data_set_0")


def _define_check(commands: Commands) -> None:
    parser = add_command(commands, "check", exits_1_if="the defect of a closed issue is back")
    add_choice(parser, "--backend", BACKENDS, "default: each reproducer's own")
    flags.add_arch_flag(parser, repeatable=True)
    flags.add_ledger_flags(parser)


def _define_bisect(commands: Commands) -> None:
    parser = add_command(commands, "bisect", exits_1_if="only a range of commits is found")
    parser.add_argument("what", metavar="WHAT", help="an issue as '#12', a signature, or a model")
    parser.add_argument("--good", required=True, metavar="COMMIT", help="one that passes")
    parser.add_argument("--bad", required=True, metavar="COMMIT", help="a later one that fails")
    add_path(parser, "--checkout", "DIR", "a clone of MIGraphX, which is left as it is (default: here)", default=Path())
    parser.add_argument("--build", metavar="COMMAND", help="installs a commit into $PREFIX (default: build.command)")
    add_choice(parser, "--backend", BACKENDS, "default: the issue's, else the best")
    add_choice(parser, "--precision", PRECISIONS, "default: the issue's, else fp32")
    add_dynamic_flag(parser)
    flags.add_arch_flag(parser, repeatable=False)
    parser.add_argument("--minutes", type=flags.parse_positive, metavar="N", help="start no step after this long")
    add_switch(parser, "--json", "print one object, and the progress on standard error")
    flags.add_ledger_flags(parser)


def _define_build(commands: Commands) -> None:
    parser = add_command(commands, "build")
    add_path(parser, "--cases", "FILE", "what `comment` or `select` wrote", required=True)
    add_path(parser, "--out", "DIR", "where the outcome goes, for `publish`", required=True)
    add_choice(parser, "--backend", BACKENDS, "repeatable", action="append", required=True)
    flags.add_arch_flag(parser, repeatable=True)
    parser.add_argument("--repo", type=flags.parse_repository, metavar="OWNER/NAME", help="whose commits are fetched")


def _define_reduce(commands: Commands) -> None:
    parser = add_command(commands, "reduce")
    flags.add_case_flags(parser)
    add_path(parser, "--out", "DIR", "where to write it (default: reproducer)", default=Path("reproducer"))
    parser.add_argument(
        "--timeout",
        type=flags.parse_positive,
        metavar="SECONDS",
        help="time for the case, and again for cutting it down",
    )


def _define_diff(commands: Commands) -> None:
    parser = add_command(commands, "diff", exits_1_if="a case regressed")
    add_path(parser, "old", "OLD", "the results before")
    add_path(parser, "new", "NEW", "the results after")
    add_switch(parser, "--json", "print one object for each case that differs")


def _define_report(commands: Commands) -> None:
    parser = add_command(commands, "report")
    add_path(parser, "folders", "DIR", "results folders, or a folder of them; the latest night is shown", nargs="*")
    add_path(
        parser,
        "--out",
        "FILE",
        ".md or .csv for the accuracy table, else the page (default: report.html in the first folder)",
    )
    parser.add_argument(
        "--since", type=flags.parse_span, metavar="SPAN", help="print the status of the last days or weeks, as 7d or 2w"
    )
    flags.add_ledger_flags(parser, default=flags.AMONG_RESULTS)


def _define_comment(commands: Commands) -> None:
    parser = add_command(commands, "comment")
    add_path(parser, "--event", "FILE", "the issue_comment event (default: GITHUB_EVENT_PATH)")
    add_path(parser, "--out", "FILE", "where to write the list, if there is a command", required=True)
    add_switch(parser, "--may-build", "the workflow has a job that runs `build`")
    flags.add_ledger_flags(parser, default="the repository is that of GITHUB_REPOSITORY")


def _define_init(commands: Commands) -> None:
    parser = add_command(commands, "init", reads_settings=False)
    add_path(parser, "folder", "DIR", "the repository (default: here)", nargs="?", default=Path())
    parser.add_argument(
        "--action", metavar="OWNER/NAME@COMMIT", help="where this action is (default: where this copy came from)"
    )
    add_switch(parser, "--force", "replace files that are there")


def _define_install_ref(commands: Commands) -> None:
    parser = add_command(commands, "install-ref", reads_settings=False)
    add_switch(parser, "--driver", "also migraphx-driver: 540 MB to download, 5.3 GB unpacked")
    add_switch(
        parser,
        "--gpu",
        "also the GPU compiler, for the backends with no card, and a driver that needs none: about 100 MB",
    )
    add_switch(parser, "--force", "fetch it again, at Debian's present version")


def _define_no_card(commands: Commands) -> None:
    parser = add_command(commands, "no-card", reads_settings=False)
    parser.add_argument(
        "--arch", type=flags.parse_arch, default=DEFAULT_ARCH, metavar="GFX", help=f"default: {DEFAULT_ARCH}"
    )
    add_switch(parser, "--skip-kernels", "run the passes, and compile no kernel")
    add_switch(parser, "--emulate", "run kernels on the CPU (default: for the driver's run, verify, perf and time)")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")


def _define_doctor(commands: Commands) -> None:
    parser = add_command(commands, "doctor")
    add_choice(parser, "--backend", BACKENDS, "exit 3 unless this one works; repeatable", action="append")
    flags.add_arch_flag(parser, repeatable=True)
    flags.add_ledger_flags(parser, default=flags.NO_LEDGER)

"""What each command is for, in the order and the groups in which `--help` shows them."""

from typing import NamedTuple


class Entry(NamedTuple):
    purpose: str
    example: str = ""  # the words after the command's name


EVERYDAY = {
    "explain": Entry("say why a model or a log fails, with its issue and a workaround", "model.onnx --out works"),
    "run": Entry("test models, and write issues and a report", "'onnx-ops:resize*' --out out/try"),
    "repro": Entry("run an issue's reproducer, or one model, on this build", "'#1' --issues-dir out/try/issues"),
    "install-ref": Entry("fetch Debian's MIGraphX, for a machine without ROCm", "--gpu"),
    "doctor": Entry(
        "say what this machine can run and, with --repo, whether publishing works", "--backend migraphx-ref"
    ),
}
NOW_AND_THEN = {
    "init": Entry("write the two workflows and the settings into a repository"),
    "check": Entry("run every issue's reproducer, to see what this build fixes or brings back"),
    "bisect": Entry("find the commit that brought a failure"),
    "reduce": Entry("cut a failing model down to the few nodes that fail the same way"),
    "diff": Entry("compare two results folders"),
    "report": Entry("write a sweep's page or accuracy table, or a weekly status"),
    "cluster": Entry("group existing logs by defect"),
    "no-card": Entry("run a command, such as migraphx-driver compile, as if there were a GPU"),
    "shellenv": Entry("print the line that puts migraphx-driver and hf on PATH, and fetch the driver if need be"),
}
OF_WORKFLOWS = {
    "select": Entry("list the models to test, with those that open issues wait for"),
    "sweep": Entry("test models, and only write their results"),
    "publish": Entry("turn results into issues"),
    "comment": Entry("check the command in a comment, and write its list of cases"),
    "build": Entry("try the pull request, or run the bisections, that a list asks for"),
}
GROUPS = {"Everyday commands": EVERYDAY, "Further commands": NOW_AND_THEN, "The workflows' own steps": OF_WORKFLOWS}
ENTRIES = EVERYDAY | NOW_AND_THEN | OF_WORKFLOWS

_NAME_WIDTH = 13


def overview() -> str:
    lines = []
    for title, entries in GROUPS.items():
        lines += ["", f"{title}:"]
        for name, entry in entries.items():
            lines.append(f"  {name:{_NAME_WIDTH}}{entry.purpose}")
            if entry.example:
                lines.append(f"  {'':{_NAME_WIDTH}}  migraphx-triage {name} {entry.example}")
    return "\n".join(
        [*lines, "", "`migraphx-triage COMMAND --help` has a command's flags. README.md is the place to start."]
    )

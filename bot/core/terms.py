"""The fixed vocabulary. It imports nothing heavy, so `--help` and the workers can use it."""

from typing import Literal, get_args

Precision = Literal["fp32", "fp16", "bf16", "int8", "fp8"]
# The least and the greatest size of each axis of an input. They are equal for an axis that is fixed.
Ranges = tuple[tuple[int, int], ...]
Stage = Literal["fetch", "inputs", "parse", "quantize", "compile", "run", "verify"]
Blame = Literal["compiler", "setup", "model", "infrastructure"]
Status = Literal["pass", "fail", "skip"]
SkipReason = Literal["gone", "gated", "too-large", "too-slow", "inconclusive", "not-run", "sick-runner"]
# How a backend failed: `error` is a telling message. It is empty if the backend did not fail.
Symptom = Literal["", "error", "crash", "hang", "wrong"]
# What a case says about one signature. `further`: it fails only at a later stage.
Observation = Literal["fails", "passes", "further", "fails otherwise", "not run"]
# The commands that a comment can give.
Verb = Literal["retest", "split", "tie", "untie", "bisect"]
# What the GPU compiler had in place of a card. It is empty if there was one, or if that compiler did not run.
Device = Literal["", "stand-in", "cross-compiled", "emulated"]
# What shows, apart from the emulator, that a failure of an emulated run is the compiler's.
Witness = Literal["", "reference target", "pass", "plain kernel", "optimizer", "assert"]
# The parts of the compiler, in the order in which a model passes through them.
Part = Literal["parser", "optimizer", "GPU", "ONNX Runtime provider"]

PRECISIONS: tuple[Precision, ...] = get_args(Precision)
CALIBRATED: tuple[Precision, ...] = ("int8", "fp8")  # their quantizers first run the model, to find its scales
STAGES: tuple[Stage, ...] = get_args(Stage)
PARTS: tuple[Part, ...] = get_args(Part)
VERBS: tuple[Verb, ...] = get_args(Verb)
# The stages in which a backend builds its program, and needs no input values yet.
BUILDING_STAGES: tuple[Stage, ...] = ("parse", "quantize", "compile")

FORMAT = 1  # of cases.json, results.jsonl, run.json and the issue marker
LEDGER_FORMAT = 2
OWN_LINE = "migraphx-triage: "  # starts each line that the bot adds to a log
STAND_IN_LINE = OWN_LINE + "stand-in: "  # the stand-in for the card was asked for what it cannot do
EMULATOR_LINE = OWN_LINE + "emulator: "
COMPILED_LINE = OWN_LINE + "compiled"  # compiling succeeded, so nothing printed before this is a failure's cause
NO_REPRODUCER = "Found no reproducer. "  # starts the note that says why
DOING: dict[Stage, str] = {
    "fetch": "fetching",
    "inputs": "making inputs",
    "parse": "parsing",
    "quantize": "quantizing",
    "compile": "compiling",
    "run": "running",
    "verify": "verifying",
}


def is_before(stage: Stage, other: Stage) -> bool:
    return STAGES.index(stage) < STAGES.index(other)

"""From how a worker ended to a verdict, case by case."""

import math
import signal

import pytest

from bot.backends.jobs import CaseReport
from bot.core.backends import BACKENDS
from bot.core.findings import Finding
from bot.process.messages import Outcome
from bot.signatures.fingerprint import Signer
from bot.sweep.verdict import judge

THROW = "migraphx_parse_onnx: Error: ./src/onnx/onnx_parser.cpp:582: parse_graph: Unknown operator: Foo"
NO_DEVICE = "probe: hipGetDeviceCount said: no ROCm-capable device is detected"
ASSERTION = "python: /src/shape.cpp:90: void check(): Assertion `lens.size() > 0' failed."
TRACEBACK = 'Traceback (most recent call last):\n  File "worker.py", line 1, in run\n'
SEGFAULT = -signal.SIGSEGV
MATCH = Finding("match", output="y")
UNSURE = Finding("inconclusive", "it is all NaN", "u")
DRIFT = Finding("drift", "3 of 4 differ", "z")


def judged(outcome, backend="migraphx-gpu"):
    return judge(outcome, BACKENDS[backend], Signer())


def reported(ending, stage="parse", log="", **report):
    return Outcome(stage=stage, log=log, report=CaseReport(ending=ending, **report))


def compared(*findings, **report):
    return reported("done", "verify", findings=findings, **report)


def table(names, cases):
    return pytest.mark.parametrize(names, cases.values(), ids=list(cases))


@table(
    ("outcome", "stage", "symptom", "died", "last_line"),
    {
        "an error with a message": (reported("error", log=THROW), "parse", "error", False, THROW),
        "an error without one": (
            reported("error", "compile"), "compile", "crash", True, "Error without a cause while compiling",
        ),
        "a signal": (Outcome(stage="run", status=SEGFAULT), "run", "crash", True, "(signal 11) while running"),
        "a signal while comparing is the run's": (
            Outcome(stage="verify", status=SEGFAULT), "run", "crash", True, "(signal 11) while running",
        ),
        "a signal outranks a report": (
            Outcome(stage="run", status=SEGFAULT, report=CaseReport(ending="done")),
            "run", "crash", True, "(signal 11) while running",
        ),
        "a signal after a traceback": (
            Outcome(stage="run", status=SEGFAULT, log=TRACEBACK), "run", "crash", True, "(signal 11) while running",
        ),
        "a failed assertion": (
            Outcome(stage="compile", status=-signal.SIGABRT, log=ASSERTION),
            "compile", "error", True, "(signal 6) while compiling",
        ),
        "an exit status": (Outcome(stage="compile", status=3), "compile", "crash", True, "status 3 while compiling"),
        "a clean exit with no report": (Outcome(stage="run"), "run", "crash", True, "Exit status 0 while running"),
        "an unknown stage counts as the first": (
            Outcome(stage="other", status=SEGFAULT), "parse", "crash", True, "(signal 11) while parsing",
        ),
        "a time-out": (
            Outcome(stage="run", limit="time", status=-signal.SIGKILL), "run", "hang", True, "Time-out while running",
        ),
        "wrong values": (compared(MATCH, DRIFT), "verify", "wrong", False, "output 'z': wrong values: 3 of 4 differ"),
        "wrong values beside no proof": (compared(UNSURE, DRIFT), "verify", "wrong", False, "3 of 4 differ"),
        "too few outputs": (
            compared(Finding("count", "1, not 2")), "verify", "wrong", False, "\n  wrong number of outputs: 1, not 2",
        ),
    },
)  # fmt: skip
def test_what_is_the_compiler_s_failure(outcome, stage, symptom, died, last_line):
    verdict = judged(outcome)
    assert verdict.status == "fail"
    assert verdict.blame == "compiler"
    assert verdict.stage == stage
    assert verdict.symptom == symptom
    assert verdict.died == died
    assert verdict.log.endswith(f"{last_line}\n")
    assert verdict.fingerprint == Signer()(verdict.log)


@table(
    ("outcome", "title"),
    {
        "no library": (reported("unavailable", detail="It does not load"), "It does not load"),
        "no card": (reported("error", log=NO_DEVICE), "No ROCm-capable device is detected"),
        "killed from outside": (Outcome(stage="run", status=-signal.SIGKILL), "The system killed the worker"),
        "a bug of ours": (Outcome(stage="run", status=1, log=f"{TRACEBACK}KeyError: 'x'"), "The bot's own worker"),
        "dead before any stage": (Outcome(status=SEGFAULT), "The bot's own worker failed"),
        "a report with no stage": (reported("done", stage=""), "The bot's own worker failed"),
    },
)
def test_what_is_the_machine_s_failure(outcome, title):
    verdict = judged(outcome)
    assert verdict.status == "fail"
    assert verdict.blame == "infrastructure"
    assert verdict.title.startswith(title)
    assert outcome.log in verdict.log
    assert not verdict.died


def test_python_running_out_of_memory_is_not_a_bug_of_ours():
    verdict = judged(Outcome(stage="compile", status=1, log=f"{TRACEBACK}MemoryError: std::bad_alloc"))
    assert verdict.blame == "compiler"
    assert verdict.died


@table(
    ("outcome", "stage", "reason", "note"),
    {
        "past the memory limit": (Outcome(stage="compile", limit="memory"), "compile", "too-large", "memory-gb"),
        "slow to run": (Outcome(stage="run", limit="time"), "run", "too-slow", "slow by design"),
        "slow to compare": (Outcome(stage="verify", limit="time"), "run", "too-slow", "slow by design"),
        "we cannot feed it": (reported("harness", "run", detail="No strings"), "run", "inconclusive", "No strings"),
        "no output proves anything": (compared(UNSURE), "verify", "inconclusive", "'u' proves nothing: it is all NaN"),
    },
)
def test_what_is_skipped_on_the_reference_target(outcome, stage, reason, note):
    verdict = judged(outcome, "migraphx-ref")
    assert verdict.status == "skip"
    assert verdict.blame is None
    assert verdict.stage == stage
    assert verdict.reason == reason
    assert note in verdict.notes[0]


def test_a_target_that_is_slow_by_design_must_still_compile_in_time():
    assert judged(Outcome(stage="compile", limit="time"), "migraphx-ref").symptom == "hang"


@table(
    ("outcome", "notes"),
    {
        "every output matches": (compared(MATCH, MATCH), []),
        "it was only to compile": (reported("done", "compile"), []),
        "a throw that was survived": (reported("done", "compile", THROW), []),
        "one output proves nothing": (compared(MATCH, UNSURE), ["Output 'u' proves nothing: it is all NaN"]),
        "a padded output, said once": (
            compared(*[Finding("match", output="y", padded=True)] * 2, notes=("The worker's note",)),
            ["Output 'y' is padded, and its leading rows are right.", "The worker's note"],
        ),
        "five remarks at most": (
            compared(MATCH, *(Finding("inconclusive", "empty", name) for name in "abcdefg")),
            [f"Output '{name}' proves nothing: empty" for name in "abcde"],
        ),
    },
)
def test_what_passes(outcome, notes):
    verdict = judged(outcome)
    assert verdict.status == "pass"
    assert verdict.stage == outcome.stage
    assert list(verdict.notes) == notes


def test_wrong_outputs_are_all_kept_and_the_first_five_are_logged():
    wrong = (Finding("shape", "[2], not [3]", "first"), *[DRIFT] * 6)
    verdict = judged(compared(MATCH, *wrong))
    assert verdict.title == "Wrong output: wrong shape"
    assert verdict.wrong == wrong
    assert "Wrong output in 7 of 8\n" in verdict.log
    assert verdict.log.count("  output ") == 5


@table(
    ("findings", "error"),
    {
        "none was measured": ([("match", None)], None),
        "the largest, to three digits": ([("match", 1e-6), ("match", 0.00123456)], 0.00123),
        "only of wrong outputs, if any": ([("match", 0.9), ("drift", 0.5)], 0.5),
        "only finite ones": ([("drift", math.inf), ("drift", math.nan), ("drift", 0.25)], 0.25),
    },
)
def test_the_error_that_is_recorded(findings, error):
    assert judged(compared(*(Finding(kind, error=size) for kind, size in findings))).error == error


@pytest.mark.parametrize(("finding", "data_set"), [(DRIFT, 2), (MATCH, 0), (UNSURE, 0)])
def test_only_a_failure_names_its_data_set(finding, data_set):
    assert judged(compared(finding, data_set=2)).data_set == data_set

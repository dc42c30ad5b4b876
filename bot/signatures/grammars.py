"""How each library words its errors: an ordered table, innermost and most telling first.

The first grammar that finds a line wins, so a cause comes before the wrappers that follow it in a log.
Each has a log under tests/logs. Patterns only ever see a window of one line, and their repeats are bounded.
"""

import re
from dataclasses import dataclass

from bot.core.terms import OWN_LINE, Blame


@dataclass(frozen=True)
class Grammar:
    """`needle` finds lines cheaply. `pattern` must then match, and `message` is expanded from its groups."""

    name: str
    needle: str
    pattern: re.Pattern[str]
    message: str = ""  # empty: the group named `message`
    blame: Blame = "compiler"
    last: bool = False  # take the log's last such line: earlier ones were caught and survived
    symptom: str = ""  # set where the line names no cause


def _grammar(
    name: str,
    needle: str,
    pattern: str,
    message: str = "",
    blame: Blame = "compiler",
    *,
    last: bool = False,
    symptom: str = "",
) -> Grammar:
    return Grammar(name, needle, re.compile(pattern), message, blame, last, symptom)


_MESSAGE = r"(?P<message>\S.*)"
_FUNCTION = r"(?:operator ?(?:\(\)|\[\]|[^\s:]{1,20})|~?[a-z_]\w{0,80})"
_SITE = r"(?P<site>\.[ch]pp:\d{1,7})"
_THROW = rf"{_SITE}: (?!error:|warning:|note:|runtime error:)(?:(?P<function>{_FUNCTION}): )?{_MESSAGE}"
_INFRA: Blame = "infrastructure"

# The bot's own verdicts. They outrank whatever the library printed on the way and survived.
_OWN = [
    _grammar("own-verdict", OWN_LINE + "verdict: ", rf"^{OWN_LINE}verdict: {_MESSAGE}", blame="setup"),
    _grammar("own-cause", OWN_LINE + "cause: ", rf"^{OWN_LINE}cause: {_MESSAGE}"),
    _grammar(
        "own-finding", OWN_LINE + "symptom: ", rf"^{OWN_LINE}symptom: (?P<message>(?:Wrong|Time-out).*)", symptom="own"
    ),
]

_MACHINE = [
    _grammar("disk-full", "No space left on device", r"(?P<message>No space left on device)", blame=_INFRA),
    _grammar(
        "loader",
        ": cannot open shared object file",
        r"(?<![\w+.-])([\w+-]{1,80})\.so[\d.]{0,20}: cannot open shared object file",
        r"Cannot load the library `\1`",
        _INFRA,
    ),
    _grammar(
        "loader-symbol",
        "undefined symbol: ",
        r"(?<![\w+.-])([\w+-]{1,80})[\w.-]{0,60}: undefined symbol: (\w{1,300})",
        r"`\1` needs the undefined symbol `\2`",
        _INFRA,
    ),
    _grammar(
        "loader-version",
        "' not found (required by",
        r"version [`']([A-Za-z]{1,20})_[\d.]{1,12}' not found",
        r"The system's \1 is too old for a library",
        _INFRA,
    ),
    _grammar(
        "tensile-library",
        "TensileLibrary",
        r"(rocBLAS|rocblaslt) error: (?:Cannot read|Could not (?:load|initialize))",
        r"`\1` has no Tensile library for this GPU",
        _INFRA,
    ),
    _grammar("hip-no-device", "no ROCm-capable device", r"device is", "No ROCm-capable device is detected", _INFRA),
    _grammar(
        "hip-no-binary", "hipErrorNoBinaryForGpu", r"(hipErrorNoBinaryForGpu)", r"\1: no code for this GPU", _INFRA
    ),
]

_HUB = [
    _grammar("hub-gated", "gated repo", r"access (?:a )?gated repo", "The Hub repository is gated", "setup"),
    _grammar("hub-gated-class", "GatedRepoError: ", r"Error: ", "The Hub repository is gated", "setup"),
    _grammar(
        "hub-not-found",
        " Not Found for url",
        r"(Repository|Revision|Entry) Not Found for url",
        r"Not found on the Hub: `\1`",
        "setup",
    ),
    _grammar(
        "hub-not-found-class",
        "NotFoundError: 4",
        r"(Repository|Revision|Entry)NotFoundError: 4",
        r"Not found on the Hub: `\1`",
        "setup",
    ),
    _grammar("hub-size", "Consistency check failed", r"check failed", "A download has the wrong size", _INFRA),
    _grammar("http-status", " Error", r"\b([45]\d\d) (?:Client|Server) Error", r"HTTP status \1", _INFRA),
    _grammar("httpx-status", " error '", r"(?:Client|Server) error '([45]\d\d) ", r"HTTP status \1", _INFRA),
    _grammar("network-timeout", "ead timed out", r"timed out", "The network timed out", _INFRA),
    _grammar(
        "network-connect",
        "[Errno ",
        r"\] (Name or service not known|Temporary failure in name resolution|Connection refused"
        r"|Network is unreachable|Connection reset by peer)",
        r"Network failure: \1",
        _INFRA,
    ),
]

_NATIVE = [
    _grammar("llvm-fatal", "LLVM ERROR: ", rf"LLVM ERROR: {_MESSAGE}"),
    _grammar(
        "clang",
        "error: ",
        rf"(?:^|:\d{{1,7}}:\d{{1,5}}: |\b(?:lld|clang[+\w-]{{0,6}}): )(?:fatal )?error: (?!subprocess){_MESSAGE}",
        r"Kernel compile error: \g<message>",
    ),
    _grammar(
        "assert",
        "ssertion ",
        rf"(?:{_SITE}|\.(?:h|c|cc|tcc):\d+|(?P<header>/c\+\+/)).{{0,1500}}?"
        r"[Aa]ssertion [`'](?P<message>.{1,900})' failed",
        r"Assertion `\g<message>` failed",
    ),
    _grammar("bare-assert", "ssertion ", r"[Aa]ssertion [`'](.{1,900})' failed", r"Assertion `\1` failed"),
    _grammar(
        "miopen",
        "MIOpen Error: ",
        rf"MIOpen Error: (?:\S{{0,500}}:\d{{1,7}}: )?{_MESSAGE}",
        r"MIOpen: \g<message>",
    ),
    _grammar("rocblas", "rocBLAS error", rf"rocBLAS error:? {_MESSAGE}", r"rocBLAS: \g<message>"),
    _grammar("hipblaslt", "rocblaslt error: ", rf"rocblaslt error: {_MESSAGE}", r"hipBLASLt: \g<message>"),
    _grammar("migraphx-throw", "pp:", _THROW, last=True),
    _grammar("migraphx-c-api", " Error: ", rf"(?:MIGraphX|migraphx_\w{{1,60}}:) Error: {_MESSAGE}", last=True),
    _grammar(
        "mlir", "Error: ", r"^Error: (?P<message>(?:'\w+\.[\w.]+' op|failed to legalize) .*)", r"MLIR: \g<message>"
    ),
    _grammar("hsa", "HSA_STATUS_ERROR_", r"(HSA_STATUS_ERROR_(?!MEMORY|EXCEPTION|ILLEGAL)\w{1,60})", r"\1"),
]

_RUNTIMES = [
    _grammar("ort-status", "[ONNXRuntimeError] : ", rf"\[ONNXRuntimeError\] : \d+ : \w+ : {_MESSAGE}", last=True),
    _grammar("ort-node", "Non-zero status code", r"(?P<message>Non-zero status code returned .*)"),
    _grammar("ort-provider", "EP Error ", rf"EP Error (?!\*){_MESSAGE}", blame="setup"),
    _grammar("ort-log", "[E:onnxruntime", rf"\[E:onnxruntime[^\]]{{0,300}}\] {_MESSAGE}"),
    _grammar(
        "library-status",
        "_STATUS_",
        r"\b((?:HIP|ROC)[A-Z]{3,8}_STATUS_(?!SUCCESS)[A-Z_]{3,40})",
        r"\1",
    ),
    _grammar("hip", "HIP error: ", rf"HIP error: {_MESSAGE}", r"HIP: \g<message>"),
    _grammar("terminate", "what():", rf"what\(\): +{_MESSAGE}", last=True),
    _grammar(
        "python",
        "Error: ",
        r"(?<![\w.])(?:[a-z_][\w]{0,40}\.){0,6}(?P<message>[A-Z]\w{0,60}Error: \S.*)",
        blame="setup",
    ),
    _grammar("python-exception", "Exception: ", r"(?P<message>\b\w{0,60}Exception: \S.*)", blame="setup"),
]

_SYMPTOMS = [
    _grammar("own-symptom", OWN_LINE + "symptom: ", rf"^{OWN_LINE}symptom: {_MESSAGE}", last=True, symptom="own"),
    _grammar("gpu-fault", "Memory access fault", r"by GPU", "GPU memory fault", symptom="crash"),
    _grammar("hsa-fault", "HSA_STATUS_ERROR_", r"ERROR_(?:MEMORY|EXCEPTION|ILLEGAL)", "GPU fault", symptom="crash"),
    _grammar("gpu-hang", "GPU Hang", r"GPU Hang", "GPU hang", symptom="crash"),
    _grammar(
        "heap",
        "(): ",
        r"\b(?:malloc|free|realloc|munmap_chunk|malloc_consolidate|mremap_chunk)\(\): ",
        "Heap corruption",
        symptom="crash",
    ),
    _grammar(
        "heap-corrupted",
        "corrupt",
        r"double free or corruption|corrupted (?:size|double-linked|top size)",
        "Heap corruption",
        symptom="crash",
    ),
    _grammar("stack-smash", "stack smashing", r"smashing detected", "Stack corruption", symptom="crash"),
    _grammar("bad-alloc", "std::bad_alloc", r"(?P<message>std::bad_alloc)", symptom="crash"),
    _grammar("segfault", "egmentation fault", r"fault", "Segmentation fault", symptom="crash"),
    _grammar("signal", "SIG", r"\b(?P<message>SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL|TRAP))\b", symptom="crash"),
    _grammar(
        "shell-signal",
        "(core dumped)",
        r"(?P<message>Aborted|Bus error|Floating point exception|Illegal instruction)",
        symptom="crash",
    ),
    _grammar("uncaught", "terminate called", r"terminate called", "Uncaught exception", symptom="crash"),
    _grammar(
        "verify",
        "FAILED",
        r"^FAILED(?:: \S+)?\s*$|not within tolerance|output mismatch",
        "Wrong output",
        symptom="wrong",
    ),
]

_HARNESS = [
    _grammar("harness", "[FAIL] ", rf"\[FAIL\] \S{{1,300}}: {_MESSAGE}", blame="setup"),
]

GRAMMARS: tuple[Grammar, ...] = (*_OWN, *_MACHINE, *_HUB, *_NATIVE, *_RUNTIMES, *_SYMPTOMS, *_HARNESS)

_GENERIC_START = re.compile(
    r"No configs to tune|Compilation failed|Assertion `(?:false|0)` failed"
    r"|(?:\w+Error: )?(?:std::\w+$|(?:std::)?(?:vector|map|unordered_map|basic_string|_Map_base|array)::"
    r"|cannot create std::|bad optional access|Unknown (?:exception|error)$|Caught an unknown exception)"
)


def is_generic(message: str) -> bool:
    """Whether many unrelated defects share this message. A log that holds nothing better has only a symptom."""
    return (
        "Failed to call function" in message
        or "HIPRTC_ERROR_COMPILATION" in message
        or "miopenStatusUnknownError" in message
        or "an illegal memory access" in message
        or ("migraphx-hiprtc-driver" in message and " exited with status" in message)
        or bool(_GENERIC_START.match(message))
    )


# Lines that look like errors and are not.
HARMLESS = re.compile(
    r"\[[WIV]:onnxruntime|\[libprotobuf (?:INFO|WARNING)|\[(?:WARN|WARNING|INFO|DEBUG|TRACE)\]|: Warning \["
)

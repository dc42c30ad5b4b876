"""How each library words its errors: an ordered table, with the innermost and most specific first.

The first grammar that finds a line wins, so a cause comes before the wrappers that follow it in a log.
Each has a log under tests/logs. Patterns only ever see a window of one line, and their repeats are bounded.
"""

import re
from dataclasses import dataclass

from bot.core.terms import EMULATOR_LINE, OWN_LINE, STAND_IN_LINE, Blame


@dataclass(frozen=True, kw_only=True)
class Grammar:
    """One way of wording an error. `needle` is plain text that finds lines cheaply, and `pattern` must then match.

    A pattern may have these named groups: `message`, `site` for the file and line of a throw, `function` for the
    function that threw, and `cpp_library` if the line comes from inside the C++ standard library.
    """

    name: str
    needle: str
    pattern: re.Pattern[str]
    beside: str = ""  # text that the log must hold too, anywhere
    message: str = ""  # a template that is filled from the groups; if it is empty, the group `message` is used
    blame: Blame = "compiler"
    last: bool = False  # take the log's last such line, as the earlier ones were caught and survived
    symptom_only: bool = False  # the line says what happened, and names no cause
    follows_errors: bool = False  # the line is printed beside other errors, so it is no further error
    repeats_cause: bool = False  # beside another error, the line most often only passes that one on
    site_is_linked: bool = False  # `site` is a place in the compiler's source, which issues link to
    may_wrap: bool = False  # in a hard-wrapped paste, a line that ends in a colon goes on below

    def message_of(self, match: re.Match[str]) -> str:
        if self.message:
            return match.expand(self.message).strip()
        return match["message"].strip()


NO_CONFIGS = "No configs to tune"
SWALLOWED = "Exception in "  # starts the line for a throw that the GPU target caught in a kernel's generator

_MESSAGE = r"(?P<message>\S.*)"
_FUNCTION = r"(?:operator ?(?:\(\)|\[\]|[^\s:]{1,20})|~?[a-z_]\w{0,80})"
_SITE = r"(?P<site>\.[ch]pp:\d{1,7})"
_THROW = rf"{_SITE}: (?!error:|warning:|note:|runtime error:)(?:(?P<function>{_FUNCTION}): )?{_MESSAGE}"

# The bot's own verdicts outrank whatever the library printed on the way and survived.
_OWN = [
    Grammar(
        name="own-verdict",
        needle=OWN_LINE + "verdict: ",
        pattern=re.compile(rf"^{OWN_LINE}verdict: {_MESSAGE}"),
        blame="setup",
    ),
    Grammar(
        name="own-cause",
        needle=OWN_LINE + "cause: ",
        pattern=re.compile(rf"^{OWN_LINE}cause: {_MESSAGE}"),
    ),
    Grammar(
        name="own-finding",
        needle=OWN_LINE + "symptom: ",
        pattern=re.compile(rf"^{OWN_LINE}symptom: (?P<message>(?:Wrong|Time-out).*)"),
        symptom_only=True,
    ),
    Grammar(  # by the emulator's check, or by MIGraphX's own in a kernel, which serves all operators
        name="out-of-bounds",
        needle="ut of bounds",
        pattern=re.compile(rf"(?:{EMULATOR_LINE}|: error: )(?P<message>out of bounds:|Out of bounds access(?= at ))"),
        message="Out of bounds access",
        symptom_only=True,
    ),
]

# The machine is broken, or lacks a library.
_MACHINE = [
    Grammar(
        name="emulator",
        needle=EMULATOR_LINE + "cannot go on: ",
        pattern=re.compile(rf"{EMULATOR_LINE}cannot go on: (.{{1,300}})"),
        message=r"The emulator cannot go on: \1",
        blame="infrastructure",
    ),
    Grammar(
        name="stand-in",
        needle=STAND_IN_LINE,
        pattern=re.compile(rf"{STAND_IN_LINE}(\w{{1,100}}) (.{{1,100}})"),
        message=r"The stand-in for the card cannot go on: `\1` \2",
        blame="infrastructure",
    ),
    Grammar(
        name="disk-full",
        needle="No space left on device",
        pattern=re.compile(r"(?P<message>No space left on device)"),
        blame="infrastructure",
    ),
    Grammar(
        name="loader",
        needle=": cannot open shared object file",
        pattern=re.compile(r"(?<![\w+.-])([\w+-]{1,80})\.so[\d.]{0,20}: cannot open shared object file"),
        message=r"Cannot load the library `\1`",
        blame="infrastructure",
    ),
    Grammar(
        name="loader-symbol",
        needle="undefined symbol: ",
        pattern=re.compile(r"(?<![\w+.-])([\w+-]{1,80})[\w.-]{0,60}: undefined symbol: (\w{1,300})"),
        message=r"`\1` needs the undefined symbol `\2`",
        blame="infrastructure",
    ),
    Grammar(
        name="loader-version",
        needle="' not found (required by",
        pattern=re.compile(r"version [`']([A-Za-z]{1,20})_[\d.]{1,12}' not found"),
        message=r"The system's \1 is too old for a library",
        blame="infrastructure",
    ),
    Grammar(
        name="tensile-library",
        needle="TensileLibrary",
        pattern=re.compile(r"(rocBLAS|rocblaslt) error: (?:Cannot read|Could not (?:load|initialize))"),
        message=r"`\1` has no Tensile library for this GPU",
        blame="infrastructure",
    ),
    Grammar(
        name="hip-no-device",
        needle="no ROCm-capable device",
        pattern=re.compile(r"device is"),
        message="No ROCm-capable device is detected",
        blame="infrastructure",
    ),
    Grammar(
        name="hip-no-binary",
        needle="hipErrorNoBinaryForGpu",
        pattern=re.compile(r"(hipErrorNoBinaryForGpu)"),
        message=r"\1: no code for this GPU",
        blame="infrastructure",
    ),
]

# Each of these has another remedy: to log in, to ask for access, or to make a new token.
_TOKEN_IS_MISSING = "The Hub repository is gated, and no valid token was sent"
_TOKEN_LACKS_ACCESS = "The Hub repository is gated, and the token has no access"
_TOKEN_IS_INVALID = "The Hub does not accept the token"

# A download failed, from the Hugging Face Hub or elsewhere.
_HUB = [
    Grammar(
        name="hub-token-invalid",
        needle="Invalid credentials in Authorization",
        pattern=re.compile(r"Authorization header"),
        message=_TOKEN_IS_INVALID,
        blame="setup",
    ),
    Grammar(
        name="hub-token-expired",
        needle="Access Token ",
        pattern=re.compile(r"Access Token .{0,200}is expired"),
        message=_TOKEN_IS_INVALID,
        blame="setup",
    ),
    Grammar(
        name="hub-gated-status",
        needle="GatedRepoError: 403 ",
        pattern=re.compile(r"Error: "),
        message=_TOKEN_LACKS_ACCESS,
        blame="setup",
    ),
    Grammar(
        name="hub-gated-forbidden",
        needle="gated repo",
        beside="403 Client Error",
        pattern=re.compile(r"gated repo"),
        message=_TOKEN_LACKS_ACCESS,
        blame="setup",
    ),
    Grammar(
        name="hub-gated-refused",
        needle="not in the authorized list",
        pattern=re.compile(r"is restricted"),
        message=_TOKEN_LACKS_ACCESS,
        blame="setup",
    ),
    Grammar(
        name="hub-gated-scope",
        needle="access to public gated repositories",
        pattern=re.compile(r"enable access"),
        message=_TOKEN_LACKS_ACCESS,
        blame="setup",
    ),
    Grammar(
        name="hub-gated",
        needle="gated repo",
        pattern=re.compile(r"access (?:a )?gated repo"),
        message=_TOKEN_IS_MISSING,
        blame="setup",
    ),
    Grammar(
        name="hub-gated-class",
        needle="GatedRepoError: ",
        pattern=re.compile(r"Error: "),
        message=_TOKEN_IS_MISSING,
        blame="setup",
    ),
    Grammar(
        name="hub-not-found-with-token",
        needle="Found",
        beside="404 Client Error",
        pattern=re.compile(r"Repository(?: Not Found for url|NotFoundError: 4)"),
        message="The Hub has no such repository for this token",
        blame="setup",
    ),
    Grammar(
        name="hub-not-found",
        needle=" Not Found for url",
        pattern=re.compile(r"(Repository|Revision|Entry) Not Found for url"),
        message=r"Not found on the Hub: `\1`",
        blame="setup",
    ),
    Grammar(
        name="hub-not-found-class",
        needle="NotFoundError: 4",
        pattern=re.compile(r"(Repository|Revision|Entry)NotFoundError: 4"),
        message=r"Not found on the Hub: `\1`",
        blame="setup",
    ),
    Grammar(
        name="hub-size",
        needle="Consistency check failed",
        pattern=re.compile(r"check failed"),
        message="A download has the wrong size",
        blame="infrastructure",
    ),
    Grammar(
        name="http-status",
        repeats_cause=True,
        needle=" Error",
        pattern=re.compile(r"\b([45]\d\d) (?:Client|Server) Error"),
        message=r"HTTP status \1",
        blame="infrastructure",
    ),
    Grammar(
        name="httpx-status",
        repeats_cause=True,
        needle=" error '",
        pattern=re.compile(r"(?:Client|Server) error '([45]\d\d) "),
        message=r"HTTP status \1",
        blame="infrastructure",
    ),
    Grammar(
        name="network-timeout",
        needle="ead timed out",
        pattern=re.compile(r"timed out"),
        message="The network timed out",
        blame="infrastructure",
    ),
    Grammar(
        name="network-connect",
        needle="[Errno ",
        pattern=re.compile(
            r"\] (Name or service not known|Temporary failure in name resolution|Connection refused"
            r"|Network is unreachable|Connection reset by peer)"
        ),
        message=r"Network failure: \1",
        blame="infrastructure",
    ),
]

# MIGraphX reports an error, or a compiler or library beneath it does.
_NATIVE = [
    Grammar(
        name="llvm-fatal",
        needle="LLVM ERROR: ",
        pattern=re.compile(rf"LLVM ERROR: {_MESSAGE}"),
    ),
    Grammar(
        name="clang",
        needle="error: ",
        pattern=re.compile(
            rf"(?:^|:\d{{1,7}}:\d{{1,5}}: |\b(?:lld|clang[+\w-]{{0,6}}): |\[Build\w{{1,9}}\] )"
            rf"(?:fatal )?error: (?!subprocess){_MESSAGE}"
        ),
        message=r"Kernel compile error: \g<message>",
    ),
    Grammar(
        name="assert",
        site_is_linked=True,
        needle="ssertion ",
        pattern=re.compile(
            rf"(?:{_SITE}|\.(?:h|c|cc|tcc):\d+|(?P<cpp_library>/c\+\+/)).{{0,1500}}?"
            r"[Aa]ssertion [`'](?P<message>.{1,900})' failed"
        ),
        message=r"Assertion `\g<message>` failed",
    ),
    Grammar(
        name="bare-assert",
        needle="ssertion ",
        pattern=re.compile(r"[Aa]ssertion [`'](.{1,900})' failed"),
        message=r"Assertion `\1` failed",
    ),
    Grammar(
        name="miopen-comgr",
        needle="MIOpen(HIP): Error [",
        beside="Code object build failed",
        pattern=re.compile(r"Error \[(?!Do\]|Build|Compile\])(\w{1,40})\] '\w+\(.{0,600}: ([A-Z_]{3,40}) \(\d+\)"),
        message=r"MIOpen: the kernel compiler's `\1` gives \2",
    ),
    Grammar(
        name="miopen",
        needle="MIOpen Error: ",
        pattern=re.compile(rf"MIOpen Error: (?:\S{{0,500}}:\d{{1,7}}: )?{_MESSAGE}"),
        message=r"MIOpen: \g<message>",
    ),
    Grammar(
        name="rocblas",
        needle="rocBLAS error",
        pattern=re.compile(rf"rocBLAS error:? {_MESSAGE}"),
        message=r"rocBLAS: \g<message>",
    ),
    Grammar(
        name="hipblaslt",
        needle="rocblaslt error: ",
        pattern=re.compile(rf"rocblaslt error: {_MESSAGE}"),
        message=r"hipBLASLt: \g<message>",
    ),
    Grammar(
        name="migraphx-throw",
        site_is_linked=True,
        needle="pp:",
        pattern=re.compile(_THROW),
        last=True,
        may_wrap=True,
    ),
    Grammar(
        name="swallowed",
        needle=SWALLOWED,
        pattern=re.compile(rf"^{SWALLOWED}(?P<operator>[\w:]{{1,100}}): {_MESSAGE}"),
        message=r"The kernel of `\g<operator>` cannot be made: \g<message>",
        repeats_cause=True,
        last=True,
    ),
    Grammar(
        name="migraphx-c-api",
        needle=" Error: ",
        pattern=re.compile(rf"(?:MIGraphX|migraphx_\w{{1,60}}:) Error: {_MESSAGE}"),
        last=True,
    ),
    Grammar(
        name="mlir",
        repeats_cause=True,
        needle="Error: ",
        pattern=re.compile(r"^Error: (?P<message>(?:'\w+\.[\w.]+' op|failed to legalize) .*)"),
        message=r"MLIR: \g<message>",
    ),
    Grammar(
        name="hsa",
        needle="HSA_STATUS_ERROR_",
        pattern=re.compile(r"(HSA_STATUS_ERROR_(?!MEMORY|EXCEPTION|ILLEGAL)\w{1,60})"),
        message=r"\1",
    ),
]

# Runtimes often only pass on one of the errors above, so they come after them.
_RUNTIMES = [
    Grammar(
        name="ort-status",
        needle="[ONNXRuntimeError] : ",
        pattern=re.compile(rf"\[ONNXRuntimeError\] : \d+ : \w+ : {_MESSAGE}"),
        last=True,
    ),
    Grammar(
        name="ort-node",
        needle="Non-zero status code",
        pattern=re.compile(r"(?P<message>Non-zero status code returned .*)"),
    ),
    Grammar(
        name="ort-provider",
        needle="EP Error ",
        pattern=re.compile(rf"EP Error (?!\*){_MESSAGE}"),
        blame="setup",
    ),
    Grammar(
        name="ort-log",
        needle="[E:onnxruntime",
        pattern=re.compile(rf"\[E:onnxruntime[^\]]{{0,300}}\] {_MESSAGE}"),
    ),
    Grammar(
        name="library-status",
        repeats_cause=True,
        needle="_STATUS_",
        pattern=re.compile(r"\b((?:HIP|ROC)[A-Z]{3,8}_STATUS_(?!SUCCESS)[A-Z_]{3,40})"),
        message=r"\1",
    ),
    Grammar(
        name="hip",
        needle="HIP error: ",
        pattern=re.compile(rf"HIP error: {_MESSAGE}"),
        message=r"HIP: \g<message>",
    ),
    Grammar(
        name="terminate",
        repeats_cause=True,
        needle="what():",
        pattern=re.compile(rf"what\(\): +{_MESSAGE}"),
        last=True,
    ),
    Grammar(
        name="python",
        repeats_cause=True,
        needle="Error: ",
        pattern=re.compile(r"(?<![\w.])(?:[a-z_][\w]{0,40}\.){0,6}(?P<message>[A-Z]\w{0,60}Error: \S.*)"),
        blame="setup",
    ),
    Grammar(
        name="python-exception",
        repeats_cause=True,
        needle="Exception: ",
        pattern=re.compile(r"(?P<message>\b\w{0,60}Exception: \S.*)"),
        blame="setup",
    ),
]

# These lines say that a case crashed or gave a wrong output, and not why.
_SYMPTOMS = [
    Grammar(
        name="own-symptom",
        needle=OWN_LINE + "symptom: ",
        pattern=re.compile(rf"^{OWN_LINE}symptom: {_MESSAGE}"),
        last=True,
        symptom_only=True,
    ),
    Grammar(
        name="gpu-fault",
        needle="Memory access fault",
        pattern=re.compile(r"by GPU"),
        message="GPU memory fault",
        symptom_only=True,
    ),
    Grammar(
        name="hsa-fault",
        needle="HSA_STATUS_ERROR_",
        pattern=re.compile(r"ERROR_(?:MEMORY|EXCEPTION|ILLEGAL)"),
        message="GPU fault",
        symptom_only=True,
    ),
    Grammar(
        name="gpu-hang",
        needle="GPU Hang",
        pattern=re.compile(r"GPU Hang"),
        message="GPU hang",
        symptom_only=True,
    ),
    Grammar(
        name="heap",
        needle="(): ",
        pattern=re.compile(r"\b(?:malloc|free|realloc|munmap_chunk|malloc_consolidate|mremap_chunk)\(\): "),
        message="Heap corruption",
        symptom_only=True,
    ),
    Grammar(
        name="heap-corrupted",
        needle="corrupt",
        pattern=re.compile(r"double free or corruption|corrupted (?:size|double-linked|top size)"),
        message="Heap corruption",
        symptom_only=True,
    ),
    Grammar(
        name="stack-smash",
        needle="stack smashing",
        pattern=re.compile(r"smashing detected"),
        message="Stack corruption",
        symptom_only=True,
    ),
    Grammar(
        name="bad-alloc",
        needle="std::bad_alloc",
        pattern=re.compile(r"(?P<message>std::bad_alloc)"),
        symptom_only=True,
    ),
    Grammar(
        name="segfault",
        needle="egmentation fault",
        pattern=re.compile(r"fault"),
        message="Segmentation fault",
        symptom_only=True,
    ),
    Grammar(
        name="signal",
        follows_errors=True,
        needle="SIG",
        pattern=re.compile(r"\b(?P<message>SIG(?:SEGV|ABRT|BUS|FPE|ILL|KILL|TRAP))\b"),
        symptom_only=True,
    ),
    Grammar(
        name="shell-signal",
        follows_errors=True,
        needle="(core dumped)",
        pattern=re.compile(r"(?P<message>Aborted|Bus error|Floating point exception|Illegal instruction)"),
        symptom_only=True,
    ),
    Grammar(
        name="uncaught",
        follows_errors=True,
        needle="terminate called",
        pattern=re.compile(r"terminate called"),
        message="Uncaught exception",
        symptom_only=True,
    ),
    Grammar(
        name="verify",
        repeats_cause=True,
        needle="FAILED",
        pattern=re.compile(r"^FAILED(?:: \S+)?\s*$|not within tolerance|output mismatch"),
        message="Wrong output",
        symptom_only=True,
    ),
]

# A test harness's summary line is the last resort.
_HARNESS = [
    Grammar(
        name="harness",
        repeats_cause=True,
        needle="[FAIL] ",
        pattern=re.compile(rf"\[FAIL\] \S{{1,300}}: {_MESSAGE}"),
        blame="setup",
    ),
]

GRAMMARS: tuple[Grammar, ...] = (*_OWN, *_MACHINE, *_HUB, *_NATIVE, *_RUNTIMES, *_SYMPTOMS, *_HARNESS)

_GENERIC_START = re.compile(
    r"Compilation failed|Assertion `(?:false|0)` failed"
    r"|(?:\w+Error: )?(?:std::\w+$|(?:std::)?(?:vector|map|unordered_map|basic_string|_Map_base|array)::"
    r"|cannot create std::|bad optional access|Unknown (?:exception|error)$|Caught an unknown exception)"
)


def is_generic(message: str) -> bool:
    """Whether many unrelated defects share this message. A log that holds nothing better has only a symptom."""
    return (
        "Failed to call function" in message
        or "HIPRTC_ERROR_COMPILATION" in message
        or NO_CONFIGS in message
        or "Code object build failed" in message
        or "miopenStatusUnknownError" in message
        or "an illegal memory access" in message
        or ("migraphx-hiprtc-driver" in message and " exited with status" in message)
        or bool(_GENERIC_START.match(message))
    )


# These lines look like errors and are not. MIOpen prints a failed build's output as a warning, and that is the cause.
HARMLESS = re.compile(
    r"\[[WIV]:onnxruntime|\[libprotobuf (?:INFO|WARNING)|\[ *(?i:warn|warning|info|debug|trace) *\]"
    r"|: Warning \[(?!Build)|migraphx-triage: emulator: (?:uses|doubt)"
)
# Where no grammar knows a log, these are passed over too.
WARNING = re.compile(r"^(?i:warn(?:ing)?|info|debug|note)\b|\w*Warning: |(?: - |\| ?|:)(?:WARN|WARNING|INFO|DEBUG)\b")

"""What is noise in an error message: an ordered table. Each rule has its reason, and a log under tests/logs.

The reasons call a part of a message "identity" if it tells one defect from another, and so must be kept.

Raise VERSION with any change under bot/signatures that can alter a fingerprint. `publish` then signs
the ledger's samples again.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bot.signatures import wordings

VERSION = 5

# The rules leave these words in place of the noise that they remove.
PLACEHOLDER = re.compile(r"<(?:n|name|names|shape|path|url|address|gpu)>")

# ONNX's TensorProto.DataType, by number.
_DATA_TYPES = (
    "UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING", "BOOL", "FLOAT16", "DOUBLE",
    "UINT32", "UINT64", "COMPLEX64", "COMPLEX128", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2",
    "FLOAT8E5M2FNUZ", "UINT4", "INT4", "FLOAT4E2M1", "FLOAT8E8M0", "UINT2", "INT2", "FLOAT6E2M3", "FLOAT6E3M2",
)  # fmt: skip

# Quoted text is a mode, and no tensor's name, if one of these stands beside it.
_BEFORE_A_MODE = re.compile(
    r"(?i)(?:mode|attribute|operation|identifier|operator|\bop|named|type|option|policy|target"
    r"|reduction|function|member|dialect|\bpass|layout|direction|approximate)[\s:=]*$"
)
_AFTER_A_MODE = re.compile(r" (?:mode|op|attribute|object|padding|has no attribute)\b")
_CHARACTERS_BEFORE_A_MODE = 30
_MODE = re.compile(r"[A-Za-z_-][\w.:+-]*")
_EINSUM_SYMBOLS = ("->", "...")

# The first of these texts that a tuning problem holds says what kind of problem it is.
_TUNING_PROBLEMS = {
    "-seq_len_q": "attention",
    "-transQ": "attention",
    "-transA": "gemm",
    "conv": "convolution",
}

_CLANG_ASIDE = re.compile(r"\(aka '[^']*'\)|\(lambda at [^)]*\)|\[-W[^\]]*\]")
_CLANG_IDENTIFIER = re.compile(r"'((?:[\w:]|-(?=W))+)(?:<[^']*)?'")  # the group leaves out template arguments
_CLANG_VARYING_NAME = re.compile(r"`z+\w*\d+`|'[^']*'")  # a generated variable, or whatever is still quoted


@dataclass(frozen=True, kw_only=True)
class Rule:
    """One rewriting of a message. A replacement puts backticks around what later rules must leave alone."""

    name: str
    needle: str  # text that every match holds, so that most rules cost one substring test
    pattern: re.Pattern[str]
    replacement: str | Callable[[re.Match[str]], str]
    reason: str


def _name_data_type(match: re.Match[str]) -> str:
    label = match["label"]
    number = int(match["number"])
    if number < len(_DATA_TYPES):
        return f"{label} {_DATA_TYPES[number]}"
    return f"{label} `{number}`"


def _mask_unless_mode(match: re.Match[str]) -> str:
    quoted = match["quoted"]
    before = match.string[: match.start()]
    after = match.string[match.end() :]
    is_called_a_mode = _BEFORE_A_MODE.search(before[-_CHARACTERS_BEFORE_A_MODE:]) or _AFTER_A_MODE.match(after)
    is_mode = is_called_a_mode and _MODE.fullmatch(quoted)
    if is_mode or quoted in _EINSUM_SYMBOLS:
        return f"`{quoted}`"
    return "<name>"


def _name_tuning_problem(match: re.Match[str]) -> str:
    failure = match["failure"]
    for text, kind in _TUNING_PROBLEMS.items():
        if text in match["problem"]:
            return f"{failure} (`{kind}`)"
    return failure


def _simplify_kernel_error(match: re.Match[str]) -> str:
    text = _CLANG_ASIDE.sub("", match[0])
    text = _CLANG_IDENTIFIER.sub(r"`\1`", text)
    return _CLANG_VARYING_NAME.sub("<name>", text)


RULES: tuple[Rule, ...] = (
    # These rules remove the wrappers that Python and ONNX Runtime put around the cause.
    Rule(
        name="python-wrapper",
        needle="RuntimeError: ",
        pattern=re.compile(r"^RuntimeError: "),
        replacement="",
        reason="The Python module raises every throw as RuntimeError.",
    ),
    Rule(
        name="exception-prefix",
        needle=": ",
        pattern=re.compile(
            r"^(?:\w{0,60}(?:Error|Exception)|(?:[\w-]{1,40} ){1,4}(?:exception|failed due to)): (?=\S+ \S+ \S)"
        ),
        replacement="",
        reason="Whoever caught an error puts its class, or words of their own, before it. A short message needs them.",
    ),
    Rule(
        name="ort-nested",
        needle="[ONNXRuntimeError]",
        pattern=re.compile(r"^.*\[ONNXRuntimeError\] : \d+ : \w+ : "),
        replacement="",
        reason="Of nested statuses the innermost counts.",
    ),
    Rule(
        name="ort-loading",
        needle="oad model",
        pattern=re.compile(
            r"^(?:Load model from .{0,500}? failed:|Failed to load model with error: |Failed to load model because )"
        ),
        replacement="",
        reason="The same error comes with and without the file's name.",
    ),
    Rule(
        name="ort-session",
        needle="Exception during",
        pattern=re.compile(r"^Exception during (?:initialization|loading): "),
        replacement="",
        reason="It says when the error came, not what it is.",
    ),
    Rule(
        name="ort-memory",
        needle="llocate",
        pattern=re.compile(r"^.*(?:Failed to allocate memory for requested buffer|BFCArena::Allocate).*"),
        replacement="Failed to allocate memory",
        reason="Whichever node asks last runs out of memory.",
    ),
    Rule(
        name="ort-node",
        needle="Non-zero status code",
        pattern=re.compile(
            r"^(?:Non-zero status code returned while running (\S+) node\. Name:'.{0,500}?' Status Message: )+"
        ),
        replacement=r"\1: ",
        reason="The innermost node's type is identity, and its name is not.",
    ),
    Rule(
        name="ort-device",
        needle=": ",
        pattern=re.compile(
            r"^\w+: (?=(?:.{0,1000}? )?(?:HIP|ROCM|CUDA|(?:ROC|HIP|CU)BLAS\w{0,3}) (?:error|failure)\b)"
        ),
        replacement="",
        reason="An error of the device meets whichever node runs first.",
    ),
    Rule(
        name="ort-provider-node",
        needle="MGXKernel_",
        pattern=re.compile(r"^MGXKernel_\S+: "),
        replacement="",
        reason="The provider's fused node only carries MIGraphX's error.",
    ),
    Rule(
        name="ort-enforce",
        needle=" was false. ",
        pattern=re.compile(r"^(\w+: )?.*?\.(?:cc|h|cpp|cu):\d+ .* was false\. +(?=\S)"),
        replacement=r"\1",
        reason="An enforce's place, function and condition are reworded between releases.",
    ),
    Rule(
        name="ort-site",
        needle=":",
        pattern=re.compile(
            r"^(\w+: )?(?:Deserialize tensor .*? failed\.)?\S*\.(?:cc|h):\d+ "
            r"(?:.*?\w::[\w~]+(?:<[^()]*>)?\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^\]]*\])? |[\w:~]+ )"
        ),
        replacement=r"\1",
        reason="A throw's place and C++ function differ between compilers and releases.",
    ),
    Rule(
        name="ort-kernel",
        needle="Could not find an implementation",
        pattern=re.compile(r"Could not find an implementation for (?:the node )?(?:.*:)??(\w+)\(-?\d+\).*"),
        replacement=r"Could not find an implementation for `\1`",
        reason="The operator is identity, and its opset and name are not.",
    ),
    Rule(
        name="ort-unregistered",
        needle="not a registered",
        pattern=re.compile(r"^.*?([\w.]+)(?:\(-?\d+\))? is not a registered function/op"),
        replacement=r"`\1` is not a registered function or operator",
        reason="Old releases print neither domain nor opset.",
    ),
    Rule(
        name="ort-invalid-node",
        needle="This is an invalid model",
        pattern=re.compile(r"^This is an invalid model\. (?:In Node, .* , Error )?"),
        replacement="Invalid model: ",
        reason="The node's whole signature is printed before the error.",
    ),
    Rule(
        name="ort-input-type",
        needle="Unexpected input data type",
        pattern=re.compile(r"(Unexpected input data type).*"),
        replacement=r"\1",
        reason="It is one mistake in the caller, whichever types it mixed up.",
    ),
    Rule(
        name="ort-input-dims",
        needle="for input: ",
        pattern=re.compile(r"(?i)(for input): .*"),
        replacement=r"\1 <name>",
        reason="The input's name and sizes follow.",
    ),
    Rule(
        name="ort-option",
        needle="EP option: ",
        pattern=re.compile(r"(EP option): \S+"),
        replacement=r"\1 <name>",
        reason="The provider refuses every option that it does not know in one place.",
    ),
    Rule(
        name="ort-node-name",
        needle="Node (",
        pattern=re.compile(r"Node \(.{0,300}?\) Op \((\w+)\)"),
        replacement=r"`\1`",
        reason="Shape inference names the node and its operator.",
    ),
    Rule(
        name="hip-error",
        needle="HIP ",
        pattern=re.compile(r"^(?:.{0,2000} )?HIP (?:error hipError\w+ ?:|failure \d+:) ?([^;]*?)(?: ; GPU=.*)?$"),
        replacement=r"HIP: \1",
        reason="HIP's own text for an error says as much as its name or its number.",
    ),
    Rule(
        name="ort-call",
        needle=" failure ",
        pattern=re.compile(r"^(.*? failure) (\d+): ([^;]*?) ; GPU=.*"),
        replacement=r"\1 status \2: \3",
        reason="A failed library call is known by its status, not by the host or the expression.",
    ),
    Rule(
        name="bracketed-name",
        needle="",
        pattern=re.compile(
            r"\b((?i:node|tensor|initializer|graph|subgraph)(?: name)?|(?:[Ii]nput|[Oo]utput|parameter)(?= )) ?"
            r"(?:\((?![\d\s,-]+\))(?:[^()\s]|\([^()\s]*\)){0,300}\)|\[(?![\d\s,-]+\])[^\[\]\s]{0,300}\])"
        ),
        replacement=r"\1 <name>",
        reason="One word in brackets after such a noun is a name, which can hold any sign.",
    ),
    Rule(
        name="other-wording",
        needle="",
        pattern=wordings.ANY_VARIANT,
        replacement=wordings.standard_wording,
        reason="Releases word some errors in quite different ways.",
    ),
    # These rules know the messages of MIGraphX, MLIR and clang.
    Rule(
        name="generated-operator",
        needle="MGXKernel_",
        pattern=re.compile(r"MGXKernel_(subgraph|graph)_\S+"),
        replacement=r"MGXKernel_\1",
        reason="ONNX Runtime makes these operator names up.",
    ),
    Rule(
        name="unknown-operator",
        needle="nknown operator",
        pattern=re.compile(r"^(Unknown operator): ?(\w(?:[\w.:-]*\w)?|\S+).*"),
        replacement=r"\1: `\2`",
        reason="The operator is identity, whatever it looks like.",
    ),
    Rule(
        name="data-type",
        needle="type",
        pattern=re.compile(r"(?P<label>data type|(?:output|element) type:?) (?P<number>\d{1,4})\b"),
        replacement=_name_data_type,
        reason="The number is identity, and its name reads better.",
    ),
    Rule(
        name="weights-file",
        needle=" file: ",
        pattern=re.compile(r"^(?:Error reading|Failure opening) file: .*"),
        replacement="Cannot read the file <path>",
        reason="Releases word a missing file differently.",
    ),
    Rule(
        name="named-last",
        needle=":",
        pattern=re.compile(
            r"(?i)\b((?:file|Invalid size for|Parameter not found|for parameter|feed input name|output name"
            r"|external initializer|for tensor|missing input)):\s?\S.*?(?= should be| offset|$)"
        ),
        replacement=r"\1: <name>",
        reason="What follows is a file's or a tensor's name, which can look like any word.",
    ),
    Rule(
        name="if-name",
        needle="PARSE_IF",
        pattern=re.compile(r"^(PARSE_IF:) .*?(?=\b(?:then and else|condition input|then_|else_))"),
        replacement=r"\1 ",
        reason="The node's name comes first, and may be empty.",
    ),
    Rule(
        name="module-name",
        needle=" module ",
        pattern=re.compile(r"\b((?:Invalid|in) module) \S+ (from)"),
        replacement=r"\1 <name> \2",
        reason="Submodules are named after nodes.",
    ),
    Rule(
        name="tuning-problem",
        needle=" with ",
        pattern=re.compile(
            r"^(?P<failure>(?:No solutions provided|No valid tuned compilation) for \S+) with (?P<problem>.*)"
        ),
        replacement=_name_tuning_problem,
        reason="Of a tuning problem only its kind is identity: not the GPU, the types or the sizes.",
    ),
    Rule(
        name="mlir-note",
        needle="Note: see current",
        pattern=re.compile(r"Note: see current.*"),
        replacement="",
        reason="MLIR prints the whole operation.",
    ),
    Rule(
        name="mlir-wrapper",
        needle="MLIR",
        pattern=re.compile(r"^(?:Invalid MLIR created|MLIR backend compilation failed): (?:Error: )?(?=\S)"),
        replacement="MLIR: ",
        reason="The pipeline that noticed says less than MLIR's own error.",
    ),
    Rule(
        name="mlir-type",
        needle="<",
        pattern=re.compile(r"(?:!migraphx\.shaped|tensor|memref|vector)<[^<>]*>"),
        replacement="<shape>",
        reason="MLIR types hold shapes.",
    ),
    Rule(
        name="kernel-name",
        needle="get function: ",
        pattern=re.compile(r"(get function): \S+:"),
        replacement=r"\1: <name>:",
        reason="Kernels are named after what was fused.",
    ),
    Rule(
        name="kernel-error",
        needle="Kernel compile error",
        pattern=re.compile(r"^Kernel compile error: .*"),
        replacement=_simplify_kernel_error,
        reason="Template arguments and generated variables vary by model.",
    ),
    Rule(
        name="typed-shape",
        needle="_type, {",
        pattern=re.compile(r"\w+_type, \{[^{}]*\}, \{[^{}]*\}"),
        replacement="<shape>",
        reason="The element type inside a printed shape changes with the precision.",
    ),
    Rule(
        name="stated-limit",
        needle="",
        pattern=re.compile(
            r"\b([Oo]nly|Opset|exclude_outside|should be rank|supports axis =) (\d{1,2})\b(?= version| is |-D|, | or )"
        ),
        replacement=r"\1 `\2`",
        reason="These numbers are written in the source, so they never vary and the title needs them.",
    ),
    Rule(
        name="intrinsic",
        needle="llvm.",
        pattern=re.compile(r"%?\b(llvm\.[\w.]*\w)"),
        replacement=r"`\1`",
        reason="An intrinsic is identity, though it has dots.",
    ),
    Rule(
        name="namespace",
        needle="version_",
        pattern=re.compile(r"version_\d\w*::"),
        replacement="",
        reason="MIGraphX's inline namespace holds its version.",
    ),
    # These rules apply to any message.
    Rule(
        name="status",
        needle="",
        pattern=re.compile(r"(?i)\b(status|(?:error|exit|return) code|errno|signal|HTTP)([ :=]{1,3})(-?\d{1,10})\b"),
        replacement=r"\1\2`\3`",
        reason="A status code is identity.",
    ),
    Rule(
        name="url",
        needle="://",
        pattern=re.compile(r"\b\w+://\S+"),
        replacement="<url>",
        reason="Addresses vary.",
    ),
    Rule(
        name="name-list",
        needle="['",
        pattern=re.compile(r"\['[^\]]*\]"),
        replacement="<names>",
        reason="Python prints lists of tensor names.",
    ),
    Rule(
        name="double-quoted",
        needle='"',
        pattern=re.compile(r'"(?P<quoted>[^"]{0,500})"'),
        replacement=_mask_unless_mode,
        reason="Quoted text is a tensor's name, unless the words beside it say that it is a mode.",
    ),
    Rule(
        name="single-quoted",
        needle="'",
        pattern=re.compile(r"(?<!\w)'(?P<quoted>[^']{0,500})'(?!\w)"),
        replacement=_mask_unless_mode,
        reason="The same, in single quotes.",
    ),
    Rule(
        name="shape",
        needle="{",
        pattern=re.compile(r"\{(?:[\s\d,.?x\[\]-]|<shape>|\{(?:[\s\d,\[\]-]|\{[\s\d,]*\})*\})*\}"),
        replacement="<shape>",
        reason="Shapes vary by model.",
    ),
    Rule(
        name="bracketed-shape",
        needle=",",
        pattern=re.compile(r"[\[(]\s*-?\d+\s*,[\s\d,-]*[\])]"),
        replacement="<shape>",
        reason="So do shapes in brackets.",
    ),
    Rule(
        name="bracketed-file",
        needle="directory [",
        pattern=re.compile(r"(?<=directory) \[.*\]"),
        replacement=" <path>",
        reason="std::filesystem puts paths in brackets.",
    ),
    Rule(
        name="path",
        needle="/",
        pattern=re.compile(r"(?<![^\s(\[=])(?![a-z_]+/[a-z_]+(?:[\s,.]|$)|I/O|`)[^\s/(\[]*/[^\s,;)\]]+"),
        replacement="<path>",
        reason="Paths and scoped node names vary. Two plain words around a slash are prose.",
    ),
    Rule(
        name="windows-path",
        needle=":\\",
        pattern=re.compile(r"\b[A-Za-z]:\\\S+"),
        replacement="<path>",
        reason="So do Windows paths.",
    ),
    Rule(
        name="address",
        needle="0x",
        pattern=re.compile(r"\b0x[0-9a-fA-F]+\b"),
        replacement="<address>",
        reason="Addresses change with every run.",
    ),
    Rule(
        name="architecture",
        needle="gfx",
        pattern=re.compile(r"\bgfx[0-9a-f]{3,4}[\w:+-]*"),
        replacement="<gpu>",
        reason="One defect shows on many GPUs.",
    ),
    Rule(
        name="dotted-name",
        needle=".",
        pattern=re.compile(r"(?<![\w`.:-])(?!e\.g|i\.e)[A-Za-z_][\w:-]*(?:\.(?![A-Z][a-z]+ )[\w:-]*\w)+(?![\w`(])"),
        replacement="<name>",
        reason="Dotted words are files and tensors.",
    ),
    Rule(
        name="generated-name",
        needle="",
        pattern=re.compile(r"(?<![\w`:])(?:[A-Za-z_][\w:]*[_:]\d+|[@%]\d+|(?=[a-f]*\d)[0-9a-f-]{12,})(?![\w`])"),
        replacement="<name>",
        reason="Exporters number their nodes and tensors, and requests have ids.",
    ),
    Rule(
        name="number",
        needle="",
        pattern=re.compile(
            r"(?<![\w`<])-?\d+(?:[.x]\d+)*(?:e[-+]?\d+)?(?:(?:, ?| )-?\d+\b)*(?:[KMG]i?B|ms|s)?(?![\w`])"
        ),
        replacement="<n>",
        reason="Axes, sizes and indices vary. Digits inside a word, as in Log1p, stay.",
    ),
)

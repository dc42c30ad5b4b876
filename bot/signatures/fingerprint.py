"""A failure's fingerprint: a pure function of its log."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from bot.core.findings import SPECIAL_SIZES
from bot.core.migraphx.source_files import is_helper
from bot.core.records.base import Record, digest
from bot.core.settings.schema import UserRule
from bot.core.system.secrets import redact
from bot.core.terms import OWN_LINE, Blame
from bot.signatures.extract import ErrorLine, clean, extract
from bot.signatures.families import family_of, pattern_as_seen_by
from bot.signatures.rules import PLACEHOLDER, RULES, Rule
from bot.signatures.titles import shortened, title_of, with_meaningful_words_kept
from bot.signatures.traces import CAUSE_LINE, Trace, read_trace

FingerprintKind = Literal[
    "error",  # a message that names the cause
    "operator",  # a crash or a wrong output, traced to an operator
    "hang",  # a time-out, traced to an operator
    "unnamed",  # a crash, a wrong output or a time-out whose operator is not yet known
]

_SYMPTOM_LINE = OWN_LINE + "symptom: "
_STAGE = re.compile(r" while (\w+)")
_REDUCE_FAMILY = "Reduce"
_CAUSE = re.compile(rf"(?m)^{CAUSE_LINE}.*")

_ID_LENGTH = 12
_LONGEST_MESSAGE = 600  # characters past this do not count
_LONGEST_SYMPTOM = 100
_CACHED_MESSAGES = 50_000

_ASSERTION = "Assertion `"  # how the grammars start the message of a failed assert
_SOURCE_FILE = re.compile(r"(\w+)\.[ch]pp:")
_OPERATOR_FILE = re.compile(r"(?:\bparse_|[/\\](?:op|builder|jit)[/\\])(\w+)\.[ch]pp:")
_LONGEST_OPERATOR_FOLDER = len("/builder")
_SUBJECT = re.compile(r"[\w:]+(?: op_builder)? ?:|PARSE_|[A-Z_]{4,} ")
_SHAPE_CHECKS = re.compile(
    r"same_\w+|has|has_at_least|only_dims|standard|packed|not_\w+|m(?:in|ax)_ndims|check_dynamic"
)

_FREE_NUMBER = re.compile(r"[0-9](?<!\w.)[0-9]*\b")
_ADDRESS = re.compile(r"0x(?<!\w..)[0-9a-fA-F]+\b")
_MASK_NUMBER = "99"  # every rule that keeps a number keeps this one as it is
_MASK_ADDRESS = "0x" + _MASK_NUMBER

LOCAL_FUNCTIONS = "Model-local functions are not supported"
_MISTAKEN_OPERATOR = re.compile(r"`([\w.]+)`[\w ]* is not implemented, and is parsed as")
_INPUT_FREE = re.compile(rf"Unknown operator: |Prototensor data type |{LOCAL_FUNCTIONS}|{_MISTAKEN_OPERATOR.pattern}")
_UNSUPPORTED = re.compile(
    r"(?i)Unknown operator|unsupported|unimplemented|not (?:\w+ )?(?:support|implement|handle)|n't support"
    r"|only (?:\S+ ){0,8}support|supports only|can(?:not|'t) handle|must be (?:a )?constant|find an implementation"
)
# These checks serve many operators and passes, and fail wherever something before them went wrong.
_SHARED_CHECK = re.compile(
    r"(?i)Wrong number of (?:elements|arguments)|wrong number of axes|do not match$|not (?:in standard layout|packed)"
    r"|called on a dynamic shape|Dynamic shapes not supported|Incorrect shape|cannot be visited|unordered nodes"
    r"|No valid tuned|No solutions provided|Failed to allocate|out of memory|\bstatus\b|_STATUS_|^HIP: |^\S+$"
    r"|then and else"  # an If's branches can differ in rank, in size, in type, or by an earlier wrong shape
)

# A message that matches one of these gets that blame, in place of its grammar's. The first match wins.
_BLAME_HINTS: dict[Blame, re.Pattern[str]] = {
    "infrastructure": re.compile(
        r"No device|allocate stream|No module named|module `migraphx` has no|HSA runtime|cross-compilation mode"
        r"|^Kernel compile error: .*(?:file not found|cannot find ROCm|cannot open|unable to (?:open|make|execute))"
        r"|^MIOpen: .*(?i:database|sqlite|\bdb\b|permission denied|read-only file|filesystem error|lock ?file)"
        r"|initialize Tensile|MIGraphX was built for targets|no kernel image is available"
        r"|Disk quota exceeded|Too many open files"
    ),
    "model": re.compile(r"Invalid model|unordered nodes|not a registered|rotobuf parsing|External initializer"),
    "setup": re.compile(
        r"Cannot read the file|mismatched channel|cannot be broadcast|out of data bounds|Feed Input|input feed"
        r"|Unexpected input data|Failed reading onnx|IR version|doesn't exist|No such file|invalid dimensions"
    ),
    "compiler": re.compile(r"^Unknown operator: |^PARSE_"),
}


class Fingerprint(Record, frozen=True, cache_hash=True):
    """What is left of a failure without the details that vary from one model or run to the next."""

    id: str
    kind: FingerprintKind
    text: str  # the normalized message, the operator's family, or the symptom
    title: str
    blame: Blame = "compiler"
    trace: Trace | None = None  # what a diagnosis found, where that made the id
    refines: tuple[str, ...] = ()  # the ids that this failure has with less of a diagnosis
    group_id: str = msgspec.field(default="", name="kin")  # fingerprints that share this are one signature
    timed_out: bool = False
    earlier_id: str = ""  # its id without the special size or the rewrite rule, which earlier releases did not find

    @property
    def silent(self) -> bool:
        """Whether the failure had no message that names its cause."""
        return self.kind != "error"

    @property
    def names_operator(self) -> bool:
        """Whether it is a silent failure whose operator at fault is known."""
        return self.kind in ("operator", "hang")

    @property
    def input_free(self) -> bool:
        """Whether no choice of inputs could have avoided it."""
        return bool(_INPUT_FREE.match(self.text))

    @property
    def is_unsupported(self) -> bool:
        """Whether the compiler says that it lacks something, and is not simply broken."""
        return not self.silent and not self.is_assertion and bool(_UNSUPPORTED.search(self.text))

    @property
    def is_assertion(self) -> bool:
        return self.text.startswith(_ASSERTION)

    @property
    def is_from_gpu_operator(self) -> bool:
        """Whether the message is about one of the GPU target's own operators."""
        return self.text.startswith("gpu::")

    @property
    def is_generic(self) -> bool:
        """Whether unrelated defects, and people's own mistakes, give this very fingerprint."""
        return self.silent or self.blame != "compiler" or bool(_SHARED_CHECK.search(self.text))

    @property
    def unknown_operator(self) -> str:
        """The operator that MIGraphX says it lacks. It is empty for any other failure."""
        if mistaken := _MISTAKEN_OPERATOR.match(self.text):
            return mistaken[1]
        quoted_operator = self.text.partition("Unknown operator: ")[2]
        return quoted_operator.strip("`")


class Explanation(NamedTuple):
    cause: ErrorLine
    rules: list[Rule]  # those that changed the message, in order


class Signer:
    """Makes fingerprints, with the user's rules before the built-in ones."""

    def __init__(self, user_rules: Sequence[UserRule] = ()) -> None:
        self._user_rules = tuple(map(_compile_rule, user_rules))
        self._all_rules = self._user_rules + RULES
        self._sign_cached = lru_cache(maxsize=_CACHED_MESSAGES)(self._sign_message)

    def __call__(self, log: str) -> Fingerprint:
        return self.of_cause(extract(log), log)

    def of_cause(self, cause: ErrorLine, log: str) -> Fingerprint:
        if OWN_LINE not in log:
            return _of_symptom(cause, log, Trace()) if cause.symptom else self._of_message(cause)
        log = clean(log)
        if cause.line.startswith(CAUSE_LINE):
            as_printed = self(_CAUSE.sub("", log)) if _CAUSE.search(log) else None
            refines = (as_printed.id, *as_printed.refines) if as_printed and as_printed.kind != "unnamed" else ()
            return replace(self._of_message(cause), refines=refines)
        trace = read_trace(log)
        if cause.symptom:
            return _refine_by_pass(_refine_by_trigger(_of_symptom(cause, log, trace), trace), trace)
        plain = self._of_message(cause)
        if trace.noticed_by and trace.operator:
            return _of_misshapen_output(plain, trace)
        trace = replace(trace, how=plain.title, trigger=None)
        return _refine_by_pass(_refine_by_operator(plain, trace), trace)

    def is_from_helper(self, log: str) -> bool:
        """Whether the error came from code that many operators share, so that it does not say whose defect it is."""
        return is_helper(extract(log).site)

    def _of_message(self, cause: ErrorLine) -> Fingerprint:
        message = _with_subject(cause)
        blame = cause.grammar.blame if cause.grammar else "compiler"

        # Most messages differ only in numbers that the rules drop. With those masked, they share one cache entry.
        # If the mask survives the rules, a number matters. So may any number to a user's rule.
        if not self._user_rules:
            fingerprint = self._sign_cached(with_numbers_masked(message), blame)
            if not holds_mask(fingerprint):
                return fingerprint
        return self._sign_cached(message, blame)

    def explain(self, log: str) -> Explanation:
        cause = extract(log)
        applied: list[Rule] = []
        if not cause.symptom:
            self._normalize(_with_subject(cause), applied)
        return Explanation(cause=cause, rules=applied)

    def _sign_message(self, message: str, blame: Blame) -> Fingerprint:
        message = redact(message)
        fingerprint = _of_error(self._normalize(message, applied=[]), blame)
        readable = with_meaningful_words_kept(message)
        if readable == message or fingerprint.is_assertion:
            return fingerprint
        return replace(fingerprint, title=_of_error(self._normalize(readable, applied=[]), blame).title)

    def _normalize(self, text: str, applied: list[Rule]) -> str:
        """Rewrite `text` by each rule in turn, and append the rules that changed it to `applied`."""
        # An assert's text is source code, which is the same in every model.
        rules = self._user_rules if text.startswith(_ASSERTION) else self._all_rules
        for rule in rules:
            if rule.needle not in text:
                continue
            rewritten = rule.pattern.sub(rule.replacement, text)
            if rewritten != text:
                applied.append(rule)
                text = rewritten
        return text[:_LONGEST_MESSAGE]


def with_numbers_masked(text: str) -> str:
    """Put one number in place of every address, and of every number that is no part of a name."""
    if "0x" in text:
        text = _ADDRESS.sub(_MASK_ADDRESS, text)
    return _FREE_NUMBER.sub(_MASK_NUMBER, text)


def holds_mask(fingerprint: Fingerprint) -> bool:
    return _MASK_NUMBER in fingerprint.text or _MASK_NUMBER in fingerprint.title


def _compile_rule(rule: UserRule) -> Rule:
    pattern = re.compile(rule.pattern)
    return Rule(name="settings", needle="", pattern=pattern, replacement=rule.replace, reason=rule.reason)


def _with_subject(cause: ErrorLine) -> str:
    """Return the message. If only the place of the throw says what it is about, add that."""
    message = cause.message
    if message.startswith(_ASSERTION):
        if source_file := _SOURCE_FILE.search(cause.site):
            return f"{message} in `{source_file[1]}`"
        return message

    if cause.function and _function_is_operator(cause):
        return f"{cause.function}: {message}"

    last_folder_start = max(cause.site.rfind("/") - _LONGEST_OPERATOR_FOLDER, 0)
    operator_file = _OPERATOR_FILE.search(cause.site, last_folder_start)
    if not operator_file:
        return message
    operator = operator_file[1]
    if _SUBJECT.match(message) or message.lower().startswith(operator):
        return message
    return f"{operator}: {message}"


def _function_is_operator(cause: ErrorLine) -> bool:
    """Whether what was parsed as a shape check's function is really its operator. Old builds print no function."""
    if "check_shapes" not in cause.site:
        return False
    return not _SUBJECT.match(cause.message) and not _SHAPE_CHECKS.fullmatch(cause.function)


def _make_id(kind: str, identity: str) -> str:
    return digest(kind, identity)[:_ID_LENGTH]


@lru_cache(maxsize=_CACHED_MESSAGES)
def _of_error(normalized: str, grammar_blame: Blame) -> Fingerprint:
    text = " ".join(normalized.split()).rstrip("!. ")
    # A tensor's name can look like a path, a number or a file, so all placeholders count as the same.
    identity = PLACEHOLDER.sub("<>", text.replace("`", ""))
    blame = next((hinted for hinted, pattern in _BLAME_HINTS.items() if pattern.search(text)), grammar_blame)
    return Fingerprint(id=_make_id("error", identity), kind="error", text=text, title=title_of(text), blame=blame)


def _refined(coarse: Fingerprint, identity: str, trace: Trace) -> Fingerprint:
    refines = (coarse.id, *coarse.refines)
    return replace(coarse, id=identity, title=shortened(trace.title()), trace=trace, refines=refines, earlier_id="")


def _refine_by_operator(error: Fingerprint, trace: Trace) -> Fingerprint:
    if not trace.operator:
        return error
    return _refined(error, _make_id("error", f"{error.id} in {family_of(trace.operator)}"), trace)


def _refine_by_trigger(silent: Fingerprint, trace: Trace) -> Fingerprint:
    """Identify a silent failure by its operator and trigger. Not by its symptom: one memory bug has many."""
    if trace.trigger is None or not silent.names_operator:
        return silent

    def id_with(features: Iterable[str]) -> str:
        return _make_id(silent.kind, f"{family_of(trace.operator)} with {'; '.join(sorted(features))}")

    refined = _refined(silent, id_with(trace.trigger), trace)
    earlier_id = id_with(feature for feature in trace.trigger if feature not in SPECIAL_SIZES)
    return refined if earlier_id == refined.id else replace(refined, earlier_id=earlier_id)


def _of_misshapen_output(error: Fingerprint, trace: Trace) -> Fingerprint:
    """Identify an error by the earlier node whose wrong type or shape it noticed, as if that had shown by itself."""
    as_noticed = _refine_by_operator(error, Trace(operators=(trace.noticed_by,), how=error.title))
    silent = _refine_by_trigger(_of_operator(trace.operator, hangs=False), trace)
    return replace(silent, refines=(*silent.refines, as_noticed.id, *as_noticed.refines))


def _refine_by_pass(fingerprint: Fingerprint, trace: Trace) -> Fingerprint:
    """Identify a failure by its pass, and its rule or else its pattern. One message of the pass's own is a group."""
    if not trace.pass_at_fault or fingerprint.kind == "unnamed":
        return fingerprint
    identity = " ".join([trace.pass_at_fault, *pattern_as_seen_by(trace.pass_at_fault, trace.pattern)])
    names_the_defect = not trace.operator and not fingerprint.is_generic
    group_id = _make_id(trace.pass_at_fault, fingerprint.id) if names_the_defect else ""
    by_pattern = replace(_refined(fingerprint, _make_id("pass", identity), trace), group_id=group_id)
    if not trace.rule:
        return by_pattern
    return replace(by_pattern, id=_make_id("rule", f"{trace.pass_at_fault} {trace.rule}"), earlier_id=by_pattern.id)


def _of_symptom(cause: ErrorLine, log: str, trace: Trace) -> Fingerprint:
    if trace.operator:
        *outer, inner = (_of_operator(name, hangs=cause.symptom == "hang") for name in trace.operators)
        return replace(inner, refines=tuple(other.id for other in outer if other.id != inner.id))
    text = _describe_symptom(cause, log)
    return Fingerprint(
        id=_make_id("unnamed", text),
        kind="unnamed",
        text=text,
        title=f"{text}, operator not yet known",
        timed_out=cause.symptom == "hang",
    )


def _of_operator(operator: str, *, hangs: bool) -> Fingerprint:
    family = operator
    subject = operator
    if operator.startswith(_REDUCE_FAMILY):  # these operators share one implementation, and so its bugs
        family = _REDUCE_FAMILY
        subject = f"{family} operators"

    kind: FingerprintKind
    if hangs:
        kind = "hang"
        title = f"Hang in {subject}"
    else:
        kind = "operator"
        title = f"Wrong output or crash in {subject}"
    return Fingerprint(id=_make_id(kind, family), kind=kind, text=family, title=title, timed_out=hangs)


def _describe_symptom(cause: ErrorLine, log: str) -> str:
    if cause.symptom == "wrong":
        return "Wrong output"
    stage = _stage_of_symptom(log)
    if not stage and "an illegal memory access" in cause.message:
        return "GPU memory fault"
    if not stage:
        return cause.message[:_LONGEST_SYMPTOM].rstrip(".")
    if cause.symptom == "hang":
        return f"Time-out while {stage}"
    return f"Crash while {stage}"


def _stage_of_symptom(log: str) -> str:
    """Return what the case was doing, such as `compiling`. Only the bot's own logs say so."""
    if OWN_LINE not in log:
        return ""
    symptom_start = max(log.rfind(_SYMPTOM_LINE), 0)
    if stage := _STAGE.search(log, symptom_start):
        return stage[1]
    return ""

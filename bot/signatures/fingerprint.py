"""A failure's fingerprint: a pure function of its log."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from bot.core.config import UserRule
from bot.core.records import Record, digest
from bot.core.terms import OWN_LINE, Blame
from bot.signatures.extract import Cause, clean, extract
from bot.signatures.rules import RULES, Rule

OPERATOR_LINE = OWN_LINE + "operator at fault: "
_OPERATOR = re.compile(rf"{OPERATOR_LINE}([\w.:-]{{1,100}})")
_LONGEST = 600  # characters of a message that count
_OPERATOR_FILE = re.compile(r"(?:\bparse_|[/\\](?:op|builder|jit)[/\\])(\w+)\.[ch]pp:")
_SUBJECT = re.compile(r"[\w:]+(?: op_builder)? ?:|PARSE_|[A-Z_]{4,} ")
_CHECKS = re.compile(r"same_\w+|has|has_at_least|only_dims|standard|packed|not_\w+|m(?:in|ax)_ndims|check_dynamic")
_PLACEHOLDER = re.compile(r"<(?:n|name|names|shape|path|url|address|gpu)>")
_FREE_NUMBER, _ADDRESS = re.compile(r"[0-9](?<!\w.)[0-9]*\b"), re.compile(r"0x(?<!\w..)[0-9a-fA-F]+\b")
_ANY_NUMBER = "99"  # every rule that keeps a number keeps this one as it is
_TAG = re.compile(
    r"^(?:PARSE|Parse)_(\w+):?|^(?!HIP:|MLIR:|HSA_)([A-Z_]{4,}(?=:)|\w+(?= op_builder|_op:))(?:_op| op_builder)? ?:"
)
_STAGE = re.compile(r" while (\w+)")
_INPUT_FREE = re.compile(r"Unknown operator: |Prototensor data type ")
_SPELLINGS = {
    name.upper(): name
    for name in (
        *("TopK", "ScatterND", "GatherND", "LayerNorm", "GroupNorm", "InstanceNorm", "MatMul", "OneHot", "LSTM"),
        *("GridSample", "QLinearMatMul", "QLinearConv", "ReverseSequence", "MatMulInteger", "MVN"),
    )
}
_BLAME_HINTS: tuple[tuple[Blame, re.Pattern[str]], ...] = (
    ("infrastructure", re.compile(r"No device|allocate stream|No module named|module `migraphx` has no|HSA runtime")),
    ("model", re.compile(r"Invalid model|unordered nodes|not a registered|rotobuf parsing|External initializer")),
    (
        "setup",
        re.compile(
            r"Cannot read the file|mismatched channel|cannot be broadcast|out of data bounds|Feed Input|input feed"
            r"|Unexpected input data|Failed reading onnx|IR version|doesn't exist|No such file|invalid dimensions"
        ),
    ),
)


class Fingerprint(Record, frozen=True):
    """`kind` is `error` for a telling message, `operator` or `hang` for an operator at fault, else `unnamed`."""

    id: str
    kind: str
    text: str
    title: str
    blame: Blame = "compiler"

    @property
    def silent(self) -> bool:
        """Whether the failure had no telling message."""
        return self.kind != "error"

    @property
    def input_free(self) -> bool:
        """Whether no choice of inputs could have avoided it."""
        return bool(_INPUT_FREE.match(self.text))

    @property
    def unknown_operator(self) -> str:
        return self.text.partition("Unknown operator: ")[2].strip("`")


class Explanation(NamedTuple):
    cause: Cause
    rules: list[Rule]


class Signer:
    """Makes fingerprints, with the user's rules before the built-in ones."""

    def __init__(self, user_rules: Sequence[UserRule] = ()) -> None:
        own = [Rule("settings", "", re.compile(rule.pattern), rule.replace, rule.reason) for rule in user_rules]
        self._user_rules, self._rules = own, (*own, *RULES)
        self._of_message = lru_cache(maxsize=50_000)(self._sign_message)

    def __call__(self, log: str) -> Fingerprint:
        cause = extract(log)
        if cause.symptom:
            return _of_symptom(cause, log)
        message, blame = _with_subject(cause), cause.grammar.blame if cause.grammar else "compiler"
        # Most messages differ only in numbers that the rules drop, and then they share one pass of the rules.
        if not self._user_rules:
            alike = self._of_message(_FREE_NUMBER.sub(_ANY_NUMBER, _ADDRESS.sub("0x" + _ANY_NUMBER, message)), blame)
            if _ANY_NUMBER not in alike.text:
                return alike
        return self._of_message(message, blame)

    def explain(self, log: str) -> Explanation:
        cause = extract(log)
        applied: list[Rule] = []
        if not cause.symptom:
            self._normalize(_with_subject(cause), applied)
        return Explanation(cause, applied)

    def _sign_message(self, message: str, blame: Blame) -> Fingerprint:
        return _of_text(self._normalize(message, []), blame)

    def _normalize(self, text: str, applied: list[Rule]) -> str:
        # An assert's text is source code, which is the same in every model.
        for rule in self._user_rules if text.startswith("Assertion `") else self._rules:
            if rule.needle in text and (changed := rule.pattern.sub(rule.replacement, text)) != text:
                applied.append(rule)
                text = changed
        return text[:_LONGEST]


def _with_subject(cause: Cause) -> str:
    """The message, with what it is about where only the place of the throw says so."""
    message = cause.message
    if message.startswith("Assertion `"):
        place = re.search(r"(\w+)\.[ch]pp:", cause.site)
        return f"{message} in `{place[1]}`" if place else message
    if cause.function and _names_operator(cause):
        return f"{cause.function}: {message}"
    operator = _OPERATOR_FILE.search(cause.site, max(cause.site.rfind("/") - len("builder") - 1, 0))
    if operator and not _SUBJECT.match(message) and not message.lower().startswith(operator[1]):
        return f"{operator[1]}: {message}"
    return message


def _names_operator(cause: Cause) -> bool:
    """Old builds print no function, so the word after a shape check's place is then its operator."""
    return "check_shapes" in cause.site and not _SUBJECT.match(cause.message) and not _CHECKS.fullmatch(cause.function)


@lru_cache(maxsize=50_000)
def _of_text(text: str, blame: Blame) -> Fingerprint:
    text = " ".join(text.split()).rstrip("!. ")
    guess = next((hint for hint, pattern in _BLAME_HINTS if pattern.search(text)), blame)
    # A tensor's name can look like a path, a number or a file, so the kind of a placeholder is no identity.
    identity = _PLACEHOLDER.sub("<>", text.replace("`", ""))
    return Fingerprint(digest("error", identity)[:12], "error", text, _title(text), guess)


def _title(text: str) -> str:
    title = text if text.startswith("Assertion") else text.replace("`", "")
    title = _PLACEHOLDER.sub("…", title)
    title = re.sub(r"^PARSE_(?:FROM|GRAPH): ", "", title)
    title = _TAG.sub(lambda tag: _spelt(tag[1] or tag[2]) + ":", title)
    title = re.sub(r"^Prototensor data type (\w+) not supported", r"Data type \1 is not supported", title)
    title = title.replace("UNDEFINED is not supported", "UNDEFINED, as of a sequence or an optional, is not supported")
    return title if len(title) <= 140 else title[:139].rsplit(" ", 1)[0] + "…"


def _spelt(tag: str) -> str:
    """A parser's tag, such as CONV_TRANSPOSE, as ONNX spells the operator."""
    return _SPELLINGS.get(tag.upper()) or (
        tag if tag[0].isupper() and not tag.isupper() else tag.title().replace("_", "")
    )


def operator_family(operator: str) -> str:
    """The Reduce operators share one implementation, and so its bugs."""
    return "Reduce" if operator.startswith("Reduce") else operator


def _of_symptom(cause: Cause, log: str) -> Fingerprint:
    message = cause.message
    hang = message.startswith("Time-out")
    wrong = cause.symptom == "wrong" or message.startswith("Wrong output")
    if operators := _OPERATOR.findall(clean(log)):
        family = operator_family(operators[-1])
        kind, title = ("hang", f"Hang in {family}") if hang else ("operator", f"Wrong output or crash in {family}")
        return Fingerprint(
            digest(kind, family)[:12], kind, family, title + (" operators" if family == "Reduce" else "")
        )
    stage = _STAGE.search(log, max(log.rfind(OWN_LINE + "symptom: "), 0)) if OWN_LINE in log else None
    if wrong:
        text = "Wrong output"
    elif stage:
        text = f"{'Time-out' if hang else 'Crash'} while {stage[1]}"
    else:
        text = message[:100].rstrip(".")
    return Fingerprint(digest("unnamed", text)[:12], "unnamed", text, f"{text}, operator not yet known")

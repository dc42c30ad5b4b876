"""What a diagnosis found, as lines that the bot adds to a log. They make its fingerprint finer, and give its title."""

import re
from collections.abc import Collection

from bot.core.records.base import Record
from bot.core.terms import OWN_LINE
from bot.signatures.families import subject_of
from bot.signatures.titles import listed

OPERATOR_LINE = OWN_LINE + "operator at fault: "
TRIGGER_LINE = OWN_LINE + "trigger: "
PASS_LINE = OWN_LINE + "pass at fault: "
RULE_LINE = OWN_LINE + "rewrite rule: "
NOTICED_LINE = OWN_LINE + "noticed by: "
CAUSE_LINE = OWN_LINE + "cause: "

_NAME = r"[\w.:-]{1,100}"
_OPERATOR = re.compile(rf"{OPERATOR_LINE}({_NAME})")
_TRIGGER = re.compile(rf"{TRIGGER_LINE}(?P<how>[A-Za-z ]{{1,40}})(?:, with (?P<features>.{{1,400}}))?$", re.MULTILINE)
_PASS = re.compile(rf"{PASS_LINE}(?P<name>{_NAME}), in (?P<pattern>{_NAME}(?: {_NAME}){{0,20}})")
_RULE = re.compile(rf"{RULE_LINE}({_NAME})")
_NOTICED = re.compile(rf"{NOTICED_LINE}({_NAME})")
_BEFORE_IT = " before it"
_UNSAFE = re.compile(r"[^\w .:=+-]")
_MOST_OPERATORS = 3


class Trace(Record, frozen=True):
    operators: tuple[str, ...] = ()  # the last is at fault, and ONNX defines the earlier ones through it
    trigger: tuple[str, ...] | None = None  # None if it was not found, and empty if the plainest node fails
    how: str = ""  # in a few words, how the reproducer fails
    pass_at_fault: str = ""
    pattern: tuple[str, ...] = ()  # the reproducer's operators, if there is a pass at fault
    rule: str = ""  # of that pass
    noticed_by: str = ""  # the operator that threw, on a wrong type or shape from the one at fault

    @property
    def operator(self) -> str:
        return self.operators[-1] if self.operators else ""

    def lines(self) -> list[str]:
        lines = [OPERATOR_LINE + _safe(operator) for operator in self.operators]
        if self.trigger is not None:
            features = f", with {'; '.join(map(_safe, self.trigger))}" if self.trigger else ""
            lines.append(TRIGGER_LINE + self.how + features)
        if self.pass_at_fault:
            lines.append(f"{PASS_LINE}{_safe(self.pass_at_fault)}, in {' '.join(map(_safe, self.pattern))}")
        if self.rule:
            lines.append(RULE_LINE + _safe(self.rule))
        if self.noticed_by:
            lines.append(NOTICED_LINE + _safe(self.noticed_by))
        return lines

    def title(self, *, operators: Collection[str] = (), hows: Collection[str] = ()) -> str:
        """Word the title of a diagnosed failure. `operators` and `hows` come from its signature's other failures."""
        hows = {self.how, *hows} - {""}
        if self.pass_at_fault:
            start = f"{self.pass_at_fault} breaks {' → '.join(self.pattern)}"
            return f"{start}: {hows.pop()}" if len(hows) == 1 else start
        subject = subject_of({self.operator, *operators})
        if self.trigger is None:
            return f"{subject}: {self.how}"
        earlier = [name.removesuffix(_BEFORE_IT) for name in self.trigger if name.endswith(_BEFORE_IT)]
        others = [name for name in self.trigger if not name.endswith(_BEFORE_IT)]
        after = f" after {listed(earlier)}" if earlier else ""
        features = f" with {listed(others)}" if others else ""
        return f"{subject}{after}: {_summarize_symptoms(hows)}{features}"


def read_trace(log: str) -> Trace:
    trigger = _TRIGGER.search(log)
    at_fault = _PASS.search(log)
    features = None
    if trigger:
        features = tuple(trigger["features"].split("; ")) if trigger["features"] else ()
    return Trace(
        operators=tuple(_OPERATOR.findall(log)[-_MOST_OPERATORS:]),
        trigger=features,
        how=trigger["how"] if trigger else "",
        pass_at_fault=at_fault["name"] if at_fault else "",
        pattern=tuple(at_fault["pattern"].split()) if at_fault else (),
        rule=next(iter(_RULE.findall(log)), ""),
        noticed_by=next(iter(_NOTICED.findall(log)), ""),
    )


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text)


def _summarize_symptoms(hows: set[str]) -> str:
    if len(hows) == 1:
        return min(hows)
    return "wrong output or crash" if "crash" in hows else "wrong output"

"""What `explain` says of a model or a log, as an object and as plain text."""

from dataclasses import dataclass, field
from textwrap import indent

from bot.core.records.results import Diagnosis, Result, Workaround
from bot.core.system.console import plural
from bot.core.terms import DOING
from bot.results.wording import node_at_fault, on_baseline, variables
from bot.signatures.fingerprint import Fingerprint

_NOT_THE_COMPILERS = {
    "setup": "This usually comes from how the model was run, such as its input shapes, and not from the compiler.",
    "model": "This comes from the model itself, and not from the compiler.",
    "infrastructure": "This comes from the machine or the network, and not from the compiler.",
}


@dataclass(frozen=True, kw_only=True)
class Defect:
    title: str
    issue: int | None
    workaround: str | None
    signature: str | None  # in the ledger
    fixed_in: str | None
    what: str  # in plain words
    tracking: str  # what the ledger knows, as a sentence
    stage: str | None = None
    node: str | None = None  # as it is in the reproducer
    places: tuple[str, ...] = ()  # the model's own nodes


@dataclass(frozen=True, kw_only=True)
class Explanation:
    subject: str
    summary: str
    complete: bool  # the whole model was tested
    defects: list[Defect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was not tested, and what else a reader should know
    workaround: Workaround | None = None
    saved: str | None = None  # the path of the rewritten model

    def text(self) -> str:
        paragraphs = [f"{self.subject}: {self.summary}"]
        for number, defect in enumerate(self.defects, start=1):
            hint = f"Workaround: {defect.workaround}" if defect.workaround and not self._has_proof else ""
            places = (f"In the model: {place}." for place in defect.places)
            node = node_at_fault(defect.node) if defect.node else ""
            details = "\n".join(filter(None, (defect.what, *places, node, defect.tracking, hint)))
            paragraphs.append(f"{number}. {defect.title}\n{indent(details, '   ')}".rstrip())
        paragraphs += ["\n".join(self.notes), self._workaround_text()]
        return "\n\n".join(filter(None, paragraphs))

    @property
    def _has_proof(self) -> bool:
        return self.workaround is not None and bool(self.workaround.steps)

    def _workaround_text(self) -> str:
        workaround = self.workaround
        if workaround is None:
            return ""
        if not workaround.steps:
            if not workaround.tried:
                return "No workaround was found: no pass is at fault, and none of the rewrites applies."
            order = ["A step for a later defect is tried only once those before it are out of the way."]
            tried = [f"- {line}" for line in workaround.tried]
            return "\n".join(["No workaround was found. These were tried:", *tried, *order * (len(self.defects) > 1)])
        lines = [
            "Workaround, proven on the whole model:",
            *(f"- {step[:1].upper()}{step[1:]}." for step in workaround.steps),
        ]
        lines += [f"It is then limited to {limit}." for limit in workaround.limits]
        if self.saved:
            lines.append(f"The model that works is {self.saved}.")
        elif len(workaround.steps) > sum(step.startswith("set ") for step in workaround.steps):
            lines.append("Add --out DIR to save the model that works.")
        return "\n".join(lines)


def workaround_in_a_line(workaround: Workaround) -> str:
    limits = f" It is then limited to {', and to '.join(workaround.limits)}." if workaround.limits else ""
    return f"{', then '.join(workaround.steps)}.{limits}"


def cure_in_a_line(diagnosis: Diagnosis | None) -> str | None:
    """The variables that cure a reproducer, which is less than a proof on the model."""
    if diagnosis is None or not diagnosis.cause.workaround:
        return None
    return f"its reproducer passes with {variables(diagnosis.cause.workaround)}. That is not proven on this model."


def in_plain_words(result: Result, fingerprint: Fingerprint) -> str:
    """Say what goes wrong in one defect of a model."""
    diagnosis = result.diagnosis
    sentences = [_what_happens(result, fingerprint)]
    if diagnosis and diagnosis.cause.trigger and len(diagnosis.cause.pattern) < 2:
        sentences.append(f"It happens with: {', '.join(diagnosis.cause.trigger)}.")
    if diagnosis and diagnosis.cause.pass_at_fault:
        sentences.append(f"The pass at fault is {diagnosis.cause.pass_at_fault}.")
    if result.flaky:
        sentences.append("It does not fail every time.")
    if result.baseline:
        sentences.append(on_baseline(result.baseline))
    return " ".join(sentences)


def _what_happens(result: Result, fingerprint: Fingerprint) -> str:
    if operator := fingerprint.unknown_operator:
        return f"This build does not have the operator {operator}."
    node = f"a node of the operator {result.diagnosis.operator}" if result.diagnosis else "the model"
    if fingerprint.is_unsupported:
        return f"The compiler refuses {node} while {DOING[result.stage]}: it does not support this use of it."
    if not fingerprint.silent:
        return f"The compiler stops with this error while {DOING[result.stage]} {node}."
    if result.stage == "verify":
        return (
            f"The model runs, and {node} gives another answer than the reference."
            if result.diagnosis
            else "The model runs, and gives a wrong answer."
        )
    return f"The compiler {'hangs' if fingerprint.timed_out else 'crashes'} while {DOING[result.stage]} {node}."


def of_text(fingerprint: Fingerprint) -> str:
    """Say what an error's text alone allows."""
    if operator := fingerprint.unknown_operator:
        return f"This build does not have the operator {operator}."
    if fingerprint.kind == "unnamed":
        return "The log says what happened, and not why."
    if fingerprint.is_unsupported and fingerprint.blame == "compiler":
        return "The compiler says that it does not support something that the model uses."
    return _NOT_THE_COMPILERS.get(fingerprint.blame, "")


def not_the_compilers(result: Result) -> str:
    return _NOT_THE_COMPILERS.get(result.blame or "", "")


def what_is_untested(result: Result, listed: list[str]) -> list[str]:
    """Say why the list of defects may not be whole, and which further operators the build is known to lack."""
    notes = ["Not tested past this point.", *(result.rest.untested if result.rest else ())]
    lacked = [name for name in result.missing_operators or () if not any(name in title.split() for title in listed)]
    return [*notes, f"This build also lacks: {', '.join(lacked)}."] if lacked else notes


def count_of_defects(count: int, *, complete: bool) -> str:
    return f"{plural(count, 'defect')}, and the rest passes." if complete else f"at least {plural(count, 'defect')}."

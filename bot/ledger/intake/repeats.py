"""Holding back generated failures that look like a known defect. One defect shows in many patterns and forms."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bot.core.findings import AXIS_OF_ONE, EMPTY_TENSOR, SCALAR
from bot.core.records.results import Diagnosis
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Sample
from bot.signatures.families import family_in_a_pattern
from bot.signatures.fingerprint import Signer

# The operators that rewrites are about. Any other in a pattern mostly just reads or feeds them.
_FAMILIES = {
    "reshape": "Reshape",
    "transpose": "Transpose|DepthToSpace|SpaceToDepth",
    "broadcast": "Expand|Tile",
    "slice": "Slice|Split",
    "concat": "Concat",
    "gather": "Gather|Resize",
    "pad": "Pad",
    "cast": "Casts",
    "reduce": r"Reduce operators|Global\w+Pool",
    "product": "MatMul|Gemm|Einsum",
    "convolution": "Conv",
    "pooling": "Pooling operators",
}
_SAME_PARSER = {"Upsample": "Resize", "Scatter": "ScatterElements"}
_SPECIAL_VALUES = {"infinity", "NaN", "large values", "zeros"}
_SPECIAL_SHAPES = {AXIS_OF_ONE, SCALAR}


class _OfPass(NamedTuple):
    """The look of a failure that turning a pass off cures."""

    pass_at_fault: str
    site: str  # of the throw; empty for a failure with no message
    families: frozenset[str]
    rule: str  # empty if it is not known

    def is_like(self, known: "_Look") -> bool:
        if not isinstance(known, _OfPass) or (self.pass_at_fault, self.site) != (known.pass_at_fault, known.site):
            return False
        if self.rule and known.rule:
            return self.rule == known.rule
        fewer, more = sorted((self.families, known.families), key=len)
        return bool(self.site) or fewer == more or (bool(fewer) and fewer < more)


class _OfOperator(NamedTuple):
    """The look of a failure that has a trigger."""

    operator: str
    place: str  # the file of the throw, or "crash"; empty for a wrong answer
    is_silent: bool
    needs: frozenset[str]

    def is_like(self, known: "_Look") -> bool:
        if not isinstance(known, _OfOperator):
            return False
        if EMPTY_TENSOR in self.needs & known.needs:  # code that forgot them fails in many ways
            return self.operator == known.operator or (bool(self.place) and self.place == known.place)
        return self.operator == known.operator and self.is_silent and known.is_silent and known.needs <= self.needs


_Look = _OfPass | _OfOperator


def without_repeats(
    ledger: Ledger, items: Sequence[Incoming], on_older_build: Callable[[Incoming], bool], signer: Signer
) -> Iterator[Incoming]:
    """Drop each new generated failure that looks like an open issue's, or like an earlier failure of this batch."""
    if not any(item.result.kind == "generated" for item in items):
        yield from items
        return
    still_open = filter(evidence.is_open, ledger.live())
    known = [look for signature in still_open if (look := _look(signature.founder, signature.diagnosis))]
    owned = ledger.owners()
    for item in items:
        is_new = item.fingerprint is not None and item.fingerprint.id not in owned
        look = _look(item.sample(signer), item.result.diagnosis) if is_new and item.result.diagnosis else None
        is_kept = item.result.case in ledger.cases
        if look and item.result.kind == "generated" and not is_kept and any(map(look.is_like, known)):
            continue
        known += [look] if look and not on_older_build(item) else []
        yield item


def _look(sample: Sample, diagnosis: Diagnosis | None) -> _Look | None:
    trace = sample.fingerprint.trace
    if trace and trace.pass_at_fault:
        operators = [family_in_a_pattern(operator) for operator in trace.pattern]
        families = (name for name, form in _FAMILIES.items() if any(re.fullmatch(form, item) for item in operators))
        return _OfPass(trace.pass_at_fault, sample.site, frozenset(families), trace.rule)
    if diagnosis is None or diagnosis.cause.trigger is None:
        return None
    return _OfOperator(
        operator=_SAME_PARSER.get(diagnosis.operator, diagnosis.operator),
        place="crash" if diagnosis.cause.how == "crash" else sample.site.partition(":")[0],
        is_silent=sample.fingerprint.silent,
        needs=_needs(diagnosis.cause.trigger),
    )


def _needs(trigger: Sequence[str]) -> frozenset[str]:
    """Coarsen a trigger. All special values count as one, in any type, and so do all special shapes and layouts."""
    needs = set(trigger)
    if needs & _SPECIAL_VALUES:
        needs = {name for name in needs - _SPECIAL_VALUES if not name.startswith("float")} | {"special values"}
    shapes = {name for name in needs if name in _SPECIAL_SHAPES or name.endswith(" before it")}
    return frozenset(needs - shapes | ({"a special shape"} if shapes else set()))

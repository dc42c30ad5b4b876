"""Holding back generated failures that look like a known defect of a pass, which many patterns can reach."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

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


class _Resemblance(NamedTuple):
    pass_at_fault: str
    site: str  # of the throw; empty for a failure with no message
    families: frozenset[str]
    rule: str  # empty if it is not known

    def is_like(self, other: "_Resemblance") -> bool:
        if (self.pass_at_fault, self.site) != (other.pass_at_fault, other.site):
            return False
        if self.rule and other.rule:
            return self.rule == other.rule
        fewer, more = sorted((self.families, other.families), key=len)
        return bool(self.site) or fewer == more or (bool(fewer) and fewer < more)


def without_repeats(
    ledger: Ledger, items: Sequence[Incoming], on_older_build: Callable[[Incoming], bool], signer: Signer
) -> Iterator[Incoming]:
    """Drop each new generated failure that looks like an open issue's, or like an earlier failure of this batch."""
    if not any(item.result.kind == "generated" for item in items):
        yield from items
        return
    known = [look for signature in filter(evidence.is_open, ledger.live()) if (look := _look(signature.founder))]
    owned = ledger.owners()
    for item in items:
        trace = item.fingerprint.trace if item.fingerprint and item.fingerprint.id not in owned else None
        look = _look(item.sample(signer)) if trace and trace.pass_at_fault else None
        is_kept = item.result.case in ledger.cases
        if look and item.result.kind == "generated" and not is_kept and any(map(look.is_like, known)):
            continue
        known += [look] if look and not on_older_build(item) else []
        yield item


def _look(sample: Sample) -> _Resemblance | None:
    trace = sample.fingerprint.trace
    if trace is None or not trace.pass_at_fault:
        return None
    operators = [family_in_a_pattern(operator) for operator in trace.pattern]
    families = (name for name, form in _FAMILIES.items() if any(re.fullmatch(form, item) for item in operators))
    return _Resemblance(trace.pass_at_fault, sample.site, frozenset(families), trace.rule)

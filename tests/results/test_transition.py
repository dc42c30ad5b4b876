import pytest

from bot.core.records.results import Result
from bot.results.tally import Tally, tally_by
from bot.results.transition import Transition, transition


def result(status, stage, blame=None, source="a"):
    return Result(1, "a", "migraphx-ref", "fp32", status, stage, blame=blame, source=source)


PASSES = result("pass", "verify")
PARSES = result("pass", "parse")
CRASHES = result("fail", "run", "compiler")
REFUSED = result("fail", "parse", "compiler")
OUTAGE = result("fail", "fetch", "infrastructure")
OVERFLOWS = result("fail", "verify", "model")
SKIPPED = result("skip", "fetch")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (CRASHES, PASSES, Transition.FIXED),
        (REFUSED, PARSES, Transition.FIXED),
        (PASSES, CRASHES, Transition.REGRESSED),
        (PARSES, REFUSED, Transition.REGRESSED),
        (REFUSED, CRASHES, Transition.FAILS_DIFFERENTLY),
        (PASSES, PARSES, Transition.SAME),
        (CRASHES, PARSES, Transition.NO_EVIDENCE),
        (PARSES, CRASHES, Transition.NO_EVIDENCE),
        (None, CRASHES, Transition.NO_EVIDENCE),
        *((PASSES, other, Transition.NO_EVIDENCE) for other in (OUTAGE, OVERFLOWS, SKIPPED, None)),
        *((other, PASSES, Transition.NO_EVIDENCE) for other in (OUTAGE, OVERFLOWS, SKIPPED)),
    ],
)
def test_what_became_of_a_case(before, after, expected):
    assert transition(before, after) is expected


def test_two_failures_of_one_signature_are_the_same_at_any_stage():
    assert transition(REFUSED, CRASHES, same_failure=True) is Transition.SAME


def test_only_the_compiler_s_failures_lower_the_rate_and_reproducers_are_not_counted():
    results = [
        PASSES,
        PASSES,
        PASSES,
        CRASHES,
        OUTAGE,
        OVERFLOWS,
        SKIPPED,
        result("fail", "run", source="reproducer:1"),
    ]
    (tally,) = tally_by(results, lambda item: item.variant).values()
    assert tally == Tally(passed=3, failed=1, skipped=1, other=2)
    assert tally.rate == 75
    assert Tally(skipped=1).rate is None

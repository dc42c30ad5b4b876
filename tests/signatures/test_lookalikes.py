"""The quick ways to a fingerprint give what the plain way gives."""

import random
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from bot.core.system.needles import Needles
from bot.signatures.every_error import distinct_errors
from bot.signatures.fingerprint import Signer
from bot.signatures.lookalikes import LookalikeSigner

LOGS = [path.read_text() for path in sorted((Path(__file__).parents[1] / "logs").glob("*.log"))]
TELLING_NUMBERS = ["0", "1", "2", "6", "8", "11", "17", "99", "401", "403", "404", "500", "2026", "65536"]


def test_a_log_with_other_numbers_is_signed_as_if_it_came_first():
    chance = random.Random(0)
    plain = Signer()
    quick = LookalikeSigner(())
    for log in LOGS:
        others = [re.sub(r"\b\d+\b", lambda _: chance.choice(TELLING_NUMBERS), log) for _ in range(20)]
        for text in (others[0], log, *others):
            assert quick(text) == [error.fingerprint for error in distinct_errors(text, plain)], text


def test_a_status_in_colour_is_read_even_after_a_lookalike_with_none():
    quick = LookalikeSigner(())
    log = "HTTPError: \x1b[31m{}\x1b[0m Server Error: Service Unavailable"
    titles = [quick(log.format(number))[0].title for number in (" 200", " 503", " 500")]
    assert titles == [Signer()(log.format(number)).title for number in (" 200", " 503", " 500")]
    assert len(set(titles)) == 3


@given(
    st.text("ab\u00e9\ud800"), st.sets(st.text("ab", min_size=1, max_size=3), min_size=1), st.sampled_from([0, 99_998])
)
def test_needles_are_found_wherever_they_stand(text, needles, indent):
    assert Needles(needles).found_in(" " * indent + text) == {needle for needle in needles if needle in text}

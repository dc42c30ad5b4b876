"""Each file under tests/logs is one log, made up for the purpose, below the title and blame that it must get."""

import pytest

from bot.core.settings.schema import UserRule
from bot.signatures.fingerprint import Signer
from bot.signatures.grammars import GRAMMARS
from bot.signatures.logs import excerpt
from bot.signatures.rules import RULES
from tests.rigs.tools import ROOT

FIXTURES = {path.stem: path.read_text().split("\n\n", 1) for path in sorted((ROOT / "tests/logs").glob("*.log"))}
each_log = pytest.mark.parametrize(("header", "log"), FIXTURES.values(), ids=FIXTURES)
sign = Signer()


@each_log
def test_a_log_gets_its_title_and_blame(header, log):
    assert f"TITLE: {sign(log).title}\nBLAME: {sign(log).blame}" == header


@each_log
def test_the_sample_that_the_ledger_keeps_signs_as_the_whole_log_does(header, log):
    noisy = "Loading the model ...\n" * 300 + log
    assert sign(excerpt(noisy, sign)) == sign(noisy) == sign(log)


@each_log
def test_sharing_a_pass_of_the_rules_changes_no_fingerprint(header, log):
    unshared = Signer([UserRule("matches nothing")])
    assert unshared(log) == sign(log)


def test_every_rule_and_grammar_has_a_log():
    explained = [sign.explain(log) for _, log in FIXTURES.values()]
    assert {rule.name for rule in RULES} == {rule.name for item in explained for rule in item.rules}
    assert {item.name for item in GRAMMARS} == {item.cause.grammar.name for item in explained if item.cause.grammar}

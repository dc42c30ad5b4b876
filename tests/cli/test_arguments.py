import argparse
from dataclasses import fields

import pytest

from bot.cli.arguments import build_parser
from bot.cli.main import load_command

(COMMANDS,) = [action.choices for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_s_record_is_frozen_and_has_exactly_the_fields_that_its_parser_gives(name):
    _, record = load_command(name)
    given = {action.dest for action in COMMANDS[name]._actions} - {"help"}
    assert {field.name for field in fields(record)} == given
    assert record.__dataclass_params__.frozen

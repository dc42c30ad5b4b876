import json
import re
from pathlib import Path

from tests.rigs.story import throw


def test_every_command_signs_the_ledger_s_samples_again_under_new_rules(story, capsys):
    story.sweep({"a": throw("Cannot lower alpha")})
    known = story.signature(story.issues[0]).id
    story.configure(rules=[{"pattern": "alpha|omega", "replace": "something of quite another name"}])
    folder = story.results({"b": throw("Cannot lower omega")})
    capsys.readouterr()

    assert story.command("cluster", "--json", folder) == 0
    assert json.loads(capsys.readouterr().out)["signature"] == known

    assert story.command("report", folder, "--out", "report.html") == 0
    assert re.findall(r'"signature":"(\w+)"', Path("report.html").read_text()) == [known]

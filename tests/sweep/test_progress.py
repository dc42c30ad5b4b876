"""A sweep is never silent for long, and `reduce` says why it found nothing."""

import contextlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from onnx import helper

from bot.cli.main import main
from bot.core.system import activity
from tests.rigs import models
from tests.rigs.models import parse, save

HANGING = ("models", "--backend", "migraphx-ref", "--timeout", "3", "--out", "out", "--config", "settings.yml")
REF = ("--backend", "migraphx-ref")


@pytest.mark.slow
def test_a_log_gets_a_line_that_names_the_running_case_and_its_stage(standin, monkeypatch, capsys):
    save("hang", models.GOOD)
    Path("settings.yml").write_text(json.dumps(standin))
    monkeypatch.setattr(activity, "LONGEST_SILENCE", 0)
    assert main(["sweep", *HANGING]) == 0
    line = r"(?m)^Still working after \d+ s\. models/hang.onnx migraphx-ref fp32: running, \d+ s$"
    assert re.search(line, capsys.readouterr().out)


@pytest.mark.slow
def test_a_terminal_shows_the_running_cases_under_its_bar(standin):
    save("[red]hang", models.GOOD)
    Path("settings.yml").write_text(json.dumps(standin))
    ours, theirs = pty.openpty()
    environment = os.environ | {"CI": "", "TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen(["migraphx-triage", "sweep", *HANGING], stdout=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"models/[red]hang.onnx migraphx-ref fp32: running" in shown


@pytest.mark.slow
def test_reduce_says_which_cause_left_it_with_nothing(triage, standin):
    def last_line(model, *flags):
        return triage("reduce", model, *REF, *flags, code=1, settings=standin).splitlines()[-1]

    custom = save("custom", "(float[2] x) => (float[2] y) { a = Relu(x)  y = com.microsoft.Unheard(a) }")
    assert "The reference cannot run the model" in last_line(custom)
    assert "does not come again" in last_line(save("chatty", models.GOOD))
    assert last_line(save("good", models.GOOD)).startswith("The compiler does not fail on this case")
    large = parse("(int64[4] x) => (float[] y) { y = TfIdfVectorizer(x) }")
    words = list(range(150_000))  # an attribute does not shrink
    counting = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    attributes = counting | {"ngram_indexes": words, "pool_int64s": words}
    large.graph.node[0].attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    assert "and the limit is 1 MB" in last_line(save("large", large))

    slow = save("slow", models.buried("b = Det(a)", shape="1,8,8,8,8"))
    settings = standin | {"limits": {"diagnose-seconds": 0.001}}
    assert "The diagnosis used up its" in triage("reduce", slow, *REF, code=1, settings=settings)

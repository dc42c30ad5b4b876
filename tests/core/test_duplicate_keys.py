"""A key that a settings file holds twice is refused, in every kind of mapping."""

from pathlib import Path

import pytest

from bot.core.errors import UsageError
from bot.core.settings.reader import load_settings


def loaded(text):
    Path("settings.yml").write_text(text)
    return load_settings(Path("settings.yml"))


@pytest.mark.parametrize(
    ("text", "key", "first", "second"),
    [
        ("jobs: 1\ndynamic: true\njobs: 2", "jobs", 1, 3),
        ("jobs:\njobs: 2", "jobs", 1, 2),
        ("jobs: 2\njobs:", "jobs", 1, 2),
        ("limits:\n  model-gb: 1\n  Model_GB: 1", "limits.model-gb", 2, 3),
        ("runtimes:\n  ort-cpu: {python: a}\n  ort-cpu: {python: b}", "runtimes.ort-cpu", 2, 3),
        ("runtimes:\n  migraphx-ref: {}\n  MIGraphX-Ref: {}", "runtimes.migraphx-ref", 2, 3),
        ("runtimes:\n  ort-cpu:\n    env:\n      A: 1\n      B: 1\n      A: 2", "runtimes.ort-cpu.env.A", 4, 6),
        ("switches:\n  - name: x\n    env: {A: 1, A: 1}", "switches.env.A", 3, 3),
        ("models:\n  - match: a\n    dims:\n      n: 1\n      n: 2", "models.dims.n", 4, 5),
        ("models:\n  - match: a\n    shapes:\n      0: [1]\n      '0': [2]", "models.shapes.0", 4, 5),
        ("models:\n  - match: a\n    values:\n      x: 1\n      x: 2", "models.values.x", 4, 5),
        ("issues:\n  ties:\n    0123456789ab: 1\n    0123456789ab: 2", "issues.ties.0123456789ab", 3, 4),
    ],
)
def test_a_duplicate_key_is_refused_with_both_lines(text, key, first, second):
    with pytest.raises(UsageError) as caught:
        loaded(text)
    message = f"this key is set twice, first on line {first}. Keep one."
    assert str(caught.value) == f"settings.yml, line {second}, {key}: {message}"


def test_names_that_are_the_user_s_own_differ_by_letter_case():
    (entry,) = loaded("models:\n  - match: a\n    dims: {n: 1, N: 2}").models
    assert entry.dims == {"n": 1, "N": 2}


def test_two_mappings_may_hold_the_same_key():
    settings = loaded("models:\n  - {match: a, dims: &sizes {n: 1}}\n  - {match: b, dims: *sizes}")
    assert [entry.dims for entry in settings.models] == [{"n": 1}, {"n": 1}]

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from bot.core.errors import UsageError
from bot.core.settings.reader import load_settings
from bot.core.settings.schema import Settings
from tests.rigs.tools import ROOT

SAMPLE = "sources:\n  - hf:acme/modèle\nlimits:\n  model-gb: 4\ntolerances: {fp32: 1e-4}\nbackends: [migraphx-ref]\n"


def loaded(data):
    Path("settings.yml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_settings(Path("settings.yml"))


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(" ", "\xa0"),
        SAMPLE.replace("model-gb", "Model_GB").replace("[migraphx-ref]", "MIGraphX-Ref"),
    ],
)
def test_settings_as_people_save_them(data):
    assert loaded(data) == loaded(SAMPLE) != Settings()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("jobs: 2\nlimits:\n  modle-gb: 4", "line 3, limits: unknown key 'modle-gb'. Did you mean 'model-gb'?"),
        ("backends:\n  - migraphx-gp", "line 2, backends: 'migraphx-gp' is not one of .* Did you mean 'migraphx-gpu'"),
        ("issues: {label: 'a,b'}", "line 1, issues.label: 'a,b' is not allowed here"),
        ('issues: {label: "a,\\x01"}', "line 1, issues.label: .* is not allowed here"),
        ("jobs: 0", "line 1, jobs: Expected a whole number >= 1"),
        ("jobs: 1\njobs: 2", "line 2, jobs: this key is set twice"),
        ("models:\n  - dims: {n: 1}", "line 2, models: this entry needs the key 'match'"),
        ("rules:\n  - pattern: '('", "line 2, rules: bad regular expression"),
        ("exclude:\n  - *q8*", "line 2: not valid YAML"),
        ("# " + "x" * 2**20, "settings.yml"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_with_its_line_and_key(text, words):
    with pytest.raises(UsageError, match=words):
        loaded(text)


def test_bad_settings_stop_a_sweep_before_any_work(triage):
    assert "Did you mean 'jobs'" in triage("sweep", "onnx-ops", "--out", "out", settings={"job": 1}, code=2)
    assert not Path("out").exists()


def test_the_schema_accepts_the_shipped_settings_and_refuses_a_wrong_key():
    schema = json.loads((ROOT / "docs/settings.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((ROOT / ".github/migraphx-triage.yml").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"limits": {"modle-gb": 4}}, schema)

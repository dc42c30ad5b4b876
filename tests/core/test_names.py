from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey, Variant
from bot.core.names import name_of, parse_source, source_of, written_source
from bot.core.terms import PRECISIONS


@pytest.mark.parametrize(
    "source",
    ["onnx-ops:test_add", "hf:acme/net/onnx/model.onnx", "hf-export:acme/net/model.onnx", "https://a.b/c.onnx"],
)
def test_a_name_and_its_source_lead_to_each_other(source):
    name = parse_source(source).name
    assert name_of(source) == name
    assert source_of(name) == source
    assert written_source(name, Path()) == source


def test_a_path_that_is_there_outranks_a_name():
    Path("export").mkdir()
    assert written_source("export/a/b.onnx", Path()) == "export/a/b.onnx"
    assert written_source("acme/net", Path()) == "acme/net"
    assert written_source("acme/net", Path(), bare_repositories=True) == "hf:acme/net"
    assert source_of("models/sub/a.onnx", may_be_on_hub=False) == ""


@given(
    st.lists(st.sampled_from(["a", " ", "\n", "ort-cpu", "fp32", "gfx942"]), min_size=1).map("".join),
    st.builds(Variant, st.sampled_from(list(BACKENDS)), st.sampled_from(PRECISIONS)),
    st.sampled_from(["", "gfx942", "gfx90a:xnack-"]),
)
def test_a_case_key_comes_back_from_its_stored_form(model, variant, arch):
    key = CaseKey(model, variant, arch)
    assert CaseKey.parse(str(key)) == key

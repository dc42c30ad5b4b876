from pathlib import Path

import pytest

from bot.core.system.files import MB
from bot.core.system.text import read_text
from bot.signatures.logs import read_log
from tests.rigs.tools import ROOT

ISSUE = (ROOT / "tests/stored/format-1/issues/1.md").read_text()
TEXTS = [
    "jobs: 1\n",
    "# `nightly` models\nm/ok.onnx\n\n",
    "# ---------------\n# © 2026®\n",
    "{}",
    "models/café.onnx\n",
    "- “hf:acme/net”\n",
    f"{ISSUE}\nMerci, déjà vu…\n",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["unix", "windows"])
def test_a_file_reads_the_same_in_every_common_encoding(text, encoding, line_end):
    Path("file").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert read_text(Path("file"), "a file", MB) == text


@pytest.mark.parametrize("encoding", ["cp1251", "gbk", "shift_jis"])
def test_a_comment_in_another_code_page_spoils_only_itself(encoding):
    Path("file").write_bytes("# модели\nm/ok.onnx\n".encode(encoding))
    assert read_text(Path("file"), "a file", MB).splitlines()[-1] == "m/ok.onnx"


def test_a_stray_byte_or_a_cut_spoils_only_itself_in_a_log():
    text = "RuntimeError: the ‘weights’ of modèle.onnx do not fit\n"  # noqa: RUF001
    for data in (text.encode() + b"\xff\n", text.encode() + b"\xe2\x80", f"{text}.".encode("utf-16")[:-1]):
        Path("log").write_bytes(data)
        assert read_log(Path("log")).startswith(text)

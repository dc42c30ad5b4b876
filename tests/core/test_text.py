from pathlib import Path

import pytest

from bot.core.errors import UsageError
from bot.core.files import MB
from bot.core.text import read_text
from bot.signatures.logs import read_log
from tests.rigs.tools import ROOT

ISSUE = (ROOT / "tests/stored/format-1/issues/1.md").read_text()
TEXTS = ["jobs: 1\n", "models/café.onnx\n", "“hf:acme/net”\n", f"{ISSUE}\nMerci, déjà vu…\n"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_a_file_reads_the_same_in_every_common_encoding(text, encoding):
    Path("file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(Path("file"), "a file", MB) == text


def test_a_file_that_is_not_text_is_named():
    Path("file").write_bytes(bytes(range(256)) * 3 + b"\x81")
    with pytest.raises(UsageError, match="it is not text"):
        read_text(Path("file"), "the settings", MB)


def test_a_stray_byte_or_a_cut_spoils_only_itself_in_a_log():
    text = "RuntimeError: the ‘weights’ of modèle.onnx do not fit\n"  # noqa: RUF001
    for data in (text.encode() + b"\xff\n", text.encode() + b"\xe2\x80", f"{text}.".encode("utf-16")[:-1]):
        Path("log").write_bytes(data)
        assert read_log(Path("log")).startswith(text)

"""The hashes of the bot's own code change with the code that they stand for, and not with the rest."""

import shutil
from pathlib import Path

import grimp
import pytest

import bot
from bot.core.system import own_code
from bot.core.system.own_code import generating_code_digest, preparing_code_digest


@pytest.fixture
def notices_change(tmp_path, monkeypatch):
    """Tells whether a digest changes when one module is edited, in a copy of the package."""
    shutil.copytree(Path(bot.__file__).parent, tmp_path / "bot", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(bot, "__file__", str(tmp_path / "bot/__init__.py"))
    monkeypatch.setattr(own_code, "_digest", own_code._digest.__wrapped__)  # without its cache

    def notices(digest, module):
        path = tmp_path / module.replace(".", "/")
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        before = digest()
        file.write_bytes(file.read_bytes() + b"\n")
        return digest() != before

    return notices


@pytest.mark.parametrize(
    ("digest", "writer"),
    [(preparing_code_digest, "bot.graphs.builtin"), (generating_code_digest, "bot.graphs.fuzz.writing")],
)
def test_a_digest_covers_all_that_its_writer_imports_from_graphs_and_tensors(notices_change, digest, writer):
    imported = grimp.build_graph("bot", cache_dir=None).find_upstream_modules(writer)
    modules = [name for name in sorted(imported) if name.startswith(("bot.graphs.", "bot.tensors."))]
    assert modules
    assert [name for name in (writer, *modules) if not notices_change(digest, name)] == []


@pytest.mark.parametrize("module", ["bot.graphs.diagnose.diagnosis", "bot.graphs.fuzz.writing", "bot.core.records.run"])
def test_other_code_does_not_make_prepared_models_stale(notices_change, module):
    assert not notices_change(preparing_code_digest, module)

"""The C source compiles with no warning, and is formatted."""

import pytest

from bot.backends.emulator import building
from tests.rigs import tools

# A function that stands in for a library's takes all of its parameters, and needs few.
WARNINGS = ("-Wall", "-Wextra", "-Wshadow", "-Wno-unused-parameter", "-Werror")


@pytest.mark.slow
def test_it_compiles_with_warnings_as_errors():
    sources = [path for path in building.sources() if path.suffix == ".c"]
    command = (
        tools.system("cc"),
        "-shared",
        "-fPIC",
        "-O2",
        *WARNINGS,
        *sources,
        *building.flags(),
        "-o",
        "checked.so",
    )
    assert tools.succeeds(*command) == ""


def test_it_is_as_clang_format_would_write_it():
    sources = [*building.sources(), tools.ROOT / "tests/emulator/kernel.c"]
    assert tools.succeeds(tools.system("clang-format"), "--dry-run", "--Werror", *sources) == ""

"""`repro --as-test`: printing a reproducer as a test for MIGraphX's own suite."""

import re

from bot.core.errors import ModelError, TriageError
from bot.core.jobs.graph_jobs import AsTest
from bot.core.settings.schema import Settings
from bot.core.system.console import say
from bot.core.system.files import Files, write_tree
from bot.process.workspace import open_workspace

_LONGEST_NAME = 100


def print_as_test(settings: Settings, reproducer: Files, title: str) -> None:
    words = re.sub(r"[^a-z0-9]+", "_", title.lower())[:_LONGEST_NAME].lstrip("_0123456789").rstrip("_")
    name = f"{words or 'reproducer'}_test"
    with open_workspace(settings) as workspace, workspace.scratch.folder() as folder:
        write_tree(folder, reproducer)
        try:
            workspace.graphs.run(AsTest(folder=folder, name=name, out=folder / "test.py"))
        except ModelError as error:
            raise TriageError(f"{error.title}. Use --save for its files. {error.detail}") from error
        say((folder / "test.py").read_text())

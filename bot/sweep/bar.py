"""The progress bar on a terminal, with the running cases under it."""

from collections.abc import Iterable

from rich import progress
from rich.console import RenderableType
from rich.text import Text

from bot.core.system import activity
from bot.core.system.console import printable

_MOST_LINES = 12


class Bar(progress.Progress):
    def __init__(self, *, transient: bool) -> None:
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
        super().__init__(*columns, "{task.description}", transient=transient, refresh_per_second=4)

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        for line in activity.running()[:_MOST_LINES]:
            yield Text(f"  {printable(line)}", style="dim")

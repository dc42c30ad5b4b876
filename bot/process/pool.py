"""All the fork servers of one command, so that they can be stopped together."""

import threading
from pathlib import Path

from bot.core.settings.schema import Limits
from bot.process.children import ForkServer, Launch


class ProcessPool:
    def __init__(self, limits: Limits, scratch: Path) -> None:
        self._limits = limits
        self._scratch = scratch
        self._children: list[ForkServer] = []
        self.stopping = threading.Event()

    def child(self, launch: Launch) -> ForkServer:
        child = ForkServer(launch, self._limits, self._scratch)
        self._children.append(child)
        if self.stopping.is_set():
            child.stop()
        return child

    def stop(self) -> None:
        """Kill whatever is running, and start nothing more."""
        self.stopping.set()
        for child in list(self._children):
            child.stop()

    def close(self) -> None:
        self.stop()
        for child in self._children:
            child.close()

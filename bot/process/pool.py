"""All the fork servers of one command, so that they can be stopped together."""

import threading
from pathlib import Path

from bot.core.config import Limits
from bot.process.children import Child, Launch


class ProcessPool:
    def __init__(self, limits: Limits, scratch: Path) -> None:
        self._limits = limits
        self._scratch = scratch
        self._children: list[Child] = []
        self.stopping = threading.Event()

    def child(self, launch: Launch) -> Child:
        child = Child(launch, self._limits, self._scratch)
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

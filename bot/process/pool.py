"""All the fork servers of one command, so that they can be stopped together."""

import threading
from pathlib import Path

from bot.core.settings.schema import Limits
from bot.process.fork_server import ForkServer, Launch


class ProcessPool:
    def __init__(self, limits: Limits, scratch: Path) -> None:
        self._limits = limits
        self._scratch = scratch
        self._servers: list[ForkServer] = []
        self.stopping = threading.Event()

    def new_server(self, launch: Launch) -> ForkServer:
        server = ForkServer(launch, self._limits, self._scratch)
        self._servers.append(server)
        if self.stopping.is_set():
            server.stop()
        return server

    def stop(self) -> None:
        """Kill whatever is running, and start nothing more."""
        self.stopping.set()
        for server in list(self._servers):
            server.stop()

    def close(self) -> None:
        self.stop()
        for server in self._servers:
            server.close()

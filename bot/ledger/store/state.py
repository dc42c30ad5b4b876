"""Where the ledger and the reproducers are kept: a folder, or a branch reached through git."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from bot.core.errors import UsageError
from bot.core.settings.schema import Settings
from bot.core.system.console import warn
from bot.core.system.files import Files, locked, read_tree, write_tree
from bot.ledger.identity import signing
from bot.ledger.records import Ledger
from bot.ledger.store.storage import (
    HEAD_FILE,
    PARTS_FOLDER,
    DamagedPartError,
    read_ledger,
    reproducers_with_a_secret,
    write_ledger,
)
from bot.signatures.fingerprint import Signer

Reproducers = Mapping[str, Files]  # by signature
AMONG_ISSUES = ".state"  # the ledger's place in a folder of issues


class State(Protocol):
    def lock(self) -> AbstractContextManager[None]:
        """Wait until no other publisher is at work."""

    def load(self) -> Ledger:
        """The ledger as it is stored. Commands call `load_ledger`."""

    def save(self, ledger: Ledger, reproducers: Reproducers) -> None: ...

    def reproducer(self, signature: str) -> Files: ...

    def link(self, signature: str) -> str:
        """Where a person finds the signature's reproducer: a web address or a path. Empty if there is neither."""

    def fetch_command(self, signature: str) -> list[list[str]]:
        """Commands that put the reproducer in the folder `reproducer_path` names."""

    def reproducer_path(self, signature: str) -> str: ...

    def flags(self) -> list[str]:
        """The flags with which a command finds this ledger from anywhere. Empty if it needs the settings too."""


class FolderState:
    """A ledger in a folder. `keeps_damage` says whether a damaged one is copied aside before it is replaced."""

    def __init__(self, folder: Path, *, keeps_damage: bool = True) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file. --state takes a folder or a git URL.")
        self.folder = folder
        self._keeps_damage = keeps_damage
        self._is_damaged = False

    @contextmanager
    def lock(self) -> Iterator[None]:
        with locked(self.folder / ".lock"):
            yield

    def load(self) -> Ledger:
        try:
            return read_ledger(self.folder)
        except DamagedPartError as error:
            warn(
                f"{error} It counts as lost, and `publish` rebuilds it from the issues. Restore the part to avoid that."
            )
            self._is_damaged = True
            return Ledger(accounts=error.accounts)

    def save(self, ledger: Ledger, reproducers: Reproducers) -> None:
        if self._is_damaged and self._keeps_damage:
            shutil.copytree(self.folder / PARTS_FOLDER, self.folder / "damaged" / PARTS_FOLDER, dirs_exist_ok=True)
            shutil.copy(self.folder / HEAD_FILE, self.folder / "damaged")
        self._is_damaged = False
        for signature, files in reproducers.items():
            shutil.rmtree(self.folder / "reproducers" / signature, ignore_errors=True)
            write_tree(self.folder / "reproducers" / signature, files)
        self._drop_reproducers_with_a_secret(ledger)
        write_ledger(self.folder, ledger)

    def _drop_reproducers_with_a_secret(self, ledger: Ledger) -> None:
        for folder in reproducers_with_a_secret(self.folder):
            warn(f"The stored reproducer of {folder.name} holds a secret, and is dropped. Have the secret revoked.")
            shutil.rmtree(folder)
            for signature in ledger.signatures.values():
                if signature.reproducer_home == folder.name:
                    signature.reproducer = None

    def reproducer(self, signature: str) -> Files:
        return read_tree(self.folder / "reproducers" / signature)

    def link(self, signature: str) -> str:
        return self.reproducer_path(signature)

    def fetch_command(self, signature: str) -> list[list[str]]:
        return []

    def reproducer_path(self, signature: str) -> str:
        return str(self.folder.absolute() / "reproducers" / signature)

    def flags(self) -> list[str]:
        folder = self.folder.absolute()
        return ["--issues-dir", str(folder.parent)] if folder.name == AMONG_ISSUES else ["--state", str(folder)]


def is_git(location: str) -> bool:
    is_bare = Path(location, "HEAD").is_file() and Path(location, "objects").is_dir()
    is_url = re.match(r"\w+://|[\w.-]+@[\w.-]+:", location) is not None
    return is_bare or is_url or location.rstrip("/").endswith(".git")


def load_ledger(state: State, settings: Settings) -> Ledger:
    """Load the ledger, and fingerprint its samples again if the rules have changed, so that new logs match them."""
    ledger = state.load()
    rules = signing.rules_version(settings.rules)
    if ledger.rules != rules:
        signing.sign_again(ledger, list(ledger.live()), Signer(settings.rules))
        ledger.rules = rules
    return ledger

"""The ledger on a branch."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

from bot.core.errors import TriageError
from bot.core.names import public
from bot.core.settings.schema import Issues
from bot.core.system.console import warn
from bot.core.system.files import Files
from bot.core.system.git import Git, SecretRefusedError
from bot.core.system.pace import Pace
from bot.ledger.records import Ledger
from bot.ledger.store.lease import Lease
from bot.ledger.store.state import FolderState, Reproducers
from bot.ledger.store.storage import HEAD_FILE, PARTS_FOLDER, forget_text_at, stores_secret

_MOST_COMMITS = 10
_MOST_PUSHES = 10  # of one save, since push protection names only five secrets at a time
_OUR_FILES = {HEAD_FILE, PARTS_FOLDER, "reproducers", "README.md"}  # a branch with any other is someone's work too


class GitState:
    """A ledger on a branch, checked out in `work`. The token goes only to `server`, and never on a command line."""

    def __init__(self, url: str, branch: str, work: Path, server: str, token: str, pace: Pace) -> None:
        self._url = url
        if Path(url).exists():  # git runs in `work`, where a relative path would mean something else
            self._url = str(Path(url).absolute())
        self._web_page = ""
        if url.startswith(server + "/"):
            self._web_page = public(url).rstrip("/").removesuffix(".git")

        self._branch = branch
        self._branch_ref = f"refs/heads/{branch}"
        self._may_force_push = True
        self._history_has_secret = False
        self._head = ""  # the branch's commit as last loaded or saved
        self._files = FolderState(work, keeps_damage=False)  # the branch's history does
        self._git = Git(self._url, work, server=server, token=token, branch=branch, pace=pace)

        self._lease = Lease(self._git, f"refs/locks/{branch}", pace)

        self._git.output("init", "--quiet")

    def load(self) -> Ledger:
        self._head = self._git.fetch(self._branch_ref)
        if self._head:
            self._git.output("checkout", "--quiet", "--force", "--detach", self._head)
        self._history_has_secret = stores_secret(self._files.folder)
        return self._files.load()

    def save(self, ledger: Ledger, reproducers: Reproducers) -> None:
        if self._lease.is_lost:
            raise TriageError("Another publisher took over the ledger while this one stalled. Publish again.")
        for pushes in range(1, _MOST_PUSHES + 1):
            self._files.save(ledger, reproducers)
            try:
                self._commit_and_push()
                return
            except SecretRefusedError as error:
                if pushes == _MOST_PUSHES or not self._forget_texts(ledger, error):
                    raise

    def _forget_texts(self, ledger: Ledger, refusal: SecretRefusedError) -> bool:
        """Drop people's texts in which GitHub found a secret. Returns whether there were any."""
        issues = {forget_text_at(self._files.folder, ledger, file, line) for file, line in refusal.places} - {None}
        for number in issues:
            warn(f"GitHub found a secret in issue {number}, so its text is not kept. Have the secret revoked.")
        return bool(issues)

    def _commit_and_push(self) -> None:
        self._git.output("add", "--all", "--force")
        tree = self._git.output("write-tree")
        if not self._head or tree != self._git.output("rev-parse", f"{self._head}^{{tree}}"):
            self._push_tree(tree)

    def prove_writable(self) -> None:
        """Push a commit that changes nothing, since a ruleset is applied only to a real push."""
        with self.lock():
            self._head = self._git.fetch(self._branch_ref)
            tree = self._git.output("rev-parse", f"{self._head}^{{tree}}") if self._head else self._git.output("mktree")
            self._push_tree(tree)

    def _push_tree(self, tree: str) -> None:
        if not self._head:
            self._push(self._commit(tree, depth=1))
            return
        depth = self._depth()
        if (depth >= _MOST_COMMITS or self._history_has_secret) and self._start_history_again(tree):
            self._history_has_secret = False
            return
        self._push(self._commit(tree, depth=depth + 1, parent=self._head))
        if self._history_has_secret:
            self._history_has_secret = False
            warn(f"Earlier commits of the branch {self._branch} hold a secret. Revoke it, and rewrite that history.")

    def _commit(self, tree: str, *, depth: int, parent: str = "") -> str:
        """Commit a tree. The message states the history's length, which a shallow checkout cannot count."""
        parent_flags = ["-p", parent] if parent else []
        return self._git.output("commit-tree", tree, "-m", "Update the ledger", "-m", f"Depth: {depth}", *parent_flags)

    def _depth(self) -> int:
        message = self._git.output("show", "--no-patch", "--format=%B", self._head)
        stated = re.search(r"(?m)^Depth: (\d{1,9})$", message)
        return int(stated[1]) if stated else 1

    def _push(self, commit: str) -> None:
        self._git.output("push", "--quiet", "--", self._url, f"{commit}:{self._branch_ref}")
        self._head = commit

    def _start_history_again(self, tree: str) -> bool:
        """Replace the branch by one commit of this tree, as every clone would otherwise grow for ever."""
        holds_only_ours = set(self._git.output("ls-tree", "--name-only", tree).splitlines()) <= _OUR_FILES
        if not holds_only_ours or not self._may_force_push:
            return False
        commit = self._commit(tree, depth=1)
        push = self._git.replace_ref(self._branch_ref, expected=self._head, commit=commit)
        if push.returncode != 0 and isinstance(error := self._git.error_for(push), SecretRefusedError):
            raise error
        if push.returncode != 0:
            self._may_force_push = False
            warn(f"The history of the branch {self._branch} keeps growing. Allow force pushes to it, to bound it.")
            return False
        self._head = commit
        return True

    def reproducer(self, signature: str) -> Files:
        return self._files.reproducer(signature)

    def link(self, signature: str) -> str:
        if not self._web_page:
            return ""
        return f"{self._web_page}/tree/{self._branch}/reproducers/{signature}"

    def fetch_command(self, signature: str) -> list[list[str]]:
        return [["git", "clone", "--depth", "1", "--branch", self._branch, public(self._url), f"state-{signature}"]]

    def reproducer_path(self, signature: str) -> str:
        return f"state-{signature}/reproducers/{signature}"

    def flags(self) -> list[str]:
        if self._branch != Issues().state_branch:
            return []
        repository = self._web_page.removeprefix("https://github.com/")
        return ["--repo", repository] if repository != self._web_page else ["--state", public(self._url)]

    def lock(self) -> AbstractContextManager[None]:
        return self._lease.held()

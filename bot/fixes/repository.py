"""MIGraphX's history, in a clone of our own, so that the user's checkout stays as it was."""

from collections.abc import Sequence
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.system.files import locked
from bot.core.system.git import Git
from bot.core.system.pace import Pace

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def mirror(url: str, cache: Path, *, server: str, token: str, more_refs: Sequence[str] = ()) -> Path:
    """Bring a bare copy of the repository in the cache up to date, and return its folder."""
    folder = cache / "repositories" / digest(url)
    folder.mkdir(parents=True, exist_ok=True)
    if Path(url).exists():
        url = str(Path(url).absolute())
    git = Git(url, folder, server=server, token=token, pace=Pace.from_environment())
    with locked(folder.with_suffix(".lock")):
        git.output("init", "--quiet", "--bare")
        refs = [*_BRANCHES_AND_TAGS, *(f"+{ref}:{ref}" for ref in more_refs)]
        git.output("fetch", "--quiet", "--prune", "--", url, *refs)
    return folder


def origin_url(folder: Path) -> str:
    """Return the URL of the clone's `origin`, or an empty string if the folder is in no clone."""
    return Git(str(folder), folder).attempt("remote", "get-url", "origin").stdout.strip()


def is_being_bisected(folder: Path) -> bool:
    return Git(str(folder), folder).attempt("bisect", "log").returncode == 0


class Clone:
    """A clone in the empty folder `work`. It borrows the objects of `source`, and writes nothing there."""

    def __init__(self, source: Path, work: Path) -> None:
        self.work = work
        self._source = Git(str(source), source)
        if not source.is_dir() or self._source.attempt("rev-parse", "--git-dir").returncode:
            raise UsageError(f"{source} is not a git repository. Give --checkout a clone of MIGraphX.")
        objects = source / self._source.output("rev-parse", "--git-common-dir")
        self.git = Git(str(source), work)
        self.git.output("clone", "--quiet", "--shared", "--no-checkout", "--", str(objects.absolute()), ".")
        self._borrow_promisors()

    def _borrow_promisors(self) -> None:
        """If the source is a partial clone, let ours fetch the missing files from the same remotes."""
        promisors = self._source.attempt("config", "--get-regexp", r"^remote\..*\.promisor$", "true")
        for line in promisors.stdout.splitlines():
            remote = line.removeprefix("remote.").rpartition(".")[0]
            self.git.output("config", f"remote.their-{remote}.url", self._source.output("remote", "get-url", remote))
            self.git.output("config", f"remote.their-{remote}.promisor", "true")

    def resolve(self, name: str) -> str:
        found = self._source.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if found.returncode:
            raise UsageError(f"The repository has no commit {name}. Check the name, or fetch more of its history.")
        return found.stdout.strip()

    def merge_base(self, one: str, other: str) -> str:
        found = self.git.attempt("merge-base", one, other)
        if found.returncode:
            raise UsageError(f"{one[:12]} and {other[:12]} share no history. If the clone is shallow, fetch the rest.")
        return found.stdout.strip()

    def subject(self, commit: str) -> str:
        return self.git.output("show", "--no-patch", "--format=%s", commit)

    def check_out(self, commit: str) -> None:
        """Check out a commit, and remove all that an earlier build left, since that could end up in this one."""
        self.git.output("-c", "core.symlinks=true", "checkout", "--quiet", "--force", "--detach", commit)
        self.git.output("clean", "--quiet", "-ffdx")

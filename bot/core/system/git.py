"""Running git against one remote: with a token, with further tries when the server fails, and with plain errors."""

import base64
import os
import re
import subprocess
from pathlib import Path

from bot.core.errors import OutageError, TriageError
from bot.core.names import public
from bot.core.system.pace import Pace

GitResult = subprocess.CompletedProcess[str]

_TRIES = 5
_TIMEOUT_SECONDS = 600
_QUOTED_CHARACTERS = 800  # of git's error output
_SETTINGS = (
    "core.symlinks=false",
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "commit.gpgSign=false",
    "gc.auto=0",
    "http.lowSpeedLimit=1",  # with the next, a transfer that stalls for a minute fails, and is tried again
    "http.lowSpeedTime=60",
)
_AUTHOR = "migraphx-triage"
_EMAIL = "migraphx-triage@users.noreply.github.com"
_VARIABLES = {
    "GIT_AUTHOR_NAME": _AUTHOR,
    "GIT_AUTHOR_EMAIL": _EMAIL,
    "GIT_COMMITTER_NAME": _AUTHOR,
    "GIT_COMMITTER_EMAIL": _EMAIL,
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",  # some of git's messages are parsed, so they must be in English
}
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # these would point git at another checkout

_PUSH_PROTECTION = "Push cannot contain secrets"  # it comes with a ruleset's code
_PLACE_OF_SECRET = re.compile(r"path: (\S+):(\d+)")
_RULESET = re.compile(r"GH013|GH006|rule violations|protected branch", re.IGNORECASE)
_NO_PERMISSION = re.compile(r"(error:|HTTP) 40[13]\b|Authentication failed|could not read Username|Permission .*denied")
_OUTAGE = re.compile(
    r"(error:|HTTP) (5\d\d|429|408)\b|Internal Server Error|Could not resolve host|Failed to connect|timed out"
    r"|Connection (reset|refused)|Empty reply|Operation too slow|early EOF|RPC failed; curl|(Recv|Send) failure"
    r"|TLS connection was non-properly terminated|unexpected disconnect"
)
# These pass, though they come as refusals.
_PASSING_REFUSAL = re.compile(r"can be created or updated due to timeout|fatal error in commit_refs")


class SecretRefusedError(TriageError):
    """GitHub's push protection refused a push."""

    def __init__(self, message: str, places: list[tuple[str, int]]) -> None:
        super().__init__(message)
        self.places = places  # each file and line that it named


class Git:
    """Runs git in the checkout `work`. The token goes only to `server`, and on no command line.

    `branch` is the ledger's branch, if the remote holds the ledger. Errors name it.
    """

    def __init__(
        self, url: str, work: Path, *, server: str = "", token: str = "", branch: str = "", pace: Pace | None = None
    ) -> None:
        self._pace = pace or Pace()
        self._url = url
        self._branch = branch
        self._work = work
        self._environment = _environment(server, token)

    def output(self, *arguments: str) -> str:
        """Run a command that must succeed, and return what it prints."""
        result = self.attempt(*arguments)
        if result.returncode != 0:
            raise self.error_for(result)
        return result.stdout.strip()

    def attempt(self, *arguments: str) -> GitResult:
        """Run a command that may be refused. Our fetches and pushes are harmless to repeat."""
        for tries in range(1, _TRIES + 1):
            result = self._run(arguments)
            if result.returncode == 0 or not _is_outage(result):
                return result
            if tries < _TRIES:
                self._pace.sleep(self._pace.first_retry * 2 ** (tries - 1))
        raise OutageError(self._message(result, "The git server failed or did not answer. Nothing is lost; try later."))

    def fetch(self, ref: str) -> str:
        """Fetch a ref and return its commit, or the empty string if there is no such ref."""
        result = self.attempt("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._url, ref)
        if result.returncode == 0:
            return self.output("rev-parse", "FETCH_HEAD")
        if "couldn't find remote ref" in result.stderr:
            return ""
        raise self.error_for(result)

    def replace_ref(self, ref: str, *, expected: str, commit: str) -> GitResult:
        """Force-push `commit` to the ref, if that still holds `expected`. An empty commit means no ref."""
        return self.attempt("push", f"--force-with-lease={ref}:{expected}", "--", self._url, f"{commit}:{ref}")

    def error_for(self, result: GitResult) -> TriageError:
        if _PUSH_PROTECTION in result.stderr:
            places = [(file, int(line)) for file, line in _PLACE_OF_SECRET.findall(result.stderr)]
            named = ", ".join(f"line {line} of {file}" for file, line in places) or "the ledger"
            advice = (
                f"GitHub's push protection found a secret in {named}, of a shape that the bot does not know. "
                "Revoke it, take it out of the log or the model that holds it, and sweep again. "
                "If it is no secret, allow it through the link above."
            )
            return SecretRefusedError(self._message(result, advice), places)
        if not self._branch:
            advice = "Check the address, that the token can read it, and that the disk has room."
        elif _RULESET.search(result.stderr):
            advice = (
                f"A ruleset or a branch protection refuses the push. Exclude the branch {self._branch} from it, "
                "under Settings, Rules. github-actions[bot] cannot be put on a bypass list."
            )
        elif _NO_PERMISSION.search(result.stderr):
            advice = "Check that the token has `contents: write`."
        elif "No space left" in result.stderr:
            advice = "Free some disk."
        else:
            advice = "Check the address, and that the token can see the repository. --state also takes a folder."
        return TriageError(self._message(result, advice))

    def _message(self, result: GitResult, advice: str) -> str:
        public_url = public(self._url)
        cause = result.stderr.strip().replace(self._url, public_url)[-_QUOTED_CHARACTERS:]
        what = f"the ledger's branch {self._branch}" if self._branch else "the repository"
        return f"Cannot use {what} at {public_url}:\n{cause}\n{advice}"

    def _run(self, arguments: tuple[str, ...]) -> GitResult:
        command = ["git"]
        for setting in _SETTINGS:
            command += ["-c", setting]
        command += arguments
        try:
            return subprocess.run(
                command,
                cwd=self._work,
                env=self._environment,
                input="",
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise OutageError(f"git {arguments[0]} took over {_TIMEOUT_SECONDS} s. Try later.") from error
        except OSError as error:
            raise TriageError(f"git does not run: {error.strerror}. Install git, or give --state a folder.") from error


def _is_outage(result: GitResult) -> bool:
    is_refusal = _RULESET.search(result.stderr) or _NO_PERMISSION.search(result.stderr)
    return bool(_PASSING_REFUSAL.search(result.stderr) or (not is_refusal and _OUTAGE.search(result.stderr)))


def _environment(server: str, token: str) -> dict[str, str]:
    environment = dict(os.environ)
    for name in _REPOSITORY_VARIABLES:
        environment.pop(name, None)
    environment |= _VARIABLES
    if token:
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        # The header goes after any settings that the environment already passes to git.
        index = int(os.environ.get("GIT_CONFIG_COUNT", 0))
        environment["GIT_CONFIG_COUNT"] = str(index + 1)
        environment[f"GIT_CONFIG_KEY_{index}"] = f"http.{server}/.extraheader"
        environment[f"GIT_CONFIG_VALUE_{index}"] = f"Authorization: basic {credentials}"
    return environment

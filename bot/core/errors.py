"""Errors that end a command, each with its exit code. A message names the cause and the next step."""

import errno

from bot.core.terms import Blame, SkipReason

STOP_BISECTING = 255  # `git bisect run` takes our other codes for a bad commit


class TriageError(Exception):
    """Trouble of the bot's own: a missing backend, an unreachable service, a full disk."""

    exit_code = 3


class UsageError(TriageError):
    """Bad arguments, settings or input files."""

    exit_code = 2


class NewerFormatError(UsageError):
    """A stored file or marker that a later release wrote."""


class OutageError(TriageError):
    """A server did not answer, or failed. Nothing is wrong with the set-up, and a later try may work."""


class BackendUnusableError(TriageError):
    """The build under test is not there, does not load, or fails the known-good model."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(f"{problem}\n{hint}" if hint else problem)
        self.problem = problem


class SickRunnerError(BackendUnusableError):
    """The known-good model failed, so this machine's results mean nothing."""

    exit_code = 4


class CancelledError(TriageError):
    """A signal asked the sweep to stop."""

    exit_code = 130


class ModelError(Exception):
    """One model cannot be tested. This ends its cases, as a failure with `blame` or a skip with `reason`."""

    def __init__(
        self, title: str, detail: str = "", *, blame: Blame | None = None, reason: SkipReason | None = None
    ) -> None:
        super().__init__(title)
        self.title = title
        self.detail = detail
        self.blame = blame
        self.reason = reason


def download_too_slow() -> ModelError:
    advice = "Check the network, or raise limits.download-minutes."
    return ModelError("The download took longer than limits.download-minutes", advice, blame="infrastructure")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def disk_full(where: object) -> TriageError:
    return TriageError(
        f"The disk that holds {where} is full. Free some space, lower limits.disk-gb, or point "
        "MIGRAPHX_TRIAGE_CACHE at a larger disk. The same command then goes on where it stopped."
    )

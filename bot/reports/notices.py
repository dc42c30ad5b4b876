"""Saying which results were not taken as they came, and why."""

from collections.abc import Iterable

from bot.core.console import plural
from bot.ledger.intake import Ignored, Intake

_WHY = {
    Ignored.STALE: "dated before results that the ledger already has. If they are new, check the runner's clock",
    Ignored.OLDER_BUILD: "from an older build than the one that decides. They are shown, and open or close nothing",
    Ignored.PUBLISHED: "already published",
    Ignored.UNFINISHED: "the cases did not run, or ran on a sick runner",
    Ignored.TRIAL: "they had other dimensions",
    Ignored.DAMAGED: "their lines are damaged. Check the runner's disk",
}


def intake_notices(intake: Intake, reasons: Iterable[Ignored] = Ignored) -> list[str]:
    notices = [
        f"Ignored {plural(intake.ignored[why], 'result')}: {_WHY[why]}." for why in reasons if intake.ignored[why]
    ]
    if intake.clamped:
        count = plural(intake.clamped, "result")
        notices.append(f"Gave the time of publishing to {count} dated in the future. Check the runner's clock.")
    return notices

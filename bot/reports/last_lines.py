"""A night's numbers, for a console."""

from bot.core.system.console import plural, table
from bot.ledger.sweeps.nights import Night
from bot.reports.numbers import night_view, rates_view


def rates_table(night: Night) -> str:
    rows = []
    for row in rates_view(night):
        rate = "-" if row["rate"] is None else f"{row['rate']}%"
        numbers = (row["passed"], row["failed"], row["skipped"], row["other"])
        rows.append((row["lane"], row["precision"], rate, *numbers, ", ".join([row["subject"], *row["remarks"]])))
    if not rows:
        return ""
    text = table(("backend", "precision", "rate", "pass", "fail", "skip", "other", "of"), rows)
    return f"Pass rates, over the latest verdict of every case:\n{text}"


def change_lines(night: Night, regressions_here: int) -> list[str]:
    """Say what changed. `regressions_here` is how many of the standing regressions fail in the results at hand."""
    view = night_view(night)
    lines = []
    if view["compared_with"]:
        changed = f"{plural(view['regressed'], 'case')} regressed, and {view['fixed']:,} fixed"
        lines.append(f"Since the sweep of {view['compared_with']}: {changed}.")
    if view["standing"]:
        line = (
            f"Regressions: {plural(view['standing'], 'case')}. Those are the standing ones, of this night or earlier."
        )
        if regressions_here != view["standing"]:
            line += f" These results show {regressions_here:,} of them."
        lines.append(line)
    return lines

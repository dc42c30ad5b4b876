"""`report`: write the HTML report of a sweep."""

from argparse import Namespace

from bot.cli.clients import issues_url, open_state, settings_of
from bot.core.console import say
from bot.reports.page import ledger_of, write_report
from bot.results.folder import find_folders


def main(arguments: Namespace) -> int:
    settings, folders = settings_of(arguments), find_folders(arguments.folders)
    with open_state(arguments, settings, arguments.folders[0] / "issues/.state") as state:
        ledger = ledger_of(folders, settings, state.load())
    path = arguments.out or arguments.folders[0] / "report.html"
    write_report(path, folders, ledger, settings, issues_url(arguments))
    say(f"Report: {path}")
    return 0

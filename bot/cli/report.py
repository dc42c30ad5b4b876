"""`report`: write the HTML report of a sweep."""

from argparse import Namespace

from bot.cli.clients import issues_url, open_state, settings_of
from bot.core.console import say
from bot.ledger.incoming import read_runs
from bot.ledger.loading import load_ledger
from bot.ledger.sweeps import counted_folders
from bot.ledger.update import update
from bot.reports.page import write_report
from bot.results.folder import find_folders
from bot.signatures.fingerprint import Signer


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    folders = find_folders(arguments.folders)
    with open_state(arguments, settings, arguments.folders[0] / "issues/.state") as state:
        ledger = load_ledger(state, settings)
    # The report shows the ledger as it would be with these results. Nothing is stored.
    signer = Signer(settings.rules)
    runs = read_runs(folders, settings, signer)
    update(ledger, runs, settings, signer)
    path = arguments.out or arguments.folders[0] / "report.html"
    write_report(path, counted_folders(ledger, runs) or folders, ledger, settings, issues_url(arguments))
    say(f"Report: {path}")
    return 0

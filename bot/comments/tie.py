"""`/tie` and `/untie`: say in which issue a signature is tracked. They run no case."""

import re

from bot.comments.syntax import Command, CommandError, Work
from bot.core.records.case_list import Tie
from bot.ledger.records import Ledger, Signature
from bot.select.context import Context

_NUMBER = re.compile(r"#?([1-9]\d{0,8})\.?")


def tie(context: Context, command: Command, issue: int) -> Work:
    """Tie a signature to an issue. Of this issue and the named one, one has the signature and the other gets it."""
    ledger = context.ledger
    number, named = _read_words(ledger, command)
    signature = named or ledger.resolve_issue(issue)
    target = number
    if number and signature is None:
        signature = ledger.resolve_issue(number)
        target = issue
    elif named and not number:
        target = issue
    if not target:
        raise CommandError("no-number")
    if signature is None:
        raise CommandError("no-signature")
    _check_settings(context, signature)
    return Work(tie=Tie(signature=signature.id, issue=target))


def untie(context: Context, command: Command, issue: int) -> Work:
    """Undo a tie. The command may be in the person's issue, or in the bot's that was closed in favour of it."""
    ledger = context.ledger
    number, named = _read_words(ledger, command)
    signature = named or ledger.resolve_issue(number or issue) or _tied_from(ledger, issue)
    if signature is None:
        raise CommandError("not-tied")
    _check_settings(context, signature)
    if not signature.issue or not (signature.adopted or signature.id in ledger.ties):
        raise CommandError("not-tied")
    return Work(tie=Tie(signature=signature.id, issue=signature.issue))


def _tied_from(ledger: Ledger, issue: int) -> Signature | None:
    return next((signature for signature in ledger.live() if signature.former_issue == issue), None)


def _read_words(ledger: Ledger, command: Command) -> tuple[int | None, Signature | None]:
    number = None
    signature = None
    for word in command.names:
        if (found := _NUMBER.fullmatch(word)) and number is None:
            number = int(found[1])
        elif signature or not (signature := ledger.resolve(word.lower())):
            raise CommandError("no-number", word=word)
    return number, signature


def _check_settings(context: Context, signature: Signature) -> None:
    if any(context.ledger.resolve(name) is signature for name in context.settings.issues.ties):
        raise CommandError("tied-in-settings", word=signature.id)

"""`/split`: part a model's cases from the others, undoing a join or a fuzzy match. It runs no case."""

from msgspec.structs import replace

from bot.comments.model_names import resolve_name
from bot.comments.syntax import Command, CommandError, Work
from bot.core.records.case_list import RequestedCase
from bot.ledger.identity import joins
from bot.select.context import Context


def split(context: Context, command: Command, issue: int) -> Work:
    if not command.names:
        raise CommandError("no-name")
    signature = context.ledger.resolve_issue(issue)
    if signature is None or signature.issue != issue:
        raise CommandError("no-signature")
    known = {case.model for case in signature.sightings}
    names = {name for word in command.names for name in resolve_name(word, known)}
    asked = [
        replace(RequestedCase.of(case.on_any_gpu()), fingerprint=seen.fingerprint)
        for case, seen in signature.sightings.items()
        if case.model in names
    ]
    leaving = {item.fingerprint for item in asked}
    are_all_alike = all(sighting.fingerprint in leaving for sighting in signature.sightings.values())
    if are_all_alike and not joins.joined_signatures(context.ledger, signature):
        raise CommandError("same-fingerprint", word=min(names))
    return Work(asked=asked)

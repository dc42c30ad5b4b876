"""`/split`: take a model's fingerprint out of a fuzzy match. It runs no case."""

from msgspec.structs import replace

from bot.core.records import Asked
from bot.select.context import Context
from bot.select.model_names import resolve_name
from bot.select.syntax import Command, CommandError
from bot.select.work import Work


def split(context: Context, command: Command, issue: int) -> Work:
    if not command.names:
        raise CommandError("no-name")
    signature = context.ledger.resolve_issue(issue)
    if signature is None or signature.issue != issue:
        raise CommandError("no-signature")
    known = {case.model for case in signature.sightings}
    names = {name for word in command.names for name in resolve_name(word, known)}
    asked = [
        replace(Asked.of(case.on_any_gpu()), fingerprint=seen.fingerprint)
        for case, seen in signature.sightings.items()
        if case.model in names
    ]
    leaving = {item.fingerprint for item in asked}
    if all(sighting.fingerprint in leaving for sighting in signature.sightings.values()):
        raise CommandError("same-fingerprint", word=min(names))
    return Work(asked=asked)

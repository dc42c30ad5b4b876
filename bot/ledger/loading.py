"""The one way in which a command gets the ledger."""

from bot.core.config import Settings
from bot.ledger import identity
from bot.ledger.records import Ledger
from bot.ledger.state import State
from bot.signatures.fingerprint import Signer


def load_ledger(state: State, settings: Settings) -> Ledger:
    """If the rules have changed since it was stored, its samples are signed again, so that new logs match them."""
    ledger = state.load()
    rules = identity.rules_version(settings.rules)
    if ledger.rules != rules:
        identity.sign_again(ledger, list(ledger.live()), Signer(settings.rules))
        ledger.rules = rules
    return ledger

"""Taking known shapes of secrets out of text.

Each repeat is bounded, since the text is anyone's. detect-secrets does not fit: it knows neither the Hub's tokens nor
GitHub's fine-grained ones, and some of its patterns take quadratic time.
"""

import json
import re
from collections.abc import Iterator

from bot.core.system.needles import Needles

REDACTED = "REDACTED"

_TOKEN = r"[A-Za-z0-9_-]"
_IN_URL = r"""[^\s"'\\/@<>]"""
_VALUE = r"[A-Za-z0-9_.~+/=%-]"
_LONG_VALUE = rf"(?![/.~])(?=[A-Za-z_+/-]{{0,40}}\d){_VALUE}{{20,4000}}"  # with a digit, and not a path
_ASSIGNED = r"""(?:["']? ?[=:] ?["']?)"""
_MANY_CAPITALS = r"(?=(?:[a-z0-9]{0,30}[A-Z]){9})"  # as random letters have, and a model's name has not
_KEY_BODY = r"(?:\s{1,20}[\w-]{1,20}: [^\n]{1,100}){0,5}(?:(?:\s|\\n){0,20}[A-Za-z0-9+/=]{16,5000}){0,200}"
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"?')  # with the end optional, a cut-off one is read only once


def _spellings(names: str) -> Iterator[str]:
    for name in names.split():
        yield from (name, name.upper(), name.title())


# Each shape's pattern, by a text that all its matches hold. A group named `kept` is not part of the secret.
_SHAPES = {
    **{f"gh{kind}_": rf"gh{kind}_[A-Za-z0-9]{{30}}[\w.-]{{0,600}}" for kind in "pousr"},
    "github_pat_": r"github_pat_\w{30,250}",
    "hf_": rf"hf_(?:oauth_[\w.-]{{30,1000}}|{_MANY_CAPITALS}[A-Za-z0-9]{{34,100}})",
    "api_org_": r"api_org_[A-Za-z0-9]{34,100}",
    "glpat-": r"glpat-[\w.-]{20,100}",
    "AKIA": r"AKIA[A-Z0-9]{16}",
    "ASIA": r"ASIA[A-Z0-9]{16}",
    "AIza": rf"AIza{_TOKEN}{{35}}",
    "ya29.": r"ya29\.[\w.-]{30,2000}",
    "AccountKey=": r"(?P<kept>AccountKey=)[A-Za-z0-9+/=]{40,100}",
    "xox": r"xox[a-z]-[A-Za-z0-9-]{20,250}",
    "hooks.slack.com/": r"(?P<kept>hooks\.slack\.com/)[a-z]{1,20}/[\w/]{30,200}",
    "sk-": rf"sk-(?<![A-Za-z]sk-)(?:(?:proj|svcacct|admin|ant|or)-{_TOKEN}{{30,250}}|[A-Za-z0-9]{{32,100}})",
    "k_live_": r"[rs]k_live_[A-Za-z0-9]{20,250}",
    "pypi-Ag": rf"pypi-Ag{_TOKEN}{{50,1000}}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "dckr_pat_": rf"dckr_pat_{_TOKEN}{{20,100}}",
    "nvapi-": rf"nvapi-{_TOKEN}{{40,100}}",
    "SG.": rf"SG\.{_TOKEN}{{22}}\.{_TOKEN}{{43}}",
    ".eyJ": rf"eyJ{_TOKEN}{{8,500}}\.eyJ{_TOKEN}{{8,4000}}\.{_TOKEN}{{0,1000}}",
    "PRIVATE KEY": rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----{_KEY_BODY}",
    "@": rf"(?P<kept>://(?:{_IN_URL}{{0,100}}?:|(?={_IN_URL}{{20}}))){_IN_URL}{{1,500}}(?=@)",
    "sig=": rf"(?P<kept>sig=(?<=[?&;]sig=)){_VALUE}{{20,2000}}",
    "--token ": rf"(?P<kept>--token ){_LONG_VALUE}",
    "uthorization: ": rf"(?P<kept>uthorization: (?i:basic|token) ){_VALUE}{{16,4000}}",
    **{word: rf"(?P<kept>{word} ){_LONG_VALUE}" for word in _spellings("bearer")},
    **{word: rf"""(?P<kept>{word}{_ASSIGNED})[^\s"'\\]{{6,200}}""" for word in _spellings("password")},
    **{
        word: rf"(?P<kept>{word}{_ASSIGNED}){_LONG_VALUE}"
        for word in _spellings("token secret api_key api-key apikey access_key secret_key private_key")
    },
    **{f"{word}=": rf"(?P<kept>{word}=){_LONG_VALUE}" for word in _spellings("signature")},
}
_PATTERNS = {needle: re.compile(pattern, re.ASCII) for needle, pattern in _SHAPES.items()}
_NEEDLES = Needles(_SHAPES)


def redact(text: str) -> str:
    """Put a word in place of each secret."""
    found = _NEEDLES.found_in(text)
    if not found:
        return text
    for needle, pattern in _PATTERNS.items():
        if needle in found:
            text = pattern.sub(_without_secret, text)
    return text


def redact_json(data: bytes) -> bytes:
    """Redact the strings in encoded JSON, or in lines of it. Whatever was valid stays valid."""
    if not _NEEDLES.found_in(data.decode("latin-1")):
        return data
    roughly_decoded = data.replace(b'\\"', b'"').replace(b"\\n", b"\n")
    if not holds_secret(roughly_decoded):
        return data
    return b"\n".join(_JSON_STRING.sub(_redact_string, line) for line in data.split(b"\n"))


def holds_secret(data: bytes) -> bool:
    text = data.decode("latin-1")
    return redact(text) != text


def _redact_string(literal: re.Match[bytes]) -> bytes:
    try:
        text = json.loads(literal[0])
    except ValueError:  # whoever decodes it will say that it is damaged
        return literal[0]
    cleaned = redact(text)
    return literal[0] if cleaned == text else json.dumps(cleaned).encode()


def _without_secret(found: re.Match[str]) -> str:
    return found.groupdict().get("kept", "") + REDACTED

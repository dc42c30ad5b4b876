"""Taking known shapes of secrets out of text.

No pattern takes in a double quote or half an escape, so JSON stays valid. Each repeat is bounded, since the text is
anyone's. detect-secrets does not fit: it knows neither the Hub's tokens nor GitHub's fine-grained ones, and some of
its patterns take quadratic time.
"""

import re

REDACTED = "REDACTED"

_TOKEN = r"[A-Za-z0-9_-]"
_IN_URL = r"""[^\s"'\\/@<>]"""
_VALUE = r"[A-Za-z0-9_.~+/=%-]"
_LINE_OF_A_KEY = r"(?:\s|\\[rn]){0,20}[A-Za-z0-9+/=]{16,5000}"
_SK_AS_A_WORD = r"sk-(?:(?<![A-Za-z]sk-)|(?<=\\nsk-))"  # and not the end of task- or mask-
_ASSIGNED = r"(?: ?[=:] ?'?)"

# Each shape's pattern, by a text that all its matches hold. A group named `kept` is not part of the secret.
_SHAPES = {
    **{f"gh{kind}_": rf"gh{kind}_[A-Za-z0-9]{{30}}[\w.-]{{0,600}}" for kind in "pousr"},
    "github_pat_": r"github_pat_\w{30,250}",
    "hf_": r"hf_(?:oauth_[\w.-]{30,1000}|(?=[a-z0-9]{0,33}[A-Z])[A-Za-z0-9]{34,100})",
    "api_org_": r"api_org_[A-Za-z0-9]{34,100}",
    "glpat-": r"glpat-[\w.-]{20,100}",
    "AKIA": r"AKIA[A-Z0-9]{16}",
    "ASIA": r"ASIA[A-Z0-9]{16}",
    "AIza": rf"AIza{_TOKEN}{{35}}",
    "ya29.": r"ya29\.[\w.-]{30,2000}",
    "AccountKey=": r"(?P<kept>AccountKey=)[A-Za-z0-9+/=]{40,100}",
    "xox": r"xox[a-z]-[A-Za-z0-9-]{20,250}",
    "hooks.slack.com/": r"(?P<kept>hooks\.slack\.com/)[a-z]{1,20}/[\w/]{30,200}",
    "sk-": rf"{_SK_AS_A_WORD}(?:(?:proj|svcacct|admin|ant|or)-{_TOKEN}{{30,250}}|[A-Za-z0-9]{{32,100}})",
    "k_live_": r"[rs]k_live_[A-Za-z0-9]{20,250}",
    "pypi-Ag": rf"pypi-Ag{_TOKEN}{{50,1000}}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "dckr_pat_": rf"dckr_pat_{_TOKEN}{{20,100}}",
    "nvapi-": rf"nvapi-{_TOKEN}{{40,100}}",
    "SG.": rf"SG\.{_TOKEN}{{22}}\.{_TOKEN}{{43}}",
    ".eyJ": rf"eyJ{_TOKEN}{{8,500}}\.eyJ{_TOKEN}{{8,4000}}\.{_TOKEN}{{0,1000}}",
    "PRIVATE KEY-----": rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY-----(?:{_LINE_OF_A_KEY}){{0,200}}",
    "://": rf"(?P<kept>://{_IN_URL}{{1,100}}?:){_IN_URL}{{1,500}}(?=@)",
    "Bearer ": rf"(?P<kept>Bearer ){_VALUE}{{20,4000}}",
    "uthorization: ": rf"(?P<kept>uthorization: (?i:basic|token) ){_VALUE}{{16,4000}}",
    "ignature=": rf"(?P<kept>[?&;](?:X-Amz-|X-Goog-)?[Ss]ignature=){_VALUE}{{20,2000}}",
    "sig=": rf"(?P<kept>[?&;]sig=){_VALUE}{{20,2000}}",
    **{
        name: rf"(?P<kept>{name}{_ASSIGNED})(?=[A-Za-z_+/-]{{0,40}}\d){_VALUE}{{20,4000}}"
        for name in ("TOKEN", "SECRET", "PASSWORD", "_KEY", "secret_access_key", "api_key", "access_token")
    },
}
_PATTERNS = {needle: re.compile(pattern, re.ASCII) for needle, pattern in _SHAPES.items()}


def redact(text: str) -> str:
    """Put a word in place of each secret."""
    for needle, pattern in _PATTERNS.items():
        if needle in text:
            text = pattern.sub(_without_secret, text)
    return text


def redact_bytes(data: bytes) -> bytes:
    """Like `redact`, for text in UTF-8. All other bytes stay as they are."""
    return redact(data.decode("latin-1")).encode("latin-1")


def holds_secret(data: bytes) -> bool:
    return redact_bytes(data) != data


def _without_secret(found: re.Match[str]) -> str:
    return found.groupdict().get("kept", "") + REDACTED

"""The grammar of sources, and the model names that follow from them."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from bot.core.errors import UsageError

Kind = Literal["path", "url", "hf", "hf-top", "hf-export", "zoo", "onnx-ops", "reproducer"]
KINDS = ("hf", "hf-top", "hf-export", "zoo", "onnx-ops")
ARCHIVES = (".tar.gz", ".tgz")
REPRODUCER = "reproducer/"
MOST_TOP = 5000
_REPOSITORY = re.compile(r"(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:/([^@]+))?(?:@([\w./-]+))?")
_HUB_PAGE = re.compile(
    r"https://(?:www\.)?(?:huggingface\.co|hf\.co)/([^/?#]+/[^/?#]+)(?:/(blob|tree|resolve)/([^/?#]+)/?([^?#]*))?/?(?:[?#].*)?"
)


@dataclass(frozen=True)
class Source:
    kind: Kind
    target: str = ""  # the path, URL, repository, glob or number
    file: str = ""
    revision: str = ""

    @property
    def name(self) -> str:
        """Of the model, for every kind but a path, whose name depends on the folder that it was found under."""
        if self.kind == "url":
            return public(self.target)
        prefix = {"hf-export": "export", "onnx-ops": "onnx-ops"}.get(self.kind, "")
        return "/".join(filter(None, (prefix, self.target, self.file)))


def hub_page(url: str) -> Source | None:
    """The repository or file that a Hub address shows."""
    page = _HUB_PAGE.fullmatch(url)
    if not page:
        return None
    return Source("hf", page[1], "" if page[2] == "tree" else unquote(page[4] or ""), unquote(page[3] or ""))


def public(source: str) -> str:
    """Without a URL's query and password, which may be secrets."""
    if not source.lower().startswith(("https://", "http://")):
        return source
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", source)[0], count=1)


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        secure = parts.hostname and (parts.scheme == "https" or parts.hostname in ("127.0.0.1", "localhost", "::1"))
    except ValueError:
        secure = False
    if not secure:
        raise UsageError(f"{public(url)} is not an https address. Use one, or download the file and give its path.")


def parse_source(text: str) -> Source:
    head, _, rest = text.strip().partition(":")
    kind, rest = head.lower(), rest.strip()
    if kind in ("https", "http"):
        check_url(text.strip())
        return ("/resolve/" not in text and hub_page(text.strip())) or Source("url", text.strip())
    if kind in ("hf", "hf-export"):
        found = _REPOSITORY.fullmatch(rest.rstrip("/"))
        if not found or {"", ".", ".."} & set((found[2] or "x").split("/")):
            raise UsageError(f"Cannot read the source {text!r}. Write {kind}:ORG/NAME[/FILE][@REVISION].")
        return Source("hf" if kind == "hf" else "hf-export", found[1], found[2] or "", found[3] or "")
    if kind == "hf-top":
        if not re.fullmatch(r"\d{1,9}", rest) or not 0 < int(rest) <= MOST_TOP:
            raise UsageError(f"Cannot read the source {text!r}. Write hf-top:N, with N from 1 to {MOST_TOP:,}.")
        return Source("hf-top", rest)
    if kind in ("zoo", "onnx-ops"):
        return Source("zoo" if kind == "zoo" else "onnx-ops", rest)
    return Source("reproducer", rest) if kind == "reproducer" and rest else Source("path", text)


def source_of(name: str, revision: str) -> str:
    """The source that a model's name stands for, where its form tells."""
    head, _, rest = name.partition("/")
    if head in ("onnx-ops", "export") and rest:
        return f"{'hf-export' if head == 'export' else head}:{rest}"
    if head == "https:":
        return name
    return f"hf:{name}" if "/" in rest and re.fullmatch("[0-9a-f]{40}", revision) else ""


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)

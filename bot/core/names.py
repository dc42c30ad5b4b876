"""The grammar of sources, and the model names that follow from them."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from bot.core.errors import UsageError

SourceKind = Literal[
    "path", "url", "hf", "hf-top", "hf-export", "zoo", "onnx-ops", "onnx-ops-frozen", "fuzz", "reproducer"
]
NAMED_KINDS = ("hf", "hf-top", "hf-export", "zoo", "onnx-ops", "onnx-ops-frozen", "fuzz")
OPERATOR_TEST_KINDS: tuple[SourceKind, ...] = ("onnx-ops", "onnx-ops-frozen")
ModelKind = Literal["real", "operator test", "generated", "reproducer"]
_MODEL_KINDS: dict[str, ModelKind] = {
    "onnx-ops": "operator test",
    "onnx-ops-frozen": "operator test",
    "fuzz": "generated",
    "reproducer": "reproducer",
}
_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_TOP = 5000
_MOST_GENERATED = 100_000
LARGEST_SEED = 2**32 - 1
_ONE_IN_SO_MANY_IS_DYNAMIC = 20
OPERATOR_TEST_PREFIXES = tuple(f"{kind}/" for kind in OPERATOR_TEST_KINDS)

# What a model's name starts with, by the kind of its source.
_NAME_PREFIXES = {"onnx-ops": "onnx-ops/", "onnx-ops-frozen": "onnx-ops-frozen/", "hf-export": "export/", "hf": ""}
# The forms of a name that tell its source, the widest last. The group is what follows the colon there.
_NAME_FORMS = {
    "onnx-ops": re.compile(r"onnx-ops/(.+)"),
    "onnx-ops-frozen": re.compile(r"onnx-ops-frozen/(.+)"),
    "reproducer": re.compile(r"reproducer/([0-9a-f]{12})"),
    "hf-export": re.compile(r"export/(.+/.+)"),
    "hf": re.compile(r"(\w[\w.-]*/[\w.-]+/.+)"),
}
_BARE_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(@.+)?")
_REPOSITORY = re.compile(r"(?P<name>\w[\w.-]{0,95}/\w[\w.-]{0,95})(?:/(?P<file>[^@]+))?(?:@(?P<revision>[\w./-]+))?")
_HUB_PAGE = re.compile(
    r"https://(?:www\.)?(?:huggingface\.co|hf\.co)/(?P<name>[^/?#]+/[^/?#]+)"
    r"(?:/(?P<view>blob|tree|resolve)/(?P<revision>[^/?#]+)/?(?P<file>[^?#]*))?/?(?:[?#].*)?"
)
_MUTANT = "-mutant"  # ends the name of a generated model that a runner makes from its corpus
_GENERATED = re.compile(rf"fuzz/(?P<seed>[0-9]+(?:{_MUTANT})?)")
_COUNT_AND_SEED = re.compile(rf"(?P<count>[0-9]{{1,20}})(?:@(?P<seed>[0-9]{{1,20}})(?P<mutant>{_MUTANT})?)?")
_HUB_COMMIT = re.compile("[0-9a-f]{40}")


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    target: str = ""  # the path, URL, repository, glob or number
    file: str = ""
    revision: str = ""  # for generated models, the first seed
    is_mutant: bool = False

    @property
    def on_hub(self) -> bool:
        """Whether it names one repository of the Hub."""
        return self.kind in ("hf", "hf-export")

    @property
    def name(self) -> str:
        """The model's name. It does not apply to a path, whose name depends on the folder that it was found under."""
        if self.kind == "url":
            return public(self.target)
        return _NAME_PREFIXES.get(self.kind, "") + self._place

    @property
    def text(self) -> str:
        """A source of a named kind as people write it, without its revision."""
        return f"{self.kind}:{self._place}"

    @property
    def _place(self) -> str:
        return f"{self.target}/{self.file}" if self.file else self.target


def hub_page(url: str) -> Source | None:
    """Parse a Hub address into the repository or file that it shows, or return None for any other URL."""
    page = _HUB_PAGE.fullmatch(url)
    if not page:
        return None
    file = unquote(page["file"]) if page["view"] in ("blob", "resolve") else ""
    return Source(kind="hf", target=page["name"], file=file, revision=unquote(page["revision"] or ""))


def public(source: str) -> str:
    """Strip a URL of its query and password, which may be secrets. Any other source stays as it is."""
    if not source.lower().startswith(("https://", "http://")):
        return source
    address = re.split(r"[?#]", source)[0]
    return re.sub(r"//[^/]*@", "//", address, count=1)


def check_url(url: str) -> None:
    if not _is_secure(url):
        raise UsageError(f"{public(url)} is not an https address. Use one, or download the file and give its path.")


def _is_secure(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return bool(parts.hostname) and (parts.scheme == "https" or parts.hostname in _LOOPBACK)


def parse_source(text: str) -> Source:
    head, colon, rest = text.strip().partition(":")
    rest = rest.strip()
    match head.lower():
        case "https" | "http":
            return _url_source(text.strip())
        case "hf" | "hf-export" as kind:
            return _repository_source(kind, rest, text)
        case "hf-top":
            return _top_source(rest, text)
        case "zoo" | "onnx-ops" | "onnx-ops-frozen" as kind:
            return Source(kind=kind, target=rest)
        case "fuzz" if colon:
            return _generated_source(rest, text)
        case "reproducer" if rest:
            return Source(kind="reproducer", target=rest)
    return Source(kind="path", target=text)


def _url_source(url: str) -> Source:
    check_url(url)
    page = hub_page(url)
    if page and "/resolve/" not in url:
        return page
    return Source(kind="url", target=url)


def _repository_source(kind: SourceKind, rest: str, text: str) -> Source:
    found = _REPOSITORY.fullmatch(rest.rstrip("/"))
    parts = found["file"].split("/") if found and found["file"] else []
    if not found or any(part in ("", ".", "..") for part in parts):
        raise UsageError(f"Cannot read the source {text!r}. Write {kind}:ORG/NAME[/FILE][@REVISION].")
    return Source(kind=kind, target=found["name"], file=found["file"] or "", revision=found["revision"] or "")


def _top_source(count: str, text: str) -> Source:
    if not re.fullmatch(r"\d{1,9}", count) or not 0 < int(count) <= _MOST_TOP:
        raise UsageError(f"Cannot read the source {text!r}. Write hf-top:N, with N from 1 to {_MOST_TOP:,}.")
    return Source(kind="hf-top", target=count)


def _generated_source(rest: str, text: str) -> Source:
    found = _COUNT_AND_SEED.fullmatch(rest)
    count = int(found["count"]) if found else 0
    if not found or not 0 < count <= _MOST_GENERATED or int(found["seed"] or 0) + count - 1 > LARGEST_SEED:
        raise UsageError(
            f"Cannot read the source {text!r}. Write fuzz:N or fuzz:N@SEED, "
            f"with N from 1 to {_MOST_GENERATED:,} and seeds from 0 to {LARGEST_SEED}."
        )
    return Source(kind="fuzz", target=str(count), revision=found["seed"] or "", is_mutant=bool(found["mutant"]))


def has_free_dimension(seed: int) -> bool:
    """Whether the seed's model has one. That follows from the number, so that cases can be listed without the model."""
    return seed % _ONE_IN_SO_MANY_IS_DYNAMIC == _ONE_IN_SO_MANY_IS_DYNAMIC - 1


def generated_name(seed: int, *, is_mutant: bool = False) -> str:
    return f"fuzz/{seed}{_MUTANT * is_mutant}"


def source_of(name: str, *, may_be_on_hub: bool = True) -> str:
    """The source that a model's name stands for. Empty if its form does not tell."""
    if name.startswith("https:/"):
        return name
    if generated := _GENERATED.fullmatch(name):
        return f"fuzz:1@{generated['seed']}"
    for kind, form in _NAME_FORMS.items():
        found = form.fullmatch(name)
        if found and (may_be_on_hub or kind != "hf"):
            return f"{kind}:{found[1]}"
    return ""


def origin_of(name: str, source: str) -> str:
    """The place that a model comes from, which can fail as a whole: the Hub, a server, onnx or a folder."""
    kind, _, rest = source.partition(":")
    if kind in ("hf", "hf-export"):
        return "hf"
    if kind in OPERATOR_TEST_KINDS:
        return "onnx-ops"
    if kind.lower() in ("https", "http"):
        return rest.lstrip("/").partition("/")[0].lower()
    _, _, under_named_folder = name.partition("/")
    return source.removesuffix(under_named_folder or name)


def name_of(text: str) -> str:
    """The name, or the glob of names, that a source stands for. Text that is no source stays as it is."""
    if page := hub_page(text):
        return page.name
    head, colon, rest = text.partition(":")
    if colon and head.lower() in _NAME_PREFIXES:
        return _NAME_PREFIXES[head.lower()] + rest
    return public(text)


def written_source(text: str, folder: Path, *, bare_repositories: bool = False) -> str:
    """The source that a person means, who may write a model's name for it. A path under `folder` comes first."""
    if parse_source(text).kind != "path":
        return text
    first_part = text.split("/")[0]
    if is_generated_name(text) and not (folder / text).exists():
        return source_of(text)
    if (folder / first_part).exists():
        return text
    if bare_repositories and _BARE_REPOSITORY.fullmatch(text):
        return f"hf:{text}"
    return source_of(text) or text


@lru_cache(maxsize=1000)
def kind_of_model(source: str) -> ModelKind:
    """Tell the kind of a model from its source. A name cannot tell it, since a folder may have any name."""
    scheme, colon, _ = source.partition(":")
    return _MODEL_KINDS.get(scheme, "real") if colon else "real"


def is_rated(kind: ModelKind) -> bool:
    """Whether such models count in pass rates. Reproducers fail by design, and generated models differ each night."""
    return kind in ("real", "operator test")


def is_generated_name(text: str) -> bool:
    return _GENERATED.fullmatch(text) is not None


def is_hub_commit(revision: str) -> bool:
    return bool(_HUB_COMMIT.fullmatch(revision))


def is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_SUFFIXES)

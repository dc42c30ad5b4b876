"""The weights of a model at a URL, which can change, or fail, while the model's own file does not."""

import posixpath
from collections.abc import Sequence
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from bot.core.records.base import digest
from bot.core.records.results import Model
from bot.process.workspace import Workspace


def address_of(url: str, name: str) -> str:
    """The address of a file beside the model."""
    address = urlsplit(url)
    path = posixpath.join(posixpath.dirname(address.path), quote(name))
    return address._replace(path=path).geturl()


def remember(workspace: Workspace, model: Model, names: Sequence[str]) -> None:
    """Cache the names of the model's weights, which are known only once it has been downloaded."""
    workspace.result_cache.store(_key(model), names)


def pinned(workspace: Workspace, model: Model) -> Model:
    """The model at a revision that covers its weights, or at none if the server cannot tell theirs."""
    from bot.sources import web

    names = workspace.result_cache.load(_key(model), list[str])
    if not names or not model.revision:
        return model
    remember(workspace, model, names)  # so that it does not expire while the model's results are reused
    revisions = [web.peek(address_of(model.source, name), workspace.settings.limits).revision for name in names]
    return replace(model, revision=digest(model.revision, revisions) if all(revisions) else "")


def _key(model: Model) -> str:
    return digest("names of weights at", model.name)

"""The page's defects, each as it stood in the night of the report."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from bot.core.records.results import Diagnosis
from bot.core.settings.schema import Issues
from bot.core.system.files import MB, Files
from bot.ledger.incoming import Incoming
from bot.ledger.intake import reproducers
from bot.ledger.queries import evidence, timeline
from bot.ledger.queries.impact import worst_first
from bot.ledger.records import Reproducer, Sighting, Signature
from bot.ledger.store.state import State
from bot.reports import commands
from bot.reports.escape import shell
from bot.reports.github.issue_view import diagnosis_view
from bot.reports.night import NightResults
from bot.reports.views import View, summary_with

_MOST_EMBEDDED = 4 * MB  # of all reproducers together; the worst defects come first
_MOST_DRAWN = 16
# A line of ONNX's text syntax, in the main graph. A subgraph's lines are indented further.
_NODE = re.compile(
    r"^   (?:\[[^\]]*\] )?(?P<outputs>[^ =][^=]*) = (?P<operator>[\w.]+) (?:<.*> )?\((?P<inputs>[^()]*)\)", re.MULTILINE
)


def defect_views(
    night: NightResults, shown: Mapping[str, Sequence[Incoming]], settings: Issues, state: State
) -> list[View]:
    """Describe the defects that the night's cases show, and those that were new, closed or reopened. The worst lead."""
    happened = {signature.id: _happened(night, signature, settings) for signature in night.ledger.live()}
    new = {item.id for item in night.ledger.live() if item.first_seen and night.holds(item.first_seen.time)}
    names = {*shown, *new, *(name for name, what in happened.items() if what in ("closed", "reopened"))}
    signatures = [_as_it_stood(night, night.ledger.signatures[name], shown.get(name, ())) for name in names]
    room = _MOST_EMBEDDED
    views = []
    for signature, cost in worst_first(signatures, settings):
        items = shown.get(signature.id, ())
        diagnosis, reproducer, files = _reproducer(signature, items, state)
        if reproducer:
            size = sum(map(len, files.values()))
            reproducer["files"] = files if size <= room else dict.fromkeys(files, b"")
            if size <= room:
                room -= size
            elif reproducer["place"] == "page":
                reproducer["commands"] = []
        view = summary_with(signature, cost) | {
            "new": signature.id in new,
            "closed": happened[signature.id] == "closed",
            "still_fails": bool(evidence.showing(night.ledger.signatures[signature.id])),
            "reopened": happened[signature.id] == "reopened",
            "error": signature.founder.log,
            "diagnosis": diagnosis_view(diagnosis),
            "reproducer": reproducer,
            "command": _command(night, night.ledger.signatures[signature.id], items),
            "kept": [seen.model.name for seen in evidence.showing(signature) if seen.model.kind == "generated"],
            "elsewhere": _elsewhere(evidence.showing(signature), items),
        }
        views.append(view)
    return views


def _happened(night: NightResults, signature: Signature, settings: Issues) -> str:
    """The last thing that happened to its issue in the night."""
    events = timeline.events_of(night.ledger, signature, settings)
    return next((event.what for event in reversed(events) if night.holds(event.time)), "")


def _as_it_stood(night: NightResults, signature: Signature, items: Sequence[Incoming]) -> Signature:
    """Copy the signature with this night's cases. For the latest night, the ledger's other cases stay too."""
    sightings = dict(signature.sightings) if night.is_latest else {}
    for item in items:
        result = item.result
        known = signature.sightings.get(result.case)
        if known:
            sightings[result.case] = known if known.is_failing else replace(known, outcome="")
        elif result.kind != "generated":
            sightings[result.case] = Sighting(
                model=result.as_model,
                backend=result.backend,
                precision=result.precision,
                stage=result.stage,
                build=item.build,
                time=result.time,
                fingerprint="",
            )
    return replace(signature, sightings=sightings)


def _elsewhere(sightings: Iterable[Sighting], items: Sequence[Incoming]) -> list[tuple[str, str]]:
    """The models that it blocks, and that this night's results do not show it in."""
    here = {item.result.model for item in items}
    return sorted({(seen.model.name, str(seen.variant)) for seen in sightings if seen.model.name not in here})


def _reproducer(
    signature: Signature, items: Sequence[Incoming], state: State
) -> tuple[Diagnosis | None, View | None, Files]:
    """Pick the reproducer to show: the issue's stored one, or else the night's smallest."""
    stored = signature.reproducer
    files = state.reproducer(signature.reproducer_home) if stored else {}
    if stored and files:
        return stored.diagnosis, _stored_view(signature, stored, files, state), files
    cut = [(item.result.diagnosis, item) for item in items if item.result.diagnosis and item.result.reproducer]
    for diagnosis, item in sorted(cut, key=lambda pair: pair[0].size):
        if files := item.reproducer():
            own = reproducers.of_result(item.result, files)
            command = commands.of_reproducer(own, f"./{item.result.reproducer}")
            return (
                diagnosis,
                _described(diagnosis, own.model, [commands.script([command])]) | {"place": "results"},
                files,
            )
    return signature.diagnosis, None, {}


def _stored_view(signature: Signature, stored: Reproducer, files: Files, state: State) -> View:
    """Describe a stored reproducer. The page travels, so unless the ledger is on the web, its own files are run."""
    home = signature.reproducer_home
    url = state.link(home)
    if url.startswith(("https://", "http://")):
        folder = state.reproducer_path(home)
        first = commands.fetch_stored(state, home)
        about = {"place": "repository", "url": url}
    else:
        folder = f"reproducer-{signature.id}"
        first = commands.into_folder(files, folder)
        about = {"place": "page"}
    runs = (commands.of_reproducer(stored, folder), commands.test_runner(stored, folder))
    return _described(stored.diagnosis, stored.model, [commands.script([*first, run]) for run in runs if run]) | about


def _command(night: NightResults, signature: Signature, items: Sequence[Incoming]) -> str:
    """Write the command that runs the smallest model that shows the defect, or that last did."""
    if items:
        item = min(items, key=lambda item: (item.result.kind == "generated", item.is_hidden, item.result.size))
        return shell([commands.showing_defect(item.result, item.result.build, is_hidden=item.is_hidden)])
    seen = min(signature.sightings.values(), key=lambda seen: (seen.is_hidden, seen.model.size), default=None)
    if seen is None:
        return ""
    return shell([commands.showing_defect(seen, night.ledger.build(seen.build), is_hidden=seen.is_hidden)])


def _described(diagnosis: Diagnosis, model: str, texts: list[str]) -> View:
    found = list(_NODE.finditer(diagnosis.text or diagnosis.outline))[:_MOST_DRAWN]
    return {
        "model": model,
        "nodes": diagnosis.nodes,
        "text": diagnosis.text or diagnosis.outline,
        "graph": [(node["operator"], _names(node["inputs"]), _names(node["outputs"])) for node in found],
        "commands": list(filter(None, texts)),
    }


def _names(text: str) -> list[str]:
    names = (name.strip(' "') for name in text.split(","))
    return list(filter(None, names))

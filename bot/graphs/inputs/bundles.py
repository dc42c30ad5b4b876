"""Writing what a worker needs for one model, and reading it back."""

from pathlib import Path

import msgspec
from onnx import GraphProto

from bot.graphs.inputs.facts import output_facts
from bot.graphs.inputs.graph import from_value, to_value
from bot.graphs.inputs.shipped import DataSet
from bot.tensors.values import Bundle, Writer


def write_bundle(folder: Path, graph: GraphProto, sets: list[DataSet], made_up: bool) -> set[str]:
    """Write what a worker needs. A set's outputs may hold intermediate tensors too. Returns the outputs' grades."""
    folder.mkdir(parents=True, exist_ok=True)
    writer, written, grades = Writer(folder / "data.bin"), [], set()
    for data in sets:
        values = {**data.inputs, **data.outputs}
        facts, outputs = output_facts(graph, values), []
        for item in graph.output if data.outputs else ():
            fact = dict(facts[item.name])
            entry = {"name": item.name, "value": writer.add(to_value(data.outputs[item.name]))}
            if scores := fact.pop("scores", ""):
                entry["scores"] = writer.add(to_value(values[scores]))
            outputs.append({**entry, "facts": fact})
            grades.update(fact.get("grades", ()))
        inputs = {name: writer.add(to_value(value)) for name, value in data.inputs.items()}
        written.append({"inputs": inputs, "outputs": outputs})
    writer.close()
    (folder / "data.json").write_bytes(msgspec.json.encode({"made_up": made_up, "sets": written}))
    return grades


def read_bundle(folder: Path) -> list[DataSet]:
    bundle = Bundle(folder)
    return [
        DataSet(
            {name: from_value(bundle.value(entry)) for name, entry in data["inputs"].items()},
            {entry["name"]: from_value(bundle.value(entry["value"])) for entry in data["outputs"]},
        )
        for data in bundle.index["sets"]
    ]

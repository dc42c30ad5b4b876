"""A bundle holds a model's prepared inputs and expected outputs. Workers import this module, so it needs only NumPy.

It is a folder. `data.bin` holds the arrays, and `data.json` is a `BundleIndex` that describes them.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bot.core.terms import Ranges
from bot.tensors.compare import Leeway, Padding
from bot.tensors.values import Array, Tensor, Value

INDEX_FILE = "data.json"
DATA_FILE = "data.bin"
_ALIGNMENT = 16  # bytes

# A way in which the model itself rounds. Each has its own tolerance.
Grade = Literal["bf16", "fp16", "quantized"]


@dataclass(frozen=True, kw_only=True)
class StoredArray:
    type: str  # as in `Tensor`
    shape: list[int]
    dtype: str  # the NumPy type of the stored bytes
    offset: int


@dataclass(frozen=True, kw_only=True)
class StoredStrings:
    shape: list[int]
    texts: list[str]


StoredTensor = StoredArray | StoredStrings
StoredValue = StoredTensor | list[StoredTensor] | None


@dataclass(frozen=True, kw_only=True)
class OutputFacts:
    """What the graph says about one output. A worker turns it into a `Leeway`, which documents the shared fields."""

    grades: list[Grade]
    floats: bool  # it is a float, or follows from one
    random: bool
    may_be_empty: bool
    padded: Padding
    steps: bool
    margin: float | None
    axis: int
    excuse: str
    used_rows: int | None


def leeway_of(facts: OutputFacts, tolerances: Mapping[str, float], *, precision: str, made_up: bool) -> Leeway:
    """Work out how far an output may differ from the reference, on a backend that pads nothing."""
    has_less_precision = precision != "fp32" or bool(facts.grades)
    return Leeway(
        tolerance=max(tolerances[rounding] for rounding in (precision, *facts.grades)),
        made_up=made_up,
        random=facts.random,
        may_be_empty=facts.may_be_empty,
        steps=facts.steps,
        inexact=facts.floats and has_less_precision,
        margin=facts.margin,
        axis=facts.axis,
        excuse=facts.excuse,
        used_rows=facts.used_rows,
    )


@dataclass(frozen=True, kw_only=True)
class StoredOutput:
    name: str
    value: StoredValue
    facts: OutputFacts
    scores: StoredTensor | None  # for the indices that ArgMax, ArgMin or TopK gives: what it chose from


@dataclass(frozen=True, kw_only=True)
class StoredSet:
    inputs: dict[str, StoredValue]
    outputs: list[StoredOutput]  # empty if the right outputs are not known
    watched_model: str = ""  # a copy of the model in the bundle, with tensors from inside it as further outputs


@dataclass(frozen=True, kw_only=True)
class BundleIndex:
    made_up: bool  # the inputs are ours, and did not come with the model
    sets: list[StoredSet]
    ranges: dict[str, Ranges]  # by input; empty unless one program is to serve several sizes


class BundleWriter:
    """Appends values to a bundle's `data.bin`, and returns for each the record that the index needs."""

    def __init__(self, folder: Path) -> None:
        self._stream = (folder / DATA_FILE).open("wb")

    def add(self, value: Value) -> StoredValue:
        if value is None:
            return None
        if isinstance(value, list):
            return [self.add_tensor(item) for item in value]
        return self.add_tensor(value)

    def add_tensor(self, tensor: Tensor) -> StoredTensor:
        array = tensor.array
        if tensor.type == "string":
            return StoredStrings(shape=list(array.shape), texts=_texts(array))
        gap = -self._stream.tell() % _ALIGNMENT
        self._stream.write(bytes(gap))
        offset = self._stream.tell()
        self._stream.write(array.tobytes())
        return StoredArray(type=tensor.type, shape=list(array.shape), dtype=array.dtype.name, offset=offset)

    def close(self) -> None:
        self._stream.close()


def _texts(array: Array) -> list[str]:
    return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in array.flat]


class Bundle:
    """Reads a bundle, and gives the value that each record of its index describes."""

    def __init__(self, folder: Path) -> None:
        self.index = _read_index(folder / INDEX_FILE)
        self._arrays = bytearray((folder / DATA_FILE).read_bytes())

    def inputs(self, data_set: StoredSet) -> dict[str, Value]:
        return {name: self.value(stored) for name, stored in data_set.inputs.items()}

    def value(self, stored: StoredValue) -> Value:
        if stored is None:
            return None
        if isinstance(stored, list):
            return [self.tensor(item) for item in stored]
        return self.tensor(stored)

    def tensor(self, stored: StoredTensor) -> Tensor:
        if isinstance(stored, StoredStrings):
            texts = np.array(stored.texts, dtype=object)
            return Tensor(type="string", array=texts.reshape(stored.shape))
        array: Array = np.ndarray(stored.shape, stored.dtype, self._arrays, stored.offset)
        return Tensor(type=stored.type, array=array)


def _read_index(path: Path) -> BundleIndex:
    """Decode `data.json` into its records, without msgspec, which workers lack."""
    index = json.loads(path.read_bytes())
    sets = []
    for data_set in index["sets"]:
        inputs = {name: _decode_value(entry) for name, entry in data_set["inputs"].items()}
        outputs = [_decode_output(entry) for entry in data_set["outputs"]]
        sets.append(StoredSet(inputs=inputs, outputs=outputs, watched_model=data_set["watched_model"]))
    ranges = {name: tuple(map(tuple, axes)) for name, axes in index["ranges"].items()}
    return BundleIndex(made_up=index["made_up"], sets=sets, ranges=ranges)


def _decode_output(entry: Any) -> StoredOutput:
    facts = OutputFacts(**entry["facts"])
    scores = None if entry["scores"] is None else _decode_tensor(entry["scores"])
    return StoredOutput(name=entry["name"], value=_decode_value(entry["value"]), facts=facts, scores=scores)


def _decode_value(entry: Any) -> StoredValue:
    if entry is None:
        return None
    if isinstance(entry, list):
        return [_decode_tensor(item) for item in entry]
    return _decode_tensor(entry)


def _decode_tensor(entry: Any) -> StoredTensor:
    if "texts" in entry:
        return StoredStrings(**entry)
    return StoredArray(**entry)

"""Values as they pass between processes. NumPy only, since workers import this.

Types that NumPy lacks travel as their bits: bf16 as uint16, 8-bit floats as uint8.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Exponent bits, bias, and whether the format has no negative zero.
_FLOAT8 = {
    "float8_e4m3fn": (4, 7, False),
    "float8_e4m3fnuz": (4, 8, True),
    "float8_e5m2": (5, 15, False),
    "float8_e5m2fnuz": (5, 16, True),
}
BITS = {"bfloat16": "uint16", **dict.fromkeys(_FLOAT8, "uint8")}


@dataclass(frozen=True)
class Tensor:
    type: str  # NumPy's or ml_dtypes' name, or "string"
    array: Array

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        name = array.dtype.name
        if array.dtype.kind in "OSU":
            return cls("string", array.astype(object))
        if name in BITS:
            return cls(name, array.view(BITS[name]))
        if array.dtype.isbuiltin == 2:  # ml_dtypes' other types fit a wider one exactly
            return cls(name, array.astype("uint8" if name[0] == "u" else "int8" if name[0] == "i" else "float32"))
        return cls(name, array)

    def numbers(self) -> Array:
        if self.type == "bfloat16":
            return np.asarray(self.array.astype(np.uint32) << np.uint32(16)).view(np.float32)
        if self.type in _FLOAT8:
            return np.asarray(_float8_table(self.type)[self.array])
        return self.array


Value = Tensor | list[Tensor] | None


def _float8_table(name: str) -> Array:
    exponent_bits, bias, unsigned_zero = _FLOAT8[name]
    mantissa_bits, bits = 7 - exponent_bits, np.arange(256)
    exponent, mantissa = (bits & 127) >> mantissa_bits, (bits & (2**mantissa_bits - 1)) / 2**mantissa_bits
    table = np.where(exponent == 0, mantissa * 2.0 ** (1 - bias), (1 + mantissa) * 2.0 ** (exponent - bias))
    if unsigned_zero:
        table[128] = np.nan
    elif exponent_bits == 4:
        table[[127, 255]] = np.nan
    else:
        table = np.where(exponent == 31, np.where(mantissa == 0, np.inf, np.nan), table)
    return np.asarray(np.where(bits > 127, -table, table), np.float32)


class Writer:
    """Appends values to one file, and returns for each a description that JSON can hold."""

    def __init__(self, path: Path) -> None:
        self._stream = path.open("wb")

    def add(self, value: Value) -> Any:
        if value is None:
            return None
        if isinstance(value, list):
            return [self.add(item) for item in value]
        entry = {"type": value.type, "shape": list(value.array.shape)}
        if value.type == "string":
            texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in value.array.flat]
            return {**entry, "texts": texts}
        self._stream.write(b"\0" * (-self._stream.tell() % 16))
        entry |= {"dtype": value.array.dtype.name, "offset": self._stream.tell()}  # type: ignore[dict-item]
        self._stream.write(value.array.tobytes())
        return entry

    def close(self) -> None:
        self._stream.close()


class Bundle:
    """A model's prepared inputs and expected outputs: `data.json` describes what `data.bin` holds."""

    def __init__(self, folder: Path) -> None:
        self.index: dict[str, Any] = json.loads((folder / "data.json").read_bytes())
        self._data = bytearray((folder / "data.bin").read_bytes())

    def value(self, entry: Any) -> Any:
        if entry is None:
            return None
        if isinstance(entry, list):
            return [self.value(item) for item in entry]
        if "texts" in entry:
            return Tensor("string", np.array(entry["texts"], dtype=object).reshape(entry["shape"]))
        return Tensor(entry["type"], np.ndarray(entry["shape"], entry["dtype"], self._data, entry["offset"]))

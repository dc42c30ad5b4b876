"""A kernel's source as MIGraphX gives it to hiprtc, and what that says about the kernel."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_TENSOR = re.compile(
    r"reinterpret_cast<(?P<type>[\w:]+)\*.*?index_ints<(?P<lengths>[\d, ]*)>.*?index_ints<(?P<strides>[\d, ]*)>"
)
_WAVE_SIZE = re.compile(r"-DMIGRAPHX_WAVEFRONTSIZE=(\d+)")
_BITS = {"bool": 8, "half": 16, "float": 32, "double": 64}  # the other types have their bits in their names
_BITS_IN_NAME = re.compile(r"(?:u?int|bf|migraphx::fp8::fp)(8|16|32|64)")


class UntranslatableError(Exception):
    """The kernel needs something that the emulator lacks."""


class Source(NamedTuple):
    files: dict[bytes, bytes]  # by name, the main one first
    options: list[bytes]

    @classmethod
    def decode(cls, image: bytes, headers: Path) -> "Source":
        """Read the texts of a `struct image` of runtime/emulator.h. `headers` is the folder of shared headers."""
        texts = _texts(image)
        shared = _texts((headers / next(texts).decode()).read_bytes())
        return cls(_files(texts) | _files(shared), list(texts))

    @property
    def wave_size(self) -> int:
        found = _WAVE_SIZE.search(b" ".join(self.options).decode())
        if found is None:
            raise UntranslatableError("its options do not give the size of a wave")
        return int(found[1])

    @property
    def extents(self) -> list[int]:
        """For each argument, the bytes from its first element to the end of its last."""
        return list(map(_extent, _TENSOR.finditer(self.files.get(b"args.hpp", b"").decode())))


def _texts(data: bytes) -> Iterator[bytes]:
    return iter(data.removesuffix(b"\0").split(b"\0"))


def _files(texts: Iterator[bytes]) -> dict[bytes, bytes]:
    """Take names and contents, up to an empty name."""
    return {name: next(texts) for name in iter(texts.__next__, b"")}


def _extent(tensor: re.Match[str]) -> int:
    lengths, strides = (list(map(int, re.findall(r"\d+", tensor[part]))) for part in ("lengths", "strides"))
    if 0 in lengths:
        return 0
    last = sum((length - 1) * stride for length, stride in zip(lengths, strides, strict=True))
    return (last + 1) * _bits_of(tensor["type"]) // 8


def _bits_of(type_name: str) -> int:
    if named := _BITS_IN_NAME.match(type_name):
        return int(named[1])
    if type_name not in _BITS:
        raise UntranslatableError(f"the type {type_name} is not known")
    return _BITS[type_name]

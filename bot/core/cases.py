"""What identifies a case. A new axis is a new field of `Variant`."""

import re
from functools import cache
from typing import NamedTuple, cast

from bot.core.backends import BACKENDS, Backend
from bot.core.terms import PRECISIONS, Precision

_VARIANT = f"(?:{'|'.join(BACKENDS)}) (?:{'|'.join(PRECISIONS)})(?: dynamic)?"
_STORED_KEY = re.compile(rf"(?P<model>.+) (?P<variant>{_VARIANT})(?: (?P<arch>.+))?", re.DOTALL)
_VARIANTS: dict[tuple[str, ...], "Variant"] = {}  # so that a large ledger's keys share a few objects


class Variant(tuple[str, ...]):
    """How a model is to be run: all of a case that is chosen before a runner takes it.

    It is no NamedTuple, because a list of cases holds a static one as a pair, which people's scripts may unpack.
    """

    __slots__ = ()

    def __new__(cls, backend: Backend, precision: Precision, dynamic: bool = False) -> "Variant":
        words = (backend, precision, "dynamic") if dynamic else (backend, precision)
        if words not in _VARIANTS:
            _VARIANTS[words] = super().__new__(cls, words)
        return _VARIANTS[words]

    def __getnewargs__(self) -> tuple[Backend, Precision, bool]:
        return self.backend, self.precision, self.dynamic

    @property
    def backend(self) -> Backend:
        return self[0]

    @property
    def precision(self) -> Precision:
        return cast(Precision, self[1])

    @property
    def dynamic(self) -> bool:
        return self[-1] == "dynamic"

    @property
    def mode(self) -> str:
        """The precision, and `dynamic` if it is, as tables show them."""
        return " ".join(self[1:])

    def changed(self, *, backend: Backend | None = None, precision: Precision | None = None) -> "Variant":
        return Variant(backend or self.backend, precision or self.precision, self.dynamic)

    def __str__(self) -> str:
        return " ".join(self)

    @classmethod
    @cache
    def parse(cls, text: str) -> "Variant":
        if not re.fullmatch(_VARIANT, text):
            raise ValueError(f"{text[:200]!r} is not BACKEND PRECISION [dynamic]")
        backend, precision, *dynamic = text.split(" ")
        return cls(backend=backend, precision=cast(Precision, precision), dynamic=bool(dynamic))


class Lane(NamedTuple):
    """A backend on one GPU architecture: what one kind of runner can say anything about."""

    backend: Backend
    arch: str

    def __str__(self) -> str:
        return f"{self.backend} {self.arch}".rstrip()

    @classmethod
    def parse(cls, text: str) -> "Lane":
        backend, _, arch = text.partition(" ")
        return cls(backend=backend, arch=arch)


class CaseKey(tuple[str, Variant, str]):
    """A model, a variant and a GPU architecture, which is empty on a CPU and before a runner takes the case.

    It is no NamedTuple, because msgspec would store that as a list, and the ledger needs it as the key of an object.
    """

    __slots__ = ()

    def __new__(cls, model: str, variant: Variant, arch: str = "") -> "CaseKey":
        return super().__new__(cls, (model, variant, arch))

    def __getnewargs__(self) -> tuple[str, Variant, str]:
        return self.model, self.variant, self.arch

    @property
    def model(self) -> str:
        return self[0]

    @property
    def variant(self) -> Variant:
        return self[1]

    @property
    def arch(self) -> str:
        return self[2]

    @property
    def lane(self) -> Lane:
        return Lane(self.variant.backend, self.arch)

    def in_lane(self, lane: Lane) -> "CaseKey":
        return CaseKey(self.model, self.variant.changed(backend=lane.backend), lane.arch)

    def on_any_gpu(self) -> "CaseKey":
        return CaseKey(self.model, self.variant)

    def __str__(self) -> str:
        """The stored form: MODEL BACKEND PRECISION [dynamic] [ARCH]."""
        if self.arch:
            return f"{self.model} {self.variant} {self.arch}"
        return f"{self.model} {self.variant}"

    @classmethod
    def parse(cls, text: str) -> "CaseKey":
        parts = _STORED_KEY.fullmatch(text)
        if parts is None:
            raise ValueError(f"{text[:200]!r} is not MODEL BACKEND PRECISION [dynamic] [ARCH]")
        return cls(parts["model"], Variant.parse(parts["variant"]), parts["arch"] or "")

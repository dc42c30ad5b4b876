"""The GPU architectures that a build's kernel compiler knows. Standard library only."""

import ctypes
import re
from ctypes import byref, c_char_p, c_size_t

from bot.backends import no_card
from bot.core.backends import ARCH_PATTERN

_KERNEL_COMPILERS = ("libamd_comgr.so.3", "libamd_comgr.so.2")


def why_unknown(arch: str) -> str:
    """Say so if the kernel compiler does not know the architecture, and would crash on it. The passes take any."""
    known = _known_archs()
    if not known or arch in known:
        return ""
    return f"its compiler knows {', '.join(known)}, and not {arch}. {no_card.UNKNOWN_ARCH}"


def _known_archs() -> list[str]:
    """List the architectures that the kernel compiler knows, or none if it is not found."""
    for soname in _KERNEL_COMPILERS:
        try:
            comgr = ctypes.CDLL(soname)
        except OSError:
            continue
        count = c_size_t()
        comgr.amd_comgr_get_isa_count(byref(count))
        archs = []
        for index in range(count.value):
            name = c_char_p()
            comgr.amd_comgr_get_isa_name(c_size_t(index), byref(name))
            archs.append((name.value or b"").decode().partition("--")[2])  # as in amdgcn-amd-amdhsa--gfx942
        return [arch for arch in archs if re.fullmatch(ARCH_PATTERN, arch)]
    return []

"""Having the real hiprtc compile a kernel as far as optimized AMDGPU bitcode, with AMD's maths library in it."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p

from bot.backends import no_card
from bot.backends.archs import why_unknown
from bot.backends.emulator.translate.source import Source, UntranslatableError
from bot.core.backends import DEFAULT_ARCH


def bitcode_of(source: Source, library_path: str) -> bytes:
    hiprtc = ctypes.CDLL(library_path)
    if problem := why_unknown(os.environ.get(no_card.ARCH, DEFAULT_ARCH)):
        raise UntranslatableError(problem)
    (name, *header_names), (text, *headers) = source.files.keys(), source.files.values()
    program = c_void_p()
    hiprtc.hiprtcCreateProgram(byref(program), text, name, len(headers), _array(headers), _array(header_names))
    options = [b"-fgpu-rdc" if option == b"-fno-gpu-rdc" else option for option in source.options]
    if hiprtc.hiprtcCompileProgram(program, len(options), _array(options)):
        lines = _fetch(hiprtc, program, "ProgramLog").decode(errors="replace").splitlines()
        error = next((line.partition("error: ")[2] for line in lines if "error: " in line), "")
        raise UntranslatableError(f"hiprtc rejects it. Use migraphx-gpu-compile to file that: {error}")
    return _fetch(hiprtc, program, "Bitcode")


def _array(texts: Sequence[bytes]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(texts))(*texts)


def _fetch(hiprtc: ctypes.CDLL, program: c_void_p, what: str) -> bytes:
    size = c_size_t()
    hiprtc[f"hiprtcGet{what}Size"](program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    hiprtc[f"hiprtcGet{what}"](program, buffer)
    return buffer.raw

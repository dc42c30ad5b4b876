"""A stand-in for ROCm's Python module, over the real C library, with only the calls that every release has.

Its `gpu` target is `ref`. A word in a model's file name injects the fault of that name. MIGRAPHX_STANDIN names a
folder in which a file `sick` loses the GPU, and where faults count their turns. There, a file `reworded` holds
a pattern and what errors say in its place, and a file `size` names the inputs' size for which every output is wrong.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bot.backends.migraphx_c import CLibrary
from bot.backends.protocol import BackendError, UnavailableError
from bot.tensors.values import Tensor

__version__ = "2.14.0.dev+20260101-7-g0123abcd"
_STATE = Path(os.environ["MIGRAPHX_STANDIN"])
_SIZES = {
    "an empty tensor": lambda array: array.size == 0,
    "an axis of 1": lambda array: array.shape[1:2] == (1,),
    "a scalar": lambda array: array.size == 1,
    "a very large tensor": lambda array: array.size > 40_000,
}
try:
    _library = CLibrary("", "ref")
except UnavailableError as error:
    raise ImportError(str(error)) from error


@contextmanager
def _raising():
    """The C library prints what the module raises."""
    with tempfile.TemporaryFile() as printed:
        saved = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield
        except BackendError:
            printed.seek(0)
            message = printed.read().decode().rpartition("Error: ")[2].strip()
            if (_STATE / "reworded").exists():
                message = re.sub(*(_STATE / "reworded").read_text().splitlines(), message)
            raise RuntimeError(message) from None
        finally:
            os.dup2(saved, 2)


def _inject(name):
    if (_STATE / "sick").exists():
        raise RuntimeError("/src/targets/gpu/hip.cpp:66: get_device_id: No device")
    with (_STATE / f"{name}.runs").open("a") as runs:
        runs.write(".")
        turn = runs.tell()
    if "poison" in name:
        (_STATE / "sick").touch()
        os.write(2, b"Memory access fault by GPU node-2 (Agent handle: 0x55d0) on address 0x7f00. Reason: Unknown.\n")
        os.abort()
    if "segfault" in name or ("once" in name and turn == 1):
        os.kill(os.getpid(), signal.SIGSEGV)
    if "killed" in name:
        os.kill(os.getpid(), signal.SIGKILL)
    if "chatty" in name:
        os.write(2, b"::error::noise ##[group]\n" * 400_000 + repr(dict(os.environ)).encode() + b"\n")
        raise RuntimeError("/src/program.cpp:1: eval: ::add-mask::x ##[error]It said too much")
    if "full" in name:
        raise RuntimeError("/src/targets/gpu/hip.cpp:106: allocate_gpu: Gpu allocation failed: out of memory")
    if "litter" in name:
        _litter()
    if "jostled" in name and turn == 1:
        while len(list(_STATE.glob("jostled*.runs"))) < 2:
            time.sleep(0.01)
        raise RuntimeError("/src/targets/gpu/hip.cpp:229: gpu_sync: Another process upset the card")
    hoard = b"x" * 2**30 if "greedy" in name else b""
    if ("hang" in name and not (_STATE / "mended").exists()) or (_STATE / f"{name}.hangs").exists():
        (_STATE / "pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600'], env={}).pid}")
        time.sleep(600)
    time.sleep(2 * bool(hoard))


def _litter():
    """Notes how many dumps earlier jobs have left, and leaves one."""
    folder = Path(os.environ["TMPDIR"])
    with (_STATE / "litter").open("a") as counts:
        print(len(list(folder.parent.rglob("*.mxr"))), file=counts)
    (folder / f"{os.getpid()}.mxr").touch()


class _Program:
    def __init__(self, path, dims):
        self.name = Path(path).parent.name if "/onnx-ops/" in path else Path(path).stem
        if Path(path).with_name("test_data_set_0").is_dir() and b"generated" in Path(path).read_bytes():
            self.name = "generated"
        with _raising():
            self.inner = _library.parse(path, dims)

    def __del__(self):
        """The problem cache is saved when the program is destroyed."""
        if cache := os.environ.get("MIGRAPHX_PROBLEM_CACHE"):
            known = json.loads(Path(cache).read_text()) if Path(cache).exists() else []
            Path(cache).write_text(json.dumps([*known, [self.name, "tuned"], ["being tuned", None]]))

    def compile(self, target):
        with _raising():
            self.inner.compile()

    def get_parameter_shapes(self):
        return self.inner.parameters()

    def run(self, arrays):
        _inject(self.name)
        with _raising():
            outputs = [output.array for output in self.inner.run({name: Tensor.of(a) for name, a in arrays.items()})]
        if (_STATE / "size").exists() and any(map(_SIZES[(_STATE / "size").read_text()], arrays.values())):
            return [output.repeat(2)[:, None, None] for output in outputs]
        return outputs


def parse_onnx(path, *, map_input_dims):
    return _Program(path, map_input_dims)


def quantize_fp16(program):
    program.inner.quantize("fp16", [])


def get_target(name):
    return name

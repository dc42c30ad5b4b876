"""MIGraphX itself: through its Python module where there is one, else through its C library."""

from bot.backends import migraphx_c, migraphx_py
from bot.backends.protocol import Library


def load(target: str, prefix: str) -> Library:
    module = migraphx_py.import_module(prefix)
    if module is None:
        return migraphx_c.CLibrary(prefix, target)
    return migraphx_py.Module(module, target)

"""The environment of a process that opens a model."""

import os
import re
from collections.abc import Mapping

from bot.core.migraphx.variables import LIBRARY_VARIABLE, is_secret, steering

_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|LD_LIBRARY_PATH|LD_PRELOAD|PYTHON(?:PATH|HOME|USERBASE)|XDG_CACHE_HOME|"
    + LIBRARY_VARIABLE
)
_LONGEST_VALUE = 4000
_FIXED = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


def child_environment(also: re.Pattern[str] | None = None) -> dict[str, str]:
    """Return only the variables that are allowed, or that match `also`, so that no token reaches a subprocess."""
    passed = {}
    for name, value in os.environ.items():
        allowed = _PASSED.fullmatch(name) or (also and also.fullmatch(name))
        if allowed and not is_secret(name):
            passed[name] = value
    return passed | _FIXED


def worker_environment(added: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a result records for a worker that was started with the `added` ones."""
    environment = child_environment() | dict(added)
    recorded = steering(environment)
    if preloaded := environment.get("LD_PRELOAD"):
        recorded["LD_PRELOAD"] = preloaded
    return {name: _storable(value) for name, value in recorded.items() if _FIXED.get(name) != value}


def _storable(value: str) -> str:
    return value.encode(errors="replace").decode()[:_LONGEST_VALUE]

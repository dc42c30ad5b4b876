"""The environment of a process that opens a model."""

import os
import re

_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|LD_LIBRARY_PATH|LD_PRELOAD|PYTHON(?:PATH|HOME|USERBASE)|XDG_CACHE_HOME"
    r"|(?:ROCM|ROCR|ROCBLAS|HIP|HIPBLASLT|HSA|AMD|GPU|MIGRAPHX|MIOPEN|ORT|OMP|OPENBLAS|MALLOC|ASAN|UBSAN)_\w+"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b")
_FIXED = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def child_environment(also: re.Pattern[str] | None = None) -> dict[str, str]:
    """Only the variables that are allowed, or that match `also`, so that no token reaches the process."""
    passed = {}
    for name, value in os.environ.items():
        allowed = _PASSED.fullmatch(name) or (also and also.fullmatch(name))
        if allowed and not _SECRET.search(name):
            passed[name] = value
    return passed | _FIXED

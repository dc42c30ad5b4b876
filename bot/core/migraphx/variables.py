"""The environment variables that change what a backend does."""

import re
from collections.abc import Iterable, Mapping

DISABLED_PASSES = "MIGRAPHX_DISABLE_PASSES"
LIBRARY_VARIABLE = (
    r"(?:ROCM|ROCR|ROCBLAS|HIP|HIPBLASLT|HSA|AMD|GPU|MIGRAPHX|MIOPEN|ORT|OMP|OPENBLAS|MALLOC|ASAN|UBSAN)_\w+"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b")
# These are the bot's own, or only choose a card, whose kind is part of the build.
_WITHOUT_EFFECT = re.compile(r"MIGRAPHX_TRIAGE_\w+|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def steering(environment: Mapping[str, str]) -> dict[str, str]:
    """Select the variables that the libraries under test read, in order of name."""
    return {name: environment[name] for name in sorted(environment) if _steers(name)}


def combined(environments: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Merge environments. Lists of disabled passes add up, and for any other variable the last value counts."""
    result: dict[str, str] = {}
    for environment in environments:
        passes = ",".join(filter(None, (result.get(DISABLED_PASSES), environment.get(DISABLED_PASSES))))
        result.update(environment)
        if passes:
            result[DISABLED_PASSES] = passes
    return result


def _steers(name: str) -> bool:
    is_read = re.fullmatch(LIBRARY_VARIABLE, name, re.ASCII) is not None
    return is_read and not _WITHOUT_EFFECT.fullmatch(name) and not is_secret(name)

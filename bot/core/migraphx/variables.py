"""The environment variables that change what a backend does."""

import re
from collections.abc import Iterable, Mapping, Sequence

DISABLED_PASSES = "MIGRAPHX_DISABLE_PASSES"
TRACE_MATCHES = "MIGRAPHX_TRACE_MATCHES"
KERNEL_CHECKS = {"MIGRAPHX_GPU_DEBUG": "1"}  # asserts, and a check of each access, in every kernel
RULE_FIRED = "Matched by: "  # starts the line that this variable prints for each rewrite rule
LIBRARY_VARIABLE = (
    r"(?:ROCM|ROCR|ROCBLAS|HIP|HIPBLASLT|HSA|AMD|GPU|MIGRAPHX|MIOPEN|ORT|OMP|OPENBLAS|MALLOC|ASAN|UBSAN)_\w+"
)
_MOST_ENVIRONMENTS = 4
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b")
# These are the bot's own or NumPy's, or only choose a card, whose kind is part of the build.
_WITHOUT_EFFECT = re.compile(r"MIGRAPHX_TRIAGE_\w+|OPENBLAS_\w+|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL")
# These only say where files are, or what is printed. They differ from one machine to the next, and change no result.
_PLACE = re.compile(r"\w+_(?:PATH|DIR|HOME|ROOT|PROBLEM_CACHE)")
_PLACE_OR_LOG = re.compile(rf"{_PLACE.pattern}|\w+_(?:TRACE|LOG|LOGGING|TELEMETRY)(?:_\w+)?")


def is_secret(name: str) -> bool:
    return bool(_SECRET.search(name))


def steering(environment: Mapping[str, str]) -> dict[str, str]:
    """Select the variables that the libraries under test read, in order of name."""
    return {name: environment[name] for name in sorted(environment) if _steers(name)}


def portable(environment: Mapping[str, str]) -> dict[str, str]:
    """Select the steering variables that mean the same on another machine."""
    return {name: value for name, value in steering(environment).items() if not _PLACE.fullmatch(name)}


def effective(environment: Mapping[str, str]) -> dict[str, str]:
    """Select those of a result's variables that can decide whether a case passes."""
    return {name: value for name, value in environment.items() if value and _can_decide(name)}


def changed_variables(failed_under: Sequence[Mapping[str, str]], now: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that differ from the last failure's, or none if some failure had these very ones.

    A variable that is no longer set has the empty string.
    """
    known = list(map(effective, failed_under))
    current = effective(now)
    without_checks = {name: value for name, value in current.items() if name not in KERNEL_CHECKS}
    if not known or current in known or without_checks in known:  # a pass with more checks proves no less
        return {}
    names = sorted(current.keys() | known[-1].keys())
    return {name: current.get(name, "") for name in names if current.get(name) != known[-1].get(name)}


def other_environments(known: Iterable[Mapping[str, str]], than: Mapping[str, str]) -> tuple[dict[str, str], ...]:
    """Keep the last few of the environments that steer otherwise than this one, each once."""
    distinct = {str(sorted(variables.items())): variables for variables in map(effective, known)}
    others = [variables for variables in distinct.values() if variables != effective(than)]
    return tuple(others[-_MOST_ENVIRONMENTS:])


def combined(environments: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Merge environments. Lists of disabled passes add up, and for any other variable the last value counts."""
    result: dict[str, str] = {}
    for environment in environments:
        passes = ",".join(filter(None, (result.get(DISABLED_PASSES), environment.get(DISABLED_PASSES))))
        result.update(environment)
        if passes:
            result[DISABLED_PASSES] = passes
    return result


def _can_decide(name: str) -> bool:
    return not _PLACE_OR_LOG.fullmatch(name) and not _WITHOUT_EFFECT.fullmatch(name)


def _steers(name: str) -> bool:
    is_read = re.fullmatch(LIBRARY_VARIABLE, name, re.ASCII) is not None
    return is_read and not _WITHOUT_EFFECT.fullmatch(name) and not is_secret(name)

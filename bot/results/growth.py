"""Whether a case that still passes has become much less accurate, or much slower to compile. Pure."""

from bot.core.records.results import Result
from bot.results.transition import content_of, has_changed

_ERROR_TIMES = 4
_ERROR_NOISE = 2.5e-6  # the order of a sum alone moves float32 this much
_COMPILE_TIMES = 3
_COMPILE_NOISE = 2  # seconds


def growth(old: Result, new: Result) -> list[tuple[str, str, str]]:
    """List each way in which the case got worse, with its old and its new figure."""
    if has_changed(content_of(old), content_of(new)) or not old.status == new.status == "pass":
        return []
    changes = []
    if old.error is not None and new.error is not None and new.error >= _ERROR_TIMES * max(old.error, _ERROR_NOISE):
        changes.append(("less accurate", f"error {old.error:.2g}", f"error {new.error:.2g}"))
    before = old.seconds.get("compile", 0)
    after = new.seconds.get("compile", 0)
    compiled_alike = before > 0 and old.build.kernels_skipped == new.build.kernels_skipped
    if compiled_alike and after >= _COMPILE_TIMES * before and after - before >= _COMPILE_NOISE:
        changes.append(("slower", f"compiles in {before:.1f} s", f"compiles in {after:.1f} s"))
    return changes

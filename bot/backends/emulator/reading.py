"""Reading what the emulator has printed in a log. runtime/reports.c prints it."""

import re
from typing import Literal

from bot.core.findings import Finding
from bot.core.terms import EMULATOR_LINE

Kind = Literal["cannot go on", "doubt", "uses", "out of bounds", "unwritten", "aborted"]


def said(log: str, kind: Kind) -> list[str]:
    return re.findall(rf"(?m)^{EMULATOR_LINE}{kind}: (.*)", log) if EMULATOR_LINE in log else []


def memory_error(log: str) -> Finding | None:
    if accesses := said(log, "out of bounds"):
        return Finding("out of bounds", accesses[0])
    if reads := said(log, "unwritten"):
        unread = ["no kernel reads such memory, so part of that output may never be written"] * (len(reads) == 1)
        return Finding("unwritten", "; ".join(reads + unread))
    return None

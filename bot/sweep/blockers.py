"""Which of a model's operators this build lacks, found by giving the parser one bare node of each."""

import threading
from collections.abc import Callable, Sequence

from bot.core.errors import ModelError
from bot.core.records import digest
from bot.process.children import Message, Outcome
from bot.process.workspace import Workshop
from bot.sweep.runtimes import Runtime, case_job

_MOST_OPERATORS = 500


class Blockers:
    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._lock = workshop, threading.Lock()
        self._lacks: dict[tuple[str, str], bool] = {}

    def missing(
        self, runtime: Runtime, operators: Sequence[str], run: Callable[[Message], Outcome]
    ) -> tuple[str, ...] | None:
        """None where it cannot be known."""
        if not runtime.backend.startswith("migraphx-") or len(operators) > _MOST_OPERATORS:
            return None
        build, memo = runtime.build.libraries, self._workshop.memo
        with self._lock:
            for operator in operators:
                if (build, operator) not in self._lacks and (known := memo.get(digest("lacks", build, operator))):
                    self._lacks[build, operator] = known == b"yes"
        if new := [operator for operator in operators if (build, operator) not in self._lacks]:
            with self._workshop.folder() as folder:
                try:
                    self._workshop.lab("probes", type(None), folder=folder, operators=new)
                except ModelError:
                    return None
                for index, operator in enumerate(new):
                    probe = folder / str(index)
                    outcome = run(
                        case_job(self._workshop, runtime.backend, probe / "model.onnx", probe, "fp32", "parse")
                    )
                    if outcome.limit or not outcome.stage:
                        return None
                    # A parser that knows the operator fails in some other way, or crashes, for want of inputs.
                    self._lacks[build, operator] = lacks = "Unknown operator" in outcome.log
                    memo.put(digest("lacks", build, operator), b"yes" if lacks else b"no")
        return tuple(operator for operator in operators if self._lacks[build, operator])

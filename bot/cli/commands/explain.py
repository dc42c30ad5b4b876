"""`explain`: say why a model fails, whether that is known, and how to get around it."""

import dataclasses
import os
import shutil
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bot.cli.shared.baseline import named_baseline
from bot.cli.shared.clients import settings_of
from bot.cli.shared.flag_groups import BaselineFlags, CaseFlags, LedgerFlags
from bot.cli.shared.known_issues import KnownIssues
from bot.cli.shared.named_case import run_named_case
from bot.core.errors import TriageError, UsageError
from bot.core.names import is_archive
from bot.core.records.results import Workaround
from bot.core.settings.schema import Limits, Settings
from bot.core.system.console import json_line, plural, say
from bot.core.terms import OWN_LINE
from bot.reports import explanation as words
from bot.reports.explanation import Defect, Explanation
from bot.reports.views import workaround_view
from bot.results.wording import case_name, outcome
from bot.signatures.every_error import distinct_errors, holds_error
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.logs import read_logs
from bot.sweep.options import CaseOptions
from bot.sweep.scratch_run import CaseOutput

_MODEL_SUFFIXES = (".onnx", ".ort")
_FIRST_BYTE_OF_A_MODEL = b"\x08"  # the tag of `ir_version`
_MOST_ERRORS = 200
_NOTE_FILE = "workaround.txt"  # beside a saved model: what was done to it, and what it is limited to


@dataclass(frozen=True, kw_only=True)
class ExplainArguments(CaseFlags, BaselineFlags, LedgerFlags):
    json: bool
    out: Path | None


def main(arguments: ExplainArguments) -> int:
    settings = settings_of(arguments)
    known = KnownIssues(arguments, settings)
    if _is_log(arguments.model):
        explanation = _of_log(arguments, settings, known)
    else:
        with redirect_stdout(sys.stderr):
            explanation = _of_model(arguments, settings, known)
    if arguments.out and explanation.saved:
        (arguments.out / _NOTE_FILE).write_text(explanation.text() + "\n", encoding="utf-8")
    if arguments.json:
        sys.stdout.write(json_line(msgspec.to_builtins(explanation)))
    else:
        say(explanation.text())
        if arguments.out and not explanation.saved:
            say(f"Nothing was saved in {arguments.out}.")
    return 1 if explanation.defects else 0


def _is_log(text: str) -> bool:
    """Whether it is a file that is neither named as a model nor starts as one. A pipe is a log."""
    path = Path(text)
    if not os.path.exists(text) or path.is_dir() or path.suffix.lower() in _MODEL_SUFFIXES or is_archive(text):  # noqa: PTH110
        return False
    if not path.is_file():
        return True
    with path.open("rb") as stream:
        return stream.read(1) != _FIRST_BYTE_OF_A_MODEL


def _of_log(arguments: ExplainArguments, settings: Settings, known: KnownIssues) -> Explanation:
    if arguments.out:
        raise UsageError(f"--out saves a rewritten model, and {arguments.model} is a log. Name the model instead.")
    signer = Signer(settings.rules)
    found = (
        error.fingerprint
        for _, log in read_logs(Path(arguments.model))
        for error in distinct_errors(log, signer)
        if holds_error(error)
    )
    errors = list({fingerprint.id: fingerprint for fingerprint in found}.values())
    notes = ["A log shows only what failed first. Give `explain` the model for its other defects and a workaround."]
    if len(errors) > _MOST_ERRORS:
        notes.append(f"Only the first {_MOST_ERRORS} are shown. `migraphx-triage cluster` lists them all.")
    return Explanation(
        subject=arguments.model,
        summary=f"{plural(len(errors), 'error')}." if errors else "no error was found in this text.",
        complete=False,
        defects=[_of_error(fingerprint, known) for fingerprint in errors[:_MOST_ERRORS]],
        notes=notes,
    )


def _of_error(fingerprint: Fingerprint, known: KnownIssues) -> Defect:
    """Describe an error by its text, and by what the ledger knows of it."""
    found = known.find(fingerprint)
    signature = found.signature
    workaround = words.cure_in_a_line(signature.diagnosis) if signature else None
    if signature and (proven := workaround_view(known.ledger, signature)):
        steps = words.workaround_in_a_line(Workaround(steps=tuple(proven["steps"]), limits=tuple(proven["limits"])))
        workaround = f"{steps} That is proven on {proven['model']}, for all of its defects, and not on this model."
    return Defect(
        title=fingerprint.title,
        issue=found.issue,
        workaround=workaround,
        signature=signature.id if signature else fingerprint.id,
        fixed_in=found.fixed_in or None,
        what=words.of_text(fingerprint),
        tracking=found.sentence,
    )


def _of_model(arguments: ExplainArguments, settings: Settings, known: KnownIssues) -> Explanation:
    saved: list[Path] = []
    if arguments.out:
        _check_out(arguments.out, arguments.model)
    limits = replace(settings.limits, rest_minutes=settings.limits.rest_minutes or Limits().rest_minutes)
    with named_baseline(settings) as baseline:
        save = partial(_save, arguments.out, saved) if arguments.out else None
        options = CaseOptions(tests_rest=True, baseline=baseline, on_workaround=save)
        output = run_named_case(arguments, replace(settings, limits=limits), options)
    result = output.result
    subject = case_name(result)
    if result.status == "pass":
        return Explanation(
            subject=subject,
            summary=f"no defect. The verdict is: {outcome(result)}.",
            complete=True,
            notes=list(result.notes),
        )
    if result.blame != "compiler":
        log = output.log.partition("\n")[2] if output.log.startswith(OWN_LINE) else output.log  # less the title
        detail = "\n".join(filter(None, (log.strip(), *result.notes, words.not_the_compilers(result))))
        raise TriageError(f"{subject} could not be judged on this backend. It ended in: {outcome(result)}\n{detail}")
    signer = Signer(settings.rules)
    defects = [_of_failure(failure, signer(failure.log), known) for failure in (output, *output.hidden)]
    complete = result.rest is not None and result.rest.complete
    return Explanation(
        subject=subject,
        summary=words.count_of_defects(len(defects), complete=complete),
        complete=complete,
        defects=defects,
        notes=[] if complete else words.what_is_untested(result, listed=[defect.title for defect in defects]),
        workaround=result.workaround,
        saved=str(saved[0]) if saved else None,
    )


def _of_failure(failure: CaseOutput, fingerprint: Fingerprint, known: KnownIssues) -> Defect:
    result = failure.result
    by_text = _of_error(fingerprint, known)
    proven = result.workaround if result.workaround and result.workaround.steps else None
    return dataclasses.replace(
        by_text,
        title=result.title,
        what=words.in_plain_words(result, fingerprint),
        workaround=words.workaround_in_a_line(proven) if proven else by_text.workaround,
        stage=result.stage,
        node=result.diagnosis.node if result.diagnosis else None,
        places=result.places,
    )


def _check_out(folder: Path, model: str) -> None:
    """Refuse a folder in which model.onnx would replace the model itself, or anything that we did not write."""
    target = folder / "model.onnx"
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --out a folder.")
    is_ours = (folder / _NOTE_FILE).is_file() and not Path(model).resolve().is_relative_to(folder.resolve())
    if target.exists() and not is_ours:
        raise UsageError(f"{target} is there already. Give --out another folder.")


def _save(folder: Path, saved: list[Path], model: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    saved.append(Path(shutil.copyfile(model, folder / "model.onnx")))

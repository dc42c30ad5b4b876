"""The fork server for graph jobs: those that open a model with onnx or ONNX Runtime."""

from functools import cache

import msgspec
import onnx

from bot.core.errors import ModelError, is_disk_full
from bot.core.jobs import graph_jobs as jobs
from bot.graphs import builtin, known_kernels
from bot.graphs.diagnose.diagnosis import diagnose
from bot.graphs.diagnose.excuses.overflow import find_overflow
from bot.graphs.diagnose.output.as_test import as_test
from bot.graphs.fuzz.pieces import cut_pieces
from bot.graphs.fuzz.steering import pick_seeds
from bot.graphs.fuzz.writing import warm_up, write_generated
from bot.graphs.inputs.prepare import prepare
from bot.graphs.model import opening
from bot.graphs.model.test_data import write_set
from bot.graphs.references import evaluator
from bot.graphs.references.bundles import read_bundle
from bot.graphs.rest.writing import write_next_part
from bot.graphs.rewrites.rewriting import rewrite
from bot.process.messages import Json
from bot.process.server_loop import Channel, ServerLoop
from bot.process.typed import from_json, to_json

_LONGEST_DETAIL = 3000


def main() -> None:
    ServerLoop().serve(_handle, _warm_up_for)


def _warm_up_for(message: Json) -> None:
    """Do before forking what each child would do again. onnx's evaluator takes half a second, and few jobs need it."""
    _job_types()
    if message["type"] in (jobs.Diagnose.__name__, jobs.Generate.__name__):
        evaluator.load_operators()
    if message["type"] == jobs.Generate.__name__:
        warm_up()


@cache
def _job_types() -> object:
    """Have msgspec analyse the types that children decode. It remembers them for as long as this decoder lives."""
    return msgspec.json.Decoder(tuple[jobs.AnyGraphJob, jobs.Trial])


def _handle(message: Json, channel: Channel) -> Json:
    job = from_json(message, jobs.AnyGraphJob)
    report: jobs.GraphReport
    try:
        report = jobs.Done(_do(job, channel))
    except ModelError as error:
        report = jobs.Refused(
            title=error.title, detail=error.detail[:_LONGEST_DETAIL], blame=error.blame, reason=error.reason
        )
    except OSError as error:
        if not is_disk_full(error):
            raise
        report = jobs.DiskFull()
    return to_json(report)


def _do(job: jobs.AnyGraphJob, channel: Channel) -> object:
    def checkpoint(reply: object) -> None:
        channel.report(to_json(jobs.Done(reply)))

    def try_on_backend(request: jobs.TrialRequest) -> jobs.Trial:
        trial: jobs.Trial = from_json(channel.ask(to_json(request)), jobs.Trial)
        return trial

    match job:
        case jobs.ListWeights():
            model = opening.open_model(job.model)
            return sorted(opening.weight_files(model, folder=None))
        case jobs.Prepare():
            return prepare(job, checkpoint)
        case jobs.FindOverflow():
            return find_overflow(job)
        case jobs.Diagnose():
            return diagnose(job, try_on_backend, checkpoint)
        case jobs.WritePart():
            return write_next_part(job)
        case jobs.Rewrite():
            return rewrite(job)
        case jobs.Generate():
            return write_generated(job)
        case jobs.CutPieces():
            return cut_pieces(job, checkpoint)
        case jobs.PickSeeds():
            return pick_seeds(job)
        case jobs.WriteOperatorTests():
            index = builtin.write_operator_tests(job.folder)
            (job.folder / "index.json").write_bytes(msgspec.json.encode(index))
        case jobs.WriteKnownGood(of_kernels=True):
            known_kernels.write(job.folder)
        case jobs.WriteKnownGood():
            builtin.write_known_good(job.folder)
        case jobs.WriteProbes():
            for number, operator in enumerate(job.operators):
                builtin.write_probe(job.folder / str(number), operator)
        case jobs.AsTest():
            job.out.write_text(as_test(job.folder, job.name), encoding="utf-8")
        case jobs.WriteTestData():
            model = onnx.load(job.model, format="protobuf", load_external_data=False)
            write_set(model.graph, job.folder, read_bundle(job.data)[0])
    return None

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.rigs import models
from tests.rigs.server import Reply

GOOD = models.serialized(models.GOOD)


@pytest.fixture
def select(triage):
    def run(*sources, **more):
        triage("select", *sources, "--out", "cases.json", **more)
        return sorted(job["model"]["name"] for job in json.loads(Path("cases.json").read_text())["jobs"])

    return run


def outcomes(results):
    return {name: result.get("reason") or result.get("blame") or result["status"] for name, result in results.items()}


def archive(members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return data.getvalue()


@pytest.mark.slow
def test_a_repository_is_pinned_and_only_what_its_models_name_is_downloaded(sweep, hub):
    path = models.with_external_weights("made/model.onnx")
    files = {f"onnx/{file.name}": file.read_bytes() for file in path.parent.iterdir()}
    repository = hub.add("Acme/Net", {**files, "onnx/second.ONNX": GOOD, "modeling.py": b"", "big.safetensors": b""})
    hub.failures = [Reply(429, {}, {"Retry-After": 0}), Reply(503, {})]
    results = sweep("hf:acme/net", backend="ort-cpu").values()
    assert {(item["model"], item["revision"], item["status"]) for item in results} == {
        (f"Acme/Net/onnx/{name}", repository.commit, "pass") for name in ("model.onnx", "second.ONNX")
    }
    assert sorted(Path(path).name for path in hub.downloads) == ["model.onnx", "second.ONNX", "weights.bin"]


@pytest.mark.slow
def test_gated_removed_and_oversized_models_are_skips_and_an_outage_is_not_the_model_s(sweep, hub):
    hub.add("acme/gated", {"model.onnx": GOOD}, gated=True)
    hub.add("acme/large", {"model.onnx": bytes(2_000_000)})
    hub.files["down.onnx"] = Reply(500, b"")
    sources = ("hf:acme/gated", "hf:acme/large", "hf:acme/removed", f"{hub.url}/files/down.onnx")
    results = sweep(*sources, backend="ort-cpu", settings={"limits": {"model-gb": 0.001}})
    assert outcomes(results) == {"gated": "gated", "large": "too-large", "removed": "gone", "down": "infrastructure"}
    assert not any("large" in path for path in hub.downloads)


def test_the_top_models_by_task_size_and_name(select, hub):
    hub.add("acme/first", dict.fromkeys(("model_q4.onnx", "model.onnx", "model_fp16.onnx"), GOOD), downloads=90)
    hub.add("acme/vision", {"model.onnx": GOOD}, downloads=80, task="image-classification")
    hub.add("acme/gated", {"model.onnx": GOOD}, downloads=70, gated=True)
    hub.add("acme/large", {"model.onnx": GOOD, "model.onnx_data": bytes(2_000_000)}, downloads=60)
    hub.add("other/unwanted", {"model.onnx": GOOD}, downloads=50)
    hub.add("acme/second", {"model.onnx": GOOD}, downloads=40)
    hub.add("acme/third", {"model.onnx": GOOD}, downloads=30)
    filters = {"tasks": ["fill-mask"], "include": ["acme/*"], "files-per-repository": 1}
    chosen = select("hf-top:2", settings={"hub": filters, "limits": {"model-gb": 0.001}})
    assert chosen == ["acme/first/model.onnx", "acme/second/model.onnx"]
    assert hub.downloads == []


@pytest.mark.slow
def test_the_zoo_and_its_archives(sweep, select, hub):
    x = np.ones((2, 3), np.float32)
    models.ship(path := models.save("made/model.onnx", models.GOOD), [x], [x])
    files = {f"net/{file.relative_to('made')}": file.read_bytes() for file in path.parent.rglob("*.*")}
    hub.add("onnxmodelzoo/mnist-12", {"mnist-12.onnx": GOOD})
    hub.add("onnxmodelzoo/net-9", {"net-9.tar.gz": archive(files)})
    hub.add("acme/mnist", {"model.onnx": GOOD})
    assert select("zoo:MNIST*") == ["onnxmodelzoo/mnist-12/mnist-12.onnx"]
    results = sweep("zoo", backend="ort-cpu")
    assert outcomes(results) == {"mnist-12": "pass", "net-9.tar.gz": "pass"}
    assert results["net-9.tar.gz"]["inputs"][0]["values"] == "test data"


def test_the_zoo_lists_each_model_once_and_with_its_data(select, hub):
    legacy = ("a/model/mnist-12.onnx", "a/model/mnist-12.tar.gz", "b/vgg-7.onnx", "c/old-1.onnx", "d/old-1.onnx")
    hub.add("onnxmodelzoo/legacy_models", dict.fromkeys(legacy, GOOD))
    hub.add("onnxmodelzoo/mnist-12", {"mnist-12.onnx": GOOD})
    hub.add("onnxmodelzoo/vgg-7", {"vgg-7.onnx": GOOD})
    hub.add("onnxmodelzoo/net-9", {"net-9.onnx": GOOD, "net-9.tar.gz": b""})
    assert [name.removeprefix("onnxmodelzoo/") for name in select("zoo")] == [
        "legacy_models/a/model/mnist-12.tar.gz",
        "legacy_models/c/old-1.onnx",
        "legacy_models/d/old-1.onnx",
        "net-9/net-9.tar.gz",
        "vgg-7/vgg-7.onnx",
    ]
    assert select("zoo:onnxmodelzoo/mnist-12") == ["onnxmodelzoo/legacy_models/a/model/mnist-12.tar.gz"]


@pytest.mark.parametrize(
    ("parts", "most", "expected"),
    [
        (["model"], 3, ["model", "model_fp16", "model_quantized"]),
        (["decoder", "encoder"], 3, ["decoder", "decoder_fp16", "encoder"]),
        (["a", "b"], 6, ["a", "a_fp16", "a_quantized", "b", "b_fp16", "b_quantized"]),
    ],
)
def test_the_top_models_take_the_plain_the_fp16_and_a_quantized_file_first(select, hub, parts, most, expected):
    variants = ("", "_O1", "_O2", "_bnb4", "_fp16", "_int8", "_q4f16", "_qint8_arm64", "_quantized")
    hub.add("acme/net", {f"onnx/{part}{variant}.onnx": GOOD for part in parts for variant in variants})
    chosen = select("hf-top:1", settings={"hub": {"files-per-repository": most}})
    assert [Path(name).stem for name in chosen] == expected


def test_an_archive_cannot_write_outside_its_folder(sweep, tmp_path):
    Path("models").mkdir()
    unsafe = {
        "up": {"../" * 9 + f"{tmp_path}/escaped": b"x"},
        "root": {f"{tmp_path}/escaped": b"x"},
        "link": {"a": "/"},
    }
    for name, members in unsafe.items():
        Path(f"models/{name}.tar.gz").write_bytes(archive({"model.onnx": GOOD, **members}))
    Path("models/cut.tar.gz").write_bytes(archive({"model.onnx": GOOD})[:60])
    assert [item["title"] for item in sweep("models", backend="ort-cpu").values()] == ["The archive cannot be used"] * 4
    assert not (tmp_path / "escaped").exists()


@pytest.mark.slow
def test_a_url_is_named_without_its_query_and_brings_its_weights(sweep, hub):
    path = models.with_external_weights("made/net.onnx")
    hub.files = {file.name: file.read_bytes() for file in path.parent.iterdir()}
    result = sweep(f"{hub.url}/files/net.onnx?signature=hunter2", backend="ort-cpu")["net"]
    assert result["model"] == f"{hub.url}/files/net.onnx"
    assert result["status"] == "pass"
    assert "hunter2" not in Path("out/results.jsonl").read_text() + sweep.output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_list_as_people_save_it(select, hub, encoding):
    hub.add("acme/net", {"model.onnx": GOOD})
    models.save("lists/local/a.onnx", models.GOOD)
    Path("lists/Models.TXT").write_bytes("# Mine\r\n\r\n  acme/net  # the Hub's\r\nlocal\\a.onnx\r\n".encode(encoding))
    assert select("lists/Models.TXT") == ["acme/net/model.onnx", "local/a.onnx"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("hf:nothing", "Write hf:ORG/NAME"),
        ("hf-top:0", "from 1 to 5,000"),
        ("fuzz", "as in fuzz:100"),
        ("fuzz/17", "write fuzz:1@17"),
        ("onnx-op", "Did you mean 'onnx-ops'?"),
        ("acme/net", "write hf:acme/net"),
        ("http://example.invalid/a.onnx", "not an https address"),
    ],
)
def test_a_bad_source_says_what_to_write(triage, source, words):
    assert words in triage("select", source, "--out", "cases.json", code=2)


@pytest.mark.slow
def test_an_export_never_gets_a_repository_s_code_or_pickles_and_is_cached(sweep, hub):
    hub.add(
        "acme/net",
        {"config.json": b'{"backbone": "resnet50"}', "model.safetensors": b"w", "modeling.py": b"", "model.bin": b""},
    )
    hub.add("acme/pickled", {"config.json": b"{}", "pytorch_model.bin": b"w"})
    # In optimum's place: it notes its arguments and the files that it was given.
    exporter, made = Path("python").absolute(), models.save("made/model.onnx", models.GOOD).absolute()
    exporter.write_text(
        f'#!/bin/sh\n{{ echo "$@"; ls "$7"; cat "$7/config.json"; }} >>{exporter}.log\n'
        f'mkdir "${{10}}"; cp {made} "${{10}}"\n'
    )
    exporter.chmod(0o755)
    for _ in range(2):
        sources = ("hf-export:acme/net", "hf-export:acme/pickled", "--fresh")
        results = sweep(*sources, backend="ort-cpu", settings={"export-python": str(exporter)})
    assert results["net"]["model"] == "export/acme/net/model.onnx"
    assert outcomes(results) == {"net": "pass", "pickled": "model"}
    command, *given, config = Path("python.log").read_text().splitlines()
    assert given == ["config.json", "model.safetensors"]
    assert "trust-remote-code" not in command
    assert '"use_pretrained_backbone": false' in config


@pytest.mark.hub
def test_real_models_from_the_real_hub(triage, migraphx, real_hub):
    sources = (
        "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
        "hf:onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model_quantized.onnx",
    )
    first_defects = {"limits": {"rest-minutes": 0}}  # Kokoro's rest takes over an hour, and the benchmark has it
    triage("run", *sources, "--backend", "migraphx-ref", "--out", "out", settings=first_defects)
    assert "title: 'Unknown operator: DynamicQuantizeLSTM'" in Path("out/issues/1.md").read_text()
    assert "| 50.0% | 1 | 1 | 0 |" in Path("out/issues/2.md").read_text()


def test_a_link_that_leads_nowhere_is_named(triage):
    Path("model.onnx").symlink_to("absent.onnx")
    assert "There is no file or folder model.onnx" in triage("select", "model.onnx", "--out", "cases.json", code=2)

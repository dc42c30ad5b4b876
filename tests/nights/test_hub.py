"""The Hub, and other servers of models, on a bad night."""

import json
import sys
import time
from pathlib import Path

import pytest

from tests.rigs import models, tools
from tests.rigs.hub import TOKEN
from tests.rigs.server import Reply
from tests.sources.test_sources import GOOD, outcomes

pytestmark = pytest.mark.slow  # most of these run several whole sweeps

RUN = ("--backend", "ort-cpu", "--out", "out", "--issues-dir", "issues")


def test_an_expired_token_is_infrastructure_and_a_removed_repository_is_still_gone(sweep, tls_hub, monkeypatch):
    tls_hub.add("acme/net", {"model.onnx": GOOD})
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    (result,) = sweep("hf:acme/net", backend="ort-cpu").values()
    assert result["blame"] == "infrastructure"
    assert result["title"] == "The Hub refuses HF_TOKEN"
    assert "hf_expired" not in sweep.output
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert outcomes(sweep("hf:acme/net", "hf:acme/removed", backend="ort-cpu")) == {"net": "pass", "removed": "gone"}


def test_a_bare_status_from_a_mirror_or_a_proxy_is_infrastructure(sweep, tls_hub):
    for status in (401, 403, 404):
        tls_hub.add(f"acme/{status}", {"model.onnx": GOOD})
    tls_hub.fault = lambda request: "/resolve/" in request.path and Reply(int(request.path.split("/")[2]), b"")
    results = sweep("hf:acme/401", "hf:acme/403", "hf:acme/404", backend="ort-cpu")
    assert outcomes(results) == dict.fromkeys(("401", "403", "404"), "infrastructure")


def stall(request):
    time.sleep(30)


@pytest.mark.parametrize(
    ("source", "path", "fault", "unlisted"),
    [
        ("hf-top:2", "/api/models/acme/first", lambda _: Reply(500, {}), "hf:acme/first"),
        ("hf:acme/first", "/api/models/acme/first", lambda _: Reply(500, {}), "hf:acme/first"),
        ("hf-top:2", "/api/models", stall, "hf-top:2"),
        ("hf-top:2", "/api/models", lambda _: Reply(200, [" " * 500], seconds_a_byte=0.1), "hf-top:2"),
    ],
)
def test_what_cannot_be_listed_is_taken_from_the_ledger_and_named(triage, hub, source, path, fault, unlisted):
    hub.add("acme/first", {"model.onnx": GOOD}, downloads=9)
    hub.add("acme/second", {"model.onnx": GOOD}, downloads=8)
    triage("run", source, *RUN, settings={"limits": {"network-seconds": 0.5}})
    first_night = [json.loads(line)["model"] for line in Path("out/results.jsonl").read_text().splitlines()]
    hub.fault = lambda request: request.path.startswith(path) and fault(request)
    triage("run", source, *RUN)
    results = [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]
    assert {item["model"]: item["status"] for item in results} == dict.fromkeys(first_night, "pass")
    assert f"Could not list {unlisted}. The Hub could not be reached" in Path("issues/1.md").read_text()


def test_one_failing_repository_is_passed_over_when_the_ledger_does_not_know_it(triage, hub):
    hub.add("acme/first", {"model.onnx": GOOD}, downloads=9)
    hub.add("acme/second", {"model.onnx": GOOD}, downloads=8)
    hub.fault = lambda request: "acme/first" in request.path and Reply(500, {})
    assert "Could not list hf:acme/first" in triage("select", "hf-top:2", "--out", "cases.json")
    assert [job["model"]["name"] for job in json.loads(Path("cases.json").read_text())["jobs"]] == [
        "acme/second/model.onnx"
    ]


def test_downloads_that_trickle_end_at_their_deadline_and_hold_up_no_other(sweep, hub):
    trickle = Reply(200, bytes(10_000), {"ETag": '"a"', "X-Repo-Commit": "a" * 40}, seconds_a_byte=0.1)
    hub.add("acme/slow", {"model.onnx": b"1"})
    hub.files["trickles.onnx"] = trickle
    hub.files["fast.onnx"] = GOOD + bytes.fromhex("32e05d") + b"x" * 12_000  # its size puts it last in the order
    hub.fault = lambda request: "/resolve/" in request.path and trickle
    sources = ("hf:acme/slow", f"{hub.url}/files/trickles.onnx", f"{hub.url}/files/fast.onnx")
    results = sweep(*sources, backend="ort-cpu", settings={"limits": {"download-minutes": 0.1}})
    assert next(iter(results)) == "fast"
    late = "The download took longer than limits.download-minutes"
    assert {name: item.get("title") for name, item in results.items()} == {"fast": None, "slow": late, "trickles": late}


def test_downloads_that_need_more_room_together_than_there_is_all_finish(sweep, hub):
    path = models.with_external_weights("made/model.onnx")
    weights = (path.parent / "weights.bin").read_bytes().ljust(400_000, b"\0")
    padded = path.read_bytes() + bytes.fromhex("32e0a712") + b"x" * 300_000  # a doc string
    for name in "abcd":
        hub.add(f"acme/{name}", {"model.onnx": padded, "weights.bin": weights})
    hub.delay = 0.2
    results = sweep(
        *(f"hf:acme/{name}" for name in "abcd"), backend="ort-cpu", settings={"limits": {"disk-gb": 0.0009}}
    )
    assert outcomes(results) == dict.fromkeys("abcd", "pass")


def test_an_empty_listing_is_reported_and_costs_no_other_source(triage, hub):
    output = triage("select", "zoo", "hf-top:2", models.save("good", models.GOOD), "--out", "cases.json")
    assert output.count("The Hub listed no repository") == 2
    assert "Selected 1 model" in output


def test_the_weights_at_a_url_are_fetched_again_when_they_come_back_or_change(sweep, hub):
    path = models.with_external_weights("made/model.onnx")
    weights = (path.parent / "weights.bin").read_bytes()
    hub.files["net/model.onnx"] = path.read_bytes()
    seen = []
    for served in (None, weights, weights, weights[:10]):
        hub.files["net/weights.bin"] = served
        result = sweep(f"{hub.url}/files/net/model.onnx", backend="ort-cpu")["net"]
        seen.append((result["status"], result["reused"]))
    assert seen == [("fail", False), ("pass", False), ("pass", True), ("fail", False)]


def test_asking_for_the_token_first_still_leaves_downloads_to_the_client_that_has_a_deadline(monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    script = "from bot.sources.hub.api import has_token; has_token()\n"
    script += "from huggingface_hub import constants; print(constants.HF_HUB_DISABLE_XET)"
    assert tools.succeeds(sys.executable, "-c", script).strip() == "True"

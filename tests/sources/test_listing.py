"""What the catalog lists, and what it reports as unlisted."""

import json
from pathlib import Path

import pytest

from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.catalog import Catalog
from tests.rigs import models
from tests.rigs.server import Reply


@pytest.fixture
def catalog(hub):
    with open_workspace(Settings()) as workspace:
        yield Catalog(workspace)


@pytest.mark.parametrize("source", ["zoo", "hf:onnxmodelzoo/net"])
def test_an_archive_that_no_source_could_name_is_left_out(hub, catalog, source):
    hub.add("onnxmodelzoo/net", {"net.tar.gz": b"1", "net@2.tar.gz": b"2"})
    assert [model.name for model in catalog.models([source])] == ["onnxmodelzoo/net/net.tar.gz"]


@pytest.mark.parametrize("kind", ["hf", "hf-export"])
def test_a_repository_that_is_gone_is_left_to_the_sweep_and_not_reported(catalog, kind):
    (model,) = catalog.models([f"{kind}:acme/gone"])
    assert model.revision == ""
    assert catalog.unlisted == []


@pytest.mark.parametrize("source", ["zoo", "hf-top:2", "hf:acme/net"])
def test_a_source_that_failed_is_reported_once_and_not_asked_for_again(hub, catalog, source):
    hub.fault = lambda _: Reply(403, {})
    catalog.models([source, source])
    (notice,) = catalog.unlisted
    assert notice.startswith(f"Could not list {source}. ")
    assert len(hub.requests) == 1


def test_a_run_records_each_notice_once(triage, hub):
    output = triage("sweep", "zoo", models.save("good", models.GOOD), "--backend", "ort-cpu", "--out", "out")
    (notice,) = json.loads(Path("out/run.json").read_text())["unlisted"]
    assert notice.startswith("Could not list zoo. ")
    assert output.count(notice) == 1


@pytest.mark.slow
def test_a_run_records_what_its_runner_could_not_list(triage, tmp_path):
    share = tmp_path / "share"
    triage("select", share, models.save("good", models.GOOD), "--out", "cases.json")
    output = triage("sweep", "--cases", "cases.json", "--backend", "ort-cpu", "--out", "out")
    (notice,) = json.loads(Path("out/run.json").read_text())["unlisted"]
    assert notice.startswith(f"Could not list {share}. On the runner: ")
    assert output.count(notice) == 1

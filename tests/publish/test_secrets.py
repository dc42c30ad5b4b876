"""Secrets reach neither the ledger nor an issue. Each is put together from parts, so that no scanner sees one."""

import json
import subprocess
from itertools import count
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bot.core.system import secrets
from bot.core.system.secrets import redact, redact_json
from bot.issues.markers import marker, snapshot
from tests.rigs.github import REPO
from tests.rigs.story import lacks, reduced, throw

BODY = "aB3" * 12
TOKEN = "gh" + "p_" + BODY
UNKNOWN_SHAPE = "acme-" + BODY


def on_the_branch(story):
    """All the text of all its commits."""
    return subprocess.check_output(["git", "-C", story.remote, "log", "--patch", "--all", "--text"], text=True)


def pasted(secret):
    return f"```\n{throw(f'Cannot fetch {secret} now')['text']}\n```"


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "github" + f"_pat_11AB_{BODY}",
        "hf" + "_" + BODY[:34],
        "AK" + "IA" + "B7" * 8,
        "sk" + f"-proj-{BODY}",
        "xox" + f"b-123456-789012-{BODY}",
        "ey" + f"J{BODY}.eyJ{BODY}.{BODY}",
        "-----BEGIN RSA PRIVATE" + f" KEY-----\n{BODY}\n{BODY}\n",
        f"https://me:{BODY}@example.invalid/model.onnx",
        f"https://example.invalid/model.onnx?X-Amz-Signature={BODY}",
        f"Authorization: Bearer {BODY}",
        f"HF_TOKEN={BODY}",
        f'AWS_SECRET_ACCESS_KEY="{BODY}"',
        f'{{"api_key": "{BODY}"}}',
        "password=aB3aB3",
        f"login --token {BODY}",
        f"authorization: bearer {BODY}",
        f"https://{BODY}@example.invalid/",
        f"https://:{BODY}@example.invalid/",
        "-----BEGIN RSA PRIVATE" + f" KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES,00\n\n{BODY}",
        "-----BEGIN PGP PRIVATE" + f" KEY BLOCK-----\n\n{BODY}",
    ],
    ids=count(),
)
def test_a_known_shape_is_taken_out_of_text_and_of_json(secret):
    text = f"before\n{secret} after"
    in_json = json.loads(redact_json(json.dumps(text).encode()))
    for cleaned in (redact(text), in_json):
        assert "aB3" not in cleaned
        assert "B7" not in cleaned
        assert cleaned.startswith("before\n")
        assert cleaned.endswith(" after")
        assert redact(cleaned) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "models/task-0123456789abcdef0123456789abcdef.onnx",
        "hf_bertbaseuncasedfinetunedsst2englishmodel",
        "hf_DistilBertForSequenceClassification.onnx",
        "hf_DebertaV2ForSequenceClassification.onnx",
        "CACHE_KEY=gfx942_conv_1x3x224x224_fp16 TOKEN=/models/llama2/tokenizer.json",
        "https://example.invalid:8443/models/net.onnx@main",
        "PAST_KEY: past_key_values_encoder_attention",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


PIECES = ["\n", "\x1a", '"', "\\", "n", "pm_", "pi_org_", "token=", "password:", "://", "@", ":", "é", BODY, TOKEN]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example(f"\x1api_org_{BODY}")
@example(f"\npm_{BODY}")
def test_json_stays_valid_whatever_its_strings_hold(text):
    record = {"title": text, "next": "x@y"}
    cleaned = json.loads(redact_json(json.dumps(record).encode()))
    assert cleaned["title"] in (text, redact(text))
    assert cleaned["next"] == "x@y"
    assert TOKEN not in cleaned["title"]


def test_a_token_in_a_log_or_in_people_s_text_is_stored_and_written_nowhere(story, github, triage):
    github.add_push_protection("ghp_")
    theirs = github.file(f"It fails with {TOKEN}", pasted(TOKEN), "stranger")
    github.say(theirs, pasted(TOKEN), "stranger")
    failure = reduced(throw(f"Cannot open {TOKEN} at all", notes=[TOKEN], environment={"HIP_X": TOKEN}))
    failure["files"]["model.onnx"] = TOKEN
    printed = triage("publish", story.results({"a": failure}), "--repo", REPO, "--report", "report.html")
    (issue,) = story.issues
    packed = snapshot.unpack(marker.read(issue.body).snapshot)
    assert "REDACTED" in issue.body
    for text in (on_the_branch(story), issue.title, issue.body, str(packed), printed, Path("report.html").read_text()):
        assert BODY not in text


def test_what_an_earlier_release_stored_is_cleaned_with_its_history(story, github, triage, monkeypatch):
    theirs = github.file("It fails", pasted(TOKEN), "stranger")
    failure = reduced(throw(f"Cannot open {TOKEN} at all")) | {"files": {"model.onnx": TOKEN}}
    with monkeypatch.context() as earlier:
        earlier.setattr(secrets, "_PATTERNS", {})
        triage("publish", story.results({"a": failure}), "--repo", REPO)
    assert TOKEN in on_the_branch(story)
    assert TOKEN in story.issues[0].body
    theirs.fate = "deleted"
    triage("publish", story.results({"b": lacks("Foo")}), "--repo", REPO)
    assert BODY not in on_the_branch(story)
    assert BODY not in story.issues[0].title + story.issues[0].body
    assert len(story.issues) == 2


def test_a_stranger_s_secret_of_an_unknown_shape_stops_nothing(story, github, triage):
    github.add_push_protection("acme-aB3")
    theirs = github.file("It fails", pasted(UNKNOWN_SHAPE), "stranger")
    github.say(theirs, pasted(UNKNOWN_SHAPE), "owner")
    printed = triage("publish", story.results({"a": lacks("Foo")}), "--repo", REPO)
    assert f"found a secret in issue {theirs.number}" in printed
    assert story.issue("Foo").state == "open"


def test_a_push_that_is_refused_for_a_secret_says_so(story, github, triage):
    github.add_push_protection("acme-aB3")
    printed = triage("publish", story.results({"a": throw(f"Cannot open {UNKNOWN_SHAPE}")}), "--repo", REPO, code=3)
    assert "push protection found a secret in line 1 of ledger/" in printed
    assert "ruleset" not in printed


def test_only_the_error_of_a_pasted_line_is_kept(story, github):
    line = "[me@gpu-7] RuntimeError: /home/me/src/onnx/onnx_parser.cpp:582: parse_graph: Unknown operator: Foo"
    theirs = github.file("It fails", f"```\n{line}\n```", "stranger")
    story.sweep({"a": lacks("Foo")})
    assert story.ledger.their_issues[theirs.number].quotes.errors == ("Unknown operator: Foo",)
    assert story.signature(theirs).adopted

import pytest

from bot.comments.commands import COMMANDS
from bot.comments.model_names import resolve_name
from bot.comments.syntax import CommandError, find_command
from bot.core.terms import VERBS
from bot.publish.replies import HANDLERS
from tests.rigs.github import BOT
from tests.rigs.story import PASS, build, lacks, said, skip, throw

BERT, SMALL, OTHER = "acme/Bert/onnx/model.onnx", "acme/Bert/onnx/model_q8.onnx", "acme/gpt/onnx/model.onnx"
KNOWN = (BERT, SMALL, OTHER, "onnx-ops/test_add", "onnx-ops/test_add_bcast")


@pytest.fixture
def issue(story, hub):
    hub.add("acme/Bert", {"onnx/model.onnx": b"1", "onnx/model_q8.onnx": b"2"})
    hub.add("acme/gpt", {"onnx/model.onnx": b"3"})
    at = {"source": f"hf:{BERT}"}, {"source": f"hf:{SMALL}"}, {"source": f"hf:{OTHER}"}
    story.sweep({BERT: lacks("Foo", **at[0]), SMALL: lacks("Foo", **at[1]), OTHER: lacks("Bar", **at[2])})
    return story.issue("Foo")


@pytest.mark.parametrize(
    ("word", "names"),
    [
        (BERT.upper(), [BERT]),
        ("acme/bert", [BERT, SMALL]),
        ("https://huggingface.co/acme/Bert/blob/main/onnx/model_q8.onnx", [SMALL]),
        ("hf:acme/gpt", [OTHER]),
        ("*q8*", [SMALL]),
        ("GPT", [OTHER]),
        ("add", ["onnx-ops/test_add"]),
    ],
)
def test_ways_to_name_a_model(word, names):
    assert resolve_name(word, KNOWN) == names


@pytest.mark.parametrize("word", ["/etc/passwd", "../gpt", "https://files.example/model.onnx", "hf:other/net", "model"])
def test_only_known_and_unique_names_resolve(word):
    with pytest.raises(CommandError):
        resolve_name(word, KNOWN)


@pytest.mark.parametrize(
    "body", ["> /retest", "```\n/retest\n```", "    /retest", "<!--\n/retest\n-->", "try `/retest`", "/retesting"]
)
def test_quotes_and_code_hold_no_command(body):
    assert find_command(body) is None


@pytest.mark.parametrize(
    "who", [{"author": "stranger"}, {"author": "nobody"}, {"kind": "Bot"}, {"author": BOT}, {"action": "edited"}]
)
def test_only_a_maintainer_s_new_comment_commands(story, issue, ask, who):
    story.github.requests.clear()
    assert ask(issue, "/retest", **who) is None
    assert story.github.writes == []


def test_on_a_pull_request_it_is_off_until_the_settings_allow_it(story, issue, ask):
    pull = story.github.file("A change", pull_request=True)
    assert ask(pull, "/retest gpt") is None
    assert "off until the settings have `build.pull-requests`" in said(pull)[0]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("/retest acme/brt", "Did you mean `acme/Bert/onnx/model"),
        ("/retest model", "could be several models"),
        ("/retest --backend cuda", "`cuda` is not one of"),
        ("/retest --quick", "no option `--quick`"),
        ("/retest --dim n=many", "Cannot read the size"),
        ("/retest acme/*", "That is 3 models, and one command may run 2"),
        ("/retest add", "the settings exclude those models"),
        ("/split model_q8", "Nothing would be left"),
    ],
)
def test_a_wrong_command_gets_one_helpful_reply(story, issue, ask, body, words):
    story.sweep({"onnx-ops/test_add": PASS})
    story.configure({"max-retest-models": 2}, exclude=["onnx-ops"])
    assert ask(issue, body) is None
    (reply,) = said(issue)
    assert words in reply


def test_a_bare_retest_runs_this_issue_s_cases_afresh_and_can_close_it(story, issue, ask):
    cases = ask(issue, "Merged the fix.\r\n\r\n/Retest\r\n")
    assert [(job["model"]["name"], job["fresh"]) for job in cases["jobs"]] == [(BERT, True), (SMALL, True)]
    assert [content for _, content in story.github.reactions] == ["eyes"]
    folder = story.results({BERT: PASS, SMALL: lacks("Bar", missing_operators=["Bar"])}, build(15), retest=True)
    for _ in range(2):  # the job may be run again
        story.publish(folder, "--cases", "cases.json")
    _, reply = said(issue)
    assert issue.state == "closed"
    assert story.issue("Bar").state == "open"
    assert "| passes | fixed |" in reply
    assert f"| fails differently: #{story.issue('Bar').number} |" in reply


def test_other_dimensions_are_reported_and_are_no_evidence(story, issue, ask):
    cases = ask(issue, "/retest `bert` --dim batch_size=2 --precision FP32")
    assert cases["request"]["dims"] == {"batch_size": 2}
    trial = {**PASS, "trial": True}
    story.publish(story.results({BERT: trial, SMALL: trial}, build(15), retest=True), "--cases", "cases.json")
    assert issue.state == "open"
    assert "no evidence for closing" in said(issue)[0]


def test_what_was_not_run_says_why_even_when_the_sweep_job_died(story, issue, ask):
    ask(issue, "/retest")
    story.publish(story.results({BERT: skip("gated"), SMALL: lacks("Foo")}, retest=True), "--cases", "cases.json")
    ask(issue, "/retest")
    story.publish("no-results", "--cases", "cases.json")
    skipped, died = said(issue)
    assert "skipped: `gated` | not run" in skipped
    assert "| same |" in skipped
    assert died.count("not run: the sweep job died") == 2


def test_an_outage_is_not_run_and_a_pass_on_an_older_build_is_no_fix(story, issue, ask):
    ask(issue, "/retest")
    outage = {**throw("The Hub does not answer", "fetch"), "blame": "infrastructure"}
    story.publish(story.results({BERT: outage, SMALL: PASS}, build(13), retest=True), "--cases", "cases.json")
    (reply,) = said(issue)
    assert "| not run: it did not" in reply
    assert "| passes, but on an older build" in reply


def test_split_takes_a_fingerprint_out_for_good(story, ask):
    night = {"a": throw("the planner gave up folding the table"), "b": throw("the planner gave up folding tables")}
    story.sweep(night)
    (joined,) = story.issues
    assert ask(joined, "/split b").get("jobs", []) == []
    story.publish("no-results", "--cases", "cases.json")
    story.lose_ledger()
    story.sweep(night, build(15))
    first, second = story.issues
    assert [("| `a` |" in item.body, "| `b` |" in item.body) for item in (first, second)] == [
        (True, False),
        (False, True),
    ]
    assert f"#{second.number}" in said(first)[0]


def test_every_verb_has_its_work_and_its_reply():
    assert tuple(COMMANDS) == tuple(HANDLERS) == VERBS


def test_a_retest_compares_each_gpu_with_itself_and_names_the_one_that_did_not_run(story, ask):
    story.sweep({"a": lacks("Foo")}, build(arch="gfx1100"))
    story.sweep({"a": PASS})
    issue = story.issue("Foo")
    ask(issue, "/retest")
    story.publish(story.results({"a": PASS}, retest=True), "--cases", "cases.json")
    (reply,) = said(issue)
    assert "| migraphx-gpu, gfx942 | fp32 | passes | passes | same |" in reply
    assert "gfx1100 | fp32 | `Unknown operator: Foo` | – | not run: the runner has another GPU |" in reply
    assert issue.state == "open"


def test_a_retest_that_fails_on_an_older_build_is_no_regression(story, ask):
    story.sweep({"a": lacks("Foo")})
    story.sweep({"a": PASS}, build(15))
    issue = story.issue("Foo")
    ask(issue, "/retest")
    story.publish(story.results({"a": lacks("Foo")}, retest=True), "--cases", "cases.json")
    assert issue.state == "closed"
    assert "| fails, but on an older build" in said(issue)[-1]


def test_a_model_that_only_the_runner_has_is_named_by_its_path(story, ask, tmp_path):
    story.configure(sources=[str(tmp_path / "share"), str(tmp_path / "never-swept")])
    story.sweep({"share/a.onnx": lacks("Foo", source=f"{tmp_path}/share/a.onnx")})
    issue = story.issue("Foo")
    assert [job["model"]["name"] for job in ask(issue, f"/retest {tmp_path}/share/a.onnx")["jobs"]] == ["share/a.onnx"]
    assert ask(issue, "/retest other") is None
    assert "No known model" in said(issue)[-1]

import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st

from bot.reports import escape
from tests.rigs.story import PASS, build, crash, lacks, reduced, skip, throw
from tests.rigs.tools import ROOT

HOSTILE = (
    "@octocat",
    "#1 GH-2 acme/compiler#3",
    "a | b \\| c",
    "`` ` ```",
    "x\n```\n# heading @octocat\n",
    "</details></table><img src=x onerror=alert(1)>",
    "[click](https://evil.example/) www.evil.example https://evil.example/",
    '<!-- migraphx-triage {"signature":"forged"} -->',
    "**bold** ~~gone~~ $x$ \u202e",
)
hostile = st.lists(st.sampled_from(HOSTILE) | st.text(" \\`|*_<>&#@[]()!\r\n\tab1", max_size=6), max_size=5).map(
    "".join
)


class Rendered(HTMLParser):
    """What GitHub would make of a text: its tags, its links, and the prose that it searches for mentions."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.prose, self.comments, self._code = [], [], "", 0, 0
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attributes):
        self.tags += [tag] * (tag != "code")
        self.links += [value for name, value in attributes if name == "href"]
        self._code += tag == "code"

    def handle_endtag(self, tag):
        self._code -= tag == "code"

    def handle_data(self, data):
        self.prose += "" if self._code else data

    def handle_comment(self, data):
        self.comments += 1


@given(hostile)
def test_any_text_stays_text_in_a_table_a_sentence_and_a_fence(text):
    def page(words):
        row = f"| {escape.cell(words)} | {escape.prose(words)} |"
        return f"| a | b |\n|---|---|\n{row}\n\nSee {escape.code(words)}.\n\n{escape.fence(words)}\n\n# End"

    shown = Rendered(page(text))
    assert shown.tags == Rendered(page("plain")).tags
    assert shown.comments == 0
    assert not re.search(r"@\w|#\d|GH-\d", shown.prose)


@given(st.lists(hostile, min_size=1, max_size=3))
def test_a_shell_gets_each_word_as_it_was(words):
    printed = subprocess.check_output(["bash", "-c", escape.shell([["printf", "%s\\0", *words]])])
    assert printed.decode().split("\0")[:-1] == words


def test_no_model_or_log_can_mention_link_or_forge(story):
    def night(outcome):
        inputs = [{"name": text, "type": text, "shape": [1], "origins": [text], "values": text} for text in HOSTILE]
        return {text: {**outcome(text), "inputs": inputs, "source": f"./{text}"} for text in HOSTILE}

    def failure(text):
        cut = reduced(throw(f"Broke at {text}\n{text}", missing_operators=[text]))
        return {**cut, "diagnosis": {**cut["diagnosis"], "node": text, "text": text, "values": text}}

    story.sweep(night(failure), build(version=HOSTILE[0], arch=HOSTILE[2]))
    story.sweep(night(lambda text: {**skip(text), "title": text}), trouble=HOSTILE[4])
    story.sweep(night(lambda _: PASS), build(version=HOSTILE[0], commit=HOSTILE[5], arch=HOSTILE[2]))
    assert len(story.issues) > 5
    for issue in story.github.issues.values():
        assert not re.search(r"@\w|#\d", issue.title)
        for text in (issue.body, *(comment.body for comment in issue.comments)):
            shown = Rendered(text)
            assert not re.search(r"@\w|GH-\d|compiler#\d", shown.prose)
            assert not {"img", "h1", "del"} & set(shown.tags)
            assert not [link for link in shown.links if "evil" in link]
            assert text.count("<!--") == shown.comments <= 2
            assert shown.tags.count("table") == len(re.findall(r"(?m)^\|---", text))


@pytest.mark.slow
def test_ten_thousand_models_fit_and_the_issue_says_what_was_left_out(story):
    names = [f"{'𝓁' * 200}/{index}" for index in range(10_000)]  # noqa: RUF001
    story.sweep(dict.fromkeys(names, lacks("Foo")))
    (issue,) = story.issues
    shown, (left_out,) = issue.body.count("| parse |"), re.findall(r"Left out for room: ([\d,]+) cases", issue.body)
    assert shown + int(left_out.replace(",", "")) == 10_000
    story.sweep(dict.fromkeys(names, PASS), build(15))
    assert issue.state == "closed"
    assert "Left out for room" in issue.comments[0].body


def test_the_texts_are_as_in_the_snapshots(story, request):
    inputs = [{"name": "ids", "type": "int64", "shape": [2, 16], "origins": ["name", "graph"], "values": "indices"}]
    bert, tiny = "acme/bert/onnx/model.onnx", "acme/tiny/model.onnx"
    night = {
        bert: reduced(lacks("Foo", inputs=inputs, downloads=12_000, missing_operators=["Foo", "Bar"])),
        tiny: lacks("Foo", downloads=300, missing_operators=["Foo"]),
        "acme/net/model.onnx": crash(),
        "acme/private/model.onnx": {**skip("gated"), "title": "The repository is gated"},
    }
    story.sweep(night)
    issue = story.issue("Foo")
    texts = {"issue": issue.body, "dashboard": story.dashboard.body}
    reproducer = f"reproducer/{story.signature(issue).id}"
    story.sweep({bert: lacks("Bar", missing_operators=["Bar"]), tiny: PASS, reproducer: PASS}, build(15))
    story.sweep({tiny: lacks("Foo")}, build(16))
    texts["closing"], texts["reopening"] = (comment.body for comment in issue.comments)
    for name, text in texts.items():
        text = re.sub(r"(?s)<!--.*?-->", "", text).replace(str(story.state), "/state").strip() + "\n"
        snapshot = ROOT / f"tests/snapshots/{name}.md"
        if request.config.getoption("update_snapshots"):
            snapshot.write_text(text)
        assert text == snapshot.read_text()


@pytest.fixture
def template(story):
    Path("own").mkdir()
    story.configure({"templates": "own"})
    return lambda name, text: Path("own", name).write_text(text)


def test_a_user_s_template_replaces_or_extends_ours(story, template):
    template("title.txt.j2", "[nightly] {{ signature.title }}")
    template("issue.md.j2", "cc @compiler-team\n{% include 'default/issue.md.j2' %}")
    story.sweep({"a": lacks("Foo")})
    body = story.issue("[nightly] Unknown operator: Foo").body
    assert "cc @compiler-team" in body
    assert "### Models" in body


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("issue.md.j2", "{{ cases.__class__.__mro__ }}", "unsafe"),
        ("issue.md.j2", "{% include '/etc/passwd' %}", "/etc/passwd"),
        ("issue.md.j2", "\n{% if %}", "issue.md.j2, line 2"),
        ("isue.md.j2", "", "Did you mean 'issue.md.j2'?"),
    ],
)
def test_a_bad_template_is_named_and_files_nothing(story, template, capsys, name, text, words):
    template(name, text)
    assert story.command("publish", story.results({"a": lacks("Foo")})) == 2
    assert words in capsys.readouterr().err
    assert story.github.writes == []

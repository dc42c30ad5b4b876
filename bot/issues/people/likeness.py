"""How people's issues are like each signature. A wrong adoption hides a bug, so any doubt weakens a match. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from bot.core.migraphx.namesakes import without_domain
from bot.ledger.identity import identity
from bot.ledger.records import Ledger
from bot.ledger.theirs import LIKENESSES, Likeness, Quotes, TheirComment, TheirIssue
from bot.signatures.extract import extract
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.matching import Resemblances

# "Tracking" and "meta" count only as a tag or beside a word for issues: models have them in their names and tasks.
_TRACKS_MANY_THINGS = re.compile(
    r"(?i)[\[(](?:meta|epic|track(?:ing|er))[\])]|^\W*(?:meta|epic|track(?:ing|er)) ?[:\]]|^\W*tracking (?!model)"
    r"|\b(?:meta|epic|track(?:ing|er))[ -](?:issue|bug|ticket|task|list)\b"
    r"|\b(?:support|coverage|status|ops?|operators?|issues?|bugs?|failures?|errors?) track(?:ing|er)\b"
    r"|\b(?:umbrella|roadmap|backlog|(?:list|summary) of|(?:missing|unsupported|unknown) (?:onnx )?(?:ops|operators))\b"
)
_ASKS_FOR_SUPPORT = re.compile(r"(?i)support|implement|\b(?:missing|unknown|add|ops?|operators?|pars(?:e|er|ing))\b")
_SAYS_OPERATOR = re.compile(r"(?i)support|implement|\b(?:ops?|operators?|onnx)\b")
_WORD = re.compile(r"\w+")
_TITLE_TAGS = re.compile(r"(?i)^\s*(?:(?:\[[^\]]{0,30}\]|(?:bug|issue|feature(?: request)?|error):):?\s*)*")
_BEFORE_MESSAGE = re.compile(r"(?:\S+: *)*")  # what a program prints there, such as a file and a function
# All that a title may say beside the operator's name, if it is to count as a plain request for it.
_REQUEST_WORDS = re.compile(
    r"(?i)add(?:ing)?|implement(?:ed|ing|ation)?|(?:un)?support(?:ed)?|unimplemented|missing|unknown|pars(?:e|er|ing)"
    r"|ops?|operat(?:or|ion)|node|onnx|migraphx|com|microsoft|contrib|opset|\d+|feature|request|please|need(?:ed)?"
    r"|new|an?|the|for|of|to|in|by|is|not|no|yet"
)
_PURPOSE = re.compile(r"(?i) (?:for|needed|required|used|to run|to enable) (?!.*(?:,|&|\band\b)).*|\([^()]*\)")


def relate(ledger: Ledger, signer: Signer) -> None:
    """Give each signature the people's issues that are like it: the most alike first, and then the oldest."""
    comments: dict[int, list[TheirComment]] = defaultdict(list)
    for comment in ledger.their_comments.values():
        comments[comment.issue].append(comment)
    judge = _Judge(ledger, signer)
    related: dict[str, dict[int, Likeness]] = defaultdict(dict)
    for number, issue in sorted(ledger.their_issues.items()):
        for name, likeness in sorted(judge.of_issue(issue, comments[number]), key=_by_strength):
            related[name].setdefault(number, likeness)
    for signature in ledger.signatures.values():
        signature.related = sorted(related[signature.id].items(), key=_by_strength)


def tracks_many_things(issue: TheirIssue) -> bool:
    return bool(_TRACKS_MANY_THINGS.search(issue.title))


def _by_strength(pair: tuple[object, Likeness]) -> int:
    return LIKENESSES.index(pair[1])


def _lines(quotes: Iterable[Quotes]) -> Iterator[str]:
    return chain.from_iterable((*quoted.errors, *quoted.mentions) for quoted in quotes)


def _finer_signatures(ledger: Ledger) -> dict[str, set[str]]:
    """Map each undiagnosed error, as people would paste it, to the signatures whose failures print it."""
    finer = defaultdict(set)
    for signature in ledger.live():
        for sighting in signature.sightings.values():
            for key in sighting.refines if sighting.outcome != "moved" else ():
                finer[key].add(signature.id)
    return finer


def _only_causes(ledger: Ledger, finer: dict[str, set[str]]) -> dict[str, str]:
    """Map each error that has one known cause to that signature. A shared helper's error may have any number."""
    causes = {}
    for key, (name, *others) in finer.items():
        trace = ledger.signatures[name].founder.fingerprint.trace
        if not others and not (trace and trace.operator):
            causes[key] = name
    return causes


def _owners_of_errors(ledger: Ledger, finer: dict[str, set[str]]) -> dict[str, str]:
    """Map each error to its signature. One with no issue, whose cause is not known yet, yields to a known cause."""
    causes = _only_causes(ledger, finer)
    owners = causes | ledger.text_owners()
    for key, name in causes.items():
        owner = ledger.signatures[owners[key]]
        if owner.issue is None and all(sighting.cut_short is not False for sighting in owner.sightings.values()):
            owners[key] = name
    return owners


class _Judge:
    def __init__(self, ledger: Ledger, signer: Signer) -> None:
        posts: Iterable[TheirIssue | TheirComment] = chain(ledger.their_issues.values(), ledger.their_comments.values())
        self._fingerprints = {line: signer(line) for line in set(_lines(post.quotes for post in posts))}
        self._matches = identity.match(ledger, self._fingerprints.values(), by_text=True)
        self._signer = signer
        samples = [(sample, signature.id) for signature in ledger.live() for sample in signature.samples.values()]
        self._resemblances = Resemblances((sample.fingerprint, name) for sample, name in samples)
        self._by_title = {sample.fingerprint.title.casefold(): sample.fingerprint for sample, _ in samples}
        self._finer = _finer_signatures(ledger)
        self._owners = _owners_of_errors(ledger, self._finer)
        self._signatures = ledger.signatures
        self._lacked: dict[str, tuple[str, str]] = {}  # the operator and its signature, by the operator in lower case
        for signature in ledger.live():
            for sample in signature.samples.values():
                if operator := sample.fingerprint.unknown_operator:
                    self._lacked[without_domain(operator).lower()] = (without_domain(operator), signature.id)

    def of_issue(self, issue: TheirIssue, comments: Sequence[TheirComment]) -> Iterator[tuple[str, Likeness]]:
        report = _report(issue, comments)
        title = _TITLE_TAGS.sub("", issue.title).strip(" `'\".!")
        in_title = self._in_title(issue.title)
        title_error = None if issue.is_copy else self._error_that_is(title)
        pasted = {line for quotes in report for line in quotes.errors}
        defects = {self._defect(line) for line in pasted}
        defects |= {name for line in _lines(report) if (name := self._owner(line))} | in_title
        defects |= {self._owners[title_error.id]} if title_error else set()
        is_list = len(defects) > 1 or tracks_many_things(issue)
        whole: Likeness = "list" if is_list else _as_it_stands(issue)
        for line in set(_lines(report)):
            is_confirmed = self._owner(line) in in_title and line not in issue.title
            yield from self._of_line(line, whole if line in pasted or is_confirmed else "mention")
        for line in set(_lines(comment.quotes for comment in comments)):
            yield from self._of_line(line, "comment")
        if title_error:
            yield from self._of_error(title_error, whole)
        for name in self._resemblances.signatures_like(title):
            yield name, "similar"
        for name in in_title:
            yield name, whole if not (is_list or issue.is_copy) and self._is_plain_request(title) else "title"

    def _error_that_is(self, title: str) -> Fingerprint | None:
        """The known error that the title is, with no word of its author's, as printed or as our titles put it."""
        fingerprint = self._by_title.get(title.casefold()) or self._signer(title)
        if fingerprint.id not in self._owners or fingerprint.silent:
            return None
        before_message = title.partition(extract(title).message or title)[0]
        return fingerprint if _BEFORE_MESSAGE.fullmatch(before_message) else None

    def _is_plain_request(self, title: str) -> bool:
        """Whether the title asks for one missing operator, and at most says what for."""
        words = _WORD.findall(title)
        name = next((word for word in words if word.lower() in self._lacked), "")
        before, _, after = title.partition(name or title)
        others = _WORD.findall(f"{before} {_PURPOSE.sub('', after)}")
        return bool(name) and all(map(_REQUEST_WORDS.fullmatch, others))

    def _owner(self, line: str) -> str:
        return self._owners.get(self._fingerprints[line].id, "")

    def _defect(self, line: str) -> str:
        """The signature that the line has, or would have."""
        return self._owner(line) or self._matches[self._fingerprints[line].id].signature

    def _of_line(self, line: str, if_exact: Likeness) -> Iterator[tuple[str, Likeness]]:
        fingerprint = self._fingerprints[line]
        yield from self._of_error(fingerprint, if_exact)
        if self._owner(line) or fingerprint.silent:
            return
        if self._matches[fingerprint.id].score and self._defect(line) in self._signatures:
            yield self._defect(line), "similar"
        for name in self._resemblances.signatures_like(fingerprint.text):
            yield name, "similar"

    def _of_error(self, fingerprint: Fingerprint, if_exact: Likeness) -> Iterator[tuple[str, Likeness]]:
        owner = self._owners.get(fingerprint.id, "")
        if owner:
            yield owner, "generic" if fingerprint.is_generic or len(self._finer[fingerprint.id]) > 1 else if_exact
        for name in sorted(self._finer[fingerprint.id] - {owner}):
            yield name, "generic"

    def _in_title(self, title: str) -> set[str]:
        """The signatures whose missing operator the title asks for."""
        if not _ASKS_FOR_SUPPORT.search(title):
            return set()
        names = set()
        for word in _WORD.findall(title):
            operator, name = self._lacked.get(word.lower(), ("", ""))
            may_be_plain_word = operator[1:].islower() and operator.isalpha()  # such as Optional or Compress
            if name and (not may_be_plain_word or (word == operator and _SAYS_OPERATOR.search(title))):
                names.add(name)
        return names


def _report(issue: TheirIssue, comments: Sequence[TheirComment]) -> list[Quotes]:
    """Collect the quotes of an issue and of its author's comments. Comments alone never silence a defect."""
    if issue.reason == "not_planned" and not issue.quotes.errors and issue.report is None:
        return [issue.quotes]
    return [issue.quotes, *(comment.quotes for comment in comments if comment.author == issue.author != "")]


def _as_it_stands(issue: TheirIssue) -> Likeness:
    if issue.open:
        return "same"
    return "fixed" if issue.reason == "completed" else "closed"

"""How people's issues are like each signature. A wrong adoption hides a bug, so any doubt weakens a match. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from bot.ledger.identity import identity
from bot.ledger.records import Ledger
from bot.ledger.theirs import LIKENESSES, Likeness, Quotes, TheirComment, TheirIssue
from bot.signatures.fingerprint import Signer

_TRACKS_MANY_THINGS = re.compile(
    r"(?i)\b(?:track(?:ing|er)|umbrella|meta|epic|roadmap|backlog|(?:list|summary) of"
    r"|(?:missing|unsupported|unknown) (?:onnx )?(?:ops|operators))\b"
)
_ASKS_FOR_SUPPORT = re.compile(r"(?i)support|implement|\b(?:missing|unknown|add|ops?|operators?|pars(?:e|er|ing))\b")
_SAYS_OPERATOR = re.compile(r"(?i)support|implement|\b(?:ops?|operators?|onnx)\b")
_WORD = re.compile(r"\w+")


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


class _Judge:
    def __init__(self, ledger: Ledger, signer: Signer) -> None:
        posts: Iterable[TheirIssue | TheirComment] = chain(ledger.their_issues.values(), ledger.their_comments.values())
        self._fingerprints = {line: signer(line) for line in set(_lines(post.quotes for post in posts))}
        self._matches = identity.match(ledger, self._fingerprints.values())
        self._finer = _finer_signatures(ledger)
        self._owners = _only_causes(ledger, self._finer) | ledger.owners()
        self._signatures = ledger.signatures
        self._lacked: dict[str, tuple[str, str]] = {}  # the operator and its signature, by the operator in lower case
        for signature in ledger.live():
            for sample in signature.samples.values():
                if operator := sample.fingerprint.unknown_operator:
                    self._lacked[operator.lower()] = (operator, signature.id)

    def of_issue(self, issue: TheirIssue, comments: Sequence[TheirComment]) -> Iterator[tuple[str, Likeness]]:
        report = _report(issue, comments)
        in_title = self._in_title(issue.title)
        pasted = {line for quotes in report for line in quotes.errors}
        defects = {self._defect(line) for line in pasted}
        defects |= {name for line in _lines(report) if (name := self._owner(line))} | in_title
        is_list = len(defects) > 1 or tracks_many_things(issue)
        whole: Likeness = "list" if is_list else _as_it_stands(issue)
        for line in set(_lines(report)):
            is_confirmed = self._owner(line) in in_title and line not in issue.title
            yield from self._of_line(line, whole if line in pasted or is_confirmed else "mention")
        for line in set(_lines(comment.quotes for comment in comments)):
            yield from self._of_line(line, "comment")
        for name in in_title:
            yield name, "title"

    def _owner(self, line: str) -> str:
        return self._owners.get(self._fingerprints[line].id, "")

    def _defect(self, line: str) -> str:
        """The signature that the line has, or would have."""
        return self._owner(line) or self._matches[self._fingerprints[line].id].signature

    def _of_line(self, line: str, if_exact: Likeness) -> Iterator[tuple[str, Likeness]]:
        fingerprint = self._fingerprints[line]
        if owner := self._owner(line):
            yield owner, "generic" if fingerprint.is_generic or len(self._finer[fingerprint.id]) > 1 else if_exact
        elif self._matches[fingerprint.id].score and self._defect(line) in self._signatures:
            yield self._defect(line), "similar"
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

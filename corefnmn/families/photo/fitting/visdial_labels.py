"""Weak labels for VisDial's sentences, by rules over the labeller's noun phrases.

`nmn label` writes programs for the paper's modules. These are for the photo model's, whose Describe
takes the whole question, and whose Exist and Count are kept for the questions that they fully say.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.families.photo import nouns
from corefnmn.families.photo.programs import extreme_of
from corefnmn.parsing.labelling import words as english
from corefnmn.parsing.labelling.labeller import Labeller
from corefnmn.parsing.labelling.labels import Reference
from corefnmn.parsing.labelling.phrases import Phrase, Sentence
from corefnmn.text.lexicon import split
from nmn_lang import (
    Count,
    Describe,
    Exclude,
    Exist,
    Filter,
    Find,
    Most,
    Node,
    Program,
    Refer,
    Relocate,
    Scene,
)

_PICTURE = "(?:picture|photo|image|pic|photograph|scene|shot|frame|view|sight)"
_SEEING = "(?:(?:can|do|could|did) (?:you|u)|are you able to) (?:also )?(?:see|spot|notice)"
_IDLE = (
    f"(?: (?:(?:are|is) there|there (?:are|is)|{_SEEING}|(?:that )?you can see|(?:can be )?seen"
    f"|(?:(?:are|is) )?(?:visible|present|shown|pictured|showing|around|nearby|here)|anywhere"
    f"|at all|total|in total|also|too|(?:(?:are|is) )?(?:in|on) (?:the |this )?{_PICTURE}))*"
)
_ANY = "(?:(?:any|a|an|some|the) )?"
_PLACE = r"(?: (?P<clause>(?:on|in|at|near|by|under|behind|next|beside|above|with|\w+ing) .+?))?"
_EXISTS = re.compile(
    rf"(?:(?:is|are) there |{_SEEING} |(?:is|are) (?=any|.* (?:visible|present|seen|around|shown))"
    rf"|(?=any|N (?:around|nearby|visible)))"
    rf"(?:{_ANY}(?P<other>other |another )?N(?: or {_ANY}N)*){_IDLE}{_PLACE}{_IDLE}"
)
_COUNTS = re.compile(rf"how many(?: (?P<other>other ))?(?: N)?{_IDLE}(?: are)?{_PLACE}{_IDLE}")
_LEAD_IN = re.compile(
    r"(?:(?:ok|okay|oh|so|lol|ah|hmm|um|wow|and|well|cool|nice|haha) )*"
    r"(?:(?:can|could|do) (?:you|u) (?:tell|see|know|say)(?: me)? (?=wh|how ))?"
)
_OF_THE_PICTURE = re.compile(
    rf"(?:is|was|does|do you think) (?:(?:this|that) (?:an?|at|in|on|is|look|seem|taken)"
    rf"|(?:the |this )?{_PICTURE})\b"
)
_ON_A_SIDE = re.compile(r"(?:on|to|at) (?:the )?(left|right)(?! (?:of|or|side))\b")


@dataclass(frozen=True)
class LabelledSentence:
    """A caption, a question or an answer."""

    text: str
    things: tuple[str, ...]  # the phrases that name something in the picture
    program: Node | None = None  # of a question
    references: tuple[Reference, ...] = ()  # of its pronouns


@dataclass(frozen=True)
class LabelledDialog:
    caption: LabelledSentence
    rounds: tuple[tuple[LabelledSentence, LabelledSentence], ...]  # each question and its answer


def label_dialogs(file: DialogFile, labeller: Labeller) -> Iterator[LabelledDialog]:
    """The file's dialogs, up to each one's first round without an answer."""
    for dialog, labels in labeller.dialogs(file):
        rounds = []
        for round_, label in zip(dialog.rounds, labels.rounds, strict=True):
            if round_.answer is None:
                break
            question = label_question(
                labeller.read(file.questions[round_.question], True), label.refers
            )
            rounds.append(
                (question, label_statement(labeller.read(file.answers[round_.answer], False)))
            )
        yield LabelledDialog(label_statement(labeller.read(dialog.caption, False)), tuple(rounds))


def label_statement(sentence: Sentence) -> LabelledSentence:
    """A caption or an answer. What it denies ("no people") is no thing in the picture."""
    phrases = (p for p in _named(sentence) if p.determiner != "no")
    return LabelledSentence(sentence.text, tuple(map(_text, phrases)))


def label_question(sentence: Sentence, references: Collection[Reference]) -> LabelledSentence:
    """`references` are the labeller's. A pronoun that has none is as in "is it sunny"."""
    pronouns = tuple(r for r in references if r.text in english.PRONOUNS)
    things = tuple(_text(p) for p in _named(sentence) if not sentence.is_predicate(p))
    program = _program(sentence, {r.text for r in pronouns}, is_elliptical=_has_topic(references))
    return LabelledSentence(sentence.text, things, program, pronouns)


def _has_topic(references: Collection[Reference]) -> bool:
    return any(reference.text not in english.PRONOUNS for reference in references)


def _named(sentence: Sentence) -> Iterator[Phrase]:
    for whole in sentence.phrases:
        for phrase in filter(None, (whole.owner, whole)):
            is_vague = phrase.head in english.SOMETHING | english.ATTRIBUTES | english.SIDES
            is_color = phrase.head in english.COLOURS - {"orange"}
            if phrase.is_thing and not (phrase.is_pronoun or is_vague or is_color):
                yield phrase


def _text(phrase: Phrase) -> str:
    """Its words from the last one that Find cannot read, such as a number or an "or"."""
    said = [token.word for token in phrase.words]
    unread = [i for i, word in enumerate(said[:-1]) if word.isdecimal() or word in ("or", ",")]
    return " ".join(split(" ".join(said[max(unread, default=-1) + 1 :]))) or said[-1]


def _program(sentence: Sentence, pronouns: set[str], *, is_elliptical: bool) -> Node:
    said = split(sentence.text)
    whole = " ".join(said) or "what"
    core = whole[_lead_in(whole) :] or whole
    named = list(_named(sentence))
    is_plain = not any(p.owner or p.is_pronoun for p in sentence.phrases)
    if is_plain and (program := _existence_or_count(core, named)) is not None:
        return program
    subjects = [
        phrase
        for phrase in sentence.phrases
        if _text(phrase) in pronouns or (phrase in named and not sentence.is_predicate(phrase))
    ]
    if not subjects or (_OF_THE_PICTURE.match(core) and not pronouns):
        is_short = len(said) <= 4 and not sentence.phrases and english.AUXILIARIES.isdisjoint(said)
        return Describe(core, Refer("it") if is_elliptical and is_short else Scene())
    is_sought = sentence.is_existential and not subjects[0].owner
    subject = subjects[-1] if is_sought else subjects[0]  # "is there a logo on it" is about "it"
    attention = _attention(subject, sentence, pronouns)
    written = {node.text for node in Program([attention]).nodes()}
    others = [word for word in said if word in pronouns - written]  # "is the dog looking at him"
    return Describe(core, attention | Refer(others[0]) if others else attention)


def _lead_in(question: str) -> int:
    found = _LEAD_IN.match(question)
    return found.end() if found else 0


def _existence_or_count(question: str, named: list[Phrase]) -> Node | None:
    """The program of a question that only asks whether, or how often, a thing is there."""
    skeleton, texts = f" {question} ", list[str]()
    for phrase in named:
        if texts and not re.search(rf" N or {_ANY}{re.escape(_text(phrase))} ", skeleton):
            break
        skeleton = skeleton.replace(f" {_text(phrase)} ", " N ", 1)
        texts.append(_text(phrase))
    counts = _COUNTS.fullmatch(skeleton.strip())
    if not (found := counts or _EXISTS.fullmatch(skeleton.strip())):
        return None
    if "N" not in skeleton:
        return None if found["clause"] else Count(Refer("them"))
    if "N" in (found["clause"] or "") or (found["other"] and texts[1:]):
        return None
    things = reduce(or_, map(Find, texts))
    things = Exclude(texts[0], Refer(texts[0])) if found["other"] else things
    things = Filter(found["clause"], things) if found["clause"] else things
    return Count(things) if counts else Exist(things)


def _attention(phrase: Phrase, sentence: Sentence, pronouns: set[str]) -> Node:
    text = _text(phrase)
    if phrase.is_pronoun:
        return Refer(text)
    first, _, rest = text.partition(" ")
    following = _ON_A_SIDE.match(" ".join(sentence.words[phrase.end :]))
    if rest and first.endswith(("most", "est", "left", "right")) and extreme_of(first):
        return Most(first, Find(rest))
    if following and "W" in sentence.letters:
        return Most(following[1], Find(text))
    owner = phrase.owner
    if owner is None or (owner.is_pronoun and _text(owner) not in pronouns):
        return Find(text)
    whose = Refer(_text(owner)) if owner.is_pronoun else Find(_text(owner))
    # The detector has boxes for few parts, and the owner's then says where to look.
    has_boxes = nouns.is_listed(nouns.phrase(phrase.head))
    return Find(text) & Relocate("with", whose) if has_boxes else whose

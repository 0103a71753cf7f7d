"""From phrases to a program. There are few layouts, since a generator must learn them.

term      Find | Refer | Exclude(Refer) | Relocate(Find or Refer)
subject   term | Or(term, term) | Relocate(term) | term & Relocate(term) [& Relocate(term)]
round     Describe(subject) | Exist(subject) | Count(subject)
caption   Find [& Relocate(Find)] up to three times
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from corefnmn.labelling import words
from corefnmn.labelling.labels import Characters, Label, Reference
from corefnmn.labelling.parsing import Token
from corefnmn.labelling.phrases import Phrase, Sentence
from nmn_lang import Node

Antecedent = tuple[int, str]  # a round, and a noun phrase in it
STAND_IN = "image"  # the text of a module when there is no word to take
_CAPTION_PHRASES = 4
_LONGEST_TEXT = 8  # words
_SILENT = words.AUXILIARIES | words.DETERMINERS | words.FILLERS | words.SEEING | words.SEEMING
_SILENT |= words.PRONOUNS.keys()
_COUNTING = re.compile(r"\bhow many\b|^(?:\w+ )?(?:count|number) of\b")
_EXISTENTIAL = re.compile(
    r"^(?:\w+ )?(?:is|are|was|were) there\b|\bthere (?:is|are)\b"
    r"|^(?:\w+ )?any|^(?:how|what) about\b"
)


class Tree(NamedTuple):
    node: Node
    spans: tuple[tuple[Characters, ...], ...]
    refers: tuple[Reference, ...]

    def label(self) -> Label:
        return Label(self.node, self.refers, self.spans)


def caption(sentence: Sentence) -> Label:
    nouns = [p for p in sentence.phrases if not p.is_pronoun]
    things = ([p for p in nouns if p.is_thing] or nouns)[:_CAPTION_PHRASES]
    if not things:
        return _module(
            "Find", _content(sentence, 0, len(sentence.tokens)) or _all(sentence)
        ).label()
    tree = _module("Find", things[0].words)
    for last, phrase in pairwise(things):
        link = _content(sentence, last.end, phrase.start)
        tree = _related(tree, link, _module("Find", phrase.words))
    return tree.label()


def question(
    sentence: Sentence,
    things: Sequence[Phrase],
    antecedents: Mapping[Phrase, Antecedent],
    topic: Antecedent | None,
) -> Label:
    """`things` leaves out pronouns that refer to nothing. `topic` is for "what color?"."""
    last = "Count" if _COUNTING.search(" ".join(sentence.words)) else _last_module(sentence, things)
    if not things:
        return _without_things(sentence, last, topic).label()
    terms = _terms(sentence, things, last)
    trees = [_term(phrase, antecedents) for phrase in terms]
    used = {i for phrase in terms for i in range(phrase.start, phrase.end)}
    tree = trees[0]
    lead = _lead(sentence, terms[0])
    if lead and len(terms) == 1:  # "what is on the table"
        tree = _module("Relocate", lead, tree)
        used.update(map(sentence.tokens.index, lead))
    for (before, phrase), other in zip(pairwise(terms), trees[1:], strict=True):
        link = _link(sentence, before, phrase)
        used.update(map(sentence.tokens.index, link))
        if _is_listed(sentence, before, phrase):
            tree = _module("Or", None, tree, other)
        elif words.BESIDES.intersection(t.word for t in link) and before is terms[0]:
            tree = _module("Exclude", before.words, other)
        else:
            tree = _related(tree, link, other)
    rest = _content(sentence, 0, len(sentence.tokens))
    rest = _trimmed([t for t in rest if sentence.tokens.index(t) not in used])
    if last is None:
        is_choice = any(t.word == "or" for t in rest)
        last = "Describe" if rest and (len(terms) == 1 or is_choice) else "Exist"
    tree = _module(last, (rest or _all(sentence)) if last == "Describe" else None, tree)
    # A pronoun that is said twice is one module, and two references.
    made = {reference.text: reference for reference in tree.refers}
    again = [p.words[0].word for p in things if p.is_pronoun and p not in terms]
    return tree._replace(refers=tree.refers + tuple(made[w] for w in again if w in made)).label()


def is_existential(sentence: Sentence) -> bool:
    """Whether it asks if, or how often, something is there."""
    text = " ".join(sentence.words)
    if _COUNTING.search(text) or _EXISTENTIAL.search(text):
        return True
    return "W" not in sentence.letters and not words.SEEING.isdisjoint(sentence.words)


def _last_module(sentence: Sentence, things: Sequence[Phrase]) -> str | None:
    """None for a question of yes or no, where it depends on what words are left."""
    if is_existential(sentence):
        return "Exist" if things else "Describe"
    return "Describe" if "W" in sentence.letters or "A" in sentence.letters else None


def _terms(sentence: Sentence, things: Sequence[Phrase], last: str | None) -> list[Phrase]:
    """The phrases that get modules: the first two, and one more pronoun."""
    is_choice = "or" in sentence.words and last not in ("Exist", "Count")
    terms: list[Phrase] = []
    for phrase in things:
        pronoun = phrase.owner or phrase
        if phrase.is_pronoun and any(t.words[0].word == phrase.words[0].word for t in terms):
            continue
        if not terms:
            terms.append(phrase)
        elif pronoun.is_pronoun:
            if not (terms[-1].owner or terms[-1]).is_pronoun and not _link(
                sentence, terms[-1], phrase
            ):
                terms.pop()  # "what kind of dog is it"
            terms.append(phrase)
        elif len(terms) == 1 and not is_choice and _link(sentence, terms[0], phrase):
            terms.append(phrase)
    return terms[:3]


def _term(phrase: Phrase, antecedents: Mapping[Phrase, Antecedent]) -> Tree:
    if phrase.owner and (phrase.owner in antecedents or not phrase.owner.is_pronoun):
        owner = phrase.owner
        return _module("Relocate", phrase.words, _named(owner.words, antecedents.get(owner)))
    tree = _named(phrase.words, antecedents.get(phrase))
    return _module("Exclude", phrase.words, tree) if phrase.is_other and tree.refers else tree


def _named(read: Sequence[Token], antecedent: Antecedent | None) -> Tree:
    if antecedent is None:
        return _module("Find", read)
    tree = _module("Refer", read)
    return tree._replace(refers=(Reference(tree.node.text or "", *antecedent),))


def _without_things(sentence: Sentence, last: str | None, topic: Antecedent | None) -> Tree:
    """A question about the whole picture ("is it sunny"), or one that leaves its subject out."""
    read = _content(sentence, 0, len(sentence.tokens), of_picture=True) or _all(sentence)
    is_elliptic = not sentence.phrases and words.AMBIENT.isdisjoint(sentence.words)
    is_elliptic &= bool(read) and words.DEMONSTRATIVES.isdisjoint(sentence.words)
    if is_elliptic and topic:
        subject = _named(read, topic)
    else:
        subject = _module("Find", sentence.phrases[0].words if _is_named(sentence) else read)
    return (
        _module("Count", None, subject) if last == "Count" else _module("Describe", read, subject)
    )


def _is_named(sentence: Sentence) -> bool:
    return bool(sentence.phrases) and not sentence.phrases[0].is_pronoun


def _related(tree: Tree, link: Sequence[Token], other: Tree) -> Tree:
    return _module("And", None, tree, _module("Relocate", link, other) if link else other)


def _link(sentence: Sentence, before: Phrase, phrase: Phrase) -> list[Token]:
    """The words that relate two phrases: between them, or else after both ("what is he in")."""
    between = _content(sentence, before.end, phrase.start)
    if _is_listed(sentence, before, phrase):
        return between or [sentence.tokens[before.end]]
    if between or not (phrase.owner or phrase).is_pronoun:
        return between
    return _content(sentence, phrase.end, len(sentence.tokens))


def _is_listed(sentence: Sentence, before: Phrase, phrase: Phrase) -> bool:
    return sentence.letters[before.end : phrase.start] in ("&", ",", ",&")


def _lead(sentence: Sentence, phrase: Phrase) -> list[Token]:
    match = re.fullmatch(r"x*WBx?(V?[IR]*I|[JR]x)", sentence.letters[: phrase.start])
    return _content(sentence, *match.span(1)) if match else []


def _content(sentence: Sentence, start: int, end: int, of_picture: bool = False) -> list[Token]:
    """The words that carry meaning, without "in the picture" unless `of_picture`."""
    idle: set[int] = set()
    for phrase in () if of_picture else sentence.phrases:
        if phrase.head in words.PICTURE and sentence.letters[: phrase.start].endswith(("I", "f")):
            idle.update(range(phrase.start - 1, phrase.end))
    tokens = (sentence.tokens[i] for i in range(start, end) if i not in idle)
    return [t for t in tokens if t.is_word and t.word not in _SILENT]


def _trimmed(read: list[Token]) -> list[Token]:
    while read and read[-1].word in ("of", "and", "or"):
        read.pop()
    return read


def _all(sentence: Sentence) -> list[Token]:
    return [token for token in sentence.tokens if token.is_word]


def _module(name: str, read: Sequence[Token] | None, *inputs: Tree) -> Tree:
    taken = (read or ())[-_LONGEST_TEXT:]
    text = None if read is None else " ".join(t.word for t in taken) or STAND_IN
    spans = (*(s for tree in inputs for s in tree.spans), tuple((t.start, t.end) for t in taken))
    refers = tuple(reference for tree in inputs for reference in tree.refers)
    return Tree(Node(name, tuple(tree.node for tree in inputs), text), spans, refers)

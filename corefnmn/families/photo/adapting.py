"""Rewrites the labeller's program into one that the photo modules can run, or declines it.

The labeller gives every sentence a program, with any words in its brackets and some left out. A
trained model learns to make do with that. The photo modules take their texts literally.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import cast

from corefnmn.families.photo import attributes, nouns, relations
from corefnmn.families.photo.vocabulary import PhotoVocabulary, is_number
from corefnmn.parsing.labelling import words as english
from corefnmn.parsing.labelling.words import set_of
from nmn_lang.errors import NmnError
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_NEGATIONS = set_of("no not none never nobody nothing neither without")
_QUANTIFIERS = set_of("more fewer less least most only all both every each exactly kinds types")
_UNASKABLE = set_of("why who whose when where")
_PLACINGS = set_of("sitting standing lying laying parked located placed resting")
_NO_THINGS = english.PICTURE | english.AMBIENT | english.SIDES | english.ATTRIBUTES | english.ASKING
_NO_THINGS |= {"else", "many"}
# Words that a program need not keep
_IDLE = english.AUXILIARIES | english.DETERMINERS | english.FILLERS | english.SEEING | _NEGATIONS
_IDLE |= english.SEEMING | english.ASKING | english.OTHER | english.BESIDES | english.PICTURE
_IDLE |= {*english.PRONOUNS, *set_of("many of or and in among than number total have has contain")}
_IDLE |= set_of("anywhere around count")
_IDLE -= set_of("background foreground distance")  # boxes have no depth
_HOLDING = set_of("contain contains show shows have has include includes")
_POINTERS = {*english.PRONOUNS, "this", "that"}
_ELLIPSES = {"how many": "them", "what color": "it", "what colour": "it", "what kind": "it"}
_WORN = {*nouns.covered("clothing"), *nouns.covered("glasses")}


class UnanswerableError(Exception):
    """No program of the photo modules means this sentence. The message says why."""


def _node(module: str, *inputs: Node, text: str | None = None) -> Node:
    return Node(module, inputs, text)


def _inputs(node: Node) -> tuple[Node, ...]:
    return cast(tuple[Node, ...], node.inputs)


def _any_of(nodes: Sequence[Node]) -> Node:
    return reduce(partial(_node, "Or"), nodes)


def caption(label: Node, words: Sequence[str]) -> Node:
    """A caption's program: it attends to the first thing named, and puts all in the pool.

    For things a, b and c it is `a | a & (b | c)`, which equals a.
    """
    denied = {nouns.phrase(b) for a, b in pairwise(words) if a in _NEGATIONS}
    texts = (node.text or "" for node in Program([label]).nodes() if node.module == "Find")
    plain = (" ".join(w for w in text.split() if not is_number(w)) for text in texts)
    things = dict.fromkeys(nouns.phrase(text) for text in plain if text and _is_thing(text))
    finds = [_node("Find", text=thing) for thing in things if thing not in denied]
    if not finds:
        raise UnanswerableError("it names no thing")
    first, *others = finds
    return _runnable(first | first & _any_of(others) if others else first)


class Adapter:
    """Rewrites one question's weak label. `found` are the nouns that the dialog has looked for."""

    def __init__(self, words: Sequence[str], found: Sequence[str], has_pool: bool) -> None:
        self._words, self._found, self._has_pool = words, [*dict.fromkeys(found)], has_pool
        self._negations = [w for w in words if w in _NEGATIONS or w.endswith("n't")]
        self.notes: list[str] = []

    def round(self, label: Node) -> Node:
        """The program to run for this label. Raises `UnanswerableError` if there is none."""
        self._require_known_kind(label)
        (subject,), left_out = _inputs(label), self._left_out(label)
        if subject.module == "Find" and "else" in self._words and self._found:
            subject = _node("Exclude", _node("Refer", text=subject.text), text=subject.text)
        if label.module == "Describe":
            program = self._described(label.text or "", subject)
        elif subject.module == "Or" and label.module == "Exist" and "or" not in self._words:
            raise UnanswerableError("it asks about two things, and a round has one answer")
        elif nouns.is_listed(nouns.phrase(rest := " ".join(left_out))):  # "of them are women"
            program = _node(label.module, self._attention(subject) & _node("Find", text=rest))
            left_out = []
        else:
            program = _node(label.module, self._attention(subject))
        if lost := [*self._negations, *left_out]:
            raise UnanswerableError(f"its program would lose '{lost[0]}'")
        return _runnable(program)

    def _require_known_kind(self, label: Node) -> None:
        opening = self._words[0].removesuffix("'s")
        is_amount = opening == "how" and label.module != "Count"
        if opening in _UNASKABLE or is_amount or (opening == "which" and label.module == "Exist"):
            asks = " ".join(self._words[: 1 + is_amount])
            raise UnanswerableError(f"no module answers such a '{asks}'")
        if opening == "what" and label.module == "Exist":
            raise UnanswerableError("its program would give only a yes or no")
        if word := next((w for w in self._words if w in _QUANTIFIERS or is_number(w)), None):
            raise UnanswerableError(f"no module checks '{word}', so ask how many there are")

    def _left_out(self, label: Node) -> list[str]:
        """The question's content words that the label's texts do not have."""
        kept = " ".join(node.text or "" for node in Program([label]).nodes())
        known = _IDLE | {*kept.replace("-", " ").split()}
        bare = (word.partition("'")[0] for word in self._words if not word.endswith("n't"))
        return [word for word in bare if word not in known]

    def _described(self, text: str, subject: Node) -> Node:
        if text in ("what wearing", "what holding", "what riding", "what carrying"):
            touched = self._related(text.split()[1], self._attention(subject))
            if text == "what wearing":
                return _node("Describe", _node("Find", text="clothing") & touched, text="clothing")
            return _node("Describe", touched, text="kind")
        if text == "what number" and "of" in self._words:
            return _node("Count", self._attention(subject))
        if text.partition(" ")[0] in english.PICTURE and text.partition(" ")[2] in _HOLDING:
            return _node("Exist", self._attention(subject))
        noun, asked = nouns.phrase(text), attributes.question(text)
        if nouns.is_listed(noun) and not (asked and asked.supposed):  # "is it a puppy"
            return _node("Exist", self._attention(subject) & _node("Find", text=noun))
        if asked is None:
            raise UnanswerableError(f"Describe cannot tell '{text}'")
        if text == "what" and subject.module == "Refer" and subject.text in self._words[1:2]:
            subject = _node("Find", text=subject.text)  # "what animal is in the picture"
        argument = text.removeprefix("what").strip().replace(" or ", ", ")
        argument = (
            asked.attribute.name if asked == attributes.question(asked.attribute.name) else argument
        )
        return _node("Describe", self._attention(subject), text=argument)

    def _attention(self, node: Node) -> Node:
        text, inputs = node.text or "", _inputs(node)
        if node.module in ("Find", "Refer"):
            return self._named(node.module, text)
        if node.module == "Exclude":
            return self._others(text, inputs[0])
        if node.module == "Relocate":
            return self._relocated(text, self._attention(inputs[0]))
        return _node(node.module, *map(self._attention, inputs))

    def _named(self, module: str, text: str) -> Node:
        if module == "Refer" and (text in _POINTERS or text in _ELLIPSES):
            return _node("Refer", text=_ELLIPSES.get(text, text))
        points = text in _ELLIPSES or not english.PRONOUNS.keys().isdisjoint(self._words)
        if points and not self._has_pool and not nouns.is_listed(nouns.phrase(text)):
            raise UnanswerableError("it refers back, but no round has come before it")
        if not _is_thing(text):
            raise UnanswerableError(f"'{text}' is no thing that could be found")
        head = nouns.phrase(text).rpartition(" ")[2]
        is_mentioned = self._mentioned(text) or any(
            noun.endswith(f" {head}") for noun in self._found
        )
        return _node(module if is_mentioned else "Find", text=text)

    def _mentioned(self, text: str) -> list[str]:
        """The things of this kind that have been looked for."""
        kind = nouns.phrase(text)
        return [n for n in self._found if kind == nouns.ANYTHING or n in nouns.covered(kind)]

    def _others(self, text: str, known: Node) -> Node:
        """The program for "other animals": those that the dialog has not yet mentioned."""
        if known.text != text:
            return _node("Exclude", self._attention(known), text=text)
        mentioned = self._mentioned(text)
        # The kind itself is used only if it is all there is, as when the question is asked again.
        sorts = [noun for noun in mentioned if noun != nouns.phrase(text)] or mentioned
        # "The animal" would be only the latest of them.
        kinds = {a for a in sorts for b in sorts if a != b and b in nouns.covered(a)}
        refers = [_node("Find" if noun in kinds else "Refer", text=noun) for noun in sorts]
        return _node("Exclude", _any_of(refers or [known]), text=text)

    def _relocated(self, text: str, anchor: Node) -> Node:
        link_words = [word for word in text.split() if word not in ("who", "which", "that")]
        if link_words in (["not"], ["without"]) and link_words[0] in self._negations:
            self._negations.remove(link_words[0])
            return ~anchor if link_words == ["not"] else ~self._related("with", anchor)
        if self._is_owned(link_words) and _is_thing(text):  # "his shirt"
            return _node("Find", text=text) & self._related("with", anchor)
        if len(link_words) > 1 and link_words[0] in _PLACINGS:
            self.notes.append(f"'{link_words.pop(0)}' is not checked")
        if link_words == ["in"] and nouns.phrase(anchor.text or "").rpartition(" ")[2] in _WORN:
            return self._related("with", anchor)  # "a man in a blue shirt"
        if not relations.relation(link := " ".join(link_words)):
            raise UnanswerableError(f"no module relates things by '{text}'")
        return self._related(link, anchor)

    def _is_owned(self, link_words: list[str]) -> bool:
        owners = (before for before, word in pairwise(self._words) if [word] == link_words[:1])
        return any(word in english.POSSESSIVES or word.endswith("'s") for word in owners)

    def _related(self, link: str, anchor: Node) -> Node:
        relation = relations.relation(link)
        if relation == "with" and link.endswith("ing"):
            self.notes.append(f"'{link}' is taken to mean that the boxes overlap")
        return _node("Relocate", anchor, text=relation)


def _runnable(program: Node) -> Node:
    try:
        for node in Program([program]).nodes():
            PhotoVocabulary().read(node.module, node.argument)
    except NmnError as error:
        raise UnanswerableError(error.diagnostics[0].message) from None
    return program


def _is_thing(text: str) -> bool:
    noun = nouns.phrase(text)
    return nouns.is_listed(noun.rpartition(" ")[2]) or _NO_THINGS.isdisjoint(noun.split()[-1:])

"""A weak label made into a program that means what was asked, or else a reason why there is none.

The labeller gives every sentence a program, with any words in its brackets. A trained model learns
to make do with those. The photo modules take their texts literally.
"""

from collections.abc import Sequence
from functools import reduce
from typing import cast

from corefnmn.labelling import words as english
from corefnmn.photo import attributes, nouns, relations
from corefnmn.photo.vocabulary import PhotoVocabulary
from nmn_lang.errors import NmnError
from nmn_lang.program import Program
from nmn_lang.tree import Node

_NEGATIONS = {"no", "not", "none", "never", "nobody", "nothing", "neither", "without"}
_UNASKABLE = {"why", "who", "whose", "when", "where"}
_NO_THINGS = english.PICTURE | english.AMBIENT | english.SIDES | english.ATTRIBUTES | english.ASKING
_NO_THINGS |= {"else", "many", "how"}
_POINTERS = {*english.PRONOUNS, "this", "that"}
_ELLIPSES = {"how many": "them"} | dict.fromkeys(("what color", "what colour", "what kind"), "it")
_PLACINGS = {"sitting", "standing", "lying", "laying", "parked", "located", "placed", "resting"}


class UnanswerableError(Exception):
    pass


def _node(module: str, *inputs: Node, text: str | None = None) -> Node:
    return Node(module, inputs, text)


def _inputs(node: Node) -> tuple[Node, ...]:
    return cast(tuple[Node, ...], node.inputs)


class Fitting:
    """For one sentence. `found` are the nouns that the dialog has looked for."""

    def __init__(self, words: Sequence[str], found: Sequence[str], has_pool: bool) -> None:
        self._words, self._found, self._has_pool = words, found, has_pool
        self._negations = [w for w in words if w in _NEGATIONS or w.endswith("n't")]
        self.notes: list[str] = []

    def round(self, label: Node) -> Node:
        program = self._round(label)
        if self._negations:
            raise UnanswerableError(f"its program would lose '{self._negations[0]}'")
        return self._runnable(program)

    def caption(self, label: Node) -> Node:
        """The first thing, if it is near each of the others. All of them enter the pool."""
        texts = [node.text or "" for node in Program([label]).nodes() if node.module == "Find"]
        finds = [_node("Find", text=nouns.phrase(text)) for text in texts if _is_thing(text)]
        if not finds:
            raise UnanswerableError("it names no thing")
        near = (_node("Relocate", other, text="near") for other in finds[1:])
        return self._runnable(reduce(lambda a, b: _node("And", a, b), near, finds[0]))

    def _round(self, label: Node) -> Node:
        opening, (subject,) = self._words[0].removesuffix("'s"), _inputs(label)
        is_amount = opening == "how" and label.module != "Count"
        is_open = opening in english.ASKING and label.module == "Exist"
        if opening in _UNASKABLE or is_amount or is_open:
            asks = " ".join(self._words[: 1 + is_amount])
            raise UnanswerableError(f"no module answers such a '{asks}'")
        if label.module == "Describe":
            return self._described(label.text or "", subject)
        if label.module == "Exist" and subject.module == "Or" and "or" not in self._words:
            raise UnanswerableError("it asks about two things, and a round has one answer")
        return _node(label.module, self._attention(subject))

    def _described(self, text: str, subject: Node) -> Node:
        if text in ("what wearing", "what holding", "what riding", "what carrying"):
            touched = self._related(text.split()[1], self._attention(subject))
            kind = {"what wearing": "clothing"}.get(text)
            touched = _node("And", _node("Find", text=kind), touched) if kind else touched
            return _node("Describe", touched, text=kind or "kind")
        noun, asked = nouns.phrase(text), attributes.question(text)
        if nouns.is_listed(noun) and not (asked and asked.supposed):  # "is it a puppy"
            return _node("Exist", _node("And", self._attention(subject), _node("Find", text=noun)))
        if asked is None:
            raise UnanswerableError(f"Describe cannot tell '{text}'")
        if text == "what" and subject.module == "Refer" and subject.text in self._words[1:2]:
            subject = _node("Find", text=subject.text)  # "what animal is in the picture"
        said = text.removeprefix("what").strip().replace(" or ", ", ")
        is_whole = asked == attributes.question(asked.attribute.name)
        return _node(
            "Describe", self._attention(subject), text=asked.attribute.name if is_whole else said
        )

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
        if module == "Refer" and text in _POINTERS:
            return _node("Refer", text=text)
        is_bare = text in _ELLIPSES
        points = is_bare or not english.PRONOUNS.keys().isdisjoint(self._words)
        if points and not self._has_pool and not nouns.is_listed(nouns.phrase(text)):
            raise UnanswerableError("it refers back, but no round has come before it")
        if is_bare and module == "Refer":
            return _node("Refer", text=_ELLIPSES[text])
        if not _is_thing(text):
            raise UnanswerableError("it is about no thing that could be found")
        return _node(module, text=text)

    def _others(self, text: str, known: Node) -> Node:
        """ "Other animals" leaves out each animal that has been looked for."""
        if known.text != text:
            return _node("Exclude", self._attention(known), text=text)
        sorts = nouns.covered(nouns.phrase(text))
        spoken = [noun for noun in dict.fromkeys(self._found) if noun in sorts]
        spoken = [n for n in spoken if n != sorts[0]] or spoken  # asked again, it is the same
        refers = [_node("Refer", text=noun) for noun in spoken] or [self._attention(known)]
        return _node("Exclude", reduce(lambda a, b: _node("Or", a, b), refers), text=text)

    def _relocated(self, text: str, anchor: Node) -> Node:
        said = [word for word in text.split() if word not in ("who", "which", "that")]
        if said in (["not"], ["without"]) and said[0] in self._negations:
            self._negations.remove(said[0])
            return _node("Not", anchor if said == ["not"] else self._related("with", anchor))
        if len(said) > 1 and said[0] in _PLACINGS:
            self.notes.append(f"'{said.pop(0)}' is not checked")
        if relations.relation(link := " ".join(said)):
            return self._related(link, anchor)
        if self._is_owned(said):  # "his shirt"
            return _node("And", _node("Find", text=link), self._related("with", anchor))
        raise UnanswerableError(f"Relocate cannot tell '{text}'")

    def _is_owned(self, said: list[str]) -> bool:
        pairs = zip(self._words, self._words[1:], strict=False)
        owners = (before for before, word in pairs if [word] == said[:1])
        return any(word in english.POSSESSIVES or word.endswith("'s") for word in owners)

    def _related(self, link: str, anchor: Node) -> Node:
        relation = relations.relation(link)
        if relation == "with" and link.endswith("ing"):
            self.notes.append(f"'{link}' is taken to mean that the boxes overlap")
        return _node("Relocate", anchor, text=relation)

    def _runnable(self, program: Node) -> Node:
        try:
            for node in Program([program]).nodes():
                PhotoVocabulary().read(node.module, node.argument)
        except NmnError as error:
            raise UnanswerableError(error.diagnostics[0].message) from None
        return program


def _is_thing(text: str) -> bool:
    noun = nouns.phrase(text)
    return nouns.is_listed(noun.rpartition(" ")[2]) or _NO_THINGS.isdisjoint(noun.split()[-1:])

"""GQA's programs, fitted to the photo model's modules and to the words of their questions.

Logic, comparisons, and what boxes can tell stay modules. The other relations are left to the text
of a Describe, since the VQA network reads them better in one question than region by region.
"""

import re
from collections.abc import Iterator

from corefnmn.families.photo import nouns
from corefnmn.families.photo.programs import extreme_of
from corefnmn.parsing.labelling.words import singular
from corefnmn.text.lexicon import split
from nmn_lang import Describe, Filter, Find, Most, Node, Program, Refer, Relocate, Scene

_SIDE = re.compile(r"\b(?:to|on) the (?:left|right)(?: side)? of\b(?! the (?:photo|picture|image))")
_PLACES = ("left", "right", "top", "bottom", "middle", "center")
_WORN = ("wearing", "holding", "riding", "carrying", "using", "with")
_EXISTENTIAL = re.compile(r"(?:is|are) there|do you see")


class _Question:
    """Finds the texts of a translated program among its question's words."""

    def __init__(self, question: str, program: Node) -> None:
        self.words = split(question)
        self.text = " ".join(self.words)
        self._nodes = list(Program([program]).nodes())
        self._adjectives = {
            word for n in self._nodes if n.module == "Filter" for word in split(n.text or "")
        }

    def noun(self, text: str) -> str | None:
        """The question's own words for a Find's text."""
        wanted = [singular(word) for word in split(text)]
        for start in range(len(self.words)):
            found = self.words[start : start + len(wanted)]
            if [singular(word.removesuffix("'s")) for word in found] == wanted:
                return " ".join(found)
        return "who" if text == "person" and "who" in self.words else None

    def with_adjectives(self, noun: str) -> str:
        before = self.text[: self.place(noun)].split()
        while before and before[-1] in self._adjectives:
            noun = f"{before.pop()} {noun}"
        return noun

    def place(self, text: str) -> int:
        return f" {self.text} ".find(f" {text} ")

    def places(self, part: Node) -> list[int]:
        """Where the texts of a part of the program stand, to put parts in the question's order."""
        return [self.place(node.text) for node in Program([part]).nodes() if node.text]

    def nouns(self) -> list[str]:
        """Those that its Finds name, in the question's order."""
        found = (self.noun(node.text or "") for node in self._nodes if node.module == "Find")
        return sorted({noun for noun in found if noun}, key=self.place)

    def has(self, module: str) -> list[str]:
        return [node.text or "" for node in self._nodes if node.module == module]


def label(question: str, program: Node) -> Node | None:
    """`program` is the question's, as `datasets.gqa.programs.translate` gives it.

    There is no label if the question calls one of the program's things by another name.
    """
    asked = _Question(question, program)
    if any(asked.noun(text) is None or nouns.pronoun(text) for text in asked.has("Find")):
        return None
    typed = None if program.module == "Describe" else _truth(program, asked, is_whole=True)
    return Describe(asked.text, _subject(program, asked)) if typed is None else typed


def with_pronoun(question: str, program: Node) -> tuple[str, str, Node] | None:
    """For a labelled question about one thing: that thing, and both with a pronoun in its place."""
    finds = {node.text or "" for node in Program([program]).nodes() if node.module == "Find"}
    text = " ".join(split(question))
    if len(finds) != 1 or _EXISTENTIAL.match(text) or " that " in text:
        return None
    (thing,) = finds
    pronoun = "they" if nouns.is_plural(thing) else "it"
    if nouns.phrase(thing.split()[-1]) in (
        people := {"man": "he", "boy": "he", "woman": "she", "girl": "she"}
    ):
        pronoun = people[nouns.phrase(thing.split()[-1])]
    name = re.compile(
        rf"\b(is|are|does|do) (?:the|this|that|these|those) {re.escape(thing)}\b(?!')"
    )
    if not name.search(text):
        return None

    def changed(node: Node) -> Node:
        if node.module == "Find":
            return Refer(pronoun)
        own = node.text and name.sub(rf"\1 {pronoun}", node.text)
        return Node(node.module, tuple(map(changed, _inputs(node))), own)

    return thing, name.sub(rf"\1 {pronoun}", text), changed(program)


def _inputs(node: Node) -> Iterator[Node]:
    return (part for part in node.inputs if isinstance(part, Node))


def _truth(node: Node, asked: _Question, *, is_whole: bool = False) -> Node | None:
    """A yes-or-no program in typed modules, or None if a Describe is to answer it."""
    if node.module == "Describe":
        return _over(node, _plain(next(_inputs(node)), asked), asked)
    if node.module == "Exist":
        return _over(node, _sought(next(_inputs(node)), asked, is_whole), asked)
    typed = [_truth(part, asked) for part in _inputs(node)]
    known = sorted((part for part in typed if part is not None), key=asked.places)
    return Node(node.module, tuple(known)) if len(known) == len(typed) else None


def _over(node: Node, given: Node | None, asked: _Question) -> Node | None:
    """The node with another input, if there is one and the question has the node's text."""
    if given is None or (node.text and asked.place(node.text) < 0):
        return None
    return Node(node.module, (given,), node.text)


def _sought(things: Node, asked: _Question, is_whole: bool) -> Node | None:
    """The input of an Exist. `is_whole` says that the Exist ends the round."""
    if asked.has("Relocate") and is_whole:
        beside = None if things.module == "Filter" else _beside(asked)
        return _with_clause(asked) if beside is None else beside
    if _EXISTENTIAL.match(asked.text):
        return _filtered(things, asked)
    if is_whole or things.module != "Filter":
        return None
    return _over(things, _plain(next(_inputs(things)), asked), asked)


def _plain(node: Node, asked: _Question) -> Node | None:
    """One Find for the thing that an attention is of, with the adjectives before its noun."""
    while node.module in ("Filter", "And"):
        node = next(_inputs(node))
    noun = asked.noun(node.text or "") if node.module == "Find" else None
    return Find(asked.with_adjectives(noun)) if noun else None


def _filtered(node: Node, asked: _Question) -> Node | None:
    """Find, Filter and their negations as they are, if the question has their words."""
    if node.module == "Find":
        noun = asked.noun(node.text or "")
        return Find(noun) if noun else None
    parts = [part for part in (_filtered(p, asked) for p in _inputs(node)) if part is not None]
    if node.module in ("And", "Not") and len(parts) == len(node.inputs):
        return Node(node.module, tuple(parts))
    return _over(node, parts[0], asked) if node.module == "Filter" and parts else None


def _beside(asked: _Question) -> Node | None:
    """What is to the left or the right of another thing, as the question words it."""
    side = _SIDE.search(asked.text)
    if side is None or " or " in asked.text:
        return None
    before = [noun for noun in asked.nouns() if asked.place(noun) < side.start()]
    after = [noun for noun in asked.nouns() if asked.place(noun) > side.start()]
    if not after or len(before) > 1:
        return None
    there = Relocate(side[0], Find(asked.with_adjectives(after[0])))
    return Find(asked.with_adjectives(before[0])) & there if before else there


def _with_clause(asked: _Question) -> Node | None:
    """ "Are there cups on the table" is the cups that are "on the table"."""
    if not _EXISTENTIAL.match(asked.text) or not (found := asked.nouns()):
        return None
    clause = asked.text[asked.place(found[0]) + len(found[0]) :].strip()
    return Filter(clause, Find(asked.with_adjectives(found[0]))) if clause else None


def _subject(program: Node, asked: _Question) -> Node:
    """The attention that steers a Describe of the whole question."""
    found, beside = asked.nouns(), _beside(asked)
    if not found:
        return Scene()
    if beside is not None:
        return beside
    thing = Find(asked.with_adjectives(found[0]))
    if found[0] == "who" and found[1:]:
        other = Find(asked.with_adjectives(found[1]))
        is_worn = any(relation in _WORN for relation in asked.has("Relocate"))
        return thing & Relocate("with", other) if is_worn else thing
    sides = [text for text in asked.has("Filter") if text in _PLACES and extreme_of(text)]
    is_placed = program.module == "Describe" and sides and asked.place(sides[0]) >= 0
    return Most(sides[0], thing) if is_placed else thing

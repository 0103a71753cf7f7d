"""Builds a program from modules, keeping the place of each word and each Refer's antecedent."""

from collections.abc import Sequence
from typing import NamedTuple

from corefnmn.parsing.labelling.labels import Characters, Label, Reference
from corefnmn.parsing.labelling.tagging import Token
from nmn_lang import Node

Antecedent = tuple[int, str]  # a round, and a noun phrase in it
STAND_IN = "image"  # the text of a module when there is no word to take
_LONGEST_TEXT = 8  # words


class Tree(NamedTuple):
    """A part of a program, with the fields of its `Label` so far."""

    node: Node
    spans: tuple[tuple[Characters, ...], ...]
    refers: tuple[Reference, ...]

    def label(self) -> Label:
        return Label(self.node, self.refers, self.spans)


def module(name: str, text_tokens: Sequence[Token] | None, *inputs: Tree) -> Tree:
    """Apply the module `name` to `inputs`. `text_tokens` is None for a module without text."""
    taken = (text_tokens or ())[-_LONGEST_TEXT:]
    text = None if text_tokens is None else " ".join(t.word for t in taken) or STAND_IN
    spans = (*(s for tree in inputs for s in tree.spans), tuple((t.start, t.end) for t in taken))
    refers = tuple(reference for tree in inputs for reference in tree.refers)
    return Tree(Node(name, tuple(tree.node for tree in inputs), text), spans, refers)


def find_or_refer(text_tokens: Sequence[Token], antecedent: Antecedent | None) -> Tree:
    """A Refer if the words have an antecedent, and otherwise a Find."""
    if antecedent is None:
        return module("Find", text_tokens)
    tree = module("Refer", text_tokens)
    return tree._replace(refers=(Reference(tree.node.text or STAND_IN, *antecedent),))


def related(tree: Tree, link: Sequence[Token], other: Tree) -> Tree:
    """`tree & Relocate[link](other)`, or `tree & other` if there are no linking words."""
    return module("And", None, tree, module("Relocate", link, other) if link else other)

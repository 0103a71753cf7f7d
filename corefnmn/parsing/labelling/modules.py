"""A tree of modules as it is built, with the place of each word and what each Refer means."""

from collections.abc import Sequence
from typing import NamedTuple

from corefnmn.parsing.labelling.labels import Characters, Label, Reference
from corefnmn.parsing.labelling.tagging import Token
from nmn_lang import Node

Antecedent = tuple[int, str]  # a round, and a noun phrase in it
STAND_IN = "image"  # the text of a module when there is no word to take
_LONGEST_TEXT = 8  # words


class Tree(NamedTuple):
    node: Node
    spans: tuple[tuple[Characters, ...], ...]
    refers: tuple[Reference, ...]

    def label(self) -> Label:
        return Label(self.node, self.refers, self.spans)


def module(name: str, read: Sequence[Token] | None, *inputs: Tree) -> Tree:
    """`read` is None for a module without text."""
    taken = (read or ())[-_LONGEST_TEXT:]
    text = None if read is None else " ".join(t.word for t in taken) or STAND_IN
    spans = (*(s for tree in inputs for s in tree.spans), tuple((t.start, t.end) for t in taken))
    refers = tuple(reference for tree in inputs for reference in tree.refers)
    return Tree(Node(name, tuple(tree.node for tree in inputs), text), spans, refers)


def named(read: Sequence[Token], antecedent: Antecedent | None) -> Tree:
    """A Find, or a Refer if the words point back."""
    if antecedent is None:
        return module("Find", read)
    tree = module("Refer", read)
    return tree._replace(refers=(Reference(tree.node.text or STAND_IN, *antecedent),))


def related(tree: Tree, link: Sequence[Token], other: Tree) -> Tree:
    return module("And", None, tree, module("Relocate", link, other) if link else other)

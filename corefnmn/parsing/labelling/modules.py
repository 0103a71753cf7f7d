"""Builds a program from modules, keeping the place of each word and each Refer's antecedent."""

from collections.abc import Sequence
from dataclasses import replace

from corefnmn.parsing.labelling.labels import Label, Reference
from corefnmn.parsing.labelling.tagging import Token
from nmn_lang import Node

Antecedent = tuple[int, str]  # a round, and a noun phrase in it
STAND_IN = "image"  # the text of a module when there is no word to take
_LONGEST_TEXT = 8  # words


def module(name: str, text_tokens: Sequence[Token] | None, *inputs: Label) -> Label:
    """Apply the module `name` to `inputs`. `text_tokens` is None for a module without text."""
    taken = (text_tokens or ())[-_LONGEST_TEXT:]
    text = None if text_tokens is None else " ".join(t.word for t in taken) or STAND_IN
    spans = (*(s for tree in inputs for s in tree.spans), tuple((t.start, t.end) for t in taken))
    refers = tuple(reference for tree in inputs for reference in tree.refers)
    return Label(Node(name, tuple(tree.program for tree in inputs), text), refers, spans)


def find_or_refer(text_tokens: Sequence[Token], antecedent: Antecedent | None) -> Label:
    """A Refer if the words have an antecedent, and otherwise a Find."""
    if antecedent is None:
        return module("Find", text_tokens)
    tree = module("Refer", text_tokens)
    return replace(tree, refers=(Reference(tree.program.text or STAND_IN, *antecedent),))


def related(tree: Label, link: Sequence[Token], other: Label) -> Label:
    """`tree & Relocate[link](other)`, or `tree & other` if there are no linking words."""
    return module("And", None, tree, module("Relocate", link, other) if link else other)

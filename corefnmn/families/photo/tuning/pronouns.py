"""Refer's loss. The data names no antecedent, so each likely one is tried in the pronoun's place.

The round is run again with a Find of that thing, and Refer learns to prefer those things that give
the true answer, or the true map: the loss is -log Σ P(thing) P(truth | thing).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from corefnmn.datasets.jsonl.records import Round
from corefnmn.datasets.jsonl.true_maps import TrueMaps
from corefnmn.families.photo import nouns, programs
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.tuning.marking import LEAST, Mark, marks
from corefnmn.inference.encoded_images import EncodedImage
from nmn_lang import Node, Program
from nmn_lang.syntax.tree import rewritten

_MOST_TRIED = 4  # things, for one pronoun


class _Choice(NamedTuple):
    """One pronoun's likeliest things."""

    logits: Tensor  # [things]
    rounds: list[Round]  # its round, about each


def losses(
    reader: Reader, image: EncodedImage, marked: Sequence[Mark], truth: TrueMaps
) -> Iterator[Tensor]:
    """A loss for each of these rounds that has one pronoun, and several things for it."""
    choices = list(filter(None, (_choice(reader, mark) for mark in marked)))
    tried = [(round_,) for choice in choices for round_ in choice.rounds]
    with torch.no_grad():
        likelihoods = iter([_log_likelihood(mark) for mark in marks(image, tried, truth)])
    for logits, rounds in choices:
        given_each = logits.new_tensor([next(likelihoods) for _ in rounds])
        yield -(logits.log_softmax(0) + given_each - given_each.max()).logsumexp(0)


def _log_likelihood(mark: Mark) -> float:
    is_missed = mark.given.answer and not mark.is_candidate
    return (math.log(LEAST) if is_missed else -float(mark.answer_loss)) - float(mark.map_loss)


def _choice(reader: Reader, mark: Mark) -> _Choice | None:
    refers = [node for node in Program([mark.program]).nodes() if node.signature.reads_pool]
    pronoun = refers[0].argument if len(set(refers)) == 1 else None
    if not pronoun or not nouns.pronoun(pronoun) or not (mark.given.answer or mark.given.maps):
        return None
    mentions = mark.discourse.mentions(mark.number)
    by_noun: dict[str, list[int]] = {}  # as in `Reader.resolve`, a noun's mentions are one thing
    for place, mention in enumerate(mentions):
        if mention.phrase.noun and programs.can_find(mention.phrase.noun):
            by_noun.setdefault(mention.phrase.head, []).append(place)
    if len(by_noun) < 2:
        return None
    question, things = mark.discourse.question(mark.number), list(by_noun.values())
    scores = reader.nets.refer(reader.refer_inputs(mentions, mark.number, pronoun, question))
    logits = torch.stack([scores[places].logsumexp(0) for places in things])
    logits, best = logits.topk(min(_MOST_TRIED, len(things)))
    names = (mentions[things[place][-1]].phrase.noun for place in best.tolist())
    return _Choice(logits, [_about(name, mark) for name in names])


def _about(noun: str, mark: Mark) -> Round:
    """The round, with a Find of this noun for its Refer."""

    def change(_: int, node: Node) -> tuple[str, str | None]:
        return ("Find", noun) if node.signature.reads_pool else (node.module, node.text)

    maps = {rewritten(tree, change): given for tree, given in mark.given.maps.items()}
    return replace(mark.given, program=rewritten(mark.program, change), question=None, maps=maps)

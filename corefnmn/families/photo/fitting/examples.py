"""What the generator learns from: a question, and a program whose texts are runs of its words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from corefnmn.families.photo.generator import BEGINS, INSIDE, MAX_MODULES, MODULES, OUTSIDE
from corefnmn.families.photo.programs import DEFAULT_TEXTS
from corefnmn.text.lexicon import split
from nmn_lang import Node, Program

Span = tuple[int, int]  # words[start:end]
_OPENINGS = """q, question, user, human, me, a, hi, hey, hello there, ok, okay so, so, well, now,
    next, also, and, hmm, quick question, one more question, last question, please, tell me, sorry,
    please tell me, i wonder, i was wondering, just curious, thanks, great, cool, oh, btw, 1, 2"""
_CLOSINGS = "please", "thanks", "thank you", "pls", "by the way", "do you think"


@dataclass(frozen=True)
class Example:
    """A sentence with its targets. Either kind may be missing."""

    words: tuple[str, ...]
    tokens: tuple[int, ...] = ()  # its program in RPN
    spans: tuple[Span, ...] = ()  # of each token; empty for one without a text
    tags: tuple[int, ...] = ()  # of each word


def span_of(text: str, words: Sequence[str]) -> Span | None:
    """Where a text first stands among the words. "man" stands in "the man's hat"."""
    own = split(text)
    forms = own, (*own[:-1], f"{''.join(own[-1:])}'s"), (*own[:-1], f"{''.join(own[-1:])} 's")
    starts = (i for i in range(len(words)) if own and tuple(words[i : i + len(own)]) in forms)
    return next(((start, start + len(own)) for start in starts), None)


def with_program(question: str, program: Node) -> Example | None:
    """None if the generator could not write this program, since a text is not in the question."""
    words, nodes = split(question), list(Program([program]).nodes())
    spans = []
    for node in nodes:
        span = span_of(node.text or "", words)
        if span is None and node.text not in (None, *DEFAULT_TEXTS.get(node.module, ())):
            return None
        spans.append(span or (0, 0))
    if not words or len(nodes) > MAX_MODULES:
        return None
    return Example(words, tuple(MODULES.index(node.signature) for node in nodes), tuple(spans))


def with_things(example: Example, things: Sequence[str]) -> Example:
    """With the tags of these phrases, which name things."""
    tags = [OUTSIDE] * len(example.words)
    for start, end in filter(None, (span_of(thing, example.words) for thing in things)):
        tags[start:end] = [BEGINS, *[INSIDE] * (end - start - 1)]
    return replace(example, tags=tuple(tags))


def with_chatter(example: Example, rng: Random) -> Example:
    """With words before or after it that no module should read, such as "quick question"."""
    before = split(rng.choice(_OPENINGS.split(","))) if rng.random() < 0.85 else ()
    after = () if before else split(rng.choice(_CLOSINGS))
    shift = len(before)
    return Example(
        words=(*before, *example.words, *after),
        tokens=example.tokens,
        spans=tuple((start + shift, end + shift) for start, end in example.spans),
    )

"""Trains the generator on labelled sentences, over the frozen text encoder."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from corefnmn.backbones.text_encoder import TextEncoder
from corefnmn.families.photo.fitting.examples import Example
from corefnmn.families.photo.fitting.optimizing import minimize
from corefnmn.families.photo.generator import END, SpanGenerator
from corefnmn.io.progress import progress

_BATCH, IGNORED = 64, -100


class Sentences(NamedTuple):
    """A batch of examples, encoded, with their targets."""

    words: Tensor  # [q, L, word size], in half precision: all batches are held in memory
    lengths: Tensor  # [q]
    tokens: Tensor  # [q, S] with one END
    spans: Tensor  # [q, S, L] bool
    tags: Tensor  # [q, L]


def train_generator(
    generator: SpanGenerator, encoder: TextEncoder, examples: Sequence[Example], epochs: int
) -> None:
    """Each sentence is encoded once, in a batch with others of its length."""
    ordered = list(examples)
    Random(0).shuffle(ordered)
    ordered.sort(key=lambda example: (len(example.words), bool(example.tokens)))
    batches = []
    with progress("encoding questions", len(ordered)) as advance, torch.no_grad():
        for start in range(0, len(ordered), _BATCH):
            batches.append(collate(ordered[start : start + _BATCH], encoder))
            advance(len(batches[-1].lengths))
    minimize(
        "generator",
        generator,
        batches,
        lambda batch: sentence_loss(generator, batch),
        epochs=epochs,
    )


def collate(examples: Sequence[Example], encoder: TextEncoder) -> Sentences:
    words = encoder.embed_words([example.words for example in examples]).half()
    steps, places = (
        max(len(example.tokens) for example in examples) + 1,
        torch.arange(words.shape[1]),
    )
    tokens, spans, tags = [], [], []
    for example in examples:
        program = torch.tensor([*example.tokens, END] if example.tokens else [], dtype=torch.long)
        tokens.append(pad(program, (0, steps - len(program)), value=IGNORED))
        start, end = torch.tensor([*example.spans, *[(0, 0)] * (steps - len(example.spans))]).T
        spans.append((start[:, None] <= places) & (places < end[:, None]))
        own = torch.tensor(example.tags, dtype=torch.long)
        tags.append(pad(own, (0, len(places) - len(own)), value=IGNORED))
    lengths = torch.tensor([len(example.words) for example in examples])
    targets = (torch.stack(column).to(words.device) for column in (tokens, spans, tags))
    return Sentences(words, lengths, *targets)


def sentence_loss(generator: SpanGenerator, batch: Sentences) -> Tensor:
    """The sum of the tags', the tokens' and the word attention's losses, for a sentence."""
    encoded, is_token = generator.encode(batch.words.float(), batch.lengths), batch.tokens >= 0
    total = cross_entropy(generator.tags(encoded).mT, batch.tags, reduction="sum")
    if is_token.any():
        tokens, words = generator(encoded, batch.tokens.where(is_token, END), batch.spans)
        total = total + cross_entropy(tokens.mT, batch.tokens, reduction="sum")
        counted = is_token[..., None] & encoded.is_word[:, None]
        total = total + binary_cross_entropy_with_logits(
            words[counted], batch.spans[counted].float(), reduction="sum"
        )
    return total / len(batch.lengths)

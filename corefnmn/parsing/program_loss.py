"""The program generator's losses under teacher forcing."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from corefnmn.parsing.generator import Encoded, ProgramGenerator
from corefnmn.parsing.program_targets import ProgramTargets


class TeacherForced(NamedTuple):
    """The generator's outputs when it is led along its targets' tokens."""

    targets: ProgramTargets
    encoded: Encoded
    logits: Tensor  # [q, S, M + 1]
    log_attention: Tensor  # [q, S, L]

    @classmethod
    def run(cls, generator: ProgramGenerator, targets: ProgramTargets) -> Self:
        encoded, tokens = generator.encode(targets.prompts), targets.tokens
        logits, log_attention = generator(encoded, tokens.masked_fill(tokens < 0, generator.end))
        return cls(targets, encoded, logits, log_attention)


@dataclass(frozen=True)
class ProgramLoss:
    """Three weighted sums over a batch of targets, in the order of `NAMES`.

    `program` is the tokens' cross-entropy, `words` draws each token's attention to a word that
    gives its text, and `readable` trains the head that declines a question.
    """

    NAMES = ("program", "words", "readable")

    generator: ProgramGenerator

    def __call__(self, outputs: TeacherForced) -> Tensor:
        generator, encoded = self.generator, outputs.encoded
        _, tokens, texts, weight = outputs.targets
        program = cross_entropy(outputs.logits.transpose(1, 2), tokens, reduction="none").sum(1)
        has_program = (tokens[:, 0] >= 0).to(encoded.readable.dtype)
        readable = binary_cross_entropy_with_logits(encoded.readable, has_program, reduction="none")

        where = tokens.clamp(min=0)[..., None], encoded.words[:, None]
        fits = generator.senses[where] == texts[..., None]  # [q, S, L]
        ranks = generator.ranks[where].masked_fill(~fits, torch.iinfo(torch.long).max)
        fits = fits & (ranks == ranks.amin(2, keepdim=True))  # "it" before "the digit"
        found = fits.any(2, keepdim=True)  # without such a word, all count, and the loss is 0
        words = -outputs.log_attention.masked_fill(found & ~fits, -torch.inf).logsumexp(2).sum(1)
        return (torch.stack([program, words, readable]) * weight).sum(1)

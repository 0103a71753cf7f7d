"""The paper's four losses, and one that draws word attention to the labelled spans.

The last is not in the paper. It makes written and predicted texts agree.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from corefnmn.backbones.precision import gains_by_bf16
from corefnmn.core.config import TrainingConfig
from corefnmn.core.devices import CPU
from corefnmn.core.sentences import Sentences
from corefnmn.families.visdial import compiled_batch
from corefnmn.families.visdial.batches import Answers, Batch, Gold
from corefnmn.families.visdial.decoders import Generative
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.sentences import LengthBuckets
from corefnmn.parsing.generator import Encoded
from corefnmn.training.task import Objective


class VisDialObjective(Objective):
    """The training loss: answers, question and caption programs, alignment and word attention."""

    network: VisDialNetwork

    def __init__(self, network: VisDialNetwork, recipe: TrainingConfig) -> None:
        super().__init__()
        self.network = network
        self._dense = recipe.dense
        self._bf16 = recipe.bf16_on_cpu and network.device == CPU and gains_by_bf16(CPU)
        self._losses = ["answer"] if recipe.dense < 1 else []
        if recipe.dense:
            self._losses.append("dense")
        self._losses += ["program", "caption_program"]
        if recipe.alignment:
            self._losses.append("alignment")
        if recipe.word_supervision:
            self._losses.append("words")
        self.metric_names = ["loss", *(f"{name}_loss" for name in self._losses), "questions"]

    def forward(self, batch: Batch) -> Tensor:
        network = self.network
        encoded = compiled_batch.encode_text(network, batch.text)
        attention, programs, words = zip(
            *map(self._generator_losses, encoded.encodings, batch.gold), strict=True
        )
        images = network.encoder.stored(*batch.features)
        outcome = compiled_batch.run(
            network, batch.compiled, images, encoded, attention, self._bf16
        )
        own, other = outcome.alignment
        losses = {
            "program": programs[1],
            "caption_program": programs[0],
            "alignment": ((softplus(-own) + softplus(other)) / 2 * batch.aligned).sum(),
            "words": words[0] + words[1],
        }
        if batch.answers is not None:
            losses["answer"] = (1 - self._dense) * self._answer_loss(
                outcome.contexts, batch.answers
            )
        if batch.dense is not None:
            contexts = outcome.contexts.index_select(0, batch.dense.rounds)
            losses["dense"] = self._dense * self._answer_loss(contexts, batch.dense.answers)
        counted = [losses[name] for name in self._losses]
        return torch.stack(
            [torch.stack(counted).sum(), *counted, own.new_full((), len(encoded.keys))]
        )

    def _generator_losses(self, encoded: Encoded, gold: Gold) -> tuple[Tensor, Tensor, Tensor]:
        """Teacher forcing: the word attention to run on, the program loss and the word loss."""
        generator, tokens = self.network.generator, gold.tokens
        logits, log_attention = generator(encoded, tokens.masked_fill(tokens < 0, generator.end))
        program = cross_entropy(logits.transpose(1, 2), tokens, reduction="sum")
        program = program + softplus(-encoded.readable).sum()  # every line has a program
        spans = gold.words.to(logits.dtype)
        words = spans.xlogy(spans) - spans * log_attention.masked_fill(spans == 0, 0)  # KL
        is_written = gold.written[:, None, None] & spans.any(2, keepdim=True)
        attention = spans.where(is_written, log_attention.exp())
        return attention, program * gold.share, words.sum() * gold.share

    def _answer_loss(self, contexts: Tensor, answers: Answers) -> Tensor:
        """The rounds' negative log-likelihoods, weighted by their shares."""
        decoder, embedding = self.network.library.decoder, self.network.generator.embedding
        candidates, options = answers.candidates, answers.options
        if isinstance(decoder, Generative):
            assert isinstance(candidates, Sentences)
            if options is None:
                return (-decoder.likelihood(contexts, candidates, embedding) * answers.share).sum()
            scores = decoder.scores(contexts, candidates, options, embedding)
        else:
            assert isinstance(candidates, LengthBuckets)
            known = decoder.encode(candidates, embedding)
            scores = decoder.scores(contexts, known, options, embedding)
        return (cross_entropy(scores, answers.truth, reduction="none") * answers.share).sum()

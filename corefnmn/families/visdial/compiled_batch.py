"""Collates and compiles a batch of dialogs, and runs it through the network to the contexts.

A dialog's *lines* are its caption and its rounds. Captions are far longer than questions, so the
generator reads the two as separate groups.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.core.sentences import Sentences
from corefnmn.datasets.visdial.split import Lines
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.sentences import LengthBuckets, by_length, history_bags
from corefnmn.parsing.generator import Encoded
from corefnmn.parsing.prompts import Prompts, Start
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.calls import Images
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.join import link
from nmn_lang.backend.pieces import lower_apart
from nmn_lang.backend.plan import Plan
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import EntryColumn
from nmn_lang.syntax.tree import Caption, Node


class DialogText(NamedTuple):
    """A batch's captions, questions and histories, as the program generator reads them."""

    prompts: tuple[Prompts, Prompts]  # the captions, and the questions
    history: LengthBuckets  # a blank, and then each line with its answer
    rounds: Tensor  # each round's row of that


class CompiledBatch(NamedTuple):
    """A batch's programs, compiled to a plan and the indices of its text arguments.

    For the alignment loss, each caption runs again on another image, as a dialog of its own.
    """

    plan: Plan
    sources: Tensor  # [arguments] a line's token, as a row of the texts; 0 for no text
    captions: Tensor  # [2, dialogs] their last steps, on their own image and on the other
    images: Tensor  # [2, dialogs]


class EncodedText(NamedTuple):
    """The generator's encodings of a `DialogText`."""

    encodings: list[Encoded]  # of the captions, and of the questions
    keys: Tensor  # [rounds, T] h_ref
    earlier: Tensor  # [rounds, T] the bag of each one's history


class Outcome(NamedTuple):
    """The network's outputs for a batch, before the answer decoder."""

    contexts: Tensor  # [rounds, C]
    alignment: Tensor  # [2, dialogs] logits that the image is the caption's


def groups(lines: Lines) -> tuple[Index, Index]:
    """The indices of the captions, and of the rounds, among the lines."""
    return np.flatnonzero(lines.place == 0), np.flatnonzero(lines.place > 0)


def collate_text(lines: Lines) -> DialogText:
    """Build the generator's inputs for the captions and the questions, on the true history."""
    text, with_answer = lines.text, lines.with_answer
    blank = Sentences(torch.zeros(1, 1, dtype=torch.long), torch.ones(1, dtype=torch.long))
    history = Sentences(
        pad(with_answer.items, (0, 0, 1, 0)), pad(with_answer.lengths, (1, 0), value=1)
    )
    prompts = []
    for rows, start in zip(groups(lines), (Start.CAPTION, Start.LATER_ROUND), strict=True):
        place, lengths = lines.place[rows], text.lengths[rows]
        back = np.arange(place.max() + 1)
        earlier = ((rows - place)[:, None] + back) * (back > 0) * (back <= place[:, None])
        memory = Sentences(torch.from_numpy(earlier), torch.from_numpy(place + 1))
        words = Sentences(text.items[rows, : int(lengths.max())], lengths)
        prompts.append(Prompts(words, torch.full((len(rows),), int(start)), blank, memory))
    rounds = torch.from_numpy(groups(lines)[1] + 1)
    return DialogText((prompts[0], prompts[1]), by_length(history), rounds)


def compile_batch(
    lines: Lines, layouts: Sequence[Node], widths: Sequence[int], images: Index
) -> CompiledBatch:
    """Compile the lines' `layouts` into one plan.

    `widths` are the numbers of tokens in the captions' and the questions' word attention. `images`
    [2, dialogs] gives each dialog's own image, and the other one for the alignment loss.
    """
    captions, rounds = groups(lines)
    first = np.empty(len(layouts), np.int64)  # each line's first row of the texts
    first[captions] = 1 + widths[0] * np.arange(len(captions))
    first[rounds] = 1 + widths[0] * len(captions) + widths[1] * np.arange(len(rounds))
    placed = zip(layouts, lines.place.tolist(), strict=True)
    statements = [layout if place else Caption(layout) for layout, place in placed]
    pieces = lower_apart(statements, is_open=np.ones(len(layouts), bool))
    which = np.concatenate([np.arange(len(layouts)), captions])
    dialog = np.concatenate([lines.dialog, len(captions) + np.arange(len(captions))])
    batch = link(pieces.tables, which, dialog, images.ravel())
    sources = np.zeros(len(batch.arguments), np.int64)
    sources[len(sources) - len(pieces.token) :] = first[pieces.statement] + pieces.token
    number, step, is_subject = (batch.entries[:, column] for column in EntryColumn)
    last = step[(number == 0) & (is_subject == 1)].reshape(2, -1)
    return CompiledBatch(schedule(batch), *map(torch.from_numpy, (sources, last, images)))


def encode_text(network: VisDialNetwork, text: DialogText) -> EncodedText:
    """Encode the captions, the questions and their history, and make the pool's keys."""
    history, words = network.encode_history(text.history)
    encodings = [network.generator.encode(prompts, history) for prompts in text.prompts]
    keys = network.library.key(history.index_select(0, text.rounds))
    return EncodedText(encodings, keys, history_bags(words, text.prompts[1].history))


def run(
    network: VisDialNetwork,
    batch: CompiledBatch,
    images: Images,
    encoded_text: EncodedText,
    attention: Sequence[Tensor],
    bf16: bool = False,
) -> Outcome:
    """Run the modules, and join each round's output with its question.

    `attention` is the word attention α of the captions and of the questions, each [lines, tokens,
    words]. With `bf16`, the modules' matrix products are in bfloat16.
    """
    encodings, keys, earlier = encoded_text
    texts = [
        (weights @ network.generator.embedding(encoded.words)).flatten(0, 1)  # x_txt = Σ α w
        for weights, encoded in zip(attention, encodings, strict=True)
    ]
    arguments = pad(torch.cat(texts), (0, 0, 1, 0)).index_select(0, batch.sources)
    history = AnswerHistory(keys, torch.arange(len(keys), device=keys.device))
    modules = (group.signature.name for stage in batch.plan.stages for group in stage.groups)
    seen = replace(images, features=images.features.bfloat16()) if bf16 else images  # cast once
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        trace = network.executor(modules).run_plan(batch.plan, seen, arguments, history=history)
    maps = trace.maps.index_select(0, batch.captions.flatten())
    attended = (maps[:, None] @ images.features.index_select(0, batch.images.flatten()))[:, 0]
    alignment = network.library.alignment(attended, encodings[0].summary.repeat(2, 1)).view(2, -1)
    return Outcome(network.join_question(trace.contexts, encodings[1], earlier), alignment)

"""Runs the dialogs about one photo, with gradients, and marks each round against the data."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from corefnmn.datasets.ground_truth import trees
from corefnmn.datasets.jsonl.records import Round
from corefnmn.datasets.jsonl.true_maps import TrueMaps
from corefnmn.datasets.photo_dialogs import PhotoDialog, photo_round
from corefnmn.families.photo.dialogs import compiled_dialogs
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.families.photo.tuning.lessons import Dialog
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.execution import program_batch
from corefnmn.text.answers import same_answer
from nmn_lang import Node, Program
from nmn_lang.backend.table import tabulate

LEAST = 1e-5  # is added to a probability, so that a wrong label has a bounded loss


class Mark(NamedTuple):
    """How one round went."""

    given: Round
    program: Node  # that ran
    discourse: Discourse  # of its dialog
    number: int  # of the round there
    is_right: bool
    is_candidate: bool  # whether the true answer was among those that it weighed
    answer_loss: Tensor  # 0 if the data gives no answer
    map_loss: Tensor


def marks(image: EncodedImage, dialogs: Sequence[Dialog], truth: TrueMaps) -> Iterator[Mark]:
    """A mark for each round but those whose question is declined. The pool hears true answers."""
    network = image.network
    assert isinstance(network, PhotoNetwork)
    plain = [PhotoDialog(Path(), None, None, tuple(map(photo_round, d))) for d in dialogs]
    states, were_run = compiled_dialogs(
        PhotoParser(network.reader), image, plain, own_history=False
    )
    ran = [
        (state, [round_ for round_, was_run in zip(dialog, flags, strict=True) if was_run])
        for state, dialog, flags in zip(states, dialogs, were_run, strict=True)
        if any(flags)
    ]
    if not ran:
        return
    states = [state for state, _ in ran]
    trace = network.run(program_batch(states, [tabulate(state.program.dag) for state in states]))
    for row, (state, rounds) in enumerate(ran):
        dag, reader = state.program.dag, network.answer_reader(trace, row)
        maps, nodes = trace.maps[trace.scene.first_steps[row] :], trees(dag)
        contexts = trace.contexts[trace.scene.first_rounds[row] :]
        for given, turn, chances in zip(rounds, dag.turns, contexts, strict=False):
            last, answer = dag.steps[turn.step], given.answer
            words, said = reader.choose_answer(last, chances.detach().cpu().numpy())
            right = [place for place, word in enumerate(words) if same_answer(word, answer)]
            # What the candidates leave over is the probability of "none of these".
            chance = chances[right].sum() if right else 1 - chances.sum()
            losses = [_map_loss(maps[i], nodes[i], given, truth) for i in dag.steps_of(turn)]
            program = state.program.program.statements[turn.statement]
            assert isinstance(program, Node)
            yield Mark(
                given=given,
                program=program,
                discourse=reader.discourse,
                number=turn.round,
                is_right=said in right,
                is_candidate=bool(right),
                answer_loss=-_log(chance) * bool(answer),
                map_loss=torch.stack(losses).sum(),
            )


def _map_loss(a: Tensor, tree: Node, given: Round, truth: TrueMaps) -> Tensor:
    """Minus the log-likelihood of a step's true map, if it has one.

    A map that rests on a Refer has none here: a wrong referent is not the fault of its Find.
    """
    refers = any(node.signature.reads_pool for node in Program([tree]).nodes())
    is_judged = tree.signature.output == "attention" and tree.module != "Scene" and not refers
    cells = truth.of_part(given, tree) if is_judged else None
    if cells is None:
        return a.new_zeros(())
    return -_log(a.where(torch.from_numpy(cells).to(a.device), 1 - a)).sum()


def _log(chances: Tensor) -> Tensor:
    return (chances.clamp(min=0) + LEAST).log()

"""Runs dialogs with every true map in its step's place, and compares what each module gave."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.core.bound_program import BoundProgram
from corefnmn.datasets.ground_truth import Cells, GroundTruth
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.execution import trace_states
from corefnmn.inference.network import Network
from corefnmn.inference.state import DialogState
from corefnmn.nn.modes import evaluating
from corefnmn.text.answers import same_answer
from nmn_lang.backend.calls import Trace
from nmn_lang.backend.table import tabulate
from nmn_lang.compiler.lowering import Dag
from nmn_lang.signatures import Signature, is_built_in


@dataclass(frozen=True)
class Trial:
    """One call of one module."""

    module: str
    group: tuple[int, str]  # its place among the module's groups, and its name
    error: float  # from 0 to 1: the worst cell's, or the doubt in the true answer
    is_right: bool
    dialog: int  # of those that were run
    round: int
    step: int
    expected: Cells | str = field(repr=False)
    got: NDArray[np.float32] | str = field(repr=False)


def with_true_maps(image: EncodedImage, dialog: GroundTruth, maps: dict[int, Cells]) -> DialogState:
    replaced = {step: cells.astype(np.float32) for step, cells in maps.items()}
    program = BoundProgram(dialog.program, dialog.dag)
    return DialogState(image, program, maps=replaced, maps_are_true=True, told=dialog.answers)


def traced(states: Sequence[DialogState], dialogs: Sequence[GroundTruth]) -> Trace:
    """Run these dialogs, with the true answers in the pool."""
    known = _answer_ids(states[0].image.network)
    answers = torch.tensor([known.get(answer, -1) for d in dialogs for answer in d.answers])
    return trace_states(states, [tabulate(dialog.dag) for dialog in dialogs], answers)


def _answer_ids(network: Network) -> dict[str, int]:
    return {answer: place for place, answer in enumerate(network.vocabulary.answers)}


def trials(images: Sequence[EncodedImage], dialogs: Sequence[GroundTruth]) -> Iterator[Trial]:
    """A trial of each step whose inputs and own truth are known, with an image for each dialog.

    A call that is repeated on one image counts once, since it is no new evidence.
    """
    distinct: dict[Hashable, Trial] = {}
    for trial in _all_trials(images, dialogs):
        dialog = dialogs[trial.dialog]
        step = dialog.dag.steps[trial.step]
        fed = tuple(
            dialog.maps[source].tobytes() if source in dialog.maps else dialog.dag.steps[source][:2]
            for source in _sources(dialog.dag, trial.step)
        )
        pool = (trial.dialog, trial.step) if step.signature.reads_pool else None
        distinct.setdefault((images[trial.dialog], step.module, step.text, fed, pool), trial)
    return iter(distinct.values())


def _all_trials(images: Sequence[EncodedImage], dialogs: Sequence[GroundTruth]) -> Iterator[Trial]:
    network, pairs = images[0].network, zip(images, dialogs, strict=True)
    trace = traced([with_true_maps(image, dialog, dialog.maps) for image, dialog in pairs], dialogs)
    assert trace.computed is not None
    with evaluating(network):
        shares = network.library.membership(trace.computed).float().cpu().numpy()
        chances = network.score_answers(trace.contexts).exp().float().cpu().numpy()
    known = _answer_ids(network)
    first_step = first_round = 0
    for number, dialog in enumerate(dialogs):
        dag, truth, reader = dialog.dag, dialog.maps, network.answer_reader(trace, number)
        for index, step in enumerate(dag.steps):
            if index in truth and is_fed(dialog, index):
                got = shares[first_step + index]
                error = float(np.abs(got - truth[index]).max())
                is_right = bool(((got > 0.5) == truth[index]).all())
                where = number, step.round, index
                group = _group(dialog, index)
                yield Trial(step.module, group, error, is_right, *where, truth[index], got)
        for turn, answer in zip(dag.turns, dialog.answers, strict=True):
            step, chance = dag.steps[turn.step], chances[first_round + turn.round - 1]
            if answer and is_fed(dialog, turn.step):
                words, best = reader.choose_answer(step, chance)
                right = [place for place, word in enumerate(words) if same_answer(word, answer)]
                error, said = 1 - float(chance[right].sum()), words[best]
                group = _group(dialog, turn.step)
                if step.text is None or not step.signature.reads_text:
                    group = known.get(answer, len(known)), answer
                where = number, turn.round, turn.step
                yield Trial(step.module, group, error, best in right, *where, answer, said)
        first_step, first_round = first_step + len(dag.steps), first_round + len(dag.turns)


def is_fed(dialog: GroundTruth, index: int) -> bool:
    """Whether all that a step reads is known to be true, so that any fault is its own.

    A context is taken to be true if it comes from true maps by built-in modules without weights.
    """
    dag = dialog.dag
    pool = (entry.step for entry in dag.pool[: dag.steps[index].pool])
    return all(
        source in dialog.maps or _is_exact(dag.steps[source].signature)
        for source in (*_sources(dag, index), *pool)
    )


def _is_exact(signature: Signature) -> bool:
    return signature.type in ("truth", "number") and is_built_in(signature)


def _sources(dag: Dag, index: int) -> Iterator[int]:
    """A step's inputs; and for each that is a context, its own sources."""
    for source in dag.steps[index].inputs:
        yield source
        if dag.steps[source].signature.output == "context":
            yield from _sources(dag, source)


def _group(dialog: GroundTruth, index: int) -> tuple[int, str]:
    step = dialog.dag.steps[index]
    if step.signature.reads_pool:
        distance = dialog.distances[index]
        return distance, str(distance or "unknown")
    return 0, step.text or "all"

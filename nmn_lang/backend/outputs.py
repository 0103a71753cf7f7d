"""What an `Executor` returns: each program's rounds and steps, as tensors with gradients."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from nmn_lang.backend.calls import Trace
from nmn_lang.compiler.lowering import Dag


@dataclass(frozen=True, eq=False)
class StepOutput:
    """One call of a module. A step that rounds share is listed in each, under one id."""

    id: int
    module: str
    text: str | None
    inputs: tuple[int, ...]  # the ids of earlier steps
    attention: Tensor | None = field(repr=False)  # [N]; None if the module gives a context
    weights: Tensor | None = field(repr=False)  # a Refer's, for each entry of its pool


@dataclass(frozen=True, eq=False)
class RoundOutput:
    """A round, a peek or the caption."""

    number: int | None  # from 1; 0 for the caption, and None for a peek
    value: Tensor  # a round's log-probabilities; for a peek or the caption, its map
    steps: tuple[StepOutput, ...] = field(repr=False)  # inputs first


@dataclass(frozen=True, eq=False)
class ProgramOutput:
    """One program's values on its image."""

    caption: RoundOutput | None
    rounds: list[RoundOutput]  # rounds and peeks, in order


def split_trace(
    trace: Trace, dags: Sequence[Dag], widths: Mapping[str, int]
) -> list[ProgramOutput]:
    """Cut a batch's trace into its programs. `widths` has each context module's own width."""
    maps, contexts = enumerate(trace.maps.unbind()), iter(trace.contexts.unbind())
    weights = {
        row: values
        for rows, wave in trace.referred
        for row, values in zip(rows.tolist(), wave.unbind(), strict=True)
    }
    return [_output(dag, maps, contexts, weights, widths) for dag in dags]


def _output(
    dag: Dag,
    maps: Iterator[tuple[int, Tensor]],
    contexts: Iterator[Tensor],
    weights: Mapping[int, Tensor],
    widths: Mapping[str, int],
) -> ProgramOutput:
    """Takes as many of the batch's maps and contexts as this program has."""
    steps = [
        StepOutput(
            id=index,
            module=step.module,
            text=step.text,
            inputs=step.inputs,
            attention=attention if step.signature.output == "attention" else None,
            weights=weights[row][: step.pool] if step.pool else None,
        )
        for (index, step), (row, attention) in zip(enumerate(dag.steps), maps, strict=False)
    ]
    caption, rounds = None, []
    for turn in dag.turns:
        last = steps[turn.step]
        value = last.attention
        if value is None:
            value = next(contexts)[: widths[last.module]].log_softmax(0)
        number = None if turn.kind == "peek" else turn.round
        output = RoundOutput(number, value, tuple(steps[i] for i in dag.steps_of(turn)))
        if turn.kind == "caption":
            caption = output
        else:
            rounds.append(output)
    return ProgramOutput(caption, rounds)

"""What an `Executor` returns: each program's rounds and steps, as tensors with gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

from nmn_lang.backend.calls import Trace
from nmn_lang.backend.values import certain
from nmn_lang.compiler.lowering import Dag, Step
from nmn_lang.signatures import Signature, Type


@dataclass(frozen=True, eq=False)
class StepOutput:
    """One call of a module. A step that rounds share is listed in each, under one id."""

    id: int
    module: str
    text: str | None
    inputs: tuple[int, ...]  # the ids of earlier steps
    type: Type
    attention: Tensor | None = field(repr=False)  # [N]; None if the module gives a context
    value: Tensor | None = field(repr=False)  # a context's log-probabilities, as a round's are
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
    trace: Trace, dags: Sequence[Dag], widths: Mapping[str, int | None]
) -> list[ProgramOutput]:
    """Cut a batch's trace into its programs. `widths` has each context network's own width."""
    splitter = _Splitter(trace, widths)
    return [splitter.take(dag) for dag in dags]


class _Splitter:
    """Hands out a batch's rows, program after program."""

    def __init__(self, trace: Trace, widths: Mapping[str, int | None]) -> None:
        self._widths, self._first = widths, 0
        self._maps, self._contexts = trace.maps.unbind(), iter(trace.contexts.unbind())
        self._values = {type_: table.unbind() for type_, table in trace.values.items()}
        self._weights = {
            row: values
            for rows, wave in trace.referred
            for row, values in zip(rows.tolist(), wave.unbind(), strict=True)
        }

    def take(self, dag: Dag) -> ProgramOutput:
        first, self._first = self._first, self._first + len(dag.steps)
        values: dict[int, Tensor] = {}
        for turn in dag.turns:
            if turn.kind == "round":
                last, context = dag.steps[turn.step], next(self._contexts)
                if not (last.signature.gives_value and last.signature.type == "number"):
                    values[turn.step] = context[: self._width(last.signature)].log_softmax(0)

        @cache
        def output(index: int) -> StepOutput:
            step, row = dag.steps[index], first + index
            is_map = step.signature.output == "attention"
            if not is_map and index not in values:
                values[index] = self._inner_value(step, row)
            return StepOutput(
                id=index,
                module=step.module,
                text=step.text,
                inputs=step.inputs,
                type=step.signature.type,
                attention=self._maps[row] if is_map else None,
                value=values.get(index),
                weights=self._weights[row][: step.pool] if step.pool else None,
            )

        caption, rounds = None, []
        for turn in dag.turns:
            steps = tuple(map(output, dag.steps_of(turn)))
            value = values[turn.step] if turn.kind == "round" else self._maps[first + turn.step]
            shown = RoundOutput(None if turn.kind == "peek" else turn.round, value, steps)
            if turn.kind == "caption":
                caption = shown
            else:
                rounds.append(shown)
        return ProgramOutput(caption, rounds)

    def _inner_value(self, step: Step, row: int) -> Tensor:
        signature, like = step.signature, self._maps[row]
        if signature.number is not None:
            number = torch.full((1,), signature.number, device=like.device)
            return certain(number, max(len(like), signature.number) + 1, like)[0]
        return self._values[signature.type][row][: self._width(signature)]

    def _width(self, signature: Signature) -> int | None:
        """None for a number that a user's module gives, since its width may vary."""
        return 2 if signature.type == "truth" else self._widths[signature.network]

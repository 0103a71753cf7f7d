"""What an `Executor` returns: each program's rounds and steps, as tensors with gradients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch
from torch import Tensor

from nmn_lang.backend.calls import Trace
from nmn_lang.backend.values import certain
from nmn_lang.compiler.lowering import Dag, Step, Turn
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
    _make_steps: Callable[[], tuple[StepOutput, ...]] = field(repr=False)

    @cached_property
    def steps(self) -> tuple[StepOutput, ...]:
        """Inputs first. They are made when first read, as that takes longer than running them."""
        return self._make_steps()


@dataclass(frozen=True, eq=False)
class ProgramOutput:
    """One program's values on its image."""

    caption: RoundOutput | None
    rounds: list[RoundOutput]  # rounds and peeks, in order


def split_trace(
    trace: Trace, dags: Sequence[Dag], widths: Mapping[str, int | None]
) -> list[ProgramOutput]:
    """Cut a batch's trace into its programs. `widths` has each context network's own width."""
    rows, outputs, first = _Rows(trace, dags, widths), [], 0
    for dag in dags:
        caption, rounds = None, []
        for turn in dag.turns:
            number, value = None if turn.kind == "peek" else turn.round, rows.of(dag, first, turn)
            shown = RoundOutput(number, value, partial(rows.steps, dag, first, turn))
            if turn.kind == "caption":
                caption = shown
            else:
                rounds.append(shown)
        outputs.append(ProgramOutput(caption, rounds))
        first += len(dag.steps)
    return outputs


class _Rows:
    """A trace's tensors, row by row. `first` is always the row of a program's first step."""

    def __init__(self, trace: Trace, dags: Sequence[Dag], widths: Mapping[str, int | None]) -> None:
        self._trace, self._widths, self._has_grad = trace, widths, torch.is_grad_enabled()
        self._steps: dict[int, StepOutput] = {}
        alike = defaultdict[int | None, dict[int, int]](dict)  # by width, each step's round
        first = first_round = 0
        for dag in dags:
            for round_, step in enumerate(dag.rounds, first_round):
                last = dag.steps[step].signature
                if not (last.gives_value and last.type == "number"):
                    alike[self._width(last)][first + step] = round_
            first, first_round = first + len(dag.steps), first_round + len(dag.rounds)
        self._answers: dict[int, Tensor] = {}  # the contexts' values, by row
        for width, rounds in alike.items():
            values = trace.contexts[list(rounds.values()), :width].log_softmax(1)
            self._answers.update(zip(rounds, values.unbind(), strict=True))

    def of(self, dag: Dag, first: int, turn: Turn) -> Tensor:
        """A round's value, or the map of a peek or a caption."""
        if turn.kind != "round":
            return self._maps[first + turn.step]
        return self._value(dag.steps[turn.step], first + turn.step)

    def steps(self, dag: Dag, first: int, turn: Turn) -> tuple[StepOutput, ...]:
        with torch.set_grad_enabled(self._has_grad):  # as it was when they were run
            return tuple(self._step(dag, first, index) for index in dag.steps_of(turn))

    @cached_property
    def _maps(self) -> Sequence[Tensor]:
        return self._trace.maps.unbind()

    @cached_property
    def _values(self) -> dict[Type, Sequence[Tensor]]:
        return {type_: table.unbind() for type_, table in self._trace.values.items()}

    @cached_property
    def _weights(self) -> dict[int, Tensor]:
        return {
            row: values
            for rows, wave in self._trace.referred
            for row, values in zip(rows.tolist(), wave.unbind(), strict=True)
        }

    def _step(self, dag: Dag, first: int, index: int) -> StepOutput:
        step, row = dag.steps[index], first + index
        if row not in self._steps:
            is_map = step.signature.output == "attention"
            self._steps[row] = StepOutput(
                id=index,
                module=step.module,
                text=step.text,
                inputs=step.inputs,
                type=step.signature.type,
                attention=self._maps[row] if is_map else None,
                value=None if is_map else self._value(step, row),
                weights=self._weights[row][: step.pool] if step.pool else None,
            )
        return self._steps[row]

    def _value(self, step: Step, row: int) -> Tensor:
        if row not in self._answers:
            self._answers[row] = self._inner_value(step, row)
        return self._answers[row]

    def _inner_value(self, step: Step, row: int) -> Tensor:
        signature, like = step.signature, self._trace.maps
        if signature.number is not None:
            number = torch.full((1,), signature.number, device=like.device)
            return certain(number, max(like.shape[1], signature.number) + 1, like)[0]
        return self._values[signature.type][row][: self._width(signature)]

    def _width(self, signature: Signature) -> int | None:
        """None for a number that a user's module gives, since its width may vary."""
        return 2 if signature.type == "truth" else self._widths[signature.network]

"""What an `Executor` returns: each program's rounds and steps, as tensors with gradients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import torch
from torch import Tensor

from nmn_lang.backend.calls import Trace
from nmn_lang.backend.join import Joined
from nmn_lang.backend.programs import CompiledProgram
from nmn_lang.backend.table import StepColumn
from nmn_lang.backend.values import certain
from nmn_lang.compiler.lowering import Step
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
    trace: Trace,
    batch: Joined,
    programs: Sequence[CompiledProgram],
    widths: Mapping[str, int | None],
) -> list[ProgramOutput]:
    """Cut a batch's trace into its programs. `widths` has each context network's own width."""
    rows, outputs = _Rows(trace, batch, widths), []
    for program in programs:
        caption, rounds = None, []
        for place, (kind, number, step, _) in enumerate(program.turns):
            row = program.first + step
            shown = RoundOutput(
                None if kind == "peek" else number,
                rows.value(row) if kind == "round" else rows.maps[row],
                partial(rows.steps, program, place),
            )
            if kind == "caption":
                caption = shown
            else:
                rounds.append(shown)
        outputs.append(ProgramOutput(caption, rounds))
    return outputs


class _Rows:
    """A trace's tensors, row by row. A row is a step of the whole batch."""

    def __init__(self, trace: Trace, batch: Joined, widths: Mapping[str, int | None]) -> None:
        self._trace, self._batch, self._widths = trace, batch, widths
        self._has_grad = torch.is_grad_enabled()
        self._steps: dict[int, StepOutput] = {}
        alike = defaultdict[int | None, dict[int, int]](dict)  # by width, each row's round
        arguments = batch.steps[batch.rounds, StepColumn.ARGUMENT].tolist()
        for round_, row in enumerate(batch.rounds.tolist()):
            last = batch.arguments[arguments[round_]].signature
            if not (last.gives_value and last.type == "number"):
                alike[self._width(last)][row] = round_
        self._answers: dict[int, Tensor] = {}  # the contexts' values, by row
        for width, rounds in alike.items():
            values = trace.contexts[list(rounds.values()), :width].log_softmax(1)
            self._answers.update(zip(rounds, values.unbind(), strict=True))

    def value(self, row: int) -> Tensor:
        """A context's log-probabilities."""
        if row not in self._answers:
            self._answers[row] = self._inner_value(row)
        return self._answers[row]

    def steps(self, program: CompiledProgram, place: int) -> tuple[StepOutput, ...]:
        """Those of a program's turn. Their rows are found from the last one's, input by input."""
        dag, batch = program.dag, self._batch
        used = dag.steps_of(dag.turns[place])
        rows = {dag.turns[place].step: program.first + program.turns[place].step}
        for index in reversed(used):
            first = batch.steps[rows[index], StepColumn.FIRST_INPUT]
            for offset, source in enumerate(dag.steps[index].inputs):
                rows[source] = int(batch.inputs[first + offset])
        with torch.set_grad_enabled(self._has_grad):  # as it was when they were run
            return tuple(self._step(index, dag.steps[index], rows[index]) for index in used)

    @cached_property
    def maps(self) -> Sequence[Tensor]:
        return self._trace.maps.unbind()

    @cached_property
    def _values(self) -> dict[Type, Sequence[Tensor]]:
        return {type_: table.unbind() for type_, table in self._trace.values.items()}

    @cached_property
    def _value_row(self) -> list[int]:
        assert self._trace.value_row is not None
        return self._trace.value_row.tolist()

    @cached_property
    def _weights(self) -> dict[int, Tensor]:
        return {
            row: values
            for rows, wave in self._trace.referred
            for row, values in zip(rows.tolist(), wave.unbind(), strict=True)
        }

    def _step(self, index: int, step: Step, row: int) -> StepOutput:
        if row not in self._steps:
            is_map = step.signature.output == "attention"
            self._steps[row] = StepOutput(
                id=index,
                module=step.module,
                text=step.text,
                inputs=step.inputs,
                type=step.signature.type,
                attention=self.maps[row] if is_map else None,
                value=None if is_map else self.value(row),
                weights=self._weights[row][: step.pool] if step.pool else None,
            )
        return self._steps[row]

    def _inner_value(self, row: int) -> Tensor:
        argument = self._batch.arguments[self._batch.steps[row, StepColumn.ARGUMENT]]
        signature, like = argument.signature, self._trace.maps
        if signature.number is not None:
            number = torch.full((1,), signature.number, device=like.device)
            return certain(number, max(like.shape[1], signature.number) + 1, like)[0]
        return self._values[signature.type][self._value_row[row]][: self._width(signature)]

    def _width(self, signature: Signature) -> int | None:
        """None for a number that a user's module gives, since its width may vary."""
        return 2 if signature.type == "truth" else self._widths[signature.network]

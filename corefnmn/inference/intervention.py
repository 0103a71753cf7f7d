"""Intervention: checks the maps that a user puts in the place of steps' own."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from nmn_lang.compiler.lowering import Dag
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.printers import spelled

Maps = Mapping[Any, ArrayLike]  # by a step's id, by a let's name, or as in "Find[red]"


def by_step(maps: Maps, dag: Dag, grid: tuple[int, ...]) -> dict[int, NDArray[np.float32]]:
    """The maps by step id, flat. `grid` is the shape that a map must have, unless it is flat."""
    if not isinstance(maps, Mapping):
        raise NmnError("maps are given as a dict", hint='write {0: map} or {"Find[red]": map}')
    return {_step(key, dag): _values(value, key, grid) for key, value in maps.items()}


def as_table(maps: Mapping[int, NDArray[Any]], dag: Dag, positions: int) -> Tensor:
    """As the executor takes them: [steps, N], with NaN where there is none."""
    table = np.full((len(dag.steps), positions), np.nan, np.float32)
    for step, values in maps.items():
        if step < len(table):
            table[step, : len(values)] = values
    return torch.from_numpy(table)


def _step(key: object, dag: Dag) -> int:
    labels = {
        index: spelled(step.module, step.text)
        for index, step in enumerate(dag.steps)
        if step.signature.output == "attention"
    }
    names, found = {name: step for name, step in dag.names if step in labels}, []
    if isinstance(key, str):
        wanted = {"refer": "refer[it]"}.get(key.casefold(), key.casefold())
        alike = [i for i, label in labels.items() if wanted in (label.casefold(), f"#{i}")]
        found = [names[key]] if key in names else alike
    elif isinstance(key, Integral) and int(key) in labels:
        found = [int(key)]
    if len(found) > 1:
        message = f"{key} stands for the steps {shortened(', '.join(map(str, found)))}"
        raise NmnError(message, hint="give the id of one")
    if not found:
        steps = ", ".join(f"{index} {label}" for index, label in labels.items()) or "none"
        message = f"there is no step {shortened(repr(key))} with a map to replace"
        raise NmnError(message, hint=f"those with maps: {shortened(steps, 300)}")
    return found[0]


def _values(value: Any, key: object, grid: tuple[int, ...]) -> NDArray[np.float32]:
    try:
        value = value.detach().float().cpu().numpy() if isinstance(value, Tensor) else value
        array = np.array(value, np.float32)
    except (TypeError, ValueError):
        raise NmnError(f"the map for {key} is not an array of numbers") from None
    if array.shape not in (grid, (math.prod(grid),)):
        raise NmnError(f"the map for {key} has shape {list(array.shape)}, not {list(grid)}")
    if not ((array >= 0) & (array <= 1)).all():
        raise NmnError(f"the map for {key} must hold values from 0 to 1")
    return array.ravel()

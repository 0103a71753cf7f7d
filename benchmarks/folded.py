"""The same modules under torchfold, at its best.

Its nodes take integer indices into shared tensors. It is also spared what only a compiler would
think of: a layout is lowered once, and the pool's keys and each image's projections are made
once for the batch.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torchfold import torchfold

from benchmarks.workloads import VOCABULARY, Modules
from corefnmn.datasets.dialogs import Dialogs
from corefnmn.families.classifier.compiled_batch import word_ids
from nmn_lang.backend.arrays import places_in_runs, ranks
from nmn_lang.backend.calls import Calls, Entries, Pool
from nmn_lang.backend.pieces import piece
from nmn_lang.backend.table import Argument
from nmn_lang.signatures import Signature
from nmn_lang.syntax.tree import Statement

# torchfold 0.1.0 asks for `torch.tensor._TensorBase`, which torch lost in 0.4.
_OLD_TORCH = SimpleNamespace(**vars(torch) | {"tensor": SimpleNamespace(_TensorBase=Tensor)})
_ALGEBRA = ("Not", "And", "Or", "Exist", "Count")  # these read neither the image nor a text


def step(modules: Modules, dialogs: Dialogs) -> Tensor:
    with patch.multiple(torchfold, torch=_OLD_TORCH, Variable=_Variable):
        walk = _Walk(dialogs)
        answers = torch.from_numpy(dialogs.answer_ids(VOCABULARY.answers)).to(modules.words.device)
        (contexts,) = walk.fold.apply(_Operations(modules, walk, answers), [walk.rounds])
    return modules.backward(contexts, answers)


class _Variable:
    """Without the warning that `volatile` now gives on each call."""

    def __new__(cls, tensor: Tensor, volatile: bool) -> Any:
        return tensor


Steps = list[tuple[Signature, int, list[int]]]  # each with its word and its inputs
NewEntries = list[tuple[int, int, list[tuple[int, bool]]]]  # step, is a subject, and its mentions


@lru_cache(maxsize=65536)
def _lowered(statement: Statement) -> tuple[Steps, NewEntries]:
    """The backend's own lowering of a statement, as lists."""
    table = piece(statement)
    inputs, steps = table.inputs.tolist(), []
    for row, first, *_ in table.steps.tolist():
        argument = table.arguments[row]
        sources = inputs[first : first + argument.signature.arity]
        steps.append((argument.signature, _word(argument), sources))
    entries: NewEntries = [(step, is_subject, []) for _, step, is_subject in table.entries.tolist()]
    for entry, step in table.mentions.tolist():
        entries[entry][2].append((steps[step][1], steps[step][0].name == "Find"))
    return steps, entries


@lru_cache(maxsize=1024)
def _word(argument: Argument) -> int:
    return int(word_ids([argument], VOCABULARY)[0])


class _Walk:
    """The nodes of a batch, and the tables of its pools.

    A dialog's pool is one node, which each Refer extends by the maps that are new. That is faster
    than giving each Refer all its maps.
    """

    def __init__(self, dialogs: Dialogs) -> None:
        self.fold = torchfold.Fold()
        self.rounds: list[Any] = []
        self.entries: list[tuple[int, int]] = []  # its round in the batch, and whether a subject
        self.mentions: list[tuple[int, int, int]] = []  # entry, word, and whether a Find's
        self.refers: list[tuple[int, int, int]] = []  # first entry, size, and round in the batch
        images = dialogs.image[dialogs.dialog].tolist()
        rounds = zip(images, dialogs.place.tolist(), dialogs.columns.program.tolist(), strict=True)
        for image, place, program in rounds:
            if not place:
                self._first, self._pool = len(self.entries), self.fold.add("empty", 0)
                self._new: list[Any] = []
                self._found: set[int] = set()
            self._add_round(image, *_lowered(dialogs.statement(program)))

    def _add_round(self, image: int, steps: Steps, entries: NewEntries) -> None:
        nodes: list[Any] = []
        for signature, word, inputs in steps:
            maps = [nodes[i] for i in inputs]
            if signature.reads_pool:
                nodes.append(self._refer(image, word))
            elif signature.name in _ALGEBRA:
                nodes.append(self.fold.add(signature.name, *maps))
            else:
                nodes.append(self.fold.add(signature.name, image, word, *maps))
        for source, is_subject, mentions in entries:
            if not is_subject:
                if steps[source][1] in self._found:
                    continue
                self._found.add(steps[source][1])
            self.mentions += [(len(self.entries), *mention) for mention in mentions]
            self.entries.append((len(self.rounds), is_subject))
            self._new.append(nodes[source])
        self.rounds.append(nodes[-1])

    def _refer(self, image: int, word: int) -> Any:
        size = len(self.entries) - self._first
        if new := self._new:
            self._pool = self.fold.add(f"extend{len(new)}", self._pool, size - len(new), *new)
            self._new = []
        self.refers.append((self._first, size, len(self.rounds)))
        return self.fold.add("refer", image, word, len(self.refers) - 1, self._pool)


class _Operations:
    """What the fold calls, by name. Its integers stay on the host until they are needed."""

    def __init__(self, modules: Modules, walk: _Walk, answers: Tensor) -> None:
        self._modules, self._nets, self._device = modules, modules.library.nets, answers.device
        self._projected = {
            name: project(modules.images)
            for name, net in self._nets.items()
            if (project := getattr(net, "project", None))
        }
        self._round, is_subject = self._columns(np.array(walk.entries))
        mentions = np.array(walk.mentions)
        entry, word, in_find = self._columns(mentions)
        (place,) = self._columns((places := places_in_runs(mentions[:, 0]))[:, None])
        table, answer = pad(modules.answers, (0, 0, 1, 0)), (answers[self._round] + 1) * is_subject
        texts = modules.words, word, in_find > 0, entry, place, int(places.max()) + 1
        self._keys = modules.library.pool_keys(Entries(is_subject > 0, table, answer, *texts))
        self._refers = torch.tensor(walk.refers, device=self._device)
        self._width = max((size for _, size, _ in walk.refers), default=0)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name.startswith("extend"):
            return self._extend
        return partial(self._nets[name], None) if name in _ALGEBRA else partial(self._call, name)

    def empty(self, _: Tensor) -> Tensor:
        return self._keys.new_zeros(1, self._width, self._modules.features.shape[1])

    def refer(self, image: Tensor, word: Tensor, number: Tensor, maps: Tensor) -> Tensor:
        first, size, now = self._refers[number.to(self._device)][..., None].unbind(1)
        place = torch.arange(self._width, device=self._device)
        entry = first + place * (place < size)
        distance = (now - self._round[entry]) * (place < size)
        own = torch.arange(len(maps), device=self._device)
        pool = Pool(self._keys, entry, own, 0 * own, 1, distance, maps)
        return (self._call("Refer", image, word, pool=pool)[..., None] * maps).sum(1)

    def _extend(self, pool: Tensor, size: Tensor, *maps: Tensor) -> Tensor:
        new = torch.stack(maps, 1)
        place = (size[:, None] + torch.arange(len(maps))).to(self._device)
        return pool.scatter(1, place[..., None].expand_as(new), new)

    def _call(
        self, name: str, image: Tensor, word: Tensor, *maps: Tensor, pool: Pool | None = None
    ) -> Tensor:
        net, slot = self._nets[name], ranks(image.numpy())
        rows = self._columns(np.stack([image.numpy(), word.numpy(), slot], 1))
        shared = self._modules.images, self._modules.words
        calls = Calls(*shared, rows[0], rows[1], rows[2], int(slot.max()) + 1, pool)
        calls = replace(calls, projected=self._projected.get(name, ()))
        if hoist := getattr(net, "hoist", None):
            calls = replace(calls, hoisted=hoist(calls))
        result: Tensor = net(calls, *maps)
        return result

    def _columns(self, rows: Any) -> tuple[Tensor, ...]:
        return torch.from_numpy(rows.T.copy()).to(self._device).unbind()

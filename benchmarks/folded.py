"""The same modules under torchfold, at its best.

Its nodes take integer indices into shared tensors, and are made straight from the syntax trees, so
it pays for no lowering. It is also spared what only a compiler would think of: each image's
projections are made once for the batch, and so are the keys of those entries that a Refer reads.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast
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
from nmn_lang.backend.calls import Calls, Entries, Pool, projection, read_pool
from nmn_lang.backend.modules import Networks
from nmn_lang.backend.table import Argument, names_things
from nmn_lang.backend.values import certain, widened
from nmn_lang.signatures import BUILT_IN, Signature, Type
from nmn_lang.syntax.tree import Node

# torchfold 0.1.0 asks for `torch.tensor._TensorBase`, which torch lost in 0.4.
_OLD_TORCH = SimpleNamespace(**vars(torch) | {"tensor": SimpleNamespace(_TensorBase=Tensor)})
_READERS = ("Find", "Relocate", "Describe", "Most", "Scene")  # these read the image or a text
_FIND = BUILT_IN["Find"]


def step(modules: Modules, dialogs: Dialogs) -> Tensor:
    with patch.multiple(torchfold, torch=_OLD_TORCH, Variable=_Variable), modules.precision():
        walk = _Walk(dialogs)
        answers = torch.from_numpy(dialogs.answer_ids(VOCABULARY.answers)).to(modules.words.device)
        (contexts,) = walk.fold.apply(_Operations(modules, walk, answers), [walk.rounds])
    return modules.backward(contexts.to(modules.words.dtype), answers)


class _Variable:
    """Without the warning that `volatile` now gives on each call."""

    def __new__(cls, tensor: Tensor, volatile: bool) -> Any:
        return tensor


class _Walk:
    """The nodes of a batch, and the tables of its pools.

    A dialog's pool is one node, which each Refer extends by the maps that are new. That is faster
    than giving each Refer all its maps. No workload has a Refer after a comparison, so a round's
    subject is its last module's input.
    """

    def __init__(self, dialogs: Dialogs) -> None:
        self.fold = torchfold.Fold()
        self.rounds: list[Any] = []
        self.arguments: list[Argument] = []
        self.forms: dict[str, tuple[Signature, bool]] = {}  # by operation: and if it ends a round
        self.entries: list[tuple[int, int]] = []  # its round in the batch, and whether a subject
        self.mentions: list[tuple[int, int]] = []  # entry and argument
        self.refers: list[tuple[int, int, int]] = []  # first entry, size, and round in the batch
        self._numbers: dict[tuple[str, str | None], int] = {}
        images = dialogs.image[dialogs.dialog].tolist()
        rounds = zip(images, dialogs.place.tolist(), dialogs.columns.program.tolist(), strict=True)
        for self._image, place, program in rounds:
            if not place:
                self._first, self._pool = len(self.entries), None
                self._unpooled: list[tuple[int, Any, dict[Any, int]]] = []  # rounds, until a Refer
                self._found: set[int] = set()
            self._texts: dict[Any, int] = {}  # the round's calls that have one, with the argument
            self._referred: dict[int, Any] = {}
            last = self._add(cast(Node, dialogs.statement(program)), ends_round=True)[0]
            self._unpooled.append((len(self.rounds), last.args[-1], self._texts))
            self.rounds.append(last)

    def _add(self, node: Any, ends_round: bool = False) -> tuple[Any, Type]:
        add, form, name = self.fold.add, node.signature, node.module
        if name == "Find":
            return self._find(node.text), "attention"
        if name == "Refer":
            return self._refer(self._argument(form, node.argument)), "attention"
        if name.isdecimal():
            return add("number", form.number), "number"
        inputs, types = zip(*map(self._add, node.inputs), strict=True) if node.inputs else ((), ())
        if name == "Exclude":
            return add("And", self._find(node.text), add("Not", *inputs)), "attention"
        if name == "Filter":
            return add("And", *inputs, self._find(node.text)), "attention"
        if name == "Same":  # its Describes need no map, so they run as one, and equal ones once
            chances = add("describe_all", self._image, self._argument(form, node.text))
            return add("same", chances, *inputs), "attention"
        if types != form.inputs:
            (form,) = form.forms_for(types)
        operation = name
        if form.output == "context":
            operation = f"{name} {types[0]} {ends_round}"
        self.forms[operation] = form, ends_round
        if form.text == "none" and inputs:
            return add(operation, *inputs), form.type
        argument = self._argument(form, node.text)
        made = add(operation, *((self._image, argument) if name in _READERS else ()), *inputs)
        self._texts[made] = argument
        return made, form.type

    def _argument(self, signature: Signature, text: str | None) -> int:
        number = self._numbers.setdefault((signature.name, text), len(self.arguments))
        if number == len(self.arguments):
            self.arguments.append(Argument(signature, text))
        return number

    def _find(self, text: str) -> Any:
        argument = self._argument(_FIND, text)
        made = self.fold.add("Find", self._image, argument)
        self._texts[made] = argument
        return made

    def _refer(self, argument: int) -> Any:
        if argument not in self._referred:
            self._extend_pool()
            self.refers.append((self._first, len(self.entries) - self._first, len(self.rounds)))
            made = self.fold.add("refer", self._image, argument, len(self.refers) - 1, self._pool)
            self._referred[argument], self._texts[made] = made, argument
        return self._referred[argument]

    def _extend_pool(self) -> None:
        size, new = len(self.entries) - self._first, []
        for number, subject, texts in self._unpooled:
            for made, argument in texts.items():
                if made.op == "Find" and argument not in self._found:
                    self._found.add(argument)
                    self.mentions.append((len(self.entries), argument))
                    self.entries.append((number, False))
                    new.append(made)
            self.mentions += [(len(self.entries), argument) for argument in texts.values()]
            self.entries.append((number, True))
            new.append(subject)
        if new:
            pool = self._pool or self.fold.add("empty", 0)
            self._pool, self._unpooled = self.fold.add(f"extend{len(new)}", pool, size, *new), []


class _Operations:
    """What the fold calls, by name. Its integers stay on the host until they are needed."""

    def __init__(self, modules: Modules, walk: _Walk, answers: Tensor) -> None:
        self._modules, self._device = modules, answers.device
        self._forms = walk.forms | {"Find": (_FIND, False)}
        self._format = modules.executor.context_format
        self._nets = Networks(dict(modules.executor.nets.items()), self._format)
        used = {argument.signature.name for argument in walk.arguments}
        self._projected = {
            name: projection(self._nets[name], modules.images) for name in sorted(used)
        }
        (words,) = self._columns(word_ids(walk.arguments, VOCABULARY)[:, None])
        self._texts = modules.words.index_select(0, words)
        self._strings = [argument.text for argument in walk.arguments]
        self._columns_of_numbers = modules.features.shape[1] + 2  # a program may write N + 1
        if walk.refers:
            self._make_keys(walk, answers)

    def _make_keys(self, walk: _Walk, answers: Tensor) -> None:
        self._round, is_subject = self._columns(np.array(walk.entries))
        entry, argument = np.array(walk.mentions).T
        in_find = np.array([names_things(a.signature) for a in walk.arguments])[argument]
        places = places_in_runs(entry)
        columns = self._columns(np.stack([argument, in_find, entry, places], 1))
        entries = Entries(
            is_subject=is_subject > 0,
            answers=pad(self._modules.answers, (0, 0, 1, 0)),
            answer=(answers[self._round] + 1) * is_subject,
            texts=self._texts,
            argument=columns[0],
            in_find=columns[1] > 0,
            entry=columns[2],
            place=columns[3],
            places=int(places.max()) + 1,
        )
        self._keys = self._modules.library.pool_keys(entries)
        self._refers = torch.tensor(walk.refers, device=self._device)
        self._width = max(size for _, size, _ in walk.refers)

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        if name.startswith("extend"):
            return self._extend
        return partial(self._module, *self._forms.get(name) or (BUILT_IN[name], False))

    def number(self, numbers: Tensor) -> Tensor:
        return certain(numbers.to(self._device), self._columns_of_numbers, self._texts)

    def describe_all(self, image: Tensor, argument: Tensor) -> Tensor:
        return cast(Tensor, self._calls("Same", image, argument).hoisted)

    def same(self, chances: Tensor, a: Tensor) -> Tensor:
        result: Tensor = self._nets["Same"](SimpleNamespace(hoisted=chances), a)
        return result

    def empty(self, _: Tensor) -> Tensor:
        return self._keys.new_zeros(1, self._width, self._modules.features.shape[1])

    def refer(self, image: Tensor, argument: Tensor, number: Tensor, maps: Tensor) -> Tensor:
        first, size, now = self._refers[number.to(self._device)][..., None].unbind(1)
        place = torch.arange(self._width, device=self._device)
        entry = first + place * (place < size)
        distance = (now - self._round[entry]) * (place < size)
        own = torch.arange(len(maps), device=self._device)
        pool = Pool(self._keys, entry, own, 0 * own, 1, distance, maps)
        calls = self._calls("Refer", image, argument, pool)
        return read_pool(calls, self._nets["Refer"](calls))

    def _extend(self, pool: Tensor, size: Tensor, *maps: Tensor) -> Tensor:
        new = torch.stack(maps, 1)
        place = (size[:, None] + torch.arange(len(maps))).to(self._device)
        return pool.scatter(1, place[..., None].expand_as(new), new.to(pool.dtype))

    def _module(self, form: Signature, ends_round: bool, *inputs: Tensor) -> Tensor:
        calls: Any = SimpleNamespace(images=self._modules.images)
        if form.name in _READERS:
            calls, inputs = self._calls(form.name, inputs[0], inputs[1]), inputs[2:]
        result: Tensor = self._nets[form.network](calls, *inputs)
        if form.output == "attention":
            return result
        if ends_round:
            return self._format.to_context(form, result)
        value = self._format.to_value(form, calls, result)
        return widened(value, self._columns_of_numbers) if form.type == "number" else value

    def _calls(self, name: str, image: Tensor, argument: Tensor, pool: Pool | None = None) -> Calls:
        slot = ranks(image.numpy())
        rows = self._columns(np.stack([image.numpy(), argument.numpy(), slot], 1))
        calls = Calls(
            images=self._modules.images,
            texts=self._texts,
            image=rows[0],
            argument=rows[1],
            slot=rows[2],
            slots=int(slot.max()) + 1,
            pool=pool,
            projected=self._projected[name],
            all_strings=self._strings,
        )
        hoist = getattr(self._nets[name], "hoist", None)
        return replace(calls, hoisted=hoist(calls)) if hoist else calls

    def _columns(self, rows: Any) -> tuple[Tensor, ...]:
        return torch.from_numpy(rows.T.copy()).to(self._device).unbind()

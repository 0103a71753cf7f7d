"""One split of the data set, served in batches. Images are rendered as they are asked for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from corefnmn import grid
from corefnmn.config import TrainingConfig
from corefnmn.data import augment
from corefnmn.data.batch import Batch
from corefnmn.data.mnist_dialog import store
from corefnmn.data.mnist_dialog.render import render
from corefnmn.data.mnist_dialog.truth import Scene
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.checker import diagnose
from nmn_lang.errors import NmnError, raise_errors
from nmn_lang.lowering import lower
from nmn_lang.parser import parse
from nmn_lang.program import Program
from nmn_lang.tree import Statement


class MnistDialog:
    def __init__(self, data: Path | str, split: str) -> None:
        stored = store.read(Path(data), split)
        self.vocabulary = grid.vocabulary()
        self.digest = stored.digest
        self._name = f"{data}: {split}"
        self._strings, self._arrays = stored.strings, stored.arrays
        self._statements: dict[int, Statement] = {}
        self._tables: dict[tuple[str, int], list[Table]] = {}

    def __len__(self) -> int:
        return len(self._arrays["cells"])

    def scene(self, index: int) -> Scene:
        """The truth about an image."""
        if not 0 <= index < len(self):
            raise NmnError(f"{self._name} has no image {index}: they run from 0 to {len(self) - 1}")
        return Scene(self._arrays["cells"][index].tolist())

    def pixels(self, indices: Sequence[int]) -> Tensor:  # [B, 112, 112, 3] uint8
        return render(*self._ink_and_cells(indices))

    def programs(self, index: int, group: str = "dialogs") -> list[Program]:
        """The gold program of each dialog about an image; the other group is `practice`."""
        rows = self._arrays[f"{group}/program"][index].tolist()
        return [Program(map(self._statement, row)) for row in rows]

    def batch(self, indices: Sequence[int]) -> Batch:
        return self._batch(self.pixels(indices), indices, ["dialogs"])

    def training_batch(
        self, indices: Sequence[int], config: TrainingConfig, rng: np.random.Generator
    ) -> Batch:
        ink, cells = self._ink_and_cells(indices)
        ink = augment.warp(ink.flatten(0, 1), config.warp, rng).view_as(ink)
        pixels = augment.degrade(render(ink, cells), config.degrade, rng)
        return self._batch(pixels, indices, ["dialogs", "practice"][: 1 + config.practice])

    def records(self, indices: Sequence[int]) -> list[dict[str, object]]:
        strings = self._strings
        columns = np.stack([self._arrays[c][list(indices)] for c in store.DIALOG_COLUMNS], -1)
        return [
            {
                "image": index,
                "dialog": dialog,
                "round": number,
                "type": strings["types"][kind],
                "question": strings["questions"][question],
                "program": strings["programs"][program],
                "distance": distance or None,
                "answer": strings["answers"][answer],
            }
            for index, dialogs in zip(indices, columns.tolist(), strict=True)
            for dialog, rounds in enumerate(dialogs)
            for number, (program, answer, question, kind, distance) in enumerate(rounds, 1)
        ]

    def _ink_and_cells(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        rows = list(indices)
        ink = self._arrays["digits"][self._arrays["handwriting"][rows]]
        return torch.from_numpy(ink) / 255, torch.from_numpy(self._arrays["cells"][rows])

    def _batch(self, pixels: Tensor, indices: Sequence[int], groups: list[str]) -> Batch:
        batch = Batch(pixels, [], [], [], [])
        for group in groups:
            for row, index in enumerate(indices):
                tables = self._compiled(group, index)
                batch.tables.extend(tables)
                batch.image.extend([row] * len(tables))
            answers = self._arrays[f"{group}/answer"][list(indices)]
            is_round = answers >= 0  # and not a caption
            scored = self._arrays.get(f"{group}/scored")
            scored = is_round if scored is None else scored[list(indices)] > 0
            batch.answers.extend(self._strings["answers"][i] for i in answers[is_round].tolist())
            batch.scored.extend(scored[is_round].tolist())
        return batch

    def _compiled(self, group: str, index: int) -> list[Table]:
        if (group, index) not in self._tables:
            programs = self.programs(index, group)
            self._tables[group, index] = [tabulate(lower(program)) for program in programs]
        return self._tables[group, index]

    def _statement(self, number: int) -> Statement:
        if number not in self._statements:
            text = self._strings["programs"][number]
            statements = parse(text, name=f"{self._name}: program {number}").statements
            raise_errors(diagnose(statements, need_pool=False))
            self._statements[number] = statements[0]
        return self._statements[number]

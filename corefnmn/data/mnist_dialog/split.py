"""One split of the regenerated set. Images are rendered as they are asked for."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from corefnmn.config import TrainingConfig
from corefnmn.data import augment
from corefnmn.data.dialogs import Example
from corefnmn.data.mnist_dialog import english, store, wordings
from corefnmn.data.mnist_dialog.render import render
from corefnmn.data.mnist_dialog.truth import Scene
from corefnmn.vocabulary import Vocabulary
from nmn_lang.checker import diagnose
from nmn_lang.errors import NmnError, raise_errors
from nmn_lang.parser import parse
from nmn_lang.tree import Statement


class MnistDialog:
    wordings = staticmethod(wordings.draw)

    def __init__(self, data: Path | str, split: str) -> None:
        stored = store.read(Path(data), split)
        self.digest = stored.digest
        self._name = f"{data}: {split}"
        self._strings, self._arrays = stored.strings, stored.arrays
        self._statements: dict[int, Statement] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        asked = np.unique(self._arrays["dialogs/question"]).tolist()
        return english.vocabulary([*wordings.texts(), *self._looked_up("questions", asked)])

    def __len__(self) -> int:
        return len(self._arrays["cells"])

    def scene(self, index: int) -> Scene:
        """The truth about an image."""
        if not 0 <= index < len(self):
            raise NmnError(f"{self._name} has no image {index}: they run from 0 to {len(self) - 1}")
        return Scene(self._arrays["cells"][index].tolist())

    def pixels(self, indices: Sequence[int]) -> Tensor:  # [B, 112, 112, 3] uint8
        return render(*self._ink_and_cells(indices))

    def augmented(
        self, indices: Sequence[int], config: TrainingConfig, rng: np.random.Generator
    ) -> Tensor:
        ink, cells = self._ink_and_cells(indices)
        ink = augment.warp(ink.flatten(0, 1), config.warp, rng).view_as(ink)
        return augment.degrade(render(ink, cells), config.degrade, rng)

    def dialogs(self, index: int) -> list[Example]:
        return [
            Example(
                tuple(map(self._statement, programs)),
                self._looked_up("answers", answers),
                self._looked_up("questions", questions),
                types=self._looked_up("types", types),
                distances=tuple(distance or None for distance in distances),
            )
            for programs, answers, questions, types, distances in self._rows(
                store.DIALOG_COLUMNS, index
            )
        ]

    def practice(self, index: int) -> list[Example]:
        dialogs = []
        for programs, answers, scored in self._rows(store.PRACTICE_COLUMNS, index):
            rounds = [i for i, answer in enumerate(answers) if answer >= 0]  # and not a caption
            dialogs.append(
                Example(
                    tuple(map(self._statement, programs)),
                    self._looked_up("answers", [answers[i] for i in rounds]),
                    unscored=frozenset(n for n, i in enumerate(rounds) if not scored[i]),
                )
            )
        return dialogs

    def _rows(self, columns: Sequence[str], index: int) -> list[tuple[list[int], ...]]:
        return list(zip(*(self._arrays[column][index].tolist() for column in columns), strict=True))

    def _looked_up(self, table: str, numbers: list[int]) -> tuple[str, ...]:
        return tuple(map(self._strings[table].__getitem__, numbers))

    def _ink_and_cells(self, indices: Sequence[int]) -> tuple[Tensor, Tensor]:
        rows = list(indices)
        ink = self._arrays["digits"][self._arrays["handwriting"][rows]]
        return torch.from_numpy(ink) / 255, torch.from_numpy(self._arrays["cells"][rows])

    def _statement(self, number: int) -> Statement:
        if number not in self._statements:
            text = self._strings["programs"][number]
            statements = parse(text, name=f"{self._name}: program {number}").statements
            raise_errors(diagnose(statements, need_pool=False))
            self._statements[number] = statements[0]
        return self._statements[number]

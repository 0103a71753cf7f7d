"""One split of the regenerated set. Images are rendered as they are asked for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.datasets import augment
from corefnmn.datasets.dialogs import Columns, Dialogs
from corefnmn.datasets.ground_truth import GroundTruth, Positions
from corefnmn.datasets.mnist_dialog import english, examination, store, wordings
from corefnmn.datasets.mnist_dialog.glyphs import glyphs
from corefnmn.datasets.mnist_dialog.render import render
from corefnmn.datasets.mnist_dialog.truth import Scene
from corefnmn.datasets.split import Split
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import WORDS
from nmn_lang.compiler.checker import diagnose
from nmn_lang.errors import NmnError, raise_errors
from nmn_lang.syntax.constructors import Count, Find
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Node, Statement


class MnistDialog(Split):
    wording = staticmethod(wordings.draw_one)

    def __init__(self, data: Path | str, split: str) -> None:
        stored = store.read(Path(data), split)
        self._data, self._digest = data, stored.digest
        self._name = f"{data}: {split}"
        self._strings, self._arrays = stored.strings, stored.arrays
        self._statements: dict[int, Statement] = {}
        self._scenes: dict[torch.device, list[Tensor]] = {}

    @property
    def digest(self) -> str:
        return self._digest

    def valid_split(self) -> Split:
        return MnistDialog(self._data, "valid")

    @cached_property
    def vocabulary(self) -> ClosedVocabulary:
        asked = np.unique(self._arrays["dialogs/question"]).tolist()
        return english.vocabulary(self._strings["questions"][i] for i in asked)

    def __len__(self) -> int:
        return len(self._arrays["cells"])

    def scene(self, index: int) -> Scene:
        """The truth about an image."""
        if not 0 <= index < len(self):
            raise NmnError(f"{self._name} has no image {index}: they run from 0 to {len(self) - 1}")
        return Scene(self._arrays["cells"][index].tolist())

    def pixels(self, indices: Sequence[int]) -> Tensor:  # [B, 112, 112, 3] uint8
        return self.render(self.fetch(indices))

    def fetch(self, indices: Sequence[int]) -> Tensor:
        return torch.tensor(indices)

    def render(
        self, fetched: Tensor, warps: Tensor | None = None, typefaces: Tensor | None = None
    ) -> Tensor:
        digits, handwriting, cells = self._scenes_on(fetched.device)
        ink = digits.index_select(0, handwriting.index_select(0, fetched).flatten()) / 255
        cells, is_linear = cells.index_select(0, fetched), None
        if typefaces is not None:
            rows = 10 * typefaces.clamp(min=0) + cells[..., 0]
            printed = glyphs(fetched.device).index_select(0, rows.flatten()) / 255
            ink = torch.where(typefaces.view(-1, 1, 1) < 0, ink, printed)
            is_linear = typefaces >= augment.TYPEFACES // 4  # the rest keep the data set's look
        if warps is not None:
            ink = augment.warp(ink, warps.flatten(0, 1))
        return render(ink.view(len(fetched), -1, *ink.shape[1:]), cells, is_linear)

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        rows = np.asarray(indices)
        stored = [self._arrays[name][rows] for name in store.DIALOG_COLUMNS]
        kinds = [np.broadcast_arrays(*stored, 1, 1)]  # each column is [images, dialogs, statements]
        if practice:
            program, answer, scored = (self._arrays[name][rows] for name in store.PRACTICE_COLUMNS)
            kinds.append(np.broadcast_arrays(program, answer, -1, -1, 0, scored, answer >= 0))
        columns = (
            np.concatenate(parts, None, dtype=np.int64) for parts in zip(*kinds, strict=True)
        )
        image = np.concatenate([np.arange(len(rows)).repeat(k[0].shape[1]) for k in kinds])
        lengths = np.concatenate([np.full(k[0][..., 0].size, k[0].shape[2]) for k in kinds])
        dialog = np.arange(len(image)).repeat(lengths)
        words = (self._strings[table] for table in ("answers", "questions", "types"))
        return Dialogs(image, dialog, Columns(*columns), self._statement, *words)

    def thinned(self, dialogs: Dialogs, every: int) -> Dialogs:
        """The simplest rounds count one word. They lose their English, to spare the generator."""
        columns = dialogs.columns
        is_whole = (dialogs.image[dialogs.dialog] % every == 0) & (columns.question >= 0)
        columns = columns._replace(question=np.where(is_whole, columns.question, -1))
        return replace(dialogs, columns=columns).only(is_whole | self._counts[columns.program])

    @cached_property
    def _counts(self) -> NDArray[np.bool_]:
        """For each stored program, whether it is like Count(Find[7])."""
        counts = {infix(Count(Find(word))) for word in WORDS}
        return np.array([text in counts for text in self._strings["programs"]])

    def has_ground_truth(self, index: int) -> bool:
        return True

    def ground_truth(self, index: int, positions: Positions) -> list[GroundTruth]:
        scene, dialogs = self.scene(index), []
        columns = (
            self._arrays[f"dialogs/{name}"][index].tolist() for name in ("program", "distance")
        )
        for programs, distances in zip(*columns, strict=True):
            rounds = [cast(Node, self._statement(number)) for number in programs]
            dialogs.append(examination.ground_truth(scene, rounds, distances))
        return [*dialogs, examination.ground_truth(scene, examination.survey(Random(index)))]

    def _scenes_on(self, device: torch.device) -> list[Tensor]:
        """Every digit and every scene, copied to a device once."""
        if device not in self._scenes:
            digits, handwriting, cells = (
                self._arrays[n] for n in ("digits", "handwriting", "cells")
            )
            arrays = digits, handwriting.astype(np.int64), cells
            self._scenes[device] = [torch.from_numpy(array).to(device) for array in arrays]
        return self._scenes[device]

    def _statement(self, number: int) -> Statement:
        if number not in self._statements:
            text = self._strings["programs"][number]
            statements = parse(text, name=f"{self._name}: program {number}").statements
            raise_errors(diagnose(statements, need_pool=False))
            self._statements[number] = statements[0]
        return self._statements[number]

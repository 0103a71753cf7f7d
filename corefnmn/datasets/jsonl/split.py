"""One split of a JSON Lines file. Images are read as they are asked for."""

import logging
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.core import plugins
from corefnmn.core.bound_program import lacking
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.dialogs import Dialogs, Line, Wording, without_refer
from corefnmn.datasets.ground_truth import GroundTruth, derive_ground_truth
from corefnmn.datasets.jsonl import records, words
from corefnmn.datasets.jsonl.records import Record, Round
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.datasets.split import Split
from corefnmn.datasets.split_names import split_named
from corefnmn.families.classifier import answer_warnings, own_data
from corefnmn.families.classifier.network import Network
from corefnmn.io.formats import at
from corefnmn.io.images import read_image
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, printable
from nmn_lang.signatures import is_reserved
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node, rewritten

_log = logging.getLogger(__name__)
_KEPT_BYTES = 2**30  # of decoded images
_SAMPLE = 16  # images that tell whether the data is of digit grids


class JsonLines(Split):
    def __init__(self, path: Path, split: str, config: ModelConfig) -> None:
        split = split_named(split)
        stored = records.read(path, split, config.grid)
        if not stored.records:
            hint = f"it has {' and '.join(stored.splits)}" if stored.splits else "it is empty"
            raise NmnError(f"{path} has no line of the split {split}", hint=hint)
        self._path, self._config, self._stored = path, config, stored
        self._pixels: dict[str, NDArray[np.uint8]] = {}
        self._swaps: Swaps | None = None
        self._about = _by_image(stored.records)

    @property
    def digest(self) -> str:
        return self._stored.digest

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return words.vocabulary(self._rounds(), self._config.positions)

    @property
    def has_questions(self) -> bool:
        return all(round_.question is not None for round_ in self._rounds())

    def __len__(self) -> int:
        return len(self._about)

    def image_name(self, index: int) -> str:
        return self._about[index][0].image

    def image_files(self) -> list[str]:
        return [about[0].image for about in self._about]

    def fetch(self, indices: Sequence[int]) -> Tensor:
        return torch.from_numpy(np.stack([self._read(self._about[i][0]) for i in indices]))

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        about = [(row, record) for row, i in enumerate(indices) for record in self._about[i]]
        lines = [
            [Line(r.program, r.answer, r.question, r.type) for r in d.rounds] for _, d in about
        ]
        return Dialogs.of(lines, [row for row, _ in about])

    def wording(self, rng: Random) -> Wording | None:
        return self._swaps.draw(rng) if self._swaps else None

    def ground_truth(self, index: int) -> list[GroundTruth]:
        return [_worked(d.rounds) for d in self._about[index] if any(r.maps for r in d.rounds)]

    def fitted(self, config: ModelConfig) -> ModelConfig:
        """It takes the modules of one's own that the programs use."""
        own = {}
        for place, round_ in self._places():
            if round_.program is None:
                raise NmnError(
                    f"{place}: a training round needs a program",
                    hint="write one; nmn label proposes them for questions in VisDial's format",
                )
            for name in _own_modules(round_.program):
                if name not in config.modules and name not in plugins.additions():
                    hint = "give it one with corefnmn.register"
                    raise NmnError(f"{place}: {name} has a signature, but no network", hint=hint)
                own[name] = name
        sample = (self._read(about[0]) for about in self._about[:: 1 + len(self) // _SAMPLE])
        grids = (
            config.digit_grids and np.mean(list(map(answer_warnings.is_digit_grid, sample))) > 0.5
        )
        return replace(config, modules=own | config.modules, digit_grids=bool(grids))

    def for_training(self, network: Network) -> tuple[Split, Split]:
        """Questions count only if something learns from them."""
        generator = network.generator
        learns = generator is not None and generator.training
        asked = bool(network.baseline) or (learns and bool(words.questions(self._rounds())))
        train = self._read_by(network, keep_questions=asked)
        own_data.check(network, list(train._places()))
        if network.config.baseline == "question":
            train._require("question", "the question baseline reads nothing else")
        if asked and generator is not None:
            train._refuse_longer(generator.limit)
            questions = words.questions(train._rounds())
            train._swaps = Swaps(questions, generator.lexicon)
            own_data.report_texts(*words.found(questions, generator.lexicon))
        if "valid" not in self._stored.splits:
            _log.warning("%s has no valid split, so training images stand in for it", self._path)
            return train, train
        valid = JsonLines(self._path, "valid", self._config)
        if not (asked and generator is not None and valid.has_questions):
            valid._require("program", "it is validated on gold programs")
            valid = valid._runnable(network)
        return train, valid._read_by(network, keep_questions=asked, strict=False)

    def for_scoring(self, network: Network, *, gold: bool) -> Split:
        if network.baseline is None and gold:
            self._require("program", "gold programs are to be run")
        elif network.config.baseline != "image":
            self._require("question", "only gold programs run without one")
        known = network.vocabulary.answer_ids
        if count := sum(round_.answer not in known for round_ in self._rounds()):
            _log.warning("rounds whose answer the model lacks, and so gets wrong: %d", count)
        return self._read_by(network, keep_questions=True, strict=gold)

    def _rounds(self) -> list[Round]:
        return [round_ for _, round_ in self._numbered()]

    def _numbered(self) -> Iterator[tuple[tuple[Record, int], Round]]:
        dialogs = (record for about in self._about for record in about)
        return (((d, n), round_) for d in dialogs for n, round_ in enumerate(d.rounds, 1))

    def _places(self) -> Iterator[tuple[str, Round]]:
        return ((record.place(number), round_) for (record, number), round_ in self._numbered())

    def _require(self, key: str, reason: str) -> None:
        for place, round_ in self._places():
            if getattr(round_, key) is None:
                raise NmnError(f"{place}: it needs a {key}, since {reason}")

    def _refuse_longer(self, limit: int) -> None:
        for place, round_ in self._places():
            if round_.question and round_.program is not None and round_.program.size > limit:
                message = f"{place}: the generator cannot write {round_.program.size} modules"
                raise NmnError(message, hint=f"model.max_modules is {limit}; raise it in --config")

    def _with(self, kept: list[Record]) -> "JsonLines":
        other = copy(self)
        other._about = _by_image(kept)
        return other

    def _read_by(
        self, network: Network, *, keep_questions: bool, strict: bool = True
    ) -> "JsonLines":
        """With each text as the model's word. Unless `strict`, what it cannot read stays."""
        read = _reader(network)

        def round_read(round_: Round, place: str) -> Round:
            question, program = round_.question if keep_questions else None, round_.program
            try:
                with at(place):
                    if program is not None and network.baseline is None:
                        maps = {read(tree): cells for tree, cells in round_.maps.items()}
                        round_ = replace(round_, program=read(program), maps=maps)
            except NmnError:
                if strict:
                    raise
            return replace(round_, question=question)

        return self._with(
            [
                replace(
                    d, rounds=tuple(round_read(r, d.place(n)) for n, r in enumerate(d.rounds, 1))
                )
                for about in self._about
                for d in about
            ]
        )

    def _runnable(self, network: Network) -> "JsonLines":
        """Without the dialogs that use words or modules which training never shows."""
        read, kept, faults = _reader(network), [], []
        for record in self._stored.records:
            try:
                with at(record.origin):
                    for round_ in record.rounds if network.baseline is None else ():
                        read(round_.program)
                kept.append(record)
            except NmnError as error:
                faults.append(error)
        if not kept:
            raise faults[0]
        if faults:
            first = f"{faults[0].diagnostics[0].place}{faults[0].message}"
            _log.warning("valid dialogs left out: %d, as %s", len(faults), printable(first))
        return self._with(kept)

    def _read(self, record: Record) -> NDArray[np.uint8]:
        pixels = self._pixels.get(record.image)
        if pixels is None:
            with at(record.origin):
                pixels = read_image(record.image, self._config.image_size).pixels
            if len(self._pixels) * pixels.nbytes < _KEPT_BYTES:
                self._pixels[record.image] = pixels
        return pixels


def _by_image(dialogs: list[Record]) -> list[list[Record]]:
    about: dict[str, list[Record]] = {}
    for record in dialogs:
        about.setdefault(record.image, []).append(record)
    return list(about.values())


def _own_modules(program: Node) -> list[str]:
    return [n.module for n in Program([program]).nodes() if not is_reserved(n.module)]


def _reader(network: Network) -> Callable[[Node | None], Node]:
    modules = network.module_names

    def word(_: int, node: Node) -> tuple[str, str | None]:
        if node.module not in modules:
            raise lacking(node.module, node.span)
        return node.module, network.vocabulary.read(node.module, node.argument, node.word_span)

    @cache
    def read(program: Node) -> Node:
        plain = program if network.config.refer else without_refer(program)
        assert isinstance(plain, Node)
        result = rewritten(plain, word)
        network.adopt(_own_modules(program))
        return result

    return read


def _worked(rounds: tuple[Round, ...]) -> GroundTruth:
    programs = [round_.program for round_ in rounds if round_.program is not None]
    answers = [round_.answer for round_ in rounds]
    return derive_ground_truth(
        programs, answers, lambda number, tree: rounds[number - 1].maps.get(tree)
    )

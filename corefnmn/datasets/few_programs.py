"""Withholds the programs of all but a few images, for experiments on learning from answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import cast

import numpy as np
from torch import Tensor

from corefnmn.core.sketch import PAPER_MODULES
from corefnmn.datasets.dialogs import Dialogs, Wording
from corefnmn.datasets.jsonl.records import Record
from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.datasets.jsonl.swaps import Swaps
from corefnmn.datasets.split import Split
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.errors import NmnError
from nmn_lang.syntax.tree import Node


def with_few_programs(examples: Split, count: int, seed: int, *, keep_others: bool) -> Split:
    """The split with the programs of `count` images, which the seed chooses.

    Unless `keep_others`, the other images are left out.
    """
    if count > len(examples):
        raise NmnError(f"training.labelled_images is {count}, of only {len(examples):,} images")
    if not (count or keep_others):
        raise NmnError("with training.labelled_images and candidates at 0, nothing can be learned")
    kept = sorted(np.random.default_rng([seed, 4]).permutation(len(examples))[:count].tolist())
    if not isinstance(examples, JsonLines):
        return FewPrograms(examples, kept, keep_others=keep_others)
    names = set(map(examples.image_name, kept))
    records = [r for r in examples.records if keep_others or r.image in names]
    return examples.with_records([r if r.image in names else _withheld(r) for r in records])


def _withheld(record: Record) -> Record:
    for number, round_ in enumerate(record.rounds, 1):
        if round_.question is None:
            raise NmnError(f"{record.place(number)}: it needs a question, to lose its program")
    return replace(record, rounds=tuple(replace(r, program=None, maps={}) for r in record.rounds))


class FewPrograms(Split):
    """MNIST Dialog with only the programs of the images `kept`.

    The practice dialogs and the grammar's wordings are programs too, so they are withheld. The
    lexicon, which says what each word can mean, is not.
    """

    def __init__(self, examples: Split, kept: list[int], *, keep_others: bool) -> None:
        self._examples, self._kept = examples, kept
        self._images = np.arange(len(examples)) if keep_others else np.array(kept)
        self._swaps: Swaps | None = None
        if kept and (lexicon := examples.vocabulary.lexicon):
            dialogs = examples.dialogs(kept)
            pairs = zip(dialogs.columns.question, dialogs.columns.program.tolist(), strict=True)
            asked = Counter(
                (dialogs.questions[q], cast(Node, dialogs.statement(p))) for q, p in pairs
            )
            self._swaps = Swaps(asked, lexicon)

    @property
    def vocabulary(self) -> ClosedVocabulary:
        whole = self._examples.vocabulary
        return replace(whole, lexicon=whole.lexicon and whole.lexicon.with_only(PAPER_MODULES))

    @property
    def digest(self) -> str:
        return self._examples.digest

    @property
    def has_programs(self) -> bool:
        return len(self._kept) == len(self)

    def __len__(self) -> int:
        return len(self._images)

    def fetch(self, indices: Sequence[int]) -> Tensor:
        return self._examples.fetch(self._images[indices].tolist())

    def render(
        self, fetched: Tensor, warps: Tensor | None = None, typefaces: Tensor | None = None
    ) -> Tensor:
        return self._examples.render(fetched, warps, typefaces)

    def dialogs(self, indices: Sequence[int], practice: bool = False) -> Dialogs:
        images = self._images[indices]
        dialogs = self._examples.dialogs(images.tolist())
        is_kept = np.isin(images, self._kept)[dialogs.image[dialogs.dialog]]
        program = np.where(is_kept, dialogs.columns.program, -1)
        return replace(dialogs, columns=dialogs.columns._replace(program=program))

    def wording(self, rng: Random) -> Wording | None:
        return self._swaps.draw(rng) if self._swaps else None

    def valid_split(self) -> Split:
        return self._examples.valid_split()

"""One split of the prepared data, indexed by dialog. Options and features stay on disk."""

import json
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from corefnmn.core.sentences import Sentences
from corefnmn.datasets.dialogs import without_refer
from corefnmn.datasets.split_names import split_named
from corefnmn.datasets.visdial import store
from corefnmn.io import hdf5
from corefnmn.io.features.store import FeatureFiles
from corefnmn.text.lexicon import Lexicon
from nmn_lang.backend.arrays import Index, places_in_runs, spans
from nmn_lang.errors import NmnError
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

BLANK_GRID = (1, 2)  # of data without features
_SAMPLED = 100  # options, for a round that lists none
_NEAR, _SORTED_WORDS = 50, 6  # questions to either side count as alike, sorted by so many words
_NONE = -100
_log = logging.getLogger(__name__)


class Lines(NamedTuple):
    """The lines of a batch of dialogs, in order. A line is a caption or a round."""

    number: Index  # the line's index in the split
    dialog: Index  # its dialog's index in the batch
    place: Index  # its round, or 0 for a caption
    answer: Index  # a sentence id, or -1
    text: Sentences
    with_answer: Sentences  # the text, then its answer or else one unknown word


class FeatureBatch(NamedTuple):
    """A batch of images' stored features, with their boxes if the positions are regions."""

    features: Tensor  # [B, N, D] float16
    boxes: Tensor | None
    valid: Tensor | None = None  # [B, N], if images differ in their number of regions


class VisDial:
    """One split of prepared VisDial. Call `use_lexicon` before asking for word ids or layouts."""

    def __init__(self, data: str | Path, split: str) -> None:
        self.path, self.name = store.path_of(data), split_named(split)
        with store.opened(self.path) as file:
            self.splits = store.splits_in(file, data, required=self.name)
            if "layout" not in file[self.name]:
                hint = "prepare it again with spaCy installed, or with --labels"
                raise NmnError(
                    f"{data} has no programs, so it is only for the photo model", hint=hint
                )
            group, self.digest = file[self.name], str(file.attrs["sha256"])
            self.words = hdf5.strings(file, "words")
            self._layouts = hdf5.strings(file, "layouts")
            self._tokens, self._ends = file["tokens"][:], file["ends"][:]
            self.image_ids, self._spans = group["image_id"][:], group["spans"][:]
            self._first, self.text, self.answer, self._layout, self.row, self._truth = (
                group[name][:].astype(np.int64)
                for name in ("first", "text", "answer", "layout", "row", "truth")
            )
            self.dense = dict(zip(group["dense"][:].tolist(), group["relevance"][:], strict=True))
            self.vectors = file["vectors"][:] if "vectors" in file else None
            self._feature_paths = json.loads(file.attrs["features"])
            self._has_photos = "images" in file.attrs
        self.lists_any = bool(self.row.max() >= 0)  # whether some round has options
        self.has_options = self.lists_any and bool((self.row[self.answer >= 0] >= 0).all())

    def __len__(self) -> int:
        return len(self.image_ids)

    @cached_property
    def features(self) -> FeatureFiles | None:
        """The feature files, or None if the images are blank."""
        paths = store.located(self.path, self._feature_paths, Path.is_file)
        if self._has_photos and not paths:
            message = "the %s split of %s has photos but no features, so this model sees none"
            _log.warning(message, self.name, self.path)
        found = FeatureFiles(paths) if paths else None
        for image in self.image_ids.tolist():
            if found is not None and image not in found:
                raise NmnError(f"image {image} of {self.path} is no longer in {paths[0]}")
        return found

    @property
    def with_truths(self) -> Index:
        """The dialogs in which a round that would be ranked has a true answer."""
        truth = self._truth if self.lists_any else self.answer
        return np.flatnonzero(np.maximum.reduceat(truth, self._first[:-1]) >= 0)

    @cached_property
    def with_dense(self) -> Index:
        """The dialogs in which a round has dense labels."""
        return np.unique(self._first.searchsorted(list(self.dense), side="right") - 1)

    @cached_property
    def modules(self) -> set[str]:
        """The names of the modules in this split's programs."""
        return {name for i in np.unique(self._layout) for name in self._layouts[i].split()}

    def use_lexicon(self, lexicon: Lexicon, refer: bool) -> None:
        """Number words and modules as a model does. Without `refer`, Find replaces Refer."""
        self._ids = np.array([lexicon.word_ids.get(word, 0) for word in self.words])
        self._lexicon, self._refer = lexicon, refer
        vars(self).pop("_trees", None)
        vars(self).pop("_programs", None)

    def word_counts(self) -> Index:
        """How often each of `words` occurs in this split's captions, questions and answers."""
        sentences = np.concatenate([self.text, self.answer[self.answer >= 0]])
        uses = np.bincount(sentences, minlength=len(self._ends) - 1).repeat(np.diff(self._ends))
        return np.bincount(self._tokens, uses, len(self.words)).astype(np.int64)

    def strings(self, sentences: Sequence[int] | Index) -> list[str]:
        """The text of these sentence ids."""
        found: list[str] = self._strings[sentences].tolist()
        return found

    def sentences(self, sentences: Index, then: Index | None = None) -> Sentences:
        """The padded word ids of these sentence ids.

        With `then`, each is followed by that sentence, or for -1 by the unknown word.
        """
        parts = [sentences] if then is None else [sentences, then]
        sizes = [np.where(p < 0, 1, self._ends[p + 1] - self._ends[p]) for p in parts]
        lengths, before = np.sum(sizes, axis=0), np.zeros_like(sizes[0])
        items = np.zeros((len(sentences), lengths.max()), np.int64)
        for part, size in zip(parts, sizes, strict=True):
            tokens, row = spans(self._ends[part], size * (part >= 0))
            items[row, before[row] + places_in_runs(row)] = self._ids[self._tokens[tokens]]
            before = size
        return Sentences(torch.from_numpy(items), torch.from_numpy(lengths))

    def lines(self, dialogs: Index) -> Lines:
        """Collate the captions and rounds of these dialogs."""
        index, dialog = self.lines_of(dialogs)
        text, answer = self.text[index], self.answer[index]
        sentences = self.sentences(text), self.sentences(text, answer)
        return Lines(index, dialog, places_in_runs(dialog), answer, *sentences)

    def rounds_of(self, dialogs: Index) -> Index:
        """The line numbers of these dialogs' rounds, without their captions."""
        index, dialog = self.lines_of(dialogs)
        return index[places_in_runs(dialog) > 0]

    def plausible_answers(self, rounds: Index, each: int, rng: np.random.Generator) -> Index:
        """Sample `each` negatives for each round, from the answers to similar questions.

        Half of VisDial's own options are chosen in that way.
        """
        order, place = self._by_question
        near = place[rounds].repeat(each) + rng.integers(-_NEAR, _NEAR + 1, len(rounds) * each)
        answers: Index = self.answer[order[near % len(order)]]
        return answers

    def options(self, lines: Lines, rounds: Index) -> tuple[Index, Index]:
        """The listed options of these rounds [n, K], and the true one's index or -1."""
        index = lines.number[rounds]
        rows, places = np.unique(self.row[index].clip(min=0), return_inverse=True)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
        with store.opened(self.path) as file:
            listed = file[self.name]["options"]
            options = np.concatenate([listed[run[0] : run[-1] + 1] for run in runs])
        return options[places].astype(np.int64), self._truth[index]

    def sampled_options(self, lines: Lines, rounds: Index) -> tuple[Index, Index]:
        """Like `options`, for a split that lists none: the true answer, then others of the split.

        A round gets the same ones on every call.
        """
        distinct, rows = self._distinct, []
        for line in lines.number[rounds].tolist():
            rng, answer = np.random.default_rng(line), self.answer[line]
            others = rng.choice(distinct, min(_SAMPLED, len(distinct)), replace=False)
            rows.append([answer, *others[others != answer][: len(others) - 1]])
        return np.array(rows), np.zeros(len(rows), np.int64)

    def image_features(self, image_ids: Index) -> tuple[FeatureBatch, Index]:
        """The features of the distinct images among these, and each id's row in them."""
        distinct, places = np.unique(image_ids, return_inverse=True)
        if (stored := self.features) is None:
            batch = FeatureBatch(torch.zeros(len(distinct), BLANK_GRID[1], 1).half(), None)
        else:
            ids = distinct.tolist()
            regions = None if stored.grid else stored.boxes(ids), stored.valid(ids)
            boxes, valid = (None if part is None else torch.from_numpy(part) for part in regions)
            batch = FeatureBatch(torch.from_numpy(stored.read(ids)), boxes, valid)
        return batch, places.reshape(image_ids.shape)

    def layouts(self, lines: Lines) -> list[Node]:
        """Each line's labelled program, without its texts."""
        return [self._trees[number] for number in self._layout[lines.number].tolist()]

    def programs(self, lines: Lines, rows: Index) -> tuple[Tensor, Tensor]:
        """The generator's targets: tokens [q, S] with one END, and `word_weights` [q, S, L]."""
        tokens = self._programs[self._layout[lines.number[rows]]]
        tokens = tokens[:, : (tokens >= 0).sum(1).max()]
        return torch.from_numpy(tokens.copy()), self.word_weights(lines, rows, tokens.shape[1])

    def word_weights(self, lines: Lines, rows: Index, tokens: int = store.MAX_MODULES) -> Tensor:
        """The labelled word attention, uniform over each token's span: [q, tokens, L]."""
        bits = np.pad(self._spans[lines.number[rows]], ((0, 0), (0, 1)))[:, :tokens, None]
        words = (bits >> np.arange(int(lines.text.lengths[rows].max())) & 1).astype(np.float32)
        words /= words.sum(2, keepdims=True).clip(min=1)
        return torch.from_numpy(words)

    def label(self, line: int) -> tuple[Node, list[int]]:
        """A line's layout, and each token's words as a bit mask."""
        return _tree(self._layouts[self._layout[line]]), self._spans[line].tolist()

    def lines_of(self, dialogs: Index) -> tuple[Index, Index]:
        """The line numbers of these dialogs, and for each line its index into `dialogs`."""
        return spans(self._first[dialogs], self._first[dialogs + 1] - self._first[dialogs])

    @cached_property
    def _strings(self) -> NDArray[np.object_]:
        with store.opened(self.path) as file:
            return np.array(hdf5.strings(file, "sentences"), object)

    @cached_property
    def _by_question(self) -> tuple[Index, Index]:
        """The answered lines in the order of their questions' words, and each line's place."""
        lines = np.flatnonzero(self.answer >= 0)
        start, end = self._ends[self.text[lines]], self._ends[self.text[lines] + 1]
        words = [self._tokens[np.minimum(start + i, end - 1)] for i in range(_SORTED_WORDS)]
        order, place = lines[np.lexsort(words[::-1])], np.zeros_like(self.answer)
        place[order] = np.arange(len(order))
        return order, place

    @cached_property
    def _distinct(self) -> Index:
        return np.unique(self.answer[self.answer >= 0])

    @cached_property
    def _trees(self) -> dict[int, Node]:
        """The split's layouts. They may hold modules that the generator cannot write."""
        trees = {}
        for number in np.unique(self._layout).tolist():
            tree = _tree(self._layouts[number])
            root = tree if self._refer else without_refer(tree)
            assert isinstance(root, Node)
            trees[number] = root
        return trees

    @cached_property
    def _programs(self) -> Index:
        """The train split's layouts, as the generator's tokens."""
        modules = self._lexicon.modules
        tokens = np.full((len(self._layouts), store.MAX_MODULES + 1), _NONE)
        for number, root in self._trees.items():
            names = [node.module for node in Program([root]).nodes()]
            tokens[number, : len(names) + 1] = [*map(modules.index, names), len(modules)]
        return tokens


def _tree(layout: str) -> Node:
    (root,) = parse(layout).statements
    assert isinstance(root, Node)
    return root

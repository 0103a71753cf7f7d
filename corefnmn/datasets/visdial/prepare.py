"""`nmn data visdial`: the official files to one data set. Dialogs pass through one at a time."""

import hashlib
import json
import logging
import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets import image_folders
from corefnmn.datasets.overlap import Overlap, option_for
from corefnmn.datasets.visdial import checks, programs, store, vectors
from corefnmn.datasets.visdial.official import Dialog, DialogFile, Round
from corefnmn.datasets.visdial.round_files import read_dense
from corefnmn.io import files, hdf5
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.progress import progress
from corefnmn.io.protection import note_inputs, protecting_inputs
from corefnmn.text.lexicon import UNKNOWN, answer_words, bare_words
from nmn_lang.errors import NmnError
from nmn_lang.syntax.tree import Node

_log = logging.getLogger(__name__)
_OPTION_ROWS = 10_000  # that are held before they are written


@protecting_inputs()
def prepare(
    out: Path,
    splits: Mapping[str, files.OneOrMore],
    *,
    features: Sequence[Path] = (),
    images: Sequence[Path] = (),
    dense: files.OneOrMore | None = None,
    train_dense: Sequence[Path] = (),
    labels: Sequence[Path] = (),
    labeller: Callable[[], programs.ProgramSource] | None = None,
    glove: Path | None = None,
    skip_missing: bool = False,
    force: bool = False,
    show_progress: bool = False,
) -> dict[str, int]:
    """Write the prepared data set into `out`, and return each split's number of dialogs.

    Without `features`, every image is blank to a VisDial model. `images` are the folders of the
    photos, for a model that reads those. The programs come from the files of `labels`, or else from
    what `labeller` loads. Photos that are only to be scored go without, if it cannot be loaded.
    A split may have several files. `skip_missing` leaves out the dialogs whose image lacks its
    features or a readable photo.
    """
    path = out / store.FILE_NAME
    sources = {name: files.as_paths(given) for name, given in splits.items()}
    text_files = [*chain(*sources.values()), *labels, *filter(None, [glove])]
    note_inputs(*text_files, *features)
    files.refuse_to_overwrite(path, force)
    for given in text_files:
        if not os.path.isfile(given):
            raise NmnError(f"there is no file {given}")
    if dense and "valid" not in splits:
        raise NmnError("--dense labels the rounds of --val, which is not given")
    if train_dense and "train" not in splits:
        raise NmnError("--train-dense labels the rounds of --train, which is not given")
    if images:
        image_folders.require_folders(images)
    relevance = {
        "train": read_dense(train_dense),
        "valid": read_dense(dense or ()),
        "test": {},
    }
    feature_files = FeatureFiles(features) if features else None
    dialog_files = {name: list(map(DialogFile, paths)) for name, paths in sources.items()}
    kept = _checked_images(dialog_files, relevance, feature_files, images, skip_missing)
    if glove is not None:
        vectors.check(glove)
    only_photos = bool(images) and not features and "train" not in splits
    source = _program_source(labels, labeller, is_optional=only_photos)
    counts = {}
    with hdf5.writing(path) as file:
        tables = _Tables(file)
        for name, officials in dialog_files.items():
            split = _Split(name, tables, relevance[name])
            for official in officials:
                split.start_file(official)
                with progress(f"{name}, MB", official.megabytes, shown=show_progress) as advance:
                    done = 0
                    unlabelled = ((dialog, None) for dialog in official)
                    for dialog, labelled in source.programs(official) if source else unlabelled:
                        if dialog.image_id in kept:
                            split.add(dialog, labelled)
                        advance(official.megabytes_read - done)
                        done = official.megabytes_read
            counts[name] = split.finish()
        if isinstance(source, programs.LabelFiles):
            source.require_end()
        tables.finish(glove)
        file.attrs.update(format=store.FORMAT.name, version=store.FORMAT.version)
        file.attrs["features"] = json.dumps(store.places(features, out))
        if images:
            file.attrs["images"] = json.dumps(store.places(images, out))
        file.attrs["sha256"] = tables.digest.hexdigest()
    return counts


def _checked_images(
    dialog_files: Mapping[str, Sequence[DialogFile]],
    relevance: Mapping[str, checks.Dense],
    features: FeatureFiles | None,
    folders: Sequence[Path],
    skip_missing: bool,
) -> set[int]:
    """Check every file, and return the ids of the images whose dialogs are kept."""
    overlap = Overlap()
    by_split = {
        name: checks.check(name, officials, relevance[name], overlap)
        for name, officials in dialog_files.items()
    }
    image_ids = list(chain(*by_split.values()))
    kept = set(image_ids)
    if features is not None:
        kept &= checks.with_features(image_ids, features, skip=skip_missing)
    if folders:
        missing: image_folders.Missing = "skip" if skip_missing else "refuse"
        kept &= image_folders.by_number(folders, image_ids, missing).keys()
    for name, own in by_split.items():
        if kept.isdisjoint(own):
            raise NmnError(f"no dialog of {option_for(name)} is left, as all lack their images")
    overlap.warn()
    return kept


def _program_source(
    labels: Sequence[Path],
    labeller: Callable[[], programs.ProgramSource] | None,
    *,
    is_optional: bool,
) -> programs.ProgramSource | None:
    if labels or labeller is None:
        return programs.LabelFiles(labels)
    try:
        return labeller()
    except NmnError as error:
        if not is_optional:
            raise
        _log.info("the data gets no programs, and is only for the photo model: %s", error.message)
        return None


class _Tables:
    """Numbers each distinct sentence, word and layout, over all splits."""

    def __init__(self, file: h5py.File) -> None:
        self.file, self.digest = file, hashlib.sha256()
        self.layouts: dict[str, int] = {}
        self._sentences: list[str] = []
        self._numbers: dict[bool, dict[str, int]] = {False: {}, True: {}}  # by whether it answers
        self._words = {UNKNOWN: 0}
        self._tokens, self._ends = array("i"), array("q", [0])

    def sentence(self, text: str, is_answer: bool = False) -> int:
        text = text.replace("\0", " ").encode(errors="replace").decode()  # for HDF5
        if text not in (numbers := self._numbers[is_answer]):
            numbers[text] = len(self._sentences)
            self._sentences.append(text)
            split = answer_words if is_answer else bare_words
            words = split(text)[: store.MAX_WORDS] or [UNKNOWN]
            self._tokens.extend(self._words.setdefault(w, len(self._words)) for w in words)
            self._ends.append(len(self._tokens))
        return numbers[text]

    def write(self, name: str, values: NDArray[Any]) -> None:
        self.digest.update(values.tobytes())
        self.file.create_dataset(name, data=values, fletcher32=bool(values.size))

    def finish(self, glove: Path | None) -> None:
        tables = {"sentences": self._sentences, "words": self._words, "layouts": self.layouts}
        for name, strings in tables.items():
            self.digest.update("\0".join(strings).encode())
            self.file.create_dataset(name, data=list(strings), dtype=h5py.string_dtype())
        self.write("tokens", np.asarray(self._tokens))
        self.write("ends", np.asarray(self._ends))
        if glove is not None:
            self.write("vectors", table := vectors.read(glove, self._words))
            found = np.isfinite(table[:, 0]).sum()
            _log.info("%s has %s of the %s words", glove, f"{found:,}", f"{len(table):,}")


class _Split:
    """Writes one split's columns, a dialog at a time."""

    def __init__(self, name: str, tables: _Tables, dense: checks.Dense) -> None:
        self._name, self._tables = name, tables
        self._columns: dict[str, array[int]] = defaultdict(lambda: array("i"))
        self._images, self._spans = array("q"), array("I")
        self._options: list[NDArray[np.int32]] = []
        self._option_rows = 0
        self._dense, self._relevance = dict(dense), dict[int, NDArray[Any]]()

    def start_file(self, file: DialogFile) -> None:
        """Take the questions and answers that the next dialogs' indices refer to."""
        self._questions = file.questions
        numbers = [self._tables.sentence(answer, is_answer=True) for answer in file.answers]
        self._answers = np.array(numbers, np.int32)

    def add(self, dialog: Dialog, labels: Sequence[Node | None] | None) -> None:
        if not dialog.rounds:
            return
        labels = labels or [None] * (1 + len(dialog.rounds))
        self._images.append(dialog.image_id)
        self._columns["first"].append(len(self._columns["text"]))
        self._line(dialog.caption, labels[0], answer=-1, row=-1, truth=-1)
        for number, (round_, label) in enumerate(zip(dialog.rounds, labels[1:], strict=True), 1):
            row = self._listed(round_)
            if (relevance := self._dense.pop((dialog.image_id, number), None)) is not None:
                self._relevance[len(self._columns["text"])] = relevance
            answer = -1 if round_.answer is None else int(self._answers[round_.answer])
            truth = -1 if round_.truth is None else round_.truth
            self._line(self._questions[round_.question], label, answer, row, truth)

    def finish(self) -> int:
        name, write = self._name, self._tables.write
        self._flush()
        self._columns["first"].append(len(self._columns["text"]))
        for column, values in self._columns.items():
            write(f"{name}/{column}", np.asarray(values))
        write(f"{name}/image_id", np.asarray(self._images))
        if self._spans:
            write(f"{name}/spans", np.asarray(self._spans).reshape(-1, store.MAX_MODULES))
        write(f"{name}/dense", np.array(list(self._relevance), np.int32))
        write(f"{name}/relevance", np.array(list(self._relevance.values()), np.float64))
        return len(self._images)

    def _line(self, text: str, program: Node | None, answer: int, row: int, truth: int) -> None:
        values = {"text": self._tables.sentence(text)}
        if program is not None:
            layouts, (layout, spans) = self._tables.layouts, programs.spelled_out(program, text)
            values["layout"] = layouts.setdefault(layout, len(layouts))
            self._spans.extend(spans)
        for column, value in (values | {"answer": answer, "row": row, "truth": truth}).items():
            self._columns[column].append(value)

    def _listed(self, round_: Round) -> int:
        """Store a round's options, and return their row, or -1 if it has none."""
        if round_.options is None:
            return -1
        self._options.append(self._answers[round_.options])
        self._option_rows += 1
        if len(self._options) == _OPTION_ROWS:
            self._flush()
        return self._option_rows - 1

    def _flush(self) -> None:
        if not self._options:
            return
        file, name, rows = self._tables.file, f"{self._name}/options", np.stack(self._options)
        if name not in file:
            width = rows.shape[1]
            shapes = {"maxshape": (None, width), "chunks": (64, width)}
            file.create_dataset(name, (0, width), np.int32, fletcher32=True, **shapes)
        file[name].resize(self._option_rows, axis=0)
        file[name][-len(rows) :] = rows
        self._tables.digest.update(rows.tobytes())
        self._options.clear()

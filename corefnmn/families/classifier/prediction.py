"""A data set's dialogs answered in batches, by gold programs or by the generator's.

Python is run for each distinct question and program. All that is done for each round is an array
operation.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.families.classifier.compiled_batch import Work, true_answers
from corefnmn.families.classifier.network import Network
from corefnmn.families.classifier.program_targets import Teacher
from corefnmn.parsing.mentions import EVERY_WORD, History, heard, known_after
from corefnmn.parsing.word_parser import Reader, Reading
from nmn_lang.backend.arrays import Index, numbered
from nmn_lang.backend.calls import Images
from nmn_lang.backend.packing import moved
from nmn_lang.syntax.tree import Node

Programs = Literal["predicted", "soft", "gold"]


class Predictions(NamedTuple):
    answer: Index  # [rounds] by the model's numbers; -1 if no program was run
    confidence: NDArray[np.float32]  # [rounds]
    reading: Index | None = None  # [rounds] places in `readings`, unless the programs were gold
    readings: Sequence[Reading] = ()


class Predictor:
    """`predicted` runs what `ask` would print. `soft` runs its layout on the word attention."""

    def __init__(self, network: Network, programs: Programs, *, masked: bool = True) -> None:
        self._network = network
        self._reader = None if programs == "gold" else Reader(network, masked=masked)
        self._teacher = Teacher(network) if programs == "soft" else None
        # By the answer's number. The last is for one that is not known yet, and might be any word.
        self._answers = [*network.vocabulary.answers, ""]
        effects = [heard(answer, network.vocabulary) for answer in network.vocabulary.answers]
        self._effects = np.array([*effects, (0, EVERY_WORD)], object)

    def __call__(self, images: Images, dialogs: Dialogs, own_history: bool) -> Predictions:
        if self._reader is None:
            return self._run(images, dialogs, own_history)
        # A program may depend on earlier answers. With the model's own, a dialog is read, run and
        # read again until its programs hold: each pass settles at least one more round.
        vocabulary, count = self._network.vocabulary, len(dialogs.dialog)
        answer, confidence = np.full(count, -1), np.zeros(count, np.float32)
        said = answer if own_history else true_answers(dialogs, vocabulary)
        readings: dict[Reading, int] = {}
        inputs: dict[object, int] = {}
        reading, ran, waiting = np.full(count, -1), np.full(count, -1), np.ones(count, bool)
        for _ in range(2 + dialogs.place.max()):
            reading[waiting] = self._read(dialogs.only(waiting), said[waiting], readings)
            now = np.array([inputs.setdefault(self._inputs(r), len(inputs)) for r in readings])
            waiting = np.bincount(dialogs.dialog, now[reading] != ran)[dialogs.dialog] > 0
            ran, programs = now[reading], list(map(self.program, readings))
            rows = waiting & np.array([program is not None for program in programs])[reading]
            columns = dialogs.columns._replace(program=reading, answer=said.copy())
            answer[waiting] = -1
            if rows.any():
                statement = cast(list[Node], programs).__getitem__  # of the rows that are run
                read = replace(dialogs, columns=columns, answers=self._answers, statement=statement)
                answer[rows], confidence[rows], *_ = self._run(images, read.only(rows), own_history)
            if not (own_history and waiting.any()):
                break
        return Predictions(answer, confidence, reading, list(readings))

    def program(self, reading: Reading) -> Node | None:
        """What is run for a reading."""
        return reading.layout if self._teacher else reading.program

    def _inputs(self, reading: Reading) -> object:
        """All that a run depends on. Soft attention depends on what a memory has heard, too."""
        return (reading.layout, reading.prompt) if self._teacher else reading.program

    def _read(self, dialogs: Dialogs, said: Index, readings: dict[Reading, int]) -> Index:
        """Round by round over all dialogs. A question that is not read leaves no trace."""
        reader, generator = self._reader, self._network.generator
        assert reader is not None
        assert generator is not None
        result, place = np.empty_like(said), dialogs.place
        histories = [History(known=EVERY_WORD)]  # what is known is kept apart, for each dialog
        history, known = np.zeros_like(dialogs.image), np.zeros(len(dialogs.image), object)
        for n in range(place.max() + 1):
            rows = np.flatnonzero(place == n)
            dialog, question = dialogs.dialog[rows], dialogs.columns.question[rows]
            first, which = numbered(history[dialog] * len(dialogs.questions) + question)
            texts = [dialogs.questions[i] for i in question[first].tolist()]
            read = reader.read(texts, [histories[i] for i in history[dialog[first]].tolist()])
            refers_by = np.array([r.refers_by for r in read], object)[which]
            for i in np.flatnonzero(refers_by & ~known[dialog]).tolist():
                read.append(reader.grounded(read[which[i]], known[dialog[i]]))
                which[i] = len(read) - 1
            result[rows] = np.array([readings.setdefault(r, len(readings)) for r in read])[which]

            is_run = np.array([self.program(r) is not None for r in read])[which]
            dialog, which, answer = dialog[is_run], which[is_run], said[rows[is_run]]
            found = np.array([r.mentions for r in read], object)[which]
            known[dialog] = known_after(known[dialog], *found.T, *self._effects[answer].T)
            keys = which * (len(self._answers) + 1) + answer + 1 if generator.memory else which * 0
            first, number = numbered(keys)
            history[dialog] = len(histories) + number
            for i, word in zip(which[first].tolist(), answer[first].tolist(), strict=True):
                words, _, before = read[i].prompt
                sentences = generator.remembered(before, words, self._answers[word])
                histories.append(History(True, sentences, EVERY_WORD))
        return result

    def _run(self, images: Images, dialogs: Dialogs, own_history: bool) -> Predictions:
        network, teacher = self._network, self._teacher
        lessons, lesson = teacher.lessons(dialogs) if teacher else ([], None)
        work, spoken = moved(network.prepare(dialogs, own_history, lesson), network.device), None
        with network.inference_mode():
            if teacher is not None and isinstance(work, Work):
                taught = teacher.teach(moved(teacher.batched(lessons), network.device))
                spoken = teacher.speak(taught, work)
            best, ids = network(images, work, spoken).max(1)
        network.require_numbers(best)
        return Predictions(ids.cpu().numpy(), best.exp().float().cpu().numpy())

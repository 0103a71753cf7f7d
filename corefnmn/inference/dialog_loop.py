"""A whole list of questions over many images, in batches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from corefnmn.core.bound_program import BoundProgram, caption_program, prepare
from corefnmn.core.results import Result
from corefnmn.families.classifier.network import Network
from corefnmn.inference import utterances as asking
from corefnmn.inference.execution import run_script
from corefnmn.inference.utterances import Utterance
from corefnmn.io.images import Picture
from corefnmn.parsing.mentions import History, mentions
from corefnmn.parsing.prompts import Sentence
from corefnmn.parsing.word_parser import reader_for
from nmn_lang.syntax.program import Program


class Interview:
    """The same questions about any image. Their programs run just as hand-written ones do."""

    def __init__(self, network: Network, questions: Sequence[str], caption: str | None) -> None:
        self._network, self._questions, self._reader = network, questions, reader_for(network)
        self._read = lru_cache(maxsize=1024)(self._read_after)
        self._opening, self._history = Program(), History()
        self._spoken: list[Utterance] = []
        self._caption: list[Sentence | None] = []  # its words, if there is one
        if caption is not None:
            self._open_with(caption)

    def results(self, pictures: Iterable[Picture]) -> Iterator[Result]:
        pictures = iter(pictures)
        while batch := list(islice(pictures, self._network.images_at_once)):
            yield from self._settled(batch)

    def _open_with(self, caption: str) -> None:
        network, program, words = self._network, caption_program(caption), None
        if program is None:
            self._spoken = [asking.read_caption(self._reader, caption)]
            program, words = self._spoken[0].program, self._spoken[0].reading.prompt.words
        script = self._prepared(program)
        found = mentions(dict(enumerate(script.dag.steps)), network.vocabulary)
        self._opening, self._caption = script.program, [words]
        words = words or network.stand_in((step.module, step.text) for step in script.dag.steps)
        self._history = self._history.after(network, words, found, None)

    def _settled(self, pictures: list[Picture]) -> list[Result]:
        """A program may depend on earlier answers, and so on the image.

        Images whose answers lead to other programs are run again with those, until all hold. Each
        pass settles at least one more round.
        """
        results: dict[int, Result] = {}
        waiting = dict.fromkeys(range(len(pictures)), self._read(None))
        for _ in self._questions:
            groups = defaultdict(list)
            for row, utterances in waiting.items():
                groups[self._program(utterances)].append(row)
            for program, rows in groups.items():
                ran = self._run(waiting[rows[0]], [pictures[row] for row in rows])
                for row, result in zip(rows, ran, strict=True):
                    used = waiting.pop(row)
                    again = self._read(tuple(round_.answer for round_ in result.rounds))
                    if self._program(again) == program:
                        used = again
                    else:
                        waiting[row] = again
                    results[row] = asking.with_words(result, self._spoken + used)
        return [results[row] for row in range(len(pictures))]

    def _read_after(self, answers: tuple[str | None, ...] | None) -> list[Utterance]:
        """The questions, if those that are read get these answers."""
        history, heard, utterances = self._history, iter(answers or ()), []
        for question in self._questions:
            utterances.append(asking.read_question(self._reader, question, history))
            if (reading := utterances[-1].reading).program is not None:
                history = self._reader.after(history, reading, next(heard, None))
        return utterances

    def _program(self, utterances: list[Utterance]) -> Program:
        return self._opening + Program(s for u in utterances for s in u.program.statements)

    def _prepared(self, program: Program) -> BoundProgram:
        network = self._network
        script = prepare(program, network.vocabulary, modules=network.module_names)
        return replace(script, warnings=()) if network.vocabulary.is_open else script  # said once

    def _run(self, utterances: list[Utterance], pictures: list[Picture]) -> Iterator[Result]:
        program = self._program(utterances)
        words = (u.reading.prompt.words for u in utterances if u.reading.program is not None)
        if not program.statements:
            return map(self._network.blank, pictures)
        return run_script(
            self._network, self._prepared(program), pictures, None, [*self._caption, *words]
        )

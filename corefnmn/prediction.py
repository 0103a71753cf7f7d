"""A data set's dialogs answered in batches, by gold programs or by the generator's."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from corefnmn.data.dialogs import Example
from corefnmn.history import History
from corefnmn.network import Network
from corefnmn.reader import Reader, Reading
from corefnmn.teaching import Teacher
from nmn_lang.backend.calls import Images
from nmn_lang.tree import Node, Statement

Programs = Literal["predicted", "soft", "gold"]


class Prediction(NamedTuple):
    answer: str | None  # None if no program was run
    confidence: float | None
    program: Statement | None
    reading: Reading | None


class Predictor:
    """`predicted` runs what `ask` would print. `soft` runs its layout on the word attention."""

    def __init__(self, network: Network, programs: Programs, *, masked: bool = True) -> None:
        self._network = network
        self._reader = None if programs == "gold" else Reader(network, masked=masked)
        self._soft = programs == "soft"
        self._teacher = Teacher(network) if self._soft else None

    def __call__(
        self, images: Images, dialogs: Sequence[Example], image_of: Sequence[int], own_history: bool
    ) -> list[list[Prediction]]:
        if self._reader is None:
            said = self._run(images, dialogs, image_of, own_history)
            return [
                [Prediction(*s, p, None) for s, p in zip(answers, d.statements, strict=True)]
                for answers, d in zip(said, dialogs, strict=True)
            ]
        # A program may depend on earlier answers. With the model's own, a dialog is read, run and
        # read again until its programs hold: each pass settles at least one more round.
        heard: list[Sequence[str | None]] = [
            [None] * len(d.answers) if own_history else d.answers for d in dialogs
        ]
        result: list[list[Prediction]] = [[] for _ in dialogs]
        waiting = list(range(len(dialogs)))
        for _ in range(1 + own_history * max(len(dialog.questions) for dialog in dialogs)):
            read = self._read([dialogs[i].questions for i in waiting], [heard[i] for i in waiting])
            changed = {}
            for i, rounds in zip(waiting, read, strict=True):
                if self._inputs(rounds) == self._inputs(result[i]):
                    pairs = zip(result[i], rounds, strict=True)
                    result[i] = [old._replace(reading=new.reading) for old, new in pairs]
                else:
                    changed[i] = rounds
            runnable = [_runnable(dialogs[i], heard[i], rounds) for i, rounds in changed.items()]
            said = self._run(images, runnable, [image_of[i] for i in changed], own_history)
            for (i, rounds), answers in zip(changed.items(), map(iter, said), strict=True):
                result[i] = [
                    r if r.program is None else Prediction(*next(answers), r.program, r.reading)
                    for r in rounds
                ]
                heard[i] = [r.answer for r in result[i]]
            waiting = list(changed)
        return result

    def _inputs(self, rounds: list[Prediction]) -> list[object]:
        """All that a run depends on. Soft attention depends on what a memory has heard, too."""
        if self._soft:
            return [(r.program, r.reading.prompt) for r in rounds if r.reading is not None]
        return [r.program for r in rounds]

    def _read(
        self, questions: list[tuple[str, ...]], answers: list[Sequence[str | None]]
    ) -> list[list[Prediction]]:
        """Round by round over all dialogs. A question that is not read leaves no trace."""
        reader = self._reader
        assert reader is not None
        histories = [History()] * len(questions)
        result: list[list[Prediction]] = [[] for _ in questions]
        for n in range(max(map(len, questions), default=0)):
            going = [i for i, asked in enumerate(questions) if n < len(asked)]
            readings = reader.read([questions[i][n] for i in going], [histories[i] for i in going])
            for i, reading in zip(going, readings, strict=True):
                program = reading.layout if self._soft else reading.program
                result[i].append(Prediction(None, None, program, reading))
                if program is not None:
                    histories[i] = reader.after(histories[i], reading, answers[i][n])
        return result

    def _run(
        self, images: Images, dialogs: Sequence[Example], image_of: Sequence[int], own_history: bool
    ) -> list[list[tuple[str, float]]]:
        network, teacher = self._network, self._teacher
        rows = [i for i, dialog in enumerate(dialogs) if dialog.statements]
        if not rows:
            return [[] for _ in dialogs]
        some, where, spoken = [dialogs[i] for i in rows], [image_of[i] for i in rows], None
        with network.inferring():
            if teacher is not None:
                lessons, places = teacher.lessons(some)
                spoken = teacher.speak(teacher.teach(lessons), some, places)
            best, ids = network(images, some, where, own_history=own_history, spoken=spoken).max(1)
        words = (network.vocabulary.answers[i] for i in ids.tolist())
        said = zip(words, best.exp().tolist(), strict=True)
        return [[next(said) for _ in dialog.statements] for dialog in dialogs]


def _runnable(dialog: Example, heard: Sequence[str | None], rounds: list[Prediction]) -> Example:
    kept = [(n, r.program) for n, r in enumerate(rounds) if isinstance(r.program, Node)]
    return Example(
        tuple(program for _, program in kept),
        tuple(heard[n] or "" for n, _ in kept),
        tuple(dialog.questions[n] for n, _ in kept),
    )

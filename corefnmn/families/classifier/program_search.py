"""Chooses a program for each round that has only a question and an answer: the E-step of EM.

A candidate's posterior is its prior from the generator, times the probability that running it
gives the answer. Rounds with the same question share one posterior, since a wrong program that is
right about one image by chance is seldom right about several.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.jsonl.programs import fills_pool
from corefnmn.families.classifier.compiled_batch import compile_batch
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.nn.modes import evaluating, require_numbers
from corefnmn.parsing.candidates import Candidate, CandidateSampler
from corefnmn.parsing.program_targets import ProgramCollator
from corefnmn.parsing.prompts import Prompt, Start
from nmn_lang.backend import Images
from nmn_lang.backend.packing import moved
from nmn_lang.backend.values import NEVER
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node, Statement, type_of

_NOISE = 0.05  # added to each answer's probability, so that modules which err cannot veto a program


class ProgramSearch:
    """Runs each round's candidates after the programs that were chosen for the rounds before it."""

    def __init__(self, network: ClassifierNetwork, count: int) -> None:
        parser, vocabulary = network.build_parser(), network.vocabulary
        self._network, self._sampler = network, CandidateSampler(parser, count)
        self._collator = ProgramCollator(parser.generator, vocabulary)
        # Without a program, the data cannot tell the count "six" from the digit "6".
        self._counts = {str(n): word for n, word in enumerate(vocabulary.counts)}
        self._numerals = {w: n for n, w in self._counts.items() if n in vocabulary.answer_ids}

    def __call__(
        self, dialogs: Dialogs, images: Images, rng: np.random.Generator, *, hard: bool
    ) -> Dialogs:
        """The dialogs with a program for each round: its likeliest if `hard`, or else a sample."""
        prompts = self._prompts(dialogs)
        if not prompts:
            return dialogs
        distinct = list(dict.fromkeys(prompts.values()))
        seeds = rng.integers(2**62, size=len(distinct)).tolist()
        candidates = dict(zip(distinct, self._sampler(distinct, seeds), strict=True))
        lines, place = _lines(dialogs), dialogs.place.tolist()
        for number in sorted({place[row] for row in prompts}):
            asking: dict[Prompt, list[int]] = defaultdict(list)
            for row, prompt in prompts.items():
                if place[row] == number and candidates[prompt] and _can_follow(lines, row, number):
                    asking[prompt].append(row)
            trials = [(row, c) for p, rows in asking.items() for row in rows for c in candidates[p]]
            outcomes = iter(self._log_likelihoods(trials, lines, dialogs, images))
            for prompt, rows in asking.items():
                own = candidates[prompt]
                table = np.array([[next(outcomes) for _ in own] for _ in rows])
                for row, choice in zip(rows, _choices(own, table, rng, hard), strict=True):
                    if choice is not None:
                        lines[row] = self._line(lines[row], choice)
        return _with_lines(self._network, dialogs, {row: lines[row] for row in prompts})

    def _prompts(self, dialogs: Dialogs) -> dict[int, Prompt]:
        """Of the rounds that lack a program, by row."""
        histories, later = self._collator.histories(dialogs), dialogs.place > 0
        return {
            row: Prompt(
                self._collator.word_ids(dialogs.questions[dialogs.columns.question[row]]),
                Start.LATER_ROUND if later[row] else Start.FIRST_ROUND,
                histories.get(row, ()),
            )
            for row in np.flatnonzero(dialogs.columns.program < 0).tolist()
        }

    def _line(self, line: Line, candidate: Candidate) -> Line:
        """A round with this program, and with its answer as such a program spells it."""
        spellings = self._counts if type_of(candidate.program) == "number" else self._numerals
        answer = spellings.get(line.answer or "", line.answer)
        return Line(candidate.program, answer, line.question if candidate.is_as_written else None)

    def _log_likelihoods(
        self,
        trials: Sequence[tuple[int, Candidate]],
        lines: Sequence[Line],
        dialogs: Dialogs,
        images: Images,
    ) -> list[float]:
        """For each (row, candidate), the log-probability that it gives the row's answer."""
        if not trials:
            return []
        network, place, runs = self._network, dialogs.place.tolist(), []
        for row, candidate in trials:
            earlier = lines[row - place[row] : row] if _reads_pool(candidate.program) else ()
            runs.append([*earlier, self._line(lines[row], candidate)])
        image = dialogs.image[dialogs.dialog[[row for row, _ in trials]]].tolist()
        compiled = compile_batch(
            Dialogs.of(runs, image), network.vocabulary, with_strings=bool(network.config.modules)
        )
        compiled = moved(compiled, network.device)
        assert compiled.answers is not None
        with evaluating(network):
            scores = network(images, compiled).gather(1, compiled.answers[:, None])[:, 0]
        require_numbers(scores)
        last = torch.tensor([len(run) for run in runs]).cumsum(0) - 1
        found: list[float] = scores.cpu()[last].tolist()
        return found


def without_search(network: ClassifierNetwork, dialogs: Dialogs) -> Dialogs:
    """The dialogs such that only the rounds with programs of their own count in the losses."""
    lines = _lines(dialogs)
    missing = {row: line for row, line in enumerate(lines) if line.statement is None}
    return _with_lines(network, dialogs, missing)


def _choices(
    candidates: list[Candidate],
    log_likelihoods: NDArray[np.float64],
    rng: np.random.Generator,
    hard: bool,
) -> list[Candidate | None]:
    """A candidate for each round of one question, from [rounds, candidates].

    It is None where no candidate is of a type that can give the round's answer.
    """
    evidence = np.logaddexp(log_likelihoods, np.log(_NOISE)).sum(0)
    posterior = evidence + [candidate.score for candidate in candidates]
    is_possible = log_likelihoods > NEVER / 2
    keys = np.where(is_possible, posterior, -np.inf)
    best = (keys if hard else keys + rng.gumbel(size=keys.shape)).argmax(1)
    return [candidates[c] if is_possible[row, c] else None for row, c in enumerate(best.tolist())]


def _can_follow(lines: Sequence[Line], row: int, place: int) -> bool:
    """Whether the pool that a later round may refer to is known, and has something in it."""
    earlier = [line.statement for line in lines[row - place : row]]
    return not earlier or (None not in earlier and any(map(fills_pool, earlier)))


@lru_cache(maxsize=65536)
def _reads_pool(statement: Statement) -> bool:
    return any(node.signature.reads_pool for node in Program([statement]).nodes())


def _lines(dialogs: Dialogs) -> list[Line]:
    rows = zip(*(column.tolist() for column in dialogs.columns[:3]), strict=True)
    return [
        Line(
            dialogs.statement(program) if program >= 0 else None,
            dialogs.answers[answer],
            dialogs.questions[question] if question >= 0 else None,
        )
        for program, answer, question in rows
    ]


def _with_lines(network: ClassifierNetwork, dialogs: Dialogs, new: Mapping[int, Line]) -> Dialogs:
    """The dialogs with these rows replaced.

    A round that is still without a program runs a stand-in, and has no loss. Nor has the answer of
    a later round that may refer to it.
    """
    word = next(iter(network.vocabulary.takes("Find")), None)
    stand_in = Node("Exist", (Node("Find", text=word) if word else Node("Scene"),))
    grouped: list[list[Line]] = [[] for _ in dialogs.image]
    scored, has_gap = dialogs.columns.scored.copy(), set[int]()
    for row, (dialog, line) in enumerate(
        zip(dialogs.dialog.tolist(), _lines(dialogs), strict=True)
    ):
        line = new.get(row, line)
        if line.statement is None:
            line, scored[row] = Line(stand_in, line.answer), 0
            has_gap.add(dialog)
        elif dialog in has_gap and _reads_pool(line.statement):
            scored[row] = 0
        grouped[dialog].append(line)
    filled = Dialogs.of(grouped, dialogs.image.tolist())
    columns = filled.columns._replace(type=dialogs.columns.type, scored=scored)
    return replace(filled, columns=columns, types=dialogs.types)

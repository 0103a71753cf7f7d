"""How well a model reads typed English, follow-ups included.

    python benchmarks/english.py [--model digits] [--questions FILE] [--show] [--json]

A line of FILE has three columns, with tabs between them:

    the earlier questions, joined by " / ", or "-" for none
    the question
    the whole dialog's program, joined by "; ", or "-" if no program means the question

No image is read. A question is right if its program gives the label's answer on random scenes,
both being evaluated symbolically. The default file, typed.tsv, is model-written and model-labelled.

typed.tsv was used to improve the grammar, so its figures lean high. held_out.tsv was written
without sight of the grammar.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from corefnmn.api.model import load
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.parsing.generator_parser import Generated
from corefnmn.parsing.word_parser import WordParser
from corefnmn.text.digits import ATTRIBUTES, CELLS, PRONOUNS
from nmn_lang import Program, parse
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.tree import Statement

TYPED = Path(__file__).with_name("typed.tsv")
OUTCOMES = ("right", "declined", "wrong with a warning", "wrong with no warning")
RIGHT, DECLINED, WARNED, SILENT = OUTCOMES
_SCENES = 4_000  # to choose from
_SCENES_PER_ANSWER = 40
_ENOUGH = 2 * _SCENES_PER_ANSWER  # so a question's scenes have two answers, if it can have two


class Case(NamedTuple):
    """A line of the file. Only the last question is scored."""

    questions: tuple[str, ...]
    label: tuple[Statement, ...] | None


class Reading(NamedTuple):
    """What a dialog came to on one scene."""

    last: Generated
    answer: str | None
    has_lost_referent: bool  # a pronoun had to pass over an empty round, which a run warns of


def read_cases(path: Path) -> Iterator[Case]:
    for line in path.read_text(encoding="utf-8").splitlines():
        earlier, question, source = line.split("\t")
        questions = () if earlier == "-" else earlier.split(" / ")
        label = None if source == "-" else tuple(parse(source).statements)
        yield Case((*questions, question), label)


@cache
def random_scenes() -> list[Scene]:
    """Half of them favour some values, so that "are all the 4's red?" is true often enough."""
    rng = Random(0)

    def values(count: int, is_skewed: bool) -> list[int]:
        weights = [rng.random() ** 4 if is_skewed else 1 for _ in range(count)]
        return rng.choices(range(count), weights, k=CELLS)

    scenes = []
    for index in range(_SCENES):
        columns = [values(len(words), index % 2 == 1) for words in ATTRIBUTES.values()]
        scenes.append(Scene(list(zip(*columns, strict=True))))
    return scenes


def true_answer(label: Sequence[Statement], scene: Scene) -> str | None:
    """The last round's answer; None unless each Describe has one cell and each Refer fits.

    A pronoun does not fit after an empty round, since it would mean an older subject.
    """
    truth, answer = Truth(scene), None
    for statement in label:
        if _loses_referent(statement, truth):
            return None
        try:
            answer = truth.run(statement)
        except KeyError:
            return None
        if answer is None:
            return None
    return answer


@cache
def trials(label: tuple[Statement, ...]) -> list[tuple[Scene, str]]:
    """Scenes on which the dialog is well-posed, with answers that vary. There may be none."""
    scenes: dict[str, list[Scene]] = defaultdict(list)
    for scene in random_scenes():
        answer = true_answer(label, scene)
        if answer is not None and len(scenes[answer]) < _SCENES_PER_ANSWER:
            scenes[answer].append(scene)
            if sum(map(len, scenes.values())) == _ENOUGH:
                break
    return [(scene, answer) for answer in scenes for scene in scenes[answer]]


def converse(parser: WordParser, questions: Sequence[str], scene: Scene) -> Reading:
    """Ask the questions in turn. The parser hears its own programs' answers on the scene."""
    truth, history = Truth(scene), parser.empty_history()
    has_lost_referent = False
    for question in questions:
        (parsed,) = parser.parse([question], [history])
        answer = None
        if parsed.program is None:
            continue
        has_lost_referent |= _loses_referent(parsed.program, truth)
        try:
            answer = truth.run(parsed.program)
        except KeyError:  # a Refer that nothing fits
            truth.round += 1
        history = parser.remember(history, parsed, answer or "")
    return Reading(parsed, answer, has_lost_referent)


def _loses_referent(program: Statement, truth: Truth) -> bool:
    referent = truth.referents.get("it")
    if referent is not None and referent.round == truth.round - 1:
        return False
    return any(n.module == "Refer" and n.text in PRONOUNS for n in Program([program]).nodes())


def judge(parser: WordParser, case: Case) -> tuple[str, Generated]:
    """The worst outcome over the scenes, with the reading that came to it."""
    if case.label is None:
        last = converse(parser, case.questions, random_scenes()[0]).last
        return _failure(last), last
    readings = [
        (converse(parser, case.questions, scene), answer) for scene, answer in trials(case.label)
    ]
    # "What color is it?" is not well-posed after "is there a 4?" has been answered "no".
    well_posed = [pair for pair in readings if not pair[0].has_lost_referent] or readings
    failed = [reading.last for reading, answer in well_posed if reading.answer != answer]
    if not failed:
        return RIGHT, well_posed[0][0].last
    worst = max(failed, key=lambda last: OUTCOMES.index(_failure(last)))
    return _failure(worst), worst


def _failure(parsed: Generated) -> str:
    if parsed.program is None:
        return DECLINED
    return WARNED if parsed.warnings else SILENT


def measure(parser: WordParser, cases: Sequence[Case], *, show: bool) -> dict[str, Counter[str]]:
    """For the questions with a program and those without, how many came to each outcome."""
    counts = {"answerable": Counter[str](), "unanswerable": Counter[str]()}
    for case in cases:
        if case.label is not None and not trials(case.label):
            print(f"not scored, as no scene gives it an answer: {case.questions}", file=sys.stderr)
            continue
        outcome, parsed = judge(parser, case)
        tally = counts["unanswerable" if case.label is None else "answerable"]
        tally[outcome] += 1
        if outcome == RIGHT and parsed.warnings:
            tally["right, but with a warning"] += 1
        if show and outcome != (DECLINED if case.label is None else RIGHT):
            print(f"{outcome}: {' / '.join(case.questions)}")
            program = [] if parsed.program is None else [infix(parsed.program)]
            for line in (*program, *parsed.warnings):
                print(f"    {line}")
    return counts


def main(arguments: Sequence[str] | None = None) -> None:
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--model", default="digits")
    options.add_argument("--questions", type=Path, default=TYPED, metavar="FILE")
    options.add_argument("--max-questions", type=int, help="score only the first so many")
    options.add_argument("--show", action="store_true", help="print each question that goes amiss")
    options.add_argument("--json", action="store_true")
    chosen = options.parse_args(arguments)
    network = load(chosen.model).network
    assert isinstance(network, ClassifierNetwork)
    cases = list(read_cases(chosen.questions))[: chosen.max_questions]
    counts = measure(network.build_parser(), cases, show=chosen.show)
    if chosen.json:
        print(json.dumps(counts))
        return
    for kind, tally in counts.items():
        total = sum(tally[outcome] for outcome in OUTCOMES)
        shares = (f"{outcome} {n} ({n / total:.1%})" for outcome, n in tally.most_common())
        print(f"{total} {kind}: {'; '.join(shares)}")


if __name__ == "__main__":
    main()

"""The labelled text that the generator, Refer, the prior and the option scorer learn from."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

from corefnmn.datasets import vispro
from corefnmn.datasets.gqa import official
from corefnmn.datasets.gqa.programs import translate
from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.families.photo.fitting import examples, gqa_labels, visdial_labels, wordings
from corefnmn.families.photo.fitting.examples import Example
from corefnmn.families.photo.fitting.visdial_labels import LabelledDialog
from corefnmn.io.progress import progress
from corefnmn.parsing.labelling.labeller import Labeller
from corefnmn.parsing.labelling.labels import Reference
from corefnmn.text.lexicon import MAX_WORDS, split
from nmn_lang import NmnError, Node

_MOST_QUESTIONS, _MOST_STATEMENTS, _MOST_REPEATS = 26_000, 8_000, 3
_DRAWS, _CHATTER = 70, 0.1  # of each wording; and the share of questions that get words added
# The weak labels give these a Describe, and the wordings give them typed modules.
_TYPED = re.compile(
    r"(?:is|are) there (?:only|just|more|fewer|less|several|multiple|no|\d+|two|three|four)\b"
    r"|.* same (?:colou?r|size)|.* (?:left|right) of |are all "
    r"|how many (?:of them |\w+ )?are \w+ing"
    r"|how many (?:cups|glasses|slices|pieces|bottles|bowls|plates|pairs) of "
    r"|what (?:sport|room|place|city|meal|game|season|event) is (?:this|it|that)$"
)


@dataclass(frozen=True)
class Corpus:
    dialogs: list[LabelledDialog]  # VisDial's, with weak labels
    vispro: list[LabelledDialog]  # whose pronouns have the antecedents that people gave them
    gqa: list[tuple[str, Node]]  # questions with their programs


def read(visdial: Path, vispro_file: Path, gqa: Path) -> Corpus:
    """Of VisPro it reads the dev half, and it leaves the test half's dialogs out of VisDial."""
    labeller, file = Labeller(), DialogFile(visdial)
    held_out = {split(dialog.caption) for dialog in vispro.read(vispro_file, "test")}
    dialogs = []
    with progress("labelling dialogs, MB", file.megabytes) as advance:
        done = 0
        for dialog in visdial_labels.label_dialogs(file, labeller):
            dialogs += [dialog] * (split(dialog.caption.text) not in held_out)
            advance(file.megabytes_read - done)
            done = file.megabytes_read
    if not dialogs:
        hint = f"those of the test half of {vispro_file} are left out; give more dialogs"
        raise NmnError(f"{visdial} has no dialog to learn from", hint=hint)
    by_people = [
        _with_peoples_labels(dialog, labeller) for dialog in vispro.read(vispro_file, "dev")
    ]
    return Corpus(dialogs, by_people, list(_gqa_questions(gqa)))


def _with_peoples_labels(dialog: vispro.Dialog, labeller: Labeller) -> LabelledDialog:
    """A pronoun to which people gave no antecedent is no Refer, whatever the labeller thinks."""
    rounds = []
    for number, (question, answer) in enumerate(dialog.rounds, 1):
        references = [
            Reference(pronoun.word, round_, phrase)
            for pronoun in dialog.pronouns
            if pronoun.round == number
            for round_, phrase in pronoun.antecedents
        ]
        asked = visdial_labels.label_question(labeller.read(question, True), references)
        rounds.append((asked, visdial_labels.label_statement(labeller.read(answer, False))))
    return LabelledDialog(
        visdial_labels.label_statement(labeller.read(dialog.caption, False)), tuple(rounds)
    )


def _gqa_questions(path: Path) -> Iterator[tuple[str, Node]]:
    """Each with its label, and again with a pronoun if it is about one thing."""
    for _, record in islice(official.questions(path, "labelling GQA", True), _MOST_QUESTIONS):
        question, steps = record["question"], record.get("semantic")
        if steps and (program := gqa_labels.label(question, translate(steps))) is not None:
            yield question, program
            if changed := gqa_labels.with_pronoun(question, program):
                yield changed[1:]


def generator_examples(corpus: Corpus, rng: Random) -> list[Example]:
    """Questions with programs, and captions and answers with the things that they name."""
    questions = _sample([q for d in corpus.dialogs for q, _ in d.rounds], _MOST_QUESTIONS, rng)
    questions = [q for q in questions if not _TYPED.match(q.text)]
    questions += [question for dialog in corpus.vispro for question, _ in dialog.rounds]
    found = []
    for question in questions:
        assert question.program is not None
        if example := examples.with_program(question.text, question.program):
            found.append(examples.with_things(example, question.things))
    written = [*corpus.gqa, *wordings.draw("wordings.txt", _DRAWS, rng)]
    written += wordings.draw("unsettled.txt", _DRAWS // 3, rng)
    found += filter(None, (examples.with_program(*pair) for pair in written))
    found += [examples.with_chatter(example, rng) for example in found if rng.random() < _CHATTER]
    captions = _sample([dialog.caption for dialog in corpus.dialogs], _MOST_STATEMENTS // 2, rng)
    answers = _sample([a for d in corpus.dialogs for _, a in d.rounds], _MOST_STATEMENTS // 2, rng)
    found += [examples.with_things(Example(split(s.text)), s.things) for s in (*captions, *answers)]
    return [example for example in found if 0 < len(example.words) <= MAX_WORDS]


def _sample(
    sentences: Sequence[visdial_labels.LabelledSentence], count: int, rng: Random
) -> list[visdial_labels.LabelledSentence]:
    """At random, with a common sentence just a few times."""
    seen, kept = Counter[str](), []
    for sentence in rng.sample(sentences, len(sentences)):
        seen[sentence.text] += 1
        kept += [sentence] * (seen[sentence.text] <= _MOST_REPEATS)
    return kept[:count]

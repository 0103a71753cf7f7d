"""Trains Refer's scorer: on the weak labels' antecedents, on people's, and on written dialogs."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from corefnmn.families.photo import nouns, programs
from corefnmn.families.photo.discourse import Discourse, Mention
from corefnmn.families.photo.fitting import pronoun_dialogs
from corefnmn.families.photo.fitting.corpus import Corpus
from corefnmn.families.photo.fitting.optimizing import minimize
from corefnmn.families.photo.fitting.visdial_labels import LabelledDialog
from corefnmn.families.photo.modules.refer import latest_named
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.text_networks import ReferInputs
from corefnmn.io.progress import progress
from corefnmn.parsing.labelling.words import QUANTITIES
from corefnmn.text.lexicon import split
from nmn_lang import Node, Program
from nmn_lang.compiler.lowering import lower
from nmn_lang.syntax.tree import Caption

_BATCH, _REPEATS = 32, 4  # people's labels are few, so they are repeated among the weak ones


class Pronoun(NamedTuple):
    """One pronoun."""

    inputs: ReferInputs
    is_right: Tensor  # [mentions]


def train_refer(reader: Reader, corpus: Corpus, epochs: int) -> None:
    weak, by_people = cases_of(reader, corpus.dialogs), cases_of(reader, corpus.vispro)
    written = cases_of(reader, list(pronoun_dialogs.draw(corpus.dialogs, Random(0))))
    fit_cases(reader, [*weak, *written, *by_people * _REPEATS], epochs)


def fit_cases(reader: Reader, cases: Sequence[Pronoun], epochs: int) -> None:
    """Any mention of the right thing is right."""
    ordered = sorted(Random(0).sample(cases, len(cases)), key=lambda case: len(case.is_right) // 4)
    batches = [_collate(ordered[i : i + _BATCH]) for i in range(0, len(ordered), _BATCH)]

    def loss(batch: tuple[Pronoun, Tensor]) -> Tensor:
        (inputs, is_right), is_real = batch
        chances = reader.nets.refer(inputs).masked_fill(~is_real, -1e4).log_softmax(1)
        total: Tensor = -chances.masked_fill(~is_right, -1e4).logsumexp(1).mean()
        return total

    minimize("Refer", reader.nets.refer, batches, loss, epochs=epochs)


def _collate(cases: Sequence[Pronoun]) -> tuple[Pronoun, Tensor]:
    columns = zip(*(case.inputs for case in cases), strict=True)
    inputs = ReferInputs(*(pad_sequence(list(column), batch_first=True) for column in columns))
    is_right = pad_sequence([case.is_right for case in cases], batch_first=True)
    is_real = pad_sequence([torch.ones_like(case.is_right) for case in cases], batch_first=True)
    return Pronoun(inputs, is_right), is_real


def cases_of(reader: Reader, dialogs: Sequence[LabelledDialog]) -> list[Pronoun]:
    found: list[Pronoun] = []
    with progress("reading pronouns", len(dialogs)) as advance:
        for dialog in dialogs:
            found += _cases(reader, dialog)
            advance()
    return found


def _cases(reader: Reader, dialog: LabelledDialog) -> Iterator[Pronoun]:
    """It follows the labelled programs without a photo, and gives each Refer its antecedent."""
    things = {" ".join(split(s.text)): s.things for turn in dialog.rounds for s in turn}

    def things_in(text: str) -> Sequence[str]:
        """A Describe's text may be just the end of its question."""
        said = " ".join(split(text))
        whole = said if said in things else next((t for t in things if t.endswith(said)), "")
        return things.get(whole, ()) if said else ()

    caption = Caption(programs.caption([t for t in dialog.caption.things if split(t)]))
    rounds = [cast(Node, question.program) for question, _ in dialog.rounds]
    dag = lower(Program([caption, *rounds] if dialog.caption.text else rounds))
    discourse = Discourse(dag, things_in, [answer.text for _, answer in dialog.rounds])
    for index, step in enumerate(dag.steps):
        if step.module != "Refer":
            continue
        text, mentions = step.text or "it", discourse.mentions(step.round)
        references = dialog.rounds[step.round - 1][0].references
        heads = {_head(r.antecedent) for r in references if r.text == text}
        right = [mention for mention in mentions if mention.phrase.head in heads]
        referent: Mention | None = right[-1] if right else latest_named(text, mentions)
        if referent is not None:
            discourse.referents[index] = referent
        if right and len(right) < len(mentions):
            inputs = reader.refer_inputs(mentions, step.round, text, discourse.question(step.round))
            is_right = [mention.phrase.head in heads for mention in mentions]
            yield Pronoun(inputs, torch.tensor(is_right, device=inputs.facts.device))


def _head(antecedent: str) -> str:
    """In "a group of people" it is the people."""
    front, _, rest = antecedent.lower().partition(" of ")
    return nouns.head(rest if rest and nouns.head(front) in QUANTITIES else antecedent)

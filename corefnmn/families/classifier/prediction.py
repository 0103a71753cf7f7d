"""Answers a data set's dialogs in batches, by their gold programs or by the generator's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, cast

import numpy as np

from corefnmn.datasets.dialogs import Dialogs
from corefnmn.evaluation.accuracy import Predictions
from corefnmn.evaluation.request import Programs
from corefnmn.families.classifier.baselines import baseline_batch
from corefnmn.families.classifier.compiled_batch import compile_batch
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.inference.dialog_loop import Answers, run_dialogs
from corefnmn.nn.modes import evaluating, require_numbers
from corefnmn.parsing.generator_parser import Generated
from corefnmn.parsing.program_loss import TeacherForced
from corefnmn.parsing.program_targets import ProgramCollator
from nmn_lang.backend import Images
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.packing import moved
from nmn_lang.syntax.tree import Node


class Predictor:
    """`predicted` runs what `ask` would print, and `soft` runs its layout on the word attention."""

    def __init__(
        self, network: ClassifierNetwork, programs: Programs, *, masked: bool = True
    ) -> None:
        self._network, self._parser, self._collator = network, None, None
        if programs != "gold":
            self._parser = network.build_parser(soft=programs == "soft", masked=masked)
        if programs == "soft" and self._parser is not None:
            self._collator = ProgramCollator(self._parser.generator, network.vocabulary)

    def __call__(self, images: Images, dialogs: Dialogs, own_history: bool) -> Predictions:
        """The pool hears the true answers, or with `own_history` the model's own."""
        if self._parser is None:
            return self._run(images, dialogs, own_history)
        known, count = self._network.vocabulary.answers, len(dialogs.dialog)
        answer, confidence = np.full(count, -1), np.zeros(count, np.float32)
        require_numbers(images.features)  # since no round runs if every question is declined
        heard = answer if own_history else dialogs.answer_ids(known)

        def execute(chosen: list[int], parsed: list[list[Generated]]) -> list[Answers]:
            is_chosen = np.isin(dialogs.dialog, chosen)
            parses, program = _numbered(parsed)
            places = np.full(count, -1)
            places[is_chosen] = program
            runs = is_chosen & np.array([parse.program is not None for parse in parses])[places]
            predicted = replace(
                dialogs,
                columns=dialogs.columns._replace(program=places, answer=heard.copy()),
                statement=lambda number: cast(Node, parses[number].program),
                answers=[*known, ""],  # the last, for -1, is one that is not known
            )
            answer[is_chosen] = -1
            if runs.any():
                answer[runs], confidence[runs], *_ = self._run(
                    images, predicted.only(runs), own_history
                )
            return _by_dialog([*known, None], answer[is_chosen], dialogs.dialog[is_chosen])

        questions = _by_dialog(dialogs.questions, dialogs.columns.question, dialogs.dialog)
        histories = [self._parser.empty_history()] * len(questions)
        true_answers = None if own_history else _by_dialog([*known, None], heard, dialogs.dialog)
        parsed = run_dialogs(self._parser, questions, histories, execute, true_answers)
        parses, parse = _numbered(parsed)
        return Predictions(answer, confidence, parse, parses)

    def _run(self, images: Images, dialogs: Dialogs, own_history: bool) -> Predictions:
        network, collator, generated = self._network, self._collator, None
        targets, target = collator.targets(dialogs) if collator else ([], None)
        batch = (
            baseline_batch(dialogs, network.vocabulary)
            if network.baseline is not None
            else compile_batch(
                dialogs,
                network.vocabulary,
                own_history=own_history,
                target=target,
                with_strings=True,
            )
        )
        with evaluating(network):
            if collator is not None and network.generator is not None:
                collated = moved(collator.collate(targets), network.device)
                generated = TeacherForced.run(network.generator, collated)
            best, ids = network(images, moved(batch, network.device), generated).max(1)
        require_numbers(best)
        return Predictions(ids.cpu().numpy(), best.exp().float().cpu().numpy())


def _numbered(parsed: list[list[Generated]]) -> tuple[list[Generated], Index]:
    """The distinct parses of these dialogs, and each round's place among them."""
    rounds = list(chain.from_iterable(parsed))
    places = {parse: place for place, parse in enumerate(dict.fromkeys(rounds))}
    return list(places), np.fromiter(map(places.__getitem__, rounds), np.int64, len(rounds))


def _by_dialog(table: Sequence[Any], ids: Index, dialog: Index) -> list[Any]:
    """`table[ids]`, cut into a list for each dialog."""
    values = np.array(table, object)[ids].tolist()
    edges = [0, *(np.flatnonzero(np.diff(dialog)) + 1).tolist(), len(values)]
    return [values[start:end] for start, end in pairwise(edges)]

"""`nmn eval` for a photo model, on JSON Lines (such as GQA) or on VisDial with its images."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoDialogs
from corefnmn.evaluation import marking, ranking
from corefnmn.evaluation.ranking.challenge import options_checksum
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.evaluation.ranking.score_files import ScoredRound, write_ranking
from corefnmn.evaluation.request import EvaluationRequest
from corefnmn.evaluation.scores import Evaluation, Tally
from corefnmn.families.photo import heads, options
from corefnmn.families.photo.dialogs import Outcome, hold
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.inference.network import Network
from corefnmn.io import files
from corefnmn.io.progress import progress
from corefnmn.nn.modes import evaluating
from corefnmn.text.answers import same_answer
from nmn_lang.errors import NmnError


def evaluate(network: Network, request: EvaluationRequest) -> Evaluation | Ranking:
    """Encoded photos are cached on disk, so a run that was stopped goes far faster again."""
    assert isinstance(network, PhotoNetwork)
    if request.programs == "soft" or not request.mask:
        raise NmnError("a photo model's programs are predicted under the mask, or gold")
    data, gold = (
        PhotoDialogs(request.data, request.split, request.missing),
        request.programs == "gold",
    )
    if data.has_free_answers and gold:
        raise NmnError("VisDial has no gold programs for a photo model")
    if request.writes_ranking and not data.has_free_answers:
        raise NmnError(f"{request.data} lists no answer options, so there are no ranks to write")
    scores = Scores(network, data.has_free_answers)
    count = min(len(data), request.max_images or len(data))
    with (
        files.text_file(request.predictions) as file,
        progress("evaluating", count, shown=request.show_progress) as advance,
    ):
        for dialogs in islice(data.by_image(), count):
            image, parser = network.see_cached(dialogs[0].image), PhotoParser(network.reader)
            held = hold(parser, image, dialogs, own_history=request.own_history, gold=gold)
            for dialog, outcomes in zip(dialogs, held, strict=True):
                lines = [json.dumps(record) + "\n" for record in scores.add(dialog, outcomes)]
                if file is not None:
                    file.writelines(lines)
            advance()
    if gold and not scores.has_answered:
        raise NmnError(f"the {data.name} split has no gold program that the model can run")
    if request.writes_ranking and not scores.ranks:
        raise NmnError(f"the {data.name} split lists no answer_options to rank")
    write_ranking(scores.ranks, ranks_out=request.ranks_out, scores_out=request.scores_out)
    return scores.result("gold" if gold else "predicted", "own" if request.own_history else "true")


def option_evidence(network: PhotoNetwork, dialog: PhotoDialog, outcome: Outcome) -> heads.Evidence:
    given, said, history, _ = outcome
    with evaluating(network):
        return options.evidence(
            network.reader,
            given.options or (),
            question=given.question or "",
            said=said.distribution if said else {},
            history=history,
            caption=dialog.caption or "",
        )


class Scores:
    """Adds up a data set's rounds. With `has_free_answers` its answers are people's sentences."""

    def __init__(self, network: PhotoNetwork, has_free_answers: bool) -> None:
        self._network, self._has_free_answers = network, has_free_answers
        self._tally, self._confidences, self.has_answered = Tally(), list[float](), False
        self.ranks: list[ScoredRound] = []
        self._true_ranks, self._ndcgs = list[int](), list[float]()

    def add(self, dialog: PhotoDialog, outcomes: list[Outcome]) -> Iterator[dict[str, Any]]:
        """Score a dialog's rounds, and yield each one's line of `--predictions`."""
        for number, outcome in enumerate(outcomes, 1):
            given, said = outcome.given, outcome.said
            record = {
                "image": str(dialog.image),
                "round": number,
                "question": given.question,
                "program": said and said.program,
                "answer": given.answer,
                "prediction": said and said.answer,
                "confidence": said and said.confidence,
                "right": self._mark(number, outcome),
            }
            yield record | (self._rank(dialog, number, outcome) if given.options else {})

    def result(self, programs: str, history: str) -> Evaluation | Ranking:
        marked = None
        if self._confidences:
            confidence = float(np.mean(self._confidences))
            marked = replace(self._tally.evaluation(programs, history), confidence=confidence)
        if self.ranks:
            return Ranking(
                programs=programs,
                options="listed",
                questions=len(self.ranks),
                metrics=ranking.metrics(self._true_ranks, self._ndcgs)
                if self._true_ranks
                else None,
                layout_accuracy=None,
                caption_accuracy=None,
                short_answers=marked,
            )
        if marked is None:
            raise NmnError("the split has no answers that can be scored")
        return marked

    def _mark(self, number: int, outcome: Outcome) -> bool | None:
        """Whether the short answer is right; None if that cannot be told."""
        given, said = outcome.given, outcome.said
        answer = said.answer if said else None
        self.has_answered |= said is not None
        self._tally.check("unread", np.array([said is None]))
        if self._has_free_answers:
            marked = marking.mark(given.question or "", given.answer, answer)
        else:
            marked = (
                (given.type or "", same_answer(answer or "", given.answer))
                if given.answer
                else None
            )
        if marked is None:
            return None
        kind, is_right = marked
        right, only = np.array([is_right]), np.zeros(1, np.int64)
        self._tally.check("all", right)
        self._tally.add("round", right, only, [number])
        if kind:
            self._tally.add("type", right, only, [kind])
        self._confidences.append((said and said.confidence) or 0)
        return is_right

    def _rank(self, dialog: PhotoDialog, number: int, outcome: Outcome) -> dict[str, Any]:
        given, evidence = outcome.given, option_evidence(self._network, dialog, outcome)
        scores = [*heads.scores(evidence, self._network.head_weights).values()]
        checksum, key = options_checksum(given.options or ()), len(self.ranks)
        self.ranks.append(
            ScoredRound(dialog.image_id or 0, number, np.array(scores), checksum, key)
        )
        ranks = self.ranks[-1].ranks
        if given.relevance is not None:
            self._ndcgs.append(ranking.ndcg(ranks, given.relevance))
        rank = None if given.truth is None else int(ranks[given.truth])
        self._true_ranks += [rank] if rank else []
        assert given.options is not None
        return {"image_id": dialog.image_id, "option": given.options[ranks.argmin()], "rank": rank}

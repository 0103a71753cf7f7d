"""`nmn eval` on VisDial: the challenge's metrics, and the files of ranks, scores and answers."""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.bound_program import missing_module
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation import ranking
from corefnmn.evaluation.ranking.challenge import options_checksum
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.evaluation.ranking.score_files import ScoredRound, write_ranking
from corefnmn.evaluation.request import EvaluationRequest
from corefnmn.families.visdial.compatibility import modules_in, require_fit
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.presets import ANSWER_BEAMS
from corefnmn.families.visdial.scoring import ScoredBatch, ndcgs_of, scored, true_ranks_of
from corefnmn.families.visdial.validation import warn_of_tuning
from corefnmn.io import files
from corefnmn.io.progress import progress
from nmn_lang.errors import NmnError
from nmn_lang.syntax.program import Program

Record = dict[str, Any]
_log = logging.getLogger(__name__)


def rank(split: VisDial, network: VisDialNetwork, request: EvaluationRequest) -> Ranking:
    """Rank every round's options, write the files that are requested, and return the metrics."""
    programs = request.programs or "predicted"
    dialogs = np.arange(min(len(split), request.max_images or len(split)))
    _require_rankable(split, network, request)
    was_tuned = warn_of_tuning(network, split, dialogs)
    true_ranks: list[int] = []
    ndcgs: list[float] = []
    layout_matches: list[bool] = []
    alignment_correct: list[bool] = []
    rounds: list[ScoredRound] = []
    questions = 0
    with (
        files.text_file(request.predictions) as predictions,
        files.text_file(request.answers_out) as answers,
        progress("evaluating", len(dialogs), shown=request.show_progress) as advance,
    ):
        for batch in scored(network, split, dialogs, programs):
            questions += len(batch.rounds)
            true_ranks += true_ranks_of(batch).tolist()
            ndcgs += ndcgs_of(batch, split)
            alignment_correct += batch.alignment.tolist()
            pairs = zip(batch.layouts, split.layouts(batch.lines), strict=True)
            layout_matches += [run == labelled for run, labelled in pairs]
            if request.writes_ranking:
                rounds += _scored_rounds(split, batch, was_tuned)
            if predictions is not None:
                predictions.writelines(_json_lines(_records(split, batch)))
            if answers is not None:
                answers.writelines(_json_lines(_written(split, batch, network)))
            advance(len(batch.dialogs))
        write_ranking(rounds, ranks_out=request.ranks_out, scores_out=request.scores_out)
    return Ranking(
        programs=programs,
        options="listed" if split.lists_any else "sampled",
        questions=questions,
        metrics=ranking.metrics(true_ranks, ndcgs) if true_ranks else None,
        layout_accuracy=float(np.mean(layout_matches)),
        caption_accuracy=float(np.mean(alignment_correct)) if alignment_correct else None,
        tuned_dialogs=int(was_tuned.sum()),
    )


def _require_rankable(split: VisDial, network: VisDialNetwork, request: EvaluationRequest) -> None:
    require_fit(network, split)
    if request.programs == "gold":
        needed = modules_in(split, network.config)
        if missing := needed - network.module_names:
            raise missing_module(min(missing))
        network.require_plugins(needed)
    if split.lists_any:
        return
    has_answers = bool(len(split.with_truths))
    if request.writes_ranking or not (has_answers or request.answers_out):
        raise NmnError(f"the {split.name} split lists no answer_options to rank")
    if has_answers:
        _log.warning(
            "the split lists no options, so sampled ones stand in: this is not VisDial's MRR"
        )


def _json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in records)


def _scored_rounds(
    split: VisDial, batch: ScoredBatch, was_tuned: NDArray[np.bool_]
) -> Iterator[ScoredRound]:
    for line, options, scores in zip(batch.rounds, batch.options, batch.scores, strict=True):
        dialog = batch.dialogs[batch.lines.dialog[line]]
        yield ScoredRound(
            image_id=int(split.image_ids[dialog]),
            round_id=int(batch.lines.place[line]),
            scores=scores,
            options=options_checksum(split.strings(options)),
            tie_key=int(batch.lines.number[line]),
            tuned=bool(was_tuned[dialog]),
        )


def _described(split: VisDial, batch: ScoredBatch, line: int) -> Record:
    """What a line of either output says of one of the batch's rounds."""
    lines = batch.lines
    sentences = [split.text[lines.number[line]], max(0, lines.answer[line])]
    question, answer = split.strings(sentences)
    return {
        "image_id": int(split.image_ids[batch.dialogs[lines.dialog[line]]]),
        "round": int(lines.place[line]),
        "question": question,
        "layout": Program([batch.layouts[line]]).to_rpn(),
        "answer": answer if lines.answer[line] >= 0 else None,
    }


def _records(split: VisDial, batch: ScoredBatch) -> Iterator[Record]:
    """The lines of `--predictions` for one batch."""
    for row, line in enumerate(batch.rounds.tolist()):
        ranks, truth = batch.ranks[row], batch.truth[row]
        (best,) = split.strings([batch.options[row, ranks.argmin()]])
        found = {"prediction": best, "rank": int(ranks[truth]) if truth >= 0 else None}
        yield _described(split, batch, line) | found


def _written(split: VisDial, batch: ScoredBatch, network: VisDialNetwork) -> Iterator[Record]:
    """The lines of `--answers-out` for one batch: every round, with or without options."""
    width = network.config.answer_beams or ANSWER_BEAMS
    answers, scores = network.search_answers(batch.contexts, width)
    lines = np.flatnonzero(batch.lines.place > 0).tolist()
    for line, texts, likelihoods in zip(lines, answers, scores.tolist(), strict=True):
        pairs = zip(texts, likelihoods, strict=True)
        beams = [[text, round(score, 4)] for text, score in pairs if math.isfinite(score)]
        yield _described(split, batch, line) | {"prediction": texts[0], "beams": beams}

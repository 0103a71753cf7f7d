"""`nmn eval` on VisDial: the challenge's metrics, and its ranks file."""

import json
import logging
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from corefnmn.core.bound_program import missing_module
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation import ranking
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.evaluation.request import EvaluationRequest
from corefnmn.families.visdial.compatibility import modules_in, require_fit
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.scoring import ScoredBatch, scored, true_ranks_of
from corefnmn.io import files
from corefnmn.io.progress import progress
from nmn_lang.errors import NmnError
from nmn_lang.syntax.program import Program

_log = logging.getLogger(__name__)


def rank(split: VisDial, network: VisDialNetwork, request: EvaluationRequest) -> Ranking:
    """Rank every round's options, write the files that are requested, and return the metrics."""
    programs, ranks_out = request.programs or "predicted", request.ranks_out
    count = min(len(split), request.max_images or len(split))
    require_fit(network, split)
    if programs == "gold":
        needed = modules_in(split, network.config)
        if missing := needed - network.module_names:
            raise missing_module(min(missing))
        network.require_plugins(needed)
    if not split.lists_any and (ranks_out is not None or not len(split.with_truths)):
        raise NmnError(f"the {split.name} split lists no answer_options to rank")
    if not split.lists_any:
        _log.warning(
            "the split lists no options, so sampled ones stand in: this is not VisDial's MRR"
        )
    true_ranks: list[int] = []
    ndcgs: list[float] = []
    layout_matches: list[bool] = []
    alignment_correct: list[bool] = []
    ranked = []

    def rounds(file: TextIO | None) -> Iterator[tuple[int, int, Any]]:
        with progress("evaluating", count, shown=request.show_progress) as advance:
            for batch in scored(network, split, np.arange(count), programs):
                true_ranks.extend(true_ranks_of(batch).tolist())
                alignment_correct.extend(batch.alignment.tolist())
                pairs = zip(batch.layouts, split.layouts(batch.lines), strict=True)
                layout_matches.extend(run == labelled for run, labelled in pairs)
                ranked.append(len(batch.rounds))
                for line, ranks in zip(batch.lines.number[batch.rounds], batch.ranks, strict=True):
                    if line in split.dense:
                        ndcgs.append(ranking.ndcg(ranks, split.dense[line]))
                if file is not None:
                    file.writelines(json.dumps(record) + "\n" for record in _records(split, batch))
                yield from zip(*_names(split, batch), batch.ranks, strict=True)
                advance(len(batch.dialogs))

    with files.text_file(request.predictions) as file:
        if ranks_out is not None:
            ranking.write_ranks(ranks_out, rounds(file))
        else:
            for _ in rounds(file):
                pass
    return Ranking(
        programs=programs,
        options="listed" if split.lists_any else "sampled",
        questions=sum(ranked),
        metrics=ranking.metrics(true_ranks, ndcgs) if true_ranks else None,
        layout_accuracy=float(np.mean(layout_matches)),
        caption_accuracy=float(np.mean(alignment_correct)) if alignment_correct else None,
    )


def _names(split: VisDial, batch: ScoredBatch) -> tuple[list[int], list[int]]:
    """The image and the number of each round that was ranked."""
    dialogs = batch.dialogs[batch.lines.dialog[batch.rounds]]
    return split.image_ids[dialogs].tolist(), batch.lines.place[batch.rounds].tolist()


def _records(split: VisDial, batch: ScoredBatch) -> Iterator[dict[str, object]]:
    """The lines of `--predictions` for one batch."""
    if not len(batch.rounds):
        return
    rows, lines = np.arange(len(batch.rounds)), batch.lines.number[batch.rounds]
    questions = split.strings(split.text[lines])
    answers = split.strings(split.answer[lines].clip(min=0))
    best = split.strings(batch.options[rows, batch.ranks.argmin(1)])
    for row, (image, number) in enumerate(zip(*_names(split, batch), strict=True)):
        is_known = batch.truth[row] >= 0
        yield {
            "image_id": image,
            "round": number,
            "question": questions[row],
            "layout": Program([batch.layouts[batch.rounds[row]]]).to_rpn(),
            "answer": answers[row] if is_known else None,
            "prediction": best[row],
            "rank": int(batch.ranks[row, batch.truth[row]]) if is_known else None,
        }

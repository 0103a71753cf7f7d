"""`nmn score` on files of scores."""

import json
from pathlib import Path

import numpy as np
import pytest

from corefnmn.evaluation.ranking.challenge import options_checksum
from corefnmn.evaluation.ranking.score_files import ScoredRound, write_ranking

ANSWERS = ["yes", "no", "maybe"]


def write(name, scores_by_image, options=ANSWERS):
    rounds = [
        ScoredRound(image, 1, np.array(scores, np.float32), options_checksum(options), image)
        for image, scores in scores_by_image
    ]
    write_ranking(rounds, ranks_out=None, scores_out=Path(name))


@pytest.fixture(autouse=True)
def two_models(tmp_path, monkeypatch):
    """Each is sure and right about one image, and unsure and wrong about the other."""
    monkeypatch.chdir(tmp_path)
    rounds = [{"question": 0, "answer": 0, "answer_options": [0, 1, 2]}]
    dialogs = [{"image_id": n, "caption": "a dog", "dialog": rounds} for n in (1, 2)]
    data = {"questions": ["is it"], "answers": ANSWERS, "dialogs": dialogs}
    Path("d.json").write_text(json.dumps({"data": data}))
    write("a.h5", [(1, [3, 0, -1]), (2, [0, 1, -1])])
    write("b.h5", [(2, [103, 100, 99]), (1, [0, 1, -1])])


@pytest.mark.parametrize(
    ("given", "mrr"),
    [("a.h5", 0.75), ("b.h5", 0.75), ("a.h5 b.h5", 1), ("a.h5 b.h5 --weight 4 --weight 1", 0.75)],
)
def test_scores_are_summed_round_by_round(nmn, given, mrr):
    assert (
        json.loads(nmn("score", *given.split(), "--dialogs", "d.json", "--json").out)["mrr"] == mrr
    )
    assert nmn("score", *given.split(), "--ranks-out", "r.json").out.endswith("of 2 rounds\n")
    assert json.loads(nmn("score", "r.json", "--dialogs", "d.json", "--json").out)["mrr"] == mrr


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a.h5 part.h5", "a.h5 scores image 2, round 1, and part.h5 does not"),
        ("part.h5", "part.h5 has no ranks for image 2"),
        ("a.h5 other.h5", "score other options in image 1"),
        ("other.h5", "was scored on other options than those in d.json"),
        ("twice.h5", "scores image 1, round 1 twice"),
        ("nan.h5", "must be finite"),
        ("a.h5 d.json", "d.json holds ranks, which cannot be combined"),
        ("a.h5 absent.h5", "cannot read absent.h5: no such file"),
        ("a.h5 b.h5 --weight 1", "give 2 weights"),
        ("a.h5 b.h5 --weight 1 --weight nan", "give 2 weights"),
        ("a.h5 --ranks-out d.json --force", "this command also uses it"),
        ("a.h5 --ranks-out b.h5", "already exists"),
    ],
)
def test_files_that_do_not_fit_are_named(nmn, given, message):
    write("part.h5", [(1, [0, 1, 2])])
    write("other.h5", [(1, [0, 1, 2]), (2, [0, 1, 2])], options=ANSWERS[::-1])
    write("twice.h5", [(1, [0, 1, 2])] * 2)
    write("nan.h5", [(1, [0, np.nan, 2])])
    ran = nmn("score", *given.split(), "--dialogs", "d.json")
    assert (ran.status, message in ran.err) == (1, True), ran.err

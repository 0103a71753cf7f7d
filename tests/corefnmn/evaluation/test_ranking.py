import json
import math

import numpy as np
import pytest

from corefnmn.evaluation.ranking import metrics, ndcg, ranks, read_dense, score, write_ranks
from nmn_lang.errors import NmnError

RANKED = [(7, 1, [1, 2, 3, 4]), (7, 2, [3, 1, 4, 2]), (9, 1, [2, 1, 3, 4])]  # true: 1, 4 and 2
DENSE = [{"image_id": 7, "round_id": 2, "gt_relevance": [1.0, 0.5, 0, 0]}]


def dialogs(*truths, image_ids=(7, 9)):
    def turn(truth):
        known = {} if truth is None else {"answer": truth, "gt_index": truth}
        return {"question": 0, "answer_options": [0, 1, 2, 3]} | known

    made = [
        {"image_id": image_id, "caption": "a bus", "dialog": list(map(turn, rounds))}
        for image_id, rounds in zip(image_ids, truths, strict=True)
    ]
    return {"data": {"questions": ["what"], "answers": list("abcd"), "dialogs": made}}


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def put(name, value):
        (tmp_path / name).write_text(value if isinstance(value, str) else json.dumps(value))

    put("d.json", dialogs([0, 2], [0]))
    put("dense.json", DENSE)
    write_ranks("r.json", RANKED)
    return put


def test_the_highest_score_is_first_and_nan_is_last():
    assert ranks([[0.1, np.nan, np.inf, -np.inf, 0.7]]).tolist() == [[3, 5, 1, 4, 2]]
    assert ranks(np.array([[0, 200, 3]], np.uint8)).tolist() == [[3, 1, 2]]


@pytest.mark.parametrize("constant", [0.0, np.nan, -np.inf])
def test_a_constant_scorer_is_at_chance_wherever_the_truth_stands(constant):
    found = ranks(np.full((4000, 100), constant))
    assert (np.sort(found) == np.arange(1, 101)).all()
    assert np.abs(found.mean(axis=0) - 50.5).max() < 2  # the standard error is 0.46
    assert metrics(found[:, 0]).mrr == pytest.approx(np.mean(1 / np.arange(1, 101)), abs=0.007)


def test_with_keys_a_round_ranks_alike_in_any_batch():
    scores, keys = np.tile([0, 0, 1, 0, 0, 0, 1, 0], (6, 1)), np.array([5, -1, 2**62, 0, 8, 9])
    together = ranks(scores, keys)
    assert (together[:, [2, 6]] <= 2).all()
    assert len({tuple(row) for row in together}) == 6
    assert (ranks(scores[:2], keys[[4, 2]]) == together[[4, 2]]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ranks([1, 2]), "shape"),
        (lambda: ranks([[1, 2]], [1, 2]), "one for each round"),
        (lambda: metrics([]), "no rounds"),
        (lambda: metrics([0, 1]), "count from 1"),
        (lambda: ndcg([1, 2], [0, 0]), "above 0"),
        (lambda: ndcg([1, 2], [1]), "for each rank"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(call, message):
    with pytest.raises(NmnError, match=message):
        call()


def test_ndcg_looks_only_at_the_top_k():
    assert ndcg([2, 1, 3], [0.4, 1, 0]) == 1
    assert ndcg([3, 2, 1], [1, 0, 0]) == 0


def test_recall_includes_its_bound():
    found = metrics([1, 5, 6, 10, 11])
    assert (found.r1, found.r5, found.r10, found.mean, found.ndcg) == (0.2, 0.4, 0.8, 6.6, None)


def test_the_command_prints_the_six_figures(put, nmn):
    result = nmn("score", "r.json", "--dialogs", "d.json", "--dense", "dense.json", "--json")
    gain = 0.5 / (1 + 0.5 / math.log2(3))
    expected = {"mrr": 1.75 / 3, "r@1": 1 / 3, "r@5": 1, "r@10": 1, "mean": 7 / 3, "ndcg": gain}
    assert json.loads(result.out) == pytest.approx(expected)
    text = nmn("score", "r.json", "--dialogs", "d.json").out
    assert "MRR        0.58333" in text
    assert "NDCG" not in text


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ([(9, 1, [1, 1, 1, 1])], "record 3 (image 9, round 1) has tied ranks"),
        ([(9, 1, [0, 1, 2, 3])], "has a rank out of range"),
        ([(9, 1, [1, 1.5, 2, 3])], "has a rank out of range"),
        ([(9, 1, [1, 2, 3])], "a list of 4 numbers"),
        ([(9, 1, list("1234"))], "a list of 4 numbers"),
        ([], "no ranks for image 9, round 1"),
        ([RANKED[2], RANKED[0]], "record 4 (image 7, round 1) repeats the round of record 1"),
        ([(9, 0, [1, 2, 3, 4])], "(image 9, round 0) is not among the rounds"),
    ],
)
def test_a_faulty_ranks_file_gains_nothing(put, nmn, last, message):
    write_ranks("r.json", RANKED[:2] + last)
    result = nmn("score", "r.json", "--dialogs", "d.json")
    assert (result.status, result.out) == (1, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.json", '[{"image_id": 7', "not valid JSON"),
        ("r.json", {"ranks": []}, "a JSON list"),
        ("r.json", [{"image_id": "7", "round_id": 1}], "record 1 needs an image_id"),
        ("d.json", dialogs([None, None], [None]), "submit its ranks to EvalAI"),
        ("d.json", dialogs([0], [0], image_ids=(7, 7)), "two dialogs about image 7"),
        ("dense.json", [DENSE[0] | {"image_id": 8}], "labels no round"),
        ("dense.json", [DENSE[0] | {"gt_relevance": [1]}], "has 4 options, not 1"),
        ("dense.json", [DENSE[0] | {"gt_relevance": [-1, 1, 0, 0]}], "from 0 to 1"),
        ("dense.json", DENSE * 2, "repeats"),
    ],
)
def test_other_faults_are_named(put, name, content, message):
    put(name, content)
    with pytest.raises(NmnError, match=f"(?s){name}.*{message}"):
        score("r.json", "d.json", "dense.json")


def test_a_round_with_nothing_relevant_is_left_out(put, caplog):
    put("dense.json", [*DENSE, {"image_id": 9, "round_id": 1, "relevance": [0, 0, 0, 0]}])
    assert list(read_dense("dense.json")) == [(7, 2)]
    assert "image 9, round 1" in caplog.text


def test_an_interrupted_write_keeps_the_old_file(put):
    def rounds():
        yield np.int64(9), np.int32(1), np.arange(1, 5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_ranks("r.json", rounds())
    assert score("r.json", "d.json").rounds == 3

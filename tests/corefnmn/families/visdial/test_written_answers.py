"""The generative decoder's own answers."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import corefnmn
from corefnmn.core.config import ModelConfig
from corefnmn.core.sentences import pad_sentences
from corefnmn.families.visdial import beam_search
from corefnmn.families.visdial.decoders import Generative
from corefnmn.text.lexicon import answer_words

STORED = Path(__file__).parents[3] / "stored" / "1"


@pytest.mark.parametrize("beams", [1, 3, 39, 45])
def test_the_beam_scores_as_the_ranker_does_and_a_wide_one_finds_all(monkeypatch, beams):
    monkeypatch.setattr(beam_search, "_MOST_WORDS", 3)
    monkeypatch.setattr(beam_search, "_LOGITS_AT_ONCE", 24)
    torch.manual_seed(0)
    config = ModelConfig(text_size=4, hidden_size=4, generator_size=6)
    decoder, embedding, contexts = Generative(config, 4), nn.Embedding(4, 4), 3 * torch.randn(5, 4)
    every = [words for n in (1, 2, 3) for words in product((1, 2, 3), repeat=n)]  # 39 of them
    with torch.no_grad():
        found, scores = beam_search.likeliest_answers(decoder, embedding, contexts, beams)
        truths = decoder.scores(contexts, pad_sentences(every), None, embedding)
    for answers, row, truth in zip(found, scores, truths, strict=True):
        assert_close(row[:39], truth[list(map(every.index, answers[:39]))])
        assert (len(set(answers[:39])), row.tolist()) == (
            min(beams, 39),
            sorted(row.tolist())[::-1],
        )
        assert row[39:].isneginf().all()


@pytest.mark.parametrize("text", ["i can't tell", "yes, it's black-and-white (i think).", "no!"])
def test_an_answer_is_spelled_as_people_typed_it(text):
    vocabulary = corefnmn.load(STORED / "visdial-model").vocabulary
    words = tuple(dict.fromkeys(["_", *answer_words(text)]))
    lexicon = replace(vocabulary.lexicon, words=words)
    vocabulary = replace(vocabulary, lexicon=lexicon, answers=("it's a cat", "can't say", "its"))
    assert vocabulary.spoken(lexicon.answer_ids(text)) == text


@pytest.mark.slow
def test_eval_writes_an_answer_for_every_round(nmn, world, fit, tmp_path):
    fit(steps=40, out=tmp_path / "m", model={"decoder": "generative"})
    out = "--answers-out", tmp_path / "a.jsonl", "--answer-beams", 3
    assert nmn("eval", world.data, "--model", tmp_path / "m", *out).status == 0
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    dialogs = json.loads(world.splits["test"].read_text())["data"]["dialogs"]
    assert len(lines) == sum(len(dialog["dialog"]) for dialog in dialogs)
    assert {(len(x["beams"]), x["beams"][0][0] == x["prediction"]) for x in lines} == {(3, True)}
    said = {x["prediction"] for x in lines if x["question"].startswith("how many")}
    assert said == {"2"}


def test_other_models_are_refused(nmn, world, tmp_path, grid1):
    out = "--answers-out", tmp_path / "a.jsonl"
    for command in (
        ("eval", world.data, "--model", STORED / "visdial-model", *out),
        ("ask", "is there a 4?", "--image", grid1, "--answer-beams", 2),
    ):
        ran = nmn(*command)
        assert (ran.status, "has no generative decoder" in ran.err) == (1, True)

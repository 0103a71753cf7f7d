"""The README.md of a saved model."""

import json
from dataclasses import replace

import pytest
import torch
from huggingface_hub import ModelCard

import corefnmn


def card(folder):
    return ModelCard((folder / "README.md").read_text())


@pytest.mark.slow
def test_a_runs_cards_have_the_figures_of_their_own_weights(tiny, data, tmp_path, monkeypatch):
    scores = iter([0.25, 0.5, 0.375, 0.75])
    monkeypatch.setattr("corefnmn.training.loop.Trainer._validate", lambda _: next(scores))
    run = tmp_path / "run"
    model = corefnmn.train(data, run, config=tiny, device="cpu")
    for folder, step, score in ((run, 4, 0.5), (run / "last", 6, 0.375)):
        (result,) = card(folder).data.eval_results
        assert (result.metric_type, result.metric_value) == ("accuracy", score)
        assert f"at step {step}:" in card(folder).text

    model.save(tmp_path / "copy")
    assert card(tmp_path / "copy").content == card(run).content
    with torch.no_grad():
        next(model.parameters()).add_(1)
    model.save(tmp_path / "copy", force=True)
    assert card(tmp_path / "copy").data.eval_results is None

    edited = (run / "README.md").read_text().replace("# CorefNMN", "# My")
    (run / "README.md").write_text(edited)
    corefnmn.train(data, run, config=tiny, steps=8, resume=True, device="cpu")
    assert (run / "README.md").read_text() == edited
    assert card(run / "last").data.eval_results[0].metric_value == 0.75


@pytest.mark.parametrize("text", [b"", b"my notes", b"caf\xe9"])
def test_saving_keeps_a_readme_that_was_there(model, tmp_path, text):
    (tmp_path / "README.md").write_bytes(text)
    model.save(tmp_path)
    model.save(tmp_path, force=True)
    assert (tmp_path / "README.md").read_bytes() == text


def test_a_card_names_networks_on_the_hub_but_no_local_path(tiny_photo, tmp_path):
    photo = corefnmn.load(tiny_photo, "cpu")
    photo.encoder.settings = replace(photo.encoder.settings, vqa="some/net")
    photo.save(tmp_path)
    assert (
        str(tiny_photo) in json.loads((tmp_path / "config.json").read_text())["model"]["detector"]
    )
    assert tiny_photo.name not in card(tmp_path).text.replace("photo model", "")
    assert (card(tmp_path).data.library_name, card(tmp_path).data.base_model) == (
        "corefnmn",
        ["some/net"],
    )

"""The scripts that fit and measure the photo model, on one photograph."""

import json

import pytest
import torch

import corefnmn
from benchmarks import photo, photo_fit


def test_colors_in_captions():
    captions = ["A red bus and a black and white cat.", "A white man by two grey teddy bears"]
    assert photo.colored_things(captions) == {"bus": {"red"}, "teddy bear": {"gray"}}


def test_the_regression_finds_the_weights_that_made_its_data():
    rng = torch.Generator().manual_seed(0)
    x = torch.randn(5000, 2, generator=rng)
    y = torch.bernoulli((2 * x[:, 0] - x[:, 1] + 0.5).sigmoid(), generator=rng)
    assert photo_fit.regression(x, y) == pytest.approx((2, -1, 0.5), abs=0.15)


def test_one_half_is_fitted_and_the_other_scored(tiny_photo, coffee, tmp_path, capsys):
    image = {"boxes": [[0, 0.5, 0.3, 0.4, 0.5]], "captions": ["a brown cup"]}
    files = [{"image_id": i, "file": f"{i}.jpg"} | image for i in (0, 1)]
    (tmp_path / "index.json").write_text(json.dumps({"classes": ["cup", "dog"], "images": files}))
    asked = {"kind": "exist", "program": "Exist(Find[thing])"}
    lines = [asked | {"image": f"{i}.jpg", "answer": a} for i, a in ((0, "no"), (1, "yes"))]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "0.jpg").symlink_to(coffee)
    photo_fit.main([str(tmp_path), "--model", str(tiny_photo), "--out", str(tmp_path / "m")])
    assert (
        corefnmn.load(tmp_path / "m").encoder.settings != corefnmn.load(tiny_photo).encoder.settings
    )
    (tmp_path / "0.jpg").rename(tmp_path / "1.jpg")
    capsys.readouterr()
    photo.main([str(tmp_path), "--model", str(tmp_path / "m")])
    scores = json.loads(capsys.readouterr().out)
    assert scores["exist"] == {"questions": 1, "accuracy": 1, "confidence": 1}
    assert (scores["two rounds agree"]["accuracy"], scores["color"]["questions"]) == (1, 1)

import json
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import corefnmn
from corefnmn.datasets import mnist
from corefnmn.datasets.mnist_dialog.generate import generate
from corefnmn.evaluation.probing.findings import fails
from corefnmn.text.digits import BACKGROUNDS, COLORS

IMAGES = 24


@pytest.fixture(scope="module")
def data(root, tmp_path_factory):
    """Of the example images' handwriting: the model rightly fails a probe on typeset digits."""
    folder, ink = root / "examples" / "images", np.linspace(0, 1, 256)[:, None]
    images, labels = [], []
    for name, rows in json.loads((folder / "truth.json").read_text()).items():
        pixels = np.asarray(Image.open(folder / name))
        for row, column in np.ndindex(4, 4):
            number, color, background, style = rows[row][column].split()
            if style == "flat":
                shades = (1 - ink) * BACKGROUNDS[background] + ink**2 * COLORS[color]
                cell = pixels[28 * row : 28 * row + 28, 28 * column : 28 * column + 28, None]
                images.append(np.abs(cell - shades).sum(-1).argmin(-1))
                labels.append(int(number))
    # Repeated, so that the share which goes to the valid split has them all.
    digits = mnist.Digits(np.array(images * 12, np.uint8), np.array(labels * 12, np.uint8))
    out = tmp_path_factory.mktemp("handwritten")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mnist, "load", lambda _: SimpleNamespace(train=digits, test=digits))
        generate(out, sizes=(1, IMAGES, 1))
    return out


def test_the_shipped_model_has_no_suspect(nmn, data):
    result = nmn("probe", data, "--max-images", IMAGES, "--json")
    found = json.loads(result.out)
    assert (result.status, found["images"], found["suspects"]) == (0, IMAGES, [])
    groups = {m["by"]: {g["name"] for g in m["groups"]} for m in found["modules"].values()}
    assert len(groups["word"]) == 22
    assert groups["direction"] == {"left", "right", "above", "below"}
    assert groups["attribute"] == {"number", "color", "background", "style"}
    assert groups["count"] >= {"zero", "one", "eight", "thirteen"}
    assert groups["distance"] >= {"1", "2", "3"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Find", "Relocate", "Describe", "Refer"])
def test_a_damaged_module_is_named_and_no_other(model, data, name):
    healthy, damaged = corefnmn.probe(data, model, max_images=IMAGES), deepcopy(model)
    noise = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in damaged.library.nets[name].parameters():
            weight += 0.3 * torch.randn(weight.shape, generator=noise)
    found = corefnmn.probe(data, damaged, max_images=IMAGES)
    assert found.suspects == (name,)
    for other, score in found.modules.items():
        assert (score.accuracy == healthy.modules[other].accuracy) == (other != name)


def test_one_bad_word_is_named_with_its_worst_cases_and_their_traces(nmn, model, data, tmp_path):
    damaged, ids = deepcopy(model), model.vocabulary.word_ids
    with torch.no_grad():
        damaged.embedding.weight[ids["left"]] = damaged.embedding.weight[ids["right"]]
    damaged.save(tmp_path / "damaged")
    options = "--model", tmp_path / "damaged", "--max-images", IMAGES, "--traces", tmp_path / "t"
    printed = nmn("probe", data, *options, "--worst", 2).out
    assert "suspect: Relocate (" in printed
    assert "below 100.0%   left   3.3%* right 100.0%" in printed  # one input was empty
    assert printed.count("Relocate[left] ") == 2
    page = (tmp_path / "t" / "Relocate-2.html").read_text()
    assert "on true inputs" in page
    assert 'class="wrong"' in page
    assert "already holds traces" in nmn("probe", data, *options).err


def test_true_maps_in_ones_own_data(model, write_lines, grid1):
    def cells(*places):
        return [[int(4 * row + column in places) for column in range(4)] for row in range(4)]

    red = cells(0, 2, 3, 7, 12, 15)
    rounds = [
        {"program": "Count(~Find[red digits])", "answer": 10, "maps": {"Find[red digits]": red}},
        {"program": "Exist(Find[8])", "answer": "no", "maps": {"Find[8]": cells()}},
        {
            "program": "Count(Exclude[4](Refer))",
            "answer": 1,
            "maps": {"Refer[it]": cells(1, 4, 5, 6, 8, 9, 10, 11, 13, 14), "Find[4]": cells(0)},
        },
        {"program": "Describe[color](Relocate[left](Find[5]))", "answer": "blue"},
    ]
    found = corefnmn.probe(write_lines({"image": grid1, "split": "valid", "rounds": rounds}), model)
    scores = {name: (s.cases, round(s.accuracy, 2)) for name, s in found.modules.items()}
    exact = {"Refer": (1, 1), "Not": (2, 1), "And": (1, 1), "Exist": (1, 1), "Count": (2, 1)}
    assert scores == {"Find": (3, 0.67)} | exact  # what has no true inputs is not scored
    assert found.modules["Refer"].groups[0].name == "2"
    (case,) = found.modules["Find"].worst
    assert case.fault == "missed row 1, column 1 (0.00); took row 1, column 3 (1.00)"


def test_data_without_truth_is_refused(nmn, write_lines):
    rounds = [{"program": "Exist(Find[4])", "answer": "no"}]
    result = nmn("probe", write_lines({"split": "valid", "rounds": rounds}))
    assert (result.status, "has no true maps" in result.err) == (1, True)


def test_a_group_fails_only_on_enough_evidence():
    assert [fails(right, 20, 0.95) for right in (20, 18, 14)] == [False, False, True]
    assert fails(9300, 10_000, 0.95)
    assert not fails(5, 5, 1)


def test_force_removes_the_pages_of_an_earlier_probe_and_no_others(model, data, tmp_path):
    for name in ("Count-9.html", "notes-1.html"):
        (tmp_path / name).touch()
    corefnmn.probe(data, model, max_images=2, worst=0, traces=tmp_path, force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes-1.html"]


def test_objects_that_settle_no_step_are_no_true_maps(write_lines):
    rounds = [{"program": "Count(Find[red])", "answer": 1}]
    line = {"version": 3, "split": "valid", "objects": [{"point": [9, 9]}], "rounds": rounds}
    with pytest.raises(corefnmn.NmnError, match="has no true maps"):
        corefnmn.probe(write_lines(line), "digits")

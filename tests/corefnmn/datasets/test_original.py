"""The original MNIST Dialog's layout, on a set written here: the original was not at hand."""

import json
import shutil
from operator import itemgetter

import pytest
from PIL import Image

import corefnmn
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.families.classifier.splits import open_split
from nmn_lang import NmnError, parse

COUNT = 12


@pytest.fixture(scope="module")
def original(data, tmp_path_factory):
    folder, contents = tmp_path_factory.mktemp("original"), {}
    for name in ("train", "valid", "test"):
        split = MnistDialog(data, name)
        (folder / "imgs" / name).mkdir(parents=True)
        for index, pixels in enumerate(split.pixels(range(COUNT)).numpy()):
            Image.fromarray(pixels).save(folder / f"imgs/{name}/{index:05d}.jpg", quality=95)
        records = list(split.dialogs(range(COUNT)).records(range(COUNT)))
        rounds = [
            {
                "question": r["question"].capitalize().replace("?", " ?"),
                "answer": r["answer"],
                "metaInfo": [r["type"], 0],
            }
            for r in records
        ]
        contents[f"{name}Examples"] = [
            {"img": records[i]["image"], "qa": rounds[i : i + 10]}
            for i in range(0, len(rounds), 10)
        ]
    (folder / "dataset.json").write_text(json.dumps(contents))
    return folder


@pytest.mark.parametrize("name", ["train", "valid", "test"])
def test_gold_programs_follow_from_types_and_words(data, original, name):
    ours, theirs = (
        MnistDialog(data, name),
        open_split(original / "dataset.json", name, ModelConfig()),
    )
    assert len(theirs) == COUNT
    assert (theirs.render(theirs.fetch([3])).float() - ours.pixels([3])).abs().mean() < 8
    keys = itemgetter("image", "dialog", "round", "answer")
    given, expected = (
        [(*keys(r), parse(r["program"])) for r in s.dialogs(range(COUNT)).records(range(COUNT))]
        for s in (theirs, ours)
    )
    assert given == expected


def test_it_trains_and_is_scored(nmn, original, tmp_path):
    scored = json.loads(nmn("eval", original, "--json").out)
    assert (scored["questions"], scored["by_distance"]) == (COUNT * 30, {})
    assert scored["program_accuracy"] > 0.99
    assert scored["accuracy"] > 0.85
    config = {"training": {"steps": 20, "batch_size": 2, "wordings": 0, "log_every": 1}}
    corefnmn.train(original, tmp_path, preset="small", config=config)
    first, *_, last = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert 0 < last["words_loss"] < 0.8 * first["words_loss"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metaInfo": []}, r"testExamples\[4\]: qa.0.metaInfo"),
        ({"metaInfo": ["Qz"]}, r"testExamples\[4\], round 1: the type 'Qz'"),
        ({"answer": "plaid"}, "the answer 'plaid'"),
        ({"question": "how many cats ?", "metaInfo": ["Qb"]}, "names no number"),
        ({"question": "what is the color of it ?", "metaInfo": ["Qc"]}, "refers back"),
        ({"question": "how many red 4's are there ?", "metaInfo": ["Qb"]}, "no use for '4'"),
        ({"question": "how many are not red ?", "metaInfo": ["Qb"]}, "no use for 'not'"),
        ({}, "missing image .*00007.jpg"),
    ],
)
def test_a_faulty_record_is_named(original, tmp_path, change, message):
    folder = shutil.copytree(original, tmp_path / "copy")
    contents = json.loads((folder / "dataset.json").read_text())
    contents["testExamples"][4]["qa"][0] |= change
    (folder / "dataset.json").write_text(json.dumps(contents))
    (folder / "imgs/test/00007.jpg").unlink()
    with pytest.raises(NmnError, match=message):
        open_split(folder, "test", ModelConfig())

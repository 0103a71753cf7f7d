"""A small world in VisDial's format: two of four animals, each of some colour, on a 2x2 grid."""

import json
from random import Random
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import corefnmn
from corefnmn.datasets.visdial.prepare import prepare

ANIMALS, COLORS = ["dog", "cat", "horse", "bird"], ["black", "white", "dark brown", "light grey"]
ANSWERS = ["yes", "no", *COLORS, "i can't tell", "2"]
SIZES = {"text_size": 16, "hidden_size": 32, "generator_size": 32}


def dialog(image, rng, questions):
    (first, second, absent), colors = rng.sample(ANIMALS, 3), rng.choices(COLORS, k=2)
    cells = np.zeros((4, 8), np.float32)
    for cell, animal, color in zip(rng.sample(range(4), 2), (first, second), colors, strict=True):
        cells[cell, [ANIMALS.index(animal), 4 + COLORS.index(color)]] = 1
    said = [
        ("what color is it", colors[0], "Describe[color](Refer[it])"),
        (f"what color is the {second}", colors[1], f"Describe[color](Find[{second}])"),
        ("how many animals are there", "2", "Count(Find[animals])"),
        (f"is there another {absent}", "no", f"Exist(Exclude[{absent}](Refer[another]))"),
    ][: rng.randint(2, 4)]
    rounds = []
    for question, answer, _ in said:
        options = rng.sample(range(len(ANSWERS)), len(ANSWERS))
        truth = {"answer": ANSWERS.index(answer), "gt_index": options.index(ANSWERS.index(answer))}
        number = questions.setdefault(question, len(questions))
        rounds.append({"question": number, "answer_options": options} | truth)
    labels = {"caption": f"Find[{first}]", "rounds": [{"program": p} for *_, p in said]}
    official = {"image_id": image, "caption": f"a {first} in a field", "dialog": rounds}
    return official, {"image_id": image} | labels, cells


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Its official files, labels and features, and the data that is prepared from them."""
    folder, rng, features, labels, splits = tmp_path_factory.mktemp("world"), Random(0), [], [], {}
    for name, count in {"train": 400, "valid": 40, "test": 6}.items():
        questions, dialogs = {}, []
        for _ in range(count):
            official, labelled, cells = dialog(len(features), rng, questions)
            if name == "test":
                *earlier, last = official["dialog"]
                earlier = [{key: r[key] for key in ("question", "answer")} for r in earlier]
                last = {key: last[key] for key in ("question", "answer_options")}
                official["dialog"] = [*earlier, last]
            dialogs.append(official), labels.append(json.dumps(labelled)), features.append(cells)
        splits[name] = folder / f"{name}.json"
        data = {"questions": list(questions), "answers": ANSWERS, "dialogs": dialogs}
        splits[name].write_text(json.dumps({"version": "1.0", "data": data}))
    (folder / "labels.jsonl").write_text("\n".join(labels))
    relevance = [1, 0.5, 0, 0, 0.2, 0, 0, 0]
    dense = [{"image_id": i, "round_id": 2, "gt_relevance": relevance} for i in range(400, 420)]
    (folder / "dense.json").write_text(json.dumps(dense))
    with h5py.File(folder / "features.h5", "w") as file:
        file["features"] = np.reshape(features, (-1, 2, 2, 8))
        file["image_id"] = np.arange(len(features))
    given = {
        "features": [folder / "features.h5"],
        "labels": [folder / "labels.jsonl"],
        "dense": folder / "dense.json",
    }
    prepare(folder / "data", splits, **given)
    return SimpleNamespace(folder=folder, data=folder / "data", splits=splits, given=given)


@pytest.fixture
def variant(world, tmp_path):
    """Prepares the world again, after `change` has edited each round of its train file."""

    def make(change=None, name="variant", **given):
        contents = json.loads(world.splits["train"].read_text())
        for official in contents["data"]["dialogs"] if change else ():
            for round_ in official["dialog"]:
                change(round_)
        (tmp_path / "train.json").write_text(json.dumps(contents))
        splits = world.splits | {"train": tmp_path / "train.json"}
        prepare(tmp_path / name, splits, **world.given | given)
        return tmp_path / name

    return make


@pytest.fixture(scope="session")
def fit(world, tmp_path_factory):
    def run(data=world.data, steps=2, model=(), training=(), out=None, **options):
        recipe = {"steps": steps, "batch_size": 16, "learning_rate": 0.01, "least_count": 1}
        config = {"model": SIZES | dict(model), "training": recipe | dict(training)}
        return corefnmn.train(data, out or tmp_path_factory.mktemp("run"), config=config, **options)

    return run


@pytest.fixture(scope="session")
def trained(fit):
    return fit(steps=300)

"""Training on a frozen backbone's features, here a random network's, and on feature files."""

import json
import re
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import corefnmn
from corefnmn import NmnError
from corefnmn.backbones.backbone import Backbone
from corefnmn.backbones.extract import extract
from corefnmn.families.classifier.pretrained.views import draw_warp, warped
from corefnmn.parsing.generator_parser import History
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.views.boxes import photograph

pytestmark = pytest.mark.slow
COLORS = ("red", "green", "blue")


def squares(rng, path):
    """Draws up to four squares, none near another, and returns their objects."""
    image, objects = Image.new("RGB", (160, 120), "gray"), []
    for place in sorted(rng.permutation(4)[: rng.integers(1, 5)].tolist()):
        x, y = (np.array([place % 2 * 80, place // 2 * 60]) + rng.integers(5, 20, 2)).tolist()
        color = COLORS[rng.integers(3)]
        ImageDraw.Draw(image).rectangle([x, y, x + 40, y + 34], color)
        objects.append({"box": [x, y, x + 40, y + 34], "attributes": {"color": color}})
    image.save(path)
    for thing in objects:
        others = (i for i, other in enumerate(objects) if other["box"][0] > thing["box"][0] + 40)
        thing["relations"] = {"right": list(others)}
    return objects


def counting(color, objects=()):
    answer = sum(thing["attributes"]["color"] == color for thing in objects)
    question = f"how many {color} squares are there?"
    return {"question": question, "program": f"Count(Find[{color}])", "answer": answer}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_vgg):
    """Has a backbone, and the same data with objects (boxes.jsonl) and without (plain.jsonl)."""
    folder, rng = tmp_path_factory.mktemp("squares"), np.random.default_rng(0)
    make_vgg(folder / "vgg")
    (folder / "images").mkdir()
    text = {"question": "is there a red square?", "program": "Exist(Find[red])"}
    lines = [{"version": 3, "image": None, "split": "train", "rounds": [text]}]
    for index in range(32):
        objects = squares(rng, folder / "images" / f"{index}.png")
        line = {"version": 3, "image": f"images/{index}.png", "objects": objects}
        line["split"] = "train" if index < 24 else "valid"
        lines.append(line | {"rounds": [counting(color, objects) for color in COLORS[:2]]})
    for name, left_out in (("boxes", None), ("plain", "objects")):
        kept = ({key: value for key, value in x.items() if key != left_out} for x in lines)
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, kept)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield folder


def settings(steps=4, **model):
    sizes = {"feature_size": 32, "text_size": 16, "hidden_size": 16, "generator_size": 16}
    recipe = {"steps": steps, "batch_size": 4, "wordings": 8, "learning_rate": 0.01, "bf16": False}
    recipe["views"] = 2
    return {
        "model": sizes | {"image_pixels": 256, "max_modules": 4, "text_encoder": None} | model,
        "training": recipe | {"validate_every": max(2, steps // 2)},
    }


@pytest.fixture(scope="module")
def learned(folder):
    config = settings(200, backbone=str(folder / "vgg"))
    return corefnmn.train(folder / "boxes.jsonl", folder / "run", config=config, device="cpu")


def test_boxes_teach_regions_modules_and_the_generator_together(learned, folder):
    assert learned.network.config.regions == 16
    assert corefnmn.evaluate(folder / "boxes.jsonl", learned, split="valid").accuracy >= 0.9
    modules = corefnmn.probe(folder / "boxes.jsonl", learned).modules
    assert min(modules[name].accuracy for name in ("Find", "Count")) >= 0.9


def test_the_folder_answers_about_a_new_image(learned, folder, nmn, tmp_path):
    two_squares().save(tmp_path / "new.png")
    given = "--image", tmp_path / "new.png", "--model", folder / "run", "--json"
    program = "Describe[color](Relocate[right](Find[blue])); Count(Scene)"
    result = json.loads(nmn("run", "-e", program, *given, "--trace", tmp_path / "t.html").out)
    assert [round_["answer"] for round_ in result["rounds"]] == ["red", "two"]
    assert np.abs(min(result["regions"]) - np.array([20, 20, 100, 88])).max() < 20
    # Only an image-less line asks "is there", and only the objects have "blue".
    (asked,) = json.loads(nmn("ask", "is there a blue square?", *given).out)["rounds"]
    assert (asked["program"], asked["answer"]) == ("Exist(Find[blue])", "yes")


@pytest.mark.parametrize("number", [1, 2])
def test_a_view_shows_each_place_where_it_says(number):
    pixels = torch.zeros(100, 100, 3, dtype=torch.uint8)
    pixels[60:70, 20:30] = 255
    scale, shift = view = draw_warp(7, number, may_mirror=True)
    centre = (warped(pixels, view)[..., 0] > 127).nonzero().float().mean(0).flip(0)
    assert (scale * (centre + 0.5) / 100 + shift).tolist() == pytest.approx([0.25, 0.65], abs=0.006)
    assert (centre[0] > 50) == (number == 1)
    assert torch.stack([-shift / scale, (1 - shift) / scale]).sub(0.5).abs().max() <= 0.5


def test_an_image_with_nothing_in_it_gets_a_warning(learned):
    result = learned.run("Count(Scene); Describe[color](Scene)", Image.new("RGB", (99, 99), "gray"))
    assert (result.rounds[0].answer, len(result.regions)) == ("zero", 0)
    assert "finds nothing" in result.warnings[0]


def two_squares():
    image = Image.new("RGB", (320, 240), "gray")
    for box, color in [([20, 20, 100, 88], "blue"), ([190, 140, 270, 208], "red")]:
        ImageDraw.Draw(image).rectangle(box, color)
    return image


def test_describing_no_thing_or_several_gets_a_warning(learned):
    program = "Describe[color](Find[red]); Describe[color](Find[green]); Describe[color](Scene)"
    assert learned.run(program, two_squares()).warnings == [
        "round 2: Describe[color] needs one region, but its input has none",
        "round 3: Describe[color] needs one region, but its input has 2",
    ]


def test_a_trace_shows_the_image_in_its_own_shape(learned):
    assert photograph(learned.run("Count(Scene)", two_squares()), 100).size == (100, 75)


def test_an_answer_that_no_map_shows_gets_a_warning(learned, folder):
    model, image = corefnmn.load(folder / "run", "cpu"), folder / "images" / "0.png"
    model.network.library.nets["Count"].net.odds.data.fill_(10)
    faint = {0: np.full(len(model.run("Scene", image).regions), 0.01)}
    result = model.run("Count(Find[red])", image, maps=faint)
    assert result.rounds[0].answer == "one"
    assert "the map of Count is faint" in result.warnings[0]


@pytest.mark.pretrained
def test_a_new_word_is_read_by_its_phrase_vector(learned, folder, tmp_path):
    with pytest.raises(NmnError, match="does not know the word 'crimson'"):
        learned.run("Find[crimson]", folder / "images" / "0.png")
    copy = shutil.copytree(folder / "run", tmp_path / "open")
    config = json.loads((copy / "config.json").read_text())
    config["model"]["text_encoder"] = "sentence-transformers/all-MiniLM-L6-v2"
    (copy / "config.json").write_text(json.dumps(config))
    model, image = corefnmn.load(copy, "cpu"), folder / "images" / "0.png"
    result = model.run("Find[red]; Find[dark red]; Find[blue]; Find[xylophone]", image)
    red, dark_red, blue, _ = (peek.steps[0].attention > 0.5 for peek in result.rounds)
    assert red.tolist() == dark_red.tolist() != blue.tolist()
    assert "does not know the word 'dark'" in result.warnings[0]
    assert result.warnings[2].startswith("Find[dark red] is read as red")
    assert ["like nothing" in warning for warning in result.warnings[2:]] == [False, True]
    asked = model.ask("how many reddish squares are there?", image)
    assert asked.rounds[0].program == "Count(Find[red])"
    assert asked.warnings == ["'reddish' is read as 'red'"]
    parser, question = model.network.build_parser(), "how many red rectangles are there?"
    assert parser.parse([question], [History()])[0].fault is None
    parser = model.network.build_parser()  # as if "square" were a text of another module
    senses = parser.lexicon.senses | {"Describe": dict.fromkeys(["square", "squares"], "color")}
    parser.lexicon = replace(parser.lexicon, senses=senses)
    assert parser.parse([question], [History()])[0].fault.endswith("no use of 'rectangles'")
    for word in ("not", "all"):
        declined = model.ask(f"how many {word} red squares are there?", image)
        assert declined.rounds[0].answer is None
        assert declined.warnings[-1].endswith(f"no question in its training had '{word}'")
    for text, refusal in [("red blue", "more than one thing"), ("not crimson", "cannot stand")]:
        with pytest.raises(NmnError, match=refusal):
            model.run(f"Find[{text}]", image)


def test_a_resumed_run_is_exact_and_encodes_nothing_again(learned, folder, tmp_path, monkeypatch):
    def train(name, **options):
        config = settings(backbone=str(folder / "vgg"))
        corefnmn.train(
            folder / "boxes.jsonl", tmp_path / name, config=config, device="cpu", **options
        )

    def save_and_stop(*arguments, save=TrainingFolder.save):
        save(*arguments)
        raise KeyboardInterrupt

    damaged = next((folder / "cache" / "corefnmn" / "features").glob("*"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    train("whole")
    monkeypatch.setattr(Backbone, "__call__", None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(TrainingFolder, "save", save_and_stop)
        train("parts")
    train("parts", resume=True)
    whole, parts = (
        load_file(tmp_path / n / "last/weights.safetensors") for n in ("whole", "parts")
    )
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)


def test_init_keeps_the_head_and_trains_a_plugin(learned, folder, tmp_path):
    class Tally(torch.nn.Module):
        def __init__(self, sizes):
            super().__init__()
            self.score = torch.nn.Linear(sizes.features, 1)

        def forward(self, calls):
            assert calls.pixels.shape[1:] == (256, 256, 3)
            return self.score(calls.features)[..., 0].sigmoid()

    corefnmn.register("Find")(Tally)
    options = {"init": folder / "run", "modules": {"Find": "Tally"}, "train_only": "Find"}
    recipe = {"training": settings()["training"]}
    tuned = corefnmn.train(folder / "boxes.jsonl", tmp_path / "run", config=recipe, **options)
    torch.testing.assert_close(*(m.network.encoder.cpu().state_dict() for m in (tuned, learned)))
    assert tuned.run("Count(Find[red])", folder / "images" / "0.png").rounds[0].answer


@pytest.mark.parametrize(
    ("data", "grid", "shape"), [("plain", None, (8, 8)), ("boxes", (3, 4), (3, 4))]
)
def test_a_grid_is_pooled_from_our_feature_file(folder, tmp_path, data, grid, shape):
    extract([folder / "images"], tmp_path / "f.h5", folder / "vgg", image_size=256, device="cpu")
    given = {"features": tmp_path / "f.h5", "grid": grid, "config": settings()}
    model = corefnmn.train(folder / f"{data}.jsonl", tmp_path / "run", **given)
    result = model.run("Find[red]", Image.linear_gradient("L").resize((50, 70)))
    assert (result.rounds[0].steps[0].attention.shape, result.warnings) == (shape, [])
    scores = (
        corefnmn.evaluate(folder / f"{data}.jsonl", model, split="valid", features=features)
        for features in ((), tmp_path / "f.h5")
    )
    assert next(scores) == next(scores)


def write_regions(folder, path, images=32):
    """Another tool's file, whose regions are the objects, with their colours as features."""
    features, boxes = np.zeros((images, 4, 4)), np.zeros((images, 4, 4))
    for index, line in enumerate((folder / "boxes.jsonl").read_text().splitlines()[1 : images + 1]):
        for place, thing in enumerate(json.loads(line)["objects"]):
            features[index, place, COLORS.index(thing["attributes"]["color"])] = 1
            boxes[index, place] = np.divide(thing["box"], [160, 120] * 2)
    with h5py.File(path, "w") as file:
        file.update({"features": features, "boxes": boxes, "image_id": np.arange(images)})
    return path


def test_another_tools_regions_need_no_images(folder, tmp_path):
    data = shutil.copy(folder / "plain.jsonl", tmp_path)
    features = write_regions(folder, tmp_path / "f.h5")
    model = corefnmn.train(data, tmp_path / "run", features=features, config=settings(60))
    assert corefnmn.evaluate(data, model, split="valid", programs="gold").accuracy == 1
    result = model.run("Count(Find[red])", folder / "images" / "3.png")
    assert (result.regions.shape, "image 3 of" in result.warnings[0]) == ((4, 4), True)
    with pytest.raises(NmnError, match="sees only the images of its feature files"):
        model.run("Count(Find[red])", Image.new("RGB", (9, 9)))


def test_objects_that_contradict_the_answers_get_a_warning(folder, tmp_path, caplog):
    lines = list(map(json.loads, (folder / "boxes.jsonl").read_text().splitlines()))
    lines[2]["rounds"][0]["answer"] += 1
    (tmp_path / "wrong.jsonl").write_text("\n".join(map(json.dumps, lines)))
    features = write_regions(folder, tmp_path / "f.h5")
    (tmp_path / "images").symlink_to(folder / "images")
    corefnmn.train(
        tmp_path / "wrong.jsonl", tmp_path / "run", features=features, config=settings(1)
    )
    assert re.search("objects contradict: 1; .*wrong.jsonl:3", caplog.text)


def test_a_feature_file_that_lacks_images_is_named_before_training(folder, tmp_path):
    features = write_regions(folder, tmp_path / "f.h5", images=30)
    with pytest.raises(NmnError, match=r"boxes.jsonl:32: .*f.h5 has no features .*30.png.* 2 of 8"):
        corefnmn.train(
            folder / "boxes.jsonl", tmp_path / "run", features=features, config=settings()
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": "digits"}, "has a CNN of its own"),
        ({"encoder": "whole"}, "is a CNN"),
        ({"features": "f.h5"}, "not both"),
        ({"config": settings(regions=16)}, "nothing could teach them"),
    ],
)
def test_options_that_disagree_are_refused(folder, tmp_path, options, message):
    with pytest.raises(NmnError, match=message):
        corefnmn.train(folder / "plain.jsonl", tmp_path / "run", backbone=folder / "vgg", **options)

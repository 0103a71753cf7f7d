"""Every family's work, done on the CPU and again on another device, and compared.

A check gives what it found as JSON. One that trains scores the CPU's model on both devices, so that
rounding in training does not grow into the later figures.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any

import torch

import corefnmn
from corefnmn.backbones.extract import extract
from corefnmn.core.devices import CPU
from corefnmn.datasets.visdial.prepare import prepare

EXAMPLES = Path(__file__).parent.parent / "examples"
GRIDS, COFFEE = sorted(EXAMPLES.glob("images/grid*.png")), EXAMPLES / "photo" / "coffee.jpg"
Settings = dict[str, Any]
_SIZES = dict.fromkeys(["text_size", "hidden_size", "generator_size"], 8)
_CNN = _SIZES | {"channels": [4] * 5, "feature_size": 8}
_ROUNDS = [  # for made-up data: only the arithmetic is compared
    {"question": "is there a cup", "program": "Exist(Find[cup])", "answer": "yes"},
    {"question": "what color is it", "program": "Describe[color](Refer[it])", "answer": "red"},
    {"question": "how many dogs are there", "program": "Count(Find[dogs])", "answer": "two"},
]
_EVERY_DIGIT_MODULE = """
Count(Find[red] & ~Find[stroke] | Filter[4](Scene)) > 2
Describe[color](Relocate[left](Most[top](Refer[them]))) == Describe[color](Find[4])
Exist(Same[background](Exclude[blue](Refer[it])))
"""
_EVERY_PHOTO_MODULE = """
Count(Find[cup]) > Count(Find[red dog])
Describe[color](Most[large](Find[cup]))
Describe[what is in it](Refer[it])
Exist(Find[spoon] & Relocate[near](Refer[the cup]) & ~Relocate[holding](Find[dog]))
Exist(Filter[full](Find[cup]))
"""


@dataclass(frozen=True)
class Setup:
    """What the checks work on. With 7 steps, a CUDA graph is recorded, checked and then trusted."""

    folder: Path  # an empty one
    mnist_dialog: Path
    photo: str | Path = "photo"
    backbone: str | Path = "dinov2"
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    steps: int = 7


@dataclass(frozen=True)
class Run:
    """One check on one device."""

    setup: Setup
    device: torch.device
    out: Path
    reference: Path  # the `out` of the CPU's run, which comes first

    def train(
        self, data: Path, model: Settings, training: Settings | None = None, **options: Any
    ) -> list[dict[str, float]]:
        """Each step's losses, in float32."""
        recipe = {"steps": self.setup.steps, "batch_size": 2, "log_every": 1, "bf16": False}
        recipe |= {"wordings": 4, "validation_images": 1} | (training or {})
        config = {"model": model, "training": recipe}
        corefnmn.train(data, self.out / "model", config=config, device=self.device, **options)
        lines = map(json.loads, (self.out / "model" / "metrics.jsonl").read_text().splitlines())
        return [{key: value for key, value in line.items() if "loss" in key} for line in lines]

    def trained_model(self) -> corefnmn.Model:
        return corefnmn.load(self.reference / "model", self.device)


def _said(result: corefnmn.Result) -> list[Any]:
    return [[round_.program, round_.confidence] for round_ in result.rounds]


def _answers(result: corefnmn.Result) -> list[Any]:
    """Of a trained model, whose answers are seldom ties."""
    return [_said(result), [round_.answer for round_ in result.rounds]]


def digits(run: Run) -> Any:
    model, data = corefnmn.load("digits", run.device), run.setup.mnist_dialog
    dialog = model.dialog(GRIDS[0])
    dialog.caption("some red digits")
    dialog.ask("how many of them are there?")
    dialog.ask("is there a 4 among them?", top=2)
    scored = [
        corefnmn.evaluate(data, model, programs=p, max_images=1) for p in ("predicted", "soft")
    ]
    return {
        "programs": [*map(_answers, model.run_many(_EVERY_DIGIT_MODULE, GRIDS))],
        "dialog": _answers(dialog.result),
        "intervention": _answers(dialog.intervene({"Find[4]": torch.eye(4).numpy()})),
        "evaluation": [one.accuracy for one in scored if isinstance(one, corefnmn.Evaluation)],
    }


def digits_training(run: Run) -> Any:
    return run.train(run.setup.mnist_dialog, _CNN)


def paper_training(run: Run) -> Any:
    return run.train(run.setup.mnist_dialog, _CNN | {"library": "paper", "memory": True})


def _json_lines(folder: Path, **keys: object) -> Path:
    """The last round has no program, and is learned from its answer."""
    rounds = [*_ROUNDS, {"question": "is there a dog", "answer": "yes"}]
    splits = zip([COFFEE, *GRIDS], ["train", "train", "valid"], strict=False)
    lines = [
        {"image": str(path), "split": split, "rounds": rounds} | keys for path, split in splits
    ]
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return folder / "data.jsonl"


def own_data(run: Run) -> Any:
    losses = run.train(_json_lines(run.out), _CNN, {"warm_start": 0}, encoder="whole")
    return [losses, _said(run.trained_model().run(_ROUNDS[0]["program"], COFFEE))]


def pretrained_features(run: Run) -> Any:
    """Its dropout draws other numbers on each device, so its losses are not compared."""
    cup = {"box": [5, 5, 50, 50], "attributes": {"color": "red", "kind": "cup"}}
    other = {"box": [60, 5, 100, 50], "attributes": {"color": "blue"}, "relations": {"left": [0]}}
    data = _json_lines(run.out, version=3, objects=[cup, other])
    settings = _SIZES | {
        "feature_size": 32,
        "least_score": 0,
        "text_encoder": run.setup.text_encoder,
    }
    losses = run.train(data, settings, {"warm_start": 0}, backbone=run.setup.backbone)
    model, program = run.trained_model(), "Count(Relocate[left](Find[cup]) & ~Find[crimson])"
    return [len(losses), _said(model.run(program, COFFEE))]


def _visdial_data(run: Run) -> Path:
    """The same rounds about each of the grids, with features that the device has made."""
    folder, options = run.out, list(range(len(_ROUNDS)))
    rounds = [
        {"question": n, "answer": n, "gt_index": n, "answer_options": options} for n in options
    ]
    texts = {f"{key}s": [round_[key] for round_ in _ROUNDS] for key in ("question", "answer")}
    dialogs = [{"image_id": n, "caption": "a cup", "dialog": rounds} for n in range(len(GRIDS))]
    (folder / "train.json").write_text(json.dumps({"data": texts | {"dialogs": dialogs}}))
    programs = {"caption": "Find[cup]", "rounds": [{"program": r["program"]} for r in _ROUNDS]}
    labels = [{"image_id": n} | programs for n in range(len(GRIDS))]
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    dense = [{"image_id": n, "round_id": 1, "relevance": [1, 0.5, 0]} for n in range(len(GRIDS))]
    (folder / "dense.json").write_text(json.dumps(dense))
    images = [shutil.copy(grid, folder / f"{n}.png") for n, grid in enumerate(GRIDS)]
    extract(images, folder / "features.h5", run.setup.backbone, device=run.device)
    prepare(
        folder / "data",
        dict.fromkeys(["train", "valid"], folder / "train.json"),
        dense=folder / "dense.json",
        train_dense=[folder / "dense.json"],
        features=[folder / "features.h5"],
        labels=[folder / "labels.jsonl"] * 2,
    )
    return folder / "data"


def visdial(run: Run) -> Any:
    losses = run.train(_visdial_data(run), _SIZES | {"decoder": "generative"})
    model = run.trained_model()
    asked = model.ask([round_["question"] for round_ in _ROUNDS], COFFEE, caption="a cup", top=2)
    ranked = corefnmn.evaluate(
        run.reference / "data", model, split="valid", answers_out=run.out / "a"
    )
    assert isinstance(ranked, corefnmn.Ranking)
    return [losses, _said(asked), ranked.to_json()["mrr"]]


def visdial_discriminative(run: Run) -> Any:
    return run.train(_visdial_data(run), _SIZES | {"decoder": "discriminative"}, {"dense": 0.5})


def photo(run: Run) -> Any:
    model = corefnmn.load(run.setup.photo, run.device)
    questions = ["is there a spoon?", "what is it made of?", "how many cups are there?"]
    asked = model.ask_many(questions, [COFFEE, COFFEE], caption="a cup of coffee", top=2)
    return [*map(_answers, [model.run(_EVERY_PHOTO_MODULE, COFFEE), *asked])]


def photo_training(run: Run) -> Any:
    return run.train(_json_lines(run.out), {}, init=run.setup.photo)


# With the error that each number may have. A GPU runs pretrained networks in bfloat16.
CHECKS: dict[Callable[[Run], Any], float] = {
    digits: 0.01,
    digits_training: 0.02,
    paper_training: 0.02,
    own_data: 0.02,
    pretrained_features: 0.1,
    visdial: 0.02,
    visdial_discriminative: 0.02,
    photo: 0.1,
    photo_training: 0.1,
}


def found_on(check: Callable[[Run], Any], setup: Setup, device: torch.device | None = None) -> Any:
    """What a check finds on a device. Without one it makes the reference, on the CPU."""
    reference = setup.folder / check.__name__ / "reference"
    out = reference.with_name("compared") if device else reference
    out.mkdir(parents=True)
    return check(Run(setup, device or CPU, out, reference))


def differences(found: Any, expected: Any, tolerance: float, place: str = "") -> Iterator[str]:
    """Where two values of JSON differ. The tolerance is relative for numbers over 1."""
    if isinstance(found, list) and isinstance(expected, list):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        for key in found:
            yield from differences(found[key], expected[key], tolerance, f"{place}/{key}")
        return
    are_numbers = isinstance(found, float) and isinstance(expected, float)
    is_near = are_numbers and isclose(found, expected, rel_tol=tolerance, abs_tol=tolerance)
    if not (is_near or found == expected):
        yield f"{place} is {found}, and on the CPU {expected}"

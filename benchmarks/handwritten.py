"""Accuracy on random hand-written programs and dialogs, against the symbolic truth of each scene.

    python benchmarks/handwritten.py data/mnist [--model digits] [--split test] [--json]

The model sees pixels and programs only, and each dialog runs on the model's own answers.

A Describe is drawn only for one cell, and a Refer only where something fits it.
"""

import argparse
import io
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.typed_programs import TypedPrograms
from corefnmn.api.model import Model, load
from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.prediction import Predictor
from corefnmn.io.images import read_image
from corefnmn.nn.modes import evaluating
from corefnmn.text.digits import ATTRIBUTES, DIRECTIONS, PRONOUNS, WORDS
from nmn_lang import Caption, Describe, Exclude, Find, Node, Program, Refer, Relocate

MAX_MODULES, MAX_TYPED_MODULES = 9, 15
Case = tuple[Program, list[str], list[list[str]]]  # each round's answer, and the rows it counts in


def attention(size: int, leaf: Callable[[], Node], rng: Random) -> Node:
    """A random tree of `size` modules."""
    if size == 1:
        return leaf()
    if size > 2 and rng.random() < 0.65:
        left = rng.randint(1, size - 2)
        inputs = attention(left, leaf, rng), attention(size - 1 - left, leaf, rng)
        return Node(rng.choice(("And", "Or")), inputs)
    a = attention(size - 1, leaf, rng)
    return rng.choice((~a, Relocate(rng.choice(DIRECTIONS), a), Exclude(rng.choice(WORDS), a)))


def a_round(truth: Truth, size: int, leaf: Callable[[], Node], rng: Random) -> Node:
    """Describe is drawn only for one cell, where it has a true answer."""
    subject = attention(size - 1, leaf, rng)
    if truth.cells(subject).bit_count() == 1 and rng.random() < 0.6:
        return Describe(rng.choice(list(ATTRIBUTES)), subject)
    return Node("Count" if rng.random() < 0.75 else "Exist", (subject,))


def shape(node: Node) -> str:
    return Program([node]).layout().to_rpn()


def one_program(scene: Scene, rng: Random, seen: set[str]) -> Case:
    truth = Truth(scene)
    node = a_round(truth, rng.randint(2, MAX_MODULES), lambda: Find(rng.choice(WORDS)), rng)
    rows = ["programs"] + ["programs: shape not in training"] * (shape(node) not in seen)
    return Program([node]), [str(truth.run(node))], [rows]


def one_typed_program(scene: Scene, rng: Random) -> Case:
    truth = Truth(scene)
    draw = TypedPrograms(truth, lambda: Find(rng.choice(WORDS)), rng)
    node = draw.round(rng.randint(3, MAX_TYPED_MODULES))
    answer, used = str(truth.run(node)), {part.module for part in Program([node]).nodes()}
    rows = ["typed programs"]
    rows += [f"typed programs: with {module}" for module in ("Same", "Most") if module in used]
    if answer in ("yes", "no"):
        rows.append(f"typed programs: answered {answer}")
    if node.size > 10:
        rows.append("typed programs: of over 10 modules")
    return Program([node]), [answer], [rows]


def one_dialog(scene: Scene, rng: Random, rounds: int, typed: bool = False) -> Case:
    truth, name = Truth(scene), f"{'typed ' if typed else ''}dialogs of {rounds}"

    def leaf() -> Node:
        if not truth.referents or rng.random() < 0.55:
            return Find(rng.choice(WORDS))
        return Refer(rng.choice(PRONOUNS if rng.random() < 0.5 else list(truth.referents)))

    statements: list[Caption | Node] = []
    if rng.random() < 0.2:
        statements.append(Caption(attention(rng.randint(1, 3), leaf, rng)))
        truth.run(statements[0])
    answers, rows = [], []
    for _ in range(rounds):
        if typed:
            node = TypedPrograms(truth, leaf, rng).round(rng.randint(3, MAX_MODULES))
        else:
            node = a_round(truth, rng.choice((2, 2, 3, 4, 4, 5, 6, 7)), leaf, rng)
        words = [n.argument or "" for n in Program([node]).nodes() if n.module == "Refer"]
        far = any(truth.round - truth.referents[word].round > 1 for word in words)
        tags = {
            "": True,
            ": rounds with Refer[it] or [them]": any(word in PRONOUNS for word in words),
            ": rounds with Refer[word]": any(word not in PRONOUNS for word in words),
            ": referent before the last round": far,
        }
        rows.append([name + tag for tag, holds in tags.items() if holds])
        statements.append(node)
        answers.append(str(truth.run(node)))
    return Program(statements), answers, rows


def as_screenshot(pixels: torch.Tensor, zoom: float, quality: int) -> torch.Tensor:
    """Each image enlarged, saved as JPEG, and read as `nmn run` reads it."""
    arrays = []
    for array in pixels.numpy():
        side, encoded = round(len(array) * zoom), io.BytesIO()
        Image.fromarray(array).resize((side, side)).save(encoded, "JPEG", quality=quality)
        arrays.append(read_image(Image.open(encoded), array.shape[:2]).pixels)
    return torch.from_numpy(np.stack(arrays))


def training_shapes(data: str) -> set[str]:
    """Every shape in the first 3,000 training images' dialogs; they are all met well before."""
    train = MnistDialog(data, "train")
    dialogs = train.dialogs(range(min(len(train), 3000)), practice=True)
    statements = map(dialogs.statement, np.unique(dialogs.columns.program).tolist())
    return {shape(s) for s in statements if isinstance(s, Node)}


def measure(
    model: Model, split: MnistDialog, count: int, seen: set[str], seed: int
) -> dict[str, tuple[float, int]]:
    """Each row's accuracy and number of rounds."""
    network = model.network
    assert isinstance(network, ClassifierNetwork)
    rng, predictor = Random(seed), Predictor(network, "gold")
    typed_rng = Random(f"typed {seed}")
    asked: Counter[str] = Counter()
    right: Counter[str] = Counter()

    def run(pixels: torch.Tensor, cases: Sequence[Case], suffix: str = "") -> None:
        lines = [list(map(Line, program.statements)) for program, _, _ in cases]
        with evaluating(network):
            ran = predictor(
                network.encode_pixels(pixels),
                Dialogs.of(lines, range(len(cases))),
                own_history=True,
            )
        said = (model.vocabulary.answers[i] for i in ran.answer.tolist())
        truths = (pair for _, answers, rows in cases for pair in zip(answers, rows, strict=True))
        for answer, (truth, rows) in zip(said, truths, strict=True):
            for row in [rows[0] + suffix] if suffix else rows:
                asked[row] += 1
                right[row] += answer == truth

    for start in range(0, count, 100):
        indices = range(start, min(count, start + 100))
        pixels, scenes = split.pixels(indices), [split.scene(i) for i in indices]
        programs = [one_program(scene, rng, seen) for scene in scenes]
        run(pixels, programs)
        run(as_screenshot(pixels, 1, 75), programs, ": as JPEG, quality 75")
        run(as_screenshot(pixels, 3.5, 75), programs, ": enlarged 3.5x, as JPEG")
        run(pixels, [one_dialog(scene, rng, 10) for scene in scenes])
        run(pixels[:10], [one_dialog(scene, rng, 50) for scene in scenes[:10]])
        if model.config.library == "sets":
            run(pixels, [one_typed_program(scene, typed_rng) for scene in scenes])
            run(pixels[:10], [one_dialog(scene, typed_rng, 10, True) for scene in scenes[:10]])
    return {row: (right[row] / asked[row], asked[row]) for row in sorted(asked)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    split = MnistDialog(options.data, options.split)
    count = min(options.images, len(split))
    rows = measure(load(options.model), split, count, training_shapes(options.data), options.seed)
    if options.json:
        print(json.dumps({row: {"accuracy": a, "rounds": n} for row, (a, n) in rows.items()}))
        return
    for row, (accuracy, rounds) in rows.items():
        print(f"{row:<52}{accuracy:8.2%}{rounds:>9,} rounds")


if __name__ == "__main__":
    main()

import json
import re
import shutil

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import max_pool2d

from corefnmn.core.config import TrainingConfig
from corefnmn.datasets import augment, mnist
from corefnmn.datasets.mnist_dialog import store
from corefnmn.datasets.mnist_dialog.generate import generate
from corefnmn.datasets.mnist_dialog.render import render
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.families.classifier import answer_warnings
from corefnmn.io.images import read_image
from nmn_lang import NmnError, check, parse
from nmn_lang.syntax.tree import is_context, postorder

NP = r"(\d's|\w+ digits|digits in a \w+ background|digits with a stroke)"
ATTRIBUTE = "(number|color|background color|style)"
WHERE = "( in the image| among them)?"
FORMS = {
    "Qa": (rf"are there (any )?{NP}{WHERE}\?", {"Find Exist", "Refer Find And Exist"}),
    "Qb": (rf"how many {NP} are there{WHERE}\?", {"Find Count", "Refer Find And Count"}),
    "Qc": (
        rf"what is the {ATTRIBUTE} of (it|the digit|the \d|the \w+ digit)\?",
        {"Refer Describe", "Find Describe"},
    ),
    "Qd": (
        rf"what is the {ATTRIBUTE} of the digit (above|below|at the (left|right) of) it\?",
        {"Refer Relocate Describe"},
    ),
    "Qe": (rf"are there (other|more|any more) {NP}\?", {"Refer Exclude Exist"}),
}


@pytest.fixture(scope="module")
def split(data):
    return MnistDialog(data, "test")


def test_the_truth_on_a_scene_worked_by_hand():
    # Cell i holds i mod 10; the top row is red and the rest blue.
    truth = Truth(Scene([[i % 10, int(i > 3), 0, 0] for i in range(16)]))
    rounds = [
        ("Count(Find[blue])", "twelve"),
        ("Count(Relocate[left](Find[red]))", "three"),
        ("Count(Relocate[right](Find[7]) | Relocate[above](Find[red]))", "zero"),
        ("Count(Refer[it] & Find[red])", "three"),  # the empty round is passed over
        ("Describe[number](Relocate[below](Refer[it] & Find[2]))", "6"),
        ("Count(Refer[blue])", "twelve"),
        ("Describe[color](Refer[6])", "blue"),  # named as an answer
        ("Count(Refer[blue])", "one"),
        ("Count(Exclude[blue](Refer[them]) & ~Find[0])", "ten"),
        ("Describe[color](Find[0])", None),
    ]
    assert [(s, truth.run(parse(s).statements[0])) for s, _ in rounds] == rounds


def records_of(split, indices):
    return list(split.dialogs(indices).records(indices))


def test_questions_have_the_five_forms(split):
    records = records_of(split, range(100))
    assert len(records) == 100 * 3 * 10
    assert {record["type"] for record in records} == set(FORMS)
    for record in records:
        wording, layouts = FORMS[record["type"]]
        program = parse(record["program"])
        assert re.fullmatch(wording, record["question"])
        assert program.layout().to_rpn() in layouts
        assert all(
            n.text in record["question"] for n in program.nodes() if n.text not in (None, "it")
        )


def test_stored_answers_are_true_and_references_reach_back(split):
    records = records_of(split, range(100))
    answers = []
    for start in range(0, len(records), 10):
        program = parse("\n".join(record["program"] for record in records[start : start + 10]))
        assert check(program) == []
        answers += map(Truth(split.scene(records[start]["image"])).run, program.statements)
    assert answers == [record["answer"] for record in records]
    distances = [record["distance"] for record in records if record["distance"]]
    assert len(distances) == sum("Refer" in record["program"] for record in records)
    assert np.mean(np.array(distances) > 1) >= 0.15


def test_the_splits_share_no_digit(data, mnist_folder):
    train, valid, test = (
        {digit.tobytes() for digit in store.read(data, name).arrays["digits"]}
        for name in ("train", "valid", "test")
    )
    source = mnist.load(mnist_folder)
    assert not train & valid
    assert train | valid <= {digit.tobytes() for digit in source.train.images}
    assert test <= {digit.tobytes() for digit in source.test.images}


def test_the_seed_decides_the_set(mnist_folder, tmp_path):
    def digest(name, seed):
        return store.read(
            generate(tmp_path / name, mnist_folder, seed=seed, sizes=(3, 2, 2)), "val"
        ).digest

    assert digest("a", 1) == digest("b", 1) != digest("c", 2)
    with pytest.raises(NmnError, match="already exists"):
        digest("a", 1)


def test_rendering_follows_the_formula():
    ink = torch.rand(1, 16, 28, 28, generator=torch.Generator().manual_seed(0))
    cells = torch.zeros(1, 16, 4, dtype=torch.uint8)
    cells[0, 6] = torch.tensor([0, 1, 4, 1])  # blue on salmon, with a stroke
    pixels = render(ink, cells)[0].float()
    m = ink[0, 0, ..., None]
    flat = torch.tensor([71, 255, 253]) * (1 - m) + torch.tensor([186, 29, 18]) * m**2
    m, outline = ink[0, 6, ..., None], max_pool2d(ink, 3, 1, 1)[0, 6, ..., None]
    stroke = (
        torch.tensor([255, 173, 148]) * (1 - outline) * (1 - m) + torch.tensor([49, 89, 191]) * m**2
    )
    torch.testing.assert_close(pixels[:28, :28], flat, rtol=0, atol=0.501)
    torch.testing.assert_close(pixels[28:56, 56:84], stroke, rtol=0, atol=0.501)


def test_generated_images_look_like_digit_grids(split):
    for pixels in split.pixels(range(100)):
        assert list(answer_warnings.about_image(read_image(pixels, (112, 112)))) == []


def test_training_images_are_augmented_and_have_practice(data):
    train = MnistDialog(data, "train")
    plain = train.pixels(range(8))
    for changes in ({"warp": 1, "degrade": 0}, {"warp": 0, "degrade": 1}):
        noise = augment.draw(TrainingConfig(**changes), 8, np.random.default_rng(0), slice(8))
        pixels = train.render(train.fetch(range(8)), noise.warps)
        pixels = pixels if noise.faults is None else augment.degrade(pixels, noise.faults)
        change = (pixels.float() - plain).abs().mean((1, 2, 3))
        assert 0 < change.min() <= change.max() < 40
    asked, both = train.dialogs(range(8)), train.dialogs(range(8), practice=True)
    assert (len(asked.image), np.bincount(both.image).tolist()) == (24, [4] * 8)
    is_round = [is_context(both.statement(number)) for number in both.columns.program]
    assert is_round == both.columns.is_round.tolist() == (both.columns.answer >= 0).tolist()
    assert asked.columns.scored.all()
    assert not both.columns.scored[both.rounds].all()


def test_thinned_images_keep_their_counts_of_one_word(data):
    train = MnistDialog(data, "train")
    thin = train.thinned(train.dialogs(range(6), practice=True), 3)
    is_whole = thin.columns.question >= 0
    assert np.array_equal(np.stack(thin.columns)[:, is_whole], train.dialogs([0, 3]).columns)
    counted = {image: set() for image in range(6)}
    for row in np.flatnonzero(~is_whole):
        image, statement = thin.image[thin.dialog[row]], thin.statement(thin.columns.program[row])
        assert [node.module for node in postorder(statement)] == ["Find", "Count"]
        assert Truth(train.scene(image)).run(statement) == thin.answers[thin.columns.answer[row]]
        counted[image].add(next(iter(postorder(statement))).text)
    assert all(words >= set("0123456789") for words in counted.values())


def test_a_share_of_digits_can_be_printed(data, model):
    train, rng = MnistDialog(data, "train"), np.random.default_rng(0)
    recipe = TrainingConfig(warp=0, degrade=0, printed=0.25)
    typefaces = augment.draw(recipe, 20, rng, slice(20)).typefaces
    pixels = train.render(train.fetch(range(20)), None, typefaces)
    changed = (pixels != train.pixels(range(20))).view(20, 4, 28, 4, 28 * 3).any(4).any(2)
    assert torch.equal(changed.flatten(1), typefaces >= 0)
    assert changed.float().mean() == pytest.approx(0.25, abs=0.06)
    read = [
        result.rounds[0].steps[0].membership for result in model.run_many("Count(Find[7])", pixels)
    ]
    true = [[cell["number"] == "7" for cell in train.scene(index).cells] for index in range(20)]
    assert ((np.reshape(read, (20, 16)) > 0.5) == true)[typefaces >= 0].mean() > 0.95
    assert augment.draw(TrainingConfig(), 20, rng, slice(20)).typefaces is None


def change(name, index, value):
    def apply(file):
        file[name][index] = value

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.modify("version", 9), "format version 9"),
        (lambda file: file.attrs.pop("format"), "not in the format"),
        (lambda file: file["test"].pop("cells"), "damaged"),
        (change("test/cells", (7, 0, 1), 5), "test/cells is out of range at record 7"),
        (change("test/dialogs/program", (3, 0, 0), 10**6), "out of range at record 3"),
        (change("test/handwriting", (2, 0), -1), "out of range at record 2"),
    ],
)
def test_a_damaged_file_is_refused(data, tmp_path, damage, message):
    with h5py.File(shutil.copy(data / store.FILE_NAME, tmp_path), "r+") as file:
        damage(file)
    with pytest.raises(NmnError, match=message):
        MnistDialog(tmp_path, "test")


def test_make_and_show(nmn, mnist_folder, tmp_path):
    out, image = tmp_path / "set", tmp_path / "x.png"
    made = nmn("data", "mnist-dialog", "--out", out, "--mnist", mnist_folder, "--sizes", 4, 2, 3)
    assert (made.status, "9 images" in made.out) == (0, True)
    split = MnistDialog(out, "test")
    shown = nmn("data", "show", out, "--split", "test", "--index", 2, "-o", image)
    assert all(
        r["question"] in shown.out and r["program"] in shown.out for r in records_of(split, [2])
    )
    assert np.array_equal(Image.open(image), split.pixels([2])[0])
    shown = nmn("data", "show", out, "--split", "test", "--index", 2, "--json")
    assert json.loads(shown.out)["cells"] == split.scene(2).cells
    for arguments, message in (
        (("--index", 4), "no image 4"),
        (("--split", "dev"), "unknown split"),
        (("-o", image), "already exists"),
    ):
        refused = nmn("data", "show", out, *arguments)
        assert (refused.status, message in refused.err) == (1, True)

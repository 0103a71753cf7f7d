"""What `Model` promises, on every family, and on a toy one that takes a folder and a line."""

import copy
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import corefnmn
from corefnmn import NmnError, Signature, families
from corefnmn.backbones.backbone import Backbone
from corefnmn.core.config import ModelConfig
from corefnmn.families import registry
from corefnmn.families.visdial.encoder import BOX
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.vocabulary import OpenVocabulary
from corefnmn.io import files
from corefnmn.text.lexicon import UNKNOWN, Lexicon
from corefnmn.views.playground import screen
from corefnmn.views.playground.catalog import Catalog
from corefnmn.views.playground.tab import Tab

EXAMPLES = Path(__file__).parents[3] / "examples"
IMAGES = [EXAMPLES / "images" / f"grid{n}.png" for n in (1, 2, 3)]
WORDS = {
    "classifier": ("red", "how many red digits are there?", "is there a 4 among them?"),
    "visdial": ("dog", "is there a dog?", "how many?"),
    "photo": ("dog", "is there a dog?", "how many cups are there?"),
    "toy": ("bright", "is a stripe bright?", "how many?"),
}


@pytest.fixture(scope="module", autouse=True)
def with_toy(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(families, "__path__", [*families.__path__, str(Path(__file__).parent)])
        patch.setattr(registry, "FAMILIES", ("toy", *registry.FAMILIES))  # the one line
        yield


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    path = tmp_path_factory.mktemp("toy") / "all.stripes"
    path.write_text("\n".join(f"{n:04b}" for n in range(16)))
    return path


@pytest.fixture(scope="module")
def toy_folder(stripes, with_toy):
    corefnmn.train(stripes, stripes.parent / "run", device="cpu")
    return stripes.parent / "run"


@pytest.fixture(scope="module")
def visdial_folder(tmp_path_factory, make_vgg):
    folder = tmp_path_factory.mktemp("visdial")
    backbone = Backbone(make_vgg(folder / "vgg"), 64, "cpu")
    config = ModelConfig(
        library="paper",
        decoder="generative",
        memory=True,
        grid=backbone.grid,
        feature_size=backbone.dim + BOX,
        backbone=backbone.name,
        backbone_weights=backbone.weights,
        image_pixels=64,
        digit_grids=False,
        **dict.fromkeys(["text_size", "hidden_size", "generator_size"], 8),
    )
    words = (UNKNOWN, "is", "there", "a", "dog", "how", "many", "yes", "no", "it")
    lexicon = Lexicon(("Find", "Refer", "Exist", "Count"), words, {}, {}, (), {})
    phrases = {"Find": {}, "Refer": {}}
    vocabulary = OpenVocabulary((), ("yes", "no", "2"), (), phrases, (), {}, {}, lexicon, True)
    torch.manual_seed(0)
    files.write_all(VisDialNetwork(config, vocabulary).folder_contents(folder))
    return folder


@pytest.fixture(scope="module", params=WORDS)
def case(request):
    """A family's model, with a program and questions that it can read."""
    name = request.param
    fixture = {"photo": "tiny_photo"}.get(name, f"{name}_folder")
    folder = "digits" if name == "classifier" else request.getfixturevalue(fixture)
    word, *questions = WORDS[name]
    find = f"Find[{word}]"
    rounds = [f"Exist({find})", f"Count(Refer[it] & ~{find})", f"Count(Refer[it] | {find})"]
    return SimpleNamespace(
        folder=folder,
        model=corefnmn.load(folder, "cpu"),
        word=word,
        find=find,
        rounds=rounds,
        program="\n".join(rounds),
        questions=questions,
    )


@pytest.fixture
def encodings(case, monkeypatch):
    """The pictures that the network has been given."""
    network_type, seen = type(case.model.network), []
    encode = network_type.encode_images

    def counting(network, pictures):
        seen.extend(pictures)
        return encode(network, pictures)

    monkeypatch.setattr(network_type, "encode_images", counting)
    return seen


def assert_same(one, other):
    """Equal JSON, but for rounding."""
    one, other = (x.to_json() if hasattr(x, "to_json") else x for x in (one, other))
    if isinstance(one, dict):
        assert one.keys() == other.keys()
        one, other = ([x[key] for key in one] for x in (one, other))
    if isinstance(one, list):
        assert len(one) == len(other)
        for pair in zip(one, other, strict=True):
            assert_same(*pair)
    else:
        assert one == (pytest.approx(other, abs=2e-3) if isinstance(one, float) else other)


def test_the_cases_cover_every_family():
    assert set(WORDS) == set(registry.FAMILIES)


def test_it_is_the_one_model_class(case):
    assert type(case.model) is corefnmn.Model
    assert isinstance(case.model, nn.Module)
    assert not any(module.training for module in case.model.modules())
    assert case.model.state_dict().keys() == case.model.network.state_dict().keys()


def test_a_program_gives_answers_and_maps(case):
    result = case.model.run(case.program, IMAGES[0])
    assert [r.program for r in result.rounds] == case.rounds
    for round_ in result.rounds:
        assert round_.distribution[round_.answer] == pytest.approx(round_.confidence)
        assert sum(round_.distribution.values()) == pytest.approx(1, abs=1e-3)
        assert all(0 <= s.membership.min() <= s.membership.max() <= 1 for s in round_.steps[:-1])
    assert result.rounds[1].steps[1].weights.sum() == pytest.approx(1)


def test_a_dialog_round_by_round_is_the_whole_program(case):
    dialog = case.model.dialog(IMAGES[0])
    for round_ in case.rounds:
        dialog.run(round_)
    assert_same(dialog.result, case.model.run(case.program, IMAGES[0]))
    dialog.undo()
    assert dialog.program.to_infix() == "\n".join(case.rounds[:-1])


@pytest.mark.parametrize("caption", [None, "{find}", "a {word}"])
def test_questions_at_once_are_questions_in_turn(case, caption):
    caption = caption and caption.format(**vars(case))
    dialog = case.model.dialog(IMAGES[0])
    if caption:
        dialog.caption(caption)
    for question in case.questions:
        dialog.ask(question)
    whole = case.model.ask(case.questions, IMAGES[0], caption=caption)
    assert [round_.question for round_ in whole.rounds] == case.questions
    assert all(round_.answer for round_ in whole.rounds)
    assert_same(whole.turns, dialog.result.turns)
    assert set(whole.warnings) == set(dialog.result.warnings)


def test_the_printed_programs_are_what_ran(case):
    asked = case.model.ask(case.questions, IMAGES[0])
    again = case.model.run("\n".join(round_.program for round_ in asked.rounds), IMAGES[0])
    calls = [[(s.id, s.module, s.text) for r in x.rounds for s in r.steps] for x in (asked, again)]
    assert calls[0] == calls[1]
    # VisDial's later rounds also depend on the English before them.
    first, second = (result.rounds[0].steps[:-1] for result in (asked, again))
    for one, other in zip(first, second, strict=True):
        np.testing.assert_allclose(one.attention, other.attention, atol=1e-5)


def test_runners_up_are_other_programs_and_change_nothing(case):
    model, dialog = case.model, case.model.dialog(IMAGES[0])
    ranked = model.ask(case.questions, IMAGES[0], top=3).to_json()
    in_turn = [dialog.ask(question, top=3).rounds[0] for question in case.questions]
    assert_same(ranked["rounds"], in_turn)
    others = [round_.pop("runners_up") for round_ in ranked["rounds"]]
    assert_same(ranked, model.ask(case.questions, IMAGES[0]))
    assert others[0]
    for round_, found in zip(ranked["rounds"], others, strict=True):
        assert (
            len({round_["program"], *(other["program"] for other in found)}) == 1 + len(found) < 4
        )
        probabilities = [other["probability"] for other in found]
        assert probabilities == sorted(probabilities, reverse=True)


def test_a_runner_up_is_run_after_the_chosen_rounds(model, nmn):
    questions = WORDS["classifier"][1:]
    first, second = model.ask_batch([(IMAGES[0], questions)], top=3)[0].rounds
    assert any("Refer" in other.program for other in second.runners_up)
    shown = nmn("ask", *questions, "--image", IMAGES[0], "--top", 3).out
    for other in second.runners_up:
        assert other.answer == model.run(f"{first.program}; {other.program}", IMAGES[0]).answer
        assert f"{other.program}   answer: {other.answer}" in shown
    for top in (0, 21, 2.0):
        with pytest.raises(NmnError, match="top is a whole number from 1 to 20"):
            model.ask(questions, IMAGES[0], top=top)


def test_a_seen_image_is_encoded_once(case, encodings):
    model, expected = case.model, case.model.run(case.program, IMAGES[0])
    seen = model.see(IMAGES[0])
    encodings.clear()
    assert_same(model.run(case.program, seen), expected)
    assert_same(model.dialog(seen).run(case.program), expected)
    assert_same(list(model.run_many(case.program, [seen, seen])), [expected] * 2)
    assert model.ask(case.questions, seen).answer
    assert encodings == []
    with pytest.raises(NmnError, match="encoded by another model"):
        corefnmn.load(case.folder, "cpu").run(case.program, seen)


def test_a_batch_of_pairs_is_each_pair_alone(case, encodings):
    model, (a, b, c) = case.model, IMAGES
    runs = [(a, case.program), (b, case.find), (a, case.rounds[0]), (c, case.program)]
    asks = [(a, case.questions), (b, case.questions[0], case.find), (a, case.questions[0])]
    ran, asked = model.run_batch(runs), model.ask_batch(asks)
    assert [picture.name for picture in encodings] == list(map(str, [a, b, c, a, b]))
    assert_same(ran, [model.run(program, image) for image, program in runs])
    alone = [model.ask(q, image, caption=[*rest, None][0]) for image, q, *rest in asks]
    assert_same(asked, alone)


def test_a_replaced_map_reaches_the_later_steps(case):
    shape = case.model.run(case.find, IMAGES[0]).rounds[0].steps[0].attention.shape
    one = np.eye(1, np.prod(shape)).reshape(shape)
    result = case.model.run(f"~{case.find}", IMAGES[0], maps={case.find: one})
    (peek,), expected = result.rounds, 1 - one
    if "whole picture" in (result.region_names or ()):  # it is no region, so ~ leaves it out
        expected[-1] = 0
    assert [step.replaced for step in peek.steps] == [True, False]
    np.testing.assert_allclose(peek.steps[1].membership, expected, atol=1e-4)


def test_the_playground_asks_edits_and_changes_maps(case):
    name = str(case.folder)
    tab = Tab("key", Catalog([name], lambda _: case.model, [str(IMAGES[0])]))
    actions = [["open"], ["enter", case.rounds[0]], ["enter", case.questions[0]]]
    actions += [["edit", 1, case.rounds[1]], ["toggle", 0, 0], ["enlarge", 0, 0]]
    for action in actions:
        tab.perform(action)
        assert tab.problem is None
    drawn = screen.draw(tab).rounds
    assert (drawn.count('class="answer"'), drawn.count('class="enlarged"')) == (2, 1)
    assert "has your map" in drawn


def test_a_plugin_gets_its_strings_and_pixels(case):
    got = []

    @corefnmn.register(Signature("Spy", 1, text="optional"))
    class Spy(nn.Module):
        def forward(self, calls, a):
            got.append((calls.strings, calls.pixels))
            return a

    result = case.model.run(f"Spy[As Written]({case.find})", IMAGES[0])
    ((strings, pixels),) = got
    assert strings == ["As Written"]
    np.testing.assert_array_equal(pixels, result.pixels[None])


def test_running_changes_no_model(case):
    @corefnmn.register(Signature("Half", 1))
    class Half(nn.Module):
        def forward(self, calls, a):
            return a / 2

    def state(model):
        layers = [model.network, *model.modules()]
        attributes = [{key: id(value) for key, value in vars(x).items()} for x in layers]
        tensors = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
        return attributes, tensors, [name for name, _ in model.named_modules()], model.config

    model = corefnmn.load(case.folder, "cpu").train()
    before, random_numbers = state(model), torch.get_rng_state()
    model.run(f"{case.program}\nCount(Half({case.find}))", IMAGES[0])
    model.ask(case.questions, IMAGES[0])
    assert state(model) == before
    assert torch.equal(torch.get_rng_state(), random_numbers)


def test_a_saved_or_copied_model_answers_alike(case, tmp_path):
    case.model.save(tmp_path)
    with pytest.raises(NmnError, match="already holds"):
        case.model.save(tmp_path)
    expected = case.model.run(case.program, IMAGES[0]).rounds
    pickled = pickle.loads(pickle.dumps(case.model))
    for other in (corefnmn.load(tmp_path, "cpu"), copy.deepcopy(case.model), pickled):
        assert other.library is other.network.library is not case.model.library
        assert_same(other.run(case.program, IMAGES[0]).rounds, expected)


def test_the_commands_take_it(case, nmn, tmp_path):
    options = "--model", case.folder, "--image", IMAGES[0], "--device", "cpu"
    ran = nmn("run", "-e", case.program, *options, "--json", "--trace", tmp_path / "t.html")
    assert_same(json.loads(ran.out), case.model.run(case.program, IMAGES[0]))
    assert case.find in (tmp_path / "t.html").read_text()
    assert "answer: " in nmn("ask", *case.questions, *options).out
    assert "Find[text]" in nmn("modules", "--model", case.folder).out
    assert "cannot stand inside the text" in nmn("run", "-e", "Find[~a]", *options).err


def test_the_toy_family_learns_and_is_scored(nmn, stripes, tmp_path):
    trained = nmn("train", stripes, "--out", tmp_path / "run", "--device", "cpu")
    assert "100.00% on the validation images, at step 30" in trained.out
    assert "100.00% of 32 questions" in nmn("eval", stripes, "--model", tmp_path / "run").out
    image = np.repeat([[255, 0, 255, 255]], 28, axis=1).repeat(28, axis=0).astype(np.uint8)
    model = corefnmn.load(tmp_path / "run")
    assert model.ask(["is a stripe bright?", "how many?"], image).answer == "three"


@pytest.mark.parametrize(
    ("call", "pairs", "message"),
    [
        ("run_batch", ["Find[red]"], "takes .image, program. pairs, and item 0 is not one"),
        ("run_batch", None, "takes .image, program. pairs"),
        ("run_batch", [(IMAGES[0], "Find[4]"), (IMAGES[0], "Find[cat]")], "pair 1.*'cat'"),
        ("run_batch", [("Find[4]", IMAGES[0])], "pair 0: a program is source text"),
        ("ask_batch", [(IMAGES[0], "a 4?"), (IMAGES[0], [])], "pair 1: there is no question"),
        ("ask_batch", [(IMAGES[0], "a 4?", None, None)], "item 0 is not one"),
    ],
)
def test_a_bad_pair_is_named(model, call, pairs, message):
    with pytest.raises(NmnError, match=message):
        getattr(model, call)(pairs)


def test_no_pairs_give_no_results(model):
    assert model.run_batch([]) == model.ask_batch([]) == []


def test_a_nearly_black_picture_gets_a_warning(case):
    twelve_bits = Image.fromarray(np.array(Image.open(IMAGES[0]).convert("L"), np.uint16) * 16)
    dialog = case.model.dialog(twelve_bits)
    dialog.run(case.rounds[0])
    for result in (case.model.run(case.program, twelve_bits), dialog.result):
        assert sum("nearly black" in warning for warning in result.warnings) == 1

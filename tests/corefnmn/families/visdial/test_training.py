"""Training and ranking."""

import json
from copy import deepcopy
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import corefnmn
from corefnmn import NmnError
from corefnmn.core.sentences import pad_sentences
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial import scoring
from corefnmn.families.visdial.batches import Batches
from corefnmn.families.visdial.objective import VisDialObjective
from corefnmn.families.visdial.presets import PRESETS
from corefnmn.io.weights import read_tensors
from corefnmn.nn.modes import evaluating
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.training.world import World

pytestmark = pytest.mark.slow

RECIPE = replace(PRESETS["small"].training, batch_size=5, negatives=3)


def without_options(round_):
    del round_["answer_options"], round_["gt_index"]


def opened(data, split, model):
    examples = VisDial(data, split)
    examples.use_lexicon(model.generator.lexicon, model.config.refer)
    return examples


def test_it_learns_from_the_image_and_resolves_the_caption(world, trained, variant):
    seeing = corefnmn.evaluate(world.data, trained, split="val")
    assert seeing.metrics.r1 > 0.95  # "what color is it" needs the caption's Find, through Refer
    assert seeing.layout_accuracy == 1
    assert seeing.caption_accuracy > 0.6  # another image has the animal half the time
    shuffled = world.folder / "shuffled.h5"
    with h5py.File(world.folder / "features.h5") as file, h5py.File(shuffled, "w") as other:
        other["features"], other["image_id"] = file["features"][:][::-1], file["image_id"][:]
    assert corefnmn.evaluate(variant(features=[shuffled]), trained, split="val").metrics.r1 < 0.65


@pytest.mark.parametrize("decoder", ["discriminative", "generative"])
def test_each_decoder_learns_without_options(fit, variant, decoder):
    data = variant(without_options)
    model = fit(data, steps=300, model={"decoder": decoder})
    assert corefnmn.evaluate(data, model, split="val").metrics.r1 > 0.7  # 0.45 without the image
    assert corefnmn.evaluate(data, model, split="train", max_images=5).options == "sampled"


def test_eval_and_score_agree_and_the_test_file_has_the_last_rounds(nmn, world, trained, tmp_path):
    trained.save(tmp_path / "m")
    run = "eval", world.data, "--model", tmp_path / "m", "--json", "--force"
    run += "--ranks-out", tmp_path / "ranks.json", "--predictions", tmp_path / "said.jsonl"
    ours = json.loads(nmn(*run, "--split", "val", "--scores-out", tmp_path / "s.h5").out)
    files = "--dialogs", world.splits["valid"], "--dense", world.given["dense"]
    theirs = json.loads(nmn("score", tmp_path / "ranks.json", *files, "--json").out)
    assert theirs == pytest.approx({key: ours[key] for key in theirs})
    again = nmn("score", tmp_path / "s.h5", *files, "--json", "--ranks-out", tmp_path / "r.json")
    assert json.loads(again.out) == theirs
    assert (tmp_path / "r.json").read_text() == (tmp_path / "ranks.json").read_text()
    assert 0 < ours["ndcg"] < 1
    said = list(map(json.loads, (tmp_path / "said.jsonl").read_text().splitlines()))
    assert np.mean([r["answer"] == r["prediction"] for r in said]) == ours["r@1"]

    assert json.loads(nmn(*run).out)["mrr"] is None
    dialogs = json.loads(world.splits["test"].read_text())["data"]["dialogs"]
    ranks = json.loads((tmp_path / "ranks.json").read_text())
    assert [(r["image_id"], r["round_id"], sorted(r["ranks"])) for r in ranks] == [
        (d["image_id"], len(d["dialog"]), [*range(1, 9)]) for d in dialogs
    ]


def test_a_constant_scorer_gains_nothing_from_where_the_truth_stands(variant, trained):
    def truth_first(round_):
        options = round_["answer_options"]
        options.insert(0, options.pop(round_.pop("gt_index")))

    constant = deepcopy(trained)
    for weight in constant.network.decoder.parameters():
        weight.data.zero_()
    mean = corefnmn.evaluate(variant(truth_first), constant, split="train").metrics.mean
    assert mean == pytest.approx(4.5, abs=0.2)


def test_a_round_hears_neither_its_own_answer_nor_its_label(world, trained):
    def contexts(split):
        lines = split.lines(np.arange(4))
        with evaluating(trained.network):
            ids = split.image_ids[[range(4), range(1, 5)]]
            return scoring.forward(trained.network, split, lines, ids, "predicted")[
                1
            ].contexts, lines

    split = opened(world.data, "valid", trained)
    before, lines = contexts(split)
    split.answer[lines.number[lines.place == 2]] = split.text[0]
    split._layout[:], split._spans[:] = 0, 0
    changed = (contexts(split)[0] - before).abs().amax(1) > 1e-5
    assert changed.tolist() == (lines.place[lines.place > 0] > 2).tolist()


def test_each_distinct_answer_is_encoded_once(world, trained, monkeypatch):
    model, rows = deepcopy(trained), []
    model.network.decoder.lstm.register_forward_hook(
        lambda _, given, __: rows.append(len(given[0]))
    )
    monkeypatch.setattr(scoring, "_MOST_DIALOGS", 7)
    corefnmn.evaluate(world.data, model, split="val")
    assert sum(rows) == 8
    VisDialObjective(model.network, RECIPE)(
        Batches(model.network, opened(world.data, "train", model), RECIPE, 0)(0)
    )
    assert sum(rows) == 16


@pytest.mark.parametrize("change", [None, without_options])
def test_the_parts_of_two_processes_add_up_to_one_batch(variant, trained, change):
    model = deepcopy(trained).double()
    split, objective = (
        opened(variant(change), "train", model),
        VisDialObjective(model.network, RECIPE),
    )
    whole, *parts = (
        objective(Batches(model.network, split, RECIPE, 0, world)(3))
        for world in (World(), World(0, 2), World(1, 2))
    )
    assert_close(sum(parts), whole)


def test_answers_encoded_in_parts_give_the_same_gradients(world, trained, monkeypatch):
    def gradients():
        model, rows = deepcopy(trained).train(), []
        model.zero_grad()
        model.network.decoder.lstm.register_forward_hook(
            lambda _, given, __: rows.append(len(given[0]))
        )
        batch = Batches(model.network, opened(world.data, "train", model), RECIPE, 0)(0)
        VisDialObjective(model.network, RECIPE)(batch)[0].backward()
        return [weight.grad for weight in model.parameters()], max(rows)

    whole, most = gradients()
    monkeypatch.setattr("corefnmn.families.visdial.sentences._STATES_KEPT", 200)
    in_parts, fewer = gradients()
    assert fewer < most
    assert_close(in_parts, whole)


def test_every_weight_learns_but_for_modules_that_no_program_has(world, trained):
    model = deepcopy(trained).train()
    batch = Batches(
        model.network, opened(world.data, "train", model), replace(RECIPE, batch_size=32), 0
    )(0)
    model.zero_grad()
    VisDialObjective(model.network, RECIPE)(batch)[0].backward()
    idle = {name for name, weight in model.named_parameters() if weight.grad is None}
    assert {name.split(".")[2] for name in idle} == {"Relocate"}


@pytest.mark.parametrize(
    ("model", "training", "lacks"),
    [
        ({"memory": False}, {}, "generator.memory"),
        ({}, {"alignment": False}, "alignment_loss"),
        ({"memory": False, "refer": False}, {"alignment": False}, '"Refer"'),
        ({}, {"word_supervision": False, "written": 0}, "words_loss"),
    ],
)
def test_ablations(fit, tmp_path, model, training, lacks):
    def described(name, *changes):
        made = fit(model=changes[0], training=changes[1], out=tmp_path / name)
        stored = (
            (tmp_path / name / file).read_text() for file in ("metrics.jsonl", "vocabulary.json")
        )
        return " ".join([*made.state_dict(), *stored])

    assert lacks in described("full", {}, {})
    assert lacks not in described("ablated", model, training)


def test_the_generative_score_is_the_answers_log_likelihood(fit):
    model = fit(model={"decoder": "generative"})
    decoder, embedding = model.network.decoder, model.generator.embedding
    contexts, answers = torch.randn(2, 32), [(3, 4, 5), (6,)]
    with torch.no_grad():
        known = decoder.encode_candidates(pad_sentences(answers), embedding)
        scores = decoder.scores(contexts, known, None, embedding)
        for (row, column), score in np.ndenumerate(scores.numpy()):
            hidden, cell = decoder.start(contexts[row]).view(2, 1, -1)
            state, word, total = (hidden.tanh(), cell), torch.zeros(16), 0
            for target in (*answers[column], -1):
                output, state = decoder.lstm((word + decoder.context(contexts[row]))[None], state)
                total += decoder.word(output[0]).log_softmax(0)[target]
                word = embedding.weight[target]
            assert score == pytest.approx(total.item(), abs=1e-4)


def test_a_resumed_run_equals_an_unbroken_one(fit, tmp_path, monkeypatch):
    options, save = {"steps": 4, "training": {"validate_every": 2}}, TrainingFolder.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    fit(out=tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(TrainingFolder, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            fit(out=tmp_path / "broken", **options)
    fit(out=tmp_path / "broken", resume=True, **options)
    whole, broken = (
        read_tensors(tmp_path / name / "checkpoint.safetensors")[0] for name in ("whole", "broken")
    )
    assert_close(broken, whole, rtol=0, atol=0)


def test_regions_train_and_one_module_can_be_trained_alone(world, variant, fit, tmp_path):
    with h5py.File(tmp_path / "regions.h5", "w") as file:
        file["features"] = np.random.default_rng(0).random((446, 36, 6), np.float32)
        file["image_ids"] = np.arange(446)
    data = variant(features=[tmp_path / "regions.h5"])
    first = fit(data, out=tmp_path / "first")
    second = fit(data, init=tmp_path / "first", train_only="Find")
    before, after = first.state_dict(), second.state_dict()
    assert {name.split(".")[2] for name in before if not before[name].equal(after[name])} == {
        "Find"
    }
    with pytest.raises(NmnError, match="2x2 cells of 8 values, and its are 36 regions of 6 values"):
        corefnmn.evaluate(world.data, first, split="val")


def test_models_and_data_of_other_kinds_are_refused(nmn, world, data, trained, tmp_path, grid1):
    trained.save(tmp_path / "m")
    model, out = ("--model", tmp_path / "m"), ("--out", tmp_path / "out")
    for arguments, message in [
        (("eval", world.data), "digits is not a VisDial model"),
        (("eval", data, *model), "this model is for VisDial"),
        (("eval", data, "--ranks-out", tmp_path / "r"), "only VisDial has ranks"),
        (("eval", world.data, *model, "--own-history"), "on its true history"),
        (("probe", world.data, *model), "no true maps"),
        (("train", world.data, *out, "--init", "digits"), "digits is not a VisDial model"),
        (("train", data, *out, "--init", tmp_path / "m"), "is a VisDial model"),
        (("train", world.data, *out, "--preset", "fast"), "the presets are small, paper"),
        (("run", "-e", "Find[dog]", "--image", grid1, *model), "no known backbone"),
    ]:
        result = nmn(*arguments)
        assert (result.status, message in result.err) == (1, True), result.err


def test_bf16_barely_changes_the_loss_and_its_gradient(world, fit, monkeypatch):
    monkeypatch.setattr("corefnmn.families.visdial.objective.gains_by_bf16", lambda device: True)
    model, results = fit(), []
    network = model.network
    batch = Batches(network, opened(world.data, "train", model), RECIPE, 0)(0)
    for narrow in (False, True):
        loss = VisDialObjective(network, replace(RECIPE, bf16_on_cpu=narrow))(batch)[0]
        weights = list(network.library.nets.parameters())
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        results.append((loss.item(), torch.cat([gradient.flatten() for gradient in gradients])))
    (exact, exact_gradient), (rounded, gradient) = results
    assert rounded == pytest.approx(exact, rel=1e-3)
    assert not gradient.equal(exact_gradient)
    assert torch.cosine_similarity(gradient, exact_gradient, 0) > 0.99

"""Data and settings at the edge of what is allowed."""

import json
from copy import deepcopy
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from torch import nn

import corefnmn
from corefnmn import NmnError
from corefnmn.datasets.visdial import vectors
from corefnmn.datasets.visdial.official import DialogFile
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial.batches import Batches
from corefnmn.families.visdial.compatibility import require_fit
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.objective import VisDialObjective
from corefnmn.families.visdial.presets import PRESETS
from nmn_lang.backend.packing import pack

RECIPE = replace(PRESETS["small"].training, batch_size=1)


@pytest.fixture
def cut(world, tmp_path):
    """Prepares four dialogs of each split, after `train` or `valid` has edited each with labels."""
    lines = list(map(json.loads, (world.folder / "labels.jsonl").read_text().split("\n")))

    def make(train=None, valid=None, **given):
        splits, labels = {}, []
        for name, change in {"train": train, "valid": valid}.items():
            contents = json.loads(world.splits[name].read_text())
            del contents["data"]["dialogs"][4:]
            for dialog in contents["data"]["dialogs"]:
                labels.append(deepcopy(lines[dialog["image_id"]]))
                if change:
                    change(dialog, labels[-1])
            splits[name] = tmp_path / f"{name}.json"
            splits[name].write_text(json.dumps(contents))
        (tmp_path / "labels").write_text("\n".join(map(json.dumps, labels)))
        given = {"features": world.given["features"], "labels": [tmp_path / "labels"]} | given
        prepare(tmp_path / "cut", splits, force=True, **given)
        return tmp_path / "cut"

    return make


def starting_with(program):
    return lambda _, labels: labels["rounds"][0].update(program=program)


def losses(data, model, step):
    split, network = VisDial(data, "train"), deepcopy(model.network)
    require_fit(network, split)
    objective = VisDialObjective(network, RECIPE)
    figures = objective(Batches(network, split, RECIPE, 0)(step)).tolist()
    return dict(zip(objective.metric_names, figures, strict=True))


def test_dialogs_of_no_one_and_twenty_rounds(cut, fit, caplog):
    def change(dialog, labels):
        count = [0, 1, 20, 3][dialog["image_id"] % 4]
        dialog["dialog"], labels["rounds"] = (
            (rounds * 20)[:count] for rounds in (dialog["dialog"], labels["rounds"])
        )

    data = cut(change, change)
    assert "train.json: dialogs left out, as they have no round: 1" in caplog.text
    assert corefnmn.evaluate(data, fit(data, steps=1), split="val").questions == 24
    with pytest.raises(NmnError, match="has no dialog with a round"):
        cut(lambda dialog, labels: [dialog["dialog"].clear(), labels["rounds"].clear()])


def test_a_file_of_questions_needs_no_list_of_answers(tmp_path):
    dialogs = [{"image_id": 1, "caption": "a dog", "dialog": [{"question": 0}]}]
    path = tmp_path / "asked.json"
    path.write_text(json.dumps({"data": {"questions": ["is it big"], "dialogs": dialogs}}))
    assert [r.answer for dialog in DialogFile(path) for r in dialog.rounds] == [None]


def test_a_lone_dialog_is_set_against_another_image(world, trained):
    assert losses(world.data, trained, 0)["alignment_loss"] > 0


def test_a_batch_may_hold_no_answer(cut, trained):
    def change(dialog, _):
        kept = ("question",) if dialog["image_id"] else ("question", "answer")
        dialog["dialog"] = [{key: round_[key] for key in kept} for round_ in dialog["dialog"]]

    data = cut(change)
    answer_losses = sorted(losses(data, trained, step)["answer_loss"] for step in range(4))
    assert answer_losses[:3] == [0, 0, 0]
    assert answer_losses[3] > 0


def test_validation_needs_a_ranked_round_with_an_answer(cut, fit):
    def as_in_test(dialog, _):
        *earlier, last = dialog["dialog"]
        for round_ in earlier:
            del round_["answer_options"], round_["gt_index"]
        del last["answer"], last["gt_index"]

    with pytest.raises(NmnError, match="no answers to validate on"):
        fit(cut(valid=as_in_test))
    data = cut(valid=lambda dialog, _: dialog["image_id"] == 400 and as_in_test(dialog, _))
    fit(data, steps=1, training={"validation_images": 1})


def test_a_split_may_use_modules_that_training_did_not(cut, trained):
    data = cut(valid=starting_with("Exist(Find[it] | Find[color])"))
    assert 0.5 < corefnmn.evaluate(data, trained, split="val").layout_accuracy < 1
    assert corefnmn.evaluate(data, trained, split="val", programs="gold").layout_accuracy == 1
    data = cut(valid=starting_with("Exist(Relocate[is](Find[it]))"))
    assert corefnmn.evaluate(data, trained, split="val").layout_accuracy < 1
    with pytest.raises(NmnError, match="no Relocate module"):
        corefnmn.evaluate(data, trained, split="val", programs="gold")


def test_a_plugins_module_is_added_to_a_trained_model(cut, fit, trained, root, tmp_path):
    corefnmn.load_plugin(root / "examples" / "more.py")
    trained.save(tmp_path / "old")
    data = cut(starting_with("More(Find[it], Find[color])"))
    model = fit(data, init=tmp_path / "old", train_only="More")
    assert model.generator.lexicon.modules == (*trained.generator.lexicon.modules, "More")
    assert corefnmn.evaluate(data, model, split="val").layout_accuracy == 1
    assert corefnmn.evaluate(data, model, split="train", programs="gold").layout_accuracy == 1


def test_no_gradient_passes_an_lstm_in_evaluation_mode(cut, fit, trained, tmp_path):
    """cuDNN would refuse it."""
    modes = []

    def note(module, _, output):
        if isinstance(module, nn.LSTM) and output[0].requires_grad:
            modes.append(module.training)

    trained.save(tmp_path / "old")
    with nn.modules.module.register_module_forward_hook(note):
        fit(cut(), steps=1, init=tmp_path / "old", train_only="generator")
    assert set(modes) == {True}


@pytest.mark.parametrize("decoder", ["discriminative", "generative"])
def test_a_step_leaves_no_tensor_on_the_host(world, trained, decoder):
    config = replace(trained.config, decoder=decoder)
    network, split = VisDialNetwork(config, trained.vocabulary), VisDial(world.data, "train")
    require_fit(network, split)
    batch = pack(Batches(network, split, RECIPE, 0)(0)).to(torch.device("meta")).unpacked()
    assert VisDialObjective(network.to("meta"), RECIPE)(batch).is_meta


def test_faulty_labels_and_truths_are_named(cut, tmp_path, caplog):
    with pytest.raises(NmnError, match="labels:5: round 1: it needs a program"):
        cut(valid=starting_with(None))
    cut(lambda d, _: d["dialog"][1].update(gt_index=(d["dialog"][1]["gt_index"] + 1) % 8))
    assert "dialog 1 (image 0), round 2: gt_index" in caplog.text
    assert "such rounds: 4" in caplog.text
    for image, message in [(9, "labels no round of"), (401, "8 answer_options, and 2 dense")]:
        record = {"image_id": image, "round_id": 1, "gt_relevance": [1, 0]}
        (tmp_path / "dense").write_text(json.dumps([record]))
        with pytest.raises(NmnError, match=message):
            cut(dense=tmp_path / "dense")


def test_faults_of_later_files_are_found_before_any_labelling(cut, tmp_path):
    unlabelled = {"labels": [], "labeller": lambda: pytest.fail("the labeller was loaded")}
    with h5py.File(tmp_path / "few.h5", "w") as file:
        file["features"], file["image_id"] = np.zeros((4, 3, 4)), range(4)
    with pytest.raises(NmnError, match=r"no features: 4 of 8 \(400, 401, 402, 403\)"):
        cut(features=[tmp_path / "few.h5"], **unlabelled)
    (tmp_path / "glove.zip").write_bytes(b"PK\3\4 \xff\xfe \0\n")
    with pytest.raises(NmnError, match=r"glove\.zip is compressed"):
        cut(glove=tmp_path / "glove.zip", **unlabelled)


def test_word_vectors_may_be_set_off_by_any_space_but_have_one_size(tmp_path):
    path, ids = tmp_path / "vectors", {"dog": 0, "cat": 1}
    path.write_text("2 2\ndog\t1\t2\ncat  3 4 \r\n")
    assert vectors.read(path, ids).tolist() == [[1, 2], [3, 4]]
    for text, message in [("cat 1 2 3", "vectors:2 has 3 numbers"), ("cat 1e99 2", "not finite")]:
        path.write_text(f"dog 1 2\n{text}")
        with pytest.raises(NmnError, match=message):
            vectors.read(path, ids)

"""Fine-tuning on dense labels."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest
from torch.testing import assert_close

import corefnmn
from corefnmn import NmnError
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial.batches import Batches
from corefnmn.families.visdial.objective import VisDialObjective
from corefnmn.families.visdial.presets import DENSE_RECIPE
from corefnmn.training.world import World

pytestmark = pytest.mark.slow

QUICK = {"training": {"steps": 35, "batch_size": 4, "learning_rate": 0.02}}


@pytest.fixture(scope="module")
def labelled(world, tmp_path_factory):
    """Round 2 of every fourth dialog has dense labels, which favour "i can't tell" and "2"."""
    folder = tmp_path_factory.mktemp("dense")
    for name in ("train", "valid"):
        records = [
            {"image_id": dialog["image_id"], "round_id": 2}
            | {
                "relevance": [
                    {6: 1, 7: 0.5}.get(a, 0) for a in dialog["dialog"][1]["answer_options"]
                ]
            }
            for dialog in json.loads(world.splits[name].read_text())["data"]["dialogs"][::4]
        ]
        (folder / f"{name}.json").write_text(json.dumps(records))
    dense = {"dense": folder / "valid.json", "train_dense": [folder / "train.json"]}
    prepare(folder / "data", world.splits, **world.given | dense)
    return folder / "data"


@pytest.mark.parametrize("decoder", ["discriminative", "generative"])
def test_it_raises_the_ndcg_of_other_dialogs(labelled, fit, tmp_path, caplog, decoder):
    start = fit(labelled, steps=8, model={"decoder": decoder}, out=tmp_path / "start")
    options = {"init": tmp_path / "start", "preset": "dense", "config": QUICK}
    tuned = corefnmn.train(labelled, tmp_path / "tuned", **options)
    before, after = (corefnmn.evaluate(labelled, model, split="val") for model in (start, tuned))
    assert before.metrics.ndcg < 0.5 < 0.9 < after.metrics.ndcg
    assert (tuned.config, after.tuned_dialogs, "too high" in caplog.text) == (
        start.config,
        0,
        False,
    )
    assert f"NDCG {after.metrics.ndcg:.4f}" in (tmp_path / "tuned" / "README.md").read_text()


def test_scoring_the_tuned_dialogs_warns_even_after_more_training(
    nmn, labelled, fit, tmp_path, caplog
):
    fit(labelled, steps=1, training={"dense": 0.5}, out=tmp_path / "tuned")
    later = fit(labelled, steps=1, init=tmp_path / "tuned")
    found = corefnmn.evaluate(
        labelled, later, split="train", max_images=9, scores_out=tmp_path / "s"
    )
    assert (found.tuned_dialogs, "3 of these 9 train dialogs" in caplog.text) == (3, True)
    nmn("score", tmp_path / "s", "--ranks-out", tmp_path / "ranks.json")
    assert "was tuned on 3 of its dialogs" in caplog.text


def test_the_parts_of_two_processes_add_up_to_one_batch(labelled, trained):
    network, split = deepcopy(trained).double().network, VisDial(labelled, "train")
    split.use_lexicon(network.generator.lexicon, refer=True)
    recipe = replace(DENSE_RECIPE, batch_size=5, dense=0.7)
    whole, *parts = (
        VisDialObjective(network, recipe)(Batches(network, split, recipe, 0, world)(3))
        for world in (World(), World(0, 2), World(1, 2))
    )
    assert_close(sum(parts), whole)


def test_what_it_needs_is_named(world, labelled, variant, fit):
    with pytest.raises(NmnError, match="name one with --init"):
        fit(labelled, preset="dense")
    with pytest.raises(NmnError, match=r"(?s)train split .* no dense labels.*--train-dense"):
        fit(training={"dense": 1})
    with pytest.raises(NmnError, match="--train-dense labels no round"):
        variant(train_dense=[world.given["dense"]])
    only_train = variant(dense=None, train_dense=[labelled.parent / "train.json"])
    with pytest.raises(NmnError, match="no dense labels to validate on"):
        fit(only_train, training={"dense": 1})

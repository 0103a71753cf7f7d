"""What users have stored opens whole, and gives what it gave."""

import gzip
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import h5py
import pytest
import torch

import corefnmn
from corefnmn import NmnError
from corefnmn.core.model_folder import WEIGHTS, find_folder
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.jsonl.marks import Thing
from corefnmn.datasets.photo_dialogs import PhotoDialogs, PhotoRound
from corefnmn.evaluation.ranking.score_files import ensemble
from corefnmn.families.classifier.pretrained import encoder
from corefnmn.families.photo import heads, settings
from corefnmn.families.photo.discourse import Mention
from corefnmn.families.photo.phrases import of_find
from corefnmn.families.photo.text_networks import ReferInputs, TextNetworks, refer_facts
from corefnmn.io import weights
from corefnmn.io.features.batch import FrozenFeatures
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.images import read_image
from corefnmn.training.checkpoints import TrainingFolder

ONE, TWO, THREE = (Path(__file__).parent / version for version in "123")
PROGRAM = "Count(Find[red] & ~Find[4]); Describe[color](Relocate[left](Refer[it]))"


def ran(model):
    loaded, image = corefnmn.load(ONE / model, "cpu"), ONE / "grid.png"
    rounds = loaded.run(PROGRAM, image).rounds
    maps = [float(s.attention[0, 0]) for r in rounds for s in r.steps if s.attention is not None]
    return [r.answer for r in rounds] + [r.confidence for r in rounds] + maps


def scored(data, model, key, folder, **options):
    lines = folder / "predictions.jsonl"
    corefnmn.evaluate(ONE / data, ONE / model, predictions=lines, device="cpu", **options)
    records = [json.loads(line) for line in lines.read_text().splitlines()[:6]]
    return [r[name] for r in records for name in ("question", "answer", "prediction", key)]


def resumed(folder):
    out, restored = shutil.copytree(ONE / "sets", folder / "run"), []
    record, start = json.loads((out / "training.json").read_text()), TrainingFolder.start

    def noting(self, model, optimizer):
        state, moments = start(self, model, optimizer), optimizer.state.values()
        groups = [model.parameters(), *([m[k] for m in moments] for k in ("exp_avg", "exp_avg_sq"))]
        restored.extend([state.step, *(sum(t.abs().sum().item() for t in g) for g in groups)])
        return state

    config = {key: record[key] for key in ("model", "training")}
    with patch.object(TrainingFolder, "start", noting):
        corefnmn.train(ONE / "mnist-dialog.h5", out, config=config, resume=True, device="cpu")
    log = (out / "metrics.jsonl").read_text().splitlines()
    return restored + [json.loads(line)["step"] for line in log]


def photo_settings():
    stored = settings.read(find_folder(ONE / "photo"))
    return [stored.detector, *stored.present, *stored.further]


CASES = {
    "sets": lambda _: ran("sets"),
    "paper": lambda _: ran("paper"),
    "checkpoint": resumed,
    "photo": lambda _: photo_settings(),
    "mnist-dialog": lambda f: scored("mnist-dialog.h5", "sets", "confidence", f, programs="soft"),
    "dialogs": lambda f: scored("dialogs.jsonl", "paper", "confidence", f, programs="gold"),
    "features": lambda _: FeatureFiles([ONE / "features.h5"]).read([2, 1]).ravel()[::7].tolist(),
    "visdial": lambda f: scored("visdial.h5", "visdial-model", "rank", f, split="val"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_version_1_gives_what_it_gave(name, tmp_path):
    expected = json.loads((ONE / "expected.json").read_text())[name]
    near = [pytest.approx(x, rel=3e-3, abs=1e-6) if isinstance(x, float) else x for x in expected]
    assert CASES[name](tmp_path) == near


def test_version_1_of_scores_gives_the_ranks_that_it_gave():
    expected = json.loads((ONE / "scores-ranks.json").read_text())
    rounds = ensemble([ONE / "scores.h5"])
    assert [(r.image_id, r.round_id, r.ranks.tolist()) for r in rounds] == [
        (r["image_id"], r["round_id"], r["ranks"]) for r in expected
    ]


def test_version_2_of_dialogs_has_a_round_without_an_answer():
    ((dialog,),) = PhotoDialogs(TWO / "dialogs.jsonl", "test").by_image()
    assert dialog.image.samefile(TWO / "images" / "7.png")
    assert dialog.rounds == (PhotoRound("Is there a dog?", None),)


def test_version_2_of_visdial_has_photos_and_no_programs():
    ((dialog,),) = PhotoDialogs(TWO / "visdial.h5", "val").by_image()
    assert dialog.image.samefile(TWO / "images" / "7.png")
    assert (dialog.image_id, dialog.caption) == (7, "a dog")
    assert dialog.rounds == (PhotoRound("is it big", "no", options=("yes", "no"), truth=1),)


@pytest.mark.slow
def test_version_2_of_a_checkpoint_goes_on_with_its_extension(tmp_path):
    """The run of version 1 had finished at step 4, and was stopped at step 6 of 8."""
    shutil.copy(TWO / "extended" / "checkpoint.safetensors", tmp_path)
    record = json.loads((ONE / "sets" / "training.json").read_text())
    config = {key: record[key] for key in ("model", "training")}
    for name in ("config.json", "vocabulary.json", WEIGHTS):  # the best model so far
        shutil.copy(ONE / "sets" / name, tmp_path)
    corefnmn.train(ONE / "mnist-dialog.h5", tmp_path, config=config, steps=8, resume=True)
    log = list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))
    assert [line["step"] for line in log] == [7, 8]
    assert json.loads((tmp_path / "training.json").read_text())["extended_from"] == 4


def test_a_released_run_is_not_resumed_with_another_optimizer(tmp_path):
    shutil.copytree(ONE / "sets", tmp_path, dirs_exist_ok=True)
    record = json.loads((ONE / "sets" / "training.json").read_text())
    config = {"model": record["model"], "training": record["training"] | {"optimizer": "muon"}}
    with pytest.raises(corefnmn.NmnError, match="optimizer was adamw and is now muon"):
        corefnmn.train(ONE / "mnist-dialog.h5", tmp_path, config=config, resume=True)


def read_aloud(model):
    """What an untrained generator makes of questions that use each of its lexicon's tables."""
    parser = corefnmn.load(model, "cpu").network.build_parser()
    questions = ["please count the purple 4's", "any yelow digits from 1-3?"]
    parsed = parser.parse(questions, [parser.empty_history()] * len(questions))
    return [x for p in parsed for x in (" ".join(p.words), *p.weights[0].tolist(), p.warnings[0])]


def learned_parts(folder):
    """What a photo model's own files give, on made-up states of its text encoder."""
    chosen, words = settings.read(find_folder(folder)), settings.read_word_lists(folder)
    nets = TextNetworks(chosen.text_size, len(words.answers)).eval().requires_grad_(False)
    with TemporaryDirectory() as scratch:
        unpacked = Path(scratch, WEIGHTS)
        unpacked.write_bytes(gzip.decompress((folder / f"{WEIGHTS}.gz").read_bytes()))
        weights.load_state(nets, weights.read_tensors(unpacked)[0], folder)
    states = torch.arange(48.0).sin().view(1, 3, 16)
    vectors = states[0, :, :8]
    generated = nets.generator.generate(nets.generator.encode(states, torch.tensor([3])))
    mentions = [Mention(0, n, "subject", 0, of_find("cups"), True, n == 1) for n in range(3)]
    pronoun, facts = refer_facts(mentions, 3, "they", "are they red")
    outputs = [
        *generated[:2],
        nets.refer(ReferInputs(vectors[0], pronoun, vectors, facts)),
        nets.prior(vectors[0]),
        *nets.options(vectors[:1], vectors),
    ]
    evidence = heads.for_yes("find", {"detector": 1, "vqa": -2, "bias": 1})
    present = heads.weigh(evidence, settings.read_heads(folder))["yes"]
    numbers = [x for output in outputs for x in output.flatten()[:6].tolist()]
    return [chosen.vqa, *words.english, *words.familiar, present, *numbers]


@pytest.mark.parametrize(("name", "use"), [("sets", read_aloud), ("photo", learned_parts)])
def test_version_2_gives_what_it_gave(name, use):
    expected = json.loads((TWO / "expected.json").read_text())[name]
    near = [pytest.approx(x, rel=3e-3, abs=1e-6) if isinstance(x, float) else x for x in expected]
    assert use(TWO / name) == near


def on_made_up_features(folder):
    """What a model on a backbone gives for an image, whose features are a pattern in the cache."""
    model, image = corefnmn.load(folder / "pretrained", "cpu"), TWO / "images" / "7.png"
    config = model.network.config
    features = torch.arange(16 * 8.0).sin().view(1, 16, 8).half()
    thumbnails = (7 * torch.arange(16 * 16 * 3) % 251).view(1, 16, 16, 3).byte()
    key = encoder.cache_key(torch.from_numpy(read_image(image, config.image_size).pixels), config)
    encoder.keep_features(key, FrozenFeatures(features, thumbnails))
    result = model.run("Describe[color](Relocate[left](Find[dog]))", image)
    maps = [step.attention[:3].tolist() for step in result.rounds[0].steps[:2]]
    return [*result.regions[0].tolist(), *maps[0], *maps[1], result.rounds[0].confidence]


def test_version_3_of_a_model_gives_what_it_gave(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = json.loads((THREE / "expected.json").read_text())["pretrained"]
    assert on_made_up_features(THREE) == pytest.approx(expected, rel=3e-3, abs=1e-6)


def test_version_3_of_dialogs_has_objects_boxes_and_a_line_without_an_image():
    stored = records.read(THREE / "dialogs.jsonl", "train")
    ((dog, ball),) = stored.objects.values()
    assert dog == Thing((0, 0.25, 0.5, 1), ("dog", "brown"), {"color": "brown"}, {"left": ()})
    assert (ball.box, ball.relations) == ((0.75, 0.5, 0.75, 0.5), {"left": (0,)})
    counted, unlabelled = stored.records[0].rounds
    assert [given.boxes for given in counted.maps.values()] == [(dog.box,)]
    assert (unlabelled.program, unlabelled.answer) == (None, "one")
    assert stored.without_image[0].rounds[0].question == "is there a ball?"


@pytest.mark.parametrize("fault", ["truncated", "format version 9"])
@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("mnist-dialog.h5", lambda path: corefnmn.evaluate(path, ONE / "sets")),
        ("visdial.h5", lambda path: corefnmn.evaluate(path, ONE / "visdial-model", split="val")),
        ("features.h5", lambda path: FeatureFiles([path])),
        ("scores.h5", lambda path: ensemble([path])),
        ("dialogs.jsonl", lambda path: corefnmn.evaluate(path, ONE / "sets")),
        ("photo/config.json", lambda path: corefnmn.load(path.parent)),
        ("sets/config.json", lambda path: corefnmn.load(path.parent)),
        ("sets/checkpoint.safetensors", None),
    ],
)
def test_a_truncated_or_newer_file_is_named_as_such(name, use, fault, tmp_path):
    path = shutil.copytree(ONE, tmp_path / "copy") / name
    if fault == "truncated":
        path.write_bytes(path.read_bytes()[:-40])
    elif path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["version"] = 9
    else:
        data = path.read_bytes().replace(b'version": 1', b'version": 9')
        path.write_bytes(data.replace(b'version\\": 1', b'version\\": 9'))
    use = use or (lambda _: corefnmn.train(ONE / "mnist-dialog.h5", path.parent, resume=True))
    with pytest.raises(NmnError, match=rf"{path.name}\S* (is|has) {fault}"):
        use(path)

import json

import pytest
import torch

import corefnmn
from benchmarks import handwritten
from corefnmn import training
from corefnmn.checkpoints import TrainingFolder
from nmn_lang import NmnError

TINY = {
    "model": {"channels": [4, 4, 4, 4, 4], "feature_size": 8, "text_size": 8, "hidden_size": 8},
    "training": {
        "steps": 6,
        "batch_size": 2,
        "validate_every": 2,
        "validation_images": 4,
        "log_every": 1,
    },
}


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    config = {"training": {"warp": 0, "degrade": 0}}
    corefnmn.train(data, out, preset="small", config=config, max_steps=500)
    return out


def test_a_small_real_run_learns(data, trained):
    log = metrics(trained)
    assert log[0]["accuracy"] < 0.7
    assert log[-1]["loss"] < log[0]["loss"] / 4
    for own_history in (False, True):
        result = corefnmn.evaluate(data, trained, own_history=own_history)
        assert result.questions == 3000
        assert min(result.by_type.values()) > 0.9


def test_the_train_and_eval_commands(nmn, data, tmp_path):
    config, out, lines = tmp_path / "config.json", tmp_path / "run", tmp_path / "rounds.jsonl"
    config.write_text(json.dumps(TINY))
    result = nmn("train", data, "--out", out, "--config", config, "--max-steps", 3, "--seed", 5)
    assert (result.status, "training 3/3" in result.err) == (0, True)
    record = json.loads((out / "training.json").read_text())
    assert (record["seed"], record["step"], record["release"]) == (5, 3, corefnmn.__version__)
    assert len(record["data_sha256"]) == 64

    arguments = "eval", data, "--model", out, "--max-images", 70
    scored = json.loads(nmn(*arguments, "--json", "--predictions", lines).out)
    rounds = [json.loads(line) for line in lines.read_text().splitlines()]
    assert scored["questions"] == len(rounds) == 2100
    assert sum(r["prediction"] == r["answer"] for r in rounds) / 2100 == scored["accuracy"]
    assert f"{scored['accuracy']:.2%} of 2,100 questions" in nmn(*arguments).out
    assert "already exists" in nmn(*arguments, "--predictions", lines).err


def test_a_stopped_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    corefnmn.train(data, whole, config=TINY, resume=True, device="cpu")
    log = TrainingFolder.log

    def stop_at_step_three(self, step, **values):
        log(self, step, **values)
        if step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TrainingFolder, "log", stop_at_step_three)
        with pytest.raises(KeyboardInterrupt):
            corefnmn.train(data, broken, config=TINY, device="cpu")
    with pytest.raises(NmnError, match="seed was 0 and is now 1"):
        corefnmn.train(data, broken, config=TINY, resume=True, seed=1)
    corefnmn.train(data, broken, config=TINY, resume=True, device="cpu")
    assert [m["loss"] for m in metrics(broken)] == [m["loss"] for m in metrics(whole)]
    assert (broken / "weights.safetensors").read_bytes() == (
        whole / "weights.safetensors"
    ).read_bytes()


def test_a_folder_in_use_is_left_alone(data, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for resume in (False, True):
        with pytest.raises(NmnError, match="not empty"):
            corefnmn.train(data, tmp_path, config=TINY, resume=resume)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        training, "learning_rate", lambda _, step: 1e-3 if step < 3 else float("nan")
    )
    with pytest.raises(NmnError, match="not finite"):
        corefnmn.train(data, tmp_path, config=TINY)
    assert json.loads((tmp_path / "training.json").read_text())["step"] == 2
    assert all(p.isfinite().all() for p in corefnmn.load(tmp_path).parameters())


def test_init_starts_from_a_model(data, tmp_path, model):
    config = {"training": TINY["training"] | {"learning_rate": 1e-9}}
    trained = corefnmn.train(
        data, tmp_path, config=config, init="digits", max_steps=1, device="cpu"
    )
    torch.testing.assert_close(list(trained.parameters()), list(model.parameters()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "unknown preset"),
        ({"config": {"training": {"step": 5}}}, "training.step: unknown key"),
        ({"config": {"steps": 5}}, "steps: unknown key"),
        ({"config": {"training": {"batch_size": 0}}}, "batch_size"),
        ({"config": "missing.json"}, "cannot read missing.json"),
        ({"device": "tpu"}, "unknown device"),
        ({"device": "cuda:99"}, "no device cuda:99"),
    ],
)
def test_bad_settings_are_named(data, tmp_path, options, message):
    with pytest.raises(NmnError, match=message):
        corefnmn.train(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_handwritten_benchmark_tells_trained_from_untrained(data, trained, tmp_path, capsys):
    corefnmn.train(data, tmp_path, config=TINY, max_steps=1)
    rows = []
    for model in map(str, (trained, tmp_path)):
        handwritten.main([str(data), "--model", model, "--images", "100", "--json"])
        rows.append(json.loads(capsys.readouterr().out))
    for row in ("programs", "programs: shape not in training", "dialogs of 10"):
        assert rows[0][row]["accuracy"] > 0.9 > 0.6 > rows[1][row]["accuracy"]
    assert rows[0]["programs: shape not in training"]["rounds"] > 50

import json
import shutil

import pytest
import torch

import corefnmn
from benchmarks import handwritten
from nmn_lang import NmnError


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    config = {"training": {"warp": 0, "degrade": 0, "wordings": 16}}
    corefnmn.train(data, out, preset="small", config=config, max_steps=500)
    return out


@pytest.mark.slow
def test_a_small_real_run_learns(data, trained):
    log = metrics(trained)
    assert log[0]["accuracy"] < 0.7
    assert log[-1]["answer_loss"] < log[0]["answer_loss"] / 10
    assert log[-1]["loss"] < log[0]["loss"] / 2  # 8,000 wordings teach only part of the grammar
    first = corefnmn.evaluate(data, trained)
    for result in (first, first.other_history):
        assert (result.questions, result.programs) == (3000, "predicted")
        assert result.program_accuracy > 0.95
        assert min(result.by_type.values()) > 0.9


@pytest.mark.slow
def test_the_train_and_eval_commands(tiny, nmn, data, tmp_path):
    config, out, lines = tmp_path / "config.json", tmp_path / "run", tmp_path / "rounds.jsonl"
    config.write_text(json.dumps(tiny))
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


@pytest.mark.slow
def test_a_run_ends_at_the_accuracy_that_it_was_given(tiny, data, tmp_path):
    config = tiny | {"training": tiny["training"] | {"stop_at": 0}}
    for _ in range(2):
        corefnmn.train(data, tmp_path, config=config, resume=True)
        assert [line["step"] for line in metrics(tmp_path)] == [1, 2]
    corefnmn.train(data, tmp_path, config=tiny, resume=True)
    assert len(metrics(tmp_path)) == 6


def test_init_starts_from_a_model(tiny, data, tmp_path, model):
    config = {"training": tiny["training"] | {"learning_rate": 1e-9}}
    trained = corefnmn.train(
        data, tmp_path, config=config, init="digits", max_steps=1, device="cpu"
    )
    torch.testing.assert_close(list(trained.parameters()), list(model.parameters()))


def changed_parts(old, new):
    before, after = old.state_dict(), new.state_dict()
    names = [n for n in after if n not in before or not torch.equal(before[n], after[n])]
    return {name.removeprefix("library.nets.").split(".")[0] for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("part", ["generator", "Find", "encoder"])
def test_train_only_changes_just_that_part(tiny, data, tmp_path, model, part):
    config = {"training": tiny["training"] | {"warp": 0, "degrade": 0}}
    options = {"init": "digits", "train_only": part.lower(), "max_steps": 2, "device": "cpu"}
    assert changed_parts(model, corefnmn.train(data, tmp_path, config=config, **options)) == {part}


def test_a_new_generator_learns_from_text_alone(tiny, data, tmp_path, model):
    """The second run of the shipped model's recipe, in small."""
    config = {
        "model": {"bidirectional": True, "generator_size": 16, "max_modules": 16},
        "training": tiny["training"] | {"new_generator": True, "text_only": True, "steps": 20},
    }
    new = corefnmn.train(data, tmp_path / "a", config=config, init="digits", train_only="generator")
    assert (new.config.generator_size, changed_parts(model, new)) == (16, {"generator"})
    first, *_, last = metrics(tmp_path / "a")
    assert "answer_loss" not in last
    assert last["program_loss"] < first["program_loss"]
    with pytest.raises(NmnError, match="text_only, the generator and nothing else"):
        corefnmn.train(data, tmp_path / "b", config=config, init="digits")


@pytest.mark.parametrize("part", ["generator", "Find"])
def test_a_run_resumes_after_its_initial_model_has_got_another_generator(
    tiny, data, tmp_path, part
):
    """As a run with --init digits must, when a new release changes `digits`."""
    start, out = tmp_path / "start", tmp_path / "run"
    plain = {"model": tiny["model"], "training": tiny["training"] | {"wordings": 0}}
    corefnmn.train(data, start, config=plain, max_steps=1)
    options = {"init": start, "train_only": part, "resume": True}
    old = corefnmn.train(
        data, out, config={"training": plain["training"] | {"stop_at": 0}}, **options
    )
    shutil.rmtree(start)
    other = tiny | {"model": tiny["model"] | {"generator_size": 12, "bidirectional": True}}
    corefnmn.train(data, start, config=other, max_steps=1)
    new = corefnmn.train(data, out, config={"training": plain["training"]}, **options)
    assert (new.config, new.vocabulary) == (old.config, old.vocabulary)
    assert [line["step"] for line in metrics(out)] == [1, 2, 3, 4, 5, 6]


def test_a_model_without_a_generator_is_given_one(tiny, data, tmp_path, grid1):
    config = tiny | {"model": tiny["model"] | {"generator": False}}
    old = corefnmn.train(data, tmp_path / "old", config=config, max_steps=1)
    assert corefnmn.evaluate(data, old, max_images=1).programs == "gold"
    options = {"init": tmp_path / "old", "train_only": "generator", "max_steps": 1}
    new = corefnmn.train(data, tmp_path / "new", config=tiny, **options)
    assert changed_parts(old, new) == {"generator"}
    options["train_only"] = "Find"
    assert corefnmn.train(data, tmp_path / "find", config=tiny, **options).network.generator is None
    with pytest.raises(NmnError, match="generator has new, random weights"):
        corefnmn.train(data, tmp_path / "stuck", preset="small", config=tiny, **options)


@pytest.mark.slow
def test_the_paper_preset_can_start_from_a_trained_encoder(tiny, data, tmp_path, model, grid1):
    config = {"training": tiny["training"] | {"warp": 0, "degrade": 0, "wordings": 0}}
    options = {"preset": "paper-release", "init": "digits", "train_only": ["library", "generator"]}
    new = corefnmn.train(data, tmp_path / "a", config=config, device="cpu", **options)
    assert "encoder" not in changed_parts(model, new)
    assert new.run("Find[red]", grid1).rounds[0].steps[0].attention.sum() == pytest.approx(1)
    again = corefnmn.train(
        data, tmp_path / "b", config=config, init=tmp_path / "a", train_only="Find"
    )
    assert (again.config, changed_parts(new, again)) == (new.config, {"Find"})


@pytest.mark.slow
@pytest.mark.parametrize("library", ["sets", "paper"])
@pytest.mark.parametrize(
    "option", [{"recency": False}, {"refer": False}, {"memory": True}], ids=str
)
def test_an_option_trains_and_does_what_it_says(tiny, data, tmp_path, grid1, library, option):
    config = tiny | {"model": tiny["model"] | option | {"library": library}}
    model = corefnmn.train(data, tmp_path, config=config, max_steps=2)
    source = "Count(Find[4]); Count(Find[4]); Count(Refer)"
    if "refer" in option:
        assert "Refer" not in model.network.generator.lexicon.modules
        with pytest.raises(NmnError, match="no Refer module"):
            model.run(source, grid1)
        return
    _, earlier, later = model.run(source, grid1).rounds[2].steps[0].weights
    assert (earlier == pytest.approx(later, abs=1e-7)) == ("recency" in option)
    assert (model.network.generator.memory is not None) == ("memory" in option)


def test_word_supervision_is_one_of_the_summed_losses(tiny, data, tmp_path):
    for supervised in (True, False):
        config = tiny | {"training": tiny["training"] | {"word_supervision": supervised}}
        corefnmn.train(data, tmp_path / str(supervised), config=config, max_steps=1)
        (line,) = metrics(tmp_path / str(supervised))
        losses = {key: value for key, value in line.items() if key.endswith("_loss")}
        assert ("words_loss" in losses, len(losses)) == (supervised, 3 + supervised)
        assert sum(losses.values()) == pytest.approx(line["loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("baseline", "key"), [("question", "question"), ("image", "image")])
def test_a_baseline_answers_from_its_one_input(tiny, data, tmp_path, grid1, baseline, key):
    config = tiny | {"model": tiny["model"] | {"baseline": baseline}}
    model, lines = corefnmn.train(data, tmp_path / "run", config=config), tmp_path / "rounds.jsonl"
    assert corefnmn.evaluate(data, model, max_images=20, predictions=lines).programs == "none"
    records = [json.loads(line) for line in lines.read_text().splitlines()]
    outputs = {(r[key], r["prediction"], r["confidence"]) for r in records}
    assert len(outputs) == len({r[key] for r in records})
    assert len({output[1:] for output in outputs}) > 1
    with pytest.raises(NmnError, match="no Find module"):
        model.run("Find[4]", grid1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "huge"}, "unknown preset"),
        ({"config": {"training": {"step": 5}}}, "training.step: unknown key"),
        ({"config": {"steps": 5}}, 'steps: unknown key\n.*"training": ."steps"'),
        ({"config": {"training": {"batch_size": 0}}}, "batch_size"),
        ({"config": "missing.json"}, "cannot read missing.json"),
        ({"train_only": "Fnd"}, "did you mean Find"),
        ({"train_only": "Count"}, "no part named 'Count' with weights"),
        ({"device": "tpu"}, "unknown device"),
        ({"device": "cuda:99"}, "no device cuda:99"),
    ],
)
def test_bad_settings_are_named(data, tmp_path, options, message):
    with pytest.raises(NmnError, match=message):
        corefnmn.train(data, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_handwritten_benchmark_tells_trained_from_untrained(
    tiny, data, trained, tmp_path, capsys
):
    corefnmn.train(data, tmp_path, config=tiny, max_steps=1)
    rows = []
    for model in map(str, (trained, tmp_path)):
        handwritten.main([str(data), "--model", model, "--images", "100", "--json"])
        rows.append(json.loads(capsys.readouterr().out))
    for row in ("programs", "programs: shape not in training", "dialogs of 10"):
        assert rows[0][row]["accuracy"] > 0.9 > 0.6 > rows[1][row]["accuracy"]
    assert rows[0]["programs: shape not in training"]["rounds"] > 50

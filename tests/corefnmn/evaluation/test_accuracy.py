import json
from dataclasses import replace
from statistics import mean

import pytest
import torch

import corefnmn
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from nmn_lang import NmnError
from tests.networks import new_classifier

SIZES = {"channels": (2,) * 5, "feature_size": 6, "text_size": 5, "hidden_size": 4}


def untrained(model, seed=0, **changes):
    torch.manual_seed(seed)
    config = ModelConfig(**SIZES, generator=True, generator_size=7, **changes)
    return new_classifier(config, model.vocabulary).eval()


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_every_figure_follows_from_the_predictions(nmn, data, model, tmp_path):
    blurred = corefnmn.load("digits", "cpu")
    with torch.no_grad():
        blurred.library.nets.Find.bias += 9  # it errs, and the two histories then differ
    blurred.save(tmp_path / "model")
    arguments = "eval", data, "--model", tmp_path / "model", "--max-images", 30
    results = {}
    for history, flags in (("true", []), ("own", ["--own-history"])):
        lines = tmp_path / f"{history}.jsonl"
        result = json.loads(nmn(*arguments, *flags, "--json", "--predictions", lines).out)
        records, results[history] = read(lines), result

        def share(keep, records=records):
            return pytest.approx(mean(r["prediction"] == r["answer"] for r in records if keep(r)))

        assert (result["programs"], result["history"]) == ("predicted", history)
        assert result["accuracy"] == share(lambda r: True)
        assert result["distant_accuracy"] == share(lambda r: (r["distance"] or 0) > 1)
        for key in ("type", "round", "distance"):
            groups = {str(r[key]) for r in records if r[key]}
            assert result[f"by_{key}"] == {
                g: share(lambda r, key=key, g=g: str(r[key]) == g) for g in groups
            }
        assert result["program_accuracy"] == pytest.approx(
            mean(r["predicted_program"] == r["program"] for r in records)
        )
    assert results["true"]["accuracy"] != results["own"]["accuracy"]
    assert results["true"]["other_history"].items() <= results["own"].items()
    shown = nmn(*arguments).out
    assert all(f"{r['by_round']['7']:.2%}" in shown for r in results.values())


def test_the_three_kinds_of_program_agree_on_a_trained_model(data, model):
    gold, predicted, soft = (
        corefnmn.evaluate(data, model, programs=kind, max_images=20)
        for kind in ("gold", "predicted", "soft")
    )
    assert (gold.program_accuracy, predicted.program_accuracy) == (None, 1)
    assert predicted.by_type == gold.by_type
    assert soft.accuracy == pytest.approx(gold.accuracy, abs=0.01)


def test_without_the_mask_invalid_programs_are_counted_as_wrong(nmn, data, model, tmp_path):
    untrained(model).save(tmp_path)
    arguments = "eval", data, "--model", tmp_path, "--max-images", 2, "--json"
    masked, free = (json.loads(nmn(*arguments, *flag).out) for flag in ([], ["--no-mask"]))
    assert (masked["invalid"], masked["unread"]) == (0, 60)
    assert (free["invalid"], free["questions"], free["accuracy"]) == (60, 60, 0)
    with pytest.raises(NmnError, match="only where programs are predicted"):
        corefnmn.evaluate(data, model, programs="gold", mask=False)


@pytest.mark.slow
@pytest.mark.parametrize("programs", ["predicted", "soft"])
def test_own_history_never_hears_a_true_answer(data, model, root, tmp_path, monkeypatch, programs):
    if programs == "soft":  # on a lexicon without shorthands, so that every layout can run
        model = corefnmn.load(root / "tests" / "stored" / "1" / "sets", "cpu")
        model = untrained(model, library="paper", memory=True)
        for weight in model.parameters():
            torch.nn.init.normal_(weight)

    def said(own_history):
        path = tmp_path / "rounds.jsonl"
        options = {"programs": programs, "max_images": 2, "predictions": path, "force": True}
        corefnmn.evaluate(data, model, own_history=own_history, **options)
        return [(r["predicted_program"], r["prediction"], r["confidence"]) for r in read(path)]

    before, dialogs = (said(True), said(False)), MnistDialog.dialogs

    def with_other_answers(self, indices):
        real = dialogs(self, indices)
        return replace(real, columns=real.columns._replace(answer=0 * real.columns.answer))

    monkeypatch.setattr(MnistDialog, "dialogs", with_other_answers)
    assert said(True) == before[0]
    assert said(False) != before[1]

"""The manual's scripts for photographs, on tiny networks."""

import json

import pytest
import torch

import corefnmn
from corefnmn.families.photo.fitting import corpus, train_answers
from corefnmn.families.photo.parser import History, PhotoParser
from nmn_lang.syntax.printers import infix
from tests.corefnmn.manual.stand_ins import QUESTIONS
from tests.manual import each_line

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_networks")]


@each_line("corefnmn/families/photo/fitting/__main__.py")
def test_fitting_writes_a_model_that_has_learned(sh, line, monkeypatch):
    pytest.importorskip("en_core_web_sm")
    monkeypatch.setattr(corpus, "_DRAWS", 3)
    monkeypatch.setattr(train_answers, "_DRAWS", 1)
    sh(line, "--epochs 12")
    model = corefnmn.load("runs/photo")
    assert {"find", "options"} <= model.network.head_weights.keys()
    assert model.encoder.settings.present != corefnmn.load("photo").encoder.settings.present
    parsed = PhotoParser(model.reader).parse(QUESTIONS[::2], [History()] * 2)
    assert [infix(u.program) for u in parsed] == ["Exist(Find[dog])", "Count(Find[cats])"]


def test_fitting_says_when_vispro_holds_out_every_dialog(tmp_path):
    pytest.importorskip("en_core_web_sm")
    dialog = {"image_id": 1, "caption": "a kite", "dialog": [{"question": 0, "answer": 0}]}
    data = {"questions": ["is it red"], "answers": ["no"], "dialogs": [dialog]}
    record = {"sentences": [["a", "kite"], ["is", "it", "red"], ["no"]], "pronoun_info": []}
    (tmp_path / "dialogs.json").write_text(json.dumps({"data": data}))
    (tmp_path / "vispro.jsonl").write_text(f"{json.dumps(record)}\n" * 2)
    with pytest.raises(corefnmn.NmnError, match=r"dialogs\.json has no dialog to learn from"):
        corpus.read(tmp_path / "dialogs.json", tmp_path / "vispro.jsonl", tmp_path / "gqa.json")


@each_line("benchmarks/photo_visdial.py")
def test_the_benchmark_on_visdial(sh, line):
    figures = json.loads(sh(line).out)
    assert figures["answered"] == {"questions": 6, "accuracy": 1}
    assert figures["a pronoun: without Refer"]["questions"] == 2
    # The two photos have the same dialog, so swapping them changes nothing.
    assert figures["ranks, shuffled photos"] == figures["ranks, own photos"]


@each_line("benchmarks/photo_gqa.py")
def test_the_benchmark_on_gqa(sh, line):
    figures = json.loads(sh(line).out)
    assert figures["all: model"]["questions"] == figures["all: network alone"]["questions"] == 2


@each_line("benchmarks/photo.py")
def test_the_benchmark_of_modules_scores_one_half(sh, line):
    scores = json.loads(sh(line).out)
    assert scores["exist"] == {"questions": 3, "accuracy": 1, "confidence": 1}
    assert [scores[kind]["questions"] for kind in ("color", "which of two, by Most")] == [3, 6]


@each_line("benchmarks/photo_fit.py", "python -m benchmarks.photo_fit photos")
def test_finds_regressions_can_be_fitted_alone(sh, line):
    sh(line, "--out new")
    new, old = (corefnmn.load(folder).encoder.settings for folder in ("new", "photo"))
    assert new.present != old.present


@each_line("benchmarks/vispro.py")
def test_the_benchmark_of_pronouns(sh, line):
    figures = json.loads(sh(line, "--json").out)
    assert [figures[name]["of"] for name in ("refer", "antecedent", "last_word")] == [1, 1, 1]


@each_line("benchmarks/own_photos.py")
def test_the_benchmark_of_a_frozen_backbone_scores_three_models(sh, line):
    rows = map(json.loads, sh(line, "--max-steps 1").out.splitlines())
    scored = {row["model"]: row["questions"] for row in rows}
    assert scored == {"question": 1, "answers": 1, "boxes": 1}


@each_line("benchmarks/photo_tuning.py")
def test_the_benchmark_of_tuning_scores_before_and_after(sh, line):
    figures = json.loads(sh(line, "--photos 1 --max-steps 1").out)
    assert [figures[when]["own wording"]["questions"] for when in ("before", "after")] == [2, 2]


def write_vqa_processor(folder):
    import transformers

    images = transformers.BlipImageProcessorPil(size={"height": 32, "width": 32})
    texts = transformers.BertTokenizer.from_pretrained(folder)
    transformers.BlipProcessor(images, texts).save_pretrained(folder)


def write_smol_vlm(folder):
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({"?": 0, ".": 1, "yes": 2}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    texts = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")
    images = transformers.Idefics3ImageProcessorPil(max_image_size={"longest_edge": 16})
    processor = transformers.Idefics3Processor(images, texts, image_seq_len=1)
    processor.save_pretrained(folder)
    tower = {"hidden_size": 8, "intermediate_size": 8}
    tower |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.Idefics3Config(
        vision_config=tower | {"image_size": 16, "patch_size": 8},
        text_config=tower | {"model_type": "llama", "vocab_size": len(texts)},
        image_token_id=texts.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.Idefics3ForConditionalGeneration(config).save_pretrained(folder)


@each_line("benchmarks/photo_speed.py")
def test_the_benchmark_of_speed_times_three_sides(sh, line, tiny_networks):
    from benchmarks.photo_speed import SMOL_VLM

    write_vqa_processor(tiny_networks / "blip")
    write_smol_vlm(SMOL_VLM)  # transformers takes a folder of that name before the hub's
    ran = sh(line, "--dialogs 1 --json")
    sides = [row.split()[0] for row in ran.err.splitlines() if " s  [" in row]
    assert sides == ["ours", "smolvlm", "generate"]
    assert {"vs_smolvlm", "vs_generate"} <= json.loads(ran.out).keys()

"""The wiring, on tiny random networks."""

import io
import json
import pickle
import re
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import corefnmn
from corefnmn import NmnError
from corefnmn.backbones import hub
from corefnmn.backbones.embedders import Describer, Detector, image_pixels
from corefnmn.families.photo.vqa import Vqa

PROGRAM = "Count(Find[cup]); Describe[color](Find[thing]); Exist(Relocate[on](Refer[them]))"


def test_our_logits_and_boxes_are_those_of_transformers(tiny_photo, coffee):
    detector = Detector(str(tiny_photo / "owl"))
    image = Image.open(coffee)
    features, corners = detector.detect(np.array(image))
    tokens = transformers.CLIPTokenizer.from_pretrained(tiny_photo / "owl")(
        ["a photo of a cup", "a photo of a teapot"], padding=True, return_tensors="pt"
    )
    theirs = detector.net(pixel_values=image_pixels(image, detector), **tokens)
    ours = features @ detector.queries(["cup", "teapot"]).T
    torch.testing.assert_close(ours, theirs.logits[0], rtol=1e-3, atol=1e-3)
    centre, sides = theirs.pred_boxes[0].chunk(2, 1)
    torch.testing.assert_close(corners[:, 2:], (centre + sides / 2).clamp(0, 1))


def test_the_json_has_regions_in_the_users_pixels(nmn, tiny_photo, coffee, tmp_path, monkeypatch):
    detect, boxes = Detector.detect, torch.tensor([[0.0, 0, 0.25, 0.5], [0.5, 0.5, 1, 1]] * 8)
    monkeypatch.setattr(Detector, "detect", lambda *given: (detect(*given)[0], boxes))
    Image.open(coffee).resize((3000, 2000)).save(tmp_path / "large.jpg")
    options = "--model", tiny_photo, "--image", coffee, "--image", tmp_path / "large.jpg"
    ran = nmn("run", "-e", PROGRAM, *options, "--json", "--trace", tmp_path / "t.html")
    small, large = map(json.loads, ran.out.splitlines())
    for said, size in ((small, (600, 400)), (large, (3000, 2000))):
        *regions, whole = (np.array(said["regions"]) / (size * 2)).tolist()
        assert (sorted(regions), whole) == (boxes[:2].tolist(), [0, 0, 1, 1])
        assert len(said["rounds"][0]["steps"][0]["attention"]) == len(said["regions"])
        assert said["rounds"][0]["count"] >= 0
        assert sum(entry["weight"] for entry in said["rounds"][2]["steps"][0]["pool"]) == 1
    assert "image/jpeg" in (tmp_path / "t.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "expected"),
    [("tiny_photo", ["detect", "encode_image"]), ("old_photo", ["detect", "embed_image"])],
)
def test_a_dialog_agrees_with_a_whole_run_and_encodes_once(
    folder, expected, request, coffee, monkeypatch
):
    model, calls = corefnmn.load(request.getfixturevalue(folder)), []
    whole = model.run(PROGRAM, coffee)
    for kind, name in ((Detector, "detect"), (Describer, "embed_image"), (Vqa, "encode_image")):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, m=method: calls.append(m.__name__) or m(*a))
    dialog = model.dialog(coffee)
    for line, theirs in zip(PROGRAM.split(";"), whole.rounds, strict=True):
        assert dialog.run(line).rounds[0].distribution == pytest.approx(
            theirs.distribution, abs=1e-4
        )
    dialog.run("Describe[material](Find[thing])")
    assert calls == expected


def test_a_network_is_loaded_only_when_a_program_needs_it(tiny_photo, coffee):
    model = corefnmn.load(tiny_photo, "cpu")
    dialog, loaded = model.dialog(coffee), []
    for program in ("Count(Most[left](Scene))", "Exist(Find[cup])", "Exist(Refer[it])"):
        dialog.run(program)
        loaded.append((model.encoder._vqa.is_loaded, model.reader._encoder.is_loaded))
    assert loaded == [(False, False), (True, False), (True, True)]


def test_photos_in_one_batch_are_each_photo_alone(tiny_photo, coffee, grid1, monkeypatch):
    model, sizes, encode = corefnmn.load(tiny_photo, "cpu"), [], Vqa.encode_image
    alone = [model.run(PROGRAM, photo) for photo in (coffee, grid1)]
    monkeypatch.setattr(type(model.network), "images_at_once", 8)
    monkeypatch.setattr(Vqa, "encode_image", lambda *a: sizes.append(len(a) - 1) or encode(*a))
    for ours, theirs in zip(model.run_many(PROGRAM, [coffee, grid1]), alone, strict=True):
        np.testing.assert_allclose(ours.regions, theirs.regions, atol=0.01)
        for one, other in zip(ours.rounds, theirs.rounds, strict=True):
            assert one.distribution == pytest.approx(other.distribution, abs=1e-3)
    assert sizes == [2]


def test_only_a_program_or_another_language_is_declined(tiny_photo, coffee):
    questions = [
        "is there a cup?",
        "Exist(Find[dog])",
        "who made it?",
        "¿cuántas tazas hay?",
        "why",
    ]
    result = corefnmn.load(tiny_photo).ask(questions, coffee, caption="a cup on a table")
    assert [round_.number for round_ in result.rounds] == [1, None, 2, None, 3]
    assert re.search("looks like a program.*not seem to be in English", " ".join(result.warnings))


def test_small_talk_is_no_question_and_leaves_the_dialog_as_it_was(tiny_photo, coffee):
    lines = ["Hello!", "ok, is there a cup?", "ok", "Great, thank you so much 🙂", "is it nice?"]
    result = corefnmn.load(tiny_photo).ask(lines, coffee)
    assert [round_.number for round_ in result.rounds] == [None, 1, None, None, 2]
    assert sum("asks nothing about the picture" in warning for warning in result.warnings) == 3


def test_english_needs_no_spacy(nmn, tiny_photo, coffee, monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    ran = nmn("ask", "is it sunny?", "--caption", "a cup", "--model", tiny_photo, "--image", coffee)
    assert (ran.status, "answer: " in ran.out) == (0, True)


def test_the_repl_and_a_plugin(nmn, tiny_photo, coffee, root, monkeypatch):
    typed = "More(Find[thing], ~Find[thing])\n:pool\n:modules\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    ran = nmn(
        "repl", "--model", tiny_photo, "--image", coffee, "--plugin", root / "examples/more.py"
    )
    assert re.search(r"(?s)answer: yes.*\d regions? +Find\[thing\].*any noun phrase", ran.out)


def test_kept_phrases_are_read_again_and_a_damaged_file_is_made_anew(tiny_photo, tmp_path):
    def kept(encodes):
        detector = Detector(str(tiny_photo / "owl"))
        detector._encode = detector._encode if encodes else None
        return detector.embed_texts_cached(["a", "b"])

    first = kept(encodes=True)
    assert kept(encodes=False).equal(first)
    (file,) = (tmp_path / "cache").rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:50])
    assert kept(encodes=True).equal(first)


def test_a_context_module_must_name_its_answers(tiny_photo, coffee):
    @corefnmn.register(corefnmn.Signature("Weigh", 1, "context"))
    class Weigh(torch.nn.Module):
        def forward(self, calls, a):
            return a

    with pytest.raises(NmnError, match="no decoder for the context of Weigh"):
        corefnmn.load(tiny_photo).run("Weigh(Find[cup])", coffee)


def test_a_copy_has_its_own_networks_and_they_move_with_it(tiny_photo, coffee):
    model = corefnmn.load(tiny_photo, "cpu")
    said, copied = model.run(PROGRAM, coffee).to_json(), pickle.loads(pickle.dumps(model))
    assert copied.run(PROGRAM, coffee).to_json() == said
    copied.to("meta")
    moved = copied.encoder.detector, copied.encoder.vqa, copied.reader.encoder
    assert [network.net.device.type for network in moved] == ["meta"] * 3
    assert model.encoder.vqa.net.device.type == "cpu"


@pytest.mark.parametrize("folder", ["tiny_photo", "old_photo"])
def test_it_saves_its_settings_and_all_that_it_learned(folder, request, coffee, tmp_path):
    model = corefnmn.load(request.getfixturevalue(folder))
    model.network.head_weights = {"find": {"bias": 2.0}}
    torch.nn.init.ones_(model.reader.nets.generator.tagger.bias)
    model.save(tmp_path / "m")
    again = corefnmn.load(tmp_path / "m")
    assert again.encoder.settings == model.encoder.settings
    assert again.reader.nets.generator.tagger.bias.tolist() == [1, 1, 1]
    assert (
        again.run(PROGRAM, coffee).to_json()["rounds"]
        == model.run(PROGRAM, coffee).to_json()["rounds"]
    )
    with pytest.raises(NmnError, match=r"already holds a config\.json"):
        model.save(tmp_path / "m")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "format version 4"),
        ({"model": {"detecter": "owl"}}, "detecter: unknown key"),
        ({"model": {"detector": "no such"}}, "the detector 'no such' is neither"),
        ({"model": {"detector": "siglip"}}, "is of the kind 'siglip'"),
    ],
)
def test_faulty_settings(tiny_photo, tmp_path, change, message):
    folder = shutil.copytree(tiny_photo, tmp_path / "m")
    stored = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(stored | change))
    with pytest.raises(NmnError, match=message):
        corefnmn.load(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("owl/merges.txt", None, "the detector .* has no merges.txt"),
        ("blip/vocab.txt", None, "the VQA network .* has no vocab.txt"),
        ("bert/vocab.txt", None, "the text encoder .* has no vocab.txt"),
        ("heads.json", '{"find": 1}', r"heads\.json.*find"),
        ("weights.safetensors", "no", "not a safetensors file"),
        ("siglip/tokenizer.json", None, "the describer .* has no tokenizer.json"),
        ("siglip/tokenizer_config.json", "{}", "cannot load the describer .*pad_token"),
    ],
)
def test_faulty_files(old_photo, coffee, tmp_path, file, content, message):
    folder = shutil.copytree(old_photo.parent, tmp_path / "m")
    (folder / file).unlink(missing_ok=True)
    if content:
        (folder / file).write_text(content)
    with pytest.raises(NmnError, match=message):
        corefnmn.load(folder / "old" if "siglip" in file else folder).run(PROGRAM, coffee)


def test_without_the_extra(nmn, coffee, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    ran = nmn("run", "-e", "Find[cup]", "--model", "photo", "--image", coffee)
    assert (ran.status, "pip install 'corefnmn[photo]'" in ran.err) == (1, True)


@pytest.mark.slow
def test_without_a_network(coffee, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub_at = {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        command = "-m", "corefnmn", "run", "-e", "Find[cup]", "--model", "photo", "--image", coffee
        ran = subprocess.run([sys.executable, *command], env=hub_at, capture_output=True, text=True)
    assert (ran.returncode, "Traceback" in ran.stderr) == (1, False)
    assert re.search(r"(?s)the detector google/owlvit.*cannot be downloaded.*network", ran.stderr)


def test_a_download_is_announced_with_its_size(monkeypatch, capsys, tmp_path):
    library = hub.import_optional("huggingface_hub")
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr(library.HfApi, "repo_info", lambda *_, **__: None)
    monkeypatch.setattr(library, "snapshot_download", lambda *_, **__: tmp_path)
    monkeypatch.setattr(library, "get_hf_file_metadata", lambda _: type("", (), {"size": 613e6}))
    hub.read_config("some/owl", role="detector")
    hub.fetch("some/owl", role="detector")
    assert re.fullmatch(
        r"downloading the detector some/owl \(613 MB\) to .*\n", capsys.readouterr().err
    )


def test_a_mistake_is_told_without_torch_or_a_download(coffee):
    code = "import sys; from corefnmn.cli.app import main\ntry: main(sys.argv[1:])\n"
    code += "finally: print('torch' in sys.modules)"
    command = "run", "-e", "Find[not cup]", "--model", "photo", "--image", coffee
    ran = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    assert (ran.stdout, ":1:1: error: 'not' cannot stand" in ran.stderr) == ("False\n", True)

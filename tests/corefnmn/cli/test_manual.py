"""The manual's shell commands run, page by page, on small stand-ins for what they download."""

import io
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *(ROOT / "examples" / f / "README.md" for f in ("", "clevr"))]
PAGES += sorted(ROOT.glob("docs/*.md"))
# These install, or are benchmarks with tests of their own. .ci/run covers make.
OTHERS = ("make", "pip", ".venv/bin/pip", "python", "python3", "chromium", "cp")
VISDIAL = "dialogs", "visdial_0.9_train", "visdial_0.9_val", "train_text", "val"


def commands(page):
    text = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).replace("\\\n", "")
    return re.findall(r"""(?:'[^']*'|"[^"]*"|#.*|[^'"\n#])+""", text)


def write_stand_ins(grid1):
    Path("examples").symlink_to(ROOT / "examples")
    for name in (
        "x.jpg",
        "new.jpg",
        "photo.jpg",
        "images/1.png",
        "train2014/1.png",
        "val2014/2.png",
    ):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(grid1, name)
    shutil.copy(grid1, "val2014/3.png")
    rounds = [{"question": n, "answer": n, "answer_options": [0, 1]} for n in (0, 1)]
    dialogs = [{"image_id": n, "caption": "a dog in a park", "dialog": rounds} for n in (1, 2)]
    said = {"questions": ["is there a man", "what color is it"], "answers": ["no", "brown"]}
    for name in VISDIAL:
        Path(f"{name}.json").write_text(json.dumps({"data": said | {"dialogs": dialogs}}))
    Path("val_dense.json").write_text('[{"image_id": 1, "round_id": 1, "gt_relevance": [1, 0]}]')
    for split in ("train", "val"):
        question = {"imageId": "1", "question": "Is there a man?", "answer": "no"}
        Path(f"{split}_balanced_questions.json").write_text(json.dumps({"7": question}))
    steps = [("scene", [], []), ("filter_shape", [0], ["cube"]), ("query_color", [1], [])]
    program = [dict(zip(("function", "inputs", "value_inputs"), s, strict=True)) for s in steps]
    asked = {"question": "What color is the cube?", "program": program, "answer": "red"}
    thing = dict.fromkeys(("color", "material", "shape", "size"), "red")
    thing |= {"pixel_coords": [50, 50, 9], "3d_coords": [0, 0, 0.7]}
    scene = {"objects": [thing], "relationships": {"left": [[]]}}
    for name, record in [
        ("train_questions", asked),
        ("val_questions", asked),
        ("train_scenes", scene),
    ]:
        listed = {name.partition("_")[2]: [record | {"image_filename": "1.png"}]}
        Path(f"CLEVR_{name}.json").write_text(json.dumps(listed))
    Path("glove.6B.300d.txt").write_text("dog 1 2 3 4\nman 4 3 2 1\n")
    (shown,) = re.findall(r"(?s)```json\n(.*?)```", (ROOT / "docs" / "own-data.md").read_text())
    lines = (json.dumps(json.loads(shown) | {"split": split}) for split in ("train", "test"))
    Path("mine.jsonl").write_text("\n".join(lines))
    boxed = json.loads(shown)
    boxed["rounds"][0]["maps"] = {"Find[red]": {"boxes": [[0, 0, 28, 28], [56, 28, 84, 56]]}}
    # A random detector fits no box, so the probe also gets a map that has none.
    empty = {"program": "Exist(Find[red])", "answer": "no", "maps": {"Find[red]": {"boxes": []}}}
    empty = {"split": "valid", "rounds": [empty | {"question": "is anything red?"}]}
    lines = (json.dumps(boxed | keys) for keys in ({}, {"split": "valid"}, empty))
    Path("photos.jsonl").write_text("\n".join(lines))


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_a_pages_commands_succeed(page, request, nmn, grid1, vgg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_stand_ins(grid1)
    if re.search(r"spacy download|nmn data visdial", page.read_text()):
        pytest.importorskip("en_core_web_sm")
    digits = request.getfixturevalue("mnist_folder")
    smaller = {  # of two options, the later holds
        "data mnist-dialog": ["--mnist", digits, "--sizes", 9, 2, 2],
        "train": ["--max-steps", 1],
        "serve": ["--port", 0],
        "features": ["--backbone", vgg, "--size", 64, "--device", "cpu"],
    }
    for line in commands(page):
        command = re.sub(r"^torchrun .* -m corefnmn", "nmn", line)
        program, *arguments = shlex.split(command, comments=True)
        if program == "echo":
            subprocess.run(command, shell=True, check=True)
        elif program == "nmn":
            arguments += next((v for k, v in smaller.items() if command.startswith(f"nmn {k}")), [])
            if arguments[0] == "serve":  # it would not end; test_served.py runs it
                monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
            if "--model photo" in command:
                arguments += ["--model", request.getfixturevalue("tiny_photo")]
            if "--init photo" in command:
                arguments += ["--init", request.getfixturevalue("tiny_photo")]
            if command.startswith("nmn train") and re.search("--backbone|clevr", command):
                bert = request.getfixturevalue("tiny_photo") / "bert"
                Path("small.json").write_text(json.dumps({"model": {"text_encoder": str(bert)}}))
                arguments += ["--backbone", vgg, "--config", "small.json"]
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Find[dog]\n")))
            ran = nmn(*arguments)
            assert (ran.status, "error" in ran.err) == (0, False), (line, ran.err)
        else:
            assert program in OTHERS
            assert all((ROOT / name).exists() for name in arguments if name.endswith(".py"))

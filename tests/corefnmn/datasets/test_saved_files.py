"""Data files as other systems, exporters and downloads leave them."""

import gzip
import json
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from corefnmn import NmnError
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.clevr import prepare as clevr
from corefnmn.datasets.gqa import prepare as gqa
from corefnmn.datasets.jsonl import records
from corefnmn.families.classifier.splits import open_split

NFC, NFD = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
ROUNDS = [{"program": "Exist(Find[dog])", "answer": "no"}]
GQA = {"7": {"imageId": "a", "question": "What is it?", "answer": "cat"}}


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 20)).save(name, "PNG")


def read(*lines, **options):
    Path("data.jsonl").write_text("\n".join(json.dumps({"split": "train"} | x) for x in lines))
    return records.read(Path("data.jsonl"), "train", **options)


def convert(kind, content):
    """The image and the answer of each question."""
    source, out = Path("q.json"), Path("out")
    source.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    kind.prepare(out, {"train": [source]}, *[[]] * (kind is clevr), [Path("images")], force=True)
    found = records.read(out / "dialogs.jsonl", "train").records
    return [(r.image.removeprefix("out/../images/"), r.rounds[0].answer) for r in found]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        (r"images\train\1.png", "images/train/1.png"),
        (r".\images\1.png", "images/1.png"),
        (f"{NFC}/{NFD}.png", f"{NFD}/{NFC}.png"),
        (r"Images\IMG_1.jpg", "images/IMG_1.JPG"),
        (r"a\b.png", r"a\b.png"),
    ],
)
def test_an_images_path_is_read_as_any_system_writes_it(written, stored):
    images(stored)
    (record,) = read({"image": written, "rounds": ROUNDS}).records
    assert Path(record.image).samefile(stored)


def test_an_absent_image_keeps_its_name_for_feature_files():
    (record,) = read({"image": r"val2014\x7.jpg", "rounds": ROUNDS}, needs_images=False).records
    assert record.image == "val2014/x7.jpg"


def test_a_path_that_fits_two_files_or_has_a_lone_backslash_is_refused():
    images("ab.png", "AB.png")
    if not Path("ab.png").samefile("AB.png"):
        with pytest.raises(NmnError, match=r"there is no image Ab\.png"):
            read({"image": "Ab.png", "rounds": ROUNDS})
    with pytest.raises(NmnError, match="a backslash is written twice"):
        read({"image": "images\train.png", "rounds": ROUNDS})


@pytest.mark.parametrize("null", [None, float("nan")])
def test_a_tables_export_is_read_as_the_clean_file(null):
    images("a.png")
    maps = {"Find[dog]": {"boxes": [[4, 2, 20, 10]]}}
    clean = read(
        {"version": 3, "image": "a.png", "objects": [{"box": [4, 2, 20, 10]}]},
        {"image": "a.png", "rounds": [ROUNDS[0] | {"maps": maps, "type": "2"}]},
    )
    thing = {"box": ["4", "2", "20", "10"], "point": null, "labels": null}
    thing |= {"attributes": {"color": null}, "relations": {"left": null}}
    maps = {"Find[dog]": {"boxes": [[4.0, 2.0, 20.0, 10.0]], "points": null}, "Find[cat]": null}
    rounds = [ROUNDS[0] | {"maps": maps, "type": 2.0, "question": null}]
    exported = read(
        {"version": 3.0, "image": "a.png", "objects": [thing], "rounds": null},
        {"version": null, "image": "a.png", "objects": null, "rounds": rounds},
    )
    assert (exported.objects, exported.records) == (clean.objects, clean.records)
    assert exported.objects["a.png"][0].box == (0.1, 0.1, 0.5, 0.5)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([0.1, 0.1, 0.5, 0.5], "is in fractions, and others are in pixels"),
        ([0, 0, 0, 0], "marks nothing"),
        ([-1, -1, -1, -1], "marks nothing"),
    ],
)
def test_a_box_that_would_shrink_to_the_corner_is_refused(box, message):
    images("a.png")
    things = [{"box": [4, 2, 20, 10]}, {"box": box}]
    with pytest.raises(NmnError, match=rf"data\.jsonl:1: the box .* {message}"):
        read({"version": 3, "image": "a.png", "objects": things, "rounds": ROUNDS})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"{}"), "is compressed.*unpack it"),
        (b"PK\x03\x04", "is compressed.*unpack it"),
        ("{}".encode("utf-16"), "is UTF-16.*save it as UTF-8"),
        (b"<!DOCTYPE html>", "not valid JSON.*<!DOCTYPE html>"),
        (b"version https://git-lfs", "not valid JSON.*git-lfs"),
        (b'{"7": {"question": "Why?",}}', r'not valid JSON.*"Why\?",'),
    ],
    ids=["gzip", "zip", "UTF-16", "a web page", "a pointer of Git LFS", "a trailing comma"],
)
def test_a_file_that_is_not_json_is_named_for_what_it_is(content, message):
    images("images/a.png")
    for kind in (gqa, clevr):
        with pytest.raises(NmnError) as raised:
            convert(kind, content)
        assert re.search(f"(?s)q.json .*{message}", str(raised.value))
    with pytest.raises(NmnError) as raised:
        records.read(Path("q.json"), "train")
    assert re.search(f"(?s){message}", str(raised.value))


def test_a_file_of_another_kind_is_refused_as_such():
    images("images/a.png")
    with pytest.raises(NmnError, match="is no GQA question file"):
        convert(gqa, {"info": {"split": "train"}, "questions": []})
    with pytest.raises(NmnError, match="not JSON Lines"):
        convert(clevr, b'{"question": "Why?"}\n{"question": "How?"}\n')
    for name in ("mine.json", "mine.jsonl.gz"):
        with pytest.raises(NmnError, match=r"JSON Lines are read from a \.jsonl file"):
            open_split(shutil.copy("q.json", name), "train", ModelConfig())


@pytest.mark.parametrize(("answer", "read_as"), [("Cat.", "cat"), (2.0, "2"), (True, "yes")])
def test_gqas_answers_are_read_as_any_others(answer, read_as):
    images("images/a.png")
    assert convert(gqa, {"7": GQA["7"] | {"answer": answer}}) == [("a.png", read_as)]


@pytest.mark.parametrize(
    "stored",
    [
        ["a.PNG"],
        ["a.jpg", "a.HEIC"],
        ["CLEVR_v1.0/images/train/a.png"],
        ["a.png", "._a.png", "__MACOSX/._a.png", ".ipynb_checkpoints/a.png", "thumbnails/a.png"],
    ],
)
def test_images_are_found_as_they_were_unpacked(stored):
    images(*(f"images/{name}" for name in stored))
    asked = {"image_filename": "a.png", "question": "What is it?", "answer": "Cat."}
    assert convert(gqa, GQA) == convert(clevr, {"questions": [asked]}) == [(stored[0], "cat")]


def test_a_names_folder_tells_two_images_apart():
    images("images/train/a.png", "images/val/a.png")
    assert convert(gqa, {"7": GQA["7"] | {"imageId": r"val\a.png"}}) == [("val/a.png", "cat")]
    with pytest.raises(NmnError, match="have one name"):
        convert(gqa, GQA)
    with pytest.raises(NmnError, match="images missing"):
        convert(gqa, {"7": GQA["7"] | {"imageId": "test/a"}})

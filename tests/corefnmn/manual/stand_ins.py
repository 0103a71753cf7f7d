"""A few made-up records for each file that the manual names, in that file's format."""

import itertools
import json

import numpy as np
from PIL import Image

from tests.manual import ROOT, blocks

QUESTIONS = ["is there a dog", "what color is it", "how many cats are there"]
ANSWERS = ["no", "brown", "2", "yes"]
_COLORS = ("blue", "green", "red")  # SHAPES's arrays are BGR
_MOVES = {"above": (-1, 0), "below": (1, 0), "left_of": (0, -1), "right_of": (0, 1)}


def write_all(folder):
    for name in ("x.jpg", "new.jpg", "photo.jpg"):
        _write_image(folder / name, 1)
    numbers = {"images": (1, 2), "train2014": (1, 2), "val2014": (3, 4), "val2017": (1,)}
    for name in numbers:
        for number in numbers[name]:
            _write_image(folder / name / f"{number}.png", number)
    (folder / "glove.6B.300d.txt").write_text("dog 1 2 3 4\nman 4 3 2 1\n")
    for name, content in (_visdial() | _gqa() | _clevr() | _coco()).items():
        (folder / name).write_text(json.dumps(content))
    for name, records in (_own_data() | _vispro()).items():
        _write_lines(folder / name, records)
    _write_photo_set(folder / "photos")


def _write_image(path, number):
    path.parent.mkdir(exist_ok=True)
    Image.open(ROOT / "examples" / "images" / "grid1.png").rotate(90 * (number - 1)).save(path)


def _write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _visdial():
    """Both photos have the same dialog."""
    options = {"answer_options": [0, 1, 2, 3]}
    rounds = [{"question": n, "answer": n, "gt_index": n} | options for n in range(3)]
    dialogs = [{"image_id": n, "caption": "a man with a kite", "dialog": rounds} for n in (1, 2)]
    content = {"data": {"questions": QUESTIONS, "answers": ANSWERS, "dialogs": dialogs}}
    names = ["dialogs", "train_text", "val"]
    names += ["visdial_0.9_train", "visdial_0.9_val", "visdial_1.0_train"]
    dense = [{"image_id": 1, "round_id": 1, "gt_relevance": [1, 0, 0, 0.5]}]
    return {f"{name}.json": content for name in names} | {"val_dense.json": dense}


def _vispro():
    said = ["a girl with a kite", "is it sunny", "yes", "is it red", "no"]
    pronoun = {"current_pronoun": [10, 10], "reference_type": 0, "correct_NPs": [[3, 4]]}
    record = {"sentences": [sentence.split() for sentence in said], "pronoun_info": [pronoun]}
    return {"vispro_val.jsonl": [record] * 2}


def _gqa():
    select = {"operation": "select", "argument": "dog (-)", "dependencies": []}
    semantic = [select, {"operation": "exist", "argument": "?", "dependencies": [0]}]
    asked = {"question": "Is there a dog?", "semantic": semantic}
    content = {n: asked | {"imageId": n, "answer": a} for n, a in (("1", "no"), ("2", "yes"))}
    return {f"{split}_balanced_questions.json": content for split in ("train", "val")}


def _clevr():
    steps = [("scene", [], []), ("filter_shape", [0], ["cube"]), ("query_color", [1], [])]
    program = [dict(zip(("function", "inputs", "value_inputs"), s, strict=True)) for s in steps]
    image = {"image_filename": "1.png"}
    asked = image | {"question": "What color is the cube?", "program": program, "answer": "red"}
    thing = {"color": "red", "material": "metal", "shape": "cube", "size": "large"}
    thing |= {"pixel_coords": [50, 50, 9], "3d_coords": [0, 0, 0.7]}
    relations = {name: [[]] for name in ("left", "right", "front", "behind")}
    scene = image | {"objects": [thing], "relationships": relations}
    return {
        "CLEVR_train_questions.json": {"questions": [asked]},
        "CLEVR_val_questions.json": {"questions": [asked]},
        "CLEVR_train_scenes.json": {"scenes": [scene]},
    }


def _coco():
    content = {
        "images": [{"id": 1, "width": 112, "height": 112}],
        "annotations": [{"image_id": 1, "category_id": 7, "bbox": [17, 25, 56, 56]}],
        "categories": [{"id": 7, "name": "cup"}, {"id": 8, "name": "dog"}],
    }
    return {"instances_val2017.json": content}


def _own_data():
    """From the manual's own example."""
    (shown,) = blocks(ROOT / "docs" / "own-data.md", "json")
    boxed = json.loads(shown)
    boxed["rounds"][0]["maps"] = {"Find[red]": {"boxes": [[0, 0, 28, 28], [56, 28, 84, 56]]}}
    return {
        "mine.jsonl": [json.loads(shown) | {"split": split} for split in ("train", "test")],
        "photos.jsonl": [boxed | {"split": split} for split in ("train", "valid")],
    }


def _write_photo_set(folder):
    """As benchmarks/photo_set.py reads it. By their ids, three are in the half that is reported
    on, and own_photos.py finds each of its splits.
    """
    files = {number: f"{number}.png" for number in (1, 5, 6, 7)}
    boxes = [[0, 0.2, 0.3, 0.3, 0.5], [1, 0.8, 0.3, 0.3, 0.5]]
    seen = {"boxes": boxes, "captions": ["a brown cup"]}
    for number, file in files.items():
        _write_image(folder / file, number)
    images = [{"image_id": number, "file": file} | seen for number, file in files.items()]
    (folder / "index.json").write_text(json.dumps({"classes": ["cup", "dog"], "images": images}))
    asked = {"kind": "exist", "program": "Exist(Find[thing])"}
    lines = (asked | {"image": file, "answer": ("no", "yes")[n % 2]} for n, file in files.items())
    _write_lines(folder / "questions.jsonl", lines)


def write_shapes(folder, per_query):
    """SHAPES's three files, with drawn squares. The test's 6 queries are none of the other 30."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    queries = list(itertools.product(_COLORS, _MOVES, _COLORS))
    new = queries[::7]
    seen = [query for query in queries if query not in new]
    for name, some in {"train": seen[::2], "val": seen[1::2], "test": new}.items():
        columns = map(np.array, zip(*_shapes_examples(some, per_query, rng), strict=True))
        names = "images", "queries", "questions", "answers"
        np.savez(folder / f"{name}.npz", **dict(zip(names, columns, strict=True)))


def _shapes_examples(queries, count, rng):
    for (a, relation, b), _ in itertools.product(queries, range(count)):
        cells = rng.integers(4, size=(3, 3))  # the last is empty
        moved = np.roll(np.pad(cells == _COLORS.index(b), 1), _MOVES[relation], (0, 1))[1:-1, 1:-1]
        image = np.kron(255 * np.eye(4, 3)[cells], np.pad(np.ones((8, 8)), 1)[..., None])
        question = f"is a {a} shape {relation.replace('_', ' ')} a {b} shape"
        answer = (moved & (cells == _COLORS.index(a))).any()
        yield image.astype(np.uint8), f"(is {a} ({relation} {b}))", question, answer

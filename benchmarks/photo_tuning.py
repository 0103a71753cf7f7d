"""What `nmn train --init photo` changes, on a few photos of the half that `photo` never saw.

python -m benchmarks.photo_tuning PHOTOS_DIR --out DIR [--photos 40] [--model DIR]

It writes DIR/mine.jsonl, trains in DIR/run, and scores the test photos before and after. The data
has the folder's questions with COCO's boxes, and asks of the largest things what they are, with
answers in a wording of its own.

The heads were fitted on such data already, so only the answers in that wording can gain much.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import corefnmn
from benchmarks.photo_set import Photo, photos
from corefnmn.datasets.photo_dialogs import PhotoDialogs
from corefnmn.families.photo import nouns
from corefnmn.families.photo.answer_cache import remembered
from corefnmn.families.photo.dialogs import hold
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.nn.boxes import areas
from corefnmn.text.answers import same_answer

_WORDING = {"person": "human being", "animal": "fauna", "vehicle": "transport", "food": "edible"}
_ANYTHING_ELSE = "artifact"
_LARGEST = 2  # things of a photo


def rounds_about(photo: Photo) -> Iterator[dict[str, Any]]:
    for asked in photo.questions:
        named = (name for name in photo.things if f"Find[{name}]" in asked["program"])
        maps = {f"Find[{name}]": {"boxes": photo.things[name].tolist()} for name in named}
        yield {key: asked[key] for key in ("program", "answer")} | {
            "type": asked["kind"],
            "maps": maps,
        }
    by_size = sorted(photo.things, key=lambda name: -areas(photo.things[name]).max())
    for name in by_size[:_LARGEST]:
        kinds = (word for kind, word in _WORDING.items() if nouns.is_a(nouns.phrase(name), kind))
        program = f"Describe[what is it](Find[{name}])"
        yield {"program": program, "answer": next(kinds, _ANYTHING_ELSE), "type": "own wording"}


def write_data(folder: Path, count: int, path: Path) -> None:
    """`count` photos to train on and as many to test on, and a quarter of that to validate on."""
    splits = ["train"] * count + ["valid"] * (count // 4 or 1) + ["test"] * count
    lines = [
        {"image": str(photo.path.resolve()), "split": split, "version": 3, "rounds": [round_]}
        for photo, split in zip(photos(folder, "report"), splits, strict=False)
        for round_ in rounds_about(photo)
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def scores(model: corefnmn.Model, data: Path) -> dict[str, dict[str, float]]:
    """By type of question. The VQA network's answers are cached, so a second model is quick."""
    network, right = model.network, defaultdict[str, list[bool]](list)
    assert isinstance(network, PhotoNetwork)
    for dialogs in PhotoDialogs(data, "test").by_image():
        with remembered(network, dialogs[0].image) as image:
            held = hold(PhotoParser(network.reader), image, dialogs, own_history=False)
        for given, said, *_ in (outcome for outcomes in held for outcome in outcomes):
            answer = said.answer if said else None
            right[given.type or ""].append(same_answer(answer or "", given.answer or ""))
    return {
        kind: {"questions": len(marks), "accuracy": round(sum(marks) / len(marks), 3)}
        for kind, marks in right.items()
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--photos", type=int, default=40)
    parser.add_argument("--model", default="photo")
    parser.add_argument("--max-steps", type=int)
    options = parser.parse_args(arguments)
    options.out.mkdir(parents=True)
    write_data(options.folder, options.photos, data := options.out / "mine.jsonl")
    before = scores(corefnmn.load(options.model), data)
    tuned = corefnmn.train(
        data,
        options.out / "run",
        init=options.model,
        max_steps=options.max_steps,
        show_progress=True,
    )
    print(json.dumps({"before": before, "after": scores(tuned, data)}, indent=2))


if __name__ == "__main__":
    main()

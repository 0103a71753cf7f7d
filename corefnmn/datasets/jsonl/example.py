"""One image of a JSON Lines file with its dialogs, as they are read, for `nmn data show`."""

from pathlib import Path
from typing import Any

from corefnmn.datasets.jsonl import records
from corefnmn.datasets.split_names import split_named
from nmn_lang.errors import NmnError, printable
from nmn_lang.syntax.printers import infix


def as_json(path: Path, split: str, index: int) -> dict[str, Any]:
    """An image's file, its objects and its dialogs. Images count in order of first appearance."""
    stored = records.read(path, split := split_named(split), needs_images=False)
    images = list(dict.fromkeys(record.image for record in stored.records))
    if not 0 <= index < len(images):
        raise NmnError(f"the {split} split has {len(images):,} images, so no index {index}")
    image = images[index]
    objects = [{"box": list(t.box), "labels": t.labels} for t in stored.objects.get(image, ())]
    dialogs = [
        {"line": record.origin, "rounds": list(map(_round, record.rounds))}
        for record in stored.records
        if record.image == image
    ]
    return {"split": split, "image": index, "file": image, "objects": objects, "dialogs": dialogs}


def as_text(example: dict[str, Any]) -> str:
    """Format what `as_json` gives for the terminal."""
    lines = ["{split} image {image}: {file}".format(**example)]
    for thing in example["objects"]:
        box = " ".join(f"{side:.2f}" for side in thing["box"])
        lines.append(f"  [{box}] {', '.join(thing['labels'])}")
    for dialog in example["dialogs"]:
        lines += ["", dialog["line"]]
        for number, round_ in enumerate(dialog["rounds"], 1):
            first, *rest = filter(None, [round_["question"], round_["program"]])
            lines.append(f"{number:>4}. {first}  {round_['answer'] or ''}".rstrip())
            lines += [f"      {program}" for program in rest]
    return "\n".join(map(printable, lines))


def _round(round_: records.Round) -> dict[str, str | None]:
    program = None if round_.program is None else infix(round_.program)
    return {"question": round_.question, "answer": round_.answer or None, "program": program}

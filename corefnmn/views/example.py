"""One example of MNIST Dialog as text: the scene's truth, and each dialog with its programs."""

from itertools import groupby

from corefnmn.datasets.mnist_dialog.truth import Scene
from corefnmn.text.digits import CELLS, SIDE
from nmn_lang.errors import printable


def as_text(title: str, scene: Scene, records: list[dict[str, object]]) -> str:
    cells = ["{number} {color:<6} {background:<6} {style:<6}".format(**c) for c in scene.cells]
    lines = [f"{title} (number, color, background, style)"]
    lines += ["  " + " | ".join(cells[i : i + SIDE]).rstrip() for i in range(0, CELLS, SIDE)]
    for dialog, rounds in groupby(records, lambda record: record["dialog"]):
        lines += ["", f"dialog {dialog}"]
        for record in rounds:
            lines.append("{round:>4}. {question}  {answer}".format(**record))
            lines.append(f"      {record['program']}")
    return "\n".join(map(printable, lines))

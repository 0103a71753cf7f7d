"""Whether a round of a long `Dialog` costs more than an early one, in time and in memory.

    python benchmarks/dialog.py [--rounds 400] [--json]

The shipped `digits` model holds one dialog in programs and one in English. Two dialogs take turns,
one in its first quarter and one in its last, so that both meet the machine in the same state.
"""

import argparse
import gc
import json
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from random import Random

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

import corefnmn
from benchmarks import hardware
from benchmarks.workloads import random_scene
from corefnmn.datasets.mnist_dialog import questions
from nmn_lang import Program

IMAGE = Path(__file__).parent.parent / "examples" / "images" / "grid1.png"
Speaker = Callable[[str], object]  # a dialog's `run` or `ask`


def rounds_of_the_data_set(count: int) -> dict[str, list[str]]:
    """So many rounds of MNIST Dialog, as `run` takes them and as `ask` does."""
    rng = Random(0)
    scene = random_scene(rng)
    asked = [x for _ in range(1 + count // 10) for x in questions.dialog(scene, rng)][:count]
    return {
        "run": [Program([x.question.program]).to_infix() for x in asked],
        "ask": [x.question.text for x in asked],
    }


def milliseconds(start: Callable[[], Speaker], quarter: list[str]) -> tuple[float, float]:
    """The mean time of a round in the first quarter and in the last, on the same rounds."""
    early, late, seconds = start(), start(), [0.0, 0.0]
    for text in islice(cycle(quarter), 3 * len(quarter)):
        late(text)
    for text in quarter:
        for place, speak in enumerate((early, late)):
            began = time.process_time()
            speak(text)
            seconds[place] += time.process_time() - began
    return 1000 * seconds[0] / len(quarter), 1000 * seconds[1] / len(quarter)


def megabytes(start: Callable[[], Speaker], quarter: list[str]) -> list[float]:
    """What the dialog holds after each quarter, in Python's objects, arrays and tensors."""

    def held() -> int:
        gc.collect()
        tensors = (t.untyped_storage() for t in gc.get_objects() if type(t) is torch.Tensor)
        stored = {storage.data_ptr(): storage.nbytes() for storage in tensors}
        return sum(stored.values()) + tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    speak, before, sizes = start(), held(), []
    for _ in range(4):
        for text in quarter:
            speak(text)
        sizes.append(round((held() - before) / 1e6, 2))
    tracemalloc.stop()
    return sizes


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=hardware.positive, default=400, help="in all (400)")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    options = parser.parse_args(arguments)
    model, figures = corefnmn.load("digits", "cpu"), {}
    for verb, quarter in rounds_of_the_data_set(max(1, options.rounds // 4)).items():

        def start(verb: str = verb) -> Speaker:
            speak: Speaker = getattr(model.dialog(IMAGE), verb)
            return speak

        first, last = milliseconds(start, quarter)
        figures[verb] = {
            "first_quarter_ms": round(first, 2),
            "last_quarter_ms": round(last, 2),
            "last_vs_first": round(last / first, 2),
            "megabytes_by_quarter": megabytes(start, quarter),
        }
    lines = (f"{verb}  {row}" for verb, row in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()

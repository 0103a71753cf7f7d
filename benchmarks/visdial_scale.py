"""Peak memory and speed of preparing and training, on generated files of VisDial's size.

python benchmarks/visdial_scale.py --out runs/scale

Each command runs in a process of its own. The feature files are sparse: all 0, and next to nothing
on disk, so the speed is that without disk reads. Prepared data is kept for another run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import h5py
import numpy as np

ROUNDS, OPTIONS, POPULAR = 10, 100, 30
QUESTIONS = (
    "is there a {} {} near the {}",
    "what color is the {} {} on the {}",
    "how many {} {} are in the {}",
    "is it {} {} {}",
    "can you see any other {} {} or {}",
)
ANSWERS = ("{} {}", "yes it is {} {}", "no just a {} {} and a {}", "i think that it is a {} {} {}")


def sentences(forms: Sequence[str], count: int, rng: np.random.Generator) -> list[str]:
    """Of 11,000 made-up words, about as many as VisDial has."""
    syllables = list(map("".join, product("bdfgklmnprstv", "aeiou")))
    words = list(map("".join, product(syllables, syllables, "nrt")))[:11_000]
    drawn = rng.integers(len(words), size=(count, 3)).tolist()
    return [forms[i % len(forms)].format(*(words[w] for w in some)) for i, some in enumerate(drawn)]


def write_dialogs(path: Path, count: int) -> None:
    """With as many distinct sentences for each dialog as the v1.0 train file has."""
    rng = np.random.default_rng(count)
    questions = sentences(QUESTIONS, 3 * count, rng)
    answers = sentences(ANSWERS, max(2 * OPTIONS, 11 * count // 4), rng)
    captions = sentences(["a {} {} sitting on top of a wooden {} outside"], count, rng)
    with path.open("w") as file:
        file.write(json.dumps({"data": {"questions": questions, "answers": answers}})[:-2])
        file.write(', "dialogs": [')
        for image, caption in enumerate(captions):
            options = rng.integers(POPULAR, len(answers), (ROUNDS, OPTIONS))
            options[:, :POPULAR] = range(POPULAR)
            asked, truth = rng.integers([len(questions), OPTIONS], size=(ROUNDS, 2)).T.tolist()
            rounds = [
                {"question": q, "answer": listed[t], "answer_options": listed, "gt_index": t}
                for q, t, listed in zip(asked, truth, options.tolist(), strict=True)
            ]
            dialog = {"image_id": image, "caption": caption, "dialog": rounds}
            file.write("," * bool(image) + json.dumps(dialog))
        file.write("]}}")


def write_features(path: Path, images: int, side: int) -> float:
    """Returns its size in GB."""
    with h5py.File(path, "w") as file:
        file["image_id"] = np.arange(images)
        shape = images, side, side, 2048
        file.create_dataset("features", shape, np.float16, fill_time="never")[-1] = 0
    return round(path.stat().st_size / 1e9, 1)


def nmn(*arguments: object) -> dict[str, float]:
    started = time.monotonic()
    command = [sys.executable, "-m", "corefnmn", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"nmn {arguments[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return {"seconds": round(time.monotonic() - started), "peak_gb": round(peak, 2)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--dialogs", type=int, default=120_000)
    parser.add_argument("--preset", default="small")
    parser.add_argument("--side", type=int, default=7, help="of the grids; the paper's is 14")
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args(arguments)
    out, count = options.out / "visdial-scale", options.dialogs  # all in here may be replaced
    out.mkdir(parents=True, exist_ok=True)
    features, data, run = out / "features.h5", out / f"data-{count}", out / "run"
    if not (data / "visdial.h5").exists():
        write_dialogs(out / "train.json", count)
        write_dialogs(out / "val.json", max(2, count // 60))
        write_features(features, count, options.side)
        given = "--train", out / "train.json", "--val", out / "val.json", "--features", features
        figures = nmn("data", "visdial", *given, "--out", data)
        print(json.dumps({"command": "data visdial", "dialogs": count} | figures), flush=True)
    recipe = {"log_every": max(1, options.steps // 2), "validation_images": 64}
    (out / "config.json").write_text(json.dumps({"training": recipe}))
    settings = "--preset", options.preset, "--config", out / "config.json"
    for images in (count, 4 * count):
        size = write_features(features, images, options.side)
        shutil.rmtree(run, ignore_errors=True)
        figures = nmn("train", data, "--out", run, *settings, "--max-steps", options.steps)
        last = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
        figures |= {"dialogs_per_second": round(last["questions_per_second"] / ROUNDS, 1)}
        print(json.dumps({"command": "train", "features_gb": size} | figures), flush=True)
    features.unlink()  # a tool that copies it might fill it


if __name__ == "__main__":
    main()

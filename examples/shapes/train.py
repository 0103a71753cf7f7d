"""Trains on SHAPES's `train` and `val`, and scores on `test`, whose queries are new.

python examples/shapes/train.py data/shapes/shapes.jsonl --out runs/shapes
"""

import argparse
import logging
from pathlib import Path

import corefnmn

CONFIG = {"model": {"cell_pixels": 10}, "training": {"steps": 1000}}  # the images are 30x30

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the file that prepare.py wrote")
    parser.add_argument("--out", required=True, help="the folder to train in")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-steps", type=int)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)

    corefnmn.load_plugin(Path(__file__).with_name("plugin.py"))
    model = corefnmn.train(
        options.data,
        options.out,
        grid=(3, 3),
        config=CONFIG,
        seed=options.seed,
        max_steps=options.max_steps,
        show_progress=True,
    )
    for programs in ("predicted", "gold"):
        score = corefnmn.evaluate(options.data, model, split="test", programs=programs)
        assert isinstance(score, corefnmn.Evaluation)
        print(f"{programs} programs: {score.accuracy:.2%} of {score.questions:,} test questions")

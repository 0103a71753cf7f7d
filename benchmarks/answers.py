"""How much the answers of rounds without programs add to a few rounds that have them, on SHAPES.

    python examples/shapes/prepare.py SHAPES_DIR data/shapes
    python benchmarks/answers.py data/shapes/shapes.jsonl --out runs/answers

For each seed, both sides keep the programs of the same training images and take as many steps. One
leaves the other images out, and one learns from their answers. Both are scored on `test`, whose
queries are new, with predicted programs. Runs resume, so the command can be repeated.

A few programs are enough for the generator, since their words are swapped, but their answers are
too few for the modules. So the gain is the modules'.
"""

import argparse
from pathlib import Path
from statistics import mean

import corefnmn

PLUGIN = Path(__file__).parents[1] / "examples" / "shapes" / "plugin.py"
SIDES = {"programs alone": {"candidates": 0}, "with answers": {}}


def score(side: str, seed: int, options: argparse.Namespace) -> corefnmn.Evaluation:
    training = {"steps": options.steps, "labelled_images": options.labelled, "warm_start": 100}
    training |= SIDES[side]
    model = corefnmn.train(
        options.data,
        options.out / f"{options.labelled}-{side.replace(' ', '-')}-{seed}",
        grid=(3, 3),
        config={"model": {"cell_pixels": 10}, "training": training},
        seed=seed,
        resume=True,
        show_progress=True,
    )
    result = corefnmn.evaluate(options.data, model, split="test", programs="predicted")
    assert isinstance(result, corefnmn.Evaluation)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", help="the file that examples/shapes/prepare.py wrote")
    parser.add_argument("--out", type=Path, required=True, help="the folder to train in")
    parser.add_argument("--labelled", type=int, default=20, help="images that keep their programs")
    parser.add_argument("--steps", type=int, default=1_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()

    corefnmn.load_plugin(PLUGIN)
    accuracies: dict[str, list[float]] = {side: [] for side in SIDES}
    for seed in options.seeds:
        for side in SIDES:
            result = score(side, seed, options)
            accuracies[side].append(result.accuracy)
            print(
                f"seed {seed}, {side}: {result.accuracy:.1%} of answers and "
                f"{result.program_accuracy:.1%} of programs; {result.unread} of "
                f"{result.questions:,} questions declined",
                flush=True,
            )
    alone, with_answers = map(mean, accuracies.values())
    gain = 100 * (with_answers - alone)
    print(f"mean: {alone:.1%} alone, {with_answers:.1%} with answers: {gain:+.1f} points")


if __name__ == "__main__":
    main()

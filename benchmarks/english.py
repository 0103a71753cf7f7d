"""How well the generator reads English beyond the benchmark's five templates.

    python benchmarks/english.py [--model digits] [--half test] [--show] [--json]

Two sets are read: fresh draws from the training wordings, and typed.tsv. That file is
model-written and model-labelled, without sight of the wordings; only its dev half was looked at
while they were written. A program is right if it means the same as the label on random scenes.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from corefnmn.api.model import load
from corefnmn.datasets.dialogs import Wording
from corefnmn.datasets.mnist_dialog import wordings
from corefnmn.datasets.mnist_dialog.truth import Referent, Scene, Truth
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.parsing.generator_parser import History
from corefnmn.parsing.word_parser import WordParser
from corefnmn.text.digits import ATTRIBUTES, CELLS, PRONOUNS, WORDS
from nmn_lang import Node, parse, to_tokens


def typed(half: str) -> Iterator[Wording]:
    for line in Path(__file__).with_name("typed.tsv").read_text(encoding="utf-8").splitlines():
        part, when, question, source = line.split("\t")
        program = None if source == "-" else parse(source).statements[0]
        assert program is None or isinstance(program, Node)
        if part == half:
            yield Wording(question, program, has_pool=when == "later")


def worlds(count: int, rng: Random) -> Iterator[Truth]:
    """Random scenes, in which a pronoun means some cells and a word means its own."""
    for _ in range(count):
        cells = [[rng.randrange(len(words)) for words in ATTRIBUTES.values()] for _ in range(CELLS)]
        truth = Truth(Scene(cells))
        truth.referents = {word: Referent(1, truth.scene.found[word]) for word in WORDS}
        truth.referents |= dict.fromkeys(PRONOUNS, Referent(1, rng.getrandbits(CELLS)))
        yield truth


def same_meaning(a: Node, b: Node, truths: Sequence[Truth]) -> bool:
    if a == b:
        return True
    subjects = ((truth.cells(a.inputs[0]), truth.cells(b.inputs[0])) for truth in truths)
    return (a.module, a.text) == (b.module, b.text) and all(x == y for x, y in subjects)


def measure(reader: WordParser, cases: Sequence[Wording], show: bool) -> dict[str, dict[str, int]]:
    """For questions with a program and those without, how many came to each outcome."""
    truths = list(worlds(300, Random(0)))
    histories = [History(case.has_pool) for case in cases]
    counts = {"answerable": Counter[str](), "unanswerable": Counter[str]()}
    for case, reading in zip(cases, reader.parse([c.text for c in cases], histories), strict=True):
        read, meant = reading.program, case.program
        if read is None:
            outcome = "declined"
        elif meant is not None and same_meaning(read, meant, truths):
            outcome = "right"
        else:
            warned = bool(reading.warnings)
            outcome = "wrong, with a warning" if warned else "wrong"
        counts["unanswerable" if meant is None else "answerable"][outcome] += 1
        if show and outcome != ("declined" if meant is None else "right"):
            print(f"{outcome}: {case.text}  {'' if read is None else ' '.join(to_tokens(read))}")
    return {kind: dict(outcomes.most_common()) for kind, outcomes in counts.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--model", default="digits")
    parser.add_argument("--half", default="test", choices=("dev", "test"))
    parser.add_argument("--draws", type=int, default=10_000)
    parser.add_argument("--show", action="store_true", help="print each question that goes amiss")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    network = load(options.model).network
    assert isinstance(network, ClassifierNetwork)
    reader = network.build_parser()
    drawn = [w for w in wordings.draw(options.draws, Random("benchmark")) if not w.is_caption]
    sets = {"wordings": drawn, f"typed, {options.half} half": list(typed(options.half))}
    results = {name: measure(reader, cases, options.show) for name, cases in sets.items()}
    if options.json:
        print(json.dumps(results))
        return
    for name, kinds in results.items():
        for kind, outcomes in kinds.items():
            total = sum(outcomes.values())
            shares = "; ".join(f"{what} {n / total:.1%}" for what, n in outcomes.items())
            print(f"{name}, {total:,} {kind}: {shares}")


if __name__ == "__main__":
    main()

"""The photo model on real VisDial dialogs, beside its VQA network alone, and without some parts.

    python -m benchmarks.photo_visdial DIALOGS.json IMAGES [--model photo] [--max-images N]

Short answers are marked on the model's own history, and options are ranked on the true one.

"Alone" gets each question as it stands, with no history. "Without Refer" is the paper's ablation:
Scene stands where each Refer did. Unless the file's options are the official ones, the MRR cannot
be set beside published figures.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch

import corefnmn
from benchmarks.photo_marks import Marks, answers_alone, parse_options
from corefnmn.datasets.photo_dialogs import PhotoDialog, visdial_dialogs
from corefnmn.evaluation.marking import mark
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.families.photo.dialogs import Outcome, hold
from corefnmn.families.photo.evaluation import Scores
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.io.progress import progress
from corefnmn.parsing.labelling.words import PRONOUNS
from corefnmn.text.lexicon import split
from nmn_lang import Node, Scene, parse
from nmn_lang.syntax.printers import infix


def without_refer(node: Node) -> Node:
    """The paper's ablation: where a Refer stood, the program looks at everything."""
    if node.module == "Refer":
        return Scene()
    inputs = tuple(without_refer(part) for part in node.inputs if isinstance(part, Node))
    return Node(node.signature.spelling, inputs, node.text)


def ablated(dialog: PhotoDialog, outcomes: Sequence[Outcome]) -> PhotoDialog:
    """The dialog with the programs that it was given, but for their Refers."""
    rounds = []
    for given, said, *_ in outcomes:
        nodes = (
            [node for node in parse(said.program).statements if isinstance(node, Node)]
            if said
            else []
        )
        rounds.append(replace(given, program=infix(without_refer(nodes[0])) if nodes else None))
    return replace(dialog, rounds=tuple(rounds))


def add_marks(marks: Marks, parser: PhotoParser, image: EncodedImage, dialog: PhotoDialog) -> None:
    (whole,) = hold(parser, image, [dialog], own_history=True)
    (no_refer,) = hold(parser, image, [ablated(dialog, whole)], own_history=True, gold=True)
    alone = answers_alone(image, [round_.question or "" for round_ in dialog.rounds])
    for (given, said, *_), other, (word, chance) in zip(whole, no_refer, alone, strict=True):
        question = given.question or ""
        marks.add("answered", said is not None)
        marks.add("only a Describe of the Scene", bool(said and _is_plain(said.program)))
        answers = {"network alone": (word, chance)}
        for name, round_ in (("model", said), ("without Refer", other.said)):
            answers[name] = (round_.answer or "", round_.confidence or 0) if round_ else ("", 0)
        groups = ["all"]
        groups += ["a pronoun"] * (not PRONOUNS.keys().isdisjoint(split(question)))
        groups += ["a Refer of a pronoun"] * bool(
            said and any(_is_pronoun(s.module, s.text) for s in said.steps)
        )
        for name, (answer, confidence) in answers.items():
            if marked := mark(question, given.answer, answer):
                for group in (*groups, marked[0]):
                    marks.add(f"{group}: {name}", marked[1], confidence)


def _is_plain(program: str) -> bool:
    return program.startswith("Describe[") and program.endswith("](Scene)")


def _is_pronoun(module: str, text: str | None) -> bool:
    return module == "Refer" and text in PRONOUNS


@torch.no_grad()
def measure(network: PhotoNetwork, dialogs: Sequence[PhotoDialog]) -> dict[str, object]:
    """With shuffled photos, each photo gets the dialog after its own."""
    marks, ranked = Marks(), {name: Scores(network, True) for name in ("own", "shuffled")}
    with progress("dialogs", len(dialogs)) as advance:
        for dialog, following in zip(dialogs, [*dialogs[1:], dialogs[0]], strict=True):
            image, parser = network.see_cached(dialog.image), PhotoParser(network.reader)
            add_marks(marks, parser, image, dialog)
            both = [dialog, following]
            held = hold(parser, image, both, own_history=False)
            for scores, asked, outcomes in zip(ranked.values(), both, held, strict=True):
                list(scores.add(asked, outcomes))
            advance()
    rankings = {name: scores.result("predicted", "true") for name, scores in ranked.items()}
    return marks.to_json() | {
        f"ranks, {name} photos": ranking.metrics.to_json()
        for name, ranking in rankings.items()
        if isinstance(ranking, Ranking) and ranking.metrics
    }


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(__doc__, arguments)
    dialogs = list(islice(visdial_dialogs(options.file, [options.images]), options.max_images))
    network = corefnmn.load(options.model).network
    assert isinstance(network, PhotoNetwork)
    print(json.dumps(measure(network, dialogs), indent=1))


if __name__ == "__main__":
    main()

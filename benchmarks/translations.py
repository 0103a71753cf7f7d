"""Whether the language says what CLEVR and GQA ask.

    python benchmarks/translations.py clevr QUESTIONS.json [--scenes SCENES.json]
    python benchmarks/translations.py gqa QUESTIONS.json

Each question's program is translated, printed, read back and checked. With CLEVR's scenes, the
programs also run in an `Executor` whose features are the true scene, and their answers are compared
with the stored ones. That tests the translation and the modules' meaning, and no perception.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from corefnmn.datasets.clevr import programs as clevr
from corefnmn.datasets.gqa import programs as gqa
from corefnmn.io.formats import read_json
from nmn_lang import NmnError, Node, Program, check, parse
from nmn_lang.backend import Calls, Executor, fuzzy_sets
from nmn_lang.backend.outputs import RoundOutput

Record = dict[str, Any]
VALUES = {
    "color": ["gray", "red", "blue", "green", "brown", "purple", "cyan", "yellow"],
    "material": ["rubber", "metal"],
    "shape": ["cube", "sphere", "cylinder"],
    "size": ["small", "large"],
}
WORDS = [value for values in VALUES.values() for value in values]
RELATIONS = ["left", "right", "front", "behind"]
MAX_OBJECTS = 10
BATCH_SIZE = 64


def scene_features(scene: Record) -> Tensor:  # [objects, words + relations * MAX_OBJECTS]
    """For each object, its attributes, and then the objects that stand in each relation to it."""
    objects = scene["objects"]
    has = [[word in (thing[name] for name in VALUES) for word in WORDS] for thing in objects]
    related = torch.zeros(len(objects), len(RELATIONS), MAX_OBJECTS)
    for way, relation in enumerate(RELATIONS):
        for anchor, others in enumerate(scene["relationships"][relation]):
            related[anchor, way, others] = 1
    return torch.cat([torch.tensor(has).float(), related.flatten(1)], dim=1)


def encode_text(texts: list[str]) -> Tensor:  # [n, words + relations]
    """A 1 for the word or the relation itself, or for each value of an attribute."""
    meanings = [VALUES.get(text, [text]) for text in texts]
    return torch.tensor([[word in meant for word in WORDS + RELATIONS] for meant in meanings]) * 1.0


class TrueFind(nn.Module):
    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        return calls.dot(calls.images.features[..., : len(WORDS)], calls.text[:, : len(WORDS)])


class TrueRelocate(nn.Module):
    def forward(self, calls: Calls, anchor: Tensor) -> Tensor:  # [n, N]
        related = calls.weighted_sum(calls.images.features[..., len(WORDS) :], anchor)
        by_relation = related.reshape(-1, len(RELATIONS), MAX_OBJECTS)
        chosen = torch.einsum("nr,nro->no", calls.text[:, len(WORDS) :], by_relation)
        return chosen[:, : anchor.shape[1]].clamp(max=1)


class TrueDescribe(nn.Module):
    def forward(self, calls: Calls, thing: Tensor) -> Tensor:  # [n, words]: scores
        has = calls.weighted_sum(calls.images.features[..., : len(WORDS)], thing)
        return 30 * has * calls.text[:, : len(WORDS)]


def checked_source(translate: Callable[[Any], Node], steps: Any) -> str | None:
    """The translation as text, or None if there is none that checks."""
    try:
        source = Program([translate(steps)]).to_infix()
        problems = check(parse(source))
    except NmnError:
        return None
    return None if any(problem.severity == "error" for problem in problems) else source


def answer_of(output: RoundOutput) -> str:
    names = {"truth": ["no", "yes"], "attribute": WORDS}.get(output.steps[-1].type)
    best = int(output.value.argmax())
    return names[best] if names else str(best)


def stored_answer(question: Record) -> str:
    """CLEVR's generator writes truths and numbers as JSON's, and its released files as strings."""
    answer = question["answer"]
    return ("no", "yes")[answer] if isinstance(answer, bool) else str(answer)


def true_scene_answers(sources: Sequence[str], scenes: Sequence[Record]) -> list[str]:
    """The answer of each program on its scene."""
    modules = {"Find": TrueFind(), "Relocate": TrueRelocate(), "Describe": TrueDescribe()}
    run = Executor(fuzzy_sets() | modules, encode_text=encode_text)
    answers = []
    for start in range(0, len(sources), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        features = pad_sequence(list(map(scene_features, scenes[batch])), batch_first=True)
        outputs = run(sources[batch], features, valid=features.any(2))
        answers += [answer_of(output.rounds[0]) for output in outputs]
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dataset", choices=["clevr", "gqa"])
    parser.add_argument("questions", type=Path)
    parser.add_argument("--scenes", type=Path, help="CLEVR's, to run the programs on")
    options = parser.parse_args()
    if options.dataset == "gqa":
        questions = list(read_json(options.questions).values())
        sources = [checked_source(gqa.translate, question["semantic"]) for question in questions]
    else:
        questions = read_json(options.questions)["questions"]
        sources = [checked_source(clevr.translate, question["program"]) for question in questions]
    checked = [(question, text) for question, text in zip(questions, sources, strict=True) if text]
    print(f"programs that check: {len(checked):,} of {len(questions):,}")
    if options.scenes:
        scenes = {scene["image_filename"]: scene for scene in read_json(options.scenes)["scenes"]}
        answers = true_scene_answers(
            [source for _, source in checked],
            [scenes[question["image_filename"]] for question, _ in checked],
        )
        stored = [stored_answer(question) for question, _ in checked]
        right = sum(answer == truth for answer, truth in zip(answers, stored, strict=True))
        print(f"stored answers, from the true scene: {right:,} of {len(questions):,}")


if __name__ == "__main__":
    main()

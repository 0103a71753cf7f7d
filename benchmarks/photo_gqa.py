"""The photo model on GQA, beside its VQA network alone; and a pronoun against a name.

    python -m benchmarks.photo_gqa QUESTIONS.json IMAGES [--model photo] [--max-images N]

A question is about one thing if it has one "the X" after its verb, and no other "the". It is then
also asked as a dialog: "can you see the X?", and the question with a pronoun for the name.
"""

import json
import re
from collections.abc import Sequence

import torch

import corefnmn
from benchmarks.photo_marks import Marks, answers_alone, parse_options
from corefnmn.datasets.gqa.official import by_photo
from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoRound
from corefnmn.families.photo import nouns
from corefnmn.families.photo.dialogs import hold
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.io.progress import progress
from corefnmn.parsing.labelling.words import FEMALE, MALE
from corefnmn.text.answers import same_answer


def with_pronoun(network: PhotoNetwork, dialog: PhotoDialog) -> PhotoDialog | None:
    (round_,) = dialog.rounds
    question = (round_.question or "").lower()
    things = network.reader.things_in(question)
    if len(things) != 1 or len(re.findall(r"\b(?:the|that)\b", question)) != 1:
        return None
    head = nouns.head(things[0])
    pronoun = "he" if head in MALE else "she" if head in FEMALE else "it"
    pronoun = "they" if nouns.is_plural(things[0]) else pronoun
    name = rf"\b(is|are|does|do) the {re.escape(things[0])}\b(?!')"
    changed, count = re.subn(name, rf"\1 {pronoun}", question)
    rounds = PhotoRound(f"can you see the {things[0]}?", None), PhotoRound(changed, round_.answer)
    return PhotoDialog(dialog.image, None, None, rounds) if count else None


@torch.no_grad()
def add_marks(marks: Marks, network: PhotoNetwork, by_name: Sequence[PhotoDialog]) -> None:
    image, parser = network.see_cached(by_name[0].image), PhotoParser(network.reader)
    network.reader.tag([(dialog.rounds[0].question or "").lower() for dialog in by_name])
    pairs = [(own, other) for own in by_name if (other := with_pronoun(network, own))]
    groups = {
        "all": by_name,
        "one thing, by name": [own for own, _ in pairs],
        "one thing, by a pronoun": [other for _, other in pairs],
    }
    for group, dialogs in groups.items():
        last = [outcomes[-1] for outcomes in hold(parser, image, dialogs, own_history=True)]
        alone = answers_alone(image, [outcome.given.question or "" for outcome in last])
        for (given, said, *_), (word, chance) in zip(last, alone, strict=True):
            answer, confidence = (said.answer or "", said.confidence) if said else ("", 0)
            marks.add(f"{group}: model", same_answer(answer, given.answer or ""), confidence)
            marks.add(f"{group}: network alone", same_answer(word, given.answer or ""), chance)


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(__doc__, arguments)
    photos = by_photo(options.file, [options.images], options.max_images)
    network, marks = corefnmn.load(options.model).network, Marks()
    assert isinstance(network, PhotoNetwork)
    with progress("photos", len(photos)) as advance:
        for dialogs in photos:
            add_marks(marks, network, dialogs)
            advance()
    print(json.dumps(marks.to_json(), indent=1))


if __name__ == "__main__":
    main()

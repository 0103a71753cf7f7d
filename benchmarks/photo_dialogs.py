"""Dialogs in VisDial's format whose answers are in the pixels, made from COCO's boxes.

python benchmarks/photo_dialogs.py PHOTOS_DIR OUT_DIR [--seed 0]

PHOTOS_DIR/index.json is {"classes": [name], "images": [{"image_id", "captions", "boxes"}]}, where
a box is [class, cx, cy, w, h] in fractions. Within a split, each yes/no question is answered yes
as often as no. Every round has the same 100 options, shuffled, so they give nothing away.
"""

import argparse
import json
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from corefnmn.io import files, formats
from nmn_lang.errors import NmnError

ROUNDS, OPTIONS = 10, 100
TRAIN_DIALOGS = 8  # for each photo
VISIBLE = 0.01  # the least share of the picture that a thing fills, to be asked about
COMMON = 10  # the fewest photos with a class, for it to be asked about by name
COUNTS = ("0", "1", "2", "3", "4", "5 or more")
GROUPS = {
    "animal": "bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe",
    "vehicle": "bicycle, car, motorcycle, airplane, bus, train, truck, boat",
    "food": "banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake",
    "furniture": "bench, chair, couch, bed, dining table",
    "device": "tv, laptop, mouse, remote, keyboard, cell phone",
    "sports equipment": "frisbee, skis, snowboard, sports ball, kite, baseball bat, "
    "baseball glove, skateboard, surfboard, tennis racket",
}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split(", ")}
UNCOUNTED = ("food", "furniture", "sports equipment")
PLURALS = {"person": "people", "knife": "knives", "mouse": "mice", "sheep": "sheep"}
PAIRS = ("skis", "scissors")
SYNONYMS = {  # what else a caption may call it
    "airplane": "plane|jet|airliner",
    "bicycle": "bike",
    "motorcycle": "bike|motorbike|scooter",
    "skis": "ski|skier|skiing",
    "snowboard": "snowboarder|snowboarding",
    "skateboard": "skateboarder|skateboarding|skate",
    "surfboard": "surf|surfer|surfing",
    "tennis racket": "tennis|racquet",
    "baseball bat": "baseball",
    "baseball glove": "baseball",
    "couch": "sofa",
    "tv": "television|monitor",
    "laptop": "computer",
}


@dataclass(frozen=True)
class Box:
    name: str
    x: float  # of its centre
    area: float


@dataclass(frozen=True)
class Photo:
    image_id: int
    captions: list[str]
    boxes: list[Box]  # the largest first

    def of(self, subject: str) -> list[Box]:
        return [box for box in self.boxes if subject in (box.name, GROUP_OF.get(box.name))]


@dataclass(frozen=True)
class Turn:
    question: str
    answer: str
    given_away: bool = False  # the caption names the thing whose presence or kind is asked for
    spare: bool = False  # a yes/no follow-up, which may be dropped for balance


@dataclass
class Draft:
    photo: Photo
    caption: str
    threads: dict[str, list[Turn]] = field(default_factory=dict)  # by subject

    @property
    def room(self) -> int:
        return ROUNDS - sum(map(len, self.threads.values()))

    def can_ask(self, subject: str) -> bool:
        """There is room, and no other answer settles it."""
        group = self.threads.get(GROUP_OF.get(subject, ""), [])
        settled = any(turn.answer in ("no", subject) for turn in group)
        return self.room > 0 and subject not in self.threads and not settled

    def turns(self, rng: Random) -> list[Turn]:
        """Its threads in any order, but a class after its group, whose answer it would give."""
        subjects = rng.sample(list(self.threads), len(self.threads))
        subjects.sort(key=lambda subject: GROUP_OF.get(subject) in self.threads)
        return [turn for subject in subjects for turn in self.threads[subject]]


def plural(name: str) -> str:
    if name in UNCOUNTED + PAIRS:
        return name
    return PLURALS.get(name, name + ("es" if name.endswith(("s", "ch", "sh")) else "s"))


def mentions(caption: str, name: str) -> bool:
    noun = name.split()[-1]
    words = "|".join([noun, plural(noun), SYNONYMS.get(name, noun), GROUP_OF.get(name, noun)])
    return bool(re.search(rf"\b({words})s?\b", caption.lower()))


def opening(subject: str, rng: Random) -> str:
    many = plural(subject)
    if subject in UNCOUNTED + PAIRS:
        first = f"{'are' if subject in PAIRS else 'is'} there any {many}"
    else:
        first = f"is there {'an' if subject[0] in 'aeiou' else 'a'} {subject}"
    return rng.choice([first, f"{first} in the picture", f"do you see any {many}"])


def side(box: Box, words: str) -> list[Turn]:
    if abs(box.x - 0.5) < 0.08:
        return []
    return [Turn(f"{words} on the left or the right", "left" if box.x < 0.5 else "right")]


def follow_ups(draft: Draft, subject: str) -> list[Turn]:
    """What is asked once a subject is known to be there. `it` and `them` are its largest kind."""
    boxes = draft.photo.of(subject)
    name = boxes[0].name
    same, others = draft.photo.of(name), [box for box in boxes if box.name != name]
    is_one = len(same) == 1 and name not in PAIRS
    turns = []
    if subject in GROUPS:
        if others and others[0].area > boxes[0].area / 2:  # no kind stands out
            return []
        many = f"{subject} is that" if subject in UNCOUNTED else f"{plural(subject)} are they"
        kind = f"{subject} is it" if is_one else many
        turns.append(Turn(f"what kind of {kind}", name, mentions(draft.caption, name)))
    if name not in PAIRS and not (turns and is_one):
        turns.append(Turn("how many of them are there", COUNTS[min(len(same), 5)]))
    if is_one:
        turns += side(same[0], "is it")
    if subject in GROUPS:
        question = f"are there other kinds of {plural(subject)}"
        turns.append(Turn(question, "yes" if others else "no", spare=True))
    return turns


def about_people(photo: Photo) -> list[Turn]:
    people = photo.of("person")
    turns = [Turn("how many people are there", COUNTS[min(len(people), 5)])]
    if len(people) == 1:
        turns += side(people[0], "is that person")
    if people and not 0.05 < people[0].area < 0.2:
        who = "are they" if len(people) == 1 else "are any of them"
        answer = "yes" if people[0].area >= 0.2 else "no"
        turns.append(Turn(f"{who} close to the camera", answer, spare=True))
    return turns


def vaguest_caption(photo: Photo, rng: Random) -> str:
    names = {box.name for box in photo.boxes} - {"person"}
    shuffled = rng.sample(photo.captions, len(photo.captions))
    return min(shuffled, key=lambda caption: sum(mentions(caption, name) for name in names))


def drafts(photos: list[Photo], subjects: list[str], rng: Random) -> list[Draft]:
    """A dialog for each photo. A subject is asked about in pairs: where it is, and where not."""
    made = [Draft(p, vaguest_caption(p, rng), {"person": about_people(p)}) for p in photos]
    lacking = {subject: [d for d in made if not d.photo.of(subject)] for subject in subjects}
    present = [(d, s) for d in made for s in subjects if d.photo.of(s)]
    rng.shuffle(present)
    present.sort(key=lambda pair: pair[1] not in GROUPS)
    for draft, subject in present:
        free = [other for other in lacking[subject] if other.can_ask(subject)]
        if not (free and draft.can_ask(subject)) or draft.photo.of(subject)[0].area < VISIBLE:
            continue
        question = opening(subject, rng)
        named = any(mentions(draft.caption, box.name) for box in draft.photo.of(subject))
        thread = [Turn(question, "yes", named), *follow_ups(draft, subject)]
        draft.threads[subject] = thread[: draft.room]
        rng.choice(free).threads[subject] = [Turn(question, "no")]
    _balance(made, rng)
    return made


def _balance(made: list[Draft], rng: Random) -> None:
    """Drop follow-ups that have their question's commoner answer. Each ends its thread."""
    asked: dict[str, dict[str, list[list[Turn]]]] = defaultdict(lambda: {"yes": [], "no": []})
    for thread in (thread for draft in made for thread in draft.threads.values()):
        if thread[-1].spare:
            asked[thread[-1].question][thread[-1].answer].append(thread)
    for answers in asked.values():
        fewer, more = sorted(answers.values(), key=len)
        for thread in rng.sample(more, len(more) - len(fewer)):
            thread.pop()


def official(split: str, made: list[Draft], answers: list[str], rng: Random) -> dict[str, Any]:
    questions: dict[str, int] = {}
    dialogs = []
    for draft in made:
        rounds = []
        for turn in draft.turns(rng):
            answer, options = answers.index(turn.answer), rng.sample(range(OPTIONS), OPTIONS)
            rounds.append(
                {
                    "question": questions.setdefault(turn.question, len(questions)),
                    "answer": answer,
                    "answer_options": options,
                    "gt_index": options.index(answer),
                }
            )
        caption = draft.caption.strip().rstrip(". ").lower()
        dialogs.append({"image_id": draft.photo.image_id, "caption": caption, "dialog": rounds})
    data = {"questions": list(questions), "answers": answers, "dialogs": dialogs}
    return {"version": "1.0", "split": split, "data": data}


def all_answers() -> list[str]:
    """Those that can be true, then some that never are."""
    true = ["yes", "no", "left", "right", *COUNTS, *GROUP_OF]
    colors = "red, blue, green, yellow, black, white, brown, gray, pink, purple, silver"
    forms = ("{}", "it is {}", "mostly {}", "some are {}")
    others = [form.format(color) for form in forms for color in colors.split(", ")]
    return (true + others)[:OPTIONS]


def read_photos(path: Path) -> list[Photo]:
    index, photos = formats.read_json(path), []
    try:
        for image in index["images"]:
            boxes = [Box(index["classes"][c], x, w * h) for c, x, _, w, h in image["boxes"]]
            boxes.sort(key=lambda box: -box.area)
            photos.append(Photo(image["image_id"], image["captions"] or [""], boxes))
    except (LookupError, TypeError, ValueError):
        raise NmnError(f"{path} needs classes, and images with ids, captions and boxes") from None
    if len({photo.image_id for photo in photos}) < max(len(photos), 7):
        raise NmnError(f"{path} needs at least 7 images, each with an id of its own")
    return sorted(photos, key=lambda photo: photo.image_id)


def build(folder: Path, out: Path, seed: int, force: bool) -> None:
    photos, rng = read_photos(folder / "index.json"), Random(seed)
    seen = Counter(name for photo in photos for name in {box.name for box in photo.boxes})
    subjects = [*GROUPS, *sorted(n for n in seen if seen[n] >= COMMON and n != "person")]
    rng.shuffle(photos)
    first, second = round(0.6 * len(photos)), round(0.75 * len(photos))
    splits = {"train": photos[:first], "val": photos[first:second], "test": photos[second:]}
    for split in splits:
        files.refuse_to_overwrite(out / f"{split}.json", force)
    for split, chosen in splits.items():
        repeats = TRAIN_DIALOGS if split == "train" else 1
        made = [draft for _ in range(repeats) for draft in drafts(chosen, subjects, rng)]
        content = official(split, made, all_answers(), rng)
        files.write(out / f"{split}.json", json.dumps(content, separators=(",", ":")))
        turns = [turn for draft in made for thread in draft.threads.values() for turn in thread]
        share = sum(turn.given_away for turn in turns) / len(turns)
        print(
            f"{split}: {len(chosen):,} photos, {len(made):,} dialogs, {len(turns):,} rounds; "
            f"the caption names the thing asked for in {share:.0%}"
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, metavar="PHOTOS_DIR")
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    given = parser.parse_args(arguments)
    try:
        build(given.photos, given.out, given.seed, given.force)
    except NmnError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

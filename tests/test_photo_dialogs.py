import json
from collections import Counter
from random import Random

import pytest

from benchmarks import photo_dialogs
from corefnmn.datasets.visdial.official import DialogFile

CLASSES = ["person", "dog", "cat", "bus", "cup"]
SPLITS = ("train", "val", "test")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder, and each photo's boxes."""
    folder, rng = tmp_path_factory.mktemp("photos"), Random(0)
    boxes = {
        n: [[rng.randrange(5), rng.random(), 0.5, rng.uniform(0.1, 0.9), 0.4] for _ in range(n % 5)]
        for n in range(60)
    }
    images = [
        {"image_id": n, "boxes": b, "captions": [" ".join(CLASSES), "A scene."]}
        for n, b in boxes.items()
    ]
    (folder / "index.json").write_text(json.dumps({"classes": CLASSES, "images": images}))
    photo_dialogs.main([str(folder), str(folder)])
    return folder, boxes


def test_no_photo_is_in_two_splits_and_only_train_repeats(made):
    ids = [[d.image_id for d in DialogFile(made[0] / f"{split}.json")] for split in SPLITS]
    assert list(map(len, ids)) == [36 * photo_dialogs.TRAIN_DIALOGS, 9, 15]
    assert sorted([*set(ids[0]), *ids[1], *ids[2]]) == list(range(60))


@pytest.mark.parametrize("split", SPLITS)
def test_yes_and_no_are_balanced_for_each_question(made, split):
    file = DialogFile(made[0] / f"{split}.json")
    rounds = [turn for dialog in file for turn in dialog.rounds]
    yes, no = (
        Counter(turn.question for turn in rounds if file.answers[turn.answer] == word)
        for word in ("yes", "no")
    )
    assert yes == no != Counter()
    assert all(len(set(r.options)) == 100 and r.options[r.truth] == r.answer for r in rounds)


def test_a_pronoun_means_the_last_thing_named_and_the_boxes_give_the_answers(made):
    file, checked = DialogFile(made[0] / "train.json"), Counter()
    for dialog in file:
        boxes, meant = made[1][dialog.image_id], None
        assert len(dialog.rounds) <= 10
        if any(box[0] for box in boxes):
            assert dialog.caption == "a scene"
        for turn in dialog.rounds:
            question, answer = file.questions[turn.question], file.answers[turn.answer]
            named = [n for n, name in enumerate(CLASSES) if name in f"{question} {answer}"]
            if named or "vehicle" in question:
                meant = [box for box in boxes if box[0] == (named or [3])[0]]
            if question.startswith(("is there", "do you")) and named:
                expected = "yes" if meant else "no"
            elif question.startswith("is it on"):
                [box] = meant
                expected = "left" if box[1] < 0.5 else "right"
            elif question.startswith("how many of them"):
                expected = str(len(meant))
            else:
                continue
            assert answer == expected
            checked[expected] += 1
    assert {"yes", "no", "left", "right", "1", "2"} <= set(checked)


def test_a_seed_fixes_the_files_and_they_are_not_overwritten(made, tmp_path):
    photo_dialogs.main([str(made[0]), str(tmp_path)])
    with pytest.raises(SystemExit, match="already exists"):
        photo_dialogs.main([str(made[0]), str(tmp_path), "--seed", "1"])
    assert (tmp_path / "test.json").read_text() == (made[0] / "test.json").read_text()

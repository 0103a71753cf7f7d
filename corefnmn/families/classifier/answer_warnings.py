"""Reasons to doubt an answer about a grid of digits or regions. They never change the answer."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.results import Round, Step
from corefnmn.inference.network import Subject
from corefnmn.io.images import Picture
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import BACKGROUNDS, CELL_PIXELS, CELLS, IMAGE_PIXELS, SIDE
from corefnmn.text.vocabulary import is_most
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import spelled

_EDGE = np.zeros((CELL_PIXELS, CELL_PIXELS), bool)  # a ring just inside a cell, clear of its digit
_EDGE[1:-1, 1:-1] = True
_EDGE[3:-3, 3:-3] = False
_OFFSETS = np.argwhere(np.ones_like(_EDGE)) - (CELL_PIXELS - 1) / 2  # of each pixel from the centre
_NEAR = 45  # the largest difference in a channel between two colours that count as one


def about_image(picture: Picture) -> Iterator[str]:
    if not is_digit_grid(picture.pixels):
        yield (
            "this does not look like a 4x4 grid of digits that fills the image, so the answers "
            "mean little; photographs need --model photo"
        )
    elif _is_grey(picture.pixels):
        yield (
            "the image is grey, so colors and backgrounds cannot be read, and the rest may be "
            "wrong; other kinds of image need --model photo"
        )


def _is_grey(image: NDArray[np.uint8]) -> bool:
    return bool(np.ptp(image, axis=-1).max() < 16)


def is_digit_grid(image: NDArray[np.uint8]) -> bool:
    if image.shape[:2] != (IMAGE_PIXELS, IMAGE_PIXELS):
        return False
    cells = image.reshape(SIDE, CELL_PIXELS, SIDE, CELL_PIXELS, 3).swapaxes(1, 2)
    pixels = cells.reshape(CELLS, -1, 3).astype(np.int16)
    ground = np.median(pixels[:, _EDGE.ravel()], axis=1, keepdims=True).astype(np.int16)
    on_ground = np.abs(pixels - ground).max(-1) <= _NEAR  # [cells, pixels]
    known = np.abs(ground - np.array(list(BACKGROUNDS.values()))).max(-1).min(-1) <= _NEAR
    clear_edge = on_ground[:, _EDGE.ravel()].mean(1) > 0.7
    inked = (on_ground.mean(1) < 0.98) & (on_ground.mean(1) > 0.3)
    centre = ~on_ground @ _OFFSETS / np.maximum(1, (~on_ground).sum(1, keepdims=True))
    centred = np.abs(centre).max(1) < 4
    return bool((clear_edge & inked & centred & (known | _is_grey(image))).sum() >= CELLS * 3 // 4)


def about_rounds(
    rounds: Sequence[Round], subjects: Sequence[Subject], vocabulary: ClosedVocabulary
) -> Iterator[str]:
    first_fit = cache(partial(_first_fit, subjects, vocabulary))
    things = set(vocabulary.takes("Find"))
    for round_ in rounds:
        place = _place(round_)
        steps = {step.id: step for step in round_.steps}
        for step in round_.steps:
            written = spelled(step.module, step.text and shortened(step.text))
            if step.weights is not None:
                word = vocabulary.read(step.module, step.text)
                word = word if word in things else None
                if first_fit(word) >= len(step.weights):
                    wanted = f"named {word} and " if word else ""
                    yield (
                        f"{place}: nothing in the pool fits {written}: "
                        f"no earlier round {wanted}was about at least one cell"
                    )
                elif word is None and (empty := _passed_over(step, subjects)) is not None:
                    yield (
                        f"{place}: {written} passes over round {empty}, which was about no cell, "
                        f"and refers to round {step.referents(1)[0].round}"
                    )
            elif step.module == "Describe" and (count := _cells(steps[step.inputs[0]])) != 1:
                yield f"{place}: {written} needs one cell, but its input has {count or 'none'}"
            elif is_most(step.module) and vocabulary.read("Most", step.text) in ("large", "small"):
                yield f"{place}: {written} keeps all of its input, as the cells are of one size"


def about_regions(rounds: Sequence[Round]) -> Iterator[str]:
    """Describe names something even if its input holds nothing, or several things."""
    for round_ in rounds:
        steps = {step.id: step for step in round_.steps}
        for step in round_.steps:
            if step.module == "Describe" and (count := _cells(steps[step.inputs[0]])) != 1:
                written = spelled(step.module, step.text and shortened(step.text))
                need = f"needs one region, but its input has {count or 'none'}"
                yield f"{_place(round_)}: {written} {need}"


def about_faint_maps(rounds: Sequence[Round]) -> Iterator[str]:
    """For a model that has learned what questions presuppose, where that and not a map decides."""
    for round_ in rounds:
        steps = {step.id: step for step in round_.steps}
        for step in round_.steps:
            finds_some = step.module in ("Exist", "Count") and step.answer not in ("no", "zero")
            if finds_some and not _cells(steps[step.inputs[0]]):
                yield (
                    f"round {round_.number}: the map of {step.module} is faint, so '{step.answer}' "
                    "leans on how such questions were answered in training"
                )


def _place(round_: Round) -> str:
    return "a peek" if round_.number is None else f"round {round_.number}"


def _passed_over(refer: Step, subjects: Sequence[Subject]) -> int | None:
    """The latest round before a Refer, if that was about nothing and the Refer looked further."""
    assert refer.weights is not None
    latest = subjects[bisect_left(subjects, len(refer.weights), key=lambda s: s.place) - 1]
    is_passed = not _cells(latest.step) and refer.referents(1)[0].round < latest.round
    return latest.round if is_passed else None


def _first_fit(
    subjects: Sequence[Subject], vocabulary: ClosedVocabulary, word: str | None
) -> float:
    """The first entry that is not empty and named this word, or infinity. None is any pronoun."""
    means_it = cache(lambda text: vocabulary.read("Find", text) == word)
    named = (s for s in subjects if word in (None, s.answer) or any(map(means_it, s.finds)))
    return next((subject.place for subject in named if _cells(subject.step)), math.inf)


def _cells(step: Step) -> int:
    assert step.membership is not None
    return int((step.membership > 0.5).sum())

"""Reasons to doubt an answer about a grid of digits or regions. They never change the answer."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache, partial

from corefnmn.core.results import Round, Step
from corefnmn.families.classifier.grid_images import as_grid
from corefnmn.inference.network import Subject
from corefnmn.io.images import Picture
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.vocabulary import is_most
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import spelled


def about_image(picture: Picture, *, has_own_words: bool = False) -> Iterator[str]:
    """A model that has learned words of its own may have learned colours of its own, too."""
    grid = as_grid(picture.pixels)
    if grid is None or not grid.has_digits(on_any_background=not has_own_words):
        yield (
            "this does not look like a 4x4 grid of digits that fills the image, so the answers "
            "mean little; photographs need --model photo"
        )
    elif grid.is_grey:
        yield (
            "the image is grey, so colors and backgrounds cannot be read, and the rest may be "
            "wrong; other kinds of image need --model photo"
        )
    elif not (has_own_words or grid.has_known_colors(has_small_palette=picture.has_small_palette)):
        yield (
            "the image's colors are not the data set's, so the answers may be wrong; look for "
            "swapped channels (OpenCV's are BGR), a change of brightness, or a small palette"
        )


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

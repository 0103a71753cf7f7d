"""Fits the heads, by running the model on photos whose answers are known.

A head's evidence depends on the maps before it, and so on other heads. So the photos are gone
through several times. The VQA network's answers are kept on disk, so the later passes are quick.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoRound
from corefnmn.evaluation import marking
from corefnmn.families.photo import heads
from corefnmn.families.photo.answer_cache import remembered
from corefnmn.families.photo.dialogs import Outcome, hold
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.evaluation import option_evidence
from corefnmn.families.photo.fitting.regression import Case, fit_head
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.families.photo.wording import counts_as_words
from corefnmn.io.progress import progress
from corefnmn.text.answers import same_answer
from corefnmn.text.lexicon import split

_PENALTY = 2.0
_OF_AN_ATTRIBUTE = re.compile(
    r"(?:what|which) (?:is the )?(?P<attribute>color|material) (?:is|are|of|does|do) the "
    r"(?P<thing>[a-z]+(?: [a-z]+)??)(?: have| made of)?\?"
)
# Only fitting gives this feature. It keeps the odds of a question that was asked blind, after a
# caption, out of Find's own bias.
_ASKED_BLIND = "asked blind"


class Photo(NamedTuple):
    """All the dialogs about one photo."""

    dialogs: list[PhotoDialog]
    has_free_answers: bool = False  # people's sentences, as in VisDial


def with_attributes(dialogs: list[PhotoDialog]) -> list[PhotoDialog]:
    """Each "what color is the cup?" is also asked as `Describe[color](Find[cup])`."""
    written = []
    for dialog in dialogs:
        for round_ in dialog.rounds:
            if found := _OF_AN_ATTRIBUTE.fullmatch((round_.question or "").lower()):
                program = f"Describe[{found['attribute']}](Find[{found['thing']}])"
                written.append(replace(dialog, rounds=(PhotoRound(None, round_.answer, program),)))
    return dialogs + written


def familiar_answers(photos: Sequence[Photo]) -> Counter[str]:
    """For each short answer to an open question, on how many of these photos it was given."""
    return Counter(answer for photo in photos for answer in _open_answers(photo))


def _open_answers(photo: Photo) -> set[str]:
    rounds = (round_ for dialog in photo.dialogs for round_ in dialog.rounds if round_.question)
    answers = {round_.answer for round_ in rounds if round_.answer and not photo.has_free_answers}
    return answers - {"yes", "no"}


def train_heads(network: PhotoNetwork, photos: Sequence[Photo], passes: int) -> None:
    """The head for options reads all the others' results, so only the last pass fits it."""
    for done in range(1, passes + 1):
        cases = collect(network, photos, with_options=done == passes)
        network.head_weights = dict(network.head_weights) | fitted(cases)


def fitted(cases: dict[str, list[Case]]) -> dict[str, dict[str, float]]:
    weights = {head: fit_head(cases[head], _PENALTY) for head in sorted(cases)}
    weights.get("find", {}).pop(_ASKED_BLIND, None)
    return weights


def collect(
    network: PhotoNetwork, photos: Sequence[Photo], *, with_options: bool
) -> dict[str, list[Case]]:
    """Each head's cases. A photo's own answers are not among those that are familiar to it."""
    cases, words = defaultdict[str, list[Case]](list), network.reader.words
    with progress("running the model", len(photos)) as advance:
        for photo in photos:
            familiar = Counter(words.familiar) - Counter(_open_answers(photo))
            network.reader.words = replace(words, familiar=dict(familiar))
            with remembered(network, photo.dialogs[0].image) as image:
                held = hold(PhotoParser(network.reader), image, photo.dialogs, own_history=False)
            for dialog, outcomes in zip(photo.dialogs, held, strict=True):
                for outcome in outcomes:
                    for case in _cases(outcome, photo.has_free_answers):
                        cases[case.evidence.head].append(case)
                    if with_options and outcome.given.truth is not None:
                        evidence = option_evidence(network, dialog, outcome)
                        cases[evidence.head].append(Case(evidence, [str(outcome.given.truth)]))
            advance()
    network.reader.words = words
    return cases


def _cases(outcome: Outcome, has_free_answers: bool) -> Iterator[Case]:
    if outcome.said is None or outcome.discourse is None or not outcome.given.answer:
        return
    for evidence in _deciding(outcome.discourse, outcome.said.steps[-1].id):
        words = [word for word in evidence.candidates if word != heads.OTHER]
        right = _right_ones(outcome.given, words, has_free_answers)
        if right == [] and heads.OTHER in evidence.candidates:
            right = [heads.OTHER]
        if right and len(right) < len(evidence.candidates):
            if evidence.head == "find" and has_free_answers:
                features = evidence.candidates["yes"]
                if "bias, listed" in features:  # COCO's boxes teach those, with less noise
                    continue
                evidence = heads.for_yes("find", features | {_ASKED_BLIND: 1})
            yield Case(evidence, right)


def _deciding(discourse: Discourse, last: int) -> list[heads.Evidence]:
    """The evidence that a round's answer is the truth of: Exist(Find[x]) also teaches Find."""
    step = discourse.dag.steps[last]
    wanted = [(last, head) for index, head in discourse.evidence if index == last]
    if step.module == "Exist":
        wanted += [(step.inputs[0], "find"), (step.inputs[0], "filter")]
    elif step.module == "Count":
        wanted = [(last, "count")]
    return [discourse.evidence[key] for key in wanted if key in discourse.evidence]


def _right_ones(given: PhotoRound, words: Sequence[str], is_free: bool) -> list[str] | None:
    """The words that are right answers, or None if that cannot be told."""
    question, truth = given.question or "", given.answer or ""
    if not is_free:
        return [word for word in words if same_answer(word, truth)]
    if marking.short_answer(question, truth):
        return [word for word in words if (marking.mark(question, truth, word) or (0, 0))[1]]
    if "yes" in words and len(words) == 2:
        stated = marking.short_answer("is it", truth)
        return stated and [*stated[1]]
    said = {counts_as_words(word) for word in split(truth)}
    is_short = len(said) <= 3 and said.isdisjoint({"tell", "see", "sure", "know", "no", "not"})
    return [word for word in words if said.issuperset(word.split())] or ([] if is_short else None)

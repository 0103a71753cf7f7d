"""Ranks VisDial's answer options, which are people's sentences, by the model's short answer."""

import math
from collections.abc import Mapping, Sequence

import torch

from corefnmn.evaluation import marking
from corefnmn.families.photo import heads
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.wording import counts_as_words
from corefnmn.parsing.labelling import words as english
from corefnmn.text.lexicon import split

_ANSWERS_READ = 5  # the model's likeliest
_IDLE = english.DETERMINERS | english.AUXILIARIES | english.FILLERS | english.PRONOUNS.keys()
_IDLE |= english.set_of("in on of at and or with")


def evidence(
    reader: Reader,
    options: Sequence[str],
    *,
    question: str,
    said: Mapping[str, float],
    history: Sequence[str],
    caption: str,
) -> heads.Evidence:
    """The candidates are the options' places. `said` has the model's answers, likeliest first.

    `history` has the dialog's earlier answers: a person keeps to a way of answering.
    """
    likeliest = dict(list(said.items())[:_ANSWERS_READ]) or {"nothing": 0.0}
    vectors = reader.vectors([question, caption or question, *likeliest, *options])
    asked, captioned, answers, own = torch.split(vectors, [1, 1, len(likeliest), len(options)])
    fit, popularity = reader.nets.options(asked, own)
    columns = {
        "fits the question": fit[0],
        "popular": popularity,
        "like the answer": own @ (own.new_tensor([*likeliest.values()]) @ answers),
        "like the caption": own @ captioned[0],
        "like the question": own @ asked[0],
    }
    if history:
        columns["like an earlier answer"] = (own @ reader.vectors(history).T).amax(1)
    kind = "yes or no" if {*said} == {"yes", "no"} else "other"
    style, candidates = _Style(question, caption, history), {}
    for place, row in enumerate(torch.stack([*columns.values()], 1).tolist()):
        features = dict(zip(columns, row, strict=True))
        features |= _agreement(options[place], question, said) | style.features(options[place])
        candidates[str(place)] = heads.with_case(features, kind)
    return heads.Evidence("options", candidates)


def _words(text: str) -> list[str]:
    return [english.singular("gray" if w == "grey" else counts_as_words(w)) for w in split(text)]


def _agreement(option: str, question: str, said: Mapping[str, float]) -> heads.Features:
    """How likely the model finds what the option says."""
    words = _words(option)
    if {*said} == {"yes", "no"}:
        is_no = not english.DENIALS.isdisjoint(words) or any(w.endswith("n't") for w in words)
        stated = marking.short_answer("is it", option)
        answer = min(stated[1]) if stated else "no" if is_no else "yes"
        how = "stated" if stated else "denied" if is_no else "implied"
        return {how: 1, f"{how}, likely": heads.log(said[answer])}
    contained = [answer for answer in said if {*_words(answer)} <= {*words}]
    features = {"is the answer": sum(said[a] for a in contained if _words(a) == words)}
    if contained:
        features |= {
            "has an answer": 1,
            "has, likely": heads.log(sum(map(said.__getitem__, contained))),
        }
    if stated := marking.short_answer(question, option):
        chance = sum(said.get(answer, 0) for answer in stated[1]) / len(stated[1])
        features |= {stated[0]: 1, f"{stated[0]}, likely": heads.log(chance + 0.01)}
    return features


class _Style:
    """What the dialog's own words say of an option, whatever the picture shows."""

    def __init__(self, question: str, caption: str, history: Sequence[str]) -> None:
        self._question, self._caption = {*_words(question)} - _IDLE, {*_words(caption)} - _IDLE
        self._history = [answer.strip().casefold() for answer in history]
        self._openers = {word for answer in history for word in split(answer)[:1]}
        lengths = [math.log1p(len(split(answer))) for answer in history]
        self._length = sum(lengths) / len(lengths) if lengths else None

    def features(self, option: str) -> heads.Features:
        content, words = {*_words(option)} - _IDLE, split(option)
        features = {
            "length": math.log1p(len(words)),
            "words of the question": float(len(content & self._question)),
            "words of the caption": float(len(content & self._caption - self._question)),
        }
        if self._length is not None:
            trust = len(self._history) / (len(self._history) + 2)
            features["unusual length"] = trust * abs(features["length"] - self._length)
            features["length, if usually long"] = trust * features["length"] * self._length
            features["length, with a history"] = trust * features["length"]
            features["said before"] = math.log1p(self._history.count(option.strip().casefold()))
            features["opens as before"] = float(not self._openers.isdisjoint(words[:1]))
        return features

"""Describe: any question about the attended thing. Each call has its own candidate answers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from corefnmn.families.photo import attributes, heads, nouns, phrases
from corefnmn.families.photo.dialog_scene import Call, DialogScene, each_call, scene_of
from corefnmn.families.photo.modules.listed_questions import ListedQuestion, attended
from corefnmn.families.photo.modules.open_questions import Describing, open_question
from corefnmn.families.photo.vocabulary import WIDTH
from nmn_lang.backend.calls import Calls


class Describe(nn.Module):
    """What is he holding? The map steers the VQA network, and a head weighs its answers."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        scene, each = scene_of(calls), each_call(calls)
        questions = [_question(scene, call, row) for call, row in zip(each, a, strict=True)]
        scene.vqa.ask([ask for asked in questions for ask in asked.asks], may_wait=True)
        contexts = a.new_zeros(len(a), WIDTH)
        for call, asked, context in zip(each, questions, contexts, strict=True):
            chances = asked.chances(scene.vqa.ask(asked.asks, may_wait=True))
            chances.pop(heads.OTHER, None)
            call.discourse.hear(call.round, max(chances, key=chances.__getitem__))
            columns = _columns(call, [*chances])
            context[: len(columns)] = torch.tensor([chances.get(word, 0) for word in columns])
        return contexts


def listed_question(scene: DialogScene, text: str) -> attributes.Question | None:
    """The text's fixed candidates, if it has any. A sentence has none, but in an old folder."""
    return None if scene.has_whole and phrases.is_sentence(text) else attributes.question(text)


def _question(scene: DialogScene, call: Call, a: Tensor) -> Describing:
    listed = listed_question(scene, call.text)
    if listed is None:
        return open_question(scene, call, a)
    is_unboxed = attended(a) == len(scene.regions)
    if is_unboxed and listed.candidates == nouns.NOUNS:  # far too many to score one by one
        return open_question(scene, call._replace(text="what is this"), a)
    return ListedQuestion(scene, call, a, listed)


def _columns(call: Call, answers: Sequence[str]) -> tuple[str, ...]:
    """The words of a call's columns. All the calls of a Same share theirs, to be compared."""
    key, known = call.text if call.step is None else call.step, call.discourse.columns
    known[key] = tuple(dict.fromkeys([*known.get(key, ()), *answers]))[:WIDTH]
    return known[key]

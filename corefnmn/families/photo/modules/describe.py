"""Describe: any question about the attended thing. Each call has its own candidate answers."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import normalize

from corefnmn.families.photo import attributes, heads, nouns, phrases
from corefnmn.families.photo.dialog_scene import Call, DialogScene, each_call, scene_of
from corefnmn.families.photo.modules.listed_questions import ListedQuestion, attended
from corefnmn.families.photo.modules.open_questions import LEAST, Describing, open_question
from corefnmn.families.photo.vocabulary import WIDTH
from nmn_lang.backend.calls import Calls

_SHARPNESS = 4  # a map's highest positions say how its thing looks


class Describe(nn.Module):
    """What is he holding? The map steers the VQA network, and a head weighs its answers."""

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, C]
        scene, each, a = scene_of(calls), each_call(calls), a.detach()  # it only steers
        questions = [_question(scene, call, row) for call, row in zip(each, a, strict=True)]
        scene.vqa.ask([ask for asked in questions for ask in asked.asks], may_wait=True)
        contexts = a.new_zeros(len(a), WIDTH)
        for row, (call, asked) in enumerate(zip(each, questions, strict=True)):
            found = asked.chances(scene.vqa.ask(asked.asks, may_wait=True))
            if scene.own_answers is not None and (asked.asks or a[row].max() >= LEAST):
                found = scene.own_answers(
                    found,
                    question=phrases.question_about(call.text, call.subject),
                    looks=normalize(a[row] ** _SHARPNESS @ scene.features[0], dim=0),
                    reader=scene.reader,
                )
            found = found.over([word for word in found.words if word != heads.OTHER])
            call.discourse.hear(call.round, found.likeliest)
            columns = _columns(call, found.words)
            contexts[row, : len(columns)] = found.of(columns)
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

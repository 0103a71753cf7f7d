"""Reasons to doubt an answer about a photograph. They never change it."""

from collections.abc import Iterator, Sequence

import torch

from corefnmn.core.results import Round, Step
from corefnmn.families.photo import attributes, nouns, phrases, wording
from corefnmn.families.photo.dialog_scene import DialogScene
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.modules import refer
from corefnmn.families.photo.modules.describe import listed_question
from corefnmn.families.photo.modules.listed_questions import attended
from corefnmn.families.photo.text_networks import disagreements
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import spelled

# A question that takes a thing for granted is itself a sign of it, so this is well below a half.
_ABSENT = 0.25


def about_rounds(
    rounds: Sequence[Round], scene: DialogScene, discourse: Discourse
) -> Iterator[str]:
    """Yield a warning for each doubtful Find, Refer or Describe in these rounds."""
    if not len(scene.regions):
        yield "the detector sees no thing in this image"
        if not scene.has_whole:
            return
    for round_ in rounds:
        place = "a peek" if round_.number is None else f"round {round_.number}"
        steps = {step.id: step for step in round_.steps}
        for step in round_.steps:
            written = spelled(step.module, step.text and shortened(step.text))
            if step.module == "Refer":
                doubt = _about_refer(step, written, scene, discourse)
            elif step.module == "Describe":
                doubt = _about_describe(step, steps[step.inputs[0]], written, scene, discourse)
            elif step.module == "Find" and round_.kind != "caption":
                doubt = _about_find(step, written, scene)
            else:
                continue
            if doubt:
                yield f"{place}: {doubt}"


def _about_refer(step: Step, written: str, scene: DialogScene, discourse: Discourse) -> str | None:
    text, a = step.text or "it", torch.tensor(step.membership, device=scene.boxes.device)
    referent = discourse.referents.get(step.id)
    if not scene.has_whole or referent is None or not referent.phrase.noun:
        text = "them" if nouns.pronoun(text) == "it" else text  # "it" may be a person
        fits = bool(refer.agreeing(scene, text, a[None]))
        return None if fits else f"nothing in the pool that was found fits {written}"
    noun, now = shortened(referent.phrase.noun), discourse.dag.steps[step.id].round
    if not step.replaced and (referent.is_denied or a.max() < _ABSENT):
        return f"{written} stands for the {noun}, but the model found no {noun}"
    if not (pronoun := nouns.pronoun(text)):
        fits = nouns.is_a(referent.phrase.head, nouns.head(text))
        fits = fits or bool(refer.agreeing(scene, text, a[None]))
        return None if fits else f"nothing in the pool that was found fits {written}"
    latest = next((m for m in discourse.mentions(now) if m.round == now - 1), referent)
    could_be_meant = not any(disagreements(pronoun, latest.phrase))
    if latest.is_denied and latest.phrase.noun and could_be_meant:
        absent = shortened(latest.phrase.noun)
        return f"round {latest.round} found no {absent}, so {written} stands for the {noun}"
    return None


def _about_find(step: Step, written: str, scene: DialogScene) -> str | None:
    """The detector ignores a posture, or a word before a listed noun that is no color.

    The VQA network reads it, but then says only whether there is such a thing, and not which.
    """
    words = nouns.phrase(step.text or "").split()
    words = words[1:] if words[0] in attributes.COLOR.values and words[1:] else words
    if nouns.is_listed(" ".join(words)) or (scene.has_whole and _members(step) < 2):
        return None
    is_doing = words[0] in attributes.ATTRIBUTES["activity"].values
    if not is_doing and (words[1:2] == ["of"] or not any(map(nouns.is_listed, words[1:]))):
        return None
    return f"{written} may pass over '{words[0]}': the detector knows things best"


def _about_describe(
    step: Step, given: Step, written: str, scene: DialogScene, discourse: Discourse
) -> str | None:
    count, subject = _members(given), discourse.phrase(given.id)
    if (listed := listed_question(scene, step.text or "")) is None:
        assert given.membership is not None
        if given.membership.max() >= _ABSENT or given.module == "Refer":  # it has its own warning
            return None
        if subject.noun and not wording.takes_for_granted(step.text or "", subject.noun):
            return None
        absent = f"no {shortened(subject.words)}" if subject.is_exact else "nothing"
        return f"{written} rests on something that may be absent: its input found {absent}"
    a = torch.tensor(given.membership)
    region, is_all = attended(a), scene.has_whole and subject == phrases.EVERYTHING
    if count == 1 or (
        is_all and scene.describer is None and listed.attribute is not attributes.KIND
    ):
        return None
    has = "none"
    if region is not None:
        has = (
            f"{count or 'none over 0.5'}; it describes the {scene.names[region]} ({a[region]:.2f})"
        )
    return f"{written} needs one region, but its input has {has}"


def _members(step: Step) -> int:
    assert step.membership is not None
    return int((step.membership > 0.5).sum())

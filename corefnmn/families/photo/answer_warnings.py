"""Reasons to doubt an answer about a photograph. They never change it."""

from collections.abc import Iterator, Sequence

import torch

from corefnmn.core.results import Round, Step
from corefnmn.families.photo import attributes, nouns, referring
from corefnmn.families.photo.describing import attended
from corefnmn.families.photo.scene import Scene
from corefnmn.text.lexicon import text_module
from nmn_lang.errors import shortened
from nmn_lang.syntax.printers import spelled


def about_rounds(rounds: Sequence[Round], scene: Scene) -> Iterator[str]:
    """Yield a warning for each doubtful Find, Refer or Describe in these rounds."""
    if not len(scene.regions):
        yield "the detector sees no thing in this image"
        return
    for round_ in rounds:
        place = "a peek" if round_.number is None else f"round {round_.number}"
        steps = {step.id: step for step in round_.steps}
        for step in round_.steps:
            written = spelled(step.module, step.text and shortened(step.text))
            if step.module == "Refer" and not _fits(step, scene):
                yield f"{place}: nothing in the pool that was found fits {written}"
            elif text_module(step.module) == "Find" and (word := _passed_over(step.text or "")):
                yield f"{place}: {written} may pass over '{word}': the detector knows things best"
            elif step.module == "Describe" and (doubt := _doubt(steps[step.inputs[0]], scene)):
                yield f"{place}: {written} needs one region, but its input has {doubt}"


def _fits(refer: Step, scene: Scene) -> bool:
    """Whether a Refer's result agrees with its text. "It" may be a person, without a warning."""
    text = refer.text or "it"
    text = "them" if referring.pronoun(text) == "it" else text
    a = torch.tensor(refer.membership, device=scene.boxes.device)
    return bool(referring.agreeing(scene, text, a[None]))


def _passed_over(text: str) -> str | None:
    """The word of a Find's text that the detector is likely to ignore, if any.

    That is the first word, if it is a posture, or stands before a listed noun and is no color.
    """
    words = nouns.phrase(text).split()
    words = words[1:] if words[0] in attributes.COLOR.values and words[1:] else words
    if nouns.is_listed(" ".join(words)):
        return None
    is_doing = words[0] in attributes.ATTRIBUTES["activity"].values
    return words[0] if is_doing or any(map(nouns.is_listed, words[1:])) else None


def _doubt(given: Step, scene: Scene) -> str | None:
    """What is wrong with a Describe's input, or None if it holds exactly one region."""
    a = torch.tensor(given.membership)
    count, region = int((a > 0.5).sum()), attended(a)
    if region is None:
        return "none"
    taken = f"the {scene.names[region]} ({a[region]:.2f})"
    return None if count == 1 else f"{count or 'none over 0.5'}; it describes {taken}"

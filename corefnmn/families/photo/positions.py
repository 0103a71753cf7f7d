"""Questions about where a thing is in the picture, which boxes answer better than the VQA network.

This needs no torch.
"""

import re
from typing import NamedTuple

from corefnmn.families.photo import nouns
from corefnmn.text.lexicon import split

# Each side's axis (x or y), and its direction along it.
SIDES = {"left": (0, -1), "right": (0, 1), "top": (1, -1), "bottom": (1, 1)}
_SIDE = "(left|right|top|bottom)"
_PICTURE = (
    r"(?: (?:hand )?(?:side|part|half))?(?: of (?:the|this) (?:photo|photograph|picture|image))?"
)
_PLACE = rf"(?:(?:(?:on|in|at|to) )?the )?{_SIDE}{_PICTURE}"
_PLACE_AT_END = re.compile(rf".* (?:on|in|at|to) the {_SIDE}{_PICTURE}")
_CHOICE = re.compile(rf"\b{_PLACE}(?: of)? or (?:(?:is|are) \w+ )?{_PLACE}(?: of (?P<anchor>.+))?")
_WHICH_SIDE = re.compile(
    r"(?:(?:on|in|at) )?(?:which|what) (?:side|part)"
    r"(?: of (?:the|this) (?:photo\w*|picture|image))? (?:is|are|do|does|can) .*"
    r"|(?:which|what) side|side"
)
_OF_DIRECTION = re.compile(
    r"\b(?:fac(?:e|es|ing)|look(?:s|ing)?|turn\w*|point\w*|head(?:ed|ing)|going|moving|handed)"
    r" (?:to |towards? )?(?:the )?(?:left|right)\b|right handed"
)


class Asked(NamedTuple):
    """A question about a side."""

    sides: tuple[str, ...]  # the two to choose from, or the one that a yes or no is about
    anchor: str | None = None  # what it is to the side of, if not the middle of the picture


def side_of(text: str) -> str | None:
    """The side that a Filter's text names: "on the left of the photo" is left."""
    found = re.fullmatch(_PLACE, " ".join(split(text)))
    return found[1] if found else None


def question(text: str) -> Asked | None:
    """What a Describe's text asks about sides, if anything."""
    said = " ".join(split(text))
    if _OF_DIRECTION.search(said):  # which way it faces is not where it is
        return None
    if (choice := _CHOICE.search(said)) and SIDES[choice[1]][0] == SIDES[choice[2]][0]:
        anchor = (
            choice["anchor"] and re.split(r" (?:that|who|which|in|on|made)\b", choice["anchor"])[0]
        )
        return None if nouns.pronoun(anchor or "") else Asked((choice[1], choice[2]), anchor)
    if _WHICH_SIDE.fullmatch(said):
        return Asked(("left", "right"))
    place = _PLACE_AT_END.fullmatch(said) if said.startswith(("is ", "are ")) else None
    side = place[1] if place else side_of(said)
    return Asked((side,)) if side else None

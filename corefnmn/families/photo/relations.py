"""The relations that Relocate knows, and their wordings. This needs no torch."""

from corefnmn.text.vocabulary import plain_words

_WORDINGS = {
    "left": "",
    "right": "",
    "above": "over, higher than",
    "below": "lower than",
    "on": "upon, onto, atop, top",
    "in": "inside, into, within",
    "under": "underneath, beneath",
    "near": "next, beside, by, close, nearby, around, alongside, adjacent, at",
    "with": "touching, wearing, holding, carrying, riding, has, have, having",
}
RELATIONS = tuple(_WORDINGS)
_SENSES = {
    wording: relation
    for relation, wordings in _WORDINGS.items()
    for wording in filter(None, (relation, *wordings.split(", ")))
}
_IDLE = {"to", "the", "of", "its", "it", "side", "hand", "just", "directly", "immediately"}


def relation(text: str) -> str | None:
    """The relation that a text names, or None.

    `to the left of`, `on top of` and `right next to` are left, on and near.
    """
    words = [word for word in plain_words(text) if word not in _IDLE]
    if len(words) == 2 and (words[1] in ("left", "right", "top") or words[0] in ("right", "close")):
        words = words[1:] if words[0] in ("on", "at", "right", "close") else words
    return _SENSES.get(" ".join(words))

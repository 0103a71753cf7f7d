"""The world of the `digits` model: a 4x4 grid of coloured digits, and the words for it."""

from corefnmn.text.closed_vocabulary import ClosedVocabulary

SIDE = 4  # cells in a row
CELLS = SIDE * SIDE
CELL_PIXELS = 28
IMAGE_PIXELS = SIDE * CELL_PIXELS

COLORS = {
    "red": (186, 29, 18),
    "blue": (49, 89, 191),
    "green": (62, 140, 33),
    "violet": (130, 58, 156),
    "brown": (119, 57, 19),
}
BACKGROUNDS = {
    "cyan": (71, 255, 253),
    "yellow": (252, 251, 100),
    "white": (255, 255, 255),
    "silver": (204, 204, 204),
    "salmon": (255, 173, 148),
}
ATTRIBUTES = {
    "number": tuple("0123456789"),
    "color": tuple(COLORS),
    "background": tuple(BACKGROUNDS),
    "style": ("flat", "stroke"),
}
ATTRIBUTE_OF = {word: name for name, words in ATTRIBUTES.items() for word in words}
WORDS = tuple(ATTRIBUTE_OF)
DIRECTIONS = ("left", "right", "above", "below")
PRONOUNS = ("it", "them")
COUNTS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"),
)
ANSWERS = ("yes", "no", *COUNTS, *WORDS)


def count_words(cells: int) -> tuple[str, ...]:
    """The answers that mean 0 to `cells`. Past sixteen they are numerals."""
    return (*COUNTS, *map(str, range(len(COUNTS), cells + 1)))[: cells + 1]


def vocabulary() -> ClosedVocabulary:
    """The vocabulary that a model of this world is trained with, and keeps in its folder."""
    things = {word: word for word in WORDS}
    for word, attribute in ATTRIBUTE_OF.items():
        things |= {f"{word} {attribute}": word, f"{attribute} {word}": word}
    things |= {f"{word} background color": word for word in BACKGROUNDS}
    return ClosedVocabulary(
        words=(*ANSWERS, *ATTRIBUTES, *DIRECTIONS, *PRONOUNS),
        answers=ANSWERS,
        counts=COUNTS,
        phrases={
            "Find": things,
            # "the digit" is all fillers, which leaves the empty phrase
            "Refer": {word: word for word in PRONOUNS} | {"": "it"} | things,
            "Relocate": {word: word for word in DIRECTIONS},
            "Describe": {word: word for word in ATTRIBUTES} | {"background color": "background"},
        },
        fillers=("a", "an", "the", "digit", "digits", "in", "on", "with", "of", "at", "to", "what"),
        spellings={"colour": "color"} | {f"{digit}s": digit for digit in ATTRIBUTES["number"]},
        suggestions={
            **dict(zip(COUNTS[:10], ATTRIBUTES["number"], strict=True)),
            **{"purple": "violet", "grey": "silver", "gray": "silver", "pink": "salmon"},
            **{"up": "above", "top": "above", "over": "above"},
            **{"down": "below", "bottom": "below", "under": "below"},
            **{"this": "it", "that": "it", "they": "them", "these": "them", "those": "them"},
        },
    )

"""Random programs of the whole language about a known scene, for benchmarks/handwritten.py."""

from collections.abc import Callable
from random import Random

from corefnmn.datasets.mnist_dialog.truth import Truth
from corefnmn.text.digits import ATTRIBUTES, DIRECTIONS, WORDS
from nmn_lang import Count, Describe, Equal, Exist, Node, Number, Program, Scene
from nmn_lang.signatures import EXTREMES

_TEXTS = {"Relocate": DIRECTIONS, "Exclude": WORDS, "Filter": WORDS, "Most": EXTREMES}
_TEXTS |= {"Same": tuple(ATTRIBUTES)}
_UNTYPED = {"Find", "Refer", "Relocate", "Exclude", "Not", "And", "Or"}
_TRIES = 30  # for an attention of exactly one cell


class TypedPrograms:
    """Draws rounds that have one true answer, and that the image decides.

    A Describe is of one cell. A number is compared with a count that is within 1 of it, where a
    miscount changes the answer.
    """

    def __init__(self, truth: Truth, leaf: Callable[[], Node], rng: Random) -> None:
        self._truth, self._leaf, self._rng = truth, leaf, rng

    def round(self, size: int) -> Node:
        """A round of `size` modules, at least 3, that the paper's ten alone could not write."""
        kinds: list[Callable[[int], Node | None]] = [self._holds, self._count, self._describe]
        while True:
            draw = self._rng.choices(kinds, [6, 3, 1])[0]
            if (node := draw(size)) is not None:
                *inner, _ = Program([node]).nodes()
                if any(part.module not in _UNTYPED for part in inner):
                    return node

    def _attention(self, size: int) -> Node:
        rng = self._rng
        if size == 1:
            return Scene() if rng.random() < 0.1 else self._leaf()
        if size > 2 and rng.random() < 0.45:
            left = rng.randint(1, size - 2)
            inputs = self._attention(left), self._attention(size - 1 - left)
            return Node(rng.choice(("And", "Or", "Or")), inputs)
        module = rng.choice(["Not", *_TEXTS])
        text = None if module == "Not" else rng.choice(_TEXTS[module])
        return Node(module, (self._attention(size - 1),), text)

    def _count(self, size: int) -> Node:
        return Count(self._attention(size - 1))

    def _describe(self, size: int, attribute: str | None = None) -> Node | None:
        subjects = (self._attention(size - 1) for _ in range(_TRIES))
        subject = next((a for a in subjects if self._truth.cells(a).bit_count() == 1), None)
        if subject is None:
            return None
        return Describe(attribute or self._rng.choice(list(ATTRIBUTES)), subject)

    def _holds(self, size: int) -> Node:
        """A truth of `size` modules, at least 2."""
        rng = self._rng
        least = {"Exist": 2, "Not": 3, "number": 4, "counts": 5, "attributes": 5, "logic": 5}
        kinds = [kind for kind, modules in least.items() if modules <= size]
        kind = rng.choices(kinds, [1 if kind in ("Exist", "Not") else 3 for kind in kinds])[0]
        if kind == "Exist":
            return Exist(self._attention(size - 1))
        if kind == "Not":
            return ~self._holds(size - 1)
        operator = rng.choice(("==", ">", "<"))
        if kind == "number":
            subject = self._attention(size - 3)
            near = max(0, self._truth.cells(subject).bit_count() + rng.randint(-1, 1))
            return Node(operator, (Count(subject), Number(near)))
        left = rng.randint(2, size - 3)
        right = size - 1 - left
        if kind == "counts":
            return Node(operator, (self._count(left), self._count(right)))
        if kind == "logic":
            return Node(rng.choice(("&", "|", "==")), (self._holds(left), self._holds(right)))
        attribute = rng.choice(list(ATTRIBUTES))
        x, y = self._describe(left, attribute), self._describe(right, attribute)
        return self._holds(size) if x is None or y is None else Equal(x, y)

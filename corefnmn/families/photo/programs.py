"""From the generator's tokens and spans to a program that the photo model can run."""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import or_

from corefnmn.families.photo import nouns
from corefnmn.text.vocabulary import nearest_extreme
from nmn_lang import Find, Node, Refer, Scene
from nmn_lang.signatures import Signature
from nmn_lang.syntax.tree import pop_inputs

# What a module reads if it attends to no word. A Refer's is "them" where several are needed.
DEFAULT_TEXTS = {"Refer": ("it", "them"), "Relocate": ("with",)}
_WANT_SEVERAL = ("Count", "Most", "Filter", "And")
_PEOPLE = {"he": "man", "she": "woman"}


def extreme_of(text: str) -> str | None:
    """The text of the Most that these words ask for: "the biggest" is "large"."""
    return next(filter(None, map(nearest_extreme, text.split())), None)


def build(calls: Sequence[tuple[Signature, str]], known: Collection[str] | None) -> Node:
    """The round that these modules make in RPN, each with the words that it attends to.

    `known` has the nouns that the dialog has looked for, and is None while the pool is empty.
    """
    stack: list[Node] = []
    for place, (signature, words) in enumerate(calls):
        inputs = tuple(pop_inputs(stack, signature.arity))
        later = [following.name for following, _ in calls[place + 1 :]]
        stack.append(_node(signature, words, inputs, later, known))
    return stack[0]


def caption(things: Sequence[str]) -> Node:
    """A caption's attention: all the things that it names."""
    return reduce(or_, map(Find, dict.fromkeys(things))) if things else Scene()


def _node(
    signature: Signature,
    words: str,
    inputs: tuple[Node, ...],
    later: Sequence[str],
    known: Collection[str] | None,
) -> Node:
    match signature.name, inputs:
        case "Find", ():
            words = words.removesuffix("'s").strip()
            is_known = known is not None and nouns.head(words) in known and later == ["Describe"]
            return Refer(words) if is_known else Find("person" if words == "who" else words)
        case "Refer", ():
            if known is not None:
                return Refer(words or DEFAULT_TEXTS["Refer"][later[0] in _WANT_SEVERAL])
            person = _PEOPLE.get(nouns.pronoun(words) or "")
            return Find(person) if person else Scene()
        case "Exclude", (earlier,) if earlier.module != "Refer" or not _covers(words, known or ()):
            return Find(words)  # there is nothing for them to be other than
        case "Most", _:
            words = extreme_of(words) or words
        case "Relocate", _:
            words = words or DEFAULT_TEXTS["Relocate"][0]
    return Node(signature.spelling, inputs, words if signature.reads_text else None)


def _covers(words: str, known: Collection[str]) -> bool:
    """Whether the words name something that is known, as "animals" does a dog."""
    return any(noun in known for noun in nouns.covered(nouns.head(words)))

"""Questions in many wordings, drawn from the grammar, and some that no program means.

They teach the generator only. They have no image, and no split's score counts them.
"""

from random import Random

from corefnmn.core.sketch import FOLLOW_UPS, SCENE, TOKENS, Sketch, all_of, any_of, call
from corefnmn.datasets.dialogs import Wording
from corefnmn.datasets.mnist_dialog import casual, grammar
from corefnmn.datasets.mnist_dialog.english import LEXICON
from corefnmn.text.digits import ATTRIBUTE_OF, ATTRIBUTES, PRONOUNS
from corefnmn.text.lexicon import UNKNOWN

_MAX_TOKENS, _MAX_WORDS = 16, 24
# The shares of the draws that are ...
_CAPTIONS, _LATER_ROUNDS, _UNREADABLE = 0.03, 0.6, 0.1
_KEPT_TOO_EARLY = 0.2  # of the first questions that refer back, which are taught to be declined

_CONTENT = {*LEXICON.senses["Find"], *LEXICON.senses["Relocate"], *ATTRIBUTES, "digit", "digits"}
_ASKING = ("Exist", "Count", "Describe", "All", "Is")
_NOT_IT = call("Not", call("Refer", text="it"))


def draw(count: int, rng: Random) -> list[Wording]:
    return [draw_one(rng) for _ in range(count)]


def draw_one(rng: Random) -> Wording:
    while (wording := _attempt(rng)) is None:
        pass
    return wording


def _attempt(rng: Random) -> Wording | None:
    """One draw from the grammar; None if it is too long, or if nobody would ask it."""
    is_caption = rng.random() < _CAPTIONS
    has_pool = not is_caption and rng.random() < _LATER_ROUNDS
    marked, tokens = grammar.expand("caption" if is_caption else "question", rng)
    words = casual.in_some_order(marked, rng)
    sketch = _sketch(tokens, words, has_pool)
    if sketch is None or sketch.size > _MAX_TOKENS or not 0 < len(words) <= _MAX_WORDS:
        return None
    if rng.random() < _UNREADABLE:
        words, sketch = _spoiled(words, is_caption, rng), None
    elif not has_pool and _refers_back(sketch):
        if is_caption or rng.random() > _KEPT_TOO_EARLY:
            return None
        sketch = None
    return Wording(" ".join(casual.as_typed(words, rng)), sketch, is_caption, has_pool)


def _refers_back(sketch: Sketch) -> bool:
    return any(TOKENS[part.module].reads_pool for part in sketch.postorder())


def _sketch(tokens: grammar.Tokens, words: list[str], has_pool: bool) -> Sketch | None:
    """The tokens' tree, in the one form that the generator is taught. None if it makes no sense."""
    keeps_implied = has_pool and _may_be_implied(tokens, words)
    stack: list[Sketch] = []
    for place, (module, text) in enumerate(tokens):
        if module == "These":
            module, text = _these(words) if has_pool else ("Scene", None)
        elif module == "Implied" and not (keeps_implied and place == 0):
            module = "Scene"
        elif module == "Refer" and text not in PRONOUNS and not has_pool:
            module = "Find"  # "the 4" is looked for in the image
        first = len(stack) - TOKENS[module].arity
        sketch = _standard_form(call(module, *stack[first:], text=text))
        if sketch is None:
            return None
        stack[first:] = [sketch]
    (root,) = stack
    return root


def _these(words: list[str]) -> tuple[str, str | None]:
    """A Refer needs a pronoun to attend to, and "the leftmost one" has none."""
    has_pronoun = any(LEXICON.sense("Refer", word) == "them" for word in words)
    return ("Refer", "them") if has_pronoun else ("Subject", None)


def _may_be_implied(tokens: grammar.Tokens, words: list[str]) -> bool:
    """Whether "red ones" may be of those just spoken of: nothing else says where to look."""
    modules = [module for module, _ in tokens]
    has_one_subject = sum(module in _ASKING for module in modules) == 1
    refers = not {"These", "Refer", *FOLLOW_UPS - {"Implied"}}.isdisjoint(modules)
    return has_one_subject and not refers and {"image", "total"}.isdisjoint(words)


def _standard_form(sketch: Sketch) -> Sketch | None:
    """Of the ways to write a call, the one that is taught. None if it makes no sense."""
    match sketch.module, sketch.inputs:
        case "And", _:
            return _conjunction(sketch.operands("And"))
        case "Or", _:
            parts = sketch.operands("Or")
            is_redundant = len(set(parts)) < len(parts) or SCENE in parts
            return None if is_redundant else any_of(parts)
        case "Another", (sought,) if _leaves_out_its_input(sought.operands("And")):
            return call("Exist", sought)
        case _, (a, b) if a == b:
            return None
    return sketch


def _conjunction(parts: list[Sketch]) -> Sketch | None:
    """A chain of And that leans left, with "of them" first."""
    needless = (SCENE, _NOT_IT) if _leaves_out_its_input(parts) else (SCENE,)
    parts = [part for part in parts if part not in needless]
    if len({*map(_exclusive_kind, parts)}) < len(parts):
        return None
    parts.sort(key=lambda part: part.text != "them")
    match sorted(parts, key=lambda part: part.module):
        case [Sketch("Find", word), Sketch("Not", _, (Sketch("Refer") as referred,))]:
            if referred.text in PRONOUNS:
                return call("Exclude", referred, text=word)
    return all_of(parts)


def _leaves_out_its_input(parts: list[Sketch]) -> bool:
    """In "another digit of the same color as the 4", "another" adds nothing."""
    return any(part.module == "Like" for part in parts)


def _exclusive_kind(part: Sketch) -> object:
    """What two operands of an And cannot share: nothing is both red and blue."""
    first = part.operands("Or")[0]
    if first.module in ("Find", "Refer"):
        return ATTRIBUTE_OF.get(first.text or "", "pronoun")
    return first.module if first.module in ("Row", "Column") else part


def _spoiled(words: list[str], is_caption: bool, rng: Random) -> list[str]:
    """Words that no program means, most of them close to some that one does."""
    way = rng.random()
    # An unknown first word is left alone, since it may be a greeting.
    places = [i for i, word in enumerate(words) if i and LEXICON.spell(word) in _CONTENT]
    if way < 0.25 and places:  # an unknown thing, or an unknown property of a known one
        place = rng.choice(places)
        rest = place + 1 if rng.random() < 0.7 else place
        return [*words[:place], UNKNOWN, *words[rest:]]
    if way < 0.3 and len(words) > 5:
        return rng.sample(words, len(words))
    marked, _ = grammar.expand("whole_question" if is_caption else "unreadable", rng)
    unreadable = casual.in_some_order(marked, rng)
    if way < 0.33:
        return rng.choices([*words, *unreadable, UNKNOWN, UNKNOWN], k=rng.randint(3, 9))
    return unreadable

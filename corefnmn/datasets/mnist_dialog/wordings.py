"""Questions in many wordings, drawn from the grammar as people type them, and some that mean nothing.

They teach the generator only. They have no image, and no split's score counts them.
"""

from random import Random

from corefnmn.core.sketch import SCENE, TOKENS, Sketch, all_of, any_of, call
from corefnmn.datasets.dialogs import Wording
from corefnmn.datasets.mnist_dialog import grammar
from corefnmn.datasets.mnist_dialog.english import LEXICON
from corefnmn.text.digits import ATTRIBUTE_OF, ATTRIBUTES, PRONOUNS
from corefnmn.text.lexicon import UNKNOWN

_MAX_TOKENS, _MAX_WORDS = 16, 24
_CONTENT = {*LEXICON.senses["Find"], *LEXICON.senses["Relocate"], *ATTRIBUTES, "digit", "digits"}
_SMALL = ("the", "the", "a", "is", "are", "there", "do", "of", "that", "in", "on", "to", "have")
_DROPPED = frozenset(("the", "a", "an", "is", "are", "there", "do", "of", "that", "than"))
_VAGUE = frozenset(
    ("see", "appear", "sit", "contain", "image")
)  # an unknown word may stand for one
_DISAGREEING = {"is": "are", "are": "is", "digits": "digit", "isnt": "arent", "arent": "isnt"}


def draw_one(rng: Random) -> Wording:
    return draw(1, rng)[0]


def draw(count: int, rng: Random) -> list[Wording]:
    wordings: list[Wording] = []
    while len(wordings) < count:
        is_caption = rng.random() < 0.04
        has_pool = not is_caption and rng.random() < 0.7
        words, tokens = grammar.expand("caption" if is_caption else "question", rng)
        if len(words) > _MAX_WORDS:
            continue
        sketch: Sketch | None = None
        if rng.random() < 0.11:
            words = _spoiled(_in_order(words, rng), is_caption, rng)
        elif not has_pool and _refers_back(tokens):
            if is_caption or rng.random() < 0.75:
                continue
        else:
            sketch = _sketch(tokens, words, has_pool)
            if sketch is None or sketch.size > _MAX_TOKENS:
                continue
        if words := _casual(_in_order(words, rng), rng):
            wordings.append(Wording(" ".join(words), sketch, is_caption, has_pool))
    return wordings


def _refers_back(tokens: grammar.Tokens) -> bool:
    return any(
        text in PRONOUNS
        or (module not in ("Refer", "These", "Implied") and TOKENS[module].reads_pool)
        for module, text in tokens
    )


def _sketch(tokens: grammar.Tokens, words: list[str], has_pool: bool) -> Sketch | None:
    """The tokens' tree, in the one form that the generator is taught. None if nobody would ask it."""
    # "Red ones" are some of those just spoken of, unless the question says where else to look.
    reads = sum(module in ("Exist", "Count", "All") for module, _ in tokens)
    is_implied = has_pool and reads == 1 and {"image", "total"}.isdisjoint(words)
    is_implied &= not any(
        m == "These" or (m != "Implied" and TOKENS[m].reads_pool) for m, _ in tokens
    )
    stack: list[Sketch] = []
    for place, (module, text) in enumerate(tokens):
        if module == "These":
            module, text = ("Refer", "them") if has_pool else ("Scene", None)
        elif module == "Implied" and not (is_implied and place == 0):
            module = "Scene"
        elif module == "Refer" and not has_pool:  # "the 4" is then looked for in the image
            module = "Find"
        first = len(stack) - TOKENS[module].arity
        sketch: Sketch | None = Sketch(module, text, tuple(stack[first:]))
        if len(stack) - first == 2:
            sketch = _joined(module, text, *stack[first:])
        if sketch is None:
            return None
        stack[first:] = [sketch]
    (root,) = stack
    return root


def _joined(module: str, text: str | None, a: Sketch, b: Sketch) -> Sketch | None:
    """Chains of And and of Or lean left, and a pronoun that narrows a question comes first."""
    if module not in ("And", "Or"):
        return None if a == b else call(module, a, b, text=text)
    parts = [*a.operands(module), *b.operands(module)]
    if module == "Or":
        return any_of(parts) if len(set(parts)) == len(parts) and SCENE not in parts else None
    parts = [part for part in parts if part != SCENE]
    kinds = [_kind(part) for part in parts]
    if len(set(kinds)) < len(kinds):
        return None
    parts.sort(key=lambda part: part.text != "them")
    match sorted(parts, key=lambda part: part.module):
        case [Sketch("Find", word), Sketch("Not", _, (Sketch("Refer") as referred,))]:
            if referred.text in PRONOUNS:
                return call("Exclude", referred, text=word)
    return all_of(parts)


def _kind(part: Sketch) -> object:
    """What two operands of an And cannot share: nothing is both red and blue."""
    first = part.operands("Or")[0]
    if first.module in ("Find", "Refer"):
        return ATTRIBUTE_OF.get(first.text or "", "pronoun")
    return first.module if first.module in ("Row", "Column") else part


def _in_order(words: list[str], rng: Random) -> list[str]:
    """The words without their marks: as a question, or at times as a statement to be checked."""
    if "^" in words and "@" in words and rng.random() < 0.16:
        verb, gap = words.index("^") + 1, words.index("@")
        moved = [] if words[verb] == "do" else [words[verb]]
        asking = grammar.expand("asking_if", rng)[0] if verb == 1 else []
        words = [*asking, *words[:verb], *words[verb + 1 : gap], *moved, *words[gap:]]
    return [word for word in words if word not in ("^", "@")]


def _casual(words: list[str], rng: Random) -> list[str]:
    """As people type: small words left out or added, plurals forgotten, and small talk around."""
    if not words:
        return words
    noise = rng.random()
    if noise < 0.15:  # but "a one" is not "one", nor is "above a 5" "above 5"
        triples = zip(words, words[1:], [*words[2:], ""], strict=False)
        words = words[:1] + [
            word
            for before, word, after in triples
            if word not in _DROPPED
            or before in ("above", "below")
            or after == "one"
            or rng.random() < 0.6
        ]
    elif noise < 0.21:
        words = [
            _disagreeing(w) if rng.random() < 0.5 and "number" not in words else w for w in words
        ]
    elif noise < 0.26:
        words = [UNKNOWN if word in _VAGUE and rng.random() < 0.7 else word for word in words]
    elif noise < 0.32:
        places = [i for i, word in enumerate(words) if word in _SMALL]
        if places:
            place = rng.choice(places)
            words = [*words[:place], rng.choice((*_SMALL[3:], *[UNKNOWN] * 6)), *words[place:]]
    if rng.random() < 0.1:
        words = grammar.expand("opening", rng)[0] + words
    if rng.random() < 0.04:
        closing = grammar.expand("closing", rng)[0]
        if closing != [UNKNOWN] or words[-1] in ("there", "image", "see"):
            words = words + closing
    return words


def _disagreeing(word: str) -> str:
    return _DISAGREEING.get(word, word.removesuffix("'s"))


def _spoiled(words: list[str], is_caption: bool, rng: Random) -> list[str]:
    """Words that no program means, most of them close to some that one does."""
    places = [i for i, word in enumerate(words) if LEXICON.spell(word) in _CONTENT]
    kind = rng.random()
    if kind < 0.3 and places:  # an unknown thing, or an unknown property of a known one
        place, replaced = rng.choice(places), rng.random() < 0.7
        if place or replaced:  # an unknown first word may be a greeting
            return [*words[:place], UNKNOWN, *words[place + replaced :]]
    if kind < 0.36 and len(words) > 5:
        return rng.sample(words, len(words))
    if kind < 0.4:
        stock = [*words, *grammar.expand("unreadable", rng)[0], UNKNOWN, UNKNOWN]
        return rng.choices([word for word in stock if word not in "^@"], k=rng.randint(3, 9))
    return grammar.expand("whole_question" if is_caption else "unreadable", rng)[0]

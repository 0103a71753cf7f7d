"""Questions in many wordings, drawn from the rules in wordings.txt, and some that mean nothing.

They teach the generator only. They have no image, and no split's score counts them.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import NamedTuple

from corefnmn.datasets.dialogs import Wording
from corefnmn.datasets.mnist_dialog.english import LEXICON
from corefnmn.text.digits import ATTRIBUTES, PRONOUNS
from corefnmn.text.lexicon import UNKNOWN
from nmn_lang.signatures import lookup
from nmn_lang.syntax.tree import Expression, Node, pop_inputs

_RULE = re.compile(r"(?:([\d.]+): )?(.*?)(?: => (.*))?")
_CHOICE = re.compile(r"\(([^()]*)\)")
_PHRASE = re.compile(r"\{(([a-z_]+)\d?)\}")
_TOKEN = re.compile(r"(\w*)(?:\[(\w+)\]|\{(\w+)\})?")
_MAX_MODULES = 12
_CONTENT = {*LEXICON.senses["Find"], *LEXICON.senses["Relocate"], *ATTRIBUTES, "digit", "digits"}

Tokens = list[tuple[str, str | None]]  # RPN: each module with its text


class _Rule(NamedTuple):
    text: str
    program: list[tuple[str, str, str]] | None  # each token's module, text and phrase, or ""


def draw_one(rng: Random) -> Wording:
    return draw(1, rng)[0]


def draw(count: int, rng: Random) -> list[Wording]:
    wordings: list[Wording] = []
    while len(wordings) < count:
        is_caption = rng.random() < 0.08
        has_pool = not is_caption and rng.random() < 0.7
        words, tokens = _expand("caption" if is_caption else "question", rng)
        if len(tokens) > _MAX_MODULES:
            continue
        program: Node | None = _tree(tokens, has_pool)
        if rng.random() < 0.25:
            words, program = _spoiled(words, is_caption, rng), None
        elif "AND" in words and tokens[-1][0] == "Exist":  # are there 4's and 8's?
            program = None
        elif not has_pool and any(text in PRONOUNS for _, text in tokens):
            if is_caption or rng.random() < 0.5:
                continue
            program = None
        wordings.append(
            Wording(" ".join(_casual(words, rng)).lower(), program, is_caption, has_pool)
        )
    return wordings


def texts() -> Iterator[str]:
    """Texts that hold every word of the rules."""
    for rules, _ in _grammar().values():
        yield from (_PHRASE.sub(" ", rule.text).replace("|", " ") for rule in rules)


@cache
def _grammar() -> dict[str, tuple[list[_Rule], list[float]]]:
    """Each name's rules, and their running total of weights."""
    source = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    grammar = {}
    for name, body in re.findall(r"(?m)^\[(\w+)\]\n((?:.+\n)+)", source):
        rules, weights = [], []
        for line in body.splitlines():
            match = _RULE.fullmatch(line)
            assert match is not None
            weight, text, program = match.groups()
            tokens = program and [_TOKEN.findall(token)[0] for token in program.split()]
            rules.append(_Rule(text, tokens or None))
            weights.append(float(weight or 1))
        grammar[name] = rules, list(accumulate(weights))
    return grammar


def _expand(name: str, rng: Random) -> tuple[list[str], Tokens]:
    rules, weights = _grammar()[name]
    rule = rng.choices(rules, cum_weights=weights)[0]
    programs: dict[str, Tokens] = {}

    def phrase(match: re.Match[str]) -> str:
        words, programs[match[1]] = _expand(match[2], rng)
        return " ".join(words)

    chosen = _CHOICE.sub(lambda match: rng.choice(match[1].split("|")), rule.text)
    words = _PHRASE.sub(phrase, chosen).split()
    if rule.program is None:
        return words, [token for tokens in programs.values() for token in tokens]
    tokens: Tokens = []
    for module, text, source in rule.program:
        if not module:
            tokens += programs[source]
        elif source and len(programs[source]) > 1:  # "other digits on white or cyan"
            return _expand(name, rng)
        else:
            tokens.append((module, programs[source][0][1] if source else text or None))
    return words, tokens


def _tree(tokens: Tokens, has_pool: bool) -> Node:
    """With nothing in the pool, "the 4" is looked for in the image."""
    stack: list[Expression] = []
    for name, text in tokens:
        signature = lookup("Find" if name == "Refer" and not has_pool else name)
        assert signature is not None
        stack.append(Node(signature.name, pop_inputs(stack, signature.arity), text))
    (root,) = stack
    assert isinstance(root, Node)
    return root


def _casual(words: list[str], rng: Random) -> list[str]:
    """As people type: small words left out, and others put around."""
    if rng.random() < 0.15 and "one" not in words:  # "a one" is not "one"
        small = ("the", "a", "an") + (("there",) if words[:2] == ["how", "many"] else ())
        if words[:2] != ["is", "the"]:  # in "is the background white", "the" stands for the digit
            words = [word for word in words if word not in small or rng.random() < 0.4] or words
    if rng.random() < 0.15:
        words = [UNKNOWN if word in ("see", "find") else word for word in words]
    if rng.random() < 0.12:
        words = _expand("opening", rng)[0] + words
    if rng.random() < 0.06:
        words = words + _expand("closing", rng)[0]
    elif words[-1] in ("there", "image", "see") and rng.random() < 0.15:
        words = [*words, UNKNOWN]
    return words


def _spoiled(words: list[str], is_caption: bool, rng: Random) -> list[str]:
    """Words that no program means, most of them close to some that one does."""
    places = [i for i, word in enumerate(words) if LEXICON.spell(word) in _CONTENT]
    kind = rng.random()
    if kind < 0.4 and places:  # an unknown thing, or an unknown property of a known one
        place, replaced = rng.choice(places), rng.random() < 0.65
        if place or replaced:  # an unknown first word may be a greeting
            return [*words[:place], UNKNOWN, *words[place + replaced :]]
    if kind < 0.5 and len(words) > 5:
        return rng.sample(words, len(words))
    if kind < 0.58:
        stock = [*_expand("question", rng)[0], *_expand("unreadable", rng)[0], UNKNOWN, UNKNOWN]
        return rng.choices(stock, k=rng.randint(1, 9))
    return _expand("question" if is_caption else "unreadable", rng)[0]

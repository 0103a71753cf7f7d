"""Adds to a vocabulary the words that only questions without a program have.

No program says what "triangle" means, or whether it names anything. If it stands where "circle"
does in another question, it is a text for the same modules. If not, it may be any module's or
none's, and the answers decide.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from corefnmn.datasets.jsonl.records import Round
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.lexicon import Lexicon, text_module
from corefnmn.text.vocabulary import is_most
from nmn_lang.errors import printable, shortened

_LEAST_ROUNDS = 5  # a rarer word's meaning could not be learned
_log = logging.getLogger(__name__)

Role = frozenset[str]  # the modules that a word can give a text
Frame = tuple[tuple[str | Role, ...], tuple[str | Role, ...]]  # what stands before a word and after


def with_unexplained_words(
    vocabulary: ClosedVocabulary, rounds: Sequence[Round], initial: Lexicon | None
) -> ClosedVocabulary:
    """`initial` is the lexicon of the model that training starts from, whose words stay as is."""
    lexicon = vocabulary.lexicon
    if lexicon is None:
        return vocabulary
    counts = _unexplained(rounds, lexicon, initial)
    modules = dict.fromkeys(map(text_module, lexicon.modules))
    readers = [m for m in modules if m in vocabulary.phrases]
    roles = _roles(rounds, lexicon, counts)
    phrases = {module: dict(known) for module, known in vocabulary.phrases.items()}
    senses = {module: dict(given) for module, given in lexicon.senses.items()}
    idle, new_texts = [], dict[str, None]()
    for word, count in counts.items():
        stems = [word.removesuffix("es"), word.removesuffix("s"), word]
        meant = {m: phrases[m][s] for m in readers for s in stems if s in vocabulary.phrases[m]}
        text = next(stem for stem in stems if stem in counts)
        is_learnable = count >= _LEAST_ROUNDS and text.isalnum() and vocabulary.phrase(text) == text
        if not meant and is_learnable:
            takers = (m for m in readers if m in roles.get(word, readers) and not is_most(m))
            meant = {m: phrases[m].setdefault(text, text) for m in takers}
            new_texts |= dict.fromkeys(meant.values())
        for module, sense in meant.items():
            senses.setdefault(module, {}).setdefault(word, sense)
        if meant and word not in roles:
            idle.append(word)
    if new_texts:
        listed = printable(shortened(", ".join(new_texts), 300))
        _log.info("words that no program explains, and that may become texts: %s", listed)
    lexicon = replace(
        lexicon,
        words=tuple(dict.fromkeys([*lexicon.words, *counts])),
        senses=senses,
        idle=(*lexicon.idle, *idle),
    )
    words = tuple(dict.fromkeys([*vocabulary.words, *new_texts]))
    return replace(vocabulary, words=words, phrases=phrases, lexicon=lexicon)


def _unexplained(
    rounds: Sequence[Round], lexicon: Lexicon, initial: Lexicon | None
) -> Counter[str]:
    """The number of rounds that have each such word."""
    explained = {*lexicon.skipped, *(initial.words if initial else ())}
    counts = Counter[str]()
    asked = Counter((r.question, r.program is not None) for r in rounds if r.question)
    for (question, has_program), count in asked.items():
        if has_program:
            explained.update(lexicon.spelled(question))
        else:
            counts.update(dict.fromkeys(lexicon.spelled(question), count))
    return Counter({word: count for word, count in counts.items() if word not in explained})


def _roles(rounds: Sequence[Round], lexicon: Lexicon, new: Counter[str]) -> dict[str, Role]:
    """The role of each known text's word, and of each new word that takes the place of one."""
    questions = [lexicon.spelled(q) for q in dict.fromkeys(r.question for r in rounds) if q]
    roles: dict[str, Role] = {}
    for module, given in lexicon.senses.items():
        for word in given.keys() - set(lexicon.idle):
            roles[word] = roles.get(word, frozenset()) | {module}
    roles = _spread(roles, questions, new)
    # Without the "of" of "right of", which only ever follows a new word, "right" is like "above".
    pairs = (pair for words in questions for pair in pairwise(["", *words]))
    tails = new.keys() - roles.keys() - {word for before, word in pairs if before not in new}
    return _spread(roles, [[w for w in words if w not in tails] for words in questions], new)


def _spread(
    roles: dict[str, Role], questions: Sequence[Sequence[str]], new: Counter[str]
) -> dict[str, Role]:
    """Each new word gets the roles of the words that stand in its frames, and hands them on."""
    while True:
        frames = [pair for words in questions for pair in _frames(words, roles, new)]
        filled: dict[Frame, Role] = defaultdict(frozenset)
        for word, frame in frames:
            filled[frame] |= roles.get(word, frozenset())
        found: dict[str, Role] = defaultdict(frozenset)
        for word, frame in frames:
            if word not in roles and filled[frame]:
                found[word] |= filled[frame]
        if not found:
            return roles
        roles = roles | found


def _frames(
    words: Sequence[str], roles: Mapping[str, Role], new: Counter[str]
) -> Iterator[tuple[str, Frame]]:
    """Each word that has a role or is new, with the rest of its question, as roles where known."""
    general = tuple(roles.get(word, word) for word in words)
    for place, word in enumerate(words):
        if word in roles or word in new:
            yield word, (general[:place], general[place + 1 :])

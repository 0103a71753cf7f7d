"""A model's vocabulary and weights, grown to take a new data set's words. Rows are only added."""

from collections.abc import Iterable
from dataclasses import replace

from torch import Tensor

from corefnmn.parsing.prompts import Start
from corefnmn.text.lexicon import Lexicon
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.errors import NmnError

# Rows that stand after those of the words or tokens, and so move to the new end.
_TAILS = {
    "embedding.weight": 1,  # for no word
    "generator.previous.weight": 1 + len(Start),
    "generator.token.2.weight": 1,  # END
    "generator.token.2.bias": 1,
}


def _union(*parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for part in parts for word in part))


def with_answers(vocabulary: Vocabulary, answers: Iterable[str]) -> Vocabulary:
    answers = _union(vocabulary.answers, answers)
    words = () if vocabulary.is_open else _union(vocabulary.words, answers)
    return replace(vocabulary, answers=answers, words=words)


def grown(old: Vocabulary, new: Vocabulary, *, questions: bool) -> Vocabulary:
    """A text that `old` can read keeps its meaning. The lexicon grows only with `questions`."""
    phrases = {module: dict(known) for module, known in old.phrases.items()}
    for module, wanted in new.phrases.items():
        for phrase, word in wanted.items():
            if _word(old, module, phrase) is None:
                meant = _word(old, module, word) or old.phrase(word)
                phrases.setdefault(module, {})[old.phrase(phrase)] = meant
    answers = _union(old.answers, new.answers)
    words = _union(old.words, answers, *(known.values() for known in phrases.values()))
    counts = max(old.counts, new.counts, key=len)
    result = replace(old, words=words, answers=answers, counts=counts, phrases=phrases)
    if not questions or new.lexicon is None:
        return result
    senses = {
        module: {word: _word(result, module, text) or text for word, text in given.items()}
        for module, given in new.lexicon.senses.items()
    }
    lexicon = replace(new.lexicon, senses=senses)
    return replace(result, lexicon=_merged(old.lexicon, lexicon) if old.lexicon else lexicon)


def _word(vocabulary: Vocabulary, module: str, text: str) -> str | None:
    try:
        return vocabulary.read(module, text)
    except NmnError:
        return None


def _without_known_compounds(old: Lexicon, new: Lexicon) -> Lexicon:
    """A run such as "red digits" stays two words if one of them already gives its text."""

    def is_known(run: str) -> bool:
        meant = ((m, given.get(new.spell(run))) for m, given in new.senses.items())
        words = old.spelled(run)
        return all(any(old.sense(m, w) == text for w in words) for m, text in meant if text)

    known = {new.spell(run) for run in new.compounds if is_known(run)}
    return replace(
        new,
        words=tuple(word for word in new.words if word not in known),
        senses={m: {w: s[w] for w in s if w not in known} for m, s in new.senses.items()},
        compounds=tuple(run for run in new.compounds if new.spell(run) not in known),
    )


def _merged(old: Lexicon, new: Lexicon) -> Lexicon:
    """Where the two disagree about a word, the new data is right."""
    new = _without_known_compounds(old, new)
    other = {
        word
        for module, senses in new.senses.items()
        for word, text in senses.items()
        if old.sense(module, old.spell(word)) != text
    }
    spellings = {w: read for w, read in old.spellings.items() if w not in other} | new.spellings
    senses = {module: dict(given) for module, given in old.senses.items()}
    for module, given in new.senses.items():
        senses.setdefault(module, {}).update({w: given[w] for w in given if w in other})
    return Lexicon(
        _union(old.modules, new.modules),
        _union(old.words, (word for word in new.words if word not in spellings)),
        spellings,
        senses,
        _union(old.idle, new.idle),
        {word: needs for word, needs in old.cues.items() if word not in new.words} | new.cues,
        _union(old.compounds, new.compounds),
    )


def carry_over(name: str, old: Tensor, new: Tensor) -> int | None:
    """Copy `old` into `new`, and return how many leading rows it fills; None if it does not fit."""
    if old.shape == new.shape:
        new.copy_(old)
        return len(new) if new.dim() else 0
    by_position = name.endswith(".place")
    if by_position or old.dim() != new.dim() or old.shape[1:] != new.shape[1:]:
        return None
    if len(old) > len(new):
        return None
    kept = len(old) - _TAILS.get(name, 0)
    if not name.endswith(("embedding.weight", "previous.weight")):
        new.zero_()  # a new answer or token starts with no claim on any input
    new[:kept] = old[:kept]
    new[kept + len(new) - len(old) :] = old[kept:]
    return kept

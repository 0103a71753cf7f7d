"""Grows a model's vocabulary to take a new data set's words. Words are only ever added."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from corefnmn.core.sketch import SHORTHANDS
from corefnmn.text.answers import plain_answer
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.lexicon import Lexicon
from corefnmn.text.vocabulary import is_most
from nmn_lang.errors import NmnError, printable, shortened

_log = logging.getLogger(__name__)


def _union(*parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for part in parts for word in part))


def grown(
    old: ClosedVocabulary,
    new: ClosedVocabulary,
    questions: bool,
    *,
    new_modules: Iterable[str] = (),
) -> ClosedVocabulary:
    """The `old` vocabulary, extended with the words of `new`.

    A text that `old` can read keeps its meaning. The lexicon grows only with `questions`.
    `new_modules` are the plug-ins' modules that the old model lacks.
    """
    if old.lexicon is not None:
        old = replace(old, lexicon=_without_hidden_shorthands(old.lexicon, new_modules))
    phrases = {module: dict(known) for module, known in old.phrases.items()}
    for module, wanted in new.phrases.items():
        for phrase, word in wanted.items():
            if _word(old, module, phrase) is None:
                meant = _word(old, module, word) or old.phrase(word)
                phrases.setdefault(module, {})[old.phrase(phrase)] = meant
    known_answers = set(map(plain_answer, old.answers))
    answers = _union(old.answers, (a for a in new.answers if a not in known_answers))
    words = _union(old.words, answers, *(known.values() for known in phrases.values()))
    if questions and is_most("Most"):  # any model reads these, but a generator needs their vectors
        words = _union(words, new.phrases.get("Most", {}).values())
    if added := words[len(old.words) :]:
        _log.info("new words: %s", printable(shortened(", ".join(added), 300)))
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


def _without_hidden_shorthands(lexicon: Lexicon, new_modules: Iterable[str]) -> Lexicon:
    """A new module takes over the token of a shorthand that has its name, but not its words.

    No word asks for that token any more, so a program with it is doubted until it is taught anew.
    """
    hidden = sorted(SHORTHANDS.keys() & set(lexicon.modules) & set(new_modules))
    for name in hidden:
        _log.warning(
            "the generator has its own %s (%s), and will misread or decline questions that "
            "need it; another name for your module avoids that",
            name,
            SHORTHANDS[name].summary,
        )
    senses = {module: given for module, given in lexicon.senses.items() if module not in hidden}
    return replace(lexicon, senses=senses, needs=lexicon.needs | dict.fromkeys(hidden, ()))


def _word(vocabulary: ClosedVocabulary, module: str, text: str) -> str | None:
    try:
        return vocabulary.read(module, text)
    except NmnError:
        return None


def _without_known_compounds(old: Lexicon, new: Lexicon) -> Lexicon:
    """Drop each new compound, such as "red digits", whose text one of its words already means."""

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
    """Merge two lexicons. Where they disagree about a word, the new one wins."""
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
    # A word that the old generator has learned keeps the row that it was learned in.
    alike = {w: old.alike.get(row, row) for w, row in new.alike.items() if w not in old.word_ids}
    alike |= {word: row for word, row in old.alike.items() if word not in other}
    words = _union(old.words, (word for word in new.words if word not in spellings))
    return Lexicon(
        modules=_union(old.modules, new.modules),
        words=words,
        spellings=spellings,
        senses=senses,
        idle=_union(old.idle, new.idle),
        cues={word: marks for word, marks in old.cues.items() if word not in new.words} | new.cues,
        compounds=_union(old.compounds, new.compounds),
        skipped=_union((word for word in old.skipped if word not in new.words), new.skipped),
        alike={word: row for word, row in alike.items() if word in words and row in words},
        needs={m: asked for m, asked in old.needs.items() if m not in new.modules} | new.needs,
        mends_typing=old.mends_typing or new.mends_typing,
    )

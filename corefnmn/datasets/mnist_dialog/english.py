"""The English of the digit grid: what each word gives a module, and what it asks of a program."""

from collections.abc import Iterable
from dataclasses import replace

from corefnmn.core.sketch import ASKED, PAPER_MODULES, SHORTHANDS
from corefnmn.datasets.mnist_dialog import grammar
from corefnmn.text import digits
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import (
    ANSWERS,
    ATTRIBUTE_OF,
    ATTRIBUTES,
    BACKGROUNDS,
    COLORS,
    COUNTS,
    DIRECTIONS,
    WORDS,
)
from corefnmn.text.lexicon import UNKNOWN, Lexicon, joined


def _each(meanings: dict[str, str]) -> dict[str, str]:
    """From each meaning's words to each word's meaning."""
    return {word: meant for meant, words in meanings.items() for word in words.split()}


def _lists(table: dict[str, str]) -> dict[str, tuple[str, ...]]:
    """Each word of a key, with the words of its value."""
    return {key: tuple(values.split()) for keys, values in table.items() for key in keys.split()}


# Senses. Where several words of a question give a text, attention is taught to rest on the first.

_NUMERALS = {numeral: numeral for numeral in ATTRIBUTES["number"]}
_THINGS = {f"{numeral}s": numeral for numeral in _NUMERALS} | {word: word for word in WORDS}
_THINGS |= _each({"1": "one ones"})
_PRONOUNS = _each({"it": "it its", "them": "them those these they their group"})
_STAND_INS = _each(  # what a Refer attends to where there is no pronoun: "are there other 4's"
    {
        "it": "rest remaining other others another more else this that digit digits what whats the "
        "same different neighbor left right above below background color style number value ink or "
        "match which behind cell",
    }
)
_SIDES = {side: side for side in DIRECTIONS} | _each(
    {"above": "top upper", "below": "lower bottom"}
)
_EXTREMES = _each(
    {
        "left": "left leftmost",
        "right": "rightmost right",
        "top": "top topmost upper highest up",
        "bottom": "bottom bottommost lower lowest down",
    }
)
_QUALITIES = {word: word for word in ATTRIBUTES} | {f"{word}s": word for word in ATTRIBUTES}
_QUALITIES |= _each({"color": "ink colored", "number": "value values"})
_SHARED = _QUALITIES | _each({"number": "digit equal appear", ASKED: "same match like elsewhere"})
_ORDINALS = _each({"1": "first start", "2": "second", "3": "third", "4": "fourth last end"})
_INDICES = {numeral: numeral for numeral in "1234"} | {"one": "1"}
_VALUES = _NUMERALS | {"one": "1"}
_SENSES = {
    "Find": _THINGS,
    "Refer": _PRONOUNS | _STAND_INS | _THINGS,
    "Relocate": _SIDES,
    "Describe": _QUALITIES
    | _each({"number": "what whats which read say", "background": "behind"})
    | ATTRIBUTE_OF  # is it red or blue?
    | _each({"number": "digit the", "background": "cell on"}),
    **dict.fromkeys(("Like", "Unlike", "Match", "Alike"), _SHARED),
    **dict.fromkeys(("Most", "Half"), _EXTREMES),
    **dict.fromkeys(("Over", "Under", "From", "UpTo"), _VALUES),
    "Number": _each({"1": "once single several", "2": "twice", "3": "thrice"})
    | _VALUES
    | {word: str(number) for number, word in enumerate(COUNTS) if number > 9},
    "Class": _each({"odd": "odd", "even": "even", "prime": "prime"}),
    "Row": _each({"1": "top topmost upper highest", "4": "bottom bottommost lower lowest"})
    | _ORDINALS
    | _INDICES,
    "Column": _each({"1": "left leftmost", "4": "rightmost right"}) | _ORDINALS | _INDICES,
    "Region": _each({"corner": "corner corners", "edge": "edge", "center": "center"}),
    "Having": _SIDES,
    "Steps": _each({"1": "1 one", "2": "2", "3": "3"}),
    "InLine": _each({"row": "row", "column": "column"}),
    "Toward": _each({"left": "left", "right": "right"}),
}

# Words that the generator need not tell apart, since only their senses differ.
_ALIKE = (
    *(COLORS, BACKGROUNDS, ATTRIBUTES["style"], COUNTS[10:], tuple(_NUMERALS)),
    tuple(f"{numeral}s" for numeral in _NUMERALS),
    *(("top", "bottom"), ("leftmost", "rightmost"), ("topmost", "bottommost")),
    *(("highest", "lowest"), ("second", "third", "fourth"), ("once", "twice", "thrice")),
    *(("odd", "prime"), ("digits", "cells"), ("isnt", "arent"), ("colors", "styles", "values")),
)

_NEGATING = "Not Exclude Unlike Others Another Like"
_SAMENESS = "Like Match Alike Equal InLine Again"
_COMPARING = "Greater Less Over Under From UpTo"
_PLACES = "Row Column Half Region Most"
_MUTUAL = "Beside InLine"  # "next to each other"
# What a word asks of a program, unless one of its senses is used: any of these modules or texts.
_CUES = _lists(
    {
        "or": "Or Describe Again Not From UpTo",
        "non no arent isnt dont without neither nor none lack missing free ignore": _NEGATING,
        "besides apart never outside false": _NEGATING,
        "earlier": "Refer",
        "not": f"{_NEGATING} Less",
        "nothing except": f"{_NEGATING} All",
        "others else elsewhere rest remaining": f"{_NEGATING} Kind",
        "other another": f"{_NEGATING} Kind Match All {_MUTUAL}",
        "second": "Another",
        "more": f"{_COMPARING} {_NEGATING} Mostly",
        "greater outnumber": "Greater Over From",
        "fewer less smaller rarer outnumbered": "Less Under UpTo Mostly",
        "least minimum >=": "Less From Exist Mostly",
        "maximum <=": "Greater UpTo",
        "most mostly majority": "Greater UpTo Mostly Most",
        "same share match tied": f"{_SAMENESS} {_COMPARING}",
        "equal": f"{_SAMENESS} {_COMPARING} {' '.join(_NUMERALS)}",
        "different": "Unlike Not",
        "every each": f"All Alike Count And Not Again {_MUTUAL}",
        "always whenever": "All",
        "both": "All Alike And Match Or Equal Both Only",
        "between range": "From Less",
        "above": "Greater Over From Mostly",
        "below lower": "Less Under UpTo Mostly",
        "half": "Half Mostly Equal",
        "next beside adjacent touch neighbor neighbors around near": "Beside Relocate Having edge",
        "row rows": "Row Half Steps",
        "column columns": "Column Steps",
        "corner corners edge": _PLACES,
        "furthest closest": "Most",
        "color colors": f"background {' '.join((*COLORS, *BACKGROUNDS))}",
        "background backgrounds": " ".join(BACKGROUNDS),
        "style styles": "flat stroke",
        "times often": "Find Like Kind Subject",
        "many": "Count",
    }
)
_NEGATIONS = (
    "not non no arent isnt dont without neither nor none except lack missing free ignore besides "
    "apart other others another else more but different only least most minimum maximum up or + "
    "between >= <= rest remaining never nothing outside half false"
)
# What a module asks of a question: any of these words.
_NEEDS = _lists(
    {
        "Not": _NEGATIONS,
        "Equal": "exactly only just same equal as match tied different once twice thrice number "
        "count total both each",
        "Over": "greater more",
        "Under": "less smaller lower fewer",
        "Half": "half rows",
        "Beside": "next beside adjacent touch neighbor neighbors around near",
        "Like Match Alike": "same share match equal different elsewhere appear that this its like",
        "All": "all every each both only always everything they nothing if whenever consist",
        "Only": "only",
        "Count": "many count number total times often more fewer less least most than as exactly "
        "only just same equal outnumber outnumbered several once twice thrice between tied + "
        "above below minimum maximum up different greater smaller >= <= together",
    }
)


def _lexicon() -> Lexicon:
    synonyms = grammar.synonyms()
    typed = [phrase for phrases in synonyms.values() for phrase in phrases]
    skipped, refused = synonyms.pop("skipped"), synonyms.pop("refused")
    return Lexicon(
        modules=(*PAPER_MODULES, "Scene", "Most", "Equal", "Greater", "Less", *SHORTHANDS),
        words=(UNKNOWN, *ANSWERS),  # the memory reads answers too
        spellings={joined(other): word for word in synonyms for other in synonyms[word]},
        senses=_SENSES,
        idle=("one", "ones", "right", "first", "last", "up", "down", "single"),
        cues=_CUES | dict.fromkeys(map(joined, refused), ()),  # no program can explain these
        compounds=tuple(phrase for phrase in typed if " " in phrase),
        skipped=tuple(map(joined, skipped)),
        needs=_NEEDS,
    )


LEXICON = _lexicon()


def vocabulary(texts: Iterable[str] = ()) -> ClosedVocabulary:
    """The grid's vocabulary. Its lexicon has every word of the grammar and of these texts."""
    read = {word for text in (*set(grammar.words()), *texts) for word in LEXICON.spelled(text)}
    words = (*LEXICON.words, *sorted(read - {*LEXICON.words, *LEXICON.skipped}))
    alike = {word: first for first, *others in _ALIKE for word in others}
    lexicon = replace(LEXICON, words=words, alike=alike, mends_typing=True)
    return replace(digits.vocabulary(), lexicon=lexicon)

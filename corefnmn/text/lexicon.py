"""The words of questions: how typed text is split and spelled, and what each word can mean."""

import re
import unicodedata
from collections.abc import Container
from dataclasses import field, replace
from functools import cached_property, lru_cache

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from corefnmn.text.typos import meant_word
from nmn_lang.errors import NmnError, shortened
from nmn_lang.signatures import BUILT_IN, TEXT_AS_IN, lookup

UNKNOWN = "_"  # the first word of every lexicon; it stands for all that are not in it
MAX_WORDS = 60
_APOSTROPHES = str.maketrans("`´‘’ʼ", "'''''")  # noqa: RUF001
# Stored vocabularies hold the words that this finds, so what it matches must not change.
_WORD = re.compile(r"\w+(?:'\w+| 's\b)*|!(?=[\w=])|[^\w\s.,;:?!…()'\"“”«»„\-‐–—¿¡]+")  # noqa: RUF001
_RANGE = re.compile(r"(?<=\d) ?(?:[-–—]|\.\.) ?(?=\d)")  # noqa: RUF001
_PUNCTUATION = re.compile(r"""([.,;:?!()"-]|(?<!\w)'(?!s\b)|'(?!\w))""")


def normalized(text: str) -> str:
    """The text in lower case, with plain apostrophes, and without invisible characters."""
    folded = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    if folded.isascii():
        return folded
    return "".join(c for c in folded if unicodedata.category(c) != "Cf")


@lru_cache(maxsize=4096)
def split(text: str) -> tuple[str, ...]:
    """A text's words in lower case. Sentence punctuation is dropped; other signs count as words."""
    return tuple(_WORD.findall(" ".join(normalized(text).split())))


def joined(word: str) -> str:
    """A word or a compound without apostrophes and spaces, as a lexicon's tables list it."""
    return word.replace(" ", "").replace("'", "")


def bare_words(text: str) -> list[str]:
    """A text's words without apostrophes, as a lexicon with no spellings or compounds reads it."""
    return list(map(joined, split(text)))


def answer_words(text: str) -> list[str]:
    """An answer's words and punctuation. Without the latter, "no" and "no," would tie in rank."""
    parts = enumerate(_PUNCTUATION.split(text))
    return [word for i, part in parts for word in ([part] if i % 2 else bare_words(part))]


def checked_words(text: str, kind: str = "question") -> tuple[str, ...]:
    """Split a user's text into words, refusing none or too many. `kind` is for messages."""
    if not isinstance(text, str):
        raise NmnError(f"a {kind} is a string, not {type(text).__name__}")
    words = split(text) if len(text) <= 100 * MAX_WORDS else None
    if words is None or len(words) > MAX_WORDS:
        raise NmnError(f"the {kind} '{shortened(text)}' is over the limit of {MAX_WORDS} words")
    if not words:
        raise NmnError(f"the {kind} '{shortened(text)}' has no words")
    return words


def text_module(module: str) -> str:
    """The module whose words this one takes: Find's for Exclude and Filter, Describe's for Same."""
    if module in TEXT_AS_IN and lookup(module) == BUILT_IN[module]:
        return TEXT_AS_IN[module]
    return "Find" if module == "Exclude" else module


@dataclass(frozen=True, config=STRICT)
class Lexicon:
    """A program generator's vocabulary: the words it reads, and what it may write for them."""

    modules: tuple[str, ...]  # the modules that the generator can write
    words: tuple[str, ...]  # the words that it reads, in the order of its embedding's rows
    spellings: dict[str, str]  # a typed word, without apostrophes -> the word that it is read as
    senses: dict[str, dict[str, str]]  # module -> question word -> text argument; plainest first
    idle: tuple[str, ...]  # words with a sense for Find or Relocate that a program need not use
    cues: dict[str, tuple[str, ...]]  # word -> modules and texts, of which its program needs one
    compounds: tuple[str, ...] = ()  # text arguments of several words, each read as one word
    skipped: tuple[str, ...] = ()  # words such as "please", which the generator is not shown
    # word -> the word whose embedding it shares. "Red" and "blue" differ only in their senses.
    alike: dict[str, str] = field(default_factory=dict)
    # module -> words, of which a question needs one for a program with that module to be trusted
    needs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    mends_typing: bool = False  # whether "1-3" is read as "1 to 3", and a typo as the word meant

    def __post_init__(self) -> None:
        if self.words[:1] != (UNKNOWN,):
            raise ValueError(f"words must start with '{UNKNOWN}'")

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    def spell(self, word: str) -> str:
        """The form under which the lexicon lists a typed word."""
        plain = self.mended(word) or joined(word)
        return self.spellings.get(plain, plain)

    def mended(self, word: str) -> str | None:
        """The known word that an unknown one is a slip of the finger for, if there is one."""
        if not self.mends_typing or joined(word) in self._listed:
            return None
        return meant_word(joined(word), self._mendable)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset([*self.words, *self.spellings, *self.skipped, *self.cues])

    @cached_property
    def _mendable(self) -> dict[str, int]:
        """The words that a typo may stand for, ranked with the generator's own first."""
        compounds = set(map(joined, self.compounds))
        skipped = (word for word in self.skipped if len(word) > 4)  # so "make" is not "mate"
        words = dict.fromkeys([*self.words[1:], *self.spellings, *skipped])
        return {word: rank for rank, word in enumerate(words) if word not in compounds}

    @cached_property
    def _skipped(self) -> frozenset[str]:
        return frozenset(self.skipped)

    @cached_property
    def _compound_starts(self) -> frozenset[str]:
        return frozenset(compound.split()[0] for compound in self.compounds)

    @cached_property
    def _compounds_and_longest(self) -> tuple[frozenset[str], int]:
        return frozenset(self.compounds), max((c.count(" ") + 1 for c in self.compounds), default=1)

    def split(self, text: str) -> tuple[str, ...]:
        """A text's words, with the longest compound that starts at each place as one."""
        if self.mends_typing:
            text = _RANGE.sub(" to ", text)
        compounds, longest = self._compounds_and_longest
        words, grouped = split(text), []
        while words:
            sizes = range(longest if words[0] in self._compound_starts else 1, 1, -1)
            count = next((n for n in sizes if " ".join(words[:n]) in compounds), 1)
            grouped.append(" ".join(words[:count]))
            words = words[count:]
        return tuple(grouped)

    def spelled(self, text: str) -> list[str]:
        return list(map(self.spell, self.split(text)))

    def ids(self, text: str) -> tuple[int, ...]:
        """The embedding row of each word that is not skipped; 0 for an unknown word."""
        words = self.spelled(text)
        ids = tuple(self.word_ids.get(word, 0) for word in words if word not in self._skipped)
        return ids if ids or not words else (0,)

    def shown(self, text: str) -> list[int]:
        """The places of the text's words that are not skipped. `ids` has a row for each."""
        places = [i for i, word in enumerate(self.spelled(text)) if word not in self._skipped]
        return places or [0]

    def shown_words(self, text: str) -> list[str]:
        """The spelled words that are not skipped."""
        return [word for word in self.spelled(text) if word not in self._skipped] or [UNKNOWN]

    def unknown(self, text: str) -> list[str]:
        """The text's words that are not in the lexicon, before they are respelled."""
        pairs = zip(self.split(text), self.spelled(text), strict=True)
        unknown = [(typed, read) for typed, read in pairs if not self.word_ids.get(read)]
        return [typed for typed, read in unknown if read not in self._skipped]

    def answer_ids(self, text: str) -> tuple[int, ...]:
        """The embedding rows of an answer's words. An empty answer is one unknown word."""
        return tuple(self.word_ids.get(word, 0) for word in answer_words(text)) or (0,)

    def senses_for(self, module: str) -> dict[str, str]:
        return self.senses.get(text_module(module), {})

    def sense(self, module: str, word: str) -> str | None:
        """The text argument that a question's word stands for in this module, if any."""
        return self.senses_for(module).get(word)

    def with_only(self, modules: Container[str]) -> "Lexicon":
        """The lexicon of a generator that writes none but these modules."""
        return replace(
            self,
            modules=tuple(module for module in self.modules if module in modules),
            senses={module: given for module, given in self.senses.items() if module in modules},
        )

    def without_refer(self) -> "Lexicon":
        """The lexicon for a plain NMN, which has no Refer: pronouns become texts of Find."""
        senses = dict(self.senses)
        senses["Find"] = senses.pop("Refer", {}) | senses.get("Find", {})
        return replace(self, modules=tuple(m for m in self.modules if m != "Refer"), senses=senses)

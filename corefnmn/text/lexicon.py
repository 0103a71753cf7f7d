"""The words of questions: how typed text is split and spelled, and what each word can mean."""

import re
import unicodedata
from dataclasses import replace
from functools import cached_property, lru_cache

from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT
from nmn_lang.errors import NmnError, shortened

UNKNOWN = "_"  # the first word of every lexicon; it stands for all that are not in it
MAX_WORDS = 60
_APOSTROPHES = str.maketrans("`´‘’ʼ", "'''''")  # noqa: RUF001
_WORD = re.compile(r"\w+(?:'\w+| 's\b)*|!(?=[\w=])|[^\w\s.,;:?!…()'\"“”«»„\-‐–—¿¡]+")  # noqa: RUF001
_MARK = re.compile(r"""([.,;:?!()"-]|(?<!\w)'(?!s\b)|'(?!\w))""")


def normalized(text: str) -> str:
    """In lower case, with plain apostrophes, and without invisible characters."""
    folded = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    return "".join(c for c in folded if unicodedata.category(c) != "Cf")


@lru_cache(maxsize=4096)
def split(text: str) -> tuple[str, ...]:
    """A text's words in lower case. Sentence punctuation is dropped; other signs count as words."""
    return tuple(_WORD.findall(" ".join(normalized(text).split())))


def bare_words(text: str) -> list[str]:
    """As a lexicon without spellings or compounds reads it."""
    return [word.replace(" ", "").replace("'", "") for word in split(text)]


def answer_words(text: str) -> list[str]:
    """With its punctuation, or the options "no" and "no," would tie."""
    parts = enumerate(_MARK.split(text))
    return [word for i, part in parts for word in ([part] if i % 2 else bare_words(part))]


def checked_words(text: str, kind: str = "question") -> tuple[str, ...]:
    if not isinstance(text, str):
        raise NmnError(f"a {kind} is a string, not {type(text).__name__}")
    words = split(text) if len(text) <= 100 * MAX_WORDS else None
    if words is None or len(words) > MAX_WORDS:
        raise NmnError(f"the {kind} '{shortened(text)}' is over the limit of {MAX_WORDS} words")
    if not words:
        raise NmnError(f"the {kind} '{shortened(text)}' has no words")
    return words


def reader_of(module: str) -> str:
    """Exclude's text goes to a Find."""
    return "Find" if module == "Exclude" else module


@dataclass(frozen=True, config=STRICT)
class Lexicon:
    """What a program generator reads and writes."""

    modules: tuple[str, ...]  # the generator's tokens
    words: tuple[str, ...]  # the rows of its embedding
    spellings: dict[str, str]  # a typed word, without apostrophes -> the word that it is read as
    senses: dict[str, dict[str, str]]  # module -> question word -> its text; plainest first
    idle: tuple[str, ...]  # words with a sense for Find or Relocate that a program may pass over
    cues: dict[str, tuple[str, ...]]  # a question with the word needs one of these modules
    compounds: tuple[str, ...] = ()  # runs of words that are read as one, as they spell a text

    def __post_init__(self) -> None:
        if self.words[:1] != (UNKNOWN,):
            raise ValueError(f"words must start with '{UNKNOWN}'")

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    def spell(self, word: str) -> str:
        plain = word.replace(" ", "").replace("'", "")
        return self.spellings.get(plain, plain)

    @cached_property
    def _runs(self) -> tuple[frozenset[str], int]:
        return frozenset(self.compounds), max((c.count(" ") + 1 for c in self.compounds), default=1)

    def split(self, text: str) -> tuple[str, ...]:
        """A text's words, with the longest compound that starts at each place as one."""
        (compounds, longest), words, joined = self._runs, split(text), []
        while words:
            runs = (n for n in range(longest, 1, -1) if " ".join(words[:n]) in compounds)
            count = next(runs, 1)
            joined.append(" ".join(words[:count]))
            words = words[count:]
        return tuple(joined)

    def spelled(self, text: str) -> list[str]:
        return list(map(self.spell, self.split(text)))

    def ids(self, text: str) -> tuple[int, ...]:
        return tuple(self.word_ids.get(word, 0) for word in self.spelled(text))

    def unknown(self, text: str) -> list[str]:
        return [word for word, row in zip(self.split(text), self.ids(text), strict=True) if not row]

    def answer_ids(self, text: str) -> tuple[int, ...]:
        """Never empty."""
        return tuple(self.word_ids.get(word, 0) for word in answer_words(text)) or (0,)

    def senses_for(self, module: str) -> dict[str, str]:
        return self.senses.get(reader_of(module), {})

    def sense(self, module: str, word: str) -> str | None:
        return self.senses_for(module).get(word)

    def without_refer(self) -> "Lexicon":
        """For a plain NMN, whose Find is left to make what it can of a pronoun."""
        senses = dict(self.senses)
        senses["Find"] = senses.pop("Refer", {}) | senses.get("Find", {})
        return replace(self, modules=tuple(m for m in self.modules if m != "Refer"), senses=senses)

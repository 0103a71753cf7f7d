"""Splits text into tokens, and tags them with spaCy's part of speech and dependency relation."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from nmn_lang.errors import NmnError

if TYPE_CHECKING:
    from spacy.language import Language

MODEL = "en_core_web_sm"
MAX_TOKENS, MAX_CHARACTERS = 100, 2000  # the rest of a longer text is ignored
_BATCH = 256
# spaCy's tokenizer splits chat otherwise ("cannot", "off-white", "9:20"), which changes labels.
_TOKEN = re.compile(
    r"[^\W_]+(?=n['’]t\b)|n['’]t\b|['’](?:s|re|m|ve|ll|d)\b|[^\W_]+(?:-[^\W_]+)*|\S",  # noqa: RUF001
    re.IGNORECASE,
)


class Token(NamedTuple):
    """A word or a mark, which is `text[start:end]`."""

    word: str  # in lower case
    tag: str  # Penn Treebank's
    relation: str  # to its head in the dependency tree
    start: int
    end: int

    @property
    def is_word(self) -> bool:
        return self.word[0].isalnum() and self.word != "n't"


class Tagger:
    """Runs spaCy once on each distinct text. At two bytes a token, all of VisDial stays cached."""

    def __init__(self) -> None:
        self._nlp = _load()
        labels = self._nlp.pipe_labels
        self._names = ["", *labels["tagger"], *labels["parser"]]
        self._codes = {name: code for code, name in enumerate(self._names)}
        self._parses: dict[bool, dict[str, bytes]] = {False: {}, True: {}}

    def prepare(self, texts: Iterable[str], are_questions: bool) -> None:
        """Tag and cache the new `texts` in batches, which is much faster than one by one."""
        from spacy.tokens import Doc

        known = self._parses[are_questions]
        new = [text for text in dict.fromkeys(texts) if text not in known]
        docs = (Doc(self._nlp.vocab, words=_as_edited_prose(text, are_questions)) for text in new)
        for text, doc in zip(new, self._nlp.pipe(docs, batch_size=_BATCH), strict=True):
            known[text] = bytes(self._codes.get(name, 0) for t in doc for name in (t.tag_, t.dep_))

    def tokens(self, text: str, is_question: bool) -> tuple[Token, ...]:
        if text not in self._parses[is_question]:
            self.prepare([text], is_question)
        codes, names = self._parses[is_question][text], self._names
        return tuple(
            Token(word, names[codes[2 * i]], names[codes[2 * i + 1]], start, end)
            for i, (word, start, end) in enumerate(_split(text))
        )


def _split(text: str) -> list[tuple[str, int, int]]:
    """A text's (token, start, end), without closing marks, which only some VisDial files have."""
    matches = zip(range(MAX_TOKENS), _TOKEN.finditer(text, 0, MAX_CHARACTERS), strict=False)
    found = [(m[0].lower().replace("’", "'"), *m.span()) for _, m in matches]  # noqa: RUF001
    while found and found[-1][0] in ".?!":
        found.pop()
    return found


def _as_edited_prose(text: str, is_question: bool) -> list[str]:
    """A text's tokens with a capital and a closing mark, as in spaCy's training data."""
    words = [word if word.isprintable() else "-" for word, _, _ in _split(text)]
    words = [w.capitalize() if i == 0 or w == "i" else w for i, w in enumerate(words)]
    return [*words, "?" if is_question else "."]


def _load() -> "Language":
    download = f"python -m spacy download {MODEL}"
    try:
        import spacy
    except ModuleNotFoundError:
        hint = f"run: pip install 'corefnmn[label]' && {download}"
        raise NmnError("labelling needs spaCy, which is not installed", hint=hint) from None
    try:
        return spacy.load(MODEL, exclude=["ner", "lemmatizer", "attribute_ruler", "senter"])
    except OSError:
        hint = f"{download}, or install spacy-model-{MODEL} from conda-forge"
        raise NmnError(f"labelling needs spaCy's English model {MODEL}", hint=hint) from None

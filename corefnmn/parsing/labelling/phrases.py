"""The noun phrases of a parsed text.

spaCy's own noun chunks go wrong on chat: "is bus moving", "is the table wood". So each token gets
one letter, from its word, its tag and its place in the parse, and phrases are patterns of letters.

    D determiner   C number   J modifier   N noun   A attribute ("color")   S the 's of an owner
    P pronoun      O possessive pronoun    B be     I preposition           f of
    & and, or      W asking word           V verb   R adverb                x anything else
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from corefnmn.parsing.labelling import words
from corefnmn.parsing.labelling.tagging import Token

_NOUNS = r"C*(?:R?J(?:[&,]{1,2}(?=R?J))?)*N+(?:JN+)?"
_PHRASE = re.compile(rf"P|(?P<owner>O|D*{_NOUNS}S)(?:{_NOUNS})?|D*{_NOUNS}")
_COUNTING = re.compile(
    r"\bhow many\b|^(?:\w+ )?(?:count|number) of\b|^count\b"
    r"|\bthere more than\b"
)
_EXISTENTIAL = re.compile(
    r"^(?:\w+ )?(?:is|are|was|were) there\b|^(?:\w+ )?there (?:is|are)\b"
    r"|^(?:is |are |and )?any|^(?:how|what) about\b"
    r"|^(?:is|are) (?!it |he |she |they ).* (?:around|nearby)$"
)
_LETTER_OF_TAG = {
    "NN": "N",
    "JJ": "J",
    "CD": "C",
    "VB": "V",
    "RB": "R",
    "IN": "I",
    "RP": "I",
    "CC": "&",
}
_MODIFIERS = ("amod", "compound", "nmod")
_LEFT_OUT_OF_TEXT = words.DETERMINERS | words.OTHER | words.UNCOUNTED
_NEVER_NOUNS = words.AUXILIARIES | words.DENIALS | words.SEEING | {"yes", "yeah", "yep", "maybe"}


@dataclass(frozen=True)
class Phrase:
    """A noun phrase or a pronoun."""

    start: int  # its tokens are start:end, with its determiner and its owner
    end: int
    words: tuple[Token, ...]  # those that a module reads; the last is the head
    head: str  # in the singular
    is_plural: bool = False
    is_pronoun: bool = False
    is_other: bool = False  # "other dogs", "anyone else"
    determiner: str | None = None
    owner: "Phrase | None" = None  # "his hat", "the man's hat"

    @property
    def is_thing(self) -> bool:
        """Whether it names something in the picture, and not the picture or its weather."""
        return self.head not in words.PICTURE and self.words[-1].word not in words.AMBIENT


@dataclass(frozen=True)
class Sentence:
    """A caption, question or answer, with its noun phrases."""

    text: str
    tokens: tuple[Token, ...]
    words: tuple[str, ...]
    letters: str  # one for each token, from the table at the top of this file
    phrases: tuple[Phrase, ...]
    is_counting: bool
    is_existential: bool  # it asks if, or how often, something is there

    def quote(self, phrase: Phrase) -> str:
        """A phrase as the text spells it, without the "many" of "how many"."""
        start = phrase.start
        if self.words[start] == "many" and phrase.end > start + 1:
            start += 1
        return self.text[self.tokens[start].start : self.tokens[phrase.end - 1].end]

    def is_definite(self, phrase: Phrase) -> bool:
        """Whether a phrase speaks of something already known, as "the bus" does.

        Chat drops articles, so the noun of "what color is bus" is definite. That of "is he wearing
        glasses" is not.
        """
        if phrase.determiner or phrase.owner:
            return phrase.determiner in (*words.DEFINITE, "both", "all", None)
        if phrase.head in words.SOMEBODY or self.letters[phrase.start] == "C":
            return False
        before = self.letters[: phrase.start]
        if before.endswith(("I", "f")) and not phrase.is_plural:
            return True
        is_first = not re.search("[NPO]", before)
        return is_first and not self.is_existential

    def is_predicate(self, phrase: Phrase) -> bool:
        """Whether a phrase says what the subject is, and so names no second thing.

        Examples: "is it a kitten", "is the boy a teen or a child", "what kind of dog is it".
        """
        before, after = self.letters[: phrase.start], self.letters[phrase.end :]
        if re.search(r"WA?f?$", before) and re.match(r"BP(?![VJR]*[VI])|PB$", after):
            return True
        return bool(re.search(r"(BP|PB|^BD?J*N+)x?(D?J*N*&)?$", before))


def analyse(text: str, tokens: tuple[Token, ...]) -> Sentence:
    """Find a tagged text's noun phrases, and whether it asks for a count or for existence."""
    letters = _letters(tokens)
    phrases: list[Phrase] = []
    for match in _PHRASE.finditer(letters):
        phrase = _phrase_with_owner(tokens, letters, match)
        last = phrases[-1] if phrases else None
        if last and last.head in words.QUANTITIES and letters[last.end : phrase.start] == "f":
            if not phrase.is_pronoun:  # "a herd of sheep" is the sheep
                is_plural = phrase.is_plural or last.is_plural or last.head in ("herd", "flock")
                phrase = replace(phrase, start=last.start, is_plural=is_plural)
            phrases.pop()
        phrases.append(phrase)
    said = tuple(token.word for token in tokens)
    is_counting = bool(_COUNTING.search(" ".join(said)))
    is_existential = is_counting or bool(_EXISTENTIAL.search(" ".join(said)))
    is_existential |= "W" not in letters and not words.SEEING.isdisjoint(said)
    return Sentence(
        text=text,
        tokens=tokens,
        words=said,
        letters=letters,
        phrases=tuple(phrases),
        is_counting=is_counting,
        is_existential=is_existential,
    )


def _phrase_with_owner(tokens: Sequence[Token], letters: str, match: re.Match[str]) -> Phrase:
    start, end = match.span()
    if not match["owner"]:
        return _simple_phrase(tokens, letters, start, end)
    middle = match.end("owner")
    owner = _simple_phrase(tokens, letters, start, middle - (letters[middle - 1] == "S"))
    if middle == end:
        return owner
    return replace(_simple_phrase(tokens, letters, middle, end), start=start, owner=owner)


def _simple_phrase(tokens: Sequence[Token], letters: str, start: int, end: int) -> Phrase:
    first, last = tokens[start], tokens[end - 1]
    if letters[start] in "PO":
        pronoun = words.PRONOUNS[first.word]
        return Phrase(
            start, end, words=(first,), head=pronoun, is_plural=pronoun == "they", is_pronoun=True
        )
    head = words.singular(last.word)
    end += end < len(tokens) and tokens[end].word == "else"
    inside = tokens[start:end]
    is_counted = any(t.tag == "CD" and t.word not in ("1", "one") for t in inside[:2])
    is_other = any(t.word in words.OTHER for t in inside)
    is_other |= [t.word for t in inside[:2]] == ["any", "more"]
    read = tuple(t for t in inside if t.is_word and t.word not in _LEFT_OUT_OF_TEXT)
    return Phrase(
        start,
        end,
        words=read or (last,),
        head=head,
        is_plural=head != last.word or last.tag == "NNS" or is_counted,
        is_other=is_other and first.word != "each",
        determiner=next((t.word for t in reversed(inside) if t.word in words.DETERMINERS), None),
    )


def _letters(tokens: Sequence[Token]) -> str:
    """A letter for each token, corrected where the whole sentence shows the tagger to be wrong."""
    letters = ""
    for _ in tokens:
        letters += _letter(tokens, letters)
    for side in re.finditer(r"I(D?[JN]{1,2})f", letters):  # "on top of", "to the left of"
        if all(t.word in words.SIDES for t in tokens[slice(*side.span(1))] if t.tag != "DT"):
            letters = letters[: side.start()] + "I" * len(side[0]) + letters[side.end() :]
    if re.fullmatch(r"B[JN][JN]", letters) and tokens[1].word not in words.AMBIENT:
        return "BNV"  # "is tub white"
    # "are these adults": the pronoun is the subject. "is the table wood": so is the first noun.
    if re.fullmatch(r"BDJ*N+(&J*N+)?", letters) and tokens[1].word in words.DEMONSTRATIVES:
        return "B" + ("P" if tokens[1].word in words.PRONOUNS else "x") + letters[2:]
    match = re.fullmatch(r"B(?:[DO]|D?N+S)J*N+(N)(&D?[JNV]+)?", letters)
    if match and (match[2] or tokens[1].word not in ("a", "an", "any")):
        return letters[: match.start(1)] + "V" * (len(letters) - match.start(1))
    return letters


def _is_mistagged_verb(token: Token, earlier: Sequence[Token]) -> bool:
    """Whether a last "noun" is really a verb, as in "a zebra standing" and "a jet plane flies"."""
    if token.word.endswith("ing"):
        return words.singular(earlier[-1].word) in words.LIVING
    opening = next((t.word for t in reversed(earlier) if t.tag[:2] not in ("NN", "JJ")), None)
    is_few = any(t.word in words.UNCOUNTED | words.QUANTITIES for t in earlier[-3:])
    return token.tag == "NNS" and opening in ("a", "an") and not is_few


def _letter(tokens: Sequence[Token], before: str) -> str:
    """The letter of the next token, given the letters `before` of the tokens before it."""
    at = len(before)
    earlier, token, following = tokens[:at], tokens[at], next(iter(tokens[at + 1 :]), None)
    word, noun = token.word, words.singular(token.word)
    next_tag = following.tag if following else ""
    is_followed = next_tag.startswith(("NN", "JJ", "CD"))  # by more of a noun phrase
    is_opened = before.endswith(("D", "O", "S"))
    if word in words.POSSESSIVES and (is_followed or word != "her"):
        return "O"
    if word in words.DEMONSTRATIVES and not is_followed:
        return "P" if word in words.PRONOUNS else "x"
    if word in words.DETERMINERS:
        return "D"
    if word in words.PRONOUNS:
        return "P"
    if word in ("'s", "'") and before.endswith("N") and (token.tag == "POS" or is_followed):
        return "S"
    if word in words.BE:
        return "B"
    if word in words.ASKING:
        return "W"
    if word == "of":
        return "I" if before.endswith("I") else "f"  # "left of", "inside of"
    if word == ",":
        return ","
    if word == "to" and (token.tag == "IN" or next_tag in ("DT", "PRP", "PRP$")):
        return "I"
    if word in ("left", "right") and following and following.word == "of" and not is_opened:
        return "I"
    if word in words.SIDES and following and following.word == "of":
        return "N"
    if word == "next" and not is_opened:
        return "I"
    if not token.is_word or word in _NEVER_NOUNS or word in words.FILLERS:
        return "x"
    if noun in words.ATTRIBUTES and not token.tag.startswith("V"):
        return "A"
    if word in ("one", "1", "ones") and not is_followed:
        return "N" if re.search(r"DJ*$", before) else "C"
    if word in words.COLOURS and (word != "orange" or is_followed or before.endswith(("N", "P"))):
        return "J" if is_followed or not before.endswith("N") else "V"
    letter = _LETTER_OF_TAG.get(token.tag[:2], "x")
    if letter == "V" and token.tag in ("VBG", "VBN", "VBD") and is_followed:
        is_modifier = token.relation in _MODIFIERS and not before.endswith(("N", "P"))
        return "J" if is_opened or is_modifier else "V"
    if letter in "VJ" and is_opened and not is_followed:
        return "N" if letter == "V" or word != "same" else "J"  # "the remote", "any swings"
    if (
        letter == "N"
        and before.endswith("N")
        and not is_followed
        and _is_mistagged_verb(token, earlier)
    ):
        return "V"
    if letter == "J" and before.endswith("N") and token.relation not in _MODIFIERS:
        return "V"
    return letter

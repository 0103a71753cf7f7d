"""The alternatives that a question offers, as in "is it wood or plastic?". This needs no torch."""

from corefnmn.parsing.labelling import words as english
from corefnmn.text.lexicon import split

_LONGEST = 3  # words of an alternative
_BREAKS = (
    english.DETERMINERS
    | english.AUXILIARIES
    | english.PRONOUNS.keys()
    | english.SEEMING
    | english.ASKING
    | english.set_of(", or of in on at to for with from by like than have has made more think you")
)
_OF_EXISTENCE = english.set_of("any there see either anything anyone")


def offered(text: str, subject: str) -> tuple[str, ...]:
    """The alternatives around the last "or", or none. `subject` is the noun that is asked about."""
    words = [word for part in text.split(",") for word in (",", *split(part))]
    if "or" not in words[2:-1] or not _OF_EXISTENCE.isdisjoint(words):
        return ()
    place = len(words) - 1 - words[::-1].index("or")
    before, after = words[:place], words[place + 1 :]
    while after and after[0] in _BREAKS:
        del after[0]
    if after in ([], ["not"], ["something"], ["what"]):
        return ()
    while before and before[-1] == ",":
        before.pop()
    last = _run(after)
    first = _run(before[::-1])[::-1]
    has_article = "".join(before[-len(first) - 1 : -len(first)]) in ("a", "an")
    if not has_article and first:  # "is the shirt white or light blue": the subject is no part
        ends = [i for i, word in enumerate(first[:-1]) if word in subject.split()]
        first = first[ends[-1] + 1 :] if ends else first[-len(last) :]
    return (" ".join(first), " ".join(last)) if first and first != last else ()


def _run(words: list[str]) -> list[str]:
    end = next((i for i, word in enumerate(words) if word in _BREAKS), len(words))
    return words[: min(end, _LONGEST)]

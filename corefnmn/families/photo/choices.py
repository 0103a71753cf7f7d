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
    | english.set_of("maybe perhaps rather picture photo image scene")
)
_OF_EXISTENCE = english.set_of("any there see either anything anyone")
_SHADES = english.set_of("light dark pale bright")


def offered(text: str, subject: str) -> tuple[str, ...]:
    """The alternatives around the last "or", or none. `subject` is the noun that is asked about."""
    words = [word for part in text.split(",") for word in (",", *split(part))]
    if "or" not in words[2:-1] or not _OF_EXISTENCE.isdisjoint(words):
        return ()
    place = len(words) - 1 - words[::-1].index("or")
    before, after = words[:place], words[place + 1 :]
    if {before[-1], *after} == {"on", "off"}:
        return before[-1], after[0]
    while after and after[0] in _BREAKS:
        del after[0]
    if after in ([], ["not"], ["something"], ["what"]):
        return ()
    last = _run(after)
    earlier = _listed(before, subject, len(last), is_definite=words[place + 1] == "the")
    alternatives = tuple(dict.fromkeys(" ".join(item) for item in (*earlier, last)))
    return alternatives if alternatives[1:] else ()


def _listed(
    words: list[str], subject: str, usual_length: int, *, is_definite: bool
) -> list[list[str]]:
    """The alternatives before "or". In "what color is the shirt, red", the shirt is none."""
    items: list[list[str]] = []
    while words:
        if words[-1] == ",":
            words = words[:-1]
            continue
        item = _alternative_ending(words, subject, usual_length)
        words = words[: len(words) - len(item)]
        is_subject = items and words[-1] in english.DEFINITE and not is_definite
        if not item or is_subject or english.FILLERS.issuperset(item):
            break
        items.insert(0, item)
        if words[-1] != ",":
            break
    return items


def _alternative_ending(words: list[str], subject: str, usual_length: int) -> list[str]:
    """The alternative that these words end with. In "is the shirt white", the shirt is no part."""
    run = _run(words[::-1])[::-1]
    if not run or words[-len(run) - 1] in ("a", "an") or run[1:2] == ["and"]:
        return run
    if ends := [place for place, word in enumerate(run[:-1]) if word in subject.split()]:
        return run[ends[-1] + 1 :]
    has_shade = run[-1] in english.COLOURS and not _SHADES.isdisjoint(run[-2:-1])
    return run[-max(usual_length, 1 + has_shade) :]


def _run(words: list[str]) -> list[str]:
    end = next((i for i, word in enumerate(words) if word in _BREAKS), len(words))
    return words[: min(end, _LONGEST)]

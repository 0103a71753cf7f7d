"""From phrases to a program. There are few layouts, since a generator must learn them.

term      Find | Refer | Exclude(Refer) | Relocate(Find or Refer)
subject   term | Relocate(term) | term `|` term | term & Find | term & Relocate(term), once or twice
round     Describe(subject) | Exist(subject) | Count(subject)
caption   Find, and up to three times: & Relocate(Find)
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from corefnmn.parsing.labelling import words
from corefnmn.parsing.labelling.labels import Label
from corefnmn.parsing.labelling.modules import Antecedent, find_or_refer, module, related
from corefnmn.parsing.labelling.phrases import Phrase, Sentence
from corefnmn.parsing.labelling.tagging import Token

_CAPTION_PHRASES = 4
_STOP_WORDS = words.AUXILIARIES | words.DETERMINERS | words.FILLERS | words.SEEING | words.SEEMING
_STOP_WORDS |= words.PRONOUNS.keys()


def caption(sentence: Sentence) -> Label:
    """A caption's program: a Find for its first noun phrase, related to the next few."""
    nouns = [p for p in sentence.phrases if not p.is_pronoun]
    things = ([p for p in nouns if p.is_thing] or nouns)[:_CAPTION_PHRASES]
    if not things:
        return module("Find", _content_words(sentence) or _all_words(sentence))
    tree = module("Find", things[0].words)
    for last, phrase in pairwise(things):
        tree = related(
            tree, _content_words(sentence, last.end, phrase.start), module("Find", phrase.words)
        )
    return tree


def question(
    sentence: Sentence,
    things: Sequence[Phrase],
    antecedents: Mapping[Phrase, Antecedent],
    topic: Antecedent | None,
) -> Label:
    """A question's program.

    `things` are its phrases that name something in the picture. `topic` is what the dialog is
    about, for a question without a subject, such as "what color?".
    """
    if not things or _is_bare_choice(sentence, things):
        return _without_things(sentence, topic)
    terms = _terms(sentence, things)
    tree, rest = _subject(sentence, terms, antecedents)
    if sentence.is_counting or (sentence.is_existential and not _asks_attribute(sentence, things)):
        colours = [t for t in rest if t.word in words.COLOURS]
        if colours and len(terms) == 1:  # "how many of them are red"
            tree = related(tree, (), module("Find", colours))
        tree = module("Count" if sentence.is_counting else "Exist", None, tree)
    elif "W" in sentence.letters or (rest and (len(terms) == 1 or _is_open_question(sentence))):
        tree = module("Describe", rest or _all_words(sentence), tree)
    else:
        tree = module("Exist", None, tree)
    # A pronoun that is said twice is one module, and two references.
    made = {reference.text: reference for reference in tree.refers}
    again = [(p.owner or p).words[0].word for p in things if p not in terms and _has_pronoun(p)]
    return replace(tree, refers=tree.refers + tuple(made[w] for w in again if w in made))


def _asks_attribute(sentence: Sentence, things: Sequence[Phrase]) -> bool:
    """Whether it asks for an attribute and not existence: "can you see the type of pizza"."""
    return sentence.letters[: things[0].start].endswith("Af") or "OA" in sentence.letters


def _is_open_question(sentence: Sentence) -> bool:
    """Whether the question offers a choice or names an attribute, so yes or no will not do."""
    return "or" in sentence.words or bool(re.search("(?<!fD)A", sentence.letters))


def _is_bare_choice(sentence: Sentence, things: Sequence[Phrase]) -> bool:
    """Whether the nouns are only options: "boy or girl?", "is this a house or an office"."""
    if sentence.is_existential or "or" not in sentence.words or any(map(_has_pronoun, things)):
        return False
    return bool(re.match(r"(x*|B[Px]I?)D?J*[JN]N*&(D?J*[JN]N*)$", sentence.letters))


def _terms(sentence: Sentence, things: Sequence[Phrase]) -> list[Phrase]:
    """Choose the phrases that get modules: the first two, and one more if it has a pronoun."""
    is_choice = "or" in sentence.words and not sentence.is_existential
    terms = [things[0]]
    for phrase in things[1:]:
        if phrase.is_pronoun and any(t.words[0].word == phrase.words[0].word for t in terms):
            continue
        is_linked = bool(_linking_words(sentence, terms[-1], phrase))
        if _has_pronoun(phrase):
            if not (is_linked or _has_pronoun(terms[-1])):
                terms.pop()  # "what kind of dog is it"
            terms.append(phrase)
        elif len(terms) == 1 and is_linked and not is_choice:
            terms.append(phrase)
    return terms[:3]


def _subject(
    sentence: Sentence, terms: Sequence[Phrase], antecedents: Mapping[Phrase, Antecedent]
) -> tuple[Label, list[Token]]:
    """The modules that attend to what the question is about, and the words that they leave over."""
    first = terms[0]
    tree = _term(first, antecedents)
    used = {token for phrase in terms for token in sentence.tokens[phrase.start : phrase.end]}
    lead = re.search(r"(WB?x?V?)?([IR]*I)$", sentence.letters[: first.start])
    if lead and len(terms) == 1 and (link := _content_words(sentence, lead.start(2), first.start)):
        used.update(link)  # "is this in a park"
        if lead[1] and sentence.words[lead.start()] != "how":  # "what is on the table"
            tree = module("Relocate", link, tree)
    for before, phrase in pairwise(terms):
        link, other = _linking_words(sentence, before, phrase), _term(phrase, antecedents)
        used.update(link)
        if len(terms) == 2 and _are_coordinated(sentence, before, phrase):
            tree = module("Or", None, tree, other)
        elif before is first and not _has_pronoun(first) and _is_exclusion(link):
            tree = module("Exclude", first.words, other)
        else:
            tree = related(tree, link, other)
    rest = [token for token in _content_words(sentence) if token not in used]
    while rest and sentence.letters[(at := sentence.tokens.index(rest[-1]))] in "f&":
        if sentence.letters[at - 1 :] == "Vf":  # "what is it made of"
            break
        rest.pop()
    return tree, rest


def _term(phrase: Phrase, antecedents: Mapping[Phrase, Antecedent]) -> Label:
    """The modules for one noun phrase: "his hat" is Relocate[hat](Refer[his])."""
    if (owner := phrase.owner) and (owner in antecedents or not owner.is_pronoun):
        return module("Relocate", phrase.words, find_or_refer(owner.words, antecedents.get(owner)))
    tree = find_or_refer(phrase.words, antecedents.get(phrase))
    return module("Exclude", phrase.words, tree) if phrase.is_other and tree.refers else tree


def _without_things(sentence: Sentence, topic: Antecedent | None) -> Label:
    """The program of a question about the whole picture ("is it sunny"), or without a subject."""
    text_tokens = _content_words(sentence, of_picture=True) or _all_words(sentence)
    wholes = [p for p in sentence.phrases if not p.is_thing]
    is_general = "P" in sentence.letters or not words.OF_THE_WHOLE.isdisjoint(sentence.words)
    if wholes:
        subject = module("Find", wholes[0].words)
    else:
        subject = find_or_refer(text_tokens, topic if text_tokens and not is_general else None)
    if sentence.is_counting:
        return module("Count", None, subject)
    return module("Describe", text_tokens, subject)


def _linking_words(sentence: Sentence, before: Phrase, phrase: Phrase) -> list[Token]:
    """The words that relate two phrases: between them, or else after both ("what is he in")."""
    between = _content_words(sentence, before.end, phrase.start)
    if _are_coordinated(sentence, before, phrase):
        return between or _all_words(sentence)[:1]
    is_inverted = _has_pronoun(phrase) or sentence.letters.startswith("W")
    return _content_words(sentence, phrase.end) if is_inverted and not between else between


def _are_coordinated(sentence: Sentence, before: Phrase, phrase: Phrase) -> bool:
    """Whether only a comma, "and" or "or" stands between two phrases."""
    return bool(re.fullmatch(r"(,|,?&)(WR?)?", sentence.letters[before.end : phrase.start]))


def _is_exclusion(link: Sequence[Token]) -> bool:
    """Whether the linking words mean "besides" or "other than"."""
    said = [token.word for token in link]
    return not words.BESIDES.isdisjoint(said) or said[-2:] == ["other", "than"]


def _has_pronoun(phrase: Phrase) -> bool:
    return (phrase.owner or phrase).is_pronoun


def _content_words(
    sentence: Sentence, start: int = 0, end: int | None = None, of_picture: bool = False
) -> list[Token]:
    """The words that carry meaning, without "in the picture" unless `of_picture`."""
    idle: set[int] = set()
    for phrase in () if of_picture else sentence.phrases:
        if phrase.head in words.PICTURE and sentence.letters[: phrase.start].endswith(("I", "f")):
            idle.update(range(phrase.start - 1, phrase.end))
    kept = []
    for i, token in list(enumerate(sentence.tokens))[start:end]:
        is_meant = token.word == "to" and sentence.letters[i] == "I"
        is_meant |= token.word == "say" and i == len(sentence.tokens) - 1
        if token.is_word and i not in idle and (is_meant or token.word not in _STOP_WORDS):
            kept.append(token)
    return kept


def _all_words(sentence: Sentence) -> list[Token]:
    return [token for token in sentence.tokens if token.is_word]

"""What a dialog has mentioned so far, and which of it a phrase points back at.

Each mention adds to its entity's salience, which fades from round to round. A pronoun takes the
most salient entity that agrees with it.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from corefnmn.parsing.labelling import words
from corefnmn.parsing.labelling.modules import Antecedent
from corefnmn.parsing.labelling.phrases import Phrase, Sentence

_FADING = 0.5  # a round
_KINDS = {
    "male": words.MALE,
    "female": words.FEMALE,
    "person": words.PEOPLE,
    "animal": words.ANIMALS,
    "setting": words.PLACES | words.EVENTS | words.BACKDROPS,
}
_HUMAN = ("male", "female", "person")
_AGREEMENT = {  # how well each kind of noun suits a pronoun of its own number
    "he": {"male": 1, "female": 0.01, "person": 0.8, "animal": 0.3, "setting": 0, "thing": 0.01},
    "she": {"male": 0.01, "female": 1, "person": 0.6, "animal": 0.2, "setting": 0, "thing": 0.01},
    "it": {"male": 0.02, "female": 0.02, "person": 0.1, "animal": 1, "setting": 0.6, "thing": 1},
    "they": {"male": 1, "female": 1, "person": 1, "animal": 1, "setting": 0.3, "thing": 0.6},
}
_OTHER_NUMBER, _SINGULAR_THEY = 0.05, 0.15
_INANIMATE = 0.2  # a thing, where the question's words suit the living
_NAMED = 20  # the question itself names it
_CALLED_SO = 1.5  # this pronoun has stood for it before
_WIDER = {
    **dict.fromkeys(("person", "group", *words.SOMEBODY), words.LIVING - words.ANIMALS),
    **dict.fromkeys(("animal", "pet"), words.ANIMALS),
    "vehicle": words.VEHICLES,
    "room": words.ROOMS,
}
_MOST_ENTITIES = 100


@dataclass(eq=False)
class Entity:
    kind: str
    is_plural: bool
    antecedent: Antecedent  # its latest definite noun phrase, or else its first
    nouns: set[str] = field(default_factory=set)
    colours: frozenset[str] = frozenset()
    pronoun: str | None = None  # the latest that stood for it
    salience: float = 0
    standing: float = 0  # the part of its salience that does not fade: what the picture is of


def kind_of(noun: str) -> str:
    return next((kind for kind, nouns in _KINDS.items() if noun in nouns), "thing")


class Discourse:
    def __init__(self) -> None:
        self.round = 0
        self.entities: list[Entity] = []

    def __contains__(self, noun: object) -> bool:
        return any(noun in entity.nouns for entity in self.entities)

    def next_round(self) -> None:
        self.round += 1
        for entity in self.entities:
            entity.salience *= _FADING
        self.entities = sorted(self.entities, key=_prominence, reverse=True)[:_MOST_ENTITIES]

    def mention(self, phrase: Phrase, quoted: str, entity: Entity | None) -> Entity:
        """Note a noun phrase, of `entity` or else of a new one."""
        if entity is None:
            entity = Entity(kind_of(phrase.head), _is_plural(phrase), (self.round, quoted))
            self.entities.append(entity)
        elif entity.kind == "person":
            entity.kind = kind_of(phrase.head) if kind_of(phrase.head) in _HUMAN else "person"
        entity.antecedent = (self.round, quoted)
        entity.colours |= _colours(phrase)
        entity.nouns.add(phrase.head)
        return entity

    def focus(self) -> Entity | None:
        return max(self.entities, key=_prominence, default=None)

    def of_pronoun(
        self, pronoun: Phrase, sentence: Sentence, barred: Container[Entity]
    ) -> Entity | None:
        """`barred` are those that the sentence itself brings in: "is there a cap on it"."""
        is_animate = not words.ANIMATE.isdisjoint(sentence.words)
        predicates = {p.head for p in sentence.phrases if sentence.is_predicate(p)}
        is_human = any(kind_of(noun) in _HUMAN for noun in predicates)  # "is it a boy"
        subject = sentence.phrases[0]  # "does the tree have leaves on it"
        owner = subject.head if "have" in sentence.words[subject.end : pronoun.start] else None

        def score(entity: Entity) -> float:
            is_person = entity.kind in _HUMAN
            fit = 1 if is_human and is_person else _AGREEMENT[pronoun.head][entity.kind]
            if entity.is_plural != pronoun.is_plural:
                fit *= _SINGULAR_THEY if is_person and pronoun.is_plural else _OTHER_NUMBER
            fit *= _INANIMATE if is_animate and entity.kind in ("thing", "setting") else 1
            fit *= _NAMED if predicates & entity.nouns else 1  # "is it a big table"
            fit *= _CALLED_SO if entity.pronoun == pronoun.head else 1
            fit *= _NAMED if owner in entity.nouns else 1
            return fit * _prominence(entity)

        best = max((e for e in self.entities if e not in barred), key=score, default=None)
        if best:
            best.pronoun = pronoun.head
        return best

    def of_noun(self, phrase: Phrase, is_definite: bool) -> Entity | None:
        """What a repeated noun names, or a wider or narrower one: "the person" after "a man"."""
        if phrase.head in ("one", "1"):
            return self.focus() if is_definite else None
        noun, colours = _synonym(phrase.head), _colours(phrase)
        alike = [
            entity
            for entity in self.entities
            if entity.is_plural == _is_plural(phrase)
            and not (colours and entity.colours and colours.isdisjoint(entity.colours))
        ]
        same = [e for e in alike if noun in map(_synonym, e.nouns)]
        if not same and (is_definite or phrase.is_plural):
            same = [e for e in alike if _may_be(phrase.head, e, is_definite)]
        return max(same, key=_prominence, default=None)

    def besides(self, phrase: Phrase) -> Entity | None:
        """What "other dogs" sets aside."""
        noun = phrase.head
        same = [e for e in self.entities if noun in e.nouns or _may_be(noun, e, True)]
        return max(same, key=_prominence, default=None) or self.focus()


def _prominence(entity: Entity) -> float:
    return entity.salience + entity.standing


def _synonym(noun: str) -> str:
    return words.SYNONYMS.get(noun, noun)


def _colours(phrase: Phrase) -> frozenset[str]:
    return words.COLOURS.intersection(token.word for token in phrase.words[:-1])


def _is_plural(phrase: Phrase) -> bool:
    return phrase.is_plural or (phrase.head in words.QUANTITIES and phrase.head in words.LIVING)


def _may_be(noun: str, entity: Entity, is_definite: bool) -> bool:
    if noun in _WIDER:
        return not _WIDER[noun].isdisjoint(entity.nouns)
    kinds = {kind_of(noun), entity.kind}
    return is_definite and kinds <= set(_HUMAN) and kinds not in ({"male", "female"}, {"person"})

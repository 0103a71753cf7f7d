"""What a dialog has mentioned so far, and which of it a phrase points back at.

Each mention adds to its entity's salience, which fades from round to round. A pronoun takes the
most salient entity that agrees with it. What a question supposes ("is there a ball?") is forgotten
if the answer denies it.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from corefnmn.parsing.labelling import words
from corefnmn.parsing.labelling.modules import Antecedent
from corefnmn.parsing.labelling.phrases import Phrase, Sentence

_DECAY = 0.5  # of salience, in each round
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
# Factors on an entity's score as the antecedent of a pronoun
_OTHER_NUMBER, _SINGULAR_THEY = 0.05, 0.15
_INANIMATE = 0.2  # a thing, where the question's words suit the living
_NAMED = 20  # the question itself names it
_SAME_PRONOUN = 1.5  # this pronoun has stood for it before
_HYPONYMS = {
    **dict.fromkeys(("person", "group", *words.SOMEBODY), words.LIVING - words.ANIMALS),
    **dict.fromkeys(("animal", "pet"), words.ANIMALS),
    "vehicle": words.VEHICLES,
    "room": words.ROOMS,
}
_MOST_ENTITIES = 100


@dataclass(eq=False)
class Entity:
    """A thing in the picture that the dialog has mentioned."""

    kind: str
    is_plural: bool
    antecedent: Antecedent  # its latest definite noun phrase, or else its first
    nouns: set[str] = field(default_factory=set)
    colours: frozenset[str] = frozenset()
    pronoun: str | None = None  # the latest that stood for it
    salience: float = 0
    lasting_salience: float = 0  # never fades; the caption's entities have some


def kind_of(noun: str) -> str:
    """The class of a noun that decides which pronouns agree with it, such as male or animal."""
    return next((kind for kind, nouns in _KINDS.items() if noun in nouns), "thing")


class Discourse:
    """The entities that a dialog has mentioned so far. `noun in discourse` looks for a noun."""

    def __init__(self) -> None:
        self.round = 0
        self.entities: list[Entity] = []

    def __contains__(self, noun: object) -> bool:
        return any(noun in entity.nouns for entity in self.entities)

    def next_round(self) -> None:
        self.round += 1
        for entity in self.entities:
            entity.salience *= _DECAY
        self.entities = sorted(self.entities, key=_total_salience, reverse=True)[:_MOST_ENTITIES]

    def mention(self, phrase: Phrase, quoted: str, entity: Entity | None) -> Entity:
        """Record a noun phrase as a mention of `entity`, or of a new entity if that is None."""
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
        """The most salient entity: what the dialog is about now."""
        return max(self.entities, key=_total_salience, default=None)

    def resolve_pronoun(
        self, pronoun: Phrase, sentence: Sentence, excluded: Container[Entity]
    ) -> Entity | None:
        """The entity that a pronoun most likely stands for, which is noted on the entity.

        `excluded` are those that the sentence itself brings in: the cap in "is there a cap on it".
        """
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
            fit *= _SAME_PRONOUN if entity.pronoun == pronoun.head else 1
            fit *= _NAMED if owner in entity.nouns else 1
            return fit * _total_salience(entity)

        best = max((e for e in self.entities if e not in excluded), key=score, default=None)
        if best:
            best.pronoun = pronoun.head
        return best

    def resolve_noun(self, phrase: Phrase, is_definite: bool) -> Entity | None:
        """The known entity that a noun phrase names, if any.

        The noun may be the same, a synonym, or a wider or narrower one: "the person" for "a man".
        """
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
            same = [e for e in alike if _may_name(phrase.head, e, is_definite)]
        return max(same, key=_total_salience, default=None)

    def excluded_by(self, phrase: Phrase) -> Entity | None:
        """The entity that a phrase such as "other dogs" leaves out."""
        noun = phrase.head
        same = [e for e in self.entities if noun in e.nouns or _may_name(noun, e, True)]
        return max(same, key=_total_salience, default=None) or self.focus()


def _total_salience(entity: Entity) -> float:
    return entity.salience + entity.lasting_salience


def _synonym(noun: str) -> str:
    return words.SYNONYMS.get(noun, noun)


def _colours(phrase: Phrase) -> frozenset[str]:
    return words.COLOURS.intersection(token.word for token in phrase.words[:-1])


def _is_plural(phrase: Phrase) -> bool:
    return phrase.is_plural or (phrase.head in words.QUANTITIES and phrase.head in words.LIVING)


def _may_name(noun: str, entity: Entity, is_definite: bool) -> bool:
    """Whether a different noun can name this entity, as "animal" can name a dog."""
    if noun in _HYPONYMS:
        return not _HYPONYMS[noun].isdisjoint(entity.nouns)
    kinds = {kind_of(noun), entity.kind}
    return is_definite and kinds <= set(_HUMAN) and kinds not in ({"male", "female"}, {"person"})

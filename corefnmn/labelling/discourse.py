"""What a dialog has mentioned so far, and which of it a phrase points back at.

Each mention adds to its entity's salience, which fades from round to round (after Lappin and
Leass). A pronoun takes the most salient entity that agrees with it.
"""

from dataclasses import dataclass, field

from corefnmn.labelling import words
from corefnmn.labelling.phrases import Phrase, Sentence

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
    "it": {"male": 0.02, "female": 0.02, "person": 0.1, "animal": 1, "setting": 0.3, "thing": 1},
    "they": {"male": 1, "female": 1, "person": 1, "animal": 1, "setting": 0.3, "thing": 0.6},
}
_OTHER_NUMBER = 0.05
_GENERAL = {"person": _HUMAN, "animal": ("animal",), "pet": ("animal",)}
_GENERAL |= dict.fromkeys(words.SOMEBODY, _HUMAN)
_ANY = words.SOMETHING | {"one", "1", "other"}
_MOST_ENTITIES = 100


@dataclass(eq=False)
class Entity:
    kind: str
    is_plural: bool
    round: int  # of its latest noun phrase
    phrase: str
    nouns: set[str] = field(default_factory=set)
    is_supposed: bool = False  # only asked about: "is there a dog"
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
            is_plural = phrase.is_plural or phrase.head in words.QUANTITIES & words.PEOPLE
            entity = Entity(kind_of(phrase.head), is_plural, self.round, quoted)
            self.entities.append(entity)
        elif entity.kind == "person":
            entity.kind = kind_of(phrase.head) if kind_of(phrase.head) in _HUMAN else "person"
        entity.round, entity.phrase = self.round, quoted
        entity.nouns.add(phrase.head)
        return entity

    def focus(self) -> Entity | None:
        return max(self.entities, key=_prominence, default=None)

    def of_pronoun(self, pronoun: Phrase, sentence: Sentence) -> Entity | None:
        is_animate = not words.ANIMATE.isdisjoint(sentence.words)
        named = {phrase.head for phrase in sentence.phrases if _is_predicate(phrase, sentence)}

        def score(entity: Entity) -> float:
            fit = _AGREEMENT[pronoun.head][entity.kind]
            fit *= 1 if entity.is_plural == pronoun.is_plural else _OTHER_NUMBER
            fit *= 0.2 if is_animate and entity.kind in ("thing", "setting") else 1
            fit *= 20 if named & entity.nouns else 1  # "is it a big table"
            return fit * _prominence(entity)

        return max(self.entities, key=score, default=None)

    def of_noun(self, phrase: Phrase) -> Entity | None:
        """What a repeated noun names, or a wider or narrower one: "the person" after "a man"."""
        if phrase.head in _ANY:
            return self.focus() if phrase.determiner in words.DEFINITE else None
        alike = [e for e in self.entities if e.is_plural == phrase.is_plural]
        same = [e for e in alike if phrase.head in e.nouns]
        kind = kind_of(phrase.head)
        if not same and phrase.determiner in (*words.DEFINITE, None):
            same = [e for e in alike if _may_be(phrase.head, kind, e)]
        return max(same, key=_prominence, default=None)

    def besides(self, phrase: Phrase) -> Entity | None:
        """What "other dogs" sets aside."""
        kinds = _GENERAL.get(phrase.head, ())
        same = [e for e in self.entities if phrase.head in e.nouns or e.kind in kinds]
        return max(same, key=_prominence, default=None) or self.focus()


def _prominence(entity: Entity) -> float:
    return entity.salience + entity.standing


def _may_be(noun: str, kind: str, entity: Entity) -> bool:
    if noun in _GENERAL:
        return entity.kind in _GENERAL[noun]
    if kind in _HUMAN and entity.kind in _HUMAN:
        return kind == entity.kind != "person" or (kind == "person") != (entity.kind == "person")
    return False


def _is_predicate(phrase: Phrase, sentence: Sentence) -> bool:
    before, after = sentence.letters[: phrase.start], sentence.letters[phrase.end :]
    return before.endswith("BP") or after.startswith(("BP", "PB"))

"""One dialog, labelled turn by turn."""

from collections.abc import Callable

from corefnmn.labelling import layouts, words
from corefnmn.labelling.discourse import Discourse, Entity
from corefnmn.labelling.expletives import is_expletive
from corefnmn.labelling.labels import Label
from corefnmn.labelling.phrases import Phrase, Sentence

# The salience of a text's first phrase, and of each later one
_CAPTION = (1.0, 0.3)
_QUESTION = (1.0, 0.4)
_ANSWER = (0.4, 0.2)
_STANDING = 0.15  # the share of a caption's that never fades


class Conversation:
    """Call `ask` for each question and `hear` for each answer that is known.

    Without a caption the pool is empty in round 1, so that round's program has no Refer.
    """

    def __init__(self, read: Callable[[str, bool], Sentence], caption: str | None) -> None:
        self._read, self._discourse = read, Discourse()
        self._has_pool = caption is not None
        self._supposed: list[Entity] = []  # by the latest question: "is there a dog"
        self.caption = None if caption is None else self._open(read(caption, False))

    def ask(self, question: str) -> Label:
        sentence, discourse = self._read(question, True), self._discourse
        focus = discourse.focus()
        topic = (focus.round, focus.phrase) if focus else None
        discourse.next_round()
        known = set(discourse.entities)
        things, antecedents = self._follow(sentence, _QUESTION)
        if not self._has_pool:
            things, antecedents = [p for p in things if not p.is_pronoun], {}
        self._supposed = [e for e in discourse.entities if e not in known and e.is_supposed]
        self._has_pool = True
        return layouts.question(sentence, things, antecedents, topic)

    def hear(self, answer: str) -> None:
        sentence, discourse = self._read(answer, False), self._discourse
        if words.DENIALS.intersection(sentence.words[:3]):
            discourse.entities = [e for e in discourse.entities if e not in self._supposed]
        self._supposed = []
        self._follow(sentence, _ANSWER)

    def _open(self, caption: Sentence) -> Label:
        self._follow(caption, _CAPTION)
        label = layouts.caption(caption)
        entities = self._discourse.entities
        if not entities:  # a pronoun must have something to mean
            entities.append(Entity("thing", False, 0, label.program.text or "", salience=0.1))
        for entity in entities:
            entity.standing = _STANDING * entity.salience
        return label

    def _follow(
        self, sentence: Sentence, weights: tuple[float, float]
    ) -> tuple[list[Phrase], dict[Phrase, layouts.Antecedent]]:
        """Note a text's mentions. Returns its phrases that name things, and their antecedents."""
        discourse = self._discourse
        is_existential = layouts.is_existential(sentence)
        things: list[Phrase] = []
        antecedents: dict[Phrase, layouts.Antecedent] = {}
        earlier = {entity: (entity.round, entity.phrase) for entity in discourse.entities}
        for whole in sentence.phrases:
            for phrase in (whole.owner, whole):
                if phrase is None or not phrase.is_thing:
                    continue
                if phrase.is_pronoun:
                    if is_expletive(sentence, phrase.end - 1, discourse):
                        continue
                    entity = discourse.of_pronoun(phrase, sentence)
                    if entity is None:
                        continue
                    antecedents[phrase] = earlier.get(entity, (entity.round, entity.phrase))
                else:
                    is_definite = phrase.determiner in words.DEFINITE or phrase.owner is not None
                    is_definite |= phrase.determiner is None and not is_existential
                    same = None if phrase.is_other else discourse.of_noun(phrase)
                    source = discourse.besides(phrase) if phrase.is_other else same
                    if source in earlier and (is_definite or phrase.is_other):
                        antecedents[phrase] = earlier[source]
                    entity = discourse.mention(
                        phrase, sentence.quote(phrase.start, phrase.end), same
                    )
                    entity.is_supposed = same is None and phrase.determiner not in words.DEFINITE
                entity.salience += weights[bool(things)]
                if phrase is whole:
                    things.append(phrase)
        return things, antecedents

"""Labels one dialog, round by round, keeping track of what it has mentioned."""

from collections.abc import Callable

from corefnmn.parsing.labelling import layouts, words
from corefnmn.parsing.labelling.discourse import Discourse, Entity
from corefnmn.parsing.labelling.expletives import is_expletive
from corefnmn.parsing.labelling.labels import Label
from corefnmn.parsing.labelling.modules import Antecedent
from corefnmn.parsing.labelling.phrases import Phrase, Sentence

# The salience of a text's first phrase, and of each later one
_CAPTION = (1.0, 0.3)
_QUESTION = (1.0, 0.4)
_ANSWER = (0.4, 0.2)
_LASTING_SHARE = 0.15  # the share of a caption entity's salience that never fades


class Conversation:
    """Labels one dialog. Call `ask` for each question, and `add_answer` for each known answer.

    `read(text, is_question)` parses a text. Without a caption the pool is empty in round 1, so that
    round's program has no Refer.
    """

    def __init__(self, read: Callable[[str, bool], Sentence], caption: str | None) -> None:
        self._read, self._discourse = read, Discourse()
        self._hypothetical: list[Entity] = []  # an answer may deny them: "is there a dog"
        self._fallback: Antecedent | None = None  # if no entity fits; None while the pool is empty
        self.caption = None if caption is None else self._label_caption(read(caption, False))

    def ask(self, question: str) -> Label:
        """Start the next round, and return the label of its question."""
        sentence, discourse = self._read(question, True), self._discourse
        focus = discourse.focus()
        topic = focus.antecedent if focus else self._fallback
        discourse.next_round()
        things, antecedents = self._resolve_mentions(sentence, _QUESTION)
        if topic is None:
            things, antecedents = [p for p in things if not p.is_pronoun], {}
        label = layouts.question(sentence, things, antecedents, topic)
        self._fallback = self._fallback or (discourse.round, question)
        return label

    def add_answer(self, answer: str) -> None:
        """Note what an answer mentions. A denial drops the entities that the question named."""
        sentence, discourse = self._read(answer, False), self._discourse
        if words.DENIALS.intersection(sentence.words[:3]):
            discourse.entities = [e for e in discourse.entities if e not in self._hypothetical]
        self._resolve_mentions(sentence, _ANSWER)

    def _label_caption(self, caption: Sentence) -> Label:
        self._resolve_mentions(caption, _CAPTION)
        self._hypothetical, self._fallback = [], (0, caption.text)
        for entity in self._discourse.entities:
            entity.lasting_salience = _LASTING_SHARE * entity.salience
        return layouts.caption(caption)

    def _resolve_mentions(
        self, sentence: Sentence, weights: tuple[float, float]
    ) -> tuple[list[Phrase], dict[Phrase, Antecedent]]:
        """Record a text's mentions. Returns the phrases that name things, and their antecedents.

        `weights` is the salience that its first mention adds, and that each later one adds.
        """
        discourse = self._discourse
        earlier = {entity: entity.antecedent for entity in discourse.entities}
        things: list[Phrase] = []
        antecedents: dict[Phrase, Antecedent] = {}
        mentioned: list[Entity] = []
        self._hypothetical = []
        for whole in sentence.phrases:
            for phrase in filter(None, (whole.owner, whole)):
                if not phrase.is_thing or is_expletive(sentence, phrase, discourse):
                    continue
                if phrase.is_pronoun:
                    excluded = self._hypothetical if weights is _QUESTION else ()
                    entity = discourse.resolve_pronoun(phrase, sentence, excluded)
                    antecedent = (
                        earlier.get(entity, entity.antecedent) if entity else self._fallback
                    )
                else:
                    entity, source = self._resolve_noun(phrase, sentence)
                    antecedent = earlier.get(source) if source else None
                if antecedent:
                    antecedents[phrase] = antecedent
                if entity:
                    entity.salience += weights[bool(mentioned)]
                    mentioned.append(entity)
                if phrase is whole:
                    things.append(phrase)
        return things, antecedents

    def _resolve_noun(
        self, phrase: Phrase, sentence: Sentence
    ) -> tuple[Entity | None, Entity | None]:
        """The entity that a noun phrase mentions, and the entity that it refers back to.

        They differ for "other dogs", and either may be None.
        """
        discourse = self._discourse
        is_definite = sentence.is_definite(phrase)
        same = None if phrase.is_other else discourse.resolve_noun(phrase, is_definite)
        source = discourse.excluded_by(phrase) if phrase.is_other else same if is_definite else None
        if phrase.determiner == "no" or phrase.head in words.SOMETHING:
            return None, source
        if sentence.is_predicate(phrase):  # "is it a kitten" brings in no second animal
            return None, None
        if same and not (is_definite and phrase.determiner):  # it keeps its better name
            return same, source
        entity = discourse.mention(phrase, sentence.quote(phrase), same)
        if not is_definite:
            self._hypothetical.append(entity)
        return entity, source

"""English to programs by rules: the labeller's layouts, fitted to what the photo modules can do."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from corefnmn.families.photo import adapting, nouns
from corefnmn.families.photo.adapting import Adapter, UnanswerableError
from corefnmn.parsing.interface import QuestionParser, Utterance, WrittenTurn
from corefnmn.parsing.labelling import words as english
from corefnmn.parsing.labelling.conversation import Conversation
from corefnmn.parsing.labelling.labeller import Labeller
from corefnmn.text.lexicon import split
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_ABILITIES = "this model finds, counts, places and describes things"
_load_labeller = cache(Labeller)


class EarlierTurn(NamedTuple):
    """A caption or a round, as the rules need it."""

    text: str  # for one that was written, English that names the things that it looks for
    is_caption: bool
    found: list[str]  # the nouns of its Finds
    answer: str | None


History = tuple[EarlierTurn, ...]


class RuleParser(QuestionParser[History, Utterance]):
    """Parses English by rules, with spaCy.

    A question that the modules cannot answer is declined, with the cause.
    """

    def __init__(self) -> None:
        self._labeller = _load_labeller()

    def empty_history(self) -> History:
        return ()

    def parse(self, questions: Sequence[str], histories: Sequence[History]) -> list[Utterance]:
        return list(map(self._parse_question, questions, histories))

    def parse_caption(self, caption: str) -> Utterance:
        label = self._labeller.conversation(caption).caption
        assert label is not None
        try:
            program = adapting.caption(label.program, split(caption))
        except UnanswerableError as error:
            raise NmnError(
                f'cannot read the caption "{shortened(caption)}": {error}',
                hint='name some things, as in "a dog on a couch", '
                "or give a program, as in Find[dog]",
            ) from None
        return _utterance(caption, program, is_caption=True)

    def remember(
        self, history: History, turn: Utterance | WrittenTurn, answer: str | None
    ) -> History:
        if isinstance(turn, WrittenTurn):
            steps = tuple(turn.steps.values())
        else:
            steps = lower(turn.statements).steps
        found = [nouns.phrase(step.text or "") for step in steps if step.module == "Find"]
        things = " and ".join(f"a {noun}" for noun in found) or "it"
        stand_in = things if turn.is_caption else f"is there {things}"
        text = stand_in if isinstance(turn, WrittenTurn) else turn.text
        return (*history, EarlierTurn(text, turn.is_caption, found, answer))

    def _parse_question(self, text: str, history: History) -> Utterance:
        quoted = f'"{shortened(text.strip())}"'
        found = [noun for turn in history for noun in turn.found]
        adapter = Adapter(split(text), found, has_pool=bool(history))
        try:
            if "[" in text:
                raise UnanswerableError(
                    "it looks like a program, which is for nmn run or dialog.run"
                )
            program = adapter.round(self._conversation(history).ask(text).program)
        except UnanswerableError as error:
            return _utterance(text, None, [f"cannot answer {quoted}: {error}; {_ABILITIES}"])
        return _utterance(text, program, [f"{quoted}: {note}" for note in adapter.notes])

    def _conversation(self, history: History) -> Conversation:
        """The labeller's state after these turns. It keeps its parses, so this is quick."""
        caption = next((turn.text for turn in history if turn.is_caption), None)
        conversation = self._labeller.conversation(caption)
        for turn in history:
            if not turn.is_caption:
                conversation.ask(turn.text)
                conversation.add_answer(turn.answer or "")
        return conversation


def _utterance(
    text: str, program: Node | None, warnings: Sequence[str] = (), *, is_caption: bool = False
) -> Utterance:
    """Wrap a parsed sentence. Each module attends evenly to the words of its own text."""
    words, rows = split(text), []
    for node in Program([] if program is None else [program]).nodes():
        own = (node.text or "").replace(",", " ").split()
        rows.append([not {word, english.singular(word)}.isdisjoint(own) for word in words])
    marks = np.array(rows, np.float32).reshape(-1, len(words))
    return Utterance(
        text=text,
        program=program,
        is_caption=is_caption,
        words=words,
        attention=marks / marks.sum(1, keepdims=True).clip(min=1),
        warnings=tuple(warnings),
    )

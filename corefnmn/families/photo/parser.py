"""English to programs: the labeller's layouts, fitted to what the photo modules can do."""

from collections.abc import Sequence

import numpy as np

from corefnmn.core.results import Round
from corefnmn.families.photo import adapting, nouns
from corefnmn.families.photo.adapting import Adapter, UnanswerableError
from corefnmn.inference.utterances import Utterance
from corefnmn.parsing.labelling import words as english
from corefnmn.parsing.labelling.conversation import Conversation
from corefnmn.parsing.labelling.labeller import Labeller
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.parsing.word_parser import Reading
from corefnmn.text.lexicon import checked_words
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Node

_CAN = "this model finds, counts, places and describes things"


def question(labeller: Labeller, text: str, turns: Sequence[Round]) -> Utterance:
    words, quoted = checked_words(text), f'"{shortened(text.strip())}"'
    turns = [turn for turn in turns if turn.kind != "peek"]
    adapter = Adapter(words, [noun for turn in turns for noun in _found(turn)], bool(turns))
    try:
        if "[" in text:
            raise UnanswerableError("it looks like a program, which is for nmn run or dialog.run")
        program = adapter.round(_after(labeller, turns).ask(text).program)
    except UnanswerableError as error:
        return _utterance(text, words, None, [f"cannot answer {quoted}: {error}; {_CAN}"])
    return _utterance(text, words, program, [f"{quoted}: {note}" for note in adapter.notes])


def caption(labeller: Labeller, text: str) -> Utterance:
    words, label = checked_words(text, "caption"), labeller.conversation(text).caption
    assert label is not None
    try:
        program = adapting.caption(label.program, words)
    except UnanswerableError as error:
        hint = 'name some things, as in "a dog on a couch", or give a program, as in Find[dog]'
        raise NmnError(f'cannot read the caption "{shortened(text)}": {error}', hint=hint) from None
    return _utterance(text, words, program, [], Start.CAPTION)


def _found(turn: Round) -> list[str]:
    return [nouns.phrase(step.text or "") for step in turn.steps if step.module == "Find"]


def _after(labeller: Labeller, turns: Sequence[Round]) -> Conversation:
    """Parses are kept, so this is quick. A written statement is told by the things it looks for."""

    def things(turn: Round) -> str:
        return " and ".join(f"a {noun}" for noun in _found(turn)) or "it"

    opening = next((t.question or things(t) for t in turns if t.kind == "caption"), None)
    conversation = labeller.conversation(opening)
    for turn in turns:
        if turn.kind == "round":
            conversation.ask(turn.question or f"is there {things(turn)}")
            conversation.hear(turn.answer or "")
    return conversation


def _utterance(
    text: str,
    words: tuple[str, ...],
    program: Node | None,
    warnings: list[str],
    start: Start = Start.LATER_ROUND,
) -> Utterance:
    """A module attends evenly to the words that its text has."""
    rows = []
    for node in Program([] if program is None else [program]).nodes():
        own = (node.text or "").replace(",", " ").split()
        rows.append([not {word, english.singular(word)}.isdisjoint(own) for word in words])
    marks = np.array(rows, np.float32).reshape(-1, len(words))
    attention = marks / marks.sum(1, keepdims=True).clip(min=1)
    reading = Reading(Prompt((), start), program, program, None, attention)
    return Utterance(text, words, reading, tuple(warnings), start is Start.CAPTION)

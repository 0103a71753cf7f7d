"""Adds to a result the English that its programs came from, with the attention over its words."""

from collections.abc import Sequence
from dataclasses import replace

from corefnmn.core.results import Result, Round
from corefnmn.parsing.interface import Utterance
from nmn_lang.syntax.tree import Node, postorder


def with_words(result: Result, utterances: Sequence[Utterance]) -> Result:
    """The result of the utterances' programs, with their words, and a round for each unread one."""
    caption, run, rounds = result.caption, iter(result.rounds), []
    for utterance in utterances:
        if utterance.is_caption:
            assert caption is not None
            caption = _worded(caption, utterance)
        elif utterance.program is None:
            rounds.append(Round("unread", None, "", (), question=utterance.text))
        else:
            rounds.append(_worded(next(run), utterance))
    doubts = dict.fromkeys(warning for utterance in utterances for warning in utterance.warnings)
    return replace(result, warnings=[*doubts, *result.warnings], caption=caption, rounds=rounds)


def _worded(round_: Round, utterance: Utterance) -> Round:
    """Each step gets the attention of the token that it was lowered from."""
    steps = {step.id: step for step in round_.steps}
    assert utterance.program is not None
    token_of: dict[int, int] = {}
    waiting = [round_.steps[-1].id]
    for token, node in reversed(list(enumerate(postorder(utterance.program)))):
        own = [waiting.pop()]
        if isinstance(node, Node) and node.module == "Exclude":  # And(Find, Not(input))
            own += steps[own[0]].inputs
        waiting += steps[own[-1]].inputs
        token_of |= dict.fromkeys(own, token)
    words, weights = utterance.words, utterance.attention.tolist()
    worded = (
        replace(step, words=tuple(zip(words, weights[token_of[step.id]], strict=True)))
        for step in round_.steps
    )
    return replace(
        round_,
        steps=tuple(worded),
        question=utterance.text,
        program_confidence=utterance.probability,
    )

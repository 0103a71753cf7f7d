"""Questions in English about users' images: the dialog loop, with a `Result` for each dialog."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from corefnmn.core.bound_program import EMPTY, bind, caption_program
from corefnmn.core.results import Result
from corefnmn.inference.dialog_loop import Answers, run_dialogs
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.execution import run_states
from corefnmn.inference.network import Network
from corefnmn.inference.runners_up import with_runners_up
from corefnmn.inference.state import DialogState, bind_parsed
from corefnmn.inference.word_attention import with_words
from corefnmn.parsing.interface import QuestionParser, Utterance
from corefnmn.text.lexicon import checked_words
from nmn_lang.syntax.program import Program

Parser = QuestionParser[Any, Any]


def ask_batch(
    parser: Parser, states: Sequence[DialogState], questions: Sequence[Sequence[str]], top: int = 1
) -> list[Result]:
    """Hold whole dialogs. Each state is a new one, but for a caption that has not been run."""
    return [result for _, result in continue_dialogs(parser, states, questions, top)]


def continue_dialogs(
    parser: Parser, states: Sequence[DialogState], questions: Sequence[Sequence[str]], top: int = 1
) -> list[tuple[DialogState, Result]]:
    """Ask each dialog its questions. Gives its next state, and the result of what is new."""
    outcomes: dict[int, tuple[DialogState, Result]] = {}
    binder = cache(bind_parsed)

    def execute(rows: list[int], parsed: list[list[Utterance]]) -> list[Answers]:
        pairs = list(zip(rows, parsed, strict=True))
        extended = [states[row].with_utterances(utterances, binder) for row, utterances in pairs]
        outcomes.update(zip(rows, run_states(extended), strict=True))
        return [_answers(outcomes[row][1], utterances) for row, utterances in pairs]

    histories = [state.history(parser) for state in states]
    parsed = run_dialogs(parser, questions, histories, execute)
    continued = []
    for row, state in enumerate(states):
        after, result = outcomes[row]
        result = with_words(result, [*state.pending_utterances, *parsed[row]])
        if top > 1:
            result = with_runners_up(parser, state, parsed[row], result, top)
        continued.append((after.remembering(state, histories[row]), result))
    return continued


def run_pending(state: DialogState) -> tuple[DialogState, Result]:
    """Run one dialog's new statements, whether they were written or parsed."""
    ((after, result),) = run_states([state])
    utterances = state.pending_utterances
    return after, with_words(result, utterances) if utterances else result


def opening(
    network: Network, parser: Parser, caption: str | None = None
) -> Callable[[EncodedImage], DialogState]:
    """From an image to a new dialog with this caption, which is read and checked just once."""
    if caption is None:
        return DialogState
    turn = read_caption(caption, lambda: parser)
    if not isinstance(turn, Utterance):
        return partial(DialogState, program=bind(turn, network.config, network.vocabulary))
    program = bind_parsed(network, EMPTY, turn.statements)
    return partial(DialogState, program=program, utterances={0: turn})


def read_caption(caption: str, build_parser: Callable[[], Parser]) -> Program | Utterance:
    """A caption is given as an attention's program, or else in English."""
    if (program := caption_program(caption)) is not None:
        return program
    checked_words(caption, "caption")
    utterance: Utterance = build_parser().parse_caption(caption)
    return utterance


def merged(earlier: Result, later: Result) -> Result:
    """The result of two parts of one dialog."""
    return replace(
        later,
        warnings=list(dict.fromkeys([*earlier.warnings, *later.warnings])),
        caption=earlier.caption or later.caption,
        rounds=[*earlier.rounds, *later.rounds],
        pool=later.pool or earlier.pool,
    )


def _answers(result: Result, utterances: list[Utterance]) -> Answers:
    rounds = iter(result.rounds)
    return [None if utterance.program is None else next(rounds).answer for utterance in utterances]

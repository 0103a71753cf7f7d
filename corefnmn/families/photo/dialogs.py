"""Holds a data set's dialogs about one photograph, all in one batch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from corefnmn.core.results import Round
from corefnmn.datasets.photo_dialogs import PhotoDialog, PhotoRound
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.network import DialogReader
from corefnmn.families.photo.parser import PhotoParser
from corefnmn.inference import asking
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.execution import run_states
from corefnmn.inference.state import DialogState
from nmn_lang.errors import NmnError


class Outcome(NamedTuple):
    """One round of a data set, and what the model made of it."""

    given: PhotoRound
    said: Round | None  # None if the question was declined, or the program refused
    history: tuple[str, ...]  # the answers that the dialog had heard before it
    discourse: Discourse | None  # of its whole dialog; None if nothing of that was run


def hold(
    parser: PhotoParser,
    image: EncodedImage,
    dialogs: Sequence[PhotoDialog],
    *,
    own_history: bool,
    gold: bool = False,
) -> list[list[Outcome]]:
    """Each round's outcome. `compiled_dialogs` says which programs are run."""
    states, were_run = compiled_dialogs(parser, image, dialogs, own_history=own_history, gold=gold)
    held = []
    for dialog, flags, (state, result) in zip(dialogs, were_run, run_states(states), strict=True):
        rounds, outcomes, heard = iter(result.rounds), [], tuple[str, ...]()
        reader = state.done.reader
        discourse = reader.discourse if isinstance(reader, DialogReader) else None
        for given, was_run in zip(dialog.rounds, flags, strict=True):
            said = next(rounds) if was_run else None
            outcomes.append(Outcome(given, said, heard, discourse))
            answer = said and said.answer if own_history else given.answer
            heard += (answer,) if answer else ()
        held.append(outcomes)
    return held


def compiled_dialogs(
    parser: PhotoParser,
    image: EncodedImage,
    dialogs: Sequence[PhotoDialog],
    *,
    own_history: bool,
    gold: bool = False,
) -> tuple[list[DialogState], list[list[bool]]]:
    """The dialogs, ready to run, and whether each of their rounds is in them.

    A round's program is predicted from its question, unless it has none, or `gold` is set.
    """
    asked = [r.question for dialog in dialogs for r in dialog.rounds if r.question and not gold]
    parser.parse(asked, [parser.empty_history()] * len(asked))  # as one batch; it keeps the results
    states, were_run = [], []
    for dialog in dialogs:
        state, flags = _compiled(parser, image, dialog, gold)
        told = [r.answer for r, was_run in zip(dialog.rounds, flags, strict=True) if was_run]
        states.append(state if own_history else replace(state, told=told))
        were_run.append(flags)
    return states, were_run


def _compiled(
    parser: PhotoParser, image: EncodedImage, dialog: PhotoDialog, gold: bool
) -> tuple[DialogState, list[bool]]:
    state, flags = DialogState(image), []
    with suppress(NmnError):  # a caption that cannot be read is left out
        state = asking.opening(image.network, parser, dialog.caption)(image)
    for round_ in dialog.rounds:
        before = state
        if round_.question and not gold:
            state = state.with_utterances(parser.parse([round_.question], [state.history(parser)]))
        elif round_.program:
            with suppress(NmnError):
                state = state.with_turn(round_.program)
        flags.append(state is not before)
    return state, flags

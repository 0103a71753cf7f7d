"""A plan: integer tables that say which module runs when, on which rows.

Maps and values have two rows past the plan's steps. Calls that are padding read the first, which
stays empty, and write to the second. A padded plan's last round and last entry are spare likewise.
"""

from typing import NamedTuple

from torch import Tensor

from nmn_lang.signatures import Signature

SPARE_MAPS = 2


class Pools(NamedTuple):
    """The pools of a batch's P dialogs, and how much of its own each of n Refers sees."""

    entry: Tensor  # [P, E]; padding repeats an entry
    step: Tensor  # [P, E]
    round: Tensor  # [P, E]
    dialog: Tensor  # [n]
    size: Tensor  # [n]
    now: Tensor  # [n] its round
    slot: Tensor  # [n] numbers the Refers that share a dialog
    slots: int
    widths: tuple[int, ...]  # for each wave, at least its largest size


class Group(NamedTuple):
    """All n calls of one module within a stage, in the order of their waves."""

    signature: Signature
    sizes: tuple[int, ...]  # of its waves
    rounds: tuple[int, ...]  # for each wave, how many of its calls end a round; they come last
    output: Tensor  # [n] the round whose context it writes, or else its step
    inputs: tuple[Tensor, ...]  # each [n] steps
    image: Tensor  # [n]
    argument: Tensor  # [n]
    own_texts: range | None  # covers `argument`; None in a padded plan
    slot: Tensor  # [n] numbers the calls that share an image
    slots: int
    wave_slot: Tensor  # [n] numbers those that share a wave too
    wave_slots: tuple[int, ...]
    pools: Pools | None


class NewEntries(NamedTuple):
    """The e pool entries that a stage's rounds add, with the m arguments that they mention."""

    entry: Tensor  # [e]
    is_subject: Tensor  # [e] bool
    round: Tensor  # [e] the round whose answer is in the key, or -1
    argument: Tensor  # [m]
    in_find: Tensor  # [m] bool
    mentioned_by: Tensor  # [m] in 0..e
    place: Tensor  # [m] numbers the mentions of an entry
    places: int


class Stage(NamedTuple):
    """Work that needs no answer from within itself."""

    groups: tuple[Group, ...]
    order: tuple[int, ...]  # whose next wave to run, as places in `groups`
    entries: NewEntries


class Plan(NamedTuple):
    """Steps, rounds and entries are numbered over the whole batch, dialog after dialog."""

    stages: tuple[Stage, ...]
    in_turn: bool  # whether each round has a stage of its own
    steps: int
    rounds: int
    entries: int
    values: int  # the steps that give a context, which have a row in the tables of values
    value_row: Tensor  # [steps + SPARE_MAPS] each such step's
    numbers: Tensor  # [k, 2] each number that is written out: its step, and itself
    largest_number: int  # of those, or 0

"""A plan: integer tables that say which module runs when, on which rows."""

from dataclasses import dataclass

from torch import Tensor

from nmn_lang.backend.table import Argument
from nmn_lang.signatures import Signature


@dataclass(frozen=True)
class Group:
    """All n calls of one module within a stage, in the order of their waves."""

    signature: Signature
    sizes: list[int]  # of its waves
    output: Tensor  # [n] the step whose map it writes, or the round whose context it does
    inputs: Tensor  # [n, arity] steps
    image: Tensor  # [n]
    argument: Tensor  # [n]
    slot: Tensor  # [n] numbers the calls that share an image
    slots: int
    pool: Tensor | None  # [n, 3, E] for a Refer: entries, their steps, and Δt (0 for padding)


@dataclass(frozen=True)
class NewEntries:
    """The e pool entries that a stage's rounds add, with the m arguments that they mention."""

    entry: Tensor  # [e]
    is_subject: Tensor  # [e] bool
    round: Tensor  # [e] the round whose answer is in the key, or -1
    argument: Tensor  # [m]
    in_find: Tensor  # [m] bool
    mentioned_by: Tensor  # [m] in 0..e
    place: Tensor  # [m] numbers the mentions of an entry
    places: int


@dataclass(frozen=True)
class Stage:
    """Work that needs no answer from within itself."""

    groups: list[Group]
    order: list[int]  # whose next wave to run, as places in `groups`; context modules come last
    entries: NewEntries


@dataclass(frozen=True)
class Plan:
    """Steps, rounds and entries are numbered over the whole batch, dialog after dialog."""

    arguments: tuple[Argument, ...]  # what each row of the table of text vectors must stand for
    stages: list[Stage]
    in_turn: bool  # whether each round has a stage of its own
    steps: int
    rounds: int
    entries: int

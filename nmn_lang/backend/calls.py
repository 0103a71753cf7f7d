"""What the backend gives a module, and what it asks of a library of modules.

Shapes: B images, N positions, D image features, T text features, n calls, E pool entries,
K key features, C context features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Images:
    """Encoded images. A position is a cell of a grid or a detected region."""

    features: Tensor  # [B, N, D]
    boxes: Tensor  # [B, N, 4], or [1, N, 4] if shared: x0, y0, x1, y1 as fractions of the image
    valid: Tensor | None = None  # [B, N] bool, if some positions are padding; maps are 0 there


@dataclass(frozen=True)
class Pool:
    """The pool as each of n Refers sees it, padded to one width."""

    all_keys: Tensor  # [entries, K]
    entry: Tensor  # [dialogs, E] rows of all_keys
    dialog: Tensor  # [n] each Refer's row of entry
    slot: Tensor  # [n] numbers the Refers that share a dialog, from 0
    slots: int  # more than any slot
    distance: Tensor  # [n, E] Δt in rounds: at least 1, and 0 for padding
    maps: Tensor | None = None  # [n, E, N]; not yet computed while a module hoists

    @property
    def valid(self) -> Tensor:  # [n, E] bool
        return self.distance > 0

    def spread(self, values: Tensor) -> Tensor:
        """What each Refer sees of something that all entries have: [entries, ..] -> [n, E, ..]."""
        return rows_of(values, self.entry.index_select(0, self.dialog))

    def dot(self, keys: Tensor, vectors: Tensor) -> Tensor:
        """Each Refer's vector against each key of its pool: [entries, K], [n, K] -> [n, E]."""
        return _dot(rows_of(keys, self.entry), vectors, self.dialog, self.slot, self.slots)


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a much faster gradient."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def _dot(tables: Tensor, vectors: Tensor, owner: Tensor, slot: Tensor, slots: int) -> Tensor:
    """Each vector against the rows of its owner's table, which is never copied for it."""
    if len(tables) == 1:
        return vectors @ tables[0].T
    place = slot.add(owner, alpha=slots)
    padded = vectors.new_zeros(len(tables) * slots, vectors.shape[1])
    padded = padded.index_copy_(0, place, vectors).view(len(tables), slots, -1)
    return torch.bmm(padded, tables.transpose(1, 2)).flatten(0, 1).index_select(0, place)


@dataclass(frozen=True)
class Calls:
    """n calls of one module. Nothing is gathered until the module asks for it."""

    images: Images
    texts: Tensor  # [arguments, T]
    image: Tensor  # [n] each call's image
    argument: Tensor  # [n] each call's row of texts
    slot: Tensor  # [n] numbers the calls that share an image, from 0
    slots: int  # more than any slot
    pool: Pool | None = None
    hoisted: Tensor | None = None  # [n, ...] from the module's own hoist()
    projected: tuple[Tensor, ...] = ()  # from the module's own project()

    @property
    def text(self) -> Tensor:  # [n, T]
        return self.texts.index_select(0, self.argument)

    @property
    def features(self) -> Tensor:  # [n, N, D]
        """Each call's image. It is a copy for each call, which `dot` and `weighted_sum` avoid."""
        return self.images.features.index_select(0, self.image)

    @property
    def boxes(self) -> Tensor:  # [n, N, 4]
        return self.images.boxes.expand(len(self.images.features), -1, -1)[self.image]

    def read(self, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`layer(self.text)`, but once for each distinct text if those are fewer."""
        if len(self.texts) < len(self.argument):
            return layer(self.texts).index_select(0, self.argument)
        return layer(self.text)

    def dot(self, cells: Tensor, vectors: Tensor) -> Tensor:
        """Each call's vector against each position of its image: [B or 1, N, D], [n, D] -> [n, N].

        One matrix product; the image is never copied per call.
        """
        return _dot(cells, vectors, self.image, self.slot, self.slots)

    def weighted_sum(self, cells: Tensor, maps: Tensor) -> Tensor:
        """sum(a ⊙ x) over the positions of each call's image: [B, N, D], [n, N] -> [n, D]."""
        return self.dot(cells.transpose(1, 2), maps)


@dataclass(frozen=True)
class Entries:
    """e new pool entries to be given keys, with the m text arguments that they mention."""

    is_subject: Tensor  # [e] bool: a round's subject, or else a Find
    answers: Tensor  # [a, T]; the first is 0, for a Find or a caption
    answer: Tensor  # [e] the round's answer, as a row of answers
    texts: Tensor  # [arguments, T]
    argument: Tensor  # [m] rows of texts
    in_find: Tensor  # [m] bool: the text of a Find, or else of another module
    entry: Tensor  # [m] which entry mentions it
    place: Tensor  # [m] numbers the mentions of an entry, from 0
    places: int  # more than any place
    question: Tensor | None = None  # [e, Q] the round's encoded question; 0 where there is none


class Library(nn.Module):
    """One shared `torch.nn.Module` for each module of the language, and the maker of pool keys.

    A module's `forward(calls, *maps)` takes one [n, N] map per input. It returns a map [n, N] in
    [0, 1], or a context [n, C], or, if it reads the pool, weights [n, E] over the entries, which
    are 0 on padding. Work that needs no map can be run once for the whole batch, by two optional
    methods. `project(images)` gives a tuple of tensors, which comes back as `calls.projected`.
    `hoist(calls)` gives [n, ...], or [n, E, ...] over the pool, whose rows come back as
    `calls.hoisted`. No call may depend on another, since some can be padding.
    """

    key_size: int
    context_size: int

    def __init__(self, nets: dict[str, nn.Module]) -> None:
        super().__init__()
        self.nets = nn.ModuleDict(nets)

    def net(self, name: str) -> nn.Module:
        return self.nets[name]

    def pool_keys(self, entries: Entries) -> Tensor:  # [e, K]
        raise NotImplementedError


@dataclass(frozen=True)
class Trace:
    """All that a run computed. Steps, rounds and entries are numbered dialog after dialog."""

    maps: Tensor  # [steps, N]; the row of a context step is 0
    contexts: Tensor  # [rounds, C]
    keys: Tensor  # [entries, K]
    referred: list[tuple[Tensor, Tensor]]  # Refer steps [n], and their pool weights [n, E]
    computed: Tensor | None = None  # [steps, N] what the modules gave, if some maps were given

"""What the executor gives a module: its calls, their images and texts, and the reference pool.

Shapes: B images, N positions, D image features, T text features, n calls, E pool entries,
K key features, C context features.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from nmn_lang.backend.store import ImageReader
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature, Type

_FEW = 4  # one matrix product beats many small ones, even if it gives this many times the results
_LARGE = (
    2**15
)  # numbers in an image; below this, a product with all images costs too little to avoid


@dataclass(frozen=True)
class Images:
    """A batch of encoded images. A position is a cell of a grid or a detected region."""

    features: Tensor  # [B, N, D]
    boxes: Tensor  # [B, N, 4], or [1, N, 4] if shared: x0, y0, x1, y1 as fractions of the image
    valid: Tensor | None = None  # [B, N] bool, if some positions are padding; maps are 0 there
    pixels: Tensor | Sequence[Any] | None = None  # [B, ...] the images themselves, if given


@dataclass(frozen=True)
class Pool:
    """The reference pool as each of n Refer calls sees it, padded to E entries."""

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
        """Gather a value of each entry into each Refer's pool: [entries, ..] -> [n, E, ..]."""
        return rows_of(values, self.entry.index_select(0, self.dialog))

    def dot(self, keys: Tensor, vectors: Tensor) -> Tensor:
        """Each Refer's vector against each key of its pool: [entries, K], [n, K] -> [n, E]."""
        return _dot(rows_of(keys, self.entry), vectors, self.dialog, self.slot, self.slots)


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a much faster gradient."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def _dot(tables: Tensor, vectors: Tensor, owner: Tensor, slot: Tensor, slots: int) -> Tensor:
    """Multiply each vector with `tables[owner]` in one bmm, without a copy of the table for it."""
    if len(tables) == 1:
        return vectors @ tables[0].T
    place = slot.add(owner, alpha=slots)
    padded = vectors.new_zeros(len(tables) * slots, vectors.shape[1])
    padded = padded.index_copy_(0, place, vectors).view(len(tables), slots, -1)
    if tables.is_contiguous():  # then so is its gradient, which is as large as all the images
        products = torch.bmm(tables, padded.mT).mT
    else:
        products = torch.bmm(padded, tables.mT)
    return products.flatten(0, 1).index_select(0, place)


@dataclass(frozen=True)
class Calls:
    """n calls of one module, from any images and rounds of a batch: what its `forward` is given.

    The properties gather each call's own text, image and boxes, only when they are read.
    """

    images: Images
    texts: Tensor  # [arguments, T]
    image: Tensor  # [n] each call's image
    argument: Tensor  # [n] each call's row of texts
    slot: Tensor  # [n] numbers the calls that share an image, from 0
    slots: int  # more than any slot
    pool: Pool | None = None
    hoisted: Tensor | None = None  # [n, ...] from the module's own hoist()
    projected: tuple[Tensor, ...] = ()  # from the module's own project()
    all_strings: Sequence[str | None] = ()  # [arguments] the texts as written, if they are known
    candidates: Sequence[Sequence[str]] = ()  # [n] the words of attribute inputs' columns, if known
    signature: Signature | None = None  # for a module with overloads, the form that is called
    # [n] each call's step of the batch, or its round if `ends_round`. Not known while hoisting.
    rows: Tensor | None = None
    ends_round: bool = False
    reader: ImageReader | None = None  # shared by a run's waves, for `projected`

    @property
    def text(self) -> Tensor:  # [n, T]
        """The vector of each call's text."""
        if not self.texts.shape[1]:
            raise NmnError("there are no text vectors", hint="give the Executor an encode_text")
        return self.texts.index_select(0, self.argument)

    @property
    def strings(self) -> list[str | None]:
        """Each call's text as written. It is None without one, or if it is a word attention."""
        rows = self.argument.tolist()
        return [self.all_strings[row] if self.all_strings else None for row in rows]

    @property
    def pixels(self) -> Tensor | list[Any]:
        """Each call's image as the caller gave it: rows of a tensor, or items of a list."""
        pixels = self.images.pixels
        if pixels is None:
            raise NmnError("there are no pixels", hint="call the Executor with pixels=")
        if isinstance(pixels, Tensor):
            return pixels.index_select(0, self.image.to(pixels.device))
        return [pixels[row] for row in self.image.tolist()]

    @property
    def features(self) -> Tensor:  # [n, N, D]
        """Each call's image. It is a copy for each call, which `dot` and `weighted_sum` avoid."""
        return self.images.features.index_select(0, self.image)

    @property
    def boxes(self) -> Tensor:  # [n, N, 4]
        """Each position's x0, y0, x1, y1, as fractions of the image."""
        if not self.images.boxes.shape[2]:
            raise NmnError("there are no boxes", hint="call the Executor with boxes=")
        return self.images.boxes.expand(len(self.images.features), -1, -1)[self.image]

    def read(self, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`layer(self.text)`, but once for each distinct text if those are fewer."""
        if len(self.texts) < len(self.argument) and self.texts.shape[1]:
            return layer(self.texts).index_select(0, self.argument)
        return layer(self.text)

    def dot(self, cells: Tensor, vectors: Tensor) -> Tensor:
        """Each call's vector against each position of its image: [B or 1, N, D], [n, D] -> [n, N].

        One matrix product. An image is copied for a call only if most images have none.
        """
        if self._reads_few(cells):
            return torch.bmm(self._images_of(cells), vectors[..., None])[..., 0]
        return _dot(cells, vectors, self.image, self.slot, self.slots)

    def match(self, cells: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`dot(cells, read(layer))`. If texts are few, all are matched with all images at once."""
        count, texts = len(cells), len(self.texts)
        if count * texts > _FEW * len(self.argument) or not self.texts.shape[1]:
            return self.dot(cells, self.read(layer))
        scores = (cells @ layer(self.texts).T).mT.flatten(0, 1)  # [B * texts, N]
        return scores.index_select(0, self.argument.add(self.image, alpha=texts * (count > 1)))

    def match_pool(self, keys: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`pool.dot(keys, read(layer))`. Few texts are matched with all keys at once."""
        pool, texts = self.pool, len(self.texts)
        assert pool is not None
        if len(keys) * texts > 2 * _FEW * pool.distance.numel() or not self.texts.shape[1]:
            return pool.dot(keys, self.read(layer))
        places = self.argument[:, None].add(pool.entry.index_select(0, pool.dialog), alpha=texts)
        return rows_of((keys @ layer(self.texts).T).flatten(), places)

    def weighted_sum(self, cells: Tensor, maps: Tensor) -> Tensor:
        """sum(a ⊙ x) over the positions of each call's image: [B, N, D], [n, N] -> [n, D]."""
        if self._reads_few(cells):
            return torch.bmm(maps[:, None], self._images_of(cells))[:, 0]
        return self.dot(cells.transpose(1, 2), maps)

    def _reads_few(self, cells: Tensor) -> bool:
        """Whether copying the calls' own images costs less than a product with every image."""
        return cells.numel() >= _LARGE * len(cells) and 2 * len(self.image) <= len(cells)

    def _images_of(self, cells: Tensor) -> Tensor:  # [B, N, D] -> [n, N, D]
        if self.reader is not None and any(cells is table for table in self.projected):
            return self.reader.read(cells, self.image)
        return cells.index_select(0, self.image)


def projection(net: nn.Module, images: Images) -> tuple[Tensor, ...]:
    """What a module's optional `project` makes of the images, for `calls.projected`."""
    project = getattr(net, "project", None)
    return project(images) if project else ()


def read_pool(calls: Calls, weights: Tensor) -> Tensor:  # [n, E] -> [n, N]
    """The map that a Refer's weights give. A Refer with a method of this name makes its own."""
    assert calls.pool is not None
    assert calls.pool.maps is not None
    return (weights[..., None] * calls.pool.maps).sum(1)


def call_once(net: nn.Module, calls: Calls, *inputs: Tensor) -> Tensor:
    """Run a module's optional `hoist` and then its `forward`, on the same calls."""
    if hoist := getattr(net, "hoist", None):
        calls = replace(calls, hoisted=hoist(calls))
    result: Tensor = net(calls, *inputs)
    return result


@dataclass(frozen=True)
class Entries:
    """e new pool entries that need keys, with the m text arguments that they mention."""

    is_subject: Tensor  # [e] bool: a round's subject, or else a Find
    answers: Tensor  # [a, T]; the first is 0, for a Find or a caption
    answer: Tensor  # [e] the round's answer, as a row of answers
    texts: Tensor  # [arguments, T]
    argument: Tensor  # [m] rows of texts
    in_find: Tensor  # [m] bool: the text of a Find or a Filter, or else of another module
    entry: Tensor  # [m] which entry mentions it
    place: Tensor  # [m] numbers the mentions of an entry, from 0
    places: int  # more than any place
    question: Tensor | None = None  # [e, Q] the round's encoded question; 0 where there is none
    all_strings: Sequence[str | None] = ()  # [arguments] as in `Calls`


PoolKeys = Callable[[Entries], Tensor]  # e new entries -> their keys [e, K]


@dataclass(frozen=True)
class Trace:
    """All that a plan computed. Steps, rounds and entries are numbered dialog after dialog."""

    maps: Tensor  # [steps, N]; the row of a context step is 0
    contexts: Tensor  # [rounds, C]
    keys: Tensor  # [entries, K]
    referred: list[tuple[Tensor, Tensor]]  # Refer steps [n], and their pool weights [n, E]
    computed: Tensor | None = None  # [steps, N] what the modules gave, if some maps were replaced
    # For each type, [steps, columns]: the values of the steps that other steps read.
    values: Mapping[Type, Tensor] = field(default_factory=dict)

"""What the executor gives a module: its calls, their images and texts, and the reference pool.

Shapes: B images, N positions, D image features, T text features, n calls, E pool entries,
K key features, C context features.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd import Function

from nmn_lang.backend.reader import Reader, is_large
from nmn_lang.errors import NmnError
from nmn_lang.signatures import Signature, Type

_FEW = 4  # one matrix product beats many small ones, even if it gives this many times the results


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
    if index.ndim == 1:
        return table.index_select(0, index)
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def _dot(tables: Tensor, vectors: Tensor, owner: Tensor, slot: Tensor, slots: int) -> Tensor:
    """Multiply each vector with `tables[owner]` in one bmm, without a copy of the table for it."""
    if len(tables) == 1:
        return vectors @ tables[0].T
    place = slot.add(owner, alpha=slots)
    padded = vectors.new_zeros(len(tables) * slots, vectors.shape[1])
    padded = padded.index_copy_(0, place, vectors).view(len(tables), slots, -1)
    return _products(tables, padded).flatten(0, 1).index_select(0, place)


def _products(tables: Tensor, vectors: Tensor) -> Tensor:  # [B, N, D], [B, k, D] -> [B, k, N]
    if tables.is_contiguous():
        return cast(Tensor, _Products.apply(tables, vectors))  # type: ignore[no-untyped-call]
    return torch.bmm(vectors, tables.mT)


class _Products(Function):
    """`vectors @ tables.mT`, whose gradients read and write the tables in their memory's order.

    Autograd goes across it for one of the two, which takes a CPU several times as long.
    """

    @staticmethod
    def forward(context: Any, tables: Tensor, vectors: Tensor) -> Tensor:
        context.save_for_backward(tables, vectors)
        return torch.bmm(vectors, tables.mT)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        tables, vectors = context.saved_tensors  # autocast may have narrowed them for the product
        for_tables, for_vectors = context.needs_input_grad
        return (
            torch.bmm(gradient.mT, vectors.to(gradient.dtype)) if for_tables else None,
            torch.bmm(gradient, tables.to(gradient.dtype)) if for_vectors else None,
        )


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
    # [n] each call's step of the batch, or its round if `ends_round`. Not known while hoisting,
    # or in a wave where only some calls end their round.
    rows: Tensor | None = None
    ends_round: bool = False
    reader: Reader | None = None  # shared by a run's waves, for `projected` and for weights
    own_texts: range | None = None  # the rows of `texts` that `argument` lies within, if known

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
            raise no_boxes()
        return self.images.boxes.expand(len(self.images.features), -1, -1)[self.image]

    def read(self, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`layer(self.text)`, but once for each distinct text if those are fewer."""
        if few := self._few_texts(len(self.argument) - 1):
            return layer(few[0]).index_select(0, few[1])
        return layer(self.text)

    def dot(self, cells: Tensor, vectors: Tensor) -> Tensor:
        """Each call's vector against each position of its image: [B or 1, N, D], [n, D] -> [n, N].

        One matrix product, unless the calls are fewer than the images, and those are large.
        """
        is_learned = cells.requires_grad and cells.is_contiguous()
        if is_learned and cells.is_cpu and is_large(cells) and len(vectors) < len(cells):
            return self._reader_of(cells).dot(cells, self.image, vectors)
        if self._reads_few(cells):
            return _products(self._images_of(cells), vectors[:, None]).squeeze(1)
        return _dot(cells, vectors, self.image, self.slot, self.slots)

    def match(
        self, cells: Tensor, layer: Callable[[Tensor], Tensor], projection: nn.Linear | None = None
    ) -> Tensor:
        """`dot(projection(cells), read(layer))`. A `projection` is a linear layer with a bias.

        If texts are few, all are matched with all images at once. They then pass the projection
        backwards, so that no cell has to pass it.
        """
        count, few = len(cells), self._few_texts(_FEW * len(self.argument) / len(cells))
        if few is None:
            return self.dot(projection(cells) if projection else cells, self.read(layer))
        vectors, row, every_cell = layer(few[0]), few[1], cells.flatten(0, 1).T
        if projection is None:
            scores = vectors @ every_cell
        else:
            offsets = vectors @ projection.bias[:, None]
            scores = offsets.addmm(vectors @ projection.weight, every_cell)
        rows = row if count == 1 else self.image.add(row, alpha=count)
        return scores.view(len(vectors) * count, -1).index_select(0, rows)

    def match_pool(self, keys: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
        """`pool.dot(keys, read(layer))`. Few texts are matched with all keys at once."""
        pool = self.pool
        assert pool is not None
        few = self._few_texts(2 * _FEW * pool.distance.numel() / len(keys))
        if few is None:
            return pool.dot(keys, self.read(layer))
        texts, row = few
        places = row[:, None].add(pool.entry.index_select(0, pool.dialog), alpha=len(texts))
        return rows_of((keys @ layer(texts).T).flatten(), places)

    def weighted_sum(self, cells: Tensor, maps: Tensor) -> Tensor:
        """sum(a ⊙ x) over the positions of each call's image: [B, N, D], [n, N] -> [n, D]."""
        if self._reads_few(cells):
            return torch.bmm(maps[:, None], self._images_of(cells)).squeeze(1)
        return self.dot(cells.transpose(1, 2), maps)

    def _few_texts(self, most: float) -> tuple[Tensor, Tensor] | None:
        """The texts that these calls may read and each call's row, if they are at most so many."""
        own = self.own_texts or range(len(self.texts))
        if len(own) > most or not self.texts.shape[1]:
            return None
        if len(own) == len(self.texts):
            return self.texts, self.argument
        return self.texts[own.start : own.stop], self.argument - own.start

    def _reads_few(self, cells: Tensor) -> bool:
        """Whether copying the calls' own images costs less than a product with every image."""
        return is_large(cells) and 2 * len(self.image) <= len(cells)

    def _images_of(self, cells: Tensor) -> Tensor:  # [B, N, D] -> [n, N, D]
        if not cells.requires_grad:
            return cells.index_select(0, self.image)
        return self._reader_of(cells).read(cells, self.image)

    def _reader_of(self, cells: Tensor) -> Reader:
        """The run's own, if other waves may read these cells too."""
        is_shared = self.reader is not None and any(cells is table for table in self.projected)
        return cast(Reader, self.reader) if is_shared else Reader()


def no_boxes() -> NmnError:
    return NmnError("there are no boxes", hint="call the Executor with boxes=")


def projector(net: nn.Module) -> nn.Module:
    """The network whose `project` serves a module: its own, unless it `works_through` another."""
    return getattr(net, "works_through", net)


def projection(net: nn.Module, images: Images) -> tuple[Tensor, ...]:
    """What a module's optional `project` makes of the images, for `calls.projected`."""
    project = getattr(projector(net), "project", None)
    return project(images) if project else ()


def projection_of_some(net: nn.Module, images: Images, read: Tensor) -> tuple[Tensor, ...]:
    """`projection` for the images that are `read`, and 0 for the others."""
    features, read = images.features, torch.unique(read)
    if len(read) == len(features):
        return projection(net, images)
    parts = projection(net, replace(images, features=features.index_select(0, read)))
    return tuple(x.new_zeros(len(features), *x.shape[1:]).index_copy_(0, read, x) for x in parts)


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
    # For each type, [context steps, columns]: the values of the steps that other steps read.
    values: Mapping[Type, Tensor] = field(default_factory=dict)
    value_row: Tensor | None = None  # [steps] a context step's row of those

"""Scene, Filter, Same and Most: maps that need no weights beyond those of Find and Describe."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, one_hot, pad

from nmn_lang.backend.arrays import numbered
from nmn_lang.backend.calls import Calls, call_once, no_boxes, projection
from nmn_lang.backend.fuzzy.algebra import FuzzySetModule, safe_log
from nmn_lang.backend.values import ContextFormat
from nmn_lang.errors import NmnError
from nmn_lang.signatures import BUILT_IN, EXTREMES

_TIE = 1e-5  # of the image's side: boxes nearer than this are level
_CALLS_AT_ONCE = 1024  # of Describe, for Same


class Scene(FuzzySetModule):
    """Everything: y = 1."""

    def forward(self, calls: Calls) -> Tensor:  # [n, N]
        return calls.texts.new_ones(len(calls.image), calls.images.features.shape[1])


class Most(FuzzySetModule):
    """Which is the leftmost? y_i = a_i, and nothing of `a` lies further that way.

    Positions are compared by their boxes' centres, or by their areas.
    """

    def hoist(self, calls: Calls) -> Tensor:  # [n, 2, N]
        """The positions in order, the furthest first; and how many lie beyond each position."""
        if not calls.all_strings:
            raise NmnError("Most needs its text as written")
        words = [(text or "").casefold() for text in calls.all_strings]  # any module's texts
        ways = [EXTREMES.index(word) if word in EXTREMES else 0 for word in words]
        way, boxes = calls.argument.new_tensor(ways)[calls.argument], calls.images.boxes
        if not boxes.shape[2]:
            raise no_boxes()
        x0, y0, x1, y1 = boxes.float().unbind(-1)  # [B or 1, N]
        x, y, size = (x0 + x1) / 2, (y0 + y1) / 2, ((x1 - x0) * (y1 - y0)).abs().sqrt()
        places = torch.stack([x, -x, y, -y, -size, size], dim=1)  # for each of EXTREMES
        ranked, order = places.sort(dim=2, stable=True)
        both = torch.stack([order, torch.searchsorted(ranked, places - _TIE)], dim=2).flatten(0, 1)
        return both.index_select(0, way.add(calls.image, alpha=len(EXTREMES) * (len(boxes) > 1)))

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        assert calls.hoisted is not None
        order, beyond = calls.hoisted.unbind(1)
        ranked = pad(a.gather(1, order), (1, 0))
        if self.is_product:
            return a * safe_log(1 - ranked).cumsum(1).gather(1, beyond).exp().clamp(max=1)
        return a.minimum(1 - ranked.cummax(1).values.gather(1, beyond))


class DerivedModule(FuzzySetModule):
    """A module that works through others of its executor, which it `needs`."""

    needs: tuple[str, ...]

    def bound(self, nets: Mapping[str, nn.Module], contexts: ContextFormat) -> nn.Module:
        """The module as one executor runs it. `nets` has that executor's modules."""
        raise NotImplementedError


class Filter(DerivedModule):
    """Which of them are red? y = And(a, Find[t])."""

    needs = ("Find", "And")

    def bound(self, nets: Mapping[str, nn.Module], contexts: ContextFormat) -> nn.Module:
        return _Filter(nets["Find"], nets["And"])


class _Filter(nn.Module):
    def __init__(self, find: nn.Module, both: nn.Module) -> None:
        super().__init__()
        self.find, self.both = find, both

    @property
    def works_through(self) -> nn.Module:
        return self.find

    def hoist(self, calls: Calls) -> Tensor:  # [n, N]
        return call_once(self.find, calls)

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        assert calls.hoisted is not None
        plain = replace(calls, hoisted=None, projected=projection(self.both, calls.images))
        return call_once(self.both, plain, a, calls.hoisted)


class Same(DerivedModule):
    """What else has its color? y_i = not a_i, and Σ_v p_i(v) P(something in `a` has the value v).

    p_i is Describe's distribution for position i alone, so a call costs N calls of Describe,
    unless that has a method `of_each_position`, from calls to all those results [n, N, A].
    """

    needs = ("Describe",)

    def bound(self, nets: Mapping[str, nn.Module], contexts: ContextFormat) -> nn.Module:
        return _Same(nets["Describe"], contexts, self.is_product)


class _Same(nn.Module):
    def __init__(self, describe: nn.Module, contexts: ContextFormat, is_product: bool) -> None:
        super().__init__()
        self.describe, self._contexts, self._is_product = describe, contexts, is_product

    @property
    def works_through(self) -> nn.Module:
        return self.describe

    def hoist(self, calls: Calls) -> Tensor:  # [n, N, A]: p_i
        count, positions = len(calls.image), calls.images.features.shape[1]
        if at_once := getattr(self.describe, "of_each_position", None):
            distinct, place = _distinct(calls)
            chances = self._chances(distinct, at_once(distinct).flatten(0, 1))
            return chances.view(len(distinct.image), positions, -1).index_select(0, place)
        valid = calls.images.valid
        which = torch.arange(positions, device=calls.image.device).expand(count, -1)
        if valid is not None:  # a real position stands in for padding, whose result is not used
            valid = valid.index_select(0, calls.image)
            which = which.where(valid, valid.int().argmax(1, keepdim=True))
        parts = []
        for some in torch.split(which, max(1, _CALLS_AT_ONCE // count), dim=1):
            size, maps = some.shape[1], one_hot(some, positions).to(calls.texts.dtype)
            if valid is not None:
                maps = maps * valid[:, None]
            places = torch.arange(size, device=maps.device)
            each = replace(
                calls,
                image=calls.image.repeat_interleave(size),
                argument=calls.argument.repeat_interleave(size),
                slot=(size * calls.slot[:, None] + places).flatten(),
                slots=size * calls.slots,
            )
            result = call_once(self.describe, each, maps.flatten(0, 1))
            parts.append(self._chances(each, result).view(count, size, -1))
        return torch.cat(parts, dim=1)

    def _chances(self, calls: Calls, described: Tensor) -> Tensor:
        return self._contexts.to_value(BUILT_IN["Describe"], calls, described).exp()

    def forward(self, calls: Calls, a: Tensor) -> Tensor:  # [n, N]
        chances = calls.hoisted
        assert chances is not None
        if self._is_product:
            present = -safe_log(1 - a[..., None] * chances).sum(1, keepdim=True).expm1()
            return (1 - a) * (chances * present).sum(2).clamp(0, 1)
        # Only the best position for each value has a gradient, so the rest are not recorded.
        best = _best_positions(a.detach()[..., None].minimum(chances.detach()))
        present = a.gather(1, best)[:, None].minimum(chances.gather(1, best[:, None]))
        return (1 - a).minimum((chances * present).sum(2))


def _best_positions(values: Tensor) -> Tensor:  # [n, N, A] -> [n, A]
    """`values.argmax(1)`, as a pooling of A channels, which is five times as fast on a CPU."""
    channels = values[:, :, None].permute(0, 3, 1, 2)
    best: Tensor = max_pool2d(channels, (values.shape[1], 1), return_indices=True)[1]
    return best.flatten(1)


def _distinct(calls: Calls) -> tuple[Calls, Tensor]:
    """One call for each image and text, and each call's place among them.

    A GPU keeps them all, since it would have to wait for their number.
    """
    places = torch.arange(len(calls.image), device=calls.image.device)
    if not places.is_cpu:
        return calls, places
    first, place = map(
        torch.from_numpy, numbered((calls.image * len(calls.texts) + calls.argument).numpy())
    )
    kept = {name: getattr(calls, name)[first] for name in ("image", "argument", "slot")}
    return replace(calls, **kept), place

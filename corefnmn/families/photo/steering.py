"""The VQA network on one photograph: a map steers each question, and no question is asked twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.backbones.layers import KeysValues
from corefnmn.families.photo.vqa import Query, Vqa
from corefnmn.nn.boxes import shared_areas

YES_OR_NO = ("yes", "no")
Chances = dict[str, float]  # by answer
_MARGIN = 0.02  # of the picture, around a box: it is seldom exact


class Steering(NamedTuple):
    """Where to look: `strength` is taken off the attention scores of the tokens elsewhere."""

    positions: tuple[int, ...] = ()
    strength: float = 0


UNSTEERED = Steering()


class Ask(NamedTuple):
    """A question. With `candidates` just those are scored, and else its answers are searched."""

    question: str
    steering: Steering = UNSTEERED
    candidates: tuple[str, ...] = ()


def steering_of(a: Tensor, strength: float) -> Steering:
    """Towards the positions of the map `a` [N] that have over half its highest value."""
    strength = round(2 * strength) / 2  # so that nearly equal questions are one
    positions = (a > a.max() / 2).nonzero()[:, 0].tolist()
    return Steering(tuple(positions), strength) if positions and strength else UNSTEERED


class SteeredVqa:
    """`encode` gives the network and the photograph's tokens. `boxes` [N, 4] are its positions'."""

    def __init__(self, encode: Callable[[], tuple[Vqa, Tensor]], boxes: Tensor) -> None:
        self.answers: dict[Ask, Chances] = {}
        self._encode, self._boxes = encode, boxes
        self._encoded: tuple[Vqa, list[KeysValues]] | None = None
        self._postponed: list[Ask] | None = None

    def encode(self) -> tuple[Vqa, list[KeysValues]]:
        """The network and the photograph as it reads it, which is worked out once."""
        if self._encoded is None:
            network, tokens = self._encode()
            self._encoded = network, network.project(tokens)
        return self._encoded

    def ask(self, asks: Sequence[Ask], *, may_wait: bool = False) -> list[Chances]:
        """Each question's answers. In a `rehearsal`, one that `may_wait` gets none for now."""
        new = [ask for ask in dict.fromkeys(asks) if ask not in self.answers]
        if may_wait and self._postponed is not None:
            self._postponed += new
        elif new:
            network, image = self.encode()
            side = network.patches_per_side
            queries = [Query(a.question, self._bias(a.steering, side), a.candidates) for a in new]
            self.answers.update(zip(new, network.answer(image, queries), strict=True))
        return [self.answers.get(ask, {}) for ask in asks]

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Collect the questions that may wait, and answer them as one batch when the block ends."""
        self._postponed = postponed = list[Ask]()
        try:
            yield
        finally:
            self._postponed = None
        self.ask(postponed)

    def _bias(self, steering: Steering, side: int) -> Tensor | None:
        """For the class token, which sums up the whole picture, and then for each patch."""
        if not steering.positions:
            return None
        boxes = self._boxes[list(steering.positions)]
        boxes = boxes + boxes.new_tensor([-1, -1, 1, 1]) * _MARGIN
        edges = torch.arange(side, device=boxes.device) / side
        corners = torch.cartesian_prod(edges, edges).flip(1)
        patches = torch.cat([corners, corners + 1 / side], 1)
        covered = (2 * shared_areas(patches, boxes).amax(1) * side**2).clamp(max=1)
        return steering.strength * (pad(covered, (1, 0)) - 1)

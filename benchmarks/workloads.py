"""What the executor is timed on: modules with random weights, random features, fresh dialogs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from random import Random

import torch
from torch import Tensor, nn

from benchmarks.handwritten import attention
from benchmarks.typed_programs import TypedPrograms
from corefnmn.backbones.precision import gains_by_bf16
from corefnmn.core.config import ModelConfig
from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.mnist_dialog import questions
from corefnmn.datasets.mnist_dialog.truth import Scene, Truth
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.paper import PaperLibrary
from corefnmn.nn.sets import SetsLibrary
from corefnmn.text import digits
from nmn_lang import Describe, Find, Node
from nmn_lang.backend.calls import Images

VOCABULARY = digits.vocabulary()
ROUNDS = 10
_VISDIAL = ModelConfig(feature_size=2048, text_size=300, hidden_size=1024)

Draw = Callable[[Random], list[Line]]


def random_scene(rng: Random) -> Scene:
    sizes = [len(words) for words in digits.ATTRIBUTES.values()]
    return Scene([[rng.randrange(size) for size in sizes] for _ in range(digits.CELLS)])


def mnist_dialog(rounds: int = ROUNDS) -> Draw:
    """The data set's own dialogs; a longer one is several of them in a row."""
    shared: Callable[[Node], Node] = cache(
        lambda node: node
    )  # a data set parses each distinct program once

    def draw(rng: Random) -> list[Line]:
        scene = random_scene(rng)
        asked = [x for _ in range(rounds // ROUNDS) for x in questions.dialog(scene, rng)]
        return [Line(shared(x.question.program), x.answer) for x in asked]

    return draw


def random_programs(least: int, most: int, stock: int = 0) -> Draw:
    """Ten rounds of that many modules, without Refer. They are new, or from a stock of so many."""

    def one(rng: Random) -> Line:
        a = attention(rng.randint(least, most) - 1, lambda: Find(rng.choice(digits.WORDS)), rng)
        attribute = rng.choice(list(digits.ATTRIBUTES))
        return rng.choice(
            [
                Line(Node("Count", (a,)), rng.choice(digits.COUNTS)),
                Line(Node("Exist", (a,)), rng.choice(["yes", "no"])),
                Line(Describe(attribute, a), rng.choice(digits.ATTRIBUTES[attribute])),
            ]
        )

    known = [one(Random(-number)) for number in range(stock)]
    return lambda rng: [rng.choice(known) if stock else one(rng) for _ in range(ROUNDS)]


def typed_programs(least: int = 3, most: int = 9) -> Draw:
    """Ten new rounds of that many modules, each with a comparison, Same, Most or the like."""

    def draw(rng: Random) -> list[Line]:
        truth = Truth(random_scene(rng))
        programs = TypedPrograms(truth, lambda: Find(rng.choice(digits.WORDS)), rng)
        rounds = (programs.round(rng.randint(least, most)) for _ in range(ROUNDS))
        return [Line(round_, truth.run(round_)) for round_ in rounds]

    return draw


@dataclass(frozen=True)
class Workload:
    draw: Draw
    dialogs: int
    visdial: bool = False  # the `paper` library at that size, on fixed features; or else `sets`
    bf16: bool = False  # where the device has it

    @property
    def images(self) -> list[int]:
        """Each dialog's. MNIST Dialog has three about each."""
        return [dialog // (1 if self.visdial else 3) for dialog in range(self.dialogs)]

    def uses_bf16(self, device: torch.device) -> bool:
        """Whether every side's matrix products are in bfloat16. Otherwise all is in float32."""
        return self.bf16 and gains_by_bf16(device)

    def batch(self, number: int) -> Dialogs:
        rng = Random(number)
        return Dialogs.of([self.draw(rng) for _ in range(self.dialogs)], self.images)


class Modules(nn.Module):
    """All that the executors share."""

    library: ModuleLibrary
    answer_words: Tensor
    boxes: Tensor

    def __init__(self, workload: Workload, device: torch.device) -> None:
        super().__init__()
        torch.manual_seed(0)
        config, side = (_VISDIAL, 14) if workload.visdial else (ModelConfig(), digits.SIDE)
        if workload.visdial:
            self.library = PaperLibrary(replace(config, grid=(side, side)), VOCABULARY)
        else:
            self.library = SetsLibrary(config, VOCABULARY)
        self.words = nn.Parameter(torch.randn(len(VOCABULARY.words) + 1, config.text_size))
        features = torch.rand(workload.images[-1] + 1, side**2, config.feature_size)
        features = features.bfloat16() if workload.uses_bf16(device) else features
        self.features = nn.Parameter(features, requires_grad=not workload.visdial)
        corner = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1)
        self.register_buffer("boxes", torch.cat([corner, corner + 1], 1)[None] / side)
        answer_words = [VOCABULARY.word_ids[answer] for answer in VOCABULARY.answers]
        self.register_buffer("answer_words", torch.tensor(answer_words))
        self.executor = self.library.executor()
        self.to(device)

    @property
    def images(self) -> Images:
        return Images(self.features, self.boxes)

    @property
    def answers(self) -> Tensor:
        return self.words.index_select(0, self.answer_words)

    def precision(self) -> torch.autocast:
        """The context for a forward pass."""
        is_narrow = self.features.dtype == torch.bfloat16
        return torch.autocast(self.words.device.type, torch.bfloat16, enabled=is_narrow)

    def backward(self, contexts: Tensor, answers: Tensor, share: Tensor | float = 1) -> Tensor:
        """Every gradient of the answers' loss, and then the answers' scores, in one row.

        The gradients are left out but in float64, as only those are compared.
        """
        scores = self.library.answer(contexts)
        loss = -(scores.gather(1, answers[:, None])[:, 0] * share).sum()
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        kept = gradients if scores.dtype == torch.float64 else ()
        return torch.cat([t.flatten() for t in (*kept, scores.detach())])

"""What the tests of plans share: untrained libraries, random inputs, and ways to run on them."""

import zlib
from dataclasses import replace

import numpy as np
import torch
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import pad

from corefnmn.core.config import ModelConfig
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.paper import PaperLibrary
from corefnmn.nn.sets import SetsLibrary
from corefnmn.text import digits
from nmn_lang import Signature, registered
from nmn_lang.backend.calls import Images
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.interpret import interpret
from nmn_lang.backend.join import join
from nmn_lang.backend.packing import moved
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import tabulate
from nmn_lang.compiler.lowering import lower
from nmn_lang.signatures import is_built_in, is_reserved
from nmn_lang.strategies import programs

SIZE, POSITIONS, IMAGES = 6, digits.CELLS, 3


class Toy(nn.Module):
    """Depends on the image, the text, and each input by its position. It hoists nothing."""

    def __init__(self, signature):
        super().__init__()
        self.signature = signature
        self.mix = nn.Parameter(torch.randn(signature.arity + 1))
        self.out = nn.Linear(POSITIONS, SIZE)

    def forward(self, calls, *maps):
        if calls.pool is not None:
            pool = calls.pool
            scores = pool.dot(pool.all_keys, calls.text) + self.mix * pool.distance
            return scores.masked_fill(~pool.valid, -torch.inf).softmax(1)
        terms = [calls.dot(calls.images.features, calls.text), *maps]
        mixed = sum(weight * term for weight, term in zip(self.mix, terms, strict=True))
        return self.out(mixed) if self.signature.output == "context" else mixed.sigmoid()


class ToyLibrary(ModuleLibrary):
    key_size = context_size = SIZE

    def __init__(self):
        super().__init__(
            {
                signature.name: Toy(signature)
                for signature in registered()
                if signature.name != "Exclude"
                and (is_reserved(signature.name) or not is_built_in(signature))
            }
        )

    def pool_keys(self, entries):
        words = entries.texts[entries.argument] * (1 + entries.in_find[:, None])
        assert (entries.place < entries.places).all()
        rest = entries.is_subject[:, None] + entries.question[:, :SIZE]
        rest = rest + entries.answers[entries.answer]
        return rest.index_add(0, entries.entry, words / (1 + entries.place[:, None]))


def sets_library():
    return SetsLibrary(
        ModelConfig(feature_size=SIZE, text_size=SIZE, hidden_size=SIZE), digits.vocabulary()
    )


class TypedToy(nn.Module):
    """Depends on the image and on each input's first columns, which every width has."""

    def __init__(self, signature):
        super().__init__()
        columns = {"truth": 2, "number": POSITIONS + 5, "attribute": len(digits.ANSWERS)}
        self.is_map = signature.type == "attention"
        self.out = nn.Linear(SIZE + 2 * signature.arity, columns.get(signature.type, POSITIONS))

    def forward(self, calls, *inputs):
        scores = self.out(torch.cat([calls.features[:, 0], *(x[:, :2].exp() for x in inputs)], 1))
        return scores.sigmoid() if self.is_map else scores


TYPED = [
    Signature("Nth", 2, inputs=["attention", "number"]),
    Signature("Size", 1, inputs=["attribute"], type="number", overloads=[(["truth"], "number")]),
    Signature("Mood", 2, inputs=["truth", "attention"], type="attribute"),
    Signature("Dark", 0, type="truth"),
]


def typed_library():
    """`sets` with product logic, and a plug-in that takes or gives each type."""
    config = ModelConfig(feature_size=SIZE, text_size=SIZE, hidden_size=SIZE, logic="product")
    library = SetsLibrary(config, digits.vocabulary())
    library.own.update({signature.name: TypedToy(signature) for signature in TYPED})
    return library


def paper_library():
    """Wide enough that its ReLUs never all die: at a flat map, Not's gradient is only rounding."""
    config = ModelConfig(feature_size=SIZE, text_size=SIZE, hidden_size=64)
    return PaperLibrary(config, digits.vocabulary())


class World:
    """A library, images, words and answers, all random and in double precision."""

    def __init__(self, make_library, regions=False, device="cpu"):
        torch.manual_seed(0)
        self.device = device
        self.library = make_library().double().to(device)
        self.words = self.leaf(50, SIZE)
        self.answers, self.said = (
            self.leaf(SIZE, SIZE),
            torch.randint(SIZE, (IMAGES, 40)).to(device),
        )
        self.questions = self.leaf(IMAGES, 40, 2 * SIZE).detach()
        self.questions[:, ::2] = 0  # rounds without one
        corners = torch.rand(IMAGES if regions else 1, POSITIONS, 2).double().to(device)
        valid = (torch.arange(POSITIONS) < torch.tensor([[5], [3], [4]])).to(device)
        self.images = Images(
            self.leaf(IMAGES, POSITIONS, SIZE),
            torch.cat([corners, corners + 0.3], -1),
            valid if regions else None,
        )

    def leaf(self, *shape):
        return torch.randn(*shape).double().to(self.device).requires_grad_()

    def embed(self, argument):
        return self.words[zlib.crc32(f"{argument.signature.name} {argument.text}".encode()) % 50]

    def say(self, contexts):
        return contexts[:, :SIZE].argmax(1)

    def batched(self, dialogs, image_of, in_turn, done=None):
        table, trace = done or (None, None)
        batch = joined(dialogs, image_of)
        return self.ran(batch, schedule(batch, in_turn=in_turn, done=table), trace)

    def ran(self, batch, plan, done=None):
        plan = moved(plan, torch.device(self.device))
        counts = np.bincount(batch.dialog[batch.rounds], minlength=len(batch.image))
        said, asked = (
            torch.cat([table[i, :n] for i, n in zip(batch.image, counts, strict=True)])
            for table in (self.said, self.questions)
        )
        more = plan.rounds - len(said)
        said, asked = pad(said, (0, more)), pad(asked, (0, 0, 0, more))
        texts = torch.stack([self.embed(argument) for argument in batch.arguments])
        history = AnswerHistory(self.answers, self.say if plan.in_turn else said, asked)
        strings = [argument.text for argument in batch.arguments]
        return self.library.executor().run_plan(
            plan, self.images, texts, strings=strings, history=history, earlier=done
        )

    def interpreted(self, program, image, in_turn):
        images, rows = self.images, slice(image, image + 1)
        one = replace(images, features=images.features[rows])
        if images.valid is not None:
            one = replace(one, boxes=images.boxes[rows], valid=images.valid[rows])
        said = self.say if in_turn else self.said[image]
        history = AnswerHistory(self.answers, said, self.questions[image])
        return interpret(lower(program), self.library.executor(), one, self.embed, history)

    def gradients(self, tensors):
        generator = torch.Generator().manual_seed(1)
        loss = sum((t.cpu() * torch.randn(t.shape, generator=generator)).sum() for t in tensors)
        loss = loss + 0 * self.words.sum()  # `2 > 1` depends on no leaf
        leaves = [self.words, self.answers, self.images.features, *self.library.parameters()]
        return torch.autograd.grad(loss, leaves, allow_unused=True, materialize_grads=True)


def joined(dialogs, image_of):
    batch = join([tabulate(lower(program)) for program in dialogs])
    return replace(batch, image=np.asarray(image_of))


def values(*traces):
    return [torch.cat([getattr(t, name) for t in traces]) for name in ("maps", "contexts", "keys")]


def batches(**limits):
    dialog = st.tuples(programs(max_statements=8, **limits), st.integers(0, IMAGES - 1))
    return st.lists(dialog, min_size=1, max_size=4)

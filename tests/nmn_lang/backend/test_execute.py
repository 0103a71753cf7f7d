"""The batched plan against the interpreter, on toy modules and on the real libraries untrained."""

import zlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import pad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from corefnmn.core.config import ModelConfig
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.paper import PaperLibrary
from corefnmn.nn.sets import SetsLibrary
from corefnmn.text import digits
from nmn_lang import Caption, NmnError, Program, Signature, parse, register, registered
from nmn_lang.backend.calls import Images
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.interpret import interpret
from nmn_lang.backend.join import join, link
from nmn_lang.backend.packing import moved, pack
from nmn_lang.backend.padding import Padding
from nmn_lang.backend.pieces import piece
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import tabulate
from nmn_lang.compiler.lowering import lower
from nmn_lang.signatures import is_built_in, is_reserved
from nmn_lang.strategies import programs
from nmn_lang.syntax.tree import Name, is_context, postorder, value_of

SIZE, POSITIONS, IMAGES = 6, digits.CELLS, 3
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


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


@pytest.fixture(params=["built in", "plug-ins"])
def with_types(request):
    """What makes a library that runs every registered module."""
    if request.param == "built in":
        return sets_library
    for signature in TYPED:
        register(signature)
    return typed_library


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


def pool_weights(*traces):
    weights, first = {}, 0
    for trace in traces:
        for steps, rows in trace.referred:
            padded = pad(rows, (0, 100 - rows.shape[1]))
            weights |= zip((first + steps).tolist(), padded, strict=True)
        first += len(trace.maps)
    return weights


def assert_matches_interpreter(world, batch, in_turn):
    batched = world.batched(*zip(*batch, strict=True), in_turn)
    interpreted = [world.interpreted(program, image, in_turn) for program, image in batch]
    fast, slow = values(batched), values(*interpreted)
    assert_close(pool_weights(batched), pool_weights(*interpreted))
    assert_close(fast, slow)
    assert_close(world.gradients(fast), world.gradients(slow))


def batches(**limits):
    dialog = st.tuples(programs(max_statements=8, **limits), st.integers(0, IMAGES - 1))
    return st.lists(dialog, min_size=1, max_size=4)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("library", [ToyLibrary, sets_library, paper_library])
@given(batches(), st.booleans(), st.booleans())
def test_the_plan_equals_the_interpreter(library, device, batch, in_turn, regions):
    assert_matches_interpreter(World(library, regions, device), batch, in_turn)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_plan_equals_the_interpreter_on_typed_programs(with_types, device):
    @settings(max_examples=60)
    @given(batches(modules="all"), st.booleans(), st.booleans())
    def run(batch, in_turn, regions):
        assert_matches_interpreter(World(with_types, regions, device), batch, in_turn)

    run()


@pytest.mark.slow
def test_registered_modules_need_no_edit_to_the_backend(own_modules):
    @settings(max_examples=40)
    @given(batches(), st.booleans())
    def run(batch, in_turn):
        assert_matches_interpreter(World(ToyLibrary), batch, in_turn)

    run()


@pytest.mark.slow
@settings(max_examples=50)
@given(batches(), st.booleans())
def test_a_result_does_not_depend_on_its_batch_mates(batch, in_turn):
    world = World(sets_library, regions=True)
    together = world.batched(*zip(*batch, strict=True), in_turn)
    alone = [world.batched([program], [image], in_turn) for program, image in batch]
    assert_close(values(together), values(*alone))


@pytest.mark.slow
@settings(max_examples=60)
@given(programs(max_statements=8))
def test_statement_by_statement_equals_the_whole(program):
    assert_continuing_changes_nothing(World(ToyLibrary), program)


@pytest.mark.slow
def test_a_typed_dialog_can_be_continued(with_types):
    @settings(max_examples=30)
    @given(programs(max_statements=8, modules="all"))
    @example(parse("Count(Find[a]); let n = Count(Refer); Count(Find[a]) > 2; n; n < 100; n == 1"))
    def run(program):
        assert_continuing_changes_nothing(World(with_types), program)

    run()


def assert_continuing_changes_nothing(world, program):
    done = None
    for end in range(1, len(program.statements) + 1):
        start = Program(program.statements[:end])
        done = tabulate(lower(start)), world.batched([start], [1], True, done)
    assert_close(values(done[1]), values(world.batched([program], [1], True)))


def plain(program):
    """Its rounds and caption that use no name, after a first round that fills the pool."""
    kept = [
        s
        for s in program.statements
        if (is_context(s) or isinstance(s, Caption))
        and not any(isinstance(node, Name) for node in postorder(value_of(s)))
    ]
    opening = kept[:1] if kept and isinstance(kept[0], Caption) else []
    return Program([*opening, *parse("Count(Find[red])").statements, *kept[len(opening) :]])


def linked(dialogs, image_of):
    statements = [s for program in dialogs for s in program.statements]
    distinct = list(dict.fromkeys(statements))
    dialog = np.repeat(np.arange(len(dialogs)), [len(p.statements) for p in dialogs])
    which = np.array(list(map(distinct.index, statements)))
    return link(list(map(piece, distinct)), which, dialog, np.array(image_of))


def assert_linking_changes_nothing(world, dialogs, image_of, in_turn):
    batch = linked(dialogs, image_of)
    ours = values(world.ran(batch, schedule(batch, in_turn=in_turn)))[1:]
    whole = values(world.batched(dialogs, image_of, in_turn))[1:]
    assert_close(ours, whole)
    assert_close(world.gradients(ours), world.gradients(whole))


@pytest.mark.slow
@settings(max_examples=50)
@given(batches(), st.booleans())
def test_linked_statements_equal_their_whole_dialogs(batch, in_turn):
    dialogs, image_of = zip(*batch, strict=True)
    assert_linking_changes_nothing(World(ToyLibrary), list(map(plain, dialogs)), image_of, in_turn)


@pytest.mark.slow
def test_typed_statements_can_be_linked(with_types):
    @settings(max_examples=25)
    @given(batches(modules="all"), st.booleans())
    def run(batch, in_turn):
        dialogs, image_of = zip(*batch, strict=True)
        assert_linking_changes_nothing(World(with_types), [*map(plain, dialogs)], image_of, in_turn)

    run()


def test_a_layouts_lowering_is_shared_only_where_the_same_steps_merge():
    first, other, merged = (
        piece(*parse(f"Count(Find[{a}] & Exclude[{b}](Find[z]))").statements)
        for a, b in ("ab", "cd", "ee")
    )
    assert first.steps is other.steps
    assert [a.text for a in other.arguments if a.text] == ["c", "z", "d"]
    assert len(merged.steps) == len(first.steps) - 1


def test_a_find_that_is_named_again_enters_the_pool_once_and_keeps_its_place_in_a_key():
    again = parse("Count(Find[a]); Count(Refer & Find[b] | Find[a]); Count(Find[a]); Exist(Refer)")
    assert_linking_changes_nothing(World(ToyLibrary), [again, again], [2, 0], False)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Find[a]", "neither a round nor"),
        ("Refer Count", "nothing to refer"),
        ("let a = Find[a]; Count(a)", "the name a has no meaning"),
    ],
)
def test_what_cannot_be_linked_is_named(source, message):
    with pytest.raises(NmnError, match=message):
        linked([parse("Count(Find[a])"), Program(parse(source).statements[-1:])], [0, 0])


@pytest.mark.slow
@pytest.mark.parametrize("library", [ToyLibrary, sets_library, paper_library])
@settings(max_examples=20)
@given(batches(), batches(), st.booleans(), st.booleans())
def test_a_padded_plan_equals_the_unpadded_one(library, batch, other, fits, regions):
    assert_padding_changes_nothing(World(library, regions), batch, other, fits)


@pytest.mark.slow
def test_a_typed_plan_can_be_padded(with_types):
    @settings(max_examples=20)
    @given(batches(modules="all"), batches(modules="all"), st.booleans(), st.booleans())
    def run(batch, other, fits, regions):
        assert_padding_changes_nothing(World(with_types, regions), batch, other, fits)

    run()


def assert_padding_changes_nothing(world, batch, other, fits):
    batch, other = (
        joined([program + parse("Count(Find[z])") for program, _ in some], [i for _, i in some])
        for some in (batch, other)
    )
    samples = [other, batch if fits else other]
    padding = Padding.covering(lambda n, padding: schedule(samples[n % 2], padding=padding))
    plan = schedule(batch, padding=padding)
    if fits:
        assert pack(plan).layout == pack(schedule(other, padding=padding)).layout
    exact = values(world.ran(batch, schedule(batch)))
    padded = values(world.ran(batch, plan))
    assert len(padded[1]) > len(exact[1])
    padded = [p[: len(e)] for p, e in zip(padded, exact, strict=True)]
    assert_close(padded, exact)
    assert_close(world.gradients(padded), world.gradients(exact))


class Allocations(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if torch.is_tensor(result) and operation._schema.returns[0].alias_info is None:
            self.values += result.numel()
        return result


def test_the_values_made_grow_linearly_with_depth():
    world, made = World(sets_library), []
    for depth in (19, 190):
        with Allocations() as counter:
            trace = world.batched([parse(f"Count({'~' * depth}Find[a])")] * 9, [0] * 9, False)
            trace.contexts.sum().backward()
        made.append(counter.values)
    assert made[1] < 10 * made[0]


def test_the_gradient_that_a_caller_gives_is_not_changed():
    maps = World(sets_library).batched([parse("~~Find[a]")], [0], False).maps
    gradient = torch.ones_like(maps)
    maps.backward(gradient)
    assert (gradient == 1).all()


def test_learned_work_is_done_once_for_the_batch():
    world, called = World(sets_library), Counter()
    nets = world.library.nets
    layers = {
        "Find": nets.Find.text,
        "Relocate": nets.Relocate.text,
        "Describe": nets.Describe.answer,
    }
    for name, layer in (layers | {"Refer": nets.Refer.word}).items():
        layer.register_forward_hook(lambda *_, name=name: called.update([name]))
    rounds = "".join(f"Describe[c](Relocate[b](Refer & Find[{i}]));" for i in range(9))
    world.batched([parse(f"caption Find[a]; {rounds}"), parse("Count(Find[z])")], [0, 1], False)
    assert called == dict.fromkeys(layers, 1) | {
        "Refer": 3
    }  # the keys' words and answers, the text


def test_each_module_that_lacks_text_has_a_row_of_its_own():
    table = tabulate(lower(parse("Find Find And Find[a] And Count")))
    texts = [a.text for a in join([table, table]).arguments if a.signature.name == "Find"]
    assert Counter(texts) == {None: 4, "a": 1}


def test_own_answers_need_a_plan_in_turn():
    world, plan = World(ToyLibrary), schedule(join([tabulate(lower(parse("Count(Find[a])")))]))
    with pytest.raises(ValueError, match="in turn"):
        world.library.executor().run_plan(
            plan, world.images, world.words, history=AnswerHistory(None, world.say)
        )

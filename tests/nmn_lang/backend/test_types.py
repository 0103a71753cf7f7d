"""What the typed modules mean on fuzzy sets, through the public executor."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from nmn_lang import Greater, Less, NmnError, Program, Signature, register
from nmn_lang.backend import Executor, fuzzy_sets
from nmn_lang.strategies import programs
from nmn_lang.syntax.tree import type_of

WORDS = ["red", "blue", "green", "cube", "ball"]
ATTRIBUTES = {"color": slice(0, 3), "shape": slice(3, 5)}
THINGS = ["red cube", "blue cube", "red ball", "green ball", "blue ball"]
SCENE = torch.tensor([[[float(word in thing) for word in WORDS] for thing in THINGS]])
BOXES = torch.tensor(
    [
        [0.0, 0.0, 0.2, 0.2],
        [0.0, 0.7, 0.2, 0.9],  # as far left as the first, and as large
        [0.3, 0.3, 0.7, 0.7],
        [0.8, 0.1, 0.9, 0.2],
        [0.5, 0.8, 0.8, 1.0],
    ]
)
LOGICS = pytest.mark.parametrize("logic", ["minmax", "product"])


class Find(nn.Module):
    def forward(self, calls):
        return calls.features[range(len(calls.image)), :, [*map(WORDS.index, calls.strings)]]


class Describe(nn.Module):
    def forward(self, calls, a):
        asked = torch.zeros(len(a), len(WORDS))
        for row, text in zip(asked, calls.strings, strict=True):
            row[ATTRIBUTES[text]] = 1
        return (calls.weighted_sum(calls.images.features, a) * asked + 1e-9).log()


def executor(logic="minmax", extra=None):
    return Executor(fuzzy_sets(logic) | {"Find": Find(), "Describe": Describe()} | (extra or {}))


def last(source, run=None, scene=SCENE):
    return (run or executor())([source], scene, boxes=BOXES)[0].rounds[-1]


def soft_scene(seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(SCENE.shape, generator=generator, dtype=torch.float64).requires_grad_()


@LOGICS
@pytest.mark.parametrize(
    ("source", "members"),
    [
        ("Scene", [0, 1, 2, 3, 4]),
        ("Filter[red](Find[ball])", [2]),
        ("Same[color](Find[cube])", [2, 4]),
        ("Same[shape](Find[green])", [2, 4]),
        ("Same[color](Find[green])", []),
        ("Same[color](~Scene)", []),
        ("Most[left](Scene)", [0, 1]),
        ("Most[right](Find[blue])", [4]),
        ("Most[top](Most[left](Scene))", [0]),
        ("Most[bottom](Find[red])", [2]),
        ("Most[large](Find[cube])", [0, 1]),
        ("Most[Small](Scene)", [3]),
        ("Most[left](~Scene)", []),
        ("Count(Find[green]) < Count(Find[cube]); 2 > 1; Refer[them]", [0, 1, 3]),
    ],
)
def test_maps(logic, source, members):
    expected = torch.tensor([float(i in members) for i in range(5)])
    assert_close(last(source, executor(logic)).value, expected, atol=1e-5, rtol=0)


@LOGICS
@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("Count(Find[ball]) > Count(Find[cube])", 1),
        ("Count(Find[red]) > Count(Find[blue])", 0),
        ("let n = Count(Find[red]); n == 2 & ~(n < 2)", 1),
        ("Exist(Find[red] & Find[blue]) | 1 > 2", 0),
        ("Exist(Find[red]) == Exist(~Scene)", 0),
        ("Describe[shape](Find[green]) == Describe[shape](Most[bottom](Scene))", 1),
        ("Describe[color](Find[green]) == Describe[color](Most[bottom](Scene))", 0),
        ("Count(Scene) < 6 & Count(Scene) < 9999 & 100 > 99 & 70 == 70", 1),
        ("Count(Scene) == 6 | 100 == 101", 0),
        ("let n = Count(Find[ball]); n", 3),
        ("4", 4),
        ("40", 40),
    ],
)
def test_answers(logic, source, answer):
    chances = last(source, executor(logic)).value.exp()
    assert chances[answer] > 0.9999


def test_a_comparison_is_a_probability_over_its_inputs():
    scene = soft_scene(0)
    red, ball = (last(f"Count(Find[{word}])", scene=scene).value.exp() for word in ("red", "ball"))
    for operator, holds in [("==", int.__eq__), (">", int.__gt__), ("<", int.__lt__)]:
        value = last(f"Count(Find[red]) {operator} Count(Find[ball])", scene=scene).value
        yes = sum(red[i] * ball[j] for i, j in product(range(6), repeat=2) if holds(i, j))
        assert_close(value.exp(), torch.stack([1 - yes, yes]), atol=1e-6, rtol=0)


def test_gradients_are_those_of_the_values():
    source = """Count(Most[left](Same[color](Filter[red](Scene)))) > 0 | ~(
        Describe[color](Find[cube]) == Describe[color](Find[ball])) & Count(Find[red]) == 2"""
    run = executor("product")
    assert torch.autograd.gradcheck(lambda scene: last(source, run, scene).value, soft_scene(1))


def test_a_confident_mistake_still_has_a_gradient():
    scores = (12 * (2 * SCENE - 1)).requires_grad_()
    last("Count(Find[ball]) < 1", scene=scores.sigmoid()).value[1].backward()
    assert (scores.grad[0, 2:, WORDS.index("ball")] < -0.5).all()


def expressions(type_):
    texts = {"Find": WORDS, "Describe": list(ATTRIBUTES)}
    modules = [name for name in [*executor().nets, "Find"] if name != "Refer" and ":" not in name]
    trees = programs(max_statements=1, texts=texts, modules=modules).map(lambda p: p.statements[0])
    return trees.filter(lambda tree: hasattr(tree, "inputs") and type_of(tree) == type_)


@pytest.mark.slow
@LOGICS
@settings(max_examples=30)
@given(expressions("truth"), expressions("truth"), st.integers(0, 9))
def test_de_morgan_holds_on_truths(logic, x, y, seed):
    laws = Program([~(x & y), ~x | ~y, ~(x | y), ~x & ~y])
    rounds = executor(logic)([laws], soft_scene(seed), boxes=BOXES)[0].rounds
    assert_close([r.value for r in rounds[::2]], [r.value for r in rounds[1::2]])


@pytest.mark.slow
@settings(max_examples=30)
@given(expressions("number"), expressions("number"), st.integers(0, 9))
def test_greater_is_less_the_other_way(x, y, seed):
    both = Program([Greater(x, y), Less(y, x)])
    greater, less = executor()([both], soft_scene(seed), boxes=BOXES)[0].rounds
    assert torch.equal(greater.value, less.value)


def test_a_context_inside_a_round_has_its_value():
    steps = last(
        "Count(Find[red]) < 7 & Describe[color](Find[green]) == Describe[color](Scene)"
    ).steps
    seen = [(s.type, len(s.value), int(s.value.argmax())) for s in steps if s.attention is None]
    assert seen == [
        *[("number", 6, 2), ("number", 8, 7), ("truth", 2, 1)],
        *[("attribute", 5, 2), ("attribute", 5, 0), ("truth", 2, 0), ("truth", 2, 0)],
    ]


class Plus(nn.Module):
    def forward(self, calls, x, y):
        sums = torch.arange(x.shape[1])[:, None] + torch.arange(y.shape[1])
        pairs = (x[:, :, None] + y[:, None]).exp().flatten(1)
        total = x.new_zeros(len(x), 2 * x.shape[1] - 1).index_add(1, sums.flatten(), pairs)
        return (total + 1e-9).log()


class Nothing(nn.Module):
    def forward(self, calls, *inputs):
        return torch.zeros(len(calls.image), 5)


def test_a_plugin_takes_numbers_and_gives_one_past_the_image():
    run = executor(extra={Signature("Plus", 2, inputs=["number", "number"], type="number"): Plus()})
    assert last("Plus(Count(Scene), Count(Find[ball]))", run).value.argmax() == 8
    assert last("Plus(Plus(Count(Scene), 4), Count(Find[ball])) == 12", run).value.exp()[1] > 0.999


def test_a_truth_of_the_wrong_width_is_named():
    run = executor(extra={Signature("Sure", 1, type="truth"): Nothing()})
    with pytest.raises(NmnError, match=r"Sure returned the shape \[1, 5\], not \[1, 2\]"):
        last("~Sure(Scene)", run)


def test_a_users_own_filter_or_same_goes_first():
    run = executor(extra={"Filter": Nothing(), "Same": Nothing()})
    assert not last("Filter[red](Scene) | Same[color](Find[cube])", run).value.any()


@pytest.mark.parametrize("is_registered", [False, True])
def test_a_plugin_that_hides_equal_leaves_the_operator(is_registered):
    own = [Signature("Equal", 2, "context"), Signature("Scene", 1)]
    for signature in own * is_registered:
        register(signature)
    run = executor(extra={s.name if is_registered else s: Nothing() for s in own})
    source = "Equal(Find[red], Find[red]); Count(Scene(Find[red])) == 0"
    hiding, built_in = run([source], SCENE)[0].rounds
    assert len(hiding.value) == 5
    assert built_in.value.exp()[1] > 0.999


def test_a_subject_of_two_maps_needs_no_or():
    sets = fuzzy_sets()
    run = Executor({name: sets[name] for name in ("Count", "Less", "Refer")} | {"Find": Find()})
    assert last("Count(Find[red]) < Count(Find[blue]); Count(Refer)", run).value.argmax() == 4


@pytest.mark.parametrize(
    ("without", "source", "underlined", "message"),
    [
        ("Describe", "Same[color](Scene)", "Same[color]", "no Describe module, which Same needs"),
        ("Find", "Filter[red](Scene)", "Filter[red]", "no Find module, which Filter needs"),
        ("Less", "1 < 2", "1 < 2", "no Less module"),
        ("Not:truth", "~Exist(~Scene)", "~Exist(~Scene)", "no Not:truth module"),
        ("Refer", "Most[near](Scene)", "Most[near]", "does not know the word 'near'"),
    ],
)
def test_what_cannot_run_is_located(without, source, underlined, message):
    modules = fuzzy_sets() | {"Find": Find(), "Describe": Describe()}
    del modules[without]
    with pytest.raises(NmnError, match=message) as raised:
        last(source, Executor(modules))
    assert raised.value.span.text == underlined


def test_most_says_that_it_needs_boxes():
    with pytest.raises(NmnError, match=r"(?s)Most needs boxes.*boxes=") as raised:
        executor()(["Count(Most[left](Scene))"], SCENE)
    assert raised.value.span.text == "Most[left]"

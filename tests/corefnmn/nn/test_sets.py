"""The `sets` library against its formulas and the laws of sets."""

from dataclasses import replace
from itertools import product

import pytest
import torch
from torch.nn.functional import logsigmoid, pad
from torch.testing import assert_close

from corefnmn.core.config import ModelConfig
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.text import digits
from nmn_lang import parse
from nmn_lang.backend.calls import Calls, Images, Pool, call_once
from nmn_lang.compiler.lowering import lower
from tests.networks import random_image, trace_of


@pytest.fixture
def untrained():
    torch.manual_seed(0)
    return ClassifierNetwork(ModelConfig(channels=(4, 4, 4, 4, 4)), digits.vocabulary())


def ids(network, answers):
    return [network.vocabulary.answer_ids[answer] for answer in answers]


def run(network, source):
    dag = lower(parse(source))
    return dag, trace_of(network, dag, random_image(network))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("a & a", "a"),
        ("~~a", "a"),
        ("a | b", "b | a"),
        ("~(a & b)", "~a | ~b"),
        ("a & (b | c)", "a & b | a & c"),
        ("a | a & b", "a"),
    ],
)
def test_the_laws_hold_for_any_weights(untrained, left, right):
    names = "let a = Find[red]; let b = Find[4]; let c = Relocate[left](a)"
    dag, trace = run(untrained, f"{names}; {left}; {right}")
    assert_close(*(trace.maps[turn.step] for turn in dag.turns))


def test_count_is_the_distribution_of_the_sum(untrained):
    a = torch.tensor([0.9, 0.5, 0.2, 1.0, 0.0])
    expected = torch.zeros(17)
    for chosen in map(torch.tensor, product([False, True], repeat=5)):
        expected[chosen.sum()] += torch.where(chosen, a, 1 - a).prod()
    scores = untrained.library.nets.Count(None, a[None])
    assert_close(scores.softmax(1)[0, ids(untrained, digits.COUNTS)], expected)


def test_exist_is_the_maximum(untrained):
    scores = untrained.library.nets.Exist(None, torch.tensor([[0.1, 0.7, 0.3]]))
    assert_close(scores.softmax(1)[0, ids(untrained, ["yes", "no"])], torch.tensor([0.7, 0.3]))


def test_refer_mixes_the_pool_and_prefers_the_later_of_equal_entries(untrained):
    dag, trace = run(untrained, "Count(Find[red]); Count(Find[red]); Count(Find[4]); Refer")
    ((_, (weights,)),) = trace.referred
    assert_close(weights.sum(), torch.tensor(1.0))
    assert_close(trace.maps[dag.turns[-1].step], weights @ trace.maps[[e.step for e in dag.pool]])
    assert_close(weights[2] / weights[1], (10 * untrained.library.nets.Refer.sharpness).exp())


@pytest.mark.parametrize("bias", [-1e4, 1e4])
def test_empty_and_full_maps_give_finite_values_and_gradients(untrained, bias):
    with torch.no_grad():
        untrained.library.nets.Find.bias.fill_(bias)
    source = "Count(Find[red]); Exist(Refer); Describe[color](Relocate[left](Refer & ~Find[4]))"
    _, trace = run(untrained, source)
    scores = untrained.library.answer(trace.contexts)
    scores.sum().backward()
    assert scores.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in untrained.parameters())


def test_product_logic_agrees_with_count_and_has_a_gradient_on_a_large_grid():
    nets = ClassifierNetwork(
        ModelConfig(logic="product", channels=(4,) * 5), digits.vocabulary()
    ).library.nets
    a, b = torch.rand(2, 5, 16, generator=torch.Generator().manual_seed(0)) ** 4
    no, zero = (digits.ANSWERS.index(word) for word in ("no", "zero"))
    assert_close(nets.Exist(None, a)[:, no], nets.Count(None, a)[:, zero], atol=1e-3, rtol=0)
    assert_close(nets.Exist(None, a).exp().sum(1), torch.ones(5))
    assert_close(1 - nets.And(None, a, b), nets.Or(None, 1 - a, 1 - b))
    for value in (0.0, 0.5, 1.0):
        large = torch.full((1, 400), value, requires_grad=True)
        (gradient,) = torch.autograd.grad(nets.Exist(None, large)[0, no], large)
        assert (gradient.isfinite() & (gradient < 0)).all()


@pytest.mark.parametrize("count", [1, 40])  # of calls: each module has a way for few and for many
def test_find_describe_and_refer_follow_their_formulas(untrained, count):
    nets, texts = untrained.library.double().nets, torch.randn(9, 64).double()
    features, keys = torch.rand(3, 16, 128).double(), torch.rand(12, 65).double()
    image, argument = torch.randint(3, (count,)), torch.randint(9, (count,))
    a, maps = torch.rand(count, 16).double(), torch.rand(count, 4, 16).double()
    entry, slot = torch.arange(12).view(3, 4), torch.arange(count)
    distance = torch.tensor([5, 2, 1, 0]).expand(count, -1)
    pool = Pool(keys, entry, image, slot, count, distance, maps)
    calls = Calls(Images(features, untrained.encoder.boxes), texts, image, argument, slot, count)
    find, describe, refer, text = nets.Find, nets.Describe, nets.Refer, texts[argument]

    matched = (find.image(features[image]) * find.text(text)[:, None]).sum(2)
    assert_close(find(calls), (matched + find.bias).sigmoid())
    seen = (a[..., None] * features[image]).sum(1) / (a.sum(1, keepdim=True) + 1e-3)
    assert_close(describe(calls, a), describe.answer(describe.image(seen) * describe.text(text)))
    alone = [describe(calls, one.expand(count, -1)) for one in torch.eye(16).double()]
    assert_close(describe.of_each_position(calls), torch.stack(alone, 1))

    own, (weight, bias) = keys[entry[image]], 10 * refer.fullness
    odds = (own[..., :-1] * refer.word(text).exp()[:, None]).sum(2)
    fullness = logsigmoid(weight * (2 * maps.amax(2) - 1) + bias)
    fit = logsigmoid(odds.log()) + own[..., -1] + fullness
    expected = (10 * refer.sharpness * (5 * fit - distance))[:, :3].softmax(1)
    assert_close(call_once(refer, replace(calls, pool=pool)), pad(expected, (0, 1)))

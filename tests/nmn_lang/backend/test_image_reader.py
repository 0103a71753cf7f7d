"""The ways of sparing work on large images give what the plain products give."""

import pytest
import torch

from corefnmn.nn import paper
from nmn_lang import parse
from nmn_lang.backend import reader as reader_module
from nmn_lang.backend.calls import Calls, Images
from nmn_lang.backend.reader import Reader
from tests.nmn_lang.backend.world import World, paper_library, values


@pytest.mark.parametrize("shares_a_reader", [True, False])
def test_few_calls_on_large_images_have_the_plain_values_and_gradients(shares_a_reader):
    torch.manual_seed(0)
    features = torch.randn(6, 64, 512, dtype=torch.float64, requires_grad=True)
    start = torch.randn(6, 512, dtype=torch.float64, requires_grad=True)
    cells, reader = features.relu(), Reader() if shares_a_reader else None
    images = Images(features, torch.zeros(1, 64, 4))
    ours = plain = start
    for wave in ([5, 0, 2, 3, 1, 1], [1, 4, 1, 0], [1, 2], [3, 3]):  # many, fewer, and few
        image, count = torch.tensor(wave), len(wave)
        slot = torch.arange(count)
        calls = Calls(images, start, image, slot, slot, count, projected=(cells,), reader=reader)
        ours = calls.weighted_sum(cells, calls.dot(cells, ours[:count] / 100).softmax(1))
        maps = torch.einsum("nph,nh->np", cells[image], plain[:count] / 100).softmax(1)
        plain = torch.einsum("nph,np->nh", cells[image], maps)
    torch.testing.assert_close(ours, plain)
    for weights in ([start], [features, start], [features]):  # no pass leaves anything to the next
        found, expected = (
            torch.autograd.grad(result.square().sum(), weights, retain_graph=True)
            for result in (ours, plain)
        )
        torch.testing.assert_close(found, expected)


def test_a_read_without_gradients_leaves_later_reads_theirs():
    table, reader, image = torch.ones(3, 4, 2, requires_grad=True), Reader(), torch.tensor([1])
    with torch.no_grad():
        reader.dot(table, image, torch.ones(1, 2))
    reader.dot(table, image, torch.ones(1, 2, requires_grad=True)).sum().backward()
    assert table.grad.sum((1, 2)).tolist() == [0, 8, 0]


SOURCES = [
    "caption Find[a]; Count(Relocate[x](Refer)); Describe[c](Relocate[y](Refer[a]) & Find[b])",
    "Count(Find[a]); Exist(Refer); Count(Refer)",
    "Count(Find[a]); Exist(Refer); Count(Relocate[x](Find[b]))",
]


def treat_as_large(monkeypatch):
    monkeypatch.setattr(reader_module, "_LARGE", 1)
    monkeypatch.setattr(paper, "_WIDE", 1)


@pytest.mark.parametrize("in_turn", [False, True])
@pytest.mark.parametrize("regions", [False, True])
def test_what_is_spared_at_large_sizes_changes_no_result(monkeypatch, in_turn, regions):
    world, dialogs, projected = World(paper_library, regions), list(map(parse, SOURCES)), []
    plain = values(world.batched(dialogs, [2, 1, 0], in_turn))
    treat_as_large(monkeypatch)
    world.library.nets.Relocate.conv1.register_forward_hook(
        lambda _, inputs, cells: projected.append(len(cells))
    )
    spared = values(world.batched(dialogs, [2, 1, 0], in_turn))
    assert projected == [2]
    torch.testing.assert_close(spared, plain)
    torch.testing.assert_close(world.gradients(spared), world.gradients(plain))


@pytest.mark.parametrize("as_weight", [False, True])
def test_shared_reads_can_multiply_in_bfloat16(as_weight):
    torch.manual_seed(0)
    table = torch.randn(3, 64, 512, requires_grad=True)
    vectors, image = torch.randn(2, 512, requires_grad=True), torch.tensor([1, 1])
    reader, weight = Reader(), table[1]
    with torch.autocast("cpu", torch.bfloat16):
        ours = sum(
            reader.linear(vectors, weight) if as_weight else reader.dot(table, image, vectors)
            for _ in range(2)
        )
    found, expected = (
        torch.autograd.grad(result.square().sum(), [table, vectors], retain_graph=True)
        for result in (ours, 2 * vectors @ weight.T)
    )
    assert ours.dtype == torch.bfloat16
    assert all(x.dist(y) < 0.02 * y.norm() for x, y in zip(found, expected, strict=True))

"""Each module of the `table` equations against Table 1, and the weights that they start from."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from corefnmn.core.config import ModelConfig
from corefnmn.families.classifier.presets import PRESETS
from corefnmn.nn.paper_table import TableLibrary
from corefnmn.text import digits
from nmn_lang.backend.calls import Calls, Images, call_once
from tests.corefnmn.nn.test_paper import ZERO, Case


@pytest.fixture
def case():
    return Case(equations="table")


def test_find(case):
    net = case.nets.Find
    scores = [net.conv2(net.conv1(cell) * net.text(case.text)) for cell in case.x]
    assert_close(case.call("Find"), torch.cat(scores).sigmoid())


def test_relocate(case):
    net, cells = case.nets.Relocate, torch.cat([0.03 * case.x, 4 * torch.eye(16)], 1)

    def project(layer, x):
        return torch.cat([layer.content.weight, layer.place.T], 1) @ x

    z = project(net.seen, (case.a[:, None] * cells).sum(0)) * net.text(case.text)
    scores = [net.conv2(project(net.conv1, cell) * z) for cell in cells]
    assert_close(case.call("Relocate", case.a), torch.cat(scores).softmax(0))


def test_relocate_gives_padding_no_share(case):
    net, valid = case.nets.Relocate, torch.arange(16)[None] < 5
    images = Images(case.x[None], None, valid)
    calls = Calls(images, case.text[None], ZERO, ZERO, ZERO, 1, projected=net.project(images))
    assert call_once(net, calls, case.a[None])[0, :5].sum().item() == pytest.approx(1)


def test_and_or_not(case):
    a, b = case.a, case.b
    assert_close(case.call("And", a, b), a.minimum(b))
    assert_close(case.call("Or", a, b), a.maximum(b))
    assert_close(case.call("Not", a), 1 - a)


def test_exist_and_count(case):
    a = case.a
    assert_close(case.call("Exist", a), case.nets.Exist.out(a))
    inputs = torch.cat([a, torch.stack([a.max(), a.min()])])
    assert_close(case.call("Count", a), case.nets.Count.out(inputs / 4))


def test_describe(case):
    net = case.nets.Describe
    seen = net.seen((case.a[:, None] * case.x).sum(0))
    assert_close(case.call("Describe", case.a), net.out(seen * net.text(case.text)))


def test_count_and_exist_start_as_readers_of_a_maps_sum(case):
    torch.manual_seed(0)
    vocabulary = digits.vocabulary()
    library = TableLibrary(PRESETS["paper"].model, vocabulary)
    case.nets = library.nets
    library.decoder.bias.data.zero_()  # it is random, and about as large as the margins

    def answer(name, size):
        context = case.call(name, (torch.randperm(16) < size).float())
        return vocabulary.answers[library.answer(context[None]).argmax()]

    assert tuple(answer("Count", size) for size in range(17)) == vocabulary.counts
    assert [answer("Exist", size) for size in (0, 1, 9)] == ["no", "yes", "yes"]


def test_the_context_must_have_room_for_that_start():
    with pytest.raises(ValueError, match="hidden_size of at least 4"):
        replace(ModelConfig(library="paper", equations="table"), hidden_size=3)

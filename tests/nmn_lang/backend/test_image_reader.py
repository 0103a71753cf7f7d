"""Waves that copy their few images give what a product with all images gives."""

import pytest
import torch

from nmn_lang.backend.calls import Calls, Images
from nmn_lang.backend.store import ImageReader


@pytest.mark.parametrize("shares_a_reader", [True, False])
def test_few_calls_on_large_images_have_the_plain_values_and_gradients(shares_a_reader):
    torch.manual_seed(0)
    features = torch.randn(6, 64, 512, dtype=torch.float64, requires_grad=True)
    start = torch.randn(4, 512, dtype=torch.float64, requires_grad=True)
    cells, reader = features.relu(), ImageReader() if shares_a_reader else None
    images = Images(features, torch.zeros(1, 64, 4))
    ours = plain = start
    for wave in ([5, 0, 2, 3], [1, 4, 1], [1, 2], [3, 3]):  # the first is too large to copy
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

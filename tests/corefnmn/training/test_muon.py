import copy
import json

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import corefnmn
from corefnmn.families.classifier.presets import FORMER_FASTER, PRESETS
from corefnmn.training.muon import AdamWithMuon, matrices_for_muon, orthogonalized


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_a_matrix_keeps_its_directions_and_loses_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalized(left * torch.logspace(3, 1, 6) @ right) @ right.T
    assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.25
    assert not orthogonalized(torch.zeros(shape)).any()


def test_only_wide_matrices_step_otherwise_than_by_adamw():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(2, 8, 3), nn.Flatten(), nn.Linear(8, 3))
    theirs, pixels = copy.deepcopy(ours), torch.randn(32, 2, 3, 3)
    options = {"lr": 0.01, "weight_decay": 0.5}
    for network, optimizer in (
        (ours, AdamWithMuon(ours.parameters(), matrices_for_muon(ours), **options)),
        (theirs, torch.optim.AdamW(theirs.parameters(), **options)),
    ):
        before = network[0].weight.detach().clone()
        network(pixels).square().sum().backward()
        optimizer.step()
    assert_close([*ours.parameters()][1:], [*theirs.parameters()][1:])
    step = (0.995 * before - ours[0].weight).flatten(1)
    direction = orthogonalized(theirs[0].weight.grad.flatten(1))
    assert_close(step / step.norm(), direction / direction.norm(), atol=1e-3, rtol=0)


def test_a_matrix_without_a_gradient_stays_where_it_is():
    layer = nn.Linear(8, 8, bias=False)
    optimizer = AdamWithMuon(layer.parameters(), {layer.weight}, lr=0.01, weight_decay=0)
    weights = [layer.weight.detach().clone()]
    for gradient in (torch.eye(8), torch.zeros(8, 8)):
        layer.weight.grad = gradient
        optimizer.step()
        weights.append(layer.weight.detach().clone())
    assert [torch.equal(weights[1], other) for other in weights] == [False, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("began_with", [PRESETS["faster"], FORMER_FASTER], ids=["muon", "adamw"])
def test_a_run_of_faster_goes_on_as_it_began(tiny, data, tmp_path, monkeypatch, began_with):
    config = {"model": tiny["model"], "training": {"batch_size": 2, "validation_images": 1}}
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "faster", began_with)
        corefnmn.train(data, tmp_path, preset="faster", config=config, steps=1)
    corefnmn.train(data, tmp_path, preset="faster", config=config, steps=2, resume=True)
    record = json.loads((tmp_path / "training.json").read_text())
    assert (record["step"], record["training"]["optimizer"]) == (2, began_with.training.optimizer)

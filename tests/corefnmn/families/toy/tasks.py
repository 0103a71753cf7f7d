"""The data is a file with a line of 0s and 1s for each image, and the task is to count the 1s."""

from pathlib import Path

import torch
from corefnmn.families.toy.network import CONFIG, VOCABULARY, StripeNetwork

from corefnmn.core.config import Config, TrainingConfig
from corefnmn.evaluation.scores import Evaluation
from corefnmn.training import initialization
from corefnmn.training.task import Objective, TrainingTask
from nmn_lang import NmnError

PRESETS = {"only": Config(CONFIG, TrainingConfig(steps=30, learning_rate=0.5, validate_every=30))}


def _stripes(data):
    return torch.tensor([list(map(float, line)) for line in Path(data).read_text().split()])


def _scores(network, stripes):
    """[2 x images, counts]: of the bright stripes, and then of the dark ones."""
    programs = [f"Count(Find[{shade}])" for shade in ("bright", "dark") for _ in stripes]
    outputs = network.executor(())(programs, (2 * stripes - 1).repeat(2, 1)[..., None])
    values = torch.stack([output.rounds[0].value for output in outputs])
    return values[:, 2:], torch.cat([stripes, 1 - stripes]).sum(1).long()


def _right(network, stripes):
    scores, counts = _scores(network, stripes)
    return int((scores.argmax(1) == counts).sum()), len(counts)


class CountLoss(Objective):
    def __init__(self, network):
        super().__init__()
        self.network, self.metric_names = network, ["loss", "questions"]

    def forward(self, stripes):
        loss = torch.nn.functional.nll_loss(*_scores(self.network, stripes))
        return torch.stack([loss, loss.new_tensor(2 * len(stripes))])


def build_task(request):
    settings, stripes = request.settings(PRESETS, "only"), _stripes(request.data)
    network = initialization.build(StripeNetwork, settings, VOCABULARY, initial=request.initial)
    return TrainingTask(
        network=network,
        recipe=settings.training,
        digest=Path(request.data).read_text(),
        objective=CountLoss(network),
        batches=lambda step, padding: stripes,
        validate=lambda: _right(network, stripes),
    )


def evaluate(network, request):
    right, asked = _right(network, _stripes(request.data))
    return Evaluation(asked, right / asked, by_type={})


def open_for_probe(network, data, split, missing):
    raise NmnError(f"{data} has no true maps")

"""Untrained networks, and a way to run one with gradients, for tests of what is inside a model."""

import torch

from corefnmn import Model
from corefnmn.families.classifier.family import FAMILY as CLASSIFIER
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.inference.network import ProgramBatch
from nmn_lang.backend.join import join
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import tabulate


def new_classifier(config, vocabulary):
    """A model of the classifier family, with random weights."""
    return Model(CLASSIFIER, ClassifierNetwork(config, vocabulary))


def random_image(network):
    """One image of noise, as a classifier's network encodes it."""
    return network.encode_pixels(torch.randint(256, (1, 112, 112, 3), dtype=torch.uint8))


def trace_of(network, dag, images):
    """Run one written dialog on its own answers, as `Model.run` does, but keep the gradients."""
    table = tabulate(dag)
    joined = join([table])
    batch = ProgramBatch(
        library=network.library,
        executor=network.executor(step.module for step in dag.steps),
        plan=schedule(joined, in_turn=True),
        images=images,
        arguments=joined.arguments,
        tables=[table],
        questions=[[None for turn in dag.turns if turn.kind != "peek"]],
        true_answers=None,
        earlier=None,
        replaced=None,
    )
    return network.run(batch)

"""Maps with nothing in them, through every module of every library that learns."""

import pytest
import torch

import nmn_lang
from corefnmn.core.config import ModelConfig
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.vocabulary import OpenVocabulary
from corefnmn.text import digits
from corefnmn.text.lexicon import Lexicon
from nmn_lang.backend.calls import Images
from nmn_lang.compiler.lowering import lower
from tests.networks import trace_of

SOURCE = """
let none = Find[red] & ~Find[red]
let deep = ~~~~~~~~(none & ~none) & ~~~~~~~~~none
Count(none); Exist(none); Describe[color](none)
Count(Relocate[left](none) | none); Exist(Exclude[red](none)); Describe[color](Refer[it] & none)
Count(deep); Exist(Relocate[left](deep)); Describe[color](deep | Refer[red])
"""
SIZES = {"feature_size": 8, "text_size": 8, "hidden_size": 16, "generator_size": 8}
VISDIAL = {"library": "paper", "generator": True}
LIBRARIES = {
    "sets": {},
    "product": {"logic": "product"},
    "paper": {"library": "paper"},
    "table": {"library": "paper", "equations": "table"},
    "visdial": VISDIAL | {"decoder": "discriminative", "memory": True},
    "generative": VISDIAL | {"decoder": "generative"},
}


def open_vocabulary():
    modules = ("Find", "Refer", "Relocate", "Describe")
    lexicon = Lexicon(modules, ("_", "red", "left", "color"), {}, {}, (), {})
    return OpenVocabulary(
        (), ("red", "left"), (), {m: {} for m in modules}, (), {}, {}, lexicon, True
    )


# Find's scores are all equal, ordinary, or so far apart that its map is of exact 0s and 1s.
@pytest.mark.parametrize("sharpness", [0, 1, 1e4])
@pytest.mark.parametrize("library", LIBRARIES)
def test_values_and_gradients_are_finite(library, sharpness):
    torch.manual_seed(0)
    config = ModelConfig(**SIZES, **LIBRARIES[library])
    if config.decoder == "classes":
        network = ClassifierNetwork(config, digits.vocabulary()).eval()
    else:
        network = VisDialNetwork(config, open_vocabulary()).eval()
    find = network.library.nets["Find"]
    with torch.no_grad():
        last = find.conv2 if config.library == "paper" else find.text
        for weight in last.parameters():
            weight.copy_(sharpness * torch.randn_like(weight))
    features = torch.randn(1, 16, 8, requires_grad=True)
    dag = lower(nmn_lang.parse(SOURCE))
    trace = trace_of(network, dag, Images(features, network.encoder.boxes))
    scores = network.score_answers(trace.contexts)
    (scores if scores.requires_grad else trace.contexts)[:, 0].sum().backward()
    gradients = [features.grad, *(w.grad for w in network.parameters() if w.grad is not None)]
    assert last.weight.grad is not None
    assert all(tensor.isfinite().all() for tensor in (trace.maps, scores, *gradients))

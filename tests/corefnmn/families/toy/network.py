import numpy as np
import torch
from torch import nn

from corefnmn.core.config import ModelConfig
from corefnmn.inference.encoded_images import split_images
from corefnmn.inference.network import ImageEncoding, Network
from corefnmn.nn.encoders import Encoder
from corefnmn.nn.library import ModuleLibrary
from corefnmn.nn.sets import AnswerScores
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from nmn_lang.backend import Images, fuzzy_sets

STRIPES, SHADES = 4, ("bright", "dark")
COUNTS = ("zero", "one", "two", "three", "four")
CONFIG = ModelConfig(grid=(1, STRIPES), feature_size=1, text_size=1, digit_grids=False)
VOCABULARY = ClosedVocabulary(
    words=(*SHADES, "it", "yes", "no", *COUNTS),
    answers=("yes", "no", *COUNTS),
    counts=COUNTS,
    phrases={"Find": {shade: shade for shade in SHADES}, "Refer": {"it": "it"}},
    fillers=(),
    spellings={},
    suggestions={},
)


class Find(nn.Module):
    def __init__(self):
        super().__init__()
        self.slopes = nn.Parameter(torch.randn(len(SHADES)))

    def forward(self, calls):
        slopes = self.slopes[[SHADES.index(text) for text in calls.strings]]
        return (slopes[:, None] * calls.features[..., 0]).sigmoid()


class StripeLibrary(ModuleLibrary):
    key_size, context_size = 1, len(VOCABULARY.answers)

    def __init__(self):
        nets, answers = fuzzy_sets(), VOCABULARY.answers
        nets["Exist"] = AnswerScores(nets["Exist"], ("no", "yes"), answers)
        nets["Count"] = AnswerScores(nets["Count"], COUNTS, answers)
        super().__init__(nets | {"Find": Find()})

    def pool_keys(self, entries):
        return self.nets["Refer"].pool_keys(entries)

    def answer(self, contexts):
        return contexts.log_softmax(1)


class StripeNetwork(Network):
    title, format = "toy", "toy-model"

    def __init__(self, config, vocabulary):
        super().__init__(config, vocabulary)
        self.encoder, self.library = Encoder(config), StripeLibrary()
        self.add_plugins()

    def encode_images(self, pictures):
        pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
        brightness = pixels.float().unflatten(2, (STRIPES, -1)).mean((1, 3, 4)) / 127.5 - 1
        images = Images(brightness[..., None], self.encoder.boxes, pixels=pixels)
        return [ImageEncoding(one, self.config.grid) for one in split_images(images)]

    def run(self, batch):
        return batch.execute(torch.zeros(len(batch.arguments), 1))

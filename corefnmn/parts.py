"""The model that a training run starts with: what it takes from another, and what may learn."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from corefnmn.config import ModelConfig
from corefnmn.model import Model
from corefnmn.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, nearest

_log = logging.getLogger(__name__)
_ENCODER_SIZES = ("channels", "feature_size")
_LIBRARY_SIZES = ("text_size", "hidden_size")
_GENERATOR_SIZES = ("generator_size", "generator_layers")


def fresh(config: ModelConfig, vocabulary: Vocabulary) -> Model:
    if not (config.generator or config.baseline):
        vocabulary = replace(vocabulary, lexicon=None)
    return Model(config, vocabulary if config.refer else vocabulary.without_refer())


def starting_from(
    old: Model, config: ModelConfig, vocabulary: Vocabulary, encoder_only: bool
) -> Model:
    """A model of `config`, with each part of `old` that it shares, and that part's sizes."""
    was = old.config
    same = (was.library, was.refer, was.baseline) == (config.library, config.refer, config.baseline)
    same &= not encoder_only
    sizes: tuple[str, ...] = _ENCODER_SIZES
    if not same:
        model = fresh(replace(config, **{n: getattr(was, n) for n in sizes}), vocabulary)
    else:
        lexicon = old.vocabulary.lexicon
        sizes += _LIBRARY_SIZES + (_GENERATOR_SIZES if lexicon else ())
        if lexicon is None and config.generator:
            lexicon = (vocabulary if config.refer else vocabulary.without_refer()).lexicon
        config = replace(config, **{name: getattr(was, name) for name in sizes})
        model = Model(config, replace(old.vocabulary, lexicon=lexicon))
    wanted = model.state_dict()
    shared = {
        name: tensor
        for name, tensor in old.state_dict().items()
        if name in wanted and (same or name.startswith("encoder."))
    }
    model.load_state_dict(shared, strict=False)
    if new := dict.fromkeys(name.split(".")[0] for name in wanted if name not in shared):
        _log.info("starting from %s, with new weights for: %s", old.name, ", ".join(new))
    return model


def train_only(model: Model, names: Sequence[str]) -> None:
    """Fix every weight outside the named parts, and the running statistics of fixed parts."""
    parts: dict[str, list[nn.Module | None]] = {
        "encoder": [model.encoder],
        "library": [model.library, model.embedding],
        "generator": [model.generator],
        "baseline": [model.baseline],
        **{name: [model.library.nets[name]] for name in sorted(model.module_names)},
    }
    weights = {
        name: [p for module in modules if module is not None for p in module.parameters()]
        for name, modules in parts.items()
    }
    known = {name.casefold(): name for name in weights if weights[name]}
    model.requires_grad_(False)
    for name in names:
        if name.casefold() not in known:
            close = nearest(name, list(known.values()))
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known.values())}"
            raise NmnError(f"the model has no part named '{name}' with weights to train", hint=hint)
        for weight in weights[known[name.casefold()]]:
            weight.requires_grad_(True)
    for part in (model.encoder, model.library):
        part.train(any(weight.requires_grad for weight in part.parameters()))

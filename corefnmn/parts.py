"""The model that a training run starts with: what it takes from another, and what may learn."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from corefnmn.config import Config, ModelConfig
from corefnmn.model import Model
from corefnmn.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, nearest

_log = logging.getLogger(__name__)
_ENCODER_SIZES = ("channels", "feature_size")
_LIBRARY_SIZES = ("text_size", "hidden_size")
_GENERATOR_SIZES = ("generator_size", "generator_layers")


def build(
    settings: Config, vocabulary: Vocabulary, old: Model | None, train_only: Sequence[str]
) -> Model:
    """A new model, or one with all that it shares with `old`. `train_only` may be empty."""
    config = settings.model
    new: list[str] = []
    if old is None:
        model = _fresh(config, vocabulary)
    else:
        model, new = _starting_from(old, config, vocabulary, settings.training.init_encoder_only)
    if train_only:
        _fix_all_but(model, train_only)
    parts = {name: name.split(".")[0] for name, _ in model.named_parameters() if name in new}
    if stuck := [
        part for name, part in parts.items() if not model.get_parameter(name).requires_grad
    ]:
        part = "library" if stuck[0] == "embedding" else stuck[0]
        raise NmnError(
            f"the {part} has new, random weights, which would never be trained",
            hint=f"add --train-only {part}",
        )
    if old is not None and parts:
        names = ", ".join(dict.fromkeys(parts.values()))
        _log.info("starting from %s, with new weights for: %s", old.name, names)
    return model


def _fresh(config: ModelConfig, vocabulary: Vocabulary) -> Model:
    if not (config.generator or config.baseline):
        vocabulary = replace(vocabulary, lexicon=None)
    return Model(config, vocabulary if config.refer else vocabulary.without_refer())


def _starting_from(
    old: Model, config: ModelConfig, vocabulary: Vocabulary, encoder_only: bool
) -> tuple[Model, list[str]]:
    """A model of `config`, with each part of `old` that it shares, and that part's sizes.

    Also the names of the weights that are new.
    """
    was = old.config
    same = (was.library, was.refer, was.baseline) == (config.library, config.refer, config.baseline)
    same &= not encoder_only
    sizes: tuple[str, ...] = _ENCODER_SIZES
    if not same:
        model = _fresh(replace(config, **{n: getattr(was, n) for n in sizes}), vocabulary)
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
    return model, [name for name in wanted if name not in shared]


def _fix_all_but(model: Model, names: Sequence[str]) -> None:
    """Fix every weight outside the named parts, and the running statistics of fixed parts."""
    parts: dict[str, list[nn.Module | None]] = {
        "encoder": [model.encoder],
        "library": [] if model.baseline else [model.library, model.embedding],
        "generator": [model.generator],
        "baseline": [model.baseline, model.embedding] if model.baseline else [],
        **{name: [model.library.nets[name]] for name in sorted(model.module_names)},
    }
    weights = {
        name: [p for module in modules if module is not None for p in module.parameters()]
        for name, modules in parts.items()
    }
    known = {name.casefold(): name for name in weights if weights[name]}
    model.requires_grad_(False).eval()
    for name in names:
        if name.casefold() not in known:
            close = nearest(name, list(known.values()))
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known.values())}"
            raise NmnError(f"the model has no part named '{name}' with weights to train", hint=hint)
        for module in parts[known[name.casefold()]]:
            assert module is not None
            module.requires_grad_(True).train()

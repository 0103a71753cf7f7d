"""The model that a training run starts with: what it takes from another, and what may learn."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from corefnmn.api import Model, new_model
from corefnmn.core import plugins
from corefnmn.core.config import Config, ModelConfig
from corefnmn.families.classifier import vocabulary_growth
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.errors import NmnError, nearest, printable, shortened

_log = logging.getLogger(__name__)
_ENCODER_SIZES = ("channels", "feature_size")
_LIBRARY_SIZES = ("text_size", "hidden_size")
_GENERATOR_SIZES = ("generator_size", "generator_layers")


def build(
    settings: Config, vocabulary: Vocabulary, old: Model | None, train_only: Sequence[str]
) -> Model:
    """A new model, or one with all that it shares with `old`. `train_only` may be empty."""
    own = plugins.chosen(settings.model.modules)
    config = replace(settings.model, modules={module: own[module].name for module in sorted(own)})
    for other in plugins.passed_over(config.modules):
        option = f"--module {other.signature.name}={other.name}"
        _log.warning("%s is registered, but is not used without %s", other.name, option)
    vocabulary = vocabulary_growth.with_answers(
        vocabulary, (a for i in own.values() for a in i.answers)
    )
    vocabulary = vocabulary if config.refer else vocabulary.without_refer()
    shared = _shared_parts(old, config, settings.training.init_encoder_only)
    asks = not train_only or "generator" in map(str.casefold, train_only) or bool(config.baseline)
    model = _model(config, vocabulary, old, shared, asks)
    kept = _take_weights(model, old, shared) if old else {}
    if train_only:
        _fix_all_but(model, train_only)
    if old is not None:
        _free_new_weights(model, old, kept)
    return model


def _shared_parts(old: Model | None, config: ModelConfig, encoder_only: bool) -> tuple[str, ...]:
    """How the names start of the weights that are taken over."""
    if old is None:
        return ()
    was = old.config
    same = (was.library, was.refer, was.baseline) == (config.library, config.refer, config.baseline)
    rest = ("embedding.", "library.", "generator.", "baseline.") * (same and not encoder_only)
    return rest + ("encoder.",) * (
        (was.encoder, was.cell_pixels) == (config.encoder, config.cell_pixels)
    )


def _model(
    config: ModelConfig,
    vocabulary: Vocabulary,
    old: Model | None,
    shared: tuple[str, ...],
    asks: bool,
) -> Model:
    """Shared parts keep their sizes and their words. `asks` says that questions are learned."""
    if old is not None:
        sizes: tuple[str, ...] = _ENCODER_SIZES
        if "library." in shared:
            sizes += _LIBRARY_SIZES + (_GENERATOR_SIZES if old.vocabulary.lexicon else ())
            asks |= old.vocabulary.lexicon is None
            if not vocabulary.is_open:  # which is the old one: its other words stay unknown
                vocabulary = vocabulary_growth.grown(old.vocabulary, vocabulary, questions=asks)
            _name_new_words(old.vocabulary, vocabulary)
        config = replace(config, **{name: getattr(old.config, name) for name in sizes})
    if vocabulary.lexicon is None:  # the data has no questions
        config = replace(config, generator=False)
    elif not (config.generator or config.baseline):
        vocabulary = replace(vocabulary, lexicon=None)
    return new_model(config, vocabulary)


def _name_new_words(old: Vocabulary, new: Vocabulary) -> None:
    if words := new.words[len(old.words) :]:
        _log.info("new words: %s", printable(shortened(", ".join(words), 300)))


def _take_weights(model: Model, old: Model, shared: tuple[str, ...]) -> dict[str, int]:
    """For each tensor that is taken over, how many of its leading rows are old."""
    changed = tuple(
        f"library.own.{module}."
        for module, name in model.config.modules.items()
        if old.config.modules.get(module) != name
    )
    stored, kept = old.state_dict(), dict[str, int]()
    for name, tensor in model.state_dict().items():
        if name in stored and name.startswith(shared) and not name.startswith(changed):
            rows = vocabulary_growth.carry_over(name, stored[name], tensor)
            kept |= {} if rows is None else {name: rows}
    return kept


def _free_new_weights(model: Model, old: Model, kept: dict[str, int]) -> None:
    """New rows always learn, even in a part that is fixed. A whole new part must be named."""
    unused = model.module_names - old.module_names  # the old data never trained these
    new: dict[str, None] = {}
    for name, weight in model.named_parameters():
        part = _part_of(name)
        if name.startswith("library.nets.") and part in model.config.modules:
            continue
        if name not in kept or (part in unused and not weight.requires_grad):
            new[part] = None
            if not weight.requires_grad:
                raise NmnError(
                    f"the {part} has new, random weights, which would never be trained",
                    hint=f"add --train-only {part}",
                )
        elif weight.shape != old.get_parameter(name).shape and not weight.requires_grad:
            weight.requires_grad_().register_hook(partial(_after, kept[name]))  # type: ignore[no-untyped-call]
    if new:
        _log.info("starting from %s, with new weights for: %s", old.name, ", ".join(new))


def _part_of(name: str) -> str:
    part, *rest = name.split(".")
    if rest[0] in ("nets", "own"):
        return rest[1]
    return "library" if part == "embedding" else part


def _after(rows: int, gradient: Tensor) -> Tensor:
    """AdamW leaves a weight exactly as it is while its gradient is 0."""
    return torch.cat([torch.zeros_like(gradient[:rows]), gradient[rows:]])


def _fix_all_but(model: Model, names: Sequence[str]) -> None:
    """Fix every weight outside the named parts, and the running statistics of fixed parts."""
    library, embedding = model.library, getattr(model, "embedding", None)
    parts: dict[str, list[nn.Module | None]] = {
        "encoder": [model.encoder],
        "library": [] if model.baseline else [library, embedding],
        "generator": [model.generator],
        "baseline": [model.baseline, embedding] if model.baseline else [],
        **{
            name: [library.net(name)]
            for name in sorted(model.module_names & {*library.nets, *library.own})
        },
    }
    weights = {
        name: [p for module in modules if module is not None for p in module.parameters()]
        for name, modules in parts.items()
    }
    known = {name.casefold(): name for name in weights if weights[name]}
    spelled = {own.casefold(): module for module, own in model.config.modules.items()} | known
    model.requires_grad_(False).eval()
    for name in names:
        if spelled.get(name.casefold()) not in known.values():
            close = nearest(name, list(known.values()))
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known.values())}"
            raise NmnError(f"the model has no part named '{name}' with weights to train", hint=hint)
        for module in parts[spelled[name.casefold()]]:
            if module is not None:
                module.requires_grad_(True).train()
    # Gradients pass through fixed LSTMs too, which cuDNN allows in training mode alone.
    for layer in model.modules():
        if isinstance(layer, nn.LSTM) and not layer.dropout:
            layer.train()

"""Builds the network that a run starts with, following `--init` and `--train-only`."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from corefnmn.core import plugins
from corefnmn.core.config import Config, ModelConfig, TrainingConfig
from corefnmn.inference.network import Network
from corefnmn.parsing.prompts import Start
from corefnmn.text.answers import answer_key
from corefnmn.text.stored_vocabulary import StoredVocabulary
from nmn_lang.errors import NmnError, nearest
from nmn_lang.signatures import registered

_log = logging.getLogger(__name__)
_ENCODER_SIZES = ("channels", "feature_size")
_LIBRARY_SIZES = ("text_size", "hidden_size")
_GENERATOR_SIZES = ("generator_size", "generator_layers", "bidirectional", "attention_size")

# How many special rows follow those of the words or tokens. They stay last as a table grows.
_TAILS = {
    "embedding.weight": 1,  # for no word
    "generator.previous.weight": 1 + len(Start),
    "generator.token.2.weight": 1,  # END
    "generator.token.2.bias": 1,
}
Words = TypeVar("Words", bound=StoredVocabulary)
Built = TypeVar("Built", bound=Network)


def build(
    network_type: Callable[[ModelConfig, Words], Built],
    settings: Config,
    vocabulary: Words,
    *,
    initial: Network | None = None,
    train_only: Sequence[str] = (),
    grow: Callable[[Words, bool], Words] | None = None,
    extend: Callable[[Words], Words] | None = None,
    resumed: tuple[ModelConfig, Words] | None = None,
    used: Collection[str] | None = None,
) -> Built:
    """A new network, or one with all the weights that it shares with `initial`.

    If the two share their modules, `grow(vocabulary, learns_questions)` gives the initial
    vocabulary with this one's words added. If there is a `train_only`, only its parts learn.
    `extend` then adds what depends on the words of both.

    `resumed` is the model that the run has saved so far. Its generator keeps its words and its
    shape, since the release that began the run may have had other English and another `digits`.
    `used` are the modules of the data's programs, if it may lack some. The network refuses others
    whose weights nothing has trained.
    """
    own = chosen_plugins(settings.model.modules)
    config = replace(settings.model, modules={module: own[module].name for module in sorted(own)})
    vocabulary = vocabulary.with_answers(a for plugin in own.values() for a in plugin.answers)
    vocabulary = vocabulary if config.refer else vocabulary.without_refer()
    shared = _shared_parts(initial, config, settings.training)
    if initial is not None:
        has_lexicon = initial.vocabulary.lexicon is not None and "generator." in shared
        config = _with_shared_sizes(config, initial.config, "library." in shared, has_lexicon)
        if "library." in shared and grow is not None:
            is_named = not train_only or "generator" in map(str.casefold, train_only)
            vocabulary = grow(vocabulary, is_named or bool(config.baseline) or not has_lexicon)
    vocabulary = extend(vocabulary) if extend else vocabulary
    if vocabulary.lexicon is None:  # the data has no questions
        config = replace(config, generator=False)
    elif not (config.generator or config.baseline):
        vocabulary = replace(vocabulary, lexicon=None)
    restored: tuple[str, ...] = ()  # the parts that only the checkpoint can give
    if resumed is not None and _differs_only_in_wording(resumed[1], vocabulary):
        saved, vocabulary = resumed
        restored = ("generator.", "baseline.")
        if initial is not None and not settings.training.new_generator:
            config = _with_settings_of(saved, config, (*_GENERATOR_SIZES, "max_modules"))

    network = network_type(replace(config, unused_modules=()), vocabulary)
    if used is not None:
        unused = _never_trained(network, used, initial if "library." in shared else None)
        network.config = replace(network.config, unused_modules=unused)
    kept = _take_weights(network, initial, shared) if initial else {}
    if train_only:
        freeze_all_but(network, train_only)
    if initial is not None:
        _free_new_weights(network, initial, kept, restored)
    return network


def chosen_plugins(modules: Mapping[str, str]) -> dict[str, plugins.Implementation]:
    """As `plugins.chosen`, with a warning of each replacement that the run leaves unused."""
    own = plugins.chosen(modules)
    for other in plugins.passed_over({module: own[module].name for module in own}):
        option = f"--module {other.signature.name}={other.name}"
        _log.warning("%s is registered, but is not used without %s", other.name, option)
    return own


def _differs_only_in_wording(saved: StoredVocabulary, new: StoredVocabulary) -> bool:
    """In the lexicon, or in which spellings of an answer are classes of their own."""

    def substance(vocabulary: StoredVocabulary) -> dict[str, object]:
        return {field.name: getattr(vocabulary, field.name) for field in fields(vocabulary)} | {
            "lexicon": vocabulary.lexicon is not None,
            "words": set(map(answer_key, vocabulary.words)),
            "answers": set(map(answer_key, vocabulary.answers)),
        }

    return saved != new and substance(saved) == substance(new)


def _never_trained(
    network: Network, used: Collection[str], initial: Network | None
) -> tuple[str, ...]:
    """The modules with random weights that neither this data nor `initial`'s has used.

    One that reads text needs no such record, since the model has no words for it. Nor does a
    built-in one of `sets`, which is exact before any training.
    """
    library, config = network.library, network.config
    names = {*library.own, *(library.nets if config.library == "paper" else ())} - set(used)
    if "Exclude" in used:  # which is lowered to these
        names -= {"And", "Not"}
    if initial is not None:
        old = initial.config.modules
        names -= {n for n in initial.module_names if old.get(n) == config.modules.get(n)}
    without_text = (s.name for s in registered() if s.name in names and not s.reads_text)
    return tuple(sorted(name for name in without_text if list(library.net(name).parameters())))


def _with_settings_of(
    source: ModelConfig, config: ModelConfig, names: Sequence[str]
) -> ModelConfig:
    return replace(config, **{name: getattr(source, name) for name in names})


def _with_shared_sizes(
    config: ModelConfig, old: ModelConfig, shares_library: bool, shares_generator: bool
) -> ModelConfig:
    """The parts that are taken from the initial network keep their sizes, and stay trained."""
    config = _with_settings_of(old, config, _ENCODER_SIZES)
    if shares_library:
        config = _with_settings_of(old, config, _LIBRARY_SIZES)
    if shares_generator:  # it can also write programs as long as it could
        config = _with_settings_of(old, config, _GENERATOR_SIZES)
        config = replace(config, max_modules=max(config.max_modules, old.max_modules))
    return config


def _shared_parts(
    old: Network | None, config: ModelConfig, recipe: TrainingConfig
) -> tuple[str, ...]:
    """The prefixes of the state-dict keys that are taken from the initial network."""

    def agrees_in(*names: str) -> bool:
        return old is not None and all(getattr(old.config, n) == getattr(config, n) for n in names)

    shared: tuple[str, ...] = ()
    if agrees_in("library", "equations", "refer", "baseline") and not recipe.init_encoder_only:
        shared += "embedding.", "library.", "baseline."
        if not recipe.new_generator:
            shared += ("generator.",)
    if agrees_in("encoder", "cell_pixels"):
        shared += ("encoder.",)
    return shared


def _take_weights(network: Network, old: Network, shared: tuple[str, ...]) -> dict[str, int]:
    """Copy the shared weights from `old`. Returns how many leading rows of each were copied."""
    changed = tuple(
        f"library.own.{module}."
        for module, name in network.config.modules.items()
        if old.config.modules.get(module) != name
    )
    stored, kept = old.state_dict(), dict[str, int]()
    for name, tensor in network.state_dict().items():
        if name in stored and name.startswith(shared) and not name.startswith(changed):
            rows = _copy_rows(name, stored[name], tensor)
            kept |= {} if rows is None else {name: rows}
    return kept


def _copy_rows(name: str, old: Tensor, new: Tensor) -> int | None:
    """Copy `old` into `new`, and return how many leading rows it fills; None if it does not fit."""
    if old.shape == new.shape:
        new.copy_(old)
        return len(new) if new.dim() else 0
    by_position = name.endswith(".place")
    if by_position or old.dim() != new.dim() or old.shape[1:] != new.shape[1:]:
        return None
    if len(old) > len(new):
        return None
    kept = len(old) - _TAILS.get(name, 0)
    if not name.endswith(("embedding.weight", "previous.weight")):
        new.zero_()  # the output rows of new answers and tokens start at 0
    new[:kept] = old[:kept]
    new[kept + len(new) - len(old) :] = old[kept:]
    return kept


def _free_new_weights(
    network: Network, old: Network, kept: dict[str, int], restored: tuple[str, ...]
) -> None:
    """Unfreeze the rows of new words, even in a frozen part. Refuses a frozen part that is new."""
    unused = network.module_names - old.module_names  # the old data never trained these
    new: dict[str, None] = {}
    for name, weight in network.named_parameters():
        part = _part_of(name)
        is_replaced = name.startswith("library.nets.") and part in network.config.modules
        if is_replaced or name.startswith(restored):
            continue
        if name not in kept or (part in unused and not weight.requires_grad):
            new[part] = None
            if not weight.requires_grad:
                raise NmnError(
                    f"the {part} has new, random weights, which would never be trained",
                    hint=f"add --train-only {part}",
                )
        elif weight.shape != old.get_parameter(name).shape and not weight.requires_grad:
            weight.requires_grad_().register_hook(partial(_keep_new_rows, kept[name]))  # type: ignore[no-untyped-call]
    if new:
        _log.info("starting from %s, with new weights for: %s", old.name, ", ".join(new))


def _part_of(name: str) -> str:
    """The part that a parameter belongs to, under the name that `--train-only` takes."""
    part, *rest = name.split(".")
    if rest[0] in ("nets", "own"):
        return rest[1]
    return "library" if part == "embedding" else part


def _keep_new_rows(rows: int, gradient: Tensor) -> Tensor:
    """Zero the gradient of the first `rows` rows, so that AdamW leaves them exactly as they are."""
    return torch.cat([torch.zeros_like(gradient[:rows]), gradient[rows:]])


def freeze_all_but(network: Network, names: Sequence[str]) -> None:
    """Freeze every weight outside the named parts, and the running statistics of those layers."""
    library, parts = network.library, network.trainable_parts()
    for name in sorted(network.module_names & {*library.nets, *library.own}):
        parts.setdefault(name, [library.net(name)])
    weights = {name: [p for layer in parts[name] for p in layer.parameters()] for name in parts}
    known = {name.casefold(): name for name in weights if weights[name]}
    spelled = {own.casefold(): module for module, own in network.config.modules.items()} | known
    network.requires_grad_(False).eval()
    for name in names:
        if spelled.get(name.casefold()) not in known.values():
            close = nearest(name, list(known.values()))
            hint = f"did you mean {close[0]}?" if close else f"it has {', '.join(known.values())}"
            raise NmnError(f"the model has no part named '{name}' with weights to train", hint=hint)
        for module in parts[spelled[name.casefold()]]:
            module.requires_grad_(True).train()
    # Gradients pass through fixed LSTMs too, which cuDNN allows in training mode alone.
    for layer in network.modules():
        if isinstance(layer, nn.LSTM) and not layer.dropout:
            layer.train()

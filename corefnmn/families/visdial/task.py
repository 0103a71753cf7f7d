"""What the trainer needs of VisDial: a model that fits the data, its batches, and a validation."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from corefnmn.api import Model
from corefnmn.core.config import Config, ModelConfig, TrainingConfig
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial import scoring
from corefnmn.families.visdial.batches import Batches
from corefnmn.families.visdial.compatibility import feature_settings, modules_in, require_fit
from corefnmn.families.visdial.network import VisDialModel
from corefnmn.families.visdial.objective import Objective
from corefnmn.text.lexicon import UNKNOWN, Lexicon, reader_of
from corefnmn.text.vocabulary import Vocabulary
from corefnmn.training import initialization
from corefnmn.training.loop import TrainingTask
from corefnmn.training.world import World
from nmn_lang.errors import NmnError
from nmn_lang.signatures import is_reserved, registered

_SAMPLED_IMAGES = 32
_log = logging.getLogger(__name__)


def build_task(
    data: str | Path,
    settings: Config,
    old: Model | None,
    learning: list[str],
    seed: int,
    world: World,
    device: torch.device,
) -> TrainingTask:
    train, recipe = VisDial(data, "train"), replace(settings.training, cuda_graph=False)
    config = _fitted(settings.model, train, old)
    vocabulary = old.vocabulary if old else _vocabulary(train, recipe)
    vocabulary = _with_modules(vocabulary, modules_in(train, config))
    model = initialization.build(Config(config, recipe), vocabulary, old, learning).to(device)
    assert isinstance(model, VisDialModel)
    if old is None and train.vectors is not None:
        _take_vectors(model, train)
    if "valid" not in train.splits:
        _log.warning("%s has no valid split, so training dialogs stand in for it", data)
    valid = VisDial(data, "valid") if "valid" in train.splits else train
    dialogs = valid.with_truths[: recipe.validation_images]
    if not len(dialogs):
        hint = "a test file, whose ranked rounds have none, goes with --test"
        raise NmnError(f"the {valid.name} split of {data} has no answers to validate on", hint=hint)
    for split in (train, valid):
        require_fit(model, split)
    if not train.has_options and config.decoder == "discriminative":
        _log.info("not all rounds list their options, so it trains against sampled answers")
    if not valid.lists_any:
        _log.info("the validation's options are sampled, so its MRR is not VisDial's")

    def validate() -> tuple[float, float]:
        programs = "predicted" if recipe.word_supervision else "soft"
        ranks = scoring.true_ranks(model, valid, dialogs[world.shard(len(dialogs))], programs)
        return float((1 / ranks).sum()), len(ranks)

    batches = Batches(model, train, recipe, seed, world)
    return TrainingTask(model, recipe, _digest(train), Objective(model, recipe), batches, validate)


def _digest(train: VisDial) -> str:
    """The features are too large to read for it, so some images' stand for them all."""
    seen, _ = train.seen(train.image_ids[:: 1 + len(train) // _SAMPLED_IMAGES])
    return hashlib.sha256(train.digest.encode() + seen.features.numpy().tobytes()).hexdigest()


def _fitted(config: ModelConfig, train: VisDial, old: Model | None) -> ModelConfig:
    if config.decoder == "classes" or config.baseline or config.library != "paper":
        hint = "it takes the paper library, no baseline, and a discriminative or generative decoder"
        raise NmnError("these settings, or this model, are not for VisDial", hint=hint)
    own = {name: name for name in sorted(train.modules) if not is_reserved(name)}
    size = config.text_size if old or train.vectors is None else train.vectors.shape[1]
    config = replace(config, text_size=size, modules=own | config.modules)
    return replace(config, generator=True, digit_grids=False, **feature_settings(train))


def _vocabulary(train: VisDial, recipe: TrainingConfig) -> Vocabulary:
    """Of the train split alone."""
    counts = train.word_counts()
    common = (train.words[i] for i in np.flatnonzero(counts >= recipe.least_count))
    words = tuple(dict.fromkeys([UNKNOWN, *common]))
    lexicon = Lexicon((), words, {}, {}, (), {})
    given = np.bincount(train.answer[train.answer >= 0])
    order = np.argsort(-given, kind="stable")[: min(recipe.answers, np.count_nonzero(given))]
    return Vocabulary((), tuple(train.strings(order)), (), {}, (), {}, {}, lexicon, True)


def _with_modules(vocabulary: Vocabulary, used: set[str]) -> Vocabulary:
    """New ones follow the old, which so keep their rows in the generator."""
    lexicon = vocabulary.lexicon
    assert lexicon is not None
    new = [s for s in registered() if s.name in used and s.name not in lexicon.modules]
    lexicon = replace(lexicon, modules=(*lexicon.modules, *(s.name for s in new)))
    readers: dict[str, dict[str, str]] = {reader_of(s.name): {} for s in new if s.reads_text}
    return replace(vocabulary, lexicon=lexicon, phrases=vocabulary.phrases | readers)


def _take_vectors(model: VisDialModel, train: VisDial) -> None:
    """Words that the file lacks start at random, at the scale of those that it has."""
    assert train.vectors is not None
    rows = {word: row for row, word in enumerate(train.words)}
    given = torch.from_numpy(train.vectors[[rows[w] for w in model.generator.lexicon.words]])
    weight = model.generator.embedding.weight
    scale = float(np.nanstd(train.vectors))
    with torch.no_grad():
        weight.copy_(
            (weight * scale / weight.std()).where(given.isnan().to(weight.device), given.to(weight))
        )

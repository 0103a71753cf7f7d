"""Training and evaluating on prepared VisDial, with a network that fits its features and words."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch

from corefnmn.core.config import Config, ModelConfig, TrainingConfig
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.evaluation.request import EvaluationRequest
from corefnmn.families.visdial.batches import Batches
from corefnmn.families.visdial.compatibility import feature_settings, modules_in, require_fit
from corefnmn.families.visdial.evaluation import rank
from corefnmn.families.visdial.network import VisDialNetwork
from corefnmn.families.visdial.objective import VisDialObjective
from corefnmn.families.visdial.presets import DENSE_RECIPE, PRESETS
from corefnmn.families.visdial.validation import Validator, warn_of_tuning
from corefnmn.families.visdial.vocabulary import OpenVocabulary
from corefnmn.inference.network import Network
from corefnmn.text.lexicon import UNKNOWN, Lexicon, text_module
from corefnmn.training import initialization
from corefnmn.training.task import TrainingRequest, TrainingTask
from nmn_lang.errors import NmnError
from nmn_lang.signatures import is_reserved, registered

_SAMPLED_IMAGES = 32
_log = logging.getLogger(__name__)


def build_task(request: TrainingRequest) -> TrainingTask:
    """Open the data, and build the network, batches, loss and validation of a training run."""
    data, old, world = request.data, request.initial, request.world
    if not isinstance(old, VisDialNetwork | None):
        raise NmnError(f"{old.name} is not a VisDial model, so it cannot start this")
    if request.backbone or request.features:
        hint = "give its features to nmn data visdial --features; nmn features makes them"
        raise NmnError("VisDial is trained with no --backbone or --features", hint=hint)
    if request.options["grid"] or request.options["encoder"]:
        raise NmnError("VisDial takes no --grid or --encoder: its feature files settle both")
    if request.preset == "dense" and old is None:
        raise NmnError("the preset dense fine-tunes a model", hint="name one with --init")
    dense = Config(old.config if old else ModelConfig(), DENSE_RECIPE)
    settings = request.settings(PRESETS | {"dense": dense}, default="small")
    train, recipe = VisDial(data, "train"), replace(settings.training, cuda_graph=False)
    if old and train.features is not None:
        train.features.pad_to(old.config.positions)
    config = _fitted(settings.model, train, old)
    vocabulary = old.vocabulary if old else _vocabulary(train, recipe)  # new words stay unknown
    if recipe.dense:
        vocabulary = _tuned_on(train, vocabulary)
    network = initialization.build(
        VisDialNetwork,
        Config(config, recipe),
        _with_modules(vocabulary, modules_in(train, config)),
        initial=old,
        train_only=request.train_only,
        used=train.modules,
    ).to(request.device)
    if old is None and train.vectors is not None:
        _take_vectors(network, train)
    if "valid" not in train.splits:
        _log.warning("%s has no valid split, so training dialogs stand in for it", data)
    valid = VisDial(data, "valid") if "valid" in train.splits else train
    validator = Validator(network, valid, recipe, world)
    validator.require_dialogs()
    was_tuned = warn_of_tuning(network, valid, validator.dialogs)
    for split in (train, valid):
        require_fit(network, split)
    if not train.has_options and config.decoder == "discriminative" and recipe.dense < 1:
        _log.info("not all rounds list their options, so it trains against sampled answers")
    if not valid.lists_any:
        _log.info("the validation's options are sampled, so its MRR is not VisDial's")
    return TrainingTask(
        network=network,
        recipe=recipe,
        digest=_digest(train),
        objective=VisDialObjective(network, recipe),
        batches=Batches(network, train, recipe, request.seed, world),
        validate=validator,
        metric=validator.metric,
        is_held_out=valid is not train and not was_tuned.any(),
    )


def evaluate(network: Network, request: EvaluationRequest) -> Ranking:
    """Rank the answer options of the requested split."""
    if not isinstance(network, VisDialNetwork):
        raise NmnError(f"{network.name} is not a VisDial model", hint="name one with --model")
    if request.own_history or not request.mask:
        raise NmnError("VisDial is ranked on its true history, and with the mask")
    return rank(VisDial(request.data, request.split), network, request)


def open_for_probe(network: Network, data: str | Path, split: str, missing: Missing) -> NoReturn:
    """Always refuses: the probe needs true maps."""
    raise NmnError(f"{data} is VisDial, which has no scenes and no true maps")


def _digest(train: VisDial) -> str:
    """A hash of the data. The features are too large to read, so a sample stands for them."""
    sample, _ = train.image_features(train.image_ids[:: 1 + len(train) // _SAMPLED_IMAGES])
    return hashlib.sha256(train.digest.encode() + sample.features.numpy().tobytes()).hexdigest()


def _fitted(config: ModelConfig, train: VisDial, old: Network | None) -> ModelConfig:
    """The model settings, adapted to the data's features, word vectors and plugin modules."""
    if config.decoder == "classes" or config.baseline or config.library != "paper":
        hint = "it takes the paper library, no baseline, and a discriminative or generative decoder"
        raise NmnError("these settings, or this model, are not for VisDial", hint=hint)
    own = {name: name for name in sorted(train.modules) if not is_reserved(name)}
    size = config.text_size if old or train.vectors is None else train.vectors.shape[1]
    beams = config.answer_beams if config.decoder == "generative" else 0
    config = replace(config, text_size=size, modules=own | config.modules, answer_beams=beams)
    return replace(config, generator=True, digit_grids=False, **feature_settings(train))


def _vocabulary(train: VisDial, recipe: TrainingConfig) -> OpenVocabulary:
    """Build the vocabulary from the common words and answers of the train split alone."""
    counts = train.word_counts()
    common = (train.words[i] for i in np.flatnonzero(counts >= recipe.least_count))
    words = tuple(dict.fromkeys([UNKNOWN, *common]))
    lexicon = Lexicon(modules=(), words=words, spellings={}, senses={}, idle=(), cues={})
    given = np.bincount(train.answer[train.answer >= 0])
    order = np.argsort(-given, kind="stable")[: min(recipe.answers, np.count_nonzero(given))]
    return OpenVocabulary(
        words=(),
        answers=tuple(train.strings(order)),
        counts=(),
        phrases={},
        fillers=(),
        spellings={},
        suggestions={},
        lexicon=lexicon,
        is_open=True,
    )


def _tuned_on(train: VisDial, vocabulary: OpenVocabulary) -> OpenVocabulary:
    """Note the dialogs whose dense labels it learns, so that scoring them can give a warning."""
    if not train.dense:
        hint = "prepare the data with --train-dense FILE"
        raise NmnError(f"the train split of {train.path.parent} has no dense labels", hint=hint)
    images = {*vocabulary.tuned_on, *train.image_ids[train.with_dense].tolist()}
    return replace(vocabulary, tuned_on=tuple(sorted(images)))


def _with_modules(vocabulary: OpenVocabulary, used: set[str]) -> OpenVocabulary:
    """Add the `used` modules to the lexicon. They go last, so old ones keep their token ids."""
    lexicon = vocabulary.lexicon
    assert lexicon is not None
    new = [s for s in registered() if s.name in used and s.name not in lexicon.modules]
    lexicon = replace(lexicon, modules=(*lexicon.modules, *(s.name for s in new)))
    text_modules: dict[str, dict[str, str]] = {text_module(s.name): {} for s in new if s.reads_text}
    return replace(vocabulary, lexicon=lexicon, phrases=vocabulary.phrases | text_modules)


def _take_vectors(network: VisDialNetwork, train: VisDial) -> None:
    """Initialize the word embedding from the data's pretrained vectors.

    Words that the file lacks start at random, at the scale of those that it has.
    """
    assert train.vectors is not None
    rows = {word: row for row, word in enumerate(train.words)}
    given = torch.from_numpy(train.vectors[[rows[w] for w in network.generator.lexicon.words]])
    weight = network.generator.embedding.weight
    scale = float(np.nanstd(train.vectors))
    with torch.no_grad():
        weight.copy_(
            (weight * scale / weight.std()).where(given.isnan().to(weight.device), given.to(weight))
        )

"""Training, evaluating and probing on data whose answers are classes: MNIST Dialog, JSON Lines."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from corefnmn.core.config import Config, ModelConfig
from corefnmn.core.sketch import PAPER_MODULES
from corefnmn.datasets.jsonl.split import JsonLines, is_json_lines
from corefnmn.datasets.mnist_dialog import original
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.datasets.split import Split
from corefnmn.evaluation.request import EvaluationRequest, Programs
from corefnmn.evaluation.scores import Evaluation
from corefnmn.families.classifier import answer_training, own_data
from corefnmn.families.classifier.batches import Batches
from corefnmn.families.classifier.evaluation import tally
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.objective import ClassifierObjective
from corefnmn.families.classifier.prediction import Predictor
from corefnmn.families.classifier.presets import PRESETS
from corefnmn.families.classifier.text_training import TextBatches, TextObjective
from corefnmn.families.classifier.unexplained_words import with_unexplained_words
from corefnmn.families.classifier.vocabulary_growth import grown
from corefnmn.inference.network import Network
from corefnmn.io import files
from corefnmn.io.progress import progress
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.digits import CELL_PIXELS, SIDE
from corefnmn.training import initialization
from corefnmn.training.loader import MakeBatch
from corefnmn.training.task import Objective, TrainingRequest, TrainingTask
from nmn_lang.errors import NmnError

_MANY = 2_000  # images, which take seconds to read
_log = logging.getLogger(__name__)


def build_task(request: TrainingRequest) -> TrainingTask:
    initial, world = request.initial, request.world
    if not isinstance(initial, ClassifierNetwork | None):
        raise NmnError(f"{initial.name} is a {initial.title} model, so it cannot start this")
    default = "own" if is_json_lines(request.data) else "digits"
    if initial is not None and initial.config.library == "paper":
        default = "paper"
    settings = request.settings(PRESETS, default)
    if settings.model.decoder != "classes":
        raise NmnError(f"this model is for VisDial, and {request.data} is not a folder of that")
    recipe, train = settings.training, open_split(request.data, "train", settings.model)
    train, recipe = answer_training.prepared(train, recipe, request.seed)
    if isinstance(train, JsonLines):
        settings = replace(settings, model=own_data.fitted_config(train, settings.model))
    network = _build_network(request, settings, initial, train).to(request.device)
    answer_training.require_generator(train, network, recipe, initial)
    valid: Split
    if isinstance(train, JsonLines):
        train, valid = own_data.for_training(train, network)
    else:
        valid = train.valid_split()
    if network.generator is not None and not network.generator.training:
        recipe = replace(recipe, wordings=0)

    def validate() -> tuple[float, float]:
        """With predicted programs, run as `ask` would if attention is taught to rest on words."""
        programs: Programs = "predicted" if recipe.word_supervision else "soft"
        programs = programs if network.generator and valid.has_questions else "gold"
        indices = range(min(len(valid), recipe.validation_images))
        mine = indices[world.shard(len(indices))]
        (total,) = tally(network, Predictor(network, programs), valid, mine)
        return total.counts()

    objective: Objective
    batches: MakeBatch
    if recipe.text_only:
        objective = TextObjective(network, recipe)
        batches = TextBatches(network, train, recipe, request.seed, world)
    else:
        objective = ClassifierObjective(network, train, recipe)
        batches = Batches(network, train, recipe, request.seed, world)
        if not (train.has_programs or network.baseline):
            objective = answer_training.AnswerObjective(objective, batches, recipe, request.seed)
            batches = objective.batches
    return TrainingTask(
        network=network,
        recipe=recipe,
        digest=_digest(train, valid),
        objective=objective,
        batches=batches,
        validate=validate,
        is_held_out=valid is not train,
    )


def _build_network(
    request: TrainingRequest, settings: Config, initial: ClassifierNetwork | None, train: Split
) -> ClassifierNetwork:
    config, recipe, vocabulary = settings.model, settings.training, train.vocabulary
    # Only the wordings teach the rest of the language, and only `sets` with a Refer runs it all.
    learns_all = recipe.wordings > 0 and config.library == "sets" and config.refer
    if not (learns_all or isinstance(train, JsonLines) or vocabulary.lexicon is None):
        vocabulary = replace(vocabulary, lexicon=vocabulary.lexicon.with_only(PAPER_MODULES))
    known = initial.vocabulary if initial else None
    if known is not None and recipe.new_generator:
        known = replace(known, lexicon=None)
    extend = None
    if isinstance(train, JsonLines) and not train.has_programs and recipe.candidates:
        lexicon = known.lexicon if known else None
        extend = partial(with_unexplained_words, rounds=train.rounds(), initial=lexicon)
    return initialization.build(
        ClassifierNetwork,
        settings,
        vocabulary,
        initial=initial,
        train_only=request.train_only,
        grow=partial(grown, known) if known else None,
        extend=extend,
        resumed=_saved_so_far(request),
    )


def _saved_so_far(request: TrainingRequest) -> tuple[ModelConfig, ClosedVocabulary] | None:
    if request.resumed is not None:
        with suppress(NmnError):  # the checkpoint is then found to fit, or is refused by name
            return request.resumed.read(ClosedVocabulary)
    return None


def evaluate(network: Network, request: EvaluationRequest) -> Evaluation:
    if request.writes_ranking:
        message = f"only VisDial has ranks to write, and {request.data} is not a folder of that"
        raise NmnError(message)
    network = _require_classifier(network, request.data)
    examples = open_split(request.data, request.split, network.config)
    can_predict = network.generator is not None and examples.has_questions
    programs: Programs = request.programs or ("predicted" if can_predict else "gold")
    if programs == "gold" and not request.mask:
        raise NmnError("the mask can be turned off only where programs are predicted")
    predictor = Predictor(network, programs, masked=request.mask)
    if isinstance(examples, JsonLines):
        examples = own_data.for_scoring(examples, network, gold=programs == "gold")
    count = min(len(examples), request.max_images or len(examples))
    own_histories = request.own_history, not request.own_history
    with (
        progress("evaluating", count, shown=request.show_progress) as advance,
        files.text_file(request.predictions) as file,
    ):
        tallies = tally(
            network,
            predictor,
            examples,
            range(count),
            own_histories=own_histories,
            advance=advance,
            file=file,
        )
    first, second = (
        total.evaluation("none" if network.baseline else programs, "own" if is_own else "true")
        for total, is_own in zip(tallies, own_histories, strict=True)
    )
    return replace(first, other_history=second)


def open_for_probe(network: Network, data: str | Path, split: str) -> Split:
    network = _require_classifier(network, data)
    examples = open_split(data, split, network.config)
    if isinstance(examples, JsonLines):
        return own_data.for_probing(examples, network)
    return examples


def open_split(data: str | Path, split: str, config: ModelConfig) -> Split:
    """A split of whichever data set the path holds, with images of the size that `config` takes."""
    if is_json_lines(data):
        return JsonLines(Path(data), split, grid=config.grid, image_size=config.image_size)
    kind = original.OriginalMnistDialog if original.is_at(Path(data)) else MnistDialog
    examples = kind(data, split)
    if (config.grid, config.cell_pixels) != ((SIDE, SIDE), CELL_PIXELS):
        raise NmnError(
            f"{data} has {SIDE}x{SIDE} cells of {CELL_PIXELS} pixels, and the model takes "
            f"{config.grid[0]}x{config.grid[1]} of {config.cell_pixels}"
        )
    return examples


def _require_classifier(network: Network, data: str | Path) -> ClassifierNetwork:
    if not isinstance(network, ClassifierNetwork):
        raise NmnError(f"this model is for {network.title}, and {data} is not a folder of that")
    return network


def _digest(train: Split, valid: Split) -> str:
    """Image files count too. Each is decoded, so that a broken one is refused before training."""
    if not train.image_files():
        return train.digest
    digest = hashlib.sha256(train.digest.encode())
    for split in dict.fromkeys([train, valid]):
        if len(paths := split.image_files()) > _MANY:
            _log.info("checking %s images", f"{len(paths):,}")
        for index, path in enumerate(paths):
            split.fetch([index])
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()

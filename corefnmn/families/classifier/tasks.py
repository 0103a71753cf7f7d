"""Training, evaluating and probing on data whose answers are classes: MNIST Dialog, JSON Lines."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from corefnmn.core.config import Config, ModelConfig
from corefnmn.core.sketch import PAPER_MODULES
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.jsonl.split import JsonLines, is_json_lines
from corefnmn.datasets.split import Split
from corefnmn.evaluation.request import EvaluationRequest, Programs
from corefnmn.evaluation.scores import Evaluation
from corefnmn.families.classifier import answer_training, own_data
from corefnmn.families.classifier.batches import Batches
from corefnmn.families.classifier.evaluation import tally
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.families.classifier.objective import ClassifierObjective
from corefnmn.families.classifier.prediction import Predictor
from corefnmn.families.classifier.presets import FORMER_FASTER, PRESETS
from corefnmn.families.classifier.pretrained import settings as pretrained_settings
from corefnmn.families.classifier.pretrained.sources import source_for
from corefnmn.families.classifier.pretrained.views import view_count
from corefnmn.families.classifier.splits import checked_digest, open_split
from corefnmn.families.classifier.text_training import TextBatches, TextObjective
from corefnmn.families.classifier.unexplained_words import with_unexplained_words
from corefnmn.families.classifier.vocabulary_growth import grown
from corefnmn.inference.network import Network
from corefnmn.io import files
from corefnmn.io.progress import progress
from corefnmn.text.closed_vocabulary import ClosedVocabulary
from corefnmn.text.phrase_vocabulary import as_read_by, with_names_alike
from corefnmn.training import initialization
from corefnmn.training.checkpoints import closest_to_run
from corefnmn.training.loader import MakeBatch
from corefnmn.training.task import Objective, TrainingRequest, TrainingTask
from nmn_lang.errors import NmnError


def build_task(request: TrainingRequest) -> TrainingTask:
    initial, world = request.initial, request.world
    if not isinstance(initial, ClassifierNetwork | None):
        raise NmnError(f"{initial.name} is a {initial.title} model, so it cannot start this")
    settings, train = _settings_and_data(request)
    train, recipe = answer_training.prepared(train, settings.training, request.seed)
    if isinstance(train, JsonLines):
        settings = replace(settings, model=own_data.fitted_config(train, settings.model))
    network = _build_network(request, settings, initial, train).to(request.device)
    answer_training.require_generator(train, network, recipe, initial)
    valid: Split
    if isinstance(train, JsonLines):
        train, valid = own_data.for_training(train, network, supervised=recipe.map_supervision)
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
        digest=checked_digest(train, valid, recipe, show_progress=request.show_progress),
        objective=objective,
        batches=batches,
        validate=validate,
        is_held_out=valid is not train,
    )


def _settings_and_data(request: TrainingRequest) -> tuple[Config, Split]:
    """The run's settings and its training split, each fitted to the other."""
    lines = None
    if is_json_lines(request.data):
        has_files = request.features or (request.initial and request.initial.config.feature_files)
        lines = JsonLines(
            Path(request.data), "train", needs_images=not has_files, missing=request.missing
        )
    settings = _settings(request, _default_preset(request, lines))
    config, recipe = settings.model, settings.training
    if config.decoder != "classes":
        raise NmnError(f"this model is for VisDial, and {request.data} is not a folder of that")
    if recipe.map_supervision and config.library != "sets":
        raise NmnError("training.map_supervision needs the library sets, whose maps are sets")
    if recipe.map_supervision:
        lines = lines.with_all_objects() if lines is not None and not config.baseline else lines
        has_maps = lines is not None and any(map(lines.has_marks, range(len(lines))))
        recipe = replace(recipe, map_supervision=has_maps and not config.baseline, cuda_graph=False)
    if lines is None:
        return Config(config, recipe), open_split(request.data, "train", config)
    settings = pretrained_settings.fitted(Config(config, recipe), lines, request)
    config, recipe = settings.model, settings.training
    recipe = replace(recipe, views=view_count(config, recipe, len(lines)))
    source = source_for(config, request.features, request.device, recipe)
    return Config(config, recipe), lines.for_model(config, source)


def _default_preset(request: TrainingRequest, lines: JsonLines | None) -> str:
    initial = request.initial.config if request.initial else None
    encoder = request.options["encoder"] or (initial and initial.encoder)
    if initial and initial.library == "paper":
        return "paper-release" if _has_release_equations(initial) else "paper"
    if encoder == "pretrained" or (encoder is None and lines is not None and lines.has_boxes):
        return "pretrained"
    return "digits" if lines is None else "own"


def _settings(request: TrainingRequest, default: str) -> Config:
    """`paper` once named `paper-release`, and still does for a run or a model that began so."""
    settings, saved = request.settings(PRESETS, default), _saved_so_far(request)
    earlier = saved[0] if saved else request.initial.config if request.initial else None
    if request.preset == "paper" and earlier is not None and _has_release_equations(earlier):
        former = replace(request, preset="paper-release").settings(PRESETS, default)
        if former.model.equations != settings.model.equations:  # the config file names none
            return former
    if request.preset == "faster" and request.resumed is not None:
        former = request.settings({"faster": FORMER_FASTER}, default)
        return closest_to_run(request.resumed.path, [settings, former])
    return settings


def _has_release_equations(config: ModelConfig) -> bool:
    return (config.library, config.equations) == ("paper", "release")


def _build_network(
    request: TrainingRequest, settings: Config, initial: ClassifierNetwork | None, train: Split
) -> ClassifierNetwork:
    config, recipe = settings.model, settings.training
    if isinstance(train, JsonLines) and recipe.map_supervision:
        vocabulary = train.vocabulary_with(train.things())
    else:
        vocabulary = train.vocabulary
    if config.encoder == "pretrained":
        vocabulary = with_names_alike(vocabulary)
    # Only the wordings teach the rest of the language, and only `sets` with a Refer runs it all.
    learns_all = recipe.wordings > 0 and config.library == "sets" and config.refer
    if not (learns_all or isinstance(train, JsonLines) or vocabulary.lexicon is None):
        vocabulary = replace(vocabulary, lexicon=vocabulary.lexicon.with_only(PAPER_MODULES))
    known = as_read_by(None, initial.vocabulary) if initial else None
    if known is not None and recipe.new_generator:
        known = replace(known, lexicon=None)
    extend = None
    if isinstance(train, JsonLines) and not train.has_programs and recipe.candidates:
        lexicon = known.lexicon if known else None
        extend = partial(with_unexplained_words, rounds=train.all_rounds(), initial=lexicon)
    new_modules = settings.model.modules.keys() - (initial.config.modules if initial else {}).keys()
    return initialization.build(
        _new_network,
        settings,
        vocabulary,
        initial=initial,
        train_only=request.train_only,
        grow=partial(grown, known, new_modules=new_modules) if known else None,
        extend=extend,
        resumed=_saved_so_far(request),
        used=own_data.used_modules(train, config) if isinstance(train, JsonLines) else None,
    )


def _new_network(config: ModelConfig, vocabulary: ClosedVocabulary) -> ClassifierNetwork:
    """With random weights, but for the words' vectors if it has a text encoder."""
    network = ClassifierNetwork(config, vocabulary)
    if network.phrases is not None:
        network.embedding.weight.data[:-1] = network.phrases.first_embedding(config.text_size)
    return network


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
    examples = open_split(
        request.data,
        request.split,
        network.config,
        features=request.features,
        missing=request.missing,
        device=network.device,
    )
    can_predict = network.generator is not None and examples.has_questions
    programs: Programs = request.programs or ("predicted" if can_predict else "gold")
    if programs == "gold" and not request.mask:
        raise NmnError("the mask can be turned off only where programs are predicted")
    predictor = Predictor(network, programs, masked=request.mask)
    if isinstance(examples, JsonLines):
        examples = own_data.for_scoring(examples, network, gold=programs == "gold")
    count = min(len(examples), request.max_images or len(examples))
    if isinstance(examples, JsonLines) and examples.source is not None:
        examples.source.prepare(examples, count, request.show_progress)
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


def open_for_probe(network: Network, data: str | Path, split: str, missing: Missing) -> Split:
    network = _require_classifier(network, data)
    examples = open_split(data, split, network.config, missing=missing)
    if isinstance(examples, JsonLines):
        return own_data.for_probing(examples, network)
    return examples


def _require_classifier(network: Network, data: str | Path) -> ClassifierNetwork:
    if not isinstance(network, ClassifierNetwork):
        raise NmnError(f"this model is for {network.title}, and {data} is not a folder of that")
    return network

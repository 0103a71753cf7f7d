"""Sets up a run of fine-tuning: its settings, its network, what learns, and how fast."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from torch import nn

from corefnmn.core import plugins
from corefnmn.core.config import Config, TrainingConfig
from corefnmn.families.photo.examples import Examples, plugins_in
from corefnmn.families.photo.fitting.examples import Example
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.tuning import lessons
from corefnmn.families.photo.tuning.marking import marks
from corefnmn.families.photo.tuning.network import TunableNetwork
from corefnmn.families.photo.tuning.objective import Anchor, PhotoObjective, learns, opened
from corefnmn.io.formats import errors_at
from corefnmn.io.progress import progress
from corefnmn.nn.modes import evaluating
from corefnmn.text.answers import answer_key
from corefnmn.training import initialization
from corefnmn.training.task import TrainingRequest, TrainingTask
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.program import Program

RECIPE = TrainingConfig(
    steps=200,
    batch_size=8,
    learning_rate=3e-3,  # of the heads and of plug-ins
    warmup=0.05,
    wordings=16,
    least_count=2,
    validate_every=50,
    validation_images=200,
    log_every=10,
)
_MANY = 200  # photos, whose checking gets a progress bar
_log = logging.getLogger(__name__)


class _Pace(NamedTuple):
    """How fast and how far a learned part may move."""

    rate_factor: float  # on the recipe's learning rate
    spread: float  # of its `Anchor`


_HEADS = _Pace(rate_factor=1, spread=0.05)
_OWN_ANSWERS = _Pace(rate_factor=10, spread=10)  # they start at 0, and read unit vectors
_REFER = _Pace(rate_factor=0.1, spread=0.05)
_GENERATOR = _Pace(rate_factor=0.05, spread=0.2)


def build_task(request: TrainingRequest) -> TrainingTask:
    initial = request.initial
    assert isinstance(initial, PhotoNetwork)
    settings = _settings(request, initial)
    recipe, (train, valid) = settings.training, _splits(initial, request)
    validated = chain(*valid.photos[: recipe.validation_images])
    if not any(round_.answer for record in validated for round_ in record.rounds):
        raise NmnError(f"{valid.path} has no answers to validate on")
    digest, network = _digest(train, valid), _build_network(request, initial, settings, train)
    _check_plugins(network, train, valid, are_named=bool(request.train_only))
    sentences = _sentences(network, train, is_named=_is_named(request, "generator"))
    # A text's vector rounds otherwise in a batch, and a resumed run would make other batches.
    network.encoder.detector.texts_at_once = network.reader.encoder.texts_at_once = 1

    nets, rounds = network.reader.nets, sum(1 for _ in train.placed_rounds())
    paces = {network.learned_heads: _HEADS, nets.refer: _REFER, nets.generator: _GENERATOR}
    if network.own_answers is not None:
        paces[network.own_answers] = _OWN_ANSWERS
    anchors = [
        Anchor(layer, pace.spread, len(sentences) if layer is nets.generator else rounds)
        for layer, pace in paces.items()
    ]
    objective = PhotoObjective(
        network, train, sentences, anchors=anchors, recipe=recipe, seed=request.seed
    )
    return TrainingTask(
        network=network,
        recipe=recipe,
        digest=digest,
        objective=objective,
        batches=objective.batch,
        validate=lambda: _validate(network, valid, recipe.validation_images),
        is_held_out=valid is not train,
        validates_start=True,
        rate_factors={layer: pace.rate_factor for layer, pace in paces.items()},
    )


def _build_network(
    request: TrainingRequest, initial: PhotoNetwork, settings: Config, train: Examples
) -> TunableNetwork:
    """With the plug-ins that the data uses, and with its words for the parts that will learn."""
    added = {name: name for _, r in train.placed_rounds() for name in plugins_in(r.program)}
    own = initialization.chosen_plugins(added | settings.model.modules)
    words, recipe, trains_all = initial.reader.words, settings.training, not request.train_only
    if trains_all or _is_named(request, "generator"):
        new = lessons.idle_words(chain(*train.photos, train.without_image), recipe.least_count)
        words = replace(words, idle=tuple(dict.fromkeys([*words.idle, *new])))
    if "Describe" not in own and (trains_all or _is_named(request, "describe", "library")):
        words = replace(words, own_answers=lessons.own_answers(chain(*train.photos), words, recipe))
    modules = {module: own[module].name for module in sorted(own)}
    network = TunableNetwork(initial, modules=modules, words=words).to(request.device)
    _choose_parts(network, initial, request.train_only)
    return network


def _is_named(request: TrainingRequest, *parts: str) -> bool:
    return any(name.casefold() in parts for name in request.train_only)


def _sentences(network: TunableNetwork, train: Examples, *, is_named: bool) -> list[Example]:
    """What the generator learns from. If there is nothing, it is frozen."""
    generator, records = network.reader.nets.generator, chain(*train.photos, train.without_image)
    if not learns(generator):
        return []
    sentences, offered = lessons.generator_examples(records, network.reader.words.idle)
    if is_named and not sentences:
        raise NmnError("no training question has a program that the generator can write")
    if len(sentences) < offered:
        _log.info(
            "the generator can write %d of the %d questions' programs", len(sentences), offered
        )
    generator.requires_grad_(bool(sentences))
    return sentences


def _settings(request: TrainingRequest, initial: PhotoNetwork) -> Config:
    """Of the model's settings, only its `modules` can change."""
    if request.world.size > 1:
        raise NmnError("a photo model is fine-tuned by one process", hint="leave out torchrun")
    if request.backbone or request.features:
        raise NmnError("a photo model has its own networks, and takes no --backbone or --features")
    settings = request.settings({"photo": Config(initial.config, RECIPE)}, "photo")
    given, first = asdict(settings.model), asdict(initial.config)
    changed = [key for key in given if given[key] != first[key]]
    changed += [key for key, value in request.options.items() if value is not None]
    if refused := [key for key in changed if key not in ("modules", "generator")]:
        hint = "its pretrained networks and its regions are set in its own config.json"
        raise NmnError(f"a photo model has no setting '{refused[0]}' to train with", hint=hint)
    # The modules branch on what they read, so a step cannot be recorded.
    return replace(settings, training=replace(settings.training, cuda_graph=False))


def _splits(network: PhotoNetwork, request: TrainingRequest) -> tuple[Examples, Examples]:
    train = valid = Examples(network, request.data, "train", request.missing)
    if "valid" in train.stored.splits:
        valid = Examples(network, request.data, "valid", request.missing)
    else:
        _log.warning("%s has no valid split, so training images stand in for it", train.path)
    return train, valid


def _digest(train: Examples, valid: Examples) -> str:
    """Of the file and its photos. Each is decoded, so that a broken one is refused at once."""
    digest = hashlib.sha256(train.stored.digest.encode())
    photos = [(split, i) for split in dict.fromkeys([train, valid]) for i in range(len(split))]
    with progress("checking photos", len(photos), shown=len(photos) > _MANY) as advance:
        for split, index in photos:
            split.pictures([index])
            digest.update(Path(split.image_name(index)).read_bytes())
            advance()
    return digest.hexdigest()


def _choose_parts(network: TunableNetwork, initial: PhotoNetwork, names: Sequence[str]) -> None:
    """Freeze all but the named parts; with no names, all but what JSON Lines can teach."""
    initialization.freeze_all_but(network, names or ("library", "generator"))
    # Dropout is off, since the same layers also parse, tag and resolve while the dialogs run.
    for layer in network.reader.modules():
        layer.training = isinstance(layer, nn.LSTM)  # cuDNN has gradients in that mode alone
    for module, net in network.library.own.items():
        is_new = initial.config.modules.get(module) != network.config.modules[module]
        if is_new and list(net.parameters()) and not learns(net):
            message = f"the {module} has new, random weights, which would never be trained"
            raise NmnError(message, hint=f"add --train-only {module}")


def _check_plugins(
    network: TunableNetwork, train: Examples, valid: Examples, *, are_named: bool
) -> None:
    """Refuse an answer that a plug-in cannot give, and weights that nothing would train."""
    own, used = plugins.chosen(network.config.modules), set[str]()
    for place, round_ in train.placed_rounds() if own else ():
        if round_.program is None:  # the model's own parse may use any built-in module
            used |= own.keys() - plugins.additions().keys()
            continue
        used |= {step.module for step in lower(Program([round_.program])).steps}
        last = own.get(round_.program.signature.network)
        keys = {"", *map(answer_key, last.answers)} if last and last.answers else None
        if last and keys and answer_key(round_.answer) not in keys:
            allowed, given = shortened(" or ".join(last.answers)), shortened(round_.answer)
            raise NmnError(f"{place}: {last.name} answers {allowed}, not '{given}'")
    for module in sorted(own.keys() - used):
        if learns(network.library.own[module]) and are_named:
            raise NmnError(f"no training program uses {module}, so it cannot be trained")
        if learns(network.library.own[module]):
            name = own[module].name
            _log.warning("no training program uses %s, so %s learns nothing", module, name)
    for place, round_ in valid.placed_rounds():
        with errors_at(place):
            network.require_plugins(plugins_in(round_.program))


def _validate(network: TunableNetwork, valid: Examples, most: int) -> tuple[float, float]:
    """The right answers, as `nmn eval` counts them, and the number of rounds that have one."""
    right = count = 0
    with evaluating(network):
        for index, records in enumerate(valid.photos[:most]):
            with opened(network, valid, index) as (image, truth):
                marked = marks(image, list(map(lessons.as_asked, records)), truth)
                right += sum(mark.is_right for mark in marked if mark.given.answer)
            count += sum(bool(round_.answer) for record in records for round_ in record.rounds)
    return right, count

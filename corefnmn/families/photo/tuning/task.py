"""Sets up a run of fine-tuning: its settings, its network, what learns, and how fast."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

from torch import nn

from corefnmn.core import plugins
from corefnmn.core.config import Config, TrainingConfig
from corefnmn.families.photo.examples import Examples, plugins_in
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.families.photo.tuning import lessons
from corefnmn.families.photo.tuning.marking import marks
from corefnmn.families.photo.tuning.network import TunableNetwork
from corefnmn.families.photo.tuning.objective import Anchor, PhotoObjective, learns, opened
from corefnmn.io.formats import errors_at
from corefnmn.io.progress import progress
from corefnmn.nn.modes import evaluating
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
# For each learned part: its learning rate as a multiple of the recipe's, and its anchor's spread.
_HEADS, _OWN_ANSWERS, _REFER, _GENERATOR = (1, 0.05), (10, 10), (0.1, 0.05), (0.05, 0.05)
_MANY = 200  # photos, whose checking gets a progress bar
_log = logging.getLogger(__name__)


def build_task(request: TrainingRequest) -> TrainingTask:
    initial = request.initial
    assert isinstance(initial, PhotoNetwork)
    settings = _settings(request, initial)
    recipe, (train, valid) = settings.training, _splits(initial, request.data)
    if not any(
        r.answer for d in chain(*valid.photos[: recipe.validation_images]) for r in d.rounds
    ):
        raise NmnError(f"{valid.path} has no answers to validate on")
    digest, records = _digest(train, valid), list(chain(*train.photos))
    added = {name: name for _, r in train.placed_rounds() for name in plugins_in(r.program)}
    own = initialization.chosen_plugins(added | settings.model.modules)
    known = initial.reader.words.own_answers
    named = {name.casefold() for name in request.train_only}
    describes = "Describe" not in own and (not named or bool(named & {"describe", "library"}))
    network = TunableNetwork(
        initial,
        modules={module: own[module].name for module in sorted(own)},
        own_answers=lessons.own_answers(records, known, recipe) if describes else known,
    ).to(request.device)
    _choose_parts(network, initial, request.train_only)
    _check_plugins(network, train, valid, are_named=bool(named))
    nets, rounds = network.reader.nets, sum(len(record.rounds) for record in records)
    sentences, offered = lessons.generator_examples([*records, *train.without_image])
    if not sentences and "generator" in named:
        raise NmnError("no training question has a program that the generator can write")
    if learns(nets.generator) and len(sentences) < offered:
        _log.info(
            "the generator can write %d of the %d questions' programs", len(sentences), offered
        )
    nets.generator.requires_grad_(learns(nets.generator) and bool(sentences))
    # A text's vector rounds otherwise in a batch, and a resumed run would make other batches.
    network.encoder.detector.texts_at_once = network.reader.encoder.texts_at_once = 1

    parts: dict[nn.Module, tuple[float, float]]
    parts = {network.learned_heads: _HEADS, nets.refer: _REFER, nets.generator: _GENERATOR}
    parts |= {} if network.own_answers is None else {network.own_answers: _OWN_ANSWERS}
    anchors = [
        Anchor(layer, spread, len(sentences) if layer is nets.generator else rounds)
        for layer, (_, spread) in parts.items()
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
        rate_factors={layer: factor for layer, (factor, _) in parts.items()},
    )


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


def _splits(network: PhotoNetwork, data: str | Path) -> tuple[Examples, Examples]:
    train = valid = Examples(network, data, "train")
    if "valid" in train.stored.splits:
        valid = Examples(network, data, "valid")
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
        if last and last.answers and round_.answer not in ("", *last.answers):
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

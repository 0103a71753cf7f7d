"""Work on a data set: `train`, `evaluate` and `probe`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast, get_args

import torch

from corefnmn.api.model import Model, load
from corefnmn.core.model_folder import files_in
from corefnmn.core.results import Result
from corefnmn.datasets.ground_truth import Cells
from corefnmn.datasets.image_folders import Missing
from corefnmn.datasets.locations import files_of
from corefnmn.evaluation.probing.findings import Probe
from corefnmn.evaluation.probing.run import probe_modules
from corefnmn.evaluation.ranking.report import Ranking
from corefnmn.evaluation.request import EvaluationRequest, Programs
from corefnmn.evaluation.scores import Evaluation
from corefnmn.families.interface import Family
from corefnmn.families.registry import find_data, find_model
from corefnmn.io import files
from corefnmn.io.protection import note_inputs, protecting_inputs, used_twice
from corefnmn.training.checkpoints import saved_model
from corefnmn.training.task import TrainingRequest
from corefnmn.training.trainer import train_network
from corefnmn.training.world import process_group
from corefnmn.views import page
from nmn_lang.errors import NmnError


def train(
    data: str | Path,
    out: str | Path,
    *,
    preset: str | None = None,
    config: str | Path | dict[str, Any] | None = None,
    seed: int = 0,
    steps: int | None = None,
    max_steps: int | None = None,
    resume: bool = False,
    init: str | Path | None = None,
    train_only: str | Sequence[str] = (),
    modules: Mapping[str, str] | None = None,
    grid: tuple[int, int] | None = None,
    encoder: str | None = None,
    backbone: str | Path | None = None,
    features: str | Path | Sequence[str | Path] = (),
    skip_missing: bool = False,
    device: str | torch.device = "auto",
    show_progress: bool = False,
) -> Model:
    """Train in the folder `out`, and return the checkpoint that did best on the valid split.

    It learns from questions, gold programs and answers.
    `config`, a JSON file or a dict, is laid over the preset. `max_steps` shortens the run and its
    schedule, and `steps` sets them; with `resume`, more steps extend a finished run.
    `seed` decides the first weights, the order of the images and the augmentation.
    `init` names a model to start from; the parts that it shares keep their sizes.
    `train_only` names the parts that may learn: modules, `library`, `generator` or `encoder`.
    `modules` gives modules other networks, as in `{"Find": "MyFind"}`. `grid` (rows and columns)
    and `encoder` are the model settings of those names.
    `backbone` names a pretrained network whose frozen features take the place of the CNN, and
    `features` files that already hold some. The data's maps and objects are then targets too.
    `skip_missing` leaves out the JSON Lines whose image is absent or cannot be read.
    Ctrl-C and SIGTERM save a checkpoint, and then take their usual effect.
    Under `torchrun`, the processes share each batch, and the first alone prints and saves.
    """
    if backbone or features:
        if encoder not in (None, "pretrained"):
            raise NmnError(f"the encoder {encoder} is a CNN, so it takes no backbone or features")
        encoder = "pretrained"
    options = {"grid": grid, "encoder": encoder, "backbone": backbone and str(backbone)}
    with process_group(device) as (world, device):
        with world.sharing_errors():
            initial = None if init is None else load_for("trained", init, "cpu")
            family = _family_for(data, initial)
        request = TrainingRequest(
            data=data,
            preset=preset,
            changes=Path(config) if isinstance(config, str) else config,
            options=options | {"modules": dict(modules or {})},
            features=_paths(features),
            missing=_missing(skip_missing, max_images=None),
            show_progress=show_progress and world.is_main,
            initial=None if initial is None else initial.network,
            train_only=[train_only] if isinstance(train_only, str) else sorted(train_only),
            seed=seed,
            steps=steps,
            max_steps=max_steps,
            world=world,
            device=device,
            resumed=saved_model(Path(out)) if resume else None,
        )
        build_task = family.tasks("trained").build_task
        last = train_network(
            build_task, request, Path(out), resume=resume, show_progress=show_progress
        )
        with world.sharing_errors():  # another machine may not see the folder
            if world.is_main:
                best = load(Path(out), device)
            else:
                best = Model(family, type(last)(last.config, last.vocabulary))
        if world.size > 1:
            best.load_state_dict(world.broadcast(best.state_dict()))
    return best.to(device).eval()


@protecting_inputs()
def evaluate(
    data: str | Path,
    model: Model | str | Path = "digits",
    *,
    split: str = "test",
    programs: str | None = None,
    own_history: bool = False,
    mask: bool = True,
    max_images: int | None = None,
    predictions: str | Path | None = None,
    ranks_out: str | Path | None = None,
    scores_out: str | Path | None = None,
    answers_out: str | Path | None = None,
    features: str | Path | Sequence[str | Path] = (),
    skip_missing: bool = False,
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Evaluation | Ranking:
    """Score a model's answers to a split's questions.

    `programs` is `predicted` (the default, given a generator and questions), `soft` or `gold`.
    The pool hears the true answers to earlier rounds, or with `own_history` the model's own; the
    result's `other_history` has the other case. Without `mask`, the generator may write anything.
    `predictions` names a JSON Lines file to write, with one line for each round. `device` is where
    a model given by name or folder is loaded.
    `features` are files with the images' features, for a model that was trained on such files.
    `skip_missing` is as in `train`.
    VisDial is ranked on its true history alone; `ranks_out` names a file for its challenge,
    `scores_out` one for ensembles, and `answers_out` one for a generative decoder's own answers.
    A photo model is run on one history, which is its own if asked, for VisDial too.
    """
    if max_images is not None and max_images < 1:
        raise NmnError("max_images must be at least 1")
    if programs not in (None, *get_args(Programs)):
        raise NmnError(f"unknown programs '{programs}'", hint="they are predicted, soft or gold")
    request = EvaluationRequest(
        data=data,
        split=split,
        programs=cast(Programs | None, programs),
        own_history=own_history,
        mask=mask,
        max_images=max_images,
        features=_paths(features),
        missing=_missing(skip_missing, max_images),
        predictions=None if predictions is None else Path(predictions),
        ranks_out=None if ranks_out is None else Path(ranks_out),
        scores_out=None if scores_out is None else Path(scores_out),
        answers_out=None if answers_out is None else Path(answers_out),
        show_progress=show_progress,
    )
    note_inputs(*files_of(data), *request.features)
    if isinstance(model, Model):
        note_inputs(*files_in(model.network.origin or model.name))
    outputs = request.predictions, request.ranks_out, request.scores_out, request.answers_out
    taken = {os.path.realpath(path) for path in files_of(data)}  # by name, as they may not exist
    for output in filter(None, outputs):
        if os.path.realpath(output) in taken:
            raise used_twice(output)
        taken.add(os.path.realpath(output))
        files.refuse_to_overwrite(output, force)
    loaded = load_for("scored", model, device)
    if answers_out is not None and loaded.config.decoder != "generative":
        hint = "--predictions writes the answers that it chooses"
        raise NmnError(f"{loaded.name} has no generative decoder to write answers with", hint=hint)
    if features and loaded.network.config.encoder != "pretrained":
        raise NmnError("only a model that was trained with --features can be given them")
    return _family_for(data, loaded).tasks("scored").evaluate(loaded.network, request)


def probe(
    data: str | Path,
    model: Model | str | Path = "digits",
    *,
    split: str = "valid",
    max_images: int | None = 500,
    threshold: float = 0.95,
    worst: int = 3,
    traces: str | Path | None = None,
    skip_missing: bool = False,
    device: str | torch.device = "auto",
    force: bool = False,
    show_progress: bool = False,
) -> Probe:
    """Test each module alone: its inputs are true maps, and the pool holds true maps and answers.

    A module is a suspect if it, or one of its groups, is surely right in less than `threshold` of
    its calls. `worst` wrong cases are kept for each module; `traces` is a folder to draw them in.
    `skip_missing` is as in `train`.
    """
    if (max_images is not None and max_images < 1) or worst < 0 or not 0 <= threshold <= 1:
        raise NmnError("max_images must be at least 1, worst at least 0, and threshold from 0 to 1")
    if traces is not None and not force and any(Path(traces).glob("*.html")):
        raise NmnError(f"{traces} already holds traces", hint="--force replaces them")
    loaded = load_for("probed", model, device)
    network, missing = loaded.network, _missing(skip_missing, max_images)
    found = probe_modules(
        network,
        _family_for(data, loaded).tasks("probed").open_for_probe(network, data, split, missing),
        max_images=max_images,
        threshold=threshold,
        worst=worst,
        traces=traces,
        draw=_draw_case,
        show_progress=show_progress,
    )
    if not found.modules:
        hint = (
            "it needs the regenerated MNIST Dialog, or a .jsonl file whose rounds have maps; "
            "a box counts only where one of the model's regions fits it"
        )
        raise NmnError(f"{data} has no true maps in its {split} split to probe with", hint=hint)
    return found


def load_for(
    verb: str,
    model: Model | str | Path,
    device: str | torch.device,
    modules: Mapping[str, str] | None = None,
    answer_beams: int | None = None,
) -> Model:
    """Load a model that is to be `verb` on a data set. One that cannot be is refused first."""
    family = model.family if isinstance(model, Model) else find_model(model)[0]
    family.tasks(verb)
    if isinstance(model, Model):
        return model
    return load(model, device, modules=modules, answer_beams=answer_beams)


def _missing(skip: bool, max_images: int | None) -> Missing:
    """With `max_images`, the rest go unread, and so need not be whole."""
    if skip:
        return "skip"
    return "refuse" if max_images is None else "refuse absent"


def _paths(given: str | Path | Sequence[str | Path]) -> tuple[str, ...]:
    return tuple(map(str, [given] if isinstance(given, str | Path) else given))


def _family_for(data: str | Path, model: Model | None) -> Family:
    """The family whose tasks work on this data with this model."""
    return model.family if model is not None and model.family.reads_any_data else find_data(data)


def _draw_case(result: Result, step: int, note: str, wrong: Cells | None) -> str:
    return page.document([result], page.Focus(step, note, wrong))

"""The entry to training: builds the task, locks the output folder and runs the loop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import torch

from corefnmn.inference.network import Network
from corefnmn.training.checkpoints import TrainingFolder
from corefnmn.training.loop import Trainer
from corefnmn.training.task import TrainingRequest, TrainingTask


def train_network(
    build_task: Callable[[TrainingRequest], TrainingTask],
    request: TrainingRequest,
    out: Path,
    *,
    resume: bool,
    show_progress: bool,
) -> Network:
    """Train in the folder `out`, and return the network as the last step left it.

    The caller's random numbers are left as they were.
    """
    world, device = request.world, request.device
    with world.sharing_errors(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(request.seed)
        task = build_task(request)
    settings = {
        "data_sha256": task.digest,
        "seed": request.seed,
        "init": request.initial.name if request.initial else None,
        "train_only": request.train_only,
        "model": asdict(task.network.config),
        "training": asdict(task.recipe),
    }
    folder = TrainingFolder(out, settings, metric=task.metric, is_held_out=task.is_held_out)
    with ExitStack() as held:
        with world.sharing_errors():
            if world.is_main:
                held.enter_context(folder.claimed(resume))
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            Trainer(task, folder, world, request.seed).fit(show_progress and world.is_main)
    return task.network

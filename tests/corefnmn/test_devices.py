"""Without a GPU, torch's `meta` device stands in for one: it has shapes and no values."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import corefnmn
from corefnmn.data.mnist_dialog.split import MnistDialog
from corefnmn.teaching import Teacher


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would: an operation on tensors from two devices."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t) and t.dim()]
        assert len({t.device for t in tensors}) <= 1, operation
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("own_history", [False, True])
@pytest.mark.parametrize("changes", [{}, {"library": "paper", "memory": True}], ids=str)
def test_a_step_stays_on_its_device_and_reads_no_value_back(data, model, changes, own_history):
    model = corefnmn.Model(replace(model.config, **changes), model.vocabulary).to("meta")
    split = MnistDialog(data, "valid")
    dialogs, image_of = split.dialogs(0) + split.dialogs(1), [0, 0, 0, 1, 1, 1]
    teacher = Teacher(model)
    lessons, rows = teacher.lessons(dialogs)
    with OneDevice():
        taught = teacher.teach(lessons)
        images, spoken = model.see(split.pixels([0, 1])), teacher.speak(taught, dialogs, rows)
        scores = model(images, dialogs, image_of, own_history=own_history, spoken=spoken)
        (scores.sum() + sum(teacher.losses(taught).values())).backward()
    assert {parameter.grad.device.type for parameter in model.parameters()} == {"meta"}

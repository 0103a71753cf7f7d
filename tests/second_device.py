"""A simulated accelerator. It computes on the CPU, and like a GPU refuses tensors of both.

torch cannot forget a device, so `install` is for a process of its own.
"""

from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

NAME = "second"
aten = torch.ops.aten
# Their second argument may be on the host, as on a GPU.
_TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TAKE_HOST_INDICES |= {aten._pack_padded_sequence}
_kept = []  # a Library's kernels go when it does


class Remote(torch.Tensor):
    """A tensor on the device. Its values are in `held`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=f"{NAME}:0", **layout
        )
        remote.held = held
        return remote

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        copied._is_param = isinstance(self, torch.nn.Parameter)
        return copied

    def __repr__(self):
        return f"Remote({self.held})"


def _mapped(change, value):
    """`change` of each tensor in an operation's arguments or results. A pytree is far slower."""
    if isinstance(value, tuple | list):
        return [_mapped(change, item) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value


def _run(operation, args, kwargs):
    remote, local, target = {}, [], kwargs.get("device")

    def held(tensor):
        if type(tensor) is not Remote:
            local.append(tensor)
            return tensor
        remote[id(tensor.held)] = tensor
        return tensor.held

    given, named = _mapped(held, args), {key: _mapped(held, own) for key, own in kwargs.items()}
    if target.type != NAME if target else not remote:
        return operation(*given, **named)
    if local and operation not in (aten.copy_.default, aten._to_copy.default):
        _refuse_mixing(operation, args, local if remote else ())
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operation} on {NAME} was given a generator of the CPU")
    result = operation(*given, **named | ({"device": "cpu"} if target else {}))
    if operation is aten._pack_padded_sequence.default:  # its lengths stay on the host
        return Remote(result[0]), result[1]
    if operation._schema.is_mutable:
        if torch.Tag.inplace_view in operation.tags:
            return return_and_correct_aliasing(operation, args, kwargs, args[0])
        return _mapped(lambda tensor: remote.get(id(tensor), tensor), result)
    return _mapped(Remote, result)


def _refuse_mixing(operation, args, local):
    """A tensor of the host may only be a single number that is read."""
    if operation.overloadpacket in _TAKE_HOST_INDICES and args[0].is_second:
        indices = args[1] if isinstance(args[1], tuple | list) else [args[1]]
        local = [tensor for tensor in local if not any(tensor is index for index in indices)]
    if any(t.dim() or (operation._schema.is_mutable and t is args[0]) for t in local):
        raise RuntimeError(f"{operation} was given tensors of both {NAME} and the CPU")


class _Factories(TorchDispatchMode):
    """Catches the operations that make a tensor on the device from none that is."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


def _whole_lstm(operation, *args):
    """As cuDNN's is one operation. Only a packed sequence's lengths may be on the host."""
    tensors = []
    _mapped(tensors.append, args)
    _refuse_mixing(operation, args, [t for t in tensors if t.is_cpu and t.is_floating_point()])
    return tuple(
        _mapped(lambda t: t.to(args[0].device), operation(*_mapped(torch.Tensor.cpu, args)))
    )


def install():
    """Register the device, and return it with the context in which it works."""
    backend_registration._setup_privateuseone_for_python_backend(NAME)
    torch.second.get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.autograd.set_multithreading_enabled(False)
    library = torch.library.Library("aten", "IMPL")
    for lstm in (aten.lstm.input, aten.lstm.data, aten.lstm_cell.default):
        library.impl(lstm, partial(_whole_lstm, lstm), "AutogradPrivateUse1")

    def empty_strided(size, stride, dtype=None, **_):
        return Remote(torch.empty_strided(size, stride, dtype=dtype))

    def copy_from(source, target, non_blocking=False):
        target.held.copy_(source)
        return target

    # torch.tensor(..., device=...) reaches these two, past every mode.
    library.impl("empty_strided", empty_strided, "PrivateUse1")
    library.impl("_copy_from", copy_from, "PrivateUse1")
    _kept.append(library)
    return torch.device(NAME, 0), _Factories()

"""A user's network in a library: built to the model's sizes, and held to the tensor contract."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from corefnmn.core.config import ModelConfig
from corefnmn.core.plugins import Implementation
from corefnmn.nn.library import ModuleLibrary
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.backend.calls import Calls, Images
from nmn_lang.errors import NmnError, user_code_error

_SLACK = 1e-4  # how far rounding may take a map past 0 or 1


@dataclass(frozen=True)
class Sizes:
    """What the constructor of a registered class is given, if it takes an argument."""

    features: int  # D, of each position
    text: int  # T
    hidden: int  # a width that suits the model
    positions: int  # N
    grid: tuple[int, int]  # rows and columns
    key: int  # K, of a pool entry
    context: int  # C
    answers: tuple[str, ...]  # the model's


class PluginModule(nn.Module):
    """The backend calls this as it calls a built-in module."""

    def __init__(
        self,
        implementation: Implementation,
        config: ModelConfig,
        vocabulary: Vocabulary,
        library: ModuleLibrary,
    ) -> None:
        super().__init__()
        self.implementation, answers = implementation, implementation.answers
        self._label = f"the module {implementation.name}"
        if lacking := [answer for answer in answers if answer not in vocabulary.answer_ids]:
            message = f"{self._label} answers '{lacking[0]}', which this model lacks"
            raise NmnError(message, hint="training on data that uses the module adds its answers")
        sizes = Sizes(
            config.feature_size,
            config.text_size,
            config.hidden_size,
            config.positions,
            config.grid,
            library.key_size,
            library.context_size,
            vocabulary.answers,
        )
        self.net: nn.Module = self._guarded(_built, implementation.net, sizes)
        if any(map(nn.parameter.is_lazy, self.net.parameters())):
            raise NmnError(f"{self._label} has lazy layers", hint="take their sizes from Sizes")
        self.to_context = library.context_from(answers, vocabulary) if answers else None
        self._columns = len(answers) or library.context_size
        self.project = self._project if hasattr(self.net, "project") else None
        self.hoist = self._hoist if hasattr(self.net, "hoist") else None

    def forward(self, calls: Calls, *maps: Tensor) -> Tensor:
        result = self._tensor(self._guarded(self.net, calls, *maps), "returned")
        is_context = self.implementation.signature.output == "context"
        if calls.pool is not None:
            columns, meaning = calls.pool.distance.shape[1], "pool entries"
        elif is_context:
            columns, meaning = self._columns, "answers" if self.to_context else "sizes.context"
        else:
            columns, meaning = calls.images.features.shape[1], "positions"
        if result.shape != (len(calls.image), columns):
            raise NmnError(
                f"{self._label} returned the shape {list(result.shape)}, "
                f"not [{len(calls.image)}, {columns}] (calls, {meaning})"
            )
        learns = torch.is_grad_enabled() and any(w.requires_grad for w in self.parameters())
        if learns and not result.requires_grad and list(self.net.parameters()):
            hint = "a comparison, an argmax or a detach passes none"
            raise NmnError(f"{self._label} returned a result with no gradient", hint=hint)
        result = result.to(calls.texts.dtype)
        low, high = (float(t) for t in result.detach().aminmax())
        if not result.isfinite().all():
            self._blame_unless_fed(result, calls.images.features, calls.texts, *maps)
        elif not is_context and (low < -_SLACK or high > 1 + _SLACK):
            message = f"{self._label} returned values from {low:.3g} to {high:.3g}, outside 0 to 1"
            raise NmnError(message, hint="end it with a sigmoid, a softmax or clamp(0, 1)")
        elif calls.pool is not None and (result.detach() * ~calls.pool.valid).max() > _SLACK:
            hint = "mask its scores with calls.pool.valid"
            raise NmnError(f"{self._label} gave weight to the pool's padding", hint=hint)
        if not is_context:
            return result.clamp(0, 1)
        return self.to_context(result) if self.to_context else result

    def _project(self, images: Images) -> tuple[Tensor, ...]:
        result = self._guarded(self.net.project, images)
        parts = result if isinstance(result, tuple | list) else (result,)
        return tuple(self._tensor(part, "projected") for part in parts)

    def _hoist(self, calls: Calls) -> Tensor:
        result = self._tensor(self._guarded(self.net.hoist, calls), "hoisted")
        wanted = calls.image.shape if calls.pool is None else calls.pool.distance.shape
        if result.shape[: len(wanted)] != wanted:
            raise NmnError(
                f"{self._label} hoisted the shape {list(result.shape)}, "
                f"which must start with {list(wanted)}: a row for each call"
            )
        return result

    def _guarded(self, code: Callable[..., Any] | Tensor, *arguments: object) -> Any:
        try:
            return code(*arguments)  # type: ignore[operator]
        except Exception as error:  # the user's code may raise anything
            raise user_code_error(self._label, self.implementation.file, error) from error

    def _tensor(self, value: object, verb: str) -> Tensor:
        if not isinstance(value, Tensor):
            raise NmnError(f"{self._label} {verb} {type(value).__name__}, not a tensor")
        return value

    def _blame_unless_fed(self, result: Tensor, *inputs: Tensor) -> None:
        """A fault that came in with the inputs is another's, and the trainer reports it."""
        if all(tensor.isfinite().all() for tensor in inputs):
            hint = "a map may be all 0: add a small number before a division, a log or a root"
            if not all(weight.isfinite().all() for weight in self.parameters()):
                hint = "its weights are no longer finite: look for a NaN gradient, as of sqrt(0)"
            value = "NaN" if result.isnan().any() else "infinity"
            raise NmnError(f"{self._label} returned {value}", hint=hint)


def _built(net: type[nn.Module], sizes: Sizes) -> nn.Module:
    takes_sizes = net.__init__ is not nn.Module.__init__ and inspect.signature(net).parameters
    return net(sizes) if takes_sizes else net()


def untrained(
    module: str,
    implementation: Implementation,
    config: ModelConfig,
    vocabulary: Vocabulary,
    library: ModuleLibrary,
) -> PluginModule:
    """For a trained model. Refused if it would run on random weights."""
    name = implementation.name
    with torch.random.fork_rng(devices=[]):
        own = PluginModule(implementation, config, vocabulary, library)
    if own.state_dict() and not list(own.parameters()):
        hint = "if it is a constant, register it with persistent=False"
        raise NmnError(f"{name} has a buffer, which this model has no value for", hint=hint)
    if own.state_dict():
        option = f" --module {module}={name}" * (name != module)
        raise NmnError(
            f"this model has not been trained with {name}, which has weights",
            hint=f"nmn train DATA --init MODEL --plugin FILE{option} --train-only {module}",
        )
    return own

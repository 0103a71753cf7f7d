"""Holds a user's module to the tensor contract, so that a fault is named where it arises."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from nmn_lang.backend.calls import Calls, Images
from nmn_lang.errors import NmnError, user_code_error
from nmn_lang.signatures import Signature

_SLACK = 1e-4  # how far rounding may take a map past 0 or 1


def call_user_code(label: str, file: str, code: Callable[..., Any], *arguments: object) -> Any:
    """`code(*arguments)`, with any exception reported as `label`'s, at its line in `file`."""
    try:
        return code(*arguments)
    except Exception as error:  # the user's code may raise anything
        raise user_code_error(label, file, error) from error


class CheckedModule(nn.Module):
    """Calls `net`, and checks the shape, range and gradient of all that it returns.

    `columns` is the width of a context, and `column_meaning` names it in messages. Without it, the
    module's first result sets the width. A truth always has two columns and a number has any, but
    a library may give Exist and Count its own `columns`. The checks read values back, so a GPU has
    to wait.
    """

    def __init__(
        self,
        net: nn.Module,
        signature: Signature,
        *,
        name: str,
        file: str,
        columns: int | None = None,
        column_meaning: str = "answers",
    ) -> None:
        super().__init__()
        self.net, self.columns, self._column_meaning = net, columns, column_meaning
        if columns is None and signature.name == "Exist":
            self.columns, self._column_meaning = 2, "no and yes"
        self._signature = signature
        self._label, self._file = f"the module {name}", file
        self.project = self._project if hasattr(net, "project") else None
        self.hoist = self._hoist if hasattr(net, "hoist") else None

    def forward(self, calls: Calls, *inputs: Tensor) -> Tensor:
        try:
            result = self._require_tensor(self._call(self.net, calls, *inputs), "returned")
        except NmnError as error:
            if not isinstance(error.__cause__, RuntimeError):  # as torch raises for shapes
                raise
            _, positions, size = calls.images.features.shape
            sizes = f"n = {len(calls.image)} calls, N = {positions} positions, D = {size} features"
            raise NmnError(error.message, hint=f"it was given {sizes}") from error.__cause__
        self._require_shape(result, calls)
        learns = torch.is_grad_enabled() and any(w.requires_grad for w in self.parameters())
        if learns and not result.requires_grad and list(self.net.parameters()):
            hint = "a comparison, an argmax or a detach passes none"
            raise NmnError(f"{self._label} returned a result with no gradient", hint=hint)
        result, is_map = result.to(calls.texts.dtype), self.form(calls).output == "attention"
        if not result.isfinite().all():
            self._report_not_finite(result, calls.images.features, calls.texts, *inputs)
        elif is_map:
            self._require_range(result.detach(), calls)
        return result.clamp(0, 1) if is_map else result

    def form(self, calls: Calls) -> Signature:
        """The form of the module's signature that these calls use."""
        return (self._signature.overloads and calls.signature) or self._signature

    def _project(self, images: Images) -> tuple[Tensor, ...]:
        result = self._call(self.net.project, images)
        parts = result if isinstance(result, tuple | list) else (result,)
        return tuple(self._require_tensor(part, "projected") for part in parts)

    def _hoist(self, calls: Calls) -> Tensor:
        result = self._require_tensor(self._call(self.net.hoist, calls), "hoisted")
        wanted = calls.image.shape if calls.pool is None else calls.pool.distance.shape
        if result.shape[: len(wanted)] != wanted:
            raise NmnError(
                f"{self._label} hoisted the shape {list(result.shape)}, "
                f"which must start with {list(wanted)}: a row for each call"
            )
        return result

    def _call(self, code: Any, *arguments: object) -> Any:
        return call_user_code(self._label, self._file, code, *arguments)

    def _require_tensor(self, value: object, verb: str) -> Tensor:
        if not isinstance(value, Tensor):
            raise NmnError(f"{self._label} {verb} {type(value).__name__}, not a tensor")
        return value

    def _require_shape(self, result: Tensor, calls: Calls) -> None:
        columns: int | None
        form = self.form(calls)
        if calls.pool is not None:
            columns, meaning = calls.pool.distance.shape[1], "pool entries"
        elif form.gives_value and form.type == "truth":
            columns, meaning = 2, "no and yes"
        elif form.gives_value:
            columns, meaning = (result.shape[1] or None) if result.ndim == 2 else None, "numbers"
        elif form.output == "context":
            if self.columns is None and result.ndim == 2:
                self.columns = result.shape[1] or None
            columns, meaning = self.columns, self._column_meaning
        else:
            columns, meaning = calls.images.features.shape[1], "positions"
        if result.shape != (len(calls.image), columns):
            raise NmnError(
                f"{self._label} returned the shape {list(result.shape)}, "
                f"not [{len(calls.image)}, {columns or 'any'}] (calls, {meaning})"
            )

    def _require_range(self, result: Tensor, calls: Calls) -> None:
        low, high = map(float, result.aminmax())
        if low < -_SLACK or high > 1 + _SLACK:
            message = f"{self._label} returned values from {low:.3g} to {high:.3g}, outside 0 to 1"
            raise NmnError(message, hint="end it with a sigmoid, a softmax or clamp(0, 1)")
        if calls.pool is not None and (result * ~calls.pool.valid).max() > _SLACK:
            hint = "mask its scores with calls.pool.valid"
            raise NmnError(f"{self._label} gave weight to the pool's padding", hint=hint)

    def _report_not_finite(self, result: Tensor, *inputs: Tensor) -> None:
        """A NaN that came in with the inputs is not this module's fault, and is passed on."""
        if all(tensor.isfinite().all() for tensor in inputs):
            hint = "a map may be all 0: add a small number before a division, a log or a root"
            if not all(weight.isfinite().all() for weight in self.parameters()):
                hint = "its weights are no longer finite: look for a NaN gradient, as of sqrt(0)"
            value = "NaN" if result.isnan().any() else "infinity"
            raise NmnError(f"{self._label} returned {value}", hint=hint)

"""Checks parsed JSON against a type, with pydantic, and names the keys that are wrong."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from nmn_lang.errors import NmnError

T = TypeVar("T")
STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: type[T], value: object, origin: Path | str) -> T:
    """`value` as a `kind`, or an error that names the faulty keys."""
    try:
        return cast(T, _adapter(kind).validate_python(value))
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, e['loc'])) or 'value'}: "
            + ("unknown key" if e["type"].startswith("unexpected") else e["msg"].lower())
            for e in error.errors()[:5]
        ]
        raise NmnError(f"{origin}: {'; '.join(faults)}") from None

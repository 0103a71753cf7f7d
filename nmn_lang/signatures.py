"""The signature table: all that the parser, checker, printers and backend know of a module."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

from nmn_lang.errors import NmnError


@dataclass(frozen=True)
class Signature:
    """A module takes `arity` attentions and perhaps a text, and gives an attention or a context."""

    name: str
    arity: int
    output: Literal["attention", "context"] = "attention"
    text: Literal["needed", "optional", "none"] = "none"
    summary: str = ""
    default_text: str | None = None
    reads_pool: bool = False
    operator: str | None = None

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def reads_text(self) -> bool:
        """Whether every call has a text: its own, or the default."""
        return self.text == "needed" or self.default_text is not None

    def lacks(self, text: str | None) -> bool:
        """Whether a call with this text is only a layout. Such calls are never merged."""
        return text is None and self.text == "needed"


_BUILT_IN = (
    Signature("Find", 0, "attention", "needed", "the things that the text names"),
    Signature(
        "Refer", 0, "attention", "optional", "what an earlier round spoke of", "it", reads_pool=True
    ),
    Signature("Relocate", 1, "attention", "needed", "what stands in that relation to the input"),
    Signature("Exclude", 1, "attention", "needed", "what the text names, less the input"),
    Signature("Not", 1, summary="everything but the input", operator="~"),
    Signature("And", 2, summary="what is in both inputs", operator="&"),
    Signature("Or", 2, summary="what is in either input", operator="|"),
    Signature("Exist", 1, "context", "optional", "whether the input holds anything"),
    Signature("Count", 1, "context", "optional", "how many things the input holds"),
    Signature("Describe", 1, "context", "needed", "the named attribute of the input"),
)

_table = {signature.name.casefold(): signature for signature in _BUILT_IN}
_scope: ContextVar[Mapping[str, Signature] | None] = ContextVar("signatures", default=None)
_ALIASES = {"transform": "relocate"}  # the name that published layouts use
RESERVED = frozenset({*_table, *_ALIASES, "let", "caption"})
OPERATORS = {s.operator: s for s in _BUILT_IN if s.operator}


def is_identifier(word: str) -> bool:
    """Whether `word` is spelled as a module or a `let` name may be."""
    return re.fullmatch(r"[^\W\d]\w*", word) is not None


def folded(word: str) -> str:
    """A word as it is looked up among the modules: no case, no leading underscore."""
    return word.removeprefix("_").casefold()


def is_reserved(word: str) -> bool:
    """Whether `word` is a keyword or a module name that no `let` or plug-in may take."""
    return folded(word) in RESERVED


def lookup(word: str) -> Signature | None:
    """The signature of the module that `word` names, in any spelling, or None."""
    key = folded(word)
    return (_scope.get() or _table).get(_ALIASES.get(key, key))


def registered() -> tuple[Signature, ...]:
    """Every registered module, the built-in ten first."""
    return tuple((_scope.get() or _table).values())


@contextmanager
def scoped(signatures: Iterable[Signature]) -> Iterator[None]:
    """Make these modules part of the language inside the block, without registering them.

    They hide registered modules of the same names. Other threads do not see them.
    """
    token = _scope.set({**_table, **{folded(s.name): s for s in signatures}})
    try:
        yield
    finally:
        _scope.reset(token)


def register(signature: Signature) -> None:
    """Add a module to the language. Registering the same signature again does nothing."""
    if lookup(signature.name) == signature:
        return
    validate(signature, is_taken=lookup(signature.name) is not None)
    _table[folded(signature.name)] = signature


def validate(signature: Signature, *, is_taken: bool = False) -> None:
    """Raise `NmnError` unless a user's module may have this signature."""
    name = signature.name
    if not is_identifier(name) or name.startswith("_"):
        raise NmnError(f"'{name}' cannot name a module: use a letter, then letters, digits or _")
    if is_taken or is_reserved(name):
        raise NmnError(f"the name {name} is taken")
    if signature.output not in ("attention", "context"):
        raise NmnError(f"the output of {name} must be 'attention' or 'context'")
    if signature.text not in ("needed", "optional", "none"):
        raise NmnError(f"the text of {name} must be 'needed', 'optional' or 'none'")
    if signature.arity < (signature.output == "context"):
        raise NmnError(f"{name} has too few inputs: a round's last module takes its subject")
    if signature.operator or signature.reads_pool:
        raise NmnError(f"{name} cannot have an operator or read the pool; only built-ins do")

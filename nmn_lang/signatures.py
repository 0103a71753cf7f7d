"""The signature table: all that the parser, checker, printers and backend know of a module.

A value is an attention or a context. A context is a truth, a number or an attribute, which modules
can take as inputs, or else it is opaque: its type is just "context", and it can only end a round.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, cached_property
from typing import Literal, get_args

from nmn_lang.errors import NmnError

Type = Literal["attention", "truth", "number", "attribute", "context"]
TYPES: tuple[Type, ...] = get_args(Type)
INPUT_TYPES: tuple[Type, ...] = ("attention", "truth", "number", "attribute")
COMPARISONS = ("==", ">", "<")
MAX_NUMBER = 9_999  # a number is run as a distribution, with a column for each value up to it


class _Implied:
    """Marks a field's value as worked out from the others, so `dataclasses.replace` redoes that."""


class _ImpliedInputs(_Implied, tuple[Type, ...]): ...


class _ImpliedType(_Implied, str): ...


@dataclass(frozen=True)
class Signature:
    """What a module takes and gives. By default it takes `arity` attentions.

    `inputs` and `type` declare the types of its inputs and of its output. `overloads` lists other
    (inputs, type) pairs that it accepts too::

        Signature("Differ", 2, inputs=("number", "number"), type="truth",
                  overloads=[(("truth", "truth"), "truth")])

    `output` only tells an attention from a context, and follows from `type` where that is given.
    """

    name: str
    arity: int
    output: Literal["attention", "context"] = "attention"
    text: Literal["needed", "optional", "none"] = "none"
    summary: str = ""
    default_text: str | None = None
    reads_pool: bool = False
    operator: str | None = None
    _: KW_ONLY
    inputs: Sequence[Type] = ()
    type: Type = None  # type: ignore[assignment]  # by default, the same as `output`
    overloads: Sequence[tuple[Sequence[Type], Type]] = ()
    # The key of its network in a library: its name, but see `forms`. A comparison's is its
    # operator, since a user's module may have its name.
    network: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        put = object.__setattr__
        declared = () if isinstance(self.inputs, _Implied) else tuple(self.inputs)
        put(self, "inputs", declared or _ImpliedInputs("attention" for _ in range(self.arity)))
        put(self, "overloads", tuple((tuple(taken), given) for taken, given in self.overloads))
        put(self, "network", self.operator if self.operator in COMPARISONS else self.name)
        if self.type is None or isinstance(self.type, _Implied):
            put(self, "type", _ImpliedType(self.output))
        elif self.type != "attention":
            put(self, "output", "context")

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def reads_text(self) -> bool:
        """Whether every call has a text: its own, or the default."""
        return self.text == "needed" or self.default_text is not None

    def lacks(self, text: str | None) -> bool:
        """Whether a call with this text is only a layout. Such calls are never merged."""
        return text is None and self.text == "needed"

    @property
    def spelling(self) -> str:
        """A word that `lookup` resolves to this module: its operator, since nothing hides one."""
        return self.operator or self.name

    @property
    def number(self) -> int | None:
        """The value of a whole number, such as `3`, which is a module with no inputs."""
        return int(self.name) if self.name.isdecimal() else None

    @cached_property
    def gives_value(self) -> bool:
        """Whether it returns a truth or a number in the one form that modules take them in.

        Exist and Count do not have to: they may return whatever their library's contexts are.
        """
        return self.type in ("truth", "number") and self.name not in ("Exist", "Count")

    @cached_property
    def takes_context(self) -> bool:
        return any(taken != "attention" for taken in self.inputs)

    @cached_property
    def forms(self) -> tuple["Signature", ...]:
        """This signature, and one for each overload. A compiled step holds the form that it uses.

        A form that gives another type has a network of its own: And on truths is "And:truth".
        """
        forms = [self]
        for taken, given in self.overloads:
            form = replace(self, output="attention", inputs=taken, type=given, overloads=())
            if given != self.type:
                object.__setattr__(form, "network", f"{self.name}:{given}")
            forms.append(form)
        return tuple(forms)

    def forms_for(self, given: Sequence[Type | None]) -> list["Signature"]:
        """The forms that take inputs of these types. None stands for an unknown type."""
        return [
            form
            for form in self.forms
            if all(type_ in (None, taken) for type_, taken in zip(given, form.inputs, strict=True))
        ]

    def type_for(self, given: Sequence[Type | None]) -> Type | None:
        """The type of the output for inputs of these types, or None if they do not settle it."""
        if not self.overloads:
            return self.type
        types = {form.type for form in self.forms_for(given) or self.forms}
        return types.pop() if len(types) == 1 else None


def _logic(name: str, arity: int, operator: str, summary: str) -> Signature:
    """A module that works on attentions and on truths alike."""
    truths: list[Type] = ["truth"] * arity
    return Signature(name, arity, summary=summary, operator=operator, overloads=[(truths, "truth")])


def _comparison(name: str, operator: str, summary: str, *also: Type) -> Signature:
    """A module that compares two numbers, or two values of one of the types `also`."""
    return Signature(
        name,
        2,
        summary=summary,
        operator=operator,
        inputs=("number", "number"),
        type="truth",
        overloads=[((type_, type_), "truth") for type_ in also],
    )


# The paper's modules. Their names are reserved.
_CORE = (
    Signature("Find", 0, "attention", "needed", "the things that the text names"),
    Signature(
        "Refer", 0, "attention", "optional", "what an earlier round spoke of", "it", reads_pool=True
    ),
    Signature("Relocate", 1, "attention", "needed", "what stands in that relation to the input"),
    Signature("Exclude", 1, "attention", "needed", "what the text names, less the input"),
    _logic("Not", 1, "~", "everything but the input"),
    _logic("And", 2, "&", "what is in both inputs"),
    _logic("Or", 2, "|", "what is in either input"),
    Signature("Exist", 1, "context", "optional", "whether the input holds anything", type="truth"),
    Signature("Count", 1, "context", "optional", "how many things the input holds", type="number"),
    Signature(
        "Describe", 1, "context", "needed", "the named attribute of the input", type="attribute"
    ),
)
# A let or a user's module may take one of these names, and then hides the module.
_UNRESERVED = (
    Signature("Scene", 0, summary="everything"),
    Signature("Filter", 1, "attention", "needed", "those of the input that the text names"),
    Signature("Same", 1, "attention", "needed", "the others that share the named attribute"),
    Signature("Most", 1, "attention", "needed", "those of the input that are furthest that way"),
    _comparison("Equal", "==", "whether the two inputs are the same", "truth", "attribute"),
    _comparison("Greater", ">", "whether the first number is the larger"),
    _comparison("Less", "<", "whether the first number is the smaller"),
)
BUILT_IN = {signature.name: signature for signature in (*_CORE, *_UNRESERVED)}
OPERATORS = {s.operator: s for s in BUILT_IN.values() if s.operator}
EXTREMES = ("left", "right", "top", "bottom", "large", "small")  # the texts of Most
TEXT_AS_IN = {"Filter": "Find", "Same": "Describe"}  # built-ins that take another's texts

_ALIASES = {"transform": "relocate"}  # the name that published layouts use
RESERVED = frozenset({*(s.name.casefold() for s in _CORE), *_ALIASES, "let", "caption"})
_BUILT_IN_FORMS = frozenset(form for signature in BUILT_IN.values() for form in signature.forms)
_table = {name.casefold(): signature for name, signature in BUILT_IN.items()}
_scope: ContextVar[Mapping[str, Signature] | None] = ContextVar("signatures", default=None)


def is_identifier(word: str) -> bool:
    """Whether `word` is spelled as a module or a `let` name may be."""
    return re.fullmatch(r"[^\W\d]\w*", word) is not None


def folded(word: str) -> str:
    """A word as it is looked up among the modules: no case, no leading underscore."""
    return word.removeprefix("_").casefold()


def is_reserved(word: str) -> bool:
    """Whether `word` is a keyword or a module name that no `let` or plug-in may take."""
    return folded(word) in RESERVED


def is_built_in(signature: Signature) -> bool:
    """Whether a module is the language's own. Its name cannot tell, as a plug-in may take it."""
    return signature in _BUILT_IN_FORMS or signature.number is not None


def lookup(word: str) -> Signature | None:
    """The signature that a module's name in any spelling, an operator or a numeral stands for."""
    key = folded(word)
    found = (_scope.get() or _table).get(_ALIASES.get(key, key)) or OPERATORS.get(word)
    if found is None and (numeral := re.fullmatch(r"0*([0-9]{1,9})", word)):
        return _number(int(numeral[1])) if int(numeral[1]) <= MAX_NUMBER else None
    return found


@cache
def _number(value: int) -> Signature:
    return Signature(str(value), 0, summary="that number", type="number")


def registered() -> tuple[Signature, ...]:
    """Every module that has a name: the paper's ten, the other built-in ones, then a user's."""
    return tuple((_scope.get() or _table).values())


@contextmanager
def scoped(signatures: Iterable[Signature]) -> Iterator[None]:
    """Make these modules part of the language inside the block, without registering them.

    They hide registered modules of the same names. Other threads do not see them.
    """
    table = dict(_table)
    for signature in signatures:
        _enter(table, signature)
    token = _scope.set(table)
    try:
        yield
    finally:
        _scope.reset(token)


def register(signature: Signature) -> None:
    """Add a module to the language. Registering the same signature again does nothing."""
    earlier = lookup(signature.name)
    if earlier == signature:
        return
    validate(signature, is_taken=earlier is not None and not is_built_in(earlier))
    _enter(_table, signature)


def _enter(table: dict[str, Signature], signature: Signature) -> None:
    """Put a module last in a table, in place of any other of its name."""
    key = folded(signature.name)
    if table.get(key) != signature:
        table.pop(key, None)
        table[key] = signature


def validate(signature: Signature, *, is_taken: bool = False) -> None:
    """Raise `NmnError` unless a user's module may have this signature."""
    name = signature.name
    if not is_identifier(name) or name.startswith("_"):
        raise NmnError(f"'{name}' cannot name a module: use a letter, then letters, digits or _")
    if is_taken or is_reserved(name):
        raise NmnError(f"the name {name} is taken")
    if signature.output not in ("attention", "context"):
        hint = None
        if signature.output in TYPES:
            hint = f'declare the type with type="{signature.output}"'
        raise NmnError(f"the output of {name} must be 'attention' or 'context'", hint=hint)
    if signature.text not in ("needed", "optional", "none"):
        raise NmnError(f"the text of {name} must be 'needed', 'optional' or 'none'")
    if signature.arity < (signature.type == "context"):
        raise NmnError(f"{name} has too few inputs: a round's last module takes its subject")
    if signature.operator or signature.reads_pool:
        raise NmnError(f"{name} cannot have an operator or read the pool; only built-ins do")
    _validate_types(signature)


def _validate_types(signature: Signature) -> None:
    name = signature.name
    if (signature.output, signature.type) == ("context", "attention"):
        raise NmnError(f"the output of {name} is a context, so its type cannot be 'attention'")
    for form in signature.forms:
        if form.type not in TYPES:
            raise NmnError(f"the type of {name} must be one of {', '.join(TYPES)}")
        if len(form.inputs) != form.arity or not all(t in INPUT_TYPES for t in form.inputs):
            raise NmnError(
                f"the inputs of {name} must list {form.arity} of {', '.join(INPUT_TYPES)}",
                hint='write a type for each input, as in inputs=["attention", "number"]',
            )
    if len({tuple(form.inputs) for form in signature.forms}) < len(signature.forms):
        raise NmnError(f"two forms of {name} take the same types")

"""Reads and validates a JSON Lines data set. Each error names its line."""

import hashlib
import logging
import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from corefnmn.core import plugins
from corefnmn.datasets.ground_truth import Cells, lowered
from corefnmn.io import formats
from corefnmn.io.formats import errors_at
from corefnmn.io.validation import validated
from corefnmn.text.digits import count_words
from corefnmn.text.lexicon import checked_words
from corefnmn.text.vocabulary import plain_words, refuse_operators
from nmn_lang.compiler.checker import diagnose
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, raise_errors, shortened
from nmn_lang.syntax.limits import MAX_MODULES, too_many_modules
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.printers import infix
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import (
    Expression,
    Let,
    Name,
    Node,
    is_context,
    pop_inputs,
    postorder,
    type_of,
)

FORMAT, VERSION = "corefnmn-dialogs", 1
_log = logging.getLogger(__name__)


class _Round(TypedDict):
    program: NotRequired[str | None]
    question: NotRequired[str | None]
    answer: Any
    type: NotRequired[str | None]
    maps: NotRequired[dict[str, list[list[Annotated[float, Field(ge=0, le=1)]]]] | None]


class _Record(TypedDict):
    image: Annotated[str, Field(min_length=1)]
    split: Literal["train", "valid", "val", "test"]
    rounds: Annotated[list[Any], Field(min_length=1)]
    version: NotRequired[int]


@dataclass(frozen=True)
class Round:
    """One validated round of a dialog."""

    program: Node | None  # with its let names inlined
    question: str | None
    answer: str
    type: str
    maps: dict[Node, Cells] = field(repr=False)  # by lowered tree


@dataclass(frozen=True)
class Record:
    """One line of the file: a dialog about an image."""

    origin: str  # the file and the line
    image: str
    rounds: tuple[Round, ...]

    def place(self, number: int) -> str:
        """The file, line and round, for an error message."""
        return f"{self.origin}: round {number}"


@dataclass(frozen=True)
class Stored:
    """What `read` found in the file."""

    records: list[Record]  # of one split
    splits: tuple[str, ...]  # all that the file has
    digest: str


def read(path: Path, split: str, grid: tuple[int, int]) -> Stored:
    """Read one split. Every line's keys are checked, but only this split's programs and images."""
    records, splits, digest = [], dict[str, None](), hashlib.sha256()
    ignored: dict[str, None] = {}
    for origin, line in formats.numbered_lines(path):
        digest.update(line + b"\n")
        try:
            value = formats.parse_json(line, origin)
        except NmnError as error:
            raise NmnError(error.message, hint="each dialog is one object, on one line") from None
        formats.check_format(origin, (FORMAT, value.get("version", VERSION)), FORMAT, VERSION)
        record = validated(_Record, value, origin)
        ignored |= dict.fromkeys(key for key in value if key not in record)
        numbered = enumerate(record["rounds"], 1)
        rounds = [validated(_Round, given, f"{origin}: round {n}") for n, given in numbered]
        for given, kept in zip(record["rounds"], rounds, strict=True):
            ignored |= dict.fromkeys(key for key in given if key not in kept)
        name = "valid" if record["split"] == "val" else record["split"]
        splits[name] = None
        if name == split:
            image = os.path.join(path.parent, record["image"])
            if not os.path.isfile(image):
                hint = f"a path is read from the folder of {path.name}"
                raise NmnError(f"{origin}: there is no image {image}", hint=hint)
            records.append(Record(origin, image, _rounds(rounds, origin, grid)))
    if ignored and records and split != "valid":
        _log.warning("%s: ignoring the keys %r", path, list(map(shortened, ignored))[:10])
    return Stored(records, tuple(splits), digest.hexdigest())


def _rounds(stored: list[_Round], origin: str, grid: tuple[int, int]) -> tuple[Round, ...]:
    rounds, lets, has_pool = [], tuple[Let, ...](), False
    for number, given in enumerate(stored, 1):
        with errors_at(f"{origin}: round {number}"):
            program, question = None, given.get("question")
            if question is not None:
                checked_words(question)
            if (source := given.get("program")) is not None:
                program, lets = _program(source, lets, has_pool)
            elif question is None:
                raise NmnError("it has neither a program nor a question")
            maps = _maps(given.get("maps") or {}, program, lets, grid)
            module = None if program is None else program.module
            has_pool = has_pool or program is None or _fills_pool(program)
            answer = _answer(given["answer"], program, grid[0] * grid[1])
            kind = given.get("type") or module or "no program"
            rounds.append(Round(program, question, answer, kind, maps))
    return tuple(rounds)


@lru_cache(maxsize=65536)
def _program(source: str, lets: tuple[Let, ...], has_pool: bool) -> tuple[Node, tuple[Let, ...]]:
    """Parse a round's program. Returns it with names inlined, and the dialog's lets so far."""
    *new, last = statements = parse(source, after=Program(lets)).statements
    raise_errors(diagnose([*lets, *statements], need_pool=False))
    names = {let.name: type_of(let.value) for let in lets}
    for let in new:
        if isinstance(let, Let):
            names[let.name] = type_of(let.value, names)
    if not (is_context(last, names) and all(isinstance(statement, Let) for statement in new)):
        hint = "after any lets, it ends in a module that answers, as in Exist(Find[red])"
        raise NmnError(f"'{shortened(source)}' is not one round", hint=hint)
    assert isinstance(last, Node | Name)
    earlier = {let.name for let in lets if _refers(let.value)}
    for statement in statements:
        value = statement.value if isinstance(statement, Let) else last
        if used := [e for e in postorder(value) if isinstance(e, Name) and e.name in earlier]:
            message = f"'{used[0].name}' holds a Refer, so it serves only the round of its let"
            raise NmnError(message, used[0].span)
        if isinstance(statement, Let):
            lets = (*lets, Let(statement.name, _inlined(value, lets)))
    program = _inlined(last, lets)
    raise_errors(diagnose([program], need_pool=not has_pool))
    for node in Program([program]).nodes():
        refuse_operators(node.module, node.text, node.word_span)
        if node.signature.lacks(node.text) or (node.text and not plain_words(node.text)):
            raise NmnError(f"{node.module} lacks its text", node.word_span)
    return program, lets


@lru_cache(maxsize=65536)
def _fills_pool(program: Node) -> bool:
    """A round such as `2 > 1` does not."""
    return bool(lower(Program([program])).pool)


def _refers(value: Expression) -> bool:
    return any(isinstance(e, Node) and e.signature.reads_pool for e in postorder(value))


def _inlined(root: Expression, lets: tuple[Let, ...]) -> Node:
    values = {let.name: let.value for let in lets}
    stack: list[Expression] = []
    for e in postorder(root):
        inputs = pop_inputs(stack, len(e.inputs))
        if isinstance(e, Name):
            stack.append(values[e.name])
        else:
            stack.append(replace(e, module=e.signature.spelling, inputs=inputs))
    assert isinstance(stack[0], Node)
    if stack[0].size > MAX_MODULES:
        raise too_many_modules(root.span)
    return stack[0]


def _maps(
    stored: dict[str, list[list[float]]],
    program: Node | None,
    lets: tuple[Let, ...],
    grid: tuple[int, int],
) -> dict[Node, Cells]:
    maps = {}
    for key, rows in stored.items():
        if program is None:
            raise NmnError("it has maps, but no program that they could belong to")
        if len(rows) != grid[0] or any(len(row) != grid[1] for row in rows):
            message = f"the map of {shortened(key)} is not {grid[0]}x{grid[1]}, as the grid is"
            raise NmnError(
                message, hint="nmn train takes --grid RxC, and the others take a --model"
            )
        maps[_part(key, program, lets)] = np.array(rows).ravel() > 0.5
    return maps


@lru_cache(maxsize=65536)
def _part(key: str, program: Node, lets: tuple[Let, ...]) -> Node:
    """The lowered subtree of `program` that a key of `maps` names."""
    try:
        value, *more = parse(key, after=Program(lets)).statements
    except NmnError as error:
        hint = "a key is a whole expression, such as Relocate[left](Find[red])"
        raise NmnError(f"the key {shortened(key)} of maps: {error.message}", hint=hint) from None
    if not more and isinstance(value, Node | Name):
        tree = lowered(_inlined(value, lets))[-1]
        if tree in lowered(program)[:-1]:
            return tree
    raise NmnError(
        f"{shortened(key)} has a map, but is no attention of {shortened(infix(program))}"
    )


def _answer(stored: object, program: Node | None, cells: int) -> str:
    """Normalize an answer to the model's words, and check that `program` can give it."""
    if isinstance(stored, float) and stored.is_integer():  # as pandas writes a count
        stored = int(stored)
    if isinstance(stored, bool):
        stored = "yes" if stored else "no"
    if not isinstance(stored, str | int) or not str(stored).strip():
        raise NmnError("the answer is a word, a whole number, true or false")
    answer = " ".join(str(stored).casefold().split())
    module, type_ = (None, None) if program is None else (program.module, type_of(program))
    own = None if program is None else plugins.additions().get(program.signature.network)
    allowed = own.answers if own else ()
    if type_ == "number" or (module is None and isinstance(stored, int)):
        counts = count_words(cells)
        answer = {str(n): word for n, word in enumerate(counts)}.get(answer, answer)
        if type_ == "number" and answer not in counts:
            raise NmnError(
                f"{module} answers from 0 to the grid's {cells} cells, not '{shortened(answer)}'"
            )
    elif type_ == "truth":
        allowed = ("yes", "no")
    if allowed and answer not in allowed:
        message = f"{module} answers {shortened(' or '.join(allowed))}, not '{shortened(answer)}'"
        raise NmnError(message)
    return answer

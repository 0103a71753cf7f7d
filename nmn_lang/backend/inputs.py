"""Checks what a caller gives an `Executor`, and turns it into what a plan runs on."""

from collections.abc import Iterator, Sequence, Sized
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmn_lang.backend.calls import Images
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.compiler.checker import Checker, ProgramLike
from nmn_lang.compiler.lowering import Dag, lower
from nmn_lang.errors import Diagnostic, NmnError, raise_errors, shortened
from nmn_lang.signatures import COMPARISONS, EXTREMES, Signature, is_built_in, scoped
from nmn_lang.syntax.tree import Node


class Language(NamedTuple):
    """What the programs of one call may use. With a program's text, it is the cache's key."""

    signatures: tuple[Signature, ...]  # one for each of its networks
    needs: tuple[tuple[str, tuple[str, ...]], ...]  # the modules that others work through
    has_fuzzy_most: bool  # the Most of `fuzzy_sets`, which needs boxes and knows six words
    has_boxes: bool


def image_batch(
    features: Tensor,
    *,
    boxes: Tensor | None,
    valid: Tensor | None,
    pixels: Tensor | Sequence[Any] | None,
) -> Images:
    """Boxes that are not given have the width 0, which `Calls.boxes` reports if they are read."""
    if not (isinstance(features, Tensor) and features.ndim == 3 and features.shape[1]):
        hint = "for a CNN's [B, D, H, W], give features.flatten(2).mT"
        raise NmnError(f"features must be a tensor [B, N, D], not {describe(features)}", hint=hint)
    if not features.is_floating_point():
        raise NmnError(f"features must be floats, not {features.dtype}")
    count, positions = features.shape[:2]
    if boxes is None:
        boxes = features.new_zeros(1, positions, 0)
    else:
        _require_shape("boxes", boxes, (count, positions, 4), (1, positions, 4), (positions, 4))
        boxes = boxes.to(features).reshape(-1, positions, 4)
    if valid is not None:
        _require_shape("valid", valid, (count, positions))
        valid = valid.to(features.device, torch.bool)
    if pixels is not None and not (isinstance(pixels, Sized) and len(pixels) == count):
        raise NmnError(f"pixels must hold {count} images, one for each row of features")
    return Images(features, boxes, valid, pixels)


def compile_programs(
    programs: Sequence[ProgramLike], images: int, language: Language
) -> list[tuple[Dag, Table]]:
    """One program for each image, which may use only the modules of the language."""
    if isinstance(programs, str) or not isinstance(programs, Sequence):
        hint = "to run one program on all, write [program] * len(features)"
        raise NmnError("programs must be a list, with one for each row of features", hint=hint)
    if len(programs) != images:
        raise NmnError(
            f"the number of programs is {len(programs)}, but features has {images} rows",
            hint="give one program for each row; a program may hold several rounds",
        )
    compiled, named = [], (s for s in language.signatures if ":" not in s.network)
    with scoped(sorted(named, key=is_built_in, reverse=True)):  # a user's own hide built-in ones
        for index, program in enumerate(programs):
            try:
                compile_ = _compile_source if isinstance(program, str) else _compile
                compiled.append(compile_(program, language))
            except NmnError:  # again, for a message that says which; the cache knows no names
                _compile(program, language, f"<program {index}>")
                raise
    return compiled


def describe(value: object) -> str:
    return str(list(value.shape)) if isinstance(value, Tensor) else type(value).__name__


def _require_shape(name: str, value: object, *shapes: tuple[int, ...]) -> None:
    if not (isinstance(value, Tensor) and value.shape in shapes):
        raise NmnError(f"{name} must be a tensor {list(shapes[0])}, not {describe(value)}")


def _compile(
    program: ProgramLike, language: Language, name: str = "<program>"
) -> tuple[Dag, Table]:
    """It must be called with the language's signatures in scope."""
    checker = Checker()
    program, _ = checker.check(program, name=name)
    raise_errors(_faults(checker.forms, language))
    dag = lower(program)
    return dag, tabulate(dag)


_compile_source = lru_cache(maxsize=4096)(_compile)  # a training loop repeats its programs


def _faults(forms: list[tuple[Node, Signature]], language: Language) -> Iterator[Diagnostic]:
    known = {signature.network: signature for signature in language.signatures}
    needs = dict(language.needs)
    for node, form in forms:
        place, name = node.word_span or node.span, form.network
        if form.number is not None:
            continue
        needed = ("Find", "Not", "And") if name == "Exclude" else (name, *needs.get(name, ()))
        if missing := [network for network in needed if network not in known]:
            lacked = node.module if missing[0] in COMPARISONS else missing[0]
            message = f"this executor has no {lacked} module"
            if missing[0] != name:
                message += f", which {node.module} needs"
            names = [s.name if key in COMPARISONS else key for key, s in known.items()]
            yield Diagnostic(message, place, f"its modules are {', '.join(names) or 'none'}")
        elif name in known and known[name] not in node.signature.forms:
            message = f"this executor's {node.module} has another signature"
            yield Diagnostic(message, place, "give the program as text")
        elif node.signature.lacks(node.text):
            message = f"{node.module} lacks its text: a layout can be checked, but not run"
            yield Diagnostic(message, place)
        elif name == "Most" and language.has_fuzzy_most:
            if str(node.text).casefold() not in EXTREMES:
                message = f"Most does not know the word '{shortened(str(node.text))}'"
                yield Diagnostic(message, place, f"it takes {', '.join(EXTREMES)}")
            elif not language.has_boxes:
                yield Diagnostic("Most needs boxes", place, "call the Executor with boxes=")

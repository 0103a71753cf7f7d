"""Compiles the programs that an `Executor` is given, and holds them to its modules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import cast

import numpy as np

from nmn_lang.backend.join import Joined, join, link
from nmn_lang.backend.merging import merged
from nmn_lang.backend.pieces import lower_apart
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.compiler.checker import Checker, ProgramLike
from nmn_lang.compiler.lowering import Dag, Turn, lower
from nmn_lang.errors import Diagnostic, NmnError, raise_errors, shortened
from nmn_lang.signatures import COMPARISONS, EXTREMES, Signature, is_built_in, scoped
from nmn_lang.syntax import limits
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Node, Statement


@dataclass(frozen=True)
class Language:
    """What the programs of one call may use. With a program's text, it is the cache's key."""

    signatures: tuple[Signature, ...]  # one for each of its networks
    needs: tuple[tuple[str, tuple[str, ...]], ...]  # the modules that others work through
    has_fuzzy_most: bool  # the Most of `fuzzy_sets`, which needs boxes and knows six words
    has_boxes: bool

    @cached_property
    def known(self) -> dict[str, Signature]:
        return {signature.network: signature for signature in self.signatures}


@dataclass(frozen=True)
class CompiledProgram:
    """Where one program's results lie in its batch."""

    turns: Sequence[Turn]  # their steps are counted from `first`
    first: int
    source: Dag | Sequence[Statement]

    @cached_property
    def dag(self) -> Dag:
        """It has the same turns, but may number the steps otherwise."""
        return self.source if isinstance(self.source, Dag) else lower(Program(self.source))


def compile_programs(
    programs: Sequence[ProgramLike], language: Language
) -> tuple[Joined, list[CompiledProgram]]:
    """A batch of at least one program. They may use only the modules of the language."""
    return _compile_together(programs, language) or _compile_each(programs, language)


def _compile_together(
    programs: Sequence[ProgramLike], language: Language
) -> tuple[Joined, list[CompiledProgram]] | None:
    """Trees, by array operations. None if there is a name, a peek, or a fault to put in words."""
    dialogs = list(map(_plain_statements, programs))
    if not all(dialogs):
        return None
    statements, numbers = list(chain(*dialogs)), np.arange(len(dialogs))
    dialog = numbers.repeat(list(map(len, dialogs)))
    try:
        batch = link(lower_apart(statements).tables, np.arange(len(statements)), dialog, numbers)
    except NmnError:
        return None
    written = {form: known for known in language.signatures for form in known.forms}
    if any(_fault(written.get(form, form), form, text, language) for form, text in batch.arguments):
        return None

    batch, compiled = merged(batch), []
    round_, step, is_subject = batch.entries.T
    captions = iter(step[(round_ == 0) & (is_subject == 1)].tolist())
    rounds = iter(batch.rounds.tolist())
    for own in dialogs:
        turns = [Turn("caption", 0, next(captions), 0)] if isinstance(own[0], Caption) else []
        for number, place in enumerate(range(len(turns), len(own)), 1):
            turns.append(Turn("round", number, next(rounds), place))
        compiled.append(CompiledProgram(turns, 0, own))
    return batch, compiled


def _plain_statements(program: ProgramLike) -> Sequence[Statement]:
    """Its statements, if they are trees after at most a caption, and surely within the limits."""
    statements = program.statements if isinstance(program, Program) else (program,)
    trees = [s.value if isinstance(s, Caption) and not i else s for i, s in enumerate(statements)]
    sizes = [tree.size for tree in trees if isinstance(tree, Node)]
    is_small = sum(sizes) <= limits.MAX_MODULES and max(sizes, default=0) <= limits.MAX_DEPTH
    return cast(Sequence[Statement], statements) if len(sizes) == len(trees) and is_small else ()


def _compile_each(
    programs: Sequence[ProgramLike], language: Language
) -> tuple[Joined, list[CompiledProgram]]:
    compiled, named = [], (s for s in language.signatures if ":" not in s.network)
    with scoped(sorted(named, key=is_built_in, reverse=True)):  # a user's own hide built-in ones
        for index, program in enumerate(programs):
            try:
                compile_ = _compile_source if isinstance(program, str) else _compile
                compiled.append(compile_(program, language))
            except NmnError:  # again, for a message that says which; the cache knows no names
                _compile(program, language, f"<program {index}>")
                raise
    dags, tables = zip(*compiled, strict=True)
    firsts = accumulate((len(dag.steps) for dag in dags), initial=0)
    return join(tables), [
        CompiledProgram(dag.turns, first, dag) for dag, first in zip(dags, firsts, strict=False)
    ]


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
    for node, form in forms:
        if fault := _fault(node.signature, form, node.text, language):
            yield Diagnostic(fault[0], node.word_span or node.span, fault[1])


def _fault(
    written: Signature, form: Signature, text: str | None, language: Language
) -> tuple[str, str | None] | None:
    """Why the language cannot run a module in this form, with a hint."""
    known, name, module = language.known, form.network, written.name
    if form.number is not None:
        return None
    through = dict(language.needs).get(name, ())
    needed = ("Find", "Not", "And") if name == "Exclude" else (name, *through)
    if missing := [network for network in needed if network not in known]:
        lacked = module if missing[0] in COMPARISONS else missing[0]
        message = f"this executor has no {lacked} module"
        if missing[0] != name:
            message += f", which {module} needs"
        names = [s.name if key in COMPARISONS else key for key, s in known.items()]
        return message, f"its modules are {', '.join(names) or 'none'}"
    if name in known and known[name] not in written.forms:
        return f"this executor's {module} has another signature", "give the program as text"
    if written.lacks(text):
        return f"{module} lacks its text: a layout can be checked, but not run", None
    if name == "Most" and language.has_fuzzy_most:
        if str(text).casefold() not in EXTREMES:
            message = f"Most does not know the word '{shortened(str(text))}'"
            return message, f"it takes {', '.join(EXTREMES)}"
        if not language.has_boxes:
            return "Most needs boxes", "call the Executor with boxes="
    return None

"""Binds a program to a model: checks it, looks up its words, and lowers it. Needs no torch."""

from dataclasses import dataclass

from corefnmn.core import plugins
from corefnmn.core.config import ModelConfig
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.compiler.checker import NEVER_USED, ProgramLike, checked
from nmn_lang.compiler.lowering import Dag, lower
from nmn_lang.errors import Diagnostic, NmnError, Span, raise_errors, shortened
from nmn_lang.signatures import is_reserved, registered
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program

_LIBRARY = {s.name for s in registered() if is_reserved(s.name)}


@dataclass(frozen=True, eq=False)
class BoundProgram:
    """A program that one model can run, with its DAG."""

    program: Program
    dag: Dag
    warnings: tuple[Diagnostic, ...] = ()


EMPTY = BoundProgram(Program(), lower(Program()))


def available_modules(config: ModelConfig, vocabulary: Vocabulary) -> set[str]:
    """The modules that a model has networks for, and words if they read any."""
    names = set() if config.baseline else {*_LIBRARY, *config.modules, *plugins.additions()}
    names -= set() if config.refer else {"Refer"}
    return {
        s.name
        for s in registered()
        if s.name in names and (vocabulary.reads(s.name) or not s.reads_text)
    }


def missing_module(module: str, span: Span | None = None) -> NmnError:
    """The error for a module that is not among `available_modules`."""
    hint = None
    if module in _LIBRARY or module in plugins.additions():
        hint = "it was not trained on any program that uses it"
    return NmnError(f"this model has no {module} module", span, hint)


def caption_program(text: str) -> Program | None:
    """The statement, if a caption is given as a program and not in English."""
    if not isinstance(text, str) or "[" not in text:
        return None
    source = text if text.split()[0].casefold() == "caption" else f"caption {text}"
    program = parse(source, name="<caption>")
    if len(program.statements) != 1:
        raise NmnError("a caption's program is one attention, such as Find[red]")
    return program


def bind(
    program: ProgramLike,
    config: ModelConfig,
    vocabulary: Vocabulary,
    *,
    name: str = "<program>",
    after: BoundProgram | None = None,
) -> BoundProgram:
    """Check a program against a model's modules and words. Raises `NmnError` with every fault.

    With `after` it continues that program, and the result is the whole, with only the new warnings.
    """
    modules = available_modules(config, vocabulary)
    earlier = after.program if after else None
    program, found = checked(program, name=name, after=earlier)
    if after:  # a name may yet be used
        found = [warning for warning in found if not warning.message.endswith(NEVER_USED)]
    for node in program.nodes():
        if node.module not in modules:
            found += missing_module(node.module, node.span).diagnostics
            continue
        try:
            ignored = vocabulary.read(node.module, node.argument, node.word_span) is None
        except NmnError as error:
            found += error.diagnostics
            continue
        if ignored and node.text is not None:
            message = f"this model ignores the text of {node.module}"
            hint = "a Find in its input narrows it down"
            found.append(Diagnostic(message, node.word_span, hint, "warning"))
        elif unknown := vocabulary.unknown(node.text or ""):
            message = f"this model does not know the word '{shortened(unknown[0])}'"
            found.append(Diagnostic(message, node.word_span, None, "warning"))
    raise_errors(found)
    whole = earlier + program if earlier else program
    return BoundProgram(whole, lower(whole), tuple(found))

"""Binds a program to a model: checks it, looks up its words, and lowers it. Needs no torch."""

from collections.abc import Container
from dataclasses import dataclass

from corefnmn.core import plugins
from corefnmn.core.config import ModelConfig
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.compiler.checker import NEVER_USED, Checker, ProgramLike
from nmn_lang.compiler.lowering import Dag, Lowering, lower
from nmn_lang.errors import Diagnostic, NmnError, Span, raise_errors, shortened
from nmn_lang.signatures import (
    BUILT_IN,
    OPERATORS,
    Signature,
    is_built_in,
    is_reserved,
    lookup,
    registered,
)
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program


@dataclass(frozen=True, eq=False)
class BoundProgram:
    """A program that one model can run, with its DAG."""

    program: Program
    dag: Dag
    warnings: tuple[Diagnostic, ...] = ()
    # As they stood after the last statement, so that `bind` can go on from there.
    compiler: tuple[Checker, Lowering] | None = None


EMPTY = BoundProgram(Program(), lower(Program()), compiler=(Checker(), Lowering()))


def available_modules(config: ModelConfig, vocabulary: Vocabulary) -> set[str]:
    """The modules that a model has networks for, and words if they read any.

    Each is listed by its name, and by the `Signature.network` of each form that can run.
    """
    if config.baseline:
        return set()
    own = {*config.modules, *plugins.additions()}

    def can_run(form: Signature) -> bool:
        if form.reads_text and not vocabulary.reads(form.name):
            return False
        if form.name in config.unused_modules or (form.reads_pool and not config.refer):
            return False
        if config.library != "sets" and needs_sets(form):
            return form.name in own and form.output == "attention" and not form.takes_context
        return is_built_in(form) or form.name in own

    named = registered()
    forms = (form for signature in (*named, *OPERATORS.values()) for form in signature.forms)
    return {*(s.name for s in named if can_run(s)), *(f.network for f in forms if can_run(f))}


def needs_sets(form: Signature) -> bool:
    """Whether the paper's library lacks this: it runs only its ten and plug-ins without types."""
    is_added = is_built_in(form) and not is_reserved(form.name)
    return is_added or form.takes_context or form.gives_value


def refusal(form: Signature, modules: Container[str], span: Span | None = None) -> NmnError | None:
    """The error, if one form of a module is not among a model's `available_modules`."""
    runs_types = BUILT_IN["Greater"].network in modules
    if runs_types if form.number is not None else form.network in modules:
        return None
    if needs_sets(form) and not runs_types and "Not" in modules:
        return paper_cannot_run(form, span)
    return missing_module(form.name, span)


def paper_cannot_run(form: Signature, span: Span | None = None) -> NmnError:
    what = form.name if form.number is None else f"the number {form.name}"
    if is_reserved(form.name):
        what += " on truths"
    hint = "it has only the paper's modules, and no truths or numbers; use a sets model, or photo"
    return NmnError(f"the paper library cannot run {what}", span, hint)


def missing_module(module: str, span: Span | None = None) -> NmnError:
    """The error for a module that is not among `available_modules`."""
    hint = None
    if lookup(module) in BUILT_IN.values() or module in plugins.additions():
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
    Only the new statements are checked and lowered.
    """
    modules = available_modules(config, vocabulary)
    earlier = after or EMPTY
    assert earlier.compiler is not None
    checker, lowering = earlier.compiler[0].copy(), earlier.compiler[1].copy()
    program, found = checker.check(program, name=name)
    if after:  # a name may yet be used
        found = [warning for warning in found if not warning.message.endswith(NEVER_USED)]
    for node, form in checker.forms:
        if refused := refusal(form, modules, node.span):
            found += refused.diagnostics
            continue
        if form.text == "none":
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
    dag = lowering.extend(program.statements)
    return BoundProgram(earlier.program + program, dag, tuple(found), (checker, lowering))

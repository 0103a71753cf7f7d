"""A program made ready for one model: checked, its words looked up, and lowered. Needs no torch."""

from collections.abc import Container
from dataclasses import dataclass

from corefnmn.config import ModelConfig
from corefnmn.vocabulary import Vocabulary
from nmn_lang.checker import ProgramLike, checked
from nmn_lang.errors import Diagnostic, NmnError, raise_errors
from nmn_lang.lowering import Dag, lower
from nmn_lang.parser import parse
from nmn_lang.program import Program


@dataclass(frozen=True)
class Script:
    program: Program  # the whole dialog so far
    dag: Dag
    first_turn: int  # the turns before it have been run already
    warnings: tuple[Diagnostic, ...]


def modules_of(config: ModelConfig) -> set[str]:
    """The modules that a model of these settings has networks for."""
    names = {"Find", "Relocate", "Not", "And", "Or", "Exist", "Count", "Describe"}
    return set() if config.baseline else names | ({"Refer"} if config.refer else set())


def caption_program(text: str) -> Program | None:
    """The statement, if a caption is given as a program and not in English."""
    if not isinstance(text, str) or "[" not in text:
        return None
    source = text if text.split()[0].casefold() == "caption" else f"caption {text}"
    program = parse(source, name="<caption>")
    if len(program.statements) != 1:
        raise NmnError("a caption's program is one attention, such as Find[red]")
    return program


def prepare(
    program: ProgramLike,
    vocabulary: Vocabulary,
    *,
    name: str = "<program>",
    after: Script | None = None,
    modules: Container[str] | None = None,
) -> Script:
    """Raises `NmnError` with every fault. `modules` are those that the model has networks for."""
    earlier = after.program if after else None
    program, found = checked(program, name=name, after=earlier)
    if after:
        found = []  # a name may yet be used
    for node in program.nodes():
        if modules is not None and node.module not in modules and node.module != "Exclude":
            found.append(Diagnostic(f"this model has no {node.module} module", node.span))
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
    raise_errors(found)
    whole = earlier + program if earlier else program
    return Script(whole, lower(whole), len(after.dag.turns) if after else 0, tuple(found))

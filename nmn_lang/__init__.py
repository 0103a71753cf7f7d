"""A small typed language for neural module networks. Importing it never imports torch."""

from nmn_lang.compiler.checker import check
from nmn_lang.compiler.formatter import format_source
from nmn_lang.compiler.graph import compile  # noqa: A004
from nmn_lang.compiler.tokens import from_tokens, to_tokens
from nmn_lang.errors import Diagnostic, NmnError
from nmn_lang.signatures import Signature, register, registered
from nmn_lang.syntax.constructors import (
    And,
    Count,
    Describe,
    Exclude,
    Exist,
    Find,
    Not,
    Or,
    Refer,
    Relocate,
)
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Let, Name, Node

__all__ = [
    "And",
    "Caption",
    "Count",
    "Describe",
    "Diagnostic",
    "Exclude",
    "Exist",
    "Find",
    "Let",
    "Name",
    "NmnError",
    "Node",
    "Not",
    "Or",
    "Program",
    "Refer",
    "Relocate",
    "Signature",
    "check",
    "compile",
    "format_source",
    "from_tokens",
    "parse",
    "register",
    "registered",
    "to_tokens",
]

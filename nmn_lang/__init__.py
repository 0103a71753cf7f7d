"""A small typed language for neural module networks. Importing it never imports torch."""

from nmn_lang.compiler.checker import check
from nmn_lang.compiler.formatter import format_source
from nmn_lang.compiler.graph import compile  # noqa: A004
from nmn_lang.compiler.token_masks import TokenMasks
from nmn_lang.compiler.tokens import from_tokens, to_tokens
from nmn_lang.errors import Diagnostic, NmnError
from nmn_lang.signatures import Signature, register, registered
from nmn_lang.syntax.constructors import (
    And,
    Count,
    Describe,
    Equal,
    Exclude,
    Exist,
    Filter,
    Find,
    Greater,
    Less,
    Most,
    Not,
    Number,
    Or,
    Refer,
    Relocate,
    Same,
    Scene,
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
    "Equal",
    "Exclude",
    "Exist",
    "Filter",
    "Find",
    "Greater",
    "Less",
    "Let",
    "Most",
    "Name",
    "NmnError",
    "Node",
    "Not",
    "Number",
    "Or",
    "Program",
    "Refer",
    "Relocate",
    "Same",
    "Scene",
    "Signature",
    "TokenMasks",
    "check",
    "compile",
    "format_source",
    "from_tokens",
    "parse",
    "register",
    "registered",
    "to_tokens",
]

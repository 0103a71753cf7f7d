"""The limits on a program's size, and the error for passing each."""

from nmn_lang.errors import NmnError, Span
from nmn_lang.signatures import MAX_NUMBER

MAX_SOURCE_BYTES = 1_000_000
MAX_MODULES = 10_000
MAX_STATEMENTS = 2 * MAX_MODULES  # one that is only a name has no module
# Both leave room for the longest program, and keep a megabyte of junk from being read to its end.
MAX_STATEMENT_TOKENS = 6 * MAX_MODULES
MAX_TOKENS = 15 * MAX_MODULES
MAX_DEPTH = 200
MAX_OPEN_PARENTHESES = 2 * MAX_DEPTH  # leaves room for needless ones
MAX_ERRORS = 500  # a file with more is not a program, and is not read to its end


def source_too_long(name: str) -> NmnError:
    return NmnError(f"{name} is over the limit of 1 MB of source")


def too_many_modules(span: Span | None) -> NmnError:
    return NmnError(f"the program is over the limit of {MAX_MODULES:,} modules", span)


def too_many_statements(span: Span) -> NmnError:
    return NmnError(f"the program is over the limit of {MAX_STATEMENTS:,} statements", span)


def too_many_tokens(what: str, limit: int, span: Span) -> NmnError:
    message = f"{what} is over the limit of {limit:,} words and signs"
    return NmnError(message, span, "is it a program? One looks like Count(Find[red])")


def too_many_parentheses(span: Span) -> NmnError:
    message = f"this is nested past the depth limit of {MAX_OPEN_PARENTHESES} open parentheses"
    return NmnError(message, span, f"modules may nest to a depth of {MAX_DEPTH}")


def number_too_large(span: Span | None) -> NmnError:
    return NmnError(f"this number is over the limit of {MAX_NUMBER:,}", span)


def too_deep(span: Span | None) -> NmnError:
    return NmnError(
        f"this is nested past the depth limit of {MAX_DEPTH}",
        span,
        "depth counts modules on the longest path, through names too",
    )

"""Where a session's lines come from: a terminal with history and completion, or a pipe."""

import codecs
import json
import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader, IncrementalNewlineDecoder
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, cast

from corefnmn.cli.repl.session import Session
from nmn_lang.errors import NmnError, Source
from nmn_lang.signatures import OPERATORS
from nmn_lang.syntax.lexer import lex

if TYPE_CHECKING:
    from prompt_toolkit.history import History

_MOST_LINES = 200  # of one statement
Read = Callable[[str], str]  # takes a prompt; raises EOFError at the end


def converse(session: Session) -> bool:
    """Read and run statements until the input ends or the user quits.

    Returns False if a piped line failed. At a terminal, the user has seen any error and gone on.
    """
    is_terminal = sys.stdin is not None and sys.stdin.isatty()
    session.is_scripted = not is_terminal
    statements = _Statements(_terminal(session) if is_terminal else _pipe())
    while not session.is_over:
        try:
            session.enter(statements.next())
        except EOFError:
            break
        except KeyboardInterrupt:  # it drops the line
            if not is_terminal:
                raise
        except BrokenPipeError:
            raise
        except Exception:  # a bug, or memory running out, must not cost the user the dialog
            session.has_failed = True
            traceback.print_exc()
    return is_terminal or not session.has_failed


class _Statements:
    """Joins input lines into statements.

    A line that ends in `(` or an operator inside parentheses runs on until they close.

    If a blank line, a command or the end comes first, each line counts by itself after all. So a
    forgotten `)` costs one line.
    """

    def __init__(self, read: Read) -> None:
        self._read, self._waiting = read, deque[str]()

    def next(self) -> str:
        if self._waiting:
            return self._waiting.popleft()
        lines = [self._read("nmn> ")]
        if _left_open(lines[0]) not in ("(", ",", *OPERATORS):
            return lines[0]
        with suppress(EOFError):
            while len(lines) < _MOST_LINES and lines[-1].strip()[:1] not in ("", ":"):
                lines.append(self._read("...> "))
                if _left_open("\n".join(lines)) is None and lines[-1].strip()[:1] != ":":
                    return "\n".join(lines)
        self._waiting += lines[1:]
        return lines[0]


def _left_open(text: str) -> str | None:
    """The last token, if a parenthesis is still open."""
    try:
        tokens = [str(token) for statement in lex(Source(text)).statements for token in statement]
    except NmnError:
        return None
    return tokens[-1] if tokens.count("(") > tokens.count(")") else None


def _pipe() -> Read:
    """Lines of standard input as they come, in any encoding that a program's file may have."""
    chunks = iter(cast(BufferedReader, sys.stdin.buffer).read1, b"") if sys.stdin else iter(())
    lines = _decoded_lines(chunks)

    def read(prompt: str) -> str:
        if (line := next(lines, None)) is None:
            raise EOFError
        return line.removeprefix("\ufeff")  # files may have been joined

    return read


def _decoded_lines(chunks: Iterator[bytes]) -> Iterator[str]:
    first, unfinished = next(chunks, b""), ""
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))("replace")
    newlines = IncrementalNewlineDecoder(decoder, translate=True)
    for chunk in chain([first], chunks):
        *lines, unfinished = (unfinished + newlines.decode(chunk)).split("\n")
        yield from lines
    if last := unfinished + newlines.decode(b"", final=True):
        yield last.removesuffix("\n")


def _terminal(session: Session) -> Read:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    from corefnmn.cli.repl.completion import Completions

    print("Type a program or a question. :help lists the commands.", file=sys.stderr)
    prompts: PromptSession[str] = PromptSession(
        history=_history(),
        completer=Completions(session),
        complete_while_typing=False,
        output=create_output(always_prefer_tty=True),
    )
    return prompts.prompt


def _history() -> "History":
    """The prompt's history. It is kept in a file between runs, if one can be written."""
    from prompt_toolkit.history import FileHistory, InMemoryHistory

    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    path = Path(state, "corefnmn", "history")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)

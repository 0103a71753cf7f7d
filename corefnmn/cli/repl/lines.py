"""Where a session's lines come from: a terminal with history and completion, or a pipe."""

import os
import sys
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from corefnmn.cli.repl.session import Session
from nmn_lang.errors import NmnError, Source
from nmn_lang.signatures import OPERATORS
from nmn_lang.syntax.lexer import lex

if TYPE_CHECKING:
    from prompt_toolkit.history import History

_MOST_LINES = 200  # of one statement
Read = Callable[[str], str]  # takes a prompt; raises EOFError at the end


def converse(session: Session) -> None:
    """Read and run statements until the input ends or the user quits."""
    is_terminal = sys.stdin is not None and sys.stdin.isatty()
    read = _terminal(session) if is_terminal else _pipe
    statements = _Statements(read)
    while not session.is_over:
        try:
            session.enter(statements.next())
        except EOFError:
            return
        except KeyboardInterrupt:  # it drops the line
            if not is_terminal:
                raise
        except BrokenPipeError:
            raise
        except Exception:  # a bug, or memory running out, must not cost the user the dialog
            traceback.print_exc()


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


def _pipe(prompt: str) -> str:
    line = sys.stdin.buffer.readline() if sys.stdin else b""
    if not line:
        raise EOFError
    return line.decode("utf-8-sig", "replace").rstrip("\r\n")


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

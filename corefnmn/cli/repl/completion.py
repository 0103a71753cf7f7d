"""Tab completion: commands and their files, modules and names, and the model's words."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from corefnmn.cli.repl.session import COMMANDS, Session
from corefnmn.text.vocabulary import offered_words
from nmn_lang.signatures import lookup, registered
from nmn_lang.syntax.printers import spelled
from nmn_lang.syntax.tree import Let


class Completions(Completer):
    """The REPL's completer for prompt_toolkit."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        typed = document.text_before_cursor.lstrip()
        if file := re.fullmatch(r":(?:image|trace|save)!?\s+(.*)", typed):
            paths = PathCompleter(expanduser=True)
            for found in paths.get_completions(Document(file[1]), complete_event):
                slash = "/" if found.display_text.endswith("/") else ""
                yield Completion(found.text + slash, found.start_position, found.display)
        elif re.fullmatch(r":\w*", typed):
            yield from _matching(typed, ((name, does) for name, (_, does) in COMMANDS.items()))
        elif text := re.search(r"(\w+)\[\s*([^\[\]]*)$", typed):
            yield from _matching(text[2], self._texts(text[1], document.current_char == "]"))
        else:
            word = re.split(r"\W", typed)[-1]
            yield from _matching(word, self._operands())
            if word[:1].islower() and not re.search(r"[\[(]", typed):
                yield from _matching(word, self._english())

    def _texts(self, module: str, is_closed: bool) -> Iterator[tuple[str, str]]:
        if (signature := lookup(module)) is not None:
            for word in offered_words(self._session.model.vocabulary, signature.name):
                yield spelled("", word)[1 : -1 if is_closed else None], ""

    def _operands(self) -> Iterator[tuple[str, str]]:
        dialog, known = self._session.dialog, self._session.model.network.module_names
        for s in registered():
            if s.name in known:
                yield s.name + ("[" if s.reads_text else ""), s.summary
        for statement in dialog.program.statements if dialog else ():
            if isinstance(statement, Let):
                yield statement.name, "a name"

    def _english(self) -> Iterator[tuple[str, str]]:
        lexicon = self._session.model.vocabulary.lexicon
        return ((word, "") for word in sorted(lexicon.words[1:] if lexicon else ()))


def _matching(start: str, choices: Iterable[tuple[str, str]]) -> Iterator[Completion]:
    for text, meaning in choices:
        if text.casefold().startswith(start.casefold()) and text.isprintable():
            yield Completion(text, -len(start), text.strip("[]"), meaning)

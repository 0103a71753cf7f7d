"""Each dialog's programs, from the labeller or from a file, as layouts and spans of words."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from corefnmn.core.bound_program import needs_sets, paper_cannot_run
from corefnmn.datasets.visdial.official import Dialog, DialogFile
from corefnmn.datasets.visdial.store import MAX_MODULES, MAX_WORDS
from corefnmn.io import formats
from corefnmn.io.formats import errors_at
from corefnmn.text.lexicon import bare_words
from nmn_lang.compiler.checker import diagnose, forms_used
from nmn_lang.errors import NmnError, raise_errors, shortened
from nmn_lang.syntax.parser import parse
from nmn_lang.syntax.program import Program
from nmn_lang.syntax.tree import Caption, Node, is_context

_ENDINGS = ("", "s", "re", "ll", "ve", "d")  # the labeller splits "man's" and "they're"
Programs = Iterator[tuple[Dialog, list[Node]]]  # the caption's, and then the rounds'


class ProgramSource(Protocol):
    """Where the dialogs' programs come from: the labeller, or `LabelFiles`."""

    def programs(self, file: DialogFile) -> Programs:
        """Each dialog of the file, with its programs."""


class LabelFiles:
    """Programs read from the output of `nmn label --json`: one line for each dialog, in order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._lines = (line for path in paths for line in formats.numbered_lines(path))

    def programs(self, file: DialogFile) -> Programs:
        for dialog in file:
            wanted = f"image {dialog.image_id} of {file.path}"
            origin, line = next(self._lines, (None, b""))
            if origin is None:
                hint = "give --labels for each file, in the order train, val, test"
                raise NmnError(f"the labels end before {wanted}", hint=hint)
            value = formats.parse_json(line, origin)
            rounds = value.get("rounds")
            rounds = rounds if isinstance(rounds, list) else []
            if (value.get("image_id"), len(rounds)) != (dialog.image_id, len(dialog.rounds)):
                raise NmnError(
                    f"{origin} should be for the {len(dialog.rounds)} rounds of {wanted}"
                )
            sources = [r.get("program") if isinstance(r, dict) else None for r in rounds]
            programs = []
            for number, source in enumerate([value.get("caption"), *sources]):
                with errors_at(f"{origin}: round {number}" if number else f"{origin}: caption"):
                    if not isinstance(source, str):
                        raise NmnError("it needs a program, a string")
                    programs.append(_parsed(source, number == 0))
            yield dialog, programs

    def require_end(self) -> None:
        """Raise an error if any label is left over."""
        for origin, _ in self._lines:
            raise NmnError(f"{origin} is a label for no dialog: the files' dialogs end before it")


@lru_cache(maxsize=65536)
def _parsed(source: str, is_caption: bool) -> Node:
    root, *more = parse(source).statements
    if more or not isinstance(root, Node) or is_context(root) == is_caption:
        kind = "an attention, as a caption is" if is_caption else "one round"
        raise NmnError(f"'{shortened(source)}' is not {kind}")
    raise_errors(diagnose([Caption(root) if is_caption else root], need_pool=is_caption))
    for _, form in forms_used(Program([root])):
        if needs_sets(form):
            raise paper_cannot_run(form)
    if root.size > MAX_MODULES:
        raise NmnError(f"'{shortened(source)}' has more than {MAX_MODULES} modules")
    return root


@lru_cache(maxsize=65536)
def spelled_out(program: Node, sentence: str) -> tuple[str, tuple[int, ...]]:
    """A program's layout in RPN, and for each token a bit mask of its words in the sentence."""
    words, nodes = bare_words(sentence)[:MAX_WORDS], list(Program([program]).nodes())
    spans = [
        _span(bare_words(n.argument or ""), words) if n.signature.reads_text else 0 for n in nodes
    ]
    return " ".join(node.module for node in nodes), (*spans, *[0] * (MAX_MODULES - len(spans)))


def _span(text: list[str], words: list[str]) -> int:
    """A bit mask of the text's first run in `words`, or else of each word's first occurrence."""
    for start in range(len(words) - len(text) + 1):
        if words[start : start + len(text)] == text:
            return (1 << len(text)) - 1 << start
    forms = (next((word + end for end in _ENDINGS if word + end in words), "") for word in text)
    return sum({1 << words.index(form) for form in forms if form})

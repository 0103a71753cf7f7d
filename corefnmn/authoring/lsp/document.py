"""An editor's text: its tokens, and the conversion between offsets and the protocol's positions."""

import re
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from nmn_lang.errors import Source
from nmn_lang.syntax.limits import MAX_SOURCE_BYTES, MAX_TOKENS
from nmn_lang.views.highlighting import Lexeme, lexemes

BYTE_ORDER_MARK = "\ufeff"


class Document:
    """One version of a file's text. An offset counts characters, and a position the codec's units.

    pygls's own conversions would not do, since they also end a line at a form feed or at U+2028.
    """

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self.text = text
        self._codec = codec
        # The parser drops a byte order mark, which would shift its spans; a space keeps its place.
        self.source = Source(re.sub(f"^{BYTE_ORDER_MARK}", " ", text), "this file")

    @cached_property
    def lexemes(self) -> list[Lexeme]:
        """Its tokens; none or not all, if it is too long to be a program."""
        return lexemes(self.text, MAX_TOKENS) if len(self.text) <= MAX_SOURCE_BYTES else []

    def lexemes_before(self, offset: int) -> list[Lexeme]:
        """The tokens that start before an offset. The last may reach past it."""
        return self.lexemes[: bisect_left(self.lexemes, offset, key=lambda lexeme: lexeme.start)]

    def lexeme_at(self, offset: int) -> Lexeme | None:
        """The token under the cursor, or else the word that ends at it."""
        touching = [x for x in self.lexemes_before(offset + 1)[-2:] if x.end >= offset]
        meaningful = (x for x in reversed(touching) if x.role not in ("punctuation", "separator"))
        return next(meaningful, None)

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self.source.line_starts, offset) - 1
        start = self.source.line_starts[line]
        return types.Position(line, self._units_before(offset) - self._units_before(start))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        starts = self.source.line_starts
        if position.line >= len(starts):
            return len(self.text)
        start = starts[position.line]
        following = starts[position.line + 1] if position.line + 1 < len(starts) else None
        end = start + len(self.text[start:following].rstrip("\r\n"))
        units = self._units_before(start) + position.character
        return start + bisect_left(range(start, end), units, key=self._units_before)

    def _units_before(self, offset: int) -> int:
        offsets, surplus = self._beyond_ascii
        return offset + surplus[bisect_left(offsets, offset)]

    @cached_property
    def _beyond_ascii(self) -> tuple[list[int], list[int]]:
        """The offsets of characters that may be several units, and the extra units before each."""
        offsets = [match.start() for match in re.finditer(r"[^\x00-\x7f]", self.text)]
        extra = (self._codec.client_num_units(self.text[offset]) - 1 for offset in offsets)
        return offsets, list(accumulate(extra, initial=0))

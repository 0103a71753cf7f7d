"""The next-token masks as users meet them: by the tokens' own words, and not by tables."""

import re
from collections.abc import Iterable

from nmn_lang.compiler.masks import Goal, masks, transitions
from nmn_lang.errors import NmnError, shortened
from nmn_lang.signatures import Signature, lookup
from nmn_lang.syntax import limits
from nmn_lang.syntax.tree import legal_text, unknown_module

END = "<eos>"
_TOKEN = re.compile(r"(\w+|==|[<>])(?:\[((?:\\.|[^\]\\])*)\])?")


class TokenMasks:
    """Says which RPN token may come next, so that a decoder writes only well-typed statements.

    A token is allowed exactly if some statement of at most `max_modules` goes on with it::

        masks = TokenMasks(["Find[red]", "Find[4]", "And", "Count"], max_modules=4)
        masks.allowed(["Find[red]", "Find[4]"])  # ["And"]
        logits[~torch.tensor(masks.mask(written))] = -torch.inf

    `tokens` are the decoder's, in its order; `<eos>` is added last unless it is among them. `goal`
    is "context" for a round, or "attention" for a caption. `pool` says that a Refer may be written,
    as it may after a round or a caption.
    """

    def __init__(
        self,
        tokens: Iterable[str],
        *,
        max_modules: int = 12,
        goal: Goal = "context",
        pool: bool = False,
    ) -> None:
        if isinstance(tokens, str):
            raise NmnError("the tokens are a list", hint='write ["Find[red]", "Count"]')
        if goal not in ("context", "attention"):
            raise NmnError(f"unknown goal '{goal}'", hint="it is context or attention")
        if not isinstance(max_modules, int) or not 1 <= max_modules <= limits.MAX_DEPTH:
            raise NmnError(f"max_modules must be a whole number from 1 to {limits.MAX_DEPTH}")
        given = tuple(tokens)
        self.tokens = given if END in given else (*given, END)
        module_of = {token: _module(token) for token in self.tokens if token != END}
        # Tokens that differ only in their text share a column of the tables.
        modules = list(dict.fromkeys(module_of.values()))
        self._columns = {token: modules.index(module) for token, module in module_of.items()}
        self._columns[END] = len(modules)
        self._masks = masks(modules, max_modules, goal, pool=pool, all_forms=True)
        self._transitions = transitions(modules, max_modules, goal, all_forms=True)
        if not any(self._masks[0][0]):
            raise NmnError(f"these tokens make no {goal} of at most {max_modules} modules")

    def mask(self, written: Iterable[str] = ()) -> list[bool]:
        """For each of `tokens`, whether it may follow those written. Only `<eos>` follows one."""
        position = state = 0
        for token in written:
            column = self._columns.get(token)
            if column is None or not self._masks[position][state][column]:
                raise NmnError(f"{shortened(repr(token))} is not allowed after {position} modules")
            following = self._transitions[state][column]
            assert following is not None
            position, state = position + (token != END), following
        allowed = self._masks[position][state]
        return [allowed[self._columns[token]] for token in self.tokens]

    def allowed(self, written: Iterable[str] = ()) -> list[str]:
        """The tokens that `mask` lets through."""
        return [token for token, ok in zip(self.tokens, self.mask(written), strict=True) if ok]


def _module(token: str) -> Signature:
    parts = _TOKEN.fullmatch(token) if isinstance(token, str) else None
    if parts is None:
        hint = "a token is one word of RPN, such as Find[red], And or 3"
        raise NmnError(f"{shortened(repr(token))} is not a token", hint=hint)
    signature = lookup(parts[1])
    if signature is None:
        raise unknown_module(parts[1], None)
    legal_text(signature, parts[2], None)
    return signature

"""The class of every command. It sees that no file on the command line is dropped in silence."""

import logging
import re
from collections import Counter
from typing import Any

from typer.core import TyperCommand

_log = logging.getLogger(__name__)
_NAMES_A_FILE = re.compile(r"FILE|DIR|PATH|MODEL|\.")  # in an option's metavar, as in OUT.json
_MODEL_OR_OUTPUT = re.compile(r"--(model|init|backbone|traces?|predictions|(\w+-)?out)")


class Command(TyperCommand):
    """Refuses a second use of an option that takes one input file. Typer would keep only the last.

    Scripts override their defaults by giving an option again. That works for a setting such as
    --seed, and with a warning for a model or an output.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and _NAMES_A_FILE.search(option.metavar or ""):
                name = max(option.opts, key=len)
                if not _MODEL_OR_OUTPUT.fullmatch(name):
                    ctx.fail(f"{name} is given {count} times, but takes one {option.metavar}")
                _log.warning("%s is given %d times, and only the last counts", name, count)
        return super().parse_args(ctx, args)

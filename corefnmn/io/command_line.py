"""The class of every command. It sees that no file on the command line is dropped in silence."""

import logging
import re
from collections import Counter
from typing import Any

from typer.core import TyperCommand

_log = logging.getLogger(__name__)
_NAMES_A_FILE = re.compile(r"FILE|DIR|PATH|MODEL|\.")  # in an option's metavar, as in OUT.json
_OVERRIDDEN = re.compile(r"--(model|init|backbone|caption|traces?|predictions|(\w+-)?out)")


class Command(TyperCommand):
    """Refuses a second use of an option that takes one input file. Typer would keep only the last.

    Scripts override their defaults by giving an option again. That works for a setting such as
    --seed, and with a warning for a model, a caption or an output.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count == 1 or option.multiple:
                continue
            if _OVERRIDDEN.fullmatch(name := max(option.opts, key=len)):
                _log.warning("%s is given %d times, and only the last counts", name, count)
            elif _NAMES_A_FILE.search(option.metavar or ""):
                ctx.fail(f"{name} is given {count} times, but takes one {option.metavar}")
        return super().parse_args(ctx, args)

"""The class of every command. It sees that no file named on the command line is dropped."""

import re
from collections import Counter
from typing import Any

from typer.core import TyperCommand

_NAMES_A_FILE = re.compile(r"FILE|DIR|PATH|MODEL|\.")  # in an option's metavar, as in OUT.json


class Command(TyperCommand):
    """Refuses a second use of an option that takes one file. Typer would keep only the last.

    A setting such as --seed may still be given again, as scripts do to override their defaults.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and _NAMES_A_FILE.search(option.metavar or ""):
                name = max(option.opts, key=len)
                ctx.fail(f"{name} is given {count} times, but takes one {option.metavar}")
        return super().parse_args(ctx, args)

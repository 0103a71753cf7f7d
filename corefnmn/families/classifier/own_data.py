"""Whether a data set's rounds can teach a model what it is meant to learn."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from corefnmn.core import plugins
from corefnmn.datasets.jsonl import words
from corefnmn.datasets.jsonl.records import Round
from corefnmn.families.classifier.network import Network
from nmn_lang.compiler.lowering import lower
from nmn_lang.errors import NmnError, printable, shortened
from nmn_lang.syntax.printers import spelled
from nmn_lang.syntax.program import Program

_log = logging.getLogger(__name__)


def check(network: Network, rounds: Sequence[tuple[str, Round]]) -> None:
    """`rounds` come with their places in the file."""
    library, own = network.library, plugins.chosen(network.config.modules)
    programs = {round_.program for _, round_ in rounds if round_.program is not None}
    used = {step.module for program in programs for step in lower(Program([program])).steps}
    for name in sorted({*library.nets, *library.own} - used):
        learns = any(weight.requires_grad for weight in library.net(name).parameters())
        if learns and not library.training:  # it was named
            raise NmnError(f"no training program uses {name}, so it cannot be trained")
        if learns and name in own:
            _log.warning("no training program uses %s, so %s learns nothing", name, own[name].name)
    generator = network.generator
    is_named = generator is not None and generator.training and not network.training
    if is_named and not any(round_.question for _, round_ in rounds):
        raise NmnError("no training round has a question, so the generator cannot be trained")
    for place, round_ in rounds:
        last = None if round_.program is None else own.get(round_.program.module)
        if last and last.answers and round_.answer not in last.answers:
            allowed, given = shortened(" or ".join(last.answers)), shortened(round_.answer)
            raise NmnError(f"{place}: {last.name} answers {allowed}, not '{given}'")


def report_texts(found: int, total: int, missed: Counter[words.Text]) -> None:
    if not total:
        return
    share = f"{np.floor(1000 * found / total) / 10:g}%"
    most = ", ".join(
        spelled(module, shortened(text)) for (module, text), _ in missed.most_common(3)
    )
    rest = f"; most often missing: {printable(most)}" if missed else ""
    _log.info("found %s of %s text arguments in their questions%s", share, f"{total:,}", rest)

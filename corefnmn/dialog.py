"""Running programs on the model's own answers: whole, over many images, or a round at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from corefnmn.images import Picture
from corefnmn.network import Network
from corefnmn.reporting import report
from corefnmn.results import Result
from corefnmn.script import Script, prepare
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.table import Table, tabulate
from nmn_lang.checker import ProgramLike
from nmn_lang.lowering import lower
from nmn_lang.program import Program

_BATCH_IMAGES = 64
_BATCH_VALUES = 1_000_000  # steps and pool weights; a long program takes fewer images at once


def run_script(network: Network, script: Script, pictures: Iterable[Picture]) -> Iterator[Result]:
    table, pictures = tabulate(script.dag), iter(pictures)
    cost = sum(1 + step.pool for step in script.dag.steps)
    size = max(1, min(_BATCH_IMAGES, _BATCH_VALUES // cost))
    while batch := list(islice(pictures, size)):
        with network.inferring():
            trace = network.trace([table] * len(batch), _encode(network, batch))
        yield from report(network, script, batch, trace)


class Dialog:
    """A dialog about one image, which is encoded once. Get one from `Model.dialog`."""

    def __init__(self, network: Network, picture: Picture) -> None:
        self._network, self._picture = network, picture
        with network.inferring():
            self._images = _encode(network, [picture])
        self._script = Script(Program(), lower(Program()), 0, ())
        self._done: tuple[Table, Trace] | None = None

    @property
    def program(self) -> Program:
        """All that has been run. Running it whole gives the same answers."""
        return self._script.program

    def run(self, program: ProgramLike) -> Result:
        """Run more statements, and return their result. An error leaves the dialog as it was."""
        network = self._network
        script = prepare(
            program, network.vocabulary, after=self._script, modules=set(network.library.nets)
        )
        table = tabulate(script.dag)
        with network.inferring():
            trace = network.trace([table], self._images, done=self._done)
        result = next(report(network, script, [self._picture], trace))
        self._script, self._done = script, (table, trace)
        return result


def _encode(network: Network, pictures: Sequence[Picture]) -> Images:
    pixels = torch.from_numpy(np.stack([picture.pixels for picture in pictures]))
    images: Images = network.encoder(pixels.to(network.device))
    return images

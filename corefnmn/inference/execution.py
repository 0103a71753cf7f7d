"""A whole program over many images, in batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from corefnmn.core.bound_program import BoundProgram
from corefnmn.core.results import Result
from corefnmn.families.classifier.network import Network
from corefnmn.inference import intervention
from corefnmn.inference.intervention import Maps
from corefnmn.inference.reporting import report
from corefnmn.io.images import Picture
from corefnmn.parsing.prompts import Sentence
from nmn_lang.backend.table import tabulate

_BATCH_VALUES = 1_000_000  # of tables and pools; a long program takes fewer images at once


def run_script(
    network: Network,
    script: BoundProgram,
    pictures: Iterable[Picture],
    maps: Maps | None = None,
    asked: Sequence[Sentence | None] = (),
) -> Iterator[Result]:
    """`maps` replace those of steps, in every image. `asked` is as for `Network.trace`."""
    dag, table, pictures = script.dag, tabulate(script.dag), iter(pictures)
    cost = len(table.mentions) + sum(1 + step.pool for step in dag.steps)
    size = max(1, min(network.images_at_once, _BATCH_VALUES // cost))
    while batch := list(islice(pictures, size)):
        images = network.look(batch)
        replaced = intervention.by_step(
            {} if maps is None else maps, dag, network.map_shape(images)
        )
        given = None
        if replaced:
            given = intervention.as_table(replaced, dag, images.features.shape[1])
            given = given.repeat(len(batch), 1)
        with network.inference_mode():
            trace = network.trace([table] * len(batch), images, given=given, asked=asked)
        yield from report(network, script, batch, images, trace, replaced)

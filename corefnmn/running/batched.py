"""A whole program over many images, in batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from corefnmn.images import Picture
from corefnmn.nets.network import Network
from corefnmn.nets.prompts import Sentence
from corefnmn.results import Result
from corefnmn.running import intervention
from corefnmn.running.intervention import Maps
from corefnmn.running.reporting import report
from corefnmn.words.script import Script
from nmn_lang.backend.table import tabulate

_BATCH_VALUES = 1_000_000  # of tables and pools; a long program takes fewer images at once


def run_script(
    network: Network,
    script: Script,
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
        with network.inferring():
            trace = network.trace([table] * len(batch), images, given=given, asked=asked)
        yield from report(network, script, batch, images, trace, replaced)

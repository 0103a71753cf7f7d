"""A plan that is padded to fixed sizes, as for a CUDA graph, computes what it did before."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from nmn_lang import parse
from nmn_lang.backend.packing import pack
from nmn_lang.backend.padding import Padding
from nmn_lang.backend.schedule import schedule
from tests.nmn_lang.backend.world import (
    ToyLibrary,
    World,
    batches,
    joined,
    paper_library,
    sets_library,
    values,
)


@pytest.mark.slow
@pytest.mark.parametrize("library", [ToyLibrary, sets_library, paper_library])
@settings(max_examples=20)
@given(batches(), batches(), st.booleans(), st.booleans())
def test_a_padded_plan_equals_the_unpadded_one(library, batch, other, fits, regions):
    assert_padding_changes_nothing(World(library, regions), batch, other, fits)


@pytest.mark.slow
def test_a_typed_plan_can_be_padded(with_types):
    @settings(max_examples=20)
    @given(batches(modules="all"), batches(modules="all"), st.booleans(), st.booleans())
    def run(batch, other, fits, regions):
        assert_padding_changes_nothing(World(with_types, regions), batch, other, fits)

    run()


def assert_padding_changes_nothing(world, batch, other, fits):
    batch, other = (
        joined([program + parse("Count(Find[z])") for program, _ in some], [i for _, i in some])
        for some in (batch, other)
    )
    samples = [other, batch if fits else other]
    padding = Padding.covering(lambda n, padding: schedule(samples[n % 2], padding=padding))
    plan = schedule(batch, padding=padding)
    if fits:
        assert pack(plan).layout == pack(schedule(other, padding=padding)).layout
    exact = values(world.ran(batch, schedule(batch)))
    padded = values(world.ran(batch, plan))
    assert len(padded[1]) > len(exact[1])
    padded = [p[: len(e)] for p, e in zip(padded, exact, strict=True)]
    assert_close(padded, exact)
    assert_close(world.gradients(padded), world.gradients(exact))


def test_a_refer_that_is_only_padding_has_a_key_to_read():
    sources = "Count(Find[a]); Count(Refer)", "Count(Find[a])"
    world, (usual, plain) = World(sets_library), (joined([parse(s)], [0]) for s in sources)
    padding = Padding.covering(lambda _, p: schedule(usual, padding=p, every_key=False))
    contexts = world.ran(plain, schedule(plain, padding=padding, every_key=False)).contexts
    assert all(gradient.isfinite().all() for gradient in world.gradients([contexts[:1]]))

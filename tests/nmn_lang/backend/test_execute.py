"""The batched plan against the interpreter, on toy modules and on the real libraries untrained."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from nmn_lang import Program, parse
from nmn_lang.backend.execute import AnswerHistory
from nmn_lang.backend.join import join
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import tabulate
from nmn_lang.compiler.lowering import lower
from nmn_lang.strategies import programs
from tests.nmn_lang.backend.world import (
    ToyLibrary,
    World,
    batches,
    joined,
    paper_library,
    sets_library,
    values,
)

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def pool_weights(*traces):
    weights, first = {}, 0
    for trace in traces:
        for steps, rows in trace.referred:
            padded = pad(rows, (0, 100 - rows.shape[1]))
            weights |= zip((first + steps).tolist(), padded, strict=True)
        first += len(trace.maps)
    return weights


def assert_matches_interpreter(world, batch, in_turn):
    batched = world.batched(*zip(*batch, strict=True), in_turn)
    interpreted = [world.interpreted(program, image, in_turn) for program, image in batch]
    fast, slow = values(batched), values(*interpreted)
    assert_close(pool_weights(batched), pool_weights(*interpreted))
    assert_close(fast, slow)
    assert_close(world.gradients(fast), world.gradients(slow))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("library", [ToyLibrary, sets_library, paper_library])
@given(batches(), st.booleans(), st.booleans())
def test_the_plan_equals_the_interpreter(library, device, batch, in_turn, regions):
    assert_matches_interpreter(World(library, regions, device), batch, in_turn)


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_the_plan_equals_the_interpreter_on_typed_programs(with_types, device):
    @settings(max_examples=60)
    @given(batches(modules="all"), st.booleans(), st.booleans())
    def run(batch, in_turn, regions):
        assert_matches_interpreter(World(with_types, regions, device), batch, in_turn)

    run()


@pytest.mark.slow
def test_registered_modules_need_no_edit_to_the_backend(own_modules):
    @settings(max_examples=40)
    @given(batches(), st.booleans())
    def run(batch, in_turn):
        assert_matches_interpreter(World(ToyLibrary), batch, in_turn)

    run()


@pytest.mark.slow
@settings(max_examples=50)
@given(batches(), st.booleans())
def test_a_result_does_not_depend_on_its_batch_mates(batch, in_turn):
    world = World(sets_library, regions=True)
    together = world.batched(*zip(*batch, strict=True), in_turn)
    alone = [world.batched([program], [image], in_turn) for program, image in batch]
    assert_close(values(together), values(*alone))


@pytest.mark.slow
@settings(max_examples=60)
@given(programs(max_statements=8))
def test_statement_by_statement_equals_the_whole(program):
    assert_continuing_changes_nothing(World(ToyLibrary), program)


@pytest.mark.slow
def test_a_typed_dialog_can_be_continued(with_types):
    @settings(max_examples=30)
    @given(programs(max_statements=8, modules="all"))
    @example(parse("Count(Find[a]); let n = Count(Refer); Count(Find[a]) > 2; n; n < 100; n == 1"))
    def run(program):
        assert_continuing_changes_nothing(World(with_types), program)

    run()


def assert_continuing_changes_nothing(world, program):
    done = None
    for end in range(1, len(program.statements) + 1):
        start = Program(program.statements[:end])
        done = (
            tabulate(lower(start), after=done and done[0]),
            world.batched([start], [1], True, done),
        )
    assert_close(values(done[1]), values(world.batched([program], [1], True)))


class Allocations(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if torch.is_tensor(result) and operation._schema.returns[0].alias_info is None:
            self.values += result.numel()
        return result


def test_the_values_made_grow_linearly_with_depth():
    world, made = World(sets_library), []
    for depth in (19, 190):
        with Allocations() as counter:
            trace = world.batched([parse(f"Count({'~' * depth}Find[a])")] * 9, [0] * 9, False)
            trace.contexts.sum().backward()
        made.append(counter.values)
    assert made[1] < 10 * made[0]


def test_the_gradient_that_a_caller_gives_is_not_changed():
    maps = World(sets_library).batched([parse("~~Find[a]")], [0], False).maps
    gradient = torch.ones_like(maps)
    maps.backward(gradient)
    assert (gradient == 1).all()


def test_learned_work_is_done_once_for_the_batch():
    world, called = World(sets_library), Counter()
    nets = world.library.nets
    layers = {
        "Find": nets.Find.text,
        "Relocate": nets.Relocate.text,
        "Describe": nets.Describe.answer,
    }
    for name, layer in (layers | {"Refer": nets.Refer.word}).items():
        layer.register_forward_hook(lambda *_, name=name: called.update([name]))
    rounds = "".join(f"Describe[c](Relocate[b](Refer & Find[{i}]));" for i in range(9))
    world.batched([parse(f"caption Find[a]; {rounds}"), parse("Count(Find[z])")], [0, 1], False)
    assert called == dict.fromkeys(layers, 1) | {
        "Refer": 3
    }  # the keys' words and answers, the text


def test_only_the_distinct_entries_that_a_refer_reads_need_keys():
    referring = "caption Find[b]; Count(Find[a]); Count(Refer); Count(Find[b] | Find[c])"
    sources = "Count(Find[c]); Exist(Find[d])", referring, referring
    world, batch = World(ToyLibrary), joined(list(map(parse, sources)), [0, 1, 1])
    whole = world.ran(batch, schedule(batch))
    for alike, keys in ((None, 6), (np.array([0, 1, 2, 3, 4, 2, 3, 4]), 5)):
        sparing = world.ran(batch, schedule(batch, every_key=False, alike=alike))
        assert len(sparing.keys) == keys
        assert_close(sparing.contexts, whole.contexts)


def waves_of(*sources):
    (stage,) = schedule(joined(list(map(parse, sources)), range(len(sources)))).stages
    return [stage.groups[place].signature.name for place in stage.order]


def test_programs_of_different_depths_share_their_waves():
    waves = waves_of("Count(~Find[a] & Find[b])", "Count(~Find[a])", "Count(Find[a] & Find[b])")
    assert waves == ["Find", "Not", "And", "Count"]


def test_a_refer_runs_with_those_of_its_round_unless_that_takes_more_waves():
    plain, refer = "Count(Find[a]);", "Count(Refer);"
    sources = plain + refer * 3, plain * 3 + refer, plain * 6 + refer * 2
    (stage,) = schedule(joined(list(map(parse, sources)), [0, 1, 2])).stages
    (group,) = (group for group in stage.groups if group.pools)
    assert [now.tolist() for now in group.pools.now.split(group.sizes)] == [[2], [3, 7], [4, 4, 8]]


def test_tied_inputs_of_and_and_or_share_the_gradient():
    world = World(sets_library)
    with torch.no_grad():
        world.words[:] = world.words[0]  # every Find gives one map
    program = parse("Count(Find[a] & Find[b]); Count(~Find[b] | ~Find[c])")
    assert_matches_interpreter(world, [(program, 0)], False)


def test_each_module_that_lacks_text_has_a_row_of_its_own():
    table = tabulate(lower(parse("Find Find And Find[a] And Count")))
    texts = [a.text for a in join([table, table]).arguments if a.signature.name == "Find"]
    assert Counter(texts) == {None: 4, "a": 1}


def test_own_answers_need_a_plan_in_turn():
    world, plan = World(ToyLibrary), schedule(join([tabulate(lower(parse("Count(Find[a])")))]))
    with pytest.raises(ValueError, match="in turn"):
        world.library.executor().run_plan(
            plan, world.images, world.words, history=AnswerHistory(None, world.say)
        )

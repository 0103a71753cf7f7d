"""Statements that are lowered apart and linked, against their whole dialogs."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from nmn_lang import Caption, NmnError, Program, parse
from nmn_lang.backend.join import join, link
from nmn_lang.backend.merging import merged
from nmn_lang.backend.padding import UNPADDED, Padding
from nmn_lang.backend.pieces import lower_apart
from nmn_lang.backend.schedule import schedule
from nmn_lang.backend.table import tabulate
from nmn_lang.compiler.lowering import lower
from nmn_lang.strategies import programs
from nmn_lang.syntax.tree import Name, is_context, postorder, value_of
from tests.nmn_lang.backend.world import ToyLibrary, World, batches, joined, values


def plain(program):
    """Its rounds and caption that use no name, after a first round that fills the pool."""
    kept = [
        s
        for s in program.statements
        if (is_context(s) or isinstance(s, Caption))
        and not any(isinstance(node, Name) for node in postorder(value_of(s)))
    ]
    opening = kept[:1] if kept and isinstance(kept[0], Caption) else []
    return Program([*opening, *parse("Count(Find[red])").statements, *kept[len(opening) :]])


def linked(dialogs, image_of, **options):
    statements = [s for program in dialogs for s in program.statements]
    distinct = list(dict.fromkeys(statements))
    dialog = np.repeat(np.arange(len(dialogs)), [len(p.statements) for p in dialogs])
    which = np.array(list(map(distinct.index, statements)))
    return link(lower_apart(distinct, **options).tables, which, dialog, np.array(image_of))


def assert_linking_changes_nothing(world, dialogs, image_of, in_turn):
    batch = linked(dialogs, image_of)
    ours = values(world.ran(batch, schedule(batch, in_turn=in_turn, mixed=True)))[1:]
    whole = values(world.batched(dialogs, image_of, in_turn))[1:]
    assert_close(ours, whole)
    assert_close(world.gradients(ours), world.gradients(whole))


@pytest.mark.slow
@settings(max_examples=50)
@given(batches(), st.booleans())
def test_linked_statements_equal_their_whole_dialogs(batch, in_turn):
    dialogs, image_of = zip(*batch, strict=True)
    assert_linking_changes_nothing(World(ToyLibrary), list(map(plain, dialogs)), image_of, in_turn)


@pytest.mark.slow
def test_typed_statements_can_be_linked(with_types):
    @settings(max_examples=25)
    @given(batches(modules="all"), st.booleans())
    def run(batch, in_turn):
        dialogs, image_of = zip(*batch, strict=True)
        assert_linking_changes_nothing(World(with_types), [*map(plain, dialogs)], image_of, in_turn)

    run()


def spelled_out(batch):
    """A batch's tables with each step as the call that it stands for, whatever its number."""
    calls = []
    for argument, first, round_, pool in batch.steps.tolist():
        signature, text = batch.arguments[argument]
        inputs = batch.inputs[first : first + signature.arity]
        calls.append((signature, text, pool and (round_, pool), *(calls[i] for i in inputs)))
    return {
        "steps": Counter(calls),
        "entries": [(round_, calls[step], kind) for round_, step, kind in batch.entries.tolist()],
        "mentions": [(entry, calls[step]) for entry, step in batch.mentions.tolist()],
        "rounds": [calls[step] for step in batch.rounds],
    }


MERGING = """
Count(Find[a] & Exclude[a](Find[z]))
Count(Exclude[a](Find[b]) | (Find[a] & ~Find[b]) | ~Find[b])
Exist(Relocate[x](Find[a] | Find[b]) & Relocate[x](Find[a] | Find[b]) & Relocate[y](Find[a]))
Exist(Find[a] | Find[b]) & (Exist(Find[a]) & Exist(Find[b]))
(Count(Find[a]) > Count(Find[b])) == (Exist(Find[a]) | ~Exist(Find[b]) | Exist(Scene))
Describe[x](Scene) == Describe[x](Scene) | 2 > 1
2 > 1 & 2 > 1
3
"""


def test_lowering_apart_makes_the_tables_that_lowering_does(with_types):
    @settings(max_examples=60)
    @given(programs(max_statements=8, modules="all").map(plain))
    @example(parse(MERGING))
    def run(program):
        statements = [s for s in program.statements if "Refer" not in str(Program([s]))]
        apart = np.arange(len(statements))
        ours = link(lower_apart(statements).tables, apart, apart, apart)
        theirs = join([tabulate(lower(Program([statement]))) for statement in statements])
        assert spelled_out(ours) == spelled_out(theirs)
        assert spelled_out(merged(linked([program] * 2, [0, 1]))) == spelled_out(
            joined([program] * 2, [0, 1])
        )

    run()


@pytest.mark.parametrize("is_padded", [False, True])
def test_rounds_can_end_in_the_waves_of_other_steps(with_types, is_padded):
    dialogs = [parse(MERGING), parse("Count(Find[a]); Exist(Refer); ~~Exist(Same[x](Refer))")]
    world, batch = World(with_types), linked(dialogs, [0, 1])
    padding = Padding.covering(lambda _, p: schedule(batch, padding=p, mixed=True))
    apart = schedule(batch)
    mixed = schedule(batch, mixed=True, padding=padding if is_padded else UNPADDED)
    assert is_padded or len(mixed.stages[0].order) < len(apart.stages[0].order)
    ours, expected = ([world.ran(batch, p).contexts[: apart.rounds]] for p in (mixed, apart))
    assert_close(ours, expected)
    assert_close(world.gradients(ours), world.gradients(expected))


def test_a_batch_without_a_refer_needs_no_pool(with_types):
    world, dialogs = World(with_types), [parse(MERGING)]
    batch = linked(dialogs, [1], every_entry=False)
    assert not len(batch.entries)
    ours = [world.ran(batch, schedule(batch, every_key=False)).contexts]
    expected = [world.batched(dialogs, [1], False).contexts]
    assert_close(ours, expected)
    assert_close(world.gradients(ours), world.gradients(expected))
    referring = linked([parse("Count(Find[a]); Count(Refer)")], [0], every_entry=False)
    assert len(referring.entries) == 3


def test_an_open_statement_has_an_argument_for_each_token_that_reads_a_text():
    statements = parse("Count(Find[a]); Count[x](Find[a] & Exclude[a](Refer))").statements
    tables, statement, token = lower_apart(statements, is_open=np.array([False, True]))
    calls = [(a.signature.name, a.text) for a in tables.arguments]
    assert calls[-3:] == [("Find", None), ("Refer", None), ("Find", None)]
    assert [text for _, text in calls if text] == ["a"]
    assert (statement.tolist(), token.tolist()) == ([1, 1, 1], [0, 1, 2])


def test_a_find_that_is_named_again_enters_the_pool_once_and_keeps_its_place_in_a_key():
    again = parse("Count(Find[a]); Count(Refer & Find[b] | Find[a]); Count(Find[a]); Exist(Refer)")
    assert_linking_changes_nothing(World(ToyLibrary), [again, again], [2, 0], False)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Find[a]", "neither a round nor"),
        ("let n = Count(Find[a])", "neither a round nor"),
        ("Count(Exist(Find[a]))", "neither a round nor"),
        ("Exist(Find[a]) & ~Find[a] | Exist(Scene)", "neither a round nor"),
        ("Refer Count", "nothing to refer"),
        ("let a = Find[a]; Count(a)", "the name a has no meaning"),
    ],
)
def test_what_cannot_be_linked_is_named(source, message):
    with pytest.raises(NmnError, match=message):
        linked([parse("Count(Find[a])"), Program(parse(source).statements[-1:])], [0, 0])

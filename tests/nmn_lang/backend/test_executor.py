"""The public entry: anyone's modules on anyone's features, with `nmn_lang` alone."""

import copy
import subprocess
import sys
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import nmn_lang
from nmn_lang import NmnError, Signature, parse
from nmn_lang.backend import Executor, fuzzy_sets
from nmn_lang.strategies import programs

WORDS = ["a", "b", "c"]
SETS = torch.tensor([[1.0, 1, 0, 0, 0], [0, 1, 1, 1, 0], [0, 0, 0, 0, 0]]).T[None]  # [1, N, words]


class Column(nn.Module):
    """A Find whose maps are the features themselves."""

    def forward(self, calls):
        columns = [WORDS.index(text) for text in calls.strings]
        return calls.features[range(len(columns)), :, columns]


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, calls, *maps):
        return self.function(calls, *maps)


def executor(**modules):
    return Executor(fuzzy_sets() | {"Find": Column()} | modules)


def answers(program, run=None, features=SETS, **options):
    (output,) = (run or executor())([program], features, **options)
    return [int(round_.value.argmax()) for round_ in output.rounds]


def test_values_are_log_probabilities_of_each_type():
    run = executor(Describe=Apply(lambda calls, a: a[:, :3] * 5))
    (output,) = run(["Exist(Find[a]); Count(Find[b]); Describe[x](Find[b] & Find[a])"], SETS)
    assert [tuple(r.value.shape) for r in output.rounds] == [(2,), (6,), (3,)]
    assert [int(r.value.argmax()) for r in output.rounds] == [1, 3, 1]
    assert_close([r.value.exp().sum().item() for r in output.rounds], [1.0] * 3)


def test_steps_have_their_maps_and_a_peek_its_own():
    (output,) = executor()(["caption Find[a]; let x = ~Refer[it]; x & Find[b]; Count(x)"], SETS)
    peek, count = output.rounds
    assert (output.caption.number, peek.number, count.number) == (0, None, 1)
    assert [(s.id, s.module) for s in count.steps] == [(1, "Refer"), (2, "Not"), (5, "Count")]
    assert peek.value.tolist() == [0, 0, 1, 1, 0]
    assert (count.steps[0].weights.tolist(), count.steps[-1].attention) == ([0, 1], None)


def test_count_is_the_exact_distribution():
    chances = torch.tensor([0.1, 0.5, 0.7, 1.0, 0.0], dtype=torch.float64)
    expected = torch.zeros(6, dtype=torch.float64)
    for inside in map(torch.tensor, product([0, 1], repeat=5)):
        expected[inside.sum()] += torch.where(inside > 0, chances, 1 - chances).prod()
    (output,) = executor()(["Count(Find[a])"], chances[None, :, None])
    assert_close(output.rounds[0].value.exp(), expected, atol=1e-6, rtol=0)


def test_an_unlikely_count_on_a_large_grid_still_has_a_gradient():
    features = torch.full((1, 196, 1), 0.5, requires_grad=True)
    executor()(["Count(Find[a])"], features)[0].rounds[0].value[2].backward()
    assert (features.grad < 0).all()


@pytest.mark.parametrize(("logic", "chance"), [("minmax", 0.5), ("product", 1 - 0.75**2)])
def test_the_two_logics(logic, chance):
    run = Executor(fuzzy_sets(logic) | {"Find": Column()})
    (output,) = run(["Exist(Find[a] & Find[b])"], torch.full((1, 2, 2), 0.5))
    assert output.rounds[0].value[1].exp().item() == pytest.approx(chance)


@pytest.mark.parametrize(
    ("last", "count"), [("Refer", 1), ("Refer[them]", 1), ("Refer[a]", 2), ("Refer[B]", 3)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_refer_goes_by_equal_text_and_then_by_recency(last, count, dtype):
    program = f"Exist(Find[c]); Exist(Find[a] & Find[b]); Count({last})"
    assert answers(program, features=SETS.to(dtype))[-1] == count


@pytest.mark.slow
@settings(max_examples=20)
@given(*[programs(texts=st.sampled_from(WORDS))] * 3)
def test_a_batch_is_each_program_alone(first, second, third):
    run = executor(
        Relocate=Apply(lambda calls, a: a.roll(1, 1)), Describe=Apply(lambda calls, a: a[:, :3])
    )
    features = torch.rand(3, 5, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()

    def values(outputs):
        flat = [r.value for o in outputs for r in (*o.rounds, o.caption) if r is not None]
        total = sum((value.exp() ** 2).sum() for value in flat) + 0 * features.sum()
        return flat, torch.autograd.grad(total, features)

    given_programs = [first, second, third]
    alone = [run([p], features[i : i + 1])[0] for i, p in enumerate(given_programs)]
    assert_close(values(run(given_programs, features)), values(alone))


@pytest.mark.parametrize("start", ["", "caption Find[b] & Find[a];", "2 > 1;"])
def test_trees_are_compiled_together_and_give_what_their_texts_give(start, monkeypatch):
    sources = [
        f"{start} Count(Find[a]); Exist(Exclude[a](Refer[b])) & Count(Find[a]) < 3; Count(Find[a])",
        "Count(Find[b]) == Count(Scene | Find[c]) | Exist(Find[a])",
        "Exist(Find[b]); Count(Refer); Count(Refer); 4",
    ]
    features, calls = torch.rand(3, 5, 3, generator=torch.Generator().manual_seed(0)), []
    run = executor()
    run.nets["Find"].register_forward_hook(lambda *call: calls.append(len(call[-1])))

    def shown(outputs):
        turns = [turn for o in outputs for turn in (o.caption, *o.rounds) if turn]
        steps = [step for turn in turns for step in turn.steps]
        tensors = [x for s in steps for x in (s.attention, s.value, s.weights) if x is not None]
        places = [t.number for t in turns], [(s.id, s.module, s.text, s.inputs) for s in steps]
        return places, [turn.value for turn in turns] + tensors

    expected = shown(run(sources, features))
    monkeypatch.setattr("nmn_lang.backend.programs.Checker", None)
    found = shown(run(list(map(parse, sources)), features))
    assert found[0] == expected[0]
    assert_close(found[1], expected[1])
    assert calls[0] == calls[1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Count(Exist(Find[a]))", "Exist gives a"),
        ("Exist(Find[a]) & Find[b]", "truth"),
        ("Count(Find[a]) > Exist(Find[a])", "number"),
        ("Count(Refer)", "nothing to refer to"),
        ("2 > 1; Count(Refer)", "nothing to refer to"),
        ("Count(Find[a]); caption Find[a]", "before the first round"),
        ("caption Count(Find[a])", "caption"),
        ("Find Count", "lacks its text"),
        ("Count(Same[x](Find[a]))", "no Describe module, which Same needs"),
        ("Count(Most[left](Find[a]))", "Most needs boxes"),
    ],
)
def test_a_faulty_tree_gets_the_located_error_of_its_text(source, message):
    errors = []
    for program in (source, parse(source)):
        with pytest.raises(NmnError, match=message) as caught:
            executor()([parse("Count(Find[a])"), program], SETS[[0, 0]])
        errors.append([(d.message, d.span.line, d.span.column) for d in caught.value.diagnostics])
    assert errors[0] == errors[1]


def test_a_tree_is_held_to_the_limits():
    tree = nmn_lang.Find("a")
    for _ in range(200):
        tree = ~tree
    with pytest.raises(NmnError, match="depth limit"):
        answers(nmn_lang.Count(tree))
    with pytest.raises(NmnError, match="limit of 10,000 modules"):
        answers(nmn_lang.Program([nmn_lang.Count(nmn_lang.Find("a"))] * 5001))


def test_it_owns_its_modules_and_its_text_encoder():
    asked = []

    class Embed(nn.Embedding):
        def forward(self, words):
            asked.append(words)
            return self.weight[[WORDS.index(word) for word in words]]

    class Find(nn.Linear):
        def forward(self, calls):
            return calls.dot(super().forward(calls.images.features), calls.text).sigmoid()

    run = Executor(fuzzy_sets() | {"Find": Find(3, 4)}, encode_text=Embed(3, 4))
    outputs = run(["Count(Find[a]); Exist[x](Refer[it])", "Count(Find[b] | Find[a])"], SETS[[0, 0]])
    sum(output.rounds[0].value[1] for output in outputs).backward()
    assert asked == [["a", "b"]]
    assert [weight.grad.any().item() for weight in run.parameters()] == [True] * 3
    assert len(copy.deepcopy(run).double().state_dict()) == 3


def test_only_what_a_program_uses_must_be_supplied():
    (output,) = Executor({"Find": Column()})(["Find[a]"], SETS)
    assert output.rounds[0].steps[0].attention.tolist() == [1, 1, 0, 0, 0]
    assert Executor({})([], SETS[:0]) == []


def test_a_refer_of_ones_own_gets_keys_without_making_any():
    def refer(calls):
        match = calls.pool.dot(calls.pool.all_keys, calls.text) - 0.1 * calls.pool.distance
        return (100 * match).masked_fill(~calls.pool.valid, -torch.inf).softmax(1)

    def embed(words):
        return torch.eye(3)[[WORDS.index(word) for word in words]]

    run = Executor(fuzzy_sets() | {"Find": Column(), "Refer": Apply(refer)}, encode_text=embed)
    assert answers("Exist(Find[a]); Exist(Find[b]); Count(Refer[a])", run)[-1] == 2


def test_boxes_valid_and_pixels_reach_the_modules():
    got = {}

    def relocate(calls, a):
        got.update(boxes=calls.boxes, pixels=calls.pixels, strings=calls.strings)
        return a

    run, boxes = executor(Relocate=Apply(relocate)), torch.rand(5, 4)
    valid, both = torch.arange(5) < torch.tensor([[5], [3]]), SETS[[0, 0]]
    programs = ["Count(~Find[a])", "Count(Relocate[Left of](~Find[a]))"]
    outputs = run(programs, both, boxes=boxes, valid=valid, pixels=["first", "second"])
    assert [int(output.rounds[0].value.argmax()) for output in outputs] == [3, 1]
    assert (got["pixels"], got["strings"]) == (["second"], ["Left of"])
    assert torch.equal(got["boxes"], boxes[None])
    run(programs, both, boxes=boxes, pixels=torch.tensor([[1], [2]]))
    assert got["pixels"].tolist() == [[2]]


def test_two_executors_give_one_name_two_meanings():
    def with_mine(signature, function):
        return Executor(fuzzy_sets() | {"Find": Column(), signature: Apply(function)})

    one = with_mine(Signature("Mine", 1), lambda calls, a: 1 - a)
    other = with_mine(Signature("Mine", 1, "context"), lambda calls, a: a)
    assert answers("Count(Mine(Find[a]))", one) == [3]
    assert answers("Mine(Find[b])", other) == [1]
    with pytest.raises(NmnError, match="Mine gives a context"):
        answers("Count(Mine(Find[a]))", other)
    with pytest.raises(NmnError, match="unknown module"):
        parse("Mine(Find[a])")
    nmn_lang.register(Signature("Mine", 2))
    assert answers("Count(Mine(Find[a]))", one) == [3]
    with pytest.raises(NmnError, match="Mine has another signature"):
        answers(parse("Mine(Find[a], Find[b])"), one)


@pytest.mark.parametrize("as_tree", [False, True])
def test_a_missing_module_is_located(as_tree):
    second = "Exist(Find[a])\nCount(Relocate[left](Find[a]))"
    with pytest.raises(NmnError, match="has no Relocate module") as caught:
        executor()(["Find[a]", parse(second) if as_tree else second], SETS[[0, 0]])
    assert (caught.value.span.line, caught.value.span.column) == (2, 7)
    assert as_tree or str(caught.value).startswith("<program 1>:2:7")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: executor()(["Find[a]"] * 2, SETS), "programs is 2, but features has 1"),
        (lambda: executor()("Find[a]", SETS), "programs must be a list"),
        (lambda: answers("Find[a]", features=SETS[0]), r"\[B, N, D\], not \[5, 3\]"),
        (lambda: answers("Find[a]", features=SETS.numpy()), "not ndarray"),
        (lambda: answers("Find[a]", features=SETS.long()), "must be floats"),
        (lambda: answers("Find[a]", boxes=torch.ones(1, 4, 4)), r"boxes .* \[1, 5, 4\], not"),
        (lambda: answers("Find[a]", valid=torch.ones(5)), r"valid .* \[1, 5\], not \[5\]"),
        (lambda: answers("Find[a]", pixels=[1, 2]), "pixels must hold 1 images"),
        (lambda: answers("Find Count"), "Find lacks its text"),
        (lambda: answers("Exclude[a](Find[b])", Executor({"Find": Column()})), "no Not module"),
        (lambda: Executor({"Fnd": Column()}), "(?s)unknown module 'Fnd'.*did you mean Find"),
        (lambda: Executor({"Find": Column}), "Find is .* not a torch.nn.Module"),
        (lambda: Executor({"Find": Column(), "find": Column()}), "Find is given twice"),
        (lambda: Executor({Signature("Count", 2): Column()}), "the name Count is taken"),
        (lambda: Executor({"Exclude": Column()}), "Exclude has no network"),
        (lambda: Executor(fuzzy_sets), "modules must be a dict, not function"),
        (lambda: Executor({}, encode_text={"a": SETS}), "encode_text must be a function, not dict"),
        (lambda: Executor({Signature("double", 1): Column()}), "call the module Double"),
        (lambda: fuzzy_sets("crisp"), "unknown logic 'crisp'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(NmnError, match=message):
        call()


@pytest.mark.parametrize(
    ("module", "function", "message"),
    [
        (
            "Find",
            lambda calls: calls.features,
            r"Find returned the shape \[1, 5, 3\], not \[1, 5\]",
        ),
        ("Find", lambda calls: calls.features.sum(2), "Find returned values from 0 to 2"),
        ("Find", lambda calls: calls.text, "(?s)Find failed at test_executor.py.*an encode_text"),
        ("Find", lambda calls: calls.boxes, "(?s)there are no boxes.*boxes="),
        ("Find", lambda calls: calls.pixels, "(?s)there are no pixels.*pixels="),
        ("Exist", lambda calls, a: a, r"Exist returned the shape \[1, 5\], not \[1, 2\]"),
        ("Count", lambda calls, a: a.sum(1), r"Count returned the shape \[1\], not \[1, any\]"),
        ("Count", lambda calls, a: a.log(), "Count returned infinity"),
    ],
)
def test_a_faulty_module_is_named(module, function, message):
    with pytest.raises(NmnError, match=message):
        answers("Exist(Find[a]); Count(Find[a])", executor(**{module: Apply(function)}))


@pytest.mark.parametrize("logic", ["minmax", "product"])
def test_half_precision_takes_maps_of_exactly_0_and_1(logic):
    run, features = executor(**fuzzy_sets(logic)), SETS.half().requires_grad_()
    program = "Count(Find[b]); Exist(Find[c]); Count(Find[a]) < 3 & Exist(Scene)"
    assert answers(program, run, features) == [3, 0, 1]
    sum(round_.value[1] for round_ in run([program], features)[0].rounds).backward()
    assert features.grad.isfinite().all()


def test_a_faulty_text_encoder_is_named():
    run = Executor({"Find": Column()}, encode_text=lambda words: torch.ones(3))
    with pytest.raises(NmnError, match=r"encode_text returned \[3\], not \[1, T\]"):
        answers("Find[a]", run)


@pytest.mark.slow
def test_the_example_learns_from_answers_without_corefnmn(root):
    example = root / "examples" / "own_features.py"
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); assert 'corefnmn' not in sys.modules"
    ran = subprocess.run([sys.executable, "-c", code, example], capture_output=True, check=True)
    assert float(ran.stdout.split()[-2].rstrip(b"%")) > 98
    assert len(example.read_text().splitlines()) < 60


def test_steps_keep_their_gradient_if_they_are_first_read_without():
    class Find(torch.nn.Module):
        def forward(self, calls):
            return calls.features[..., 0].sigmoid()

    features = torch.zeros(1, 3, 1, requires_grad=True)
    (output,) = Executor(fuzzy_sets() | {"Find": Find()})(["Count(Find[a])"], features)
    with torch.no_grad():
        find, count = output.rounds[0].steps
    assert count.value is output.rounds[0].value
    find.attention.sum().backward()
    assert (features.grad == 0.25).all()

"""Each module of the `paper` library against its formula, written out cell by cell."""

import pytest
import torch
from torch.testing import assert_close

from corefnmn.core.config import ModelConfig
from corefnmn.nn import paper
from corefnmn.nn.whitening import Whitening
from corefnmn.text import digits
from nmn_lang import parse
from nmn_lang.backend.calls import Calls, Entries, Images, Pool
from nmn_lang.compiler.lowering import lower
from tests.networks import new_classifier, random_image, trace_of

SIZES = {"channels": (4,) * 5, "feature_size": 7, "text_size": 5, "hidden_size": 6}
ZERO = torch.zeros(1, dtype=torch.long)


def untrained(**changes):
    torch.manual_seed(0)
    model = new_classifier(ModelConfig(library="paper", **SIZES, **changes), digits.vocabulary())
    for weight in model.library.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model


class Case:
    def __init__(self, **changes):
        self.library = untrained(**changes).library
        self.nets = self.library.nets
        self.x, self.text = torch.randn(16, 7), torch.randn(5)
        self.a, self.b = torch.randn(2, 16).softmax(1)

    def call(self, name, *maps, pool=None):
        net, images = self.nets[name], Images(self.x[None], None)
        arguments = images, self.text[None], ZERO, ZERO, ZERO, 1, pool
        hoisted = net.hoist(Calls(*arguments)) if hasattr(net, "hoist") else None
        projected = net.project(images) if hasattr(net, "project") else ()
        return net(Calls(*arguments, hoisted, projected), *(a[None] for a in maps))[0]


@pytest.fixture
def case():
    return Case()


def relu(layer, x):
    return (layer.weight @ x + layer.bias).relu()


def norm_l2(x):
    return 8 * x / (x @ x + 1).sqrt()


def test_find(case):
    net = case.nets.Find
    products = [relu(net.conv1[0], cell) * relu(net.text[0], case.text) for cell in case.x]
    scores = torch.stack([net.conv2.weight[0] @ norm_l2(product) for product in products])
    assert_close(case.call("Find"), scores.softmax(0))


def test_relocate(case):
    net = case.nets.Relocate
    cells = torch.cat([paper._CONTENT_GAIN * case.x, paper._PLACE_GAIN * torch.eye(16)], 1)

    def project(layer, x):
        return (torch.cat([layer.content.weight, layer.place.T], 1) @ x + layer.content.bias).relu()

    z = project(net.seen, (case.a[:, None] * cells).sum(0)) * relu(net.text[0], case.text)
    scores = [net.conv2.weight[0] @ norm_l2(project(net.conv1, cell) * z) for cell in cells]
    assert_close(case.call("Relocate", case.a), torch.stack(scores).softmax(0))


def test_and_or_not(case):
    a, b = case.a, case.b
    for name, inputs, raw in [
        ("And", (a, b), a.minimum(b)),
        ("Or", (a, b), a.maximum(b)),
        ("Not", (a,), 1 - a / a.max()),
    ]:
        assert_close(case.call(name, *inputs), raw / raw.sum())


def test_exclude():
    model = untrained()
    dag = lower(parse("Find[4]; Find[red]; Exclude[red](Find[4])"))
    images = random_image(model.network)
    a, found, excluded = trace_of(model.network, dag, images).maps[[t.step for t in dag.turns]]
    rest = 1 - a / a.max()
    raw = found.minimum(rest / rest.sum())
    assert_close(excluded, raw / raw.sum())


def test_a_distribution_is_read_as_the_set_of_its_high_cells(case):
    maps = torch.tensor([[0.3, 0.32, 0.34, 0.04], [0.26, 0.24, 0.25, 0.25]])
    assert (case.library.membership(maps) > 0.5).tolist() == [[True] * 3 + [False], [False] * 4]


def test_a_count_that_is_no_number_is_reported_as_it_is(grid1):
    model = untrained()
    with torch.no_grad():
        model.library.decoder.bias[model.vocabulary.answer_ids["red"]] = 1e4
    (round_,) = model.run("Count(Find[4])", grid1).rounds
    assert (round_.answer, round_.count) == ("red", None)


def test_exist(case):
    a, out = case.a, case.nets.Exist.out
    inputs = torch.stack([64 * a.min(), a.mean(), 16 * a.max()])
    assert_close(case.call("Exist", a), out.weight @ inputs + out.bias)


def test_count(case):
    a, out = case.a, case.nets.Count.out
    inputs = torch.cat([a, torch.stack([16 * a.max(), 64 * a.min()])])
    assert_close(case.call("Count", a), out.weight @ inputs + out.bias)


def test_describe(case):
    net = case.nets.Describe
    seen = (case.a[:, None] * case.x).sum(0)
    product = relu(net.seen[0], seen) * relu(net.text[0], case.text)
    assert_close(case.call("Describe", case.a), net.out.weight @ norm_l2(product) + net.out.bias)


@pytest.mark.parametrize("recency", [True, False])
def test_refer(recency):
    case = Case(recency=recency)
    net, keys, distances = case.nets.Refer, torch.randn(3, 5), torch.tensor([3, 1, 0])
    rows = torch.arange(3)[None]
    weights = case.call("Refer", pool=Pool(keys, rows, ZERO, ZERO, 1, distances[None]))
    on_distance = net.distance.weight if recency else torch.zeros(6, 1)
    first = torch.cat([net.text.weight, net.key.weight, on_distance], 1)
    scores = [
        net.rest(first @ torch.cat([case.text, key, distance[None]]) + net.text.bias)
        for key, distance in zip(keys[:2], distances, strict=False)
    ]
    assert_close(weights, torch.cat([torch.cat(scores).softmax(0), torch.zeros(1)]))


def test_keys_are_a_finds_text_or_an_lstm_over_the_round_and_its_answer(case):
    library, texts, answers = case.library, torch.randn(4, 5), torch.randn(3, 5)
    words = torch.randn(1, 6, 5)
    question = library.encode_questions(words, torch.tensor([4]))
    keys = library.pool_keys(
        Entries(
            is_subject=torch.tensor([False, True, True]),
            answers=answers,
            answer=torch.arange(3),
            texts=texts,
            argument=torch.arange(4),
            in_find=None,
            entry=torch.tensor([0, 1, 1, 2]),
            place=torch.tensor([0, 0, 1, 0]),
            places=2,
            question=torch.cat([torch.zeros(2, 10), question]),
        )
    )

    def lstm(*sequence):
        state = None
        for word in sequence:
            state = library.lstm(word, state)
        return state[0]

    expected = texts[0], lstm(*texts[1:3], answers[1]), lstm(*words[0, :4], answers[2])
    assert_close(keys, torch.stack(expected))


def test_the_answer_decoder_is_one_layer_and_a_softmax(case):
    context, decoder = torch.randn(6), case.library.decoder
    expected = (decoder.weight @ context + decoder.bias).softmax(0)
    assert_close(case.library.answer(context[None])[0].exp(), expected)


@pytest.mark.parametrize("scale", [0, 1e3])
def test_flat_and_disjoint_maps_stay_distributions_with_finite_gradients(scale):
    model = untrained()
    with torch.no_grad():
        model.library.nets.Find.conv2.weight *= scale
    source = "Count(Find[red] & ~Find[red]); Exist(~Refer | Find[4] & Find[5])"
    dag = lower(parse(f"{source}; Describe[color](Relocate[left](Refer))"))
    images = random_image(model.network)
    trace = trace_of(model.network, dag, images)
    model.library.answer(trace.contexts).sum().backward()
    gives_map = [step.signature.output == "attention" for step in dag.steps]
    assert_close(trace.maps.sum(1), torch.tensor(gives_map).float())
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_whitening_decorrelates_and_is_fixed_outside_training():
    torch.manual_seed(0)
    whitening, mixing = Whitening(3), torch.tensor([[9.0, 9, 0], [0, 4, 0], [1, 0, 5]])
    for _ in range(20):
        whitening(torch.randn(50, 16, 3) @ mixing + 7)
    matrix = whitening.matrix.clone()
    white = whitening.eval()(torch.randn(1, 20_000, 3) @ mixing + 7)[0]
    assert_close(white.mean(0), torch.zeros(3), atol=0.05, rtol=0)
    assert_close(white.T.cov(), torch.eye(3), atol=0.05, rtol=0)
    assert_close(whitening.matrix, matrix, atol=0, rtol=0)


def test_whitening_is_exact_for_variances_far_apart():
    torch.manual_seed(0)
    rows = torch.randn(1, 500, 6).double() * torch.tensor([50, 9, 1, 0.1, 0.001, 0])
    whitening = Whitening(6).double()
    whitening(rows)
    variances, axes = torch.linalg.eigh(rows[0].T.cov(correction=0))
    assert_close(whitening.matrix, axes * (variances + 0.03).rsqrt() @ axes.T)

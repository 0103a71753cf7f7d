"""The program generator with random weights: its equations, its masks and its texts."""

import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import nmn_lang
from corefnmn.core.config import ModelConfig
from corefnmn.core.sketch import PAPER_MODULES
from corefnmn.datasets.dialogs import Dialogs, Line
from corefnmn.datasets.mnist_dialog import english
from corefnmn.families.classifier.compiled_batch import compile_batch
from corefnmn.families.classifier.network import ClassifierNetwork
from corefnmn.parsing.generator import BidirectionalLstm
from corefnmn.parsing.generator_parser import History
from corefnmn.parsing.program_loss import ProgramLoss, TeacherForced
from corefnmn.parsing.program_targets import ProgramCollator, ProgramTarget
from corefnmn.parsing.prompts import Prompt, Start, collate_prompts
from nmn_lang import NmnError, Node, Program, parse, strategies
from tests.networks import random_image

WHOLE = english.vocabulary()
VOCABULARY = replace(WHOLE, lexicon=WHOLE.lexicon.with_only(PAPER_MODULES))
IDS = VOCABULARY.lexicon.ids
SIZES = {"channels": (2,) * 5, "feature_size": 6, "text_size": 5, "hidden_size": 4}


def untrained(seed=0, generator_size=7, **changes):
    torch.manual_seed(seed)
    config = ModelConfig(**SIZES, generator=True, generator_size=generator_size, **changes)
    network = ClassifierNetwork(config, VOCABULARY).eval()
    for weight in network.generator.parameters():  # large, so that the outputs vary
        torch.nn.init.normal_(weight)
    return network


def names(generator, tokens):
    return [generator.signatures[token].name for token in tokens if token != generator.end]


sentences = st.lists(st.integers(0, len(VOCABULARY.lexicon.words) - 1), min_size=1, max_size=9)
prompts = st.builds(
    Prompt,
    sentences.map(tuple),
    st.sampled_from(Start),
    st.lists(sentences.map(tuple), max_size=3).map(tuple),
)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 999), st.integers(2, 14), st.booleans(), st.lists(prompts, min_size=1))
def test_every_decoded_string_compiles(seed, limit, memory, some):
    generator = untrained(seed, max_modules=limit, memory=memory).generator
    for prompt, tokens in zip(some, generator.decode(some).tokens.tolist(), strict=True):
        before = {Start.LATER_ROUND: "Find Count; ", Start.CAPTION: "caption "}.get(
            prompt.start, ""
        )
        graph = nmn_lang.compile(before + " ".join(names(generator, tokens)))
        assert graph.graph["turns"][-1][0] == ("caption" if before == "caption " else "round")
        assert len(names(generator, tokens)) <= limit


@pytest.mark.slow
@given(strategies.layouts(max_statements=4, max_modules=12))
def test_every_valid_layout_within_the_limit_can_be_decoded(program):
    generator, start = untrained().generator, Start.FIRST_ROUND
    for statement in program.statements:
        is_caption = isinstance(statement, nmn_lang.Caption)
        root = statement.value if is_caption else statement
        if not isinstance(root, Node) or not (is_caption or root.signature.output == "context"):
            continue
        wanted = [node.module for node in Program([root]).nodes()]
        if len(wanted) == len(nmn_lang.to_tokens(root)):  # it uses no name
            steps = iter([*map(generator.lexicon.modules.index, wanted), generator.end])

            def prefer(module, inputs, logits, steps=steps):
                return logits + 1e3 * (torch.arange(generator.end + 1) == next(steps))

            with generator.token.register_forward_hook(prefer):
                decoded = generator.decode([Prompt((1,), Start.CAPTION if is_caption else start)])
            assert names(generator, decoded.tokens[0].tolist()) == wanted
        start = Start.LATER_ROUND


def test_without_the_masks_invalid_outputs_are_kept_and_marked():
    texts = [f"how many {word}" for word in VOCABULARY.lexicon.words]
    for seed in range(3):
        masked, free = (
            untrained(seed).build_parser(masked=masked).parse(texts, [History()] * len(texts))
            for masked in (True, False)
        )
        assert all(parsed.layout is not None for parsed in masked)
        assert sum(parsed.layout is None for parsed in free) > len(texts) / 2


@settings(max_examples=25)
@given(st.lists(prompts, min_size=2, max_size=6), st.booleans())
def test_a_prompt_is_decoded_alike_in_any_batch(some, bidirectional):
    network = untrained(memory=True, generator_size=8, bidirectional=bidirectional)
    generator = network.generator.double()
    together, alone = generator.decode(some), generator.decode(some[:1])
    _, tokens, words = alone.attention.shape
    assert_close(together.tokens[:1, :tokens], alone.tokens)
    assert_close(together.attention[:1, :tokens, :words], alone.attention)
    assert_close(together.probability[:1], alone.probability)


def test_the_bidirectional_encoder_equals_pytorchs_on_unpadded_sentences():
    ours, theirs = BidirectionalLstm(3, 8, 2), torch.nn.LSTM(3, 4, 2, bidirectional=True)
    for name, weight in theirs.named_parameters():
        kind, layer, reverse = re.fullmatch(r"(\w+)_l(\d)(_reverse)?", name).groups()
        lstm = (ours.backwards if reverse else ours.forwards)[int(layer)]
        weight.data = lstm.get_parameter(f"{kind}_l0").data
    words, lengths = torch.randn(2, 5, 3), torch.tensor([5, 2])
    states, last = ours(words, lengths)
    for row, length in enumerate(lengths):
        expected, (hidden, _) = theirs(words[row, :length])
        assert_close(states[row, :length], expected)
        assert_close(last[row], hidden[-2:].flatten())


def test_the_equations():
    g = untrained(memory=True).generator
    words, history = (5, 9, 2), ((7, 1), (3, 4, 8))

    def lstm(layers, sentence):
        return layers(g.embedding(torch.tensor(sentence)))[0]

    w = lstm(g.question, words)  # eq. 4
    h = torch.stack([lstm(g.memory.lstm, sentence)[-1] for sentence in ((0,), *history)])  # eq. 5
    q = g.memory.fuse(torch.cat([w[-1], (h @ w[-1]).softmax(0) @ h]))  # eq. 6-7
    previous = torch.tensor([g.end + 1 + Start.LATER_ROUND, 0])
    d = g.decoder(g.previous(previous) + q)[0][1]
    linear = torch.cat([g.key.weight, g.query.weight], 1)
    u = [g.score.weight[0] @ (linear @ torch.cat([w_j, d]) + g.key.bias).tanh() for w_j in w]
    alpha = torch.stack(u).softmax(0)
    expected = g.token(torch.cat([alpha @ w, d]))  # eq. 8-9

    encoded = g.encode(collate_prompts([Prompt(words, Start.LATER_ROUND, history)]))
    logits, log_attention = g(encoded, torch.tensor([[0, 8]]))
    assert_close(log_attention[0, 1].exp(), alpha)
    assert_close(logits[0, 1], expected)


def collated(generator, question, source):
    target = ProgramTarget(Prompt(IDS(question), Start.LATER_ROUND), parse(source).statements[0])
    return ProgramCollator(generator, VOCABULARY).collate([target])


@pytest.mark.parametrize(
    ("question", "source", "places"),
    [
        ("is there a four among them", "Exist(Refer[them] & Find[4])", {0: [5], 1: [3]}),
        ("are there other purple digits", "Exist(Exclude[violet](Refer))", {0: [2], 1: [3]}),
        ("is the 4 left of a 4", "Exist(Find[4])", {0: [2, 6]}),
        ("what digit is under it", "Describe[style](Relocate[below](Refer))", {0: [4], 1: [3]}),
    ],
)
def test_word_supervision_comes_from_the_questions_own_words(question, source, places):
    generator = untrained().generator
    forced = TeacherForced.run(generator, collated(generator, question, source))
    attention = forced.log_attention[0].exp()
    expected = -sum(attention[token, words].sum().log() for token, words in places.items())
    assert_close(ProgramLoss(generator)(forced)[ProgramLoss.NAMES.index("words")], expected)


def test_attention_on_the_right_words_equals_the_written_program():
    network = untrained()
    source = "Count(Find[red]); Exist(Refer[them] & Find[4]); Describe[color](Refer[4])"
    questions = "how many red", "any fours among those", "colour of the 4"
    lines = list(map(Line, parse(source).statements, ("two", "yes", "red"), questions))
    dialogs = Dialogs.of([[Line(lines[0].statement, "one")], lines], [0, 0])
    collator = ProgramCollator(network.generator, VOCABULARY)
    targets, rows = collator.targets(dialogs)
    forced = TeacherForced.run(network.generator, collator.collate(targets))
    images, batch = random_image(network), compile_batch(dialogs, VOCABULARY, target=rows)

    def scores(forced):
        return network(images, batch, forced)

    places = torch.tensor([[2, 0, 0, 0, 0], [3, 1, 0, 0, 0], [3, 0, 0, 0, 0]])
    exact = forced._replace(log_attention=torch.eye(4)[places].log())
    assert_close(scores(exact), network(images, compile_batch(dialogs, VOCABULARY)))
    assert not torch.allclose(scores(forced), scores(exact))
    scores(forced)[:, 0].exp().sum().backward()  # the answer's loss reaches the attention
    assert network.generator.score.weight.grad.any()


def test_a_gold_program_over_the_limit_is_named():
    generator = untrained(max_modules=3).generator
    with pytest.raises(NmnError, match=r"cannot write Count\(~~Find\[4\]\).*max_modules is 3"):
        collated(generator, "how many 4s", "Count(~~Find[4])")

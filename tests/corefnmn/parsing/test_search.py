"""Beam search and sampling, against a list of every program that a small decoder can write."""

from collections import Counter
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from corefnmn.families.photo.generator import END as PHOTO_END
from corefnmn.families.photo.generator import SpanGenerator
from corefnmn.parsing.layouts import sketch_of
from corefnmn.parsing.prompts import Prompt, Start
from corefnmn.parsing.search import search
from nmn_lang.signatures import lookup
from tests.corefnmn.parsing.test_generator import untrained

MODULES = tuple(map(lookup, ["Find", "Refer", "And", "Not", "Count"]))
END, LIMIT = len(MODULES), 4
LOGITS = torch.randn(END + 1, END + 1, generator=torch.Generator().manual_seed(0))


class Bigrams:
    """Its logits depend on the last token alone, and it keeps the token before each."""

    def __init__(self, rows):
        self.last = torch.full((rows,), END)

    def next_logits(self):
        return LOGITS[self.last]

    def extend(self, parents, tokens):
        before, self.last = self.last[parents], tokens
        return (before,)


def searched(start, width, seeds=None):
    starts = torch.full((len(seeds or [0]),), start)
    decoder = Bigrams(len(starts) * width)
    return search(decoder, MODULES, starts, limit=LIMIT, width=width, seeds=seeds)


def programs(found):
    return [tuple(token for token in row if token != END) for row in found.tokens.tolist()]


def all_programs(start):
    every = (p for size in range(1, LIMIT + 1) for p in product(range(END), repeat=size))
    return [p for p in every if sketch_of([MODULES[t] for t in p], start, typed=False)]


def steps(program):
    return list(zip((END, *program), (*program, END), strict=True))


def log_probability(program):
    return sum(LOGITS.log_softmax(1)[step].item() for step in steps(program))


def chance_under_the_masks(program, every):
    chance = 1
    for place, (last, token) in enumerate(steps(program)):
        allowed = sorted({(*p, END)[place] for p in every if p[:place] == program[:place]})
        chance *= LOGITS[last, allowed].softmax(0)[allowed.index(token)].item()
    return chance


@pytest.mark.parametrize("start", Start)
def test_a_wide_beam_lists_every_program_once_in_order(start):
    expected = sorted(all_programs(start), key=log_probability, reverse=True)
    found, count = searched(start, 40), len(expected)
    assert programs(found)[:count] == expected
    assert_close(found.log_probability[:count], torch.tensor([*map(log_probability, expected)]))
    assert found.log_probability[count:].tolist() == [-torch.inf] * (40 - count)
    assert_close(found.kept[0][:count, 1:], found.tokens[:count, :-1])


def test_samples_follow_the_masked_distribution_without_replacement():
    every, count = all_programs(Start.LATER_ROUND), 4000
    chances = {program: chance_under_the_masks(program, every) for program in every}
    drawn = programs(searched(Start.LATER_ROUND, 2, range(count)))
    assert all(a != b for a, b in zip(drawn[::2], drawn[1::2], strict=True))
    first, second = Counter(drawn[::2]), Counter(drawn[1::2])
    for program, chance in chances.items():
        after = sum(c * chance / (1 - c) for other, c in chances.items() if other != program)
        assert first[program] / count == pytest.approx(chance, abs=0.025)
        assert second[program] / count == pytest.approx(after, abs=0.025)


def test_a_sample_depends_on_its_seed_alone():
    together = programs(searched(Start.LATER_ROUND, 3, range(9)))
    assert together[-3:] == programs(searched(Start.LATER_ROUND, 3, [8]))
    few = searched(Start.FIRST_ROUND, 40, [0])
    assert sorted(filter(None, programs(few))) == sorted(all_programs(Start.FIRST_ROUND))
    assert not few.log_probability.isnan().any()


def test_a_beam_gives_what_teacher_forcing_does_along_its_tokens():
    generator = untrained(max_modules=6, beam_width=5).generator.double()
    prompts = [Prompt((3, 4, 5), Start.FIRST_ROUND), Prompt((6, 7), Start.LATER_ROUND)]
    beam = generator.beam(generator.encode_prompts(prompts), 5)
    encoded = generator.encode_prompts([prompt for prompt in prompts for _ in range(5)])
    logits, log_attention = generator(encoded, beam.tokens)
    counts = (beam.tokens == generator.end).cumsum(1) <= 1
    total = (logits.log_softmax(2).gather(2, beam.tokens[..., None])[..., 0] * counts).sum(1)
    assert_close(beam.probability.log(), total + encoded.readable.sigmoid().log())
    assert_close(beam.attention, log_attention.exp())
    assert_close(generator.decode(prompts).tokens, beam.tokens[::5])


def test_the_photo_generators_beam_does_too():
    torch.manual_seed(0)
    generator = SpanGenerator(4).eval()
    encoded = generator.encode(torch.randn(1, 5, 4), torch.tensor([5]))
    beam = generator.generate(encoded, 4)
    repeated = type(encoded)(*(part.repeat_interleave(4, 0) for part in encoded))
    logits, words = generator(repeated, beam.tokens, beam.spans)
    counts = (beam.tokens == PHOTO_END).cumsum(1) <= 1
    total = (logits.log_softmax(2).gather(2, beam.tokens[..., None])[..., 0] * counts).sum(1)
    assert len(beam.tokens.unique(dim=0)) == 4
    assert_close(beam.probability.log(), total)
    assert_close(beam.attention, words.sigmoid())

"""Beam search and sampling over RPN tokens, under the type masks, for every program generator.

Shapes: q prompts, k the beam's width, n = q k hypotheses, S tokens, M modules (token M is END).
A prompt's hypotheses are k rows next to each other.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from corefnmn.parsing.prompts import Start
from nmn_lang.compiler.masks import masks, transitions
from nmn_lang.signatures import Signature


class Decoder(Protocol):
    """A generator in the middle of writing n hypotheses. It holds their recurrent state."""

    def next_logits(self) -> Tensor:
        """The logits [n, M + 1] of each hypothesis's next token."""

    def extend(self, parents: Tensor, tokens: Tensor) -> tuple[Tensor, ...]:
        """Make row i the hypothesis `parents[i]` followed by `tokens[i]`.

        Returns whatever is to be kept of that token, such as its word attention, each as [n, ...].
        """


class Hypotheses(NamedTuple):
    """What a search found. If a prompt has fewer than k programs, its last rows are impossible."""

    tokens: Tensor  # [n, S], filled up with END
    log_probability: Tensor  # [n] before the masks; -inf for an impossible row
    kept: tuple[Tensor, ...]  # [n, S, ...] from `Decoder.extend`


def search(
    decoder: Decoder,
    modules: tuple[Signature, ...],
    start: Tensor,
    *,
    limit: int,
    width: int = 1,
    seeds: Sequence[int] | None = None,
    masked: bool = True,
) -> Hypotheses:
    """The `width` likeliest programs that a beam finds for each prompt, the best first.

    A width of 1 is greedy decoding.

    Args:
        start: Each prompt's `Start`, [q].
        limit: The most modules in a program.
        seeds: One for each prompt. The programs are then a sample without replacement, by
            stochastic beam search (Kool et al. 2019), whatever else is in the batch.
        masked: Whether only programs that compile may be written.
    """
    automaton = _automaton(modules, limit)
    return search_under(automaton, decoder, start, width=width, seeds=seeds, masked=masked)


def search_under(
    automaton: tuple[Tensor, Tensor],
    decoder: Decoder,
    start: Tensor,
    *,
    width: int,
    seeds: Sequence[int] | None = None,
    masked: bool = True,
) -> Hypotheses:
    """`search` for any kind of tokens, of which the last is END.

    `automaton` is the masks [start, position, state, token] and next states [start, state, token].
    """
    count, device = len(start), start.device
    allowed, following = (table.to(device) for table in automaton)
    limit, end = allowed.shape[1] - 1, allowed.shape[3] - 1
    noise = None if seeds is None else _gumbel(seeds, (limit + 1, width, end + 1)).to(device)
    first_row = width * torch.arange(count, device=device)[:, None]
    start = start.repeat_interleave(width)
    state, has_ended = torch.zeros_like(start), torch.zeros_like(start, dtype=torch.bool)
    is_end = torch.arange(end + 1, device=device) == end
    total = torch.full((count, width), -torch.inf, device=device)
    total[:, 0] = 0  # the beam starts as one hypothesis
    total = sampled = key = total.flatten()  # the log-probability, that under the masks, its rank
    steps = []
    for position in range(limit + 1):
        may_follow = allowed[start, position, state] | (not masked)
        forbidden = ~torch.where(has_ended[:, None], is_end, may_follow)
        chances = decoder.next_logits().log_softmax(1).masked_fill(has_ended[:, None], 0)
        keys = totals = samples = (total[:, None] + chances).masked_fill(forbidden, -torch.inf)
        if noise is not None:
            samples = sampled[:, None] + chances.masked_fill(forbidden, -torch.inf).log_softmax(1)
            keys = _with_maximum(samples + noise[:, position].flatten(0, 1), key)
        best = keys.view(count, -1).topk(width).indices
        parents, tokens = (first_row + best // (end + 1)).flatten(), best.flatten() % (end + 1)
        total, sampled, key = (table[parents, tokens] for table in (totals, samples, keys))
        tokens = tokens.masked_fill(total == -torch.inf, end)
        state, has_ended = following[start, state[parents], tokens], tokens == end
        steps.append((parents, tokens, *decoder.extend(parents, tokens)))
        if has_ended.all():
            break
    tokens, *kept = _traced_back(steps)
    return Hypotheses(tokens, total, tuple(kept))


def _traced_back(steps: list[tuple[Tensor, ...]]) -> list[Tensor]:
    """The last hypotheses' values [n, S, ...], from each step's (parents, *values)."""
    rows, path = torch.arange(len(steps[0][0]), device=steps[0][0].device), []
    for parents, *values in reversed(steps):
        path.append([value[rows] for value in values])
        rows = parents[rows]
    return [torch.stack(column[::-1], 1) for column in zip(*path, strict=True)]


def _gumbel(seeds: Sequence[int], shape: tuple[int, ...]) -> Tensor:
    drawn = [np.random.default_rng(seed).gumbel(size=shape) for seed in seeds]
    return torch.from_numpy(np.stack(drawn))


def _with_maximum(perturbed: Tensor, maximum: Tensor) -> Tensor:
    """Gumbel variables [n, M + 1], conditioned on each row's `maximum` [n].

    A prefix is thus ranked by its best completion, and a beam loses none of the top k.
    """
    gap = -(perturbed - perturbed.amax(1, keepdim=True)).expm1()
    conditioned = -torch.logaddexp(-maximum[:, None].to(gap), gap.log() - perturbed)
    return conditioned.masked_fill(perturbed == -torch.inf, -torch.inf)


@cache
def _automaton(modules: tuple[Signature, ...], limit: int) -> tuple[Tensor, Tensor]:
    """The masks [Start, position, state, token] and the next states [Start, state, token]."""
    # A caption passes through fewer states than a round, so its tables are padded.
    following = [transitions(modules, limit, start.goal) for start in Start]
    states, tokens = max(map(len, following)), len(modules) + 1
    allowed_table = np.zeros((len(Start), limit + 1, states, tokens), bool)
    following_table = np.zeros((len(Start), states, tokens), np.int64)
    for start, rows in zip(Start, following, strict=True):
        pool = start is Start.LATER_ROUND
        allowed_table[start, :, : len(rows)] = masks(modules, limit, start.goal, pool=pool)
        following_table[start, : len(rows)] = [[state or 0 for state in row] for row in rows]
    return torch.from_numpy(allowed_table), torch.from_numpy(following_table)

"""Fits one head: a softmax over candidates, each with named features."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from corefnmn.families.photo.heads import Evidence


class Case(NamedTuple):
    """A head's evidence in one round, with the candidates that are right."""

    evidence: Evidence
    right: Collection[str]
    weight: float = 1


def fit_head(cases: Sequence[Case], penalty: float = 1.0) -> dict[str, float]:
    """Maximum likelihood, with an L2 `penalty` on the weights. It is convex or nearly so."""
    candidates = [case.evidence.candidates for case in cases]
    names = sorted({name for own in candidates for features in own.values() for name in features})
    columns = {name: column for column, name in enumerate(names)}
    table = np.zeros((len(cases), max(map(len, candidates)), len(names)), np.float32)
    is_real, is_right = (torch.zeros(table.shape[:2], dtype=torch.bool) for _ in range(2))
    for row, case in enumerate(cases):
        own = case.evidence.candidates
        is_real[row, : len(own)] = True
        is_right[row, : len(own)] = torch.tensor([candidate in case.right for candidate in own])
        for place, features in enumerate(own.values()):
            table[row, place, [columns[name] for name in features]] = [*features.values()]
    inputs, weights = torch.from_numpy(table), torch.tensor([case.weight for case in cases])
    fitted = torch.zeros(len(names), requires_grad=True)
    optimizer = torch.optim.LBFGS([fitted], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        chances = (inputs @ fitted).masked_fill(~is_real, -1e4).log_softmax(1)
        likelihoods = chances.masked_fill(~is_right, -1e4).logsumexp(1)
        total = penalty * fitted.square().sum() - (weights * likelihoods).sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return {name: round(value, 3) for name, value in zip(names, fitted.tolist(), strict=True)}

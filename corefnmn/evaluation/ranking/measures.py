"""From scores to ranks, and from ranks to VisDial's six metrics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmn_lang.errors import NmnError


def ranks(scores: ArrayLike, keys: ArrayLike | None = None) -> NDArray[np.int64]:
    """Each option's rank, [n, options]: 1 for the highest score, and last for NaN.

    Ties fall in a pseudo-random order that depends only on the row's key, so they cannot help.
    The keys, [n] integers, default to the rows' numbers. With a key of its own, a round gets the
    same ranks in any batch.
    """
    values = np.asarray(scores, np.float64)
    if values.ndim != 2:
        raise NmnError(f"scores have shape [rounds, options], not {list(values.shape)}")
    count, options = values.shape
    rows = np.asarray(range(count) if keys is None else keys).astype(np.uint64)
    if rows.shape != (count,):
        raise NmnError(f"keys have shape [{count}], one for each round, not {list(rows.shape)}")
    tie_breaks = _mixed(np.add.outer(_mixed(rows), np.arange(options, dtype=np.uint64)))
    return np.lexsort((tie_breaks, -values)).argsort(axis=1).astype(np.int64) + 1


def _mixed(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's hash, which unlike a generator's stream is the same in every NumPy."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def ndcg(ranks: ArrayLike, relevance: ArrayLike) -> float:
    """One round's NDCG over its top K, where K options have a relevance above 0."""
    order, gains = np.argsort(ranks), np.asarray(relevance, np.float64)
    if order.ndim != 1 or order.shape != gains.shape:
        raise NmnError(f"NDCG needs a relevance for each rank, not {gains.size} for {order.size}")
    if not (top := np.count_nonzero(gains)):
        raise NmnError("NDCG needs an option with a relevance above 0")
    discounts = 1 / np.log2(np.arange(top) + 2)
    return float(gains[order[:top]] @ discounts / (np.sort(gains)[::-1][:top] @ discounts))


@dataclass(frozen=True)
class Metrics:
    """VisDial's retrieval metrics: MRR, recall at 1, 5 and 10, mean rank, and NDCG."""

    mrr: float
    r1: float
    r5: float
    r10: float
    mean: float
    ndcg: float | None  # None without dense labels
    rounds: int
    dense_rounds: int

    def to_json(self) -> dict[str, float | None]:
        recalls = {"r@1": self.r1, "r@5": self.r5, "r@10": self.r10}
        return {"mrr": self.mrr, **recalls, "mean": self.mean, "ndcg": self.ndcg}

    def as_text(self) -> str:
        lines = [
            f"rounds     {self.rounds:,}",
            f"MRR        {self.mrr:.5f}",
            f"R@1        {self.r1:.5f}",
            f"R@5        {self.r5:.5f}",
            f"R@10       {self.r10:.5f}",
            f"mean rank  {self.mean:.3f}",
        ]
        if self.ndcg is not None:
            lines.append(f"NDCG       {self.ndcg:.5f}  ({self.dense_rounds:,} with dense labels)")
        return "\n".join(lines)


def metrics(true_ranks: ArrayLike, ndcgs: ArrayLike | None = None) -> Metrics:
    """Compute `Metrics` from each round's true rank, and the NDCG of those with dense labels."""
    found = np.asarray(true_ranks, np.float64)
    gains = np.asarray([] if ndcgs is None else ndcgs, np.float64)
    if not found.size:
        raise NmnError("there are no rounds with a true answer to score")
    if not found.min() >= 1:
        raise NmnError(f"ranks count from 1, but one is {found.min():g}")
    r1, r5, r10 = (float(np.mean(found <= top)) for top in (1, 5, 10))
    mrr, dense = float(np.mean(1 / found)), float(gains.mean()) if gains.size else None
    return Metrics(
        mrr=mrr,
        r1=r1,
        r5=r5,
        r10=r10,
        mean=float(found.mean()),
        ndcg=dense,
        rounds=found.size,
        dense_rounds=gains.size,
    )

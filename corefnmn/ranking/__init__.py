"""VisDial's ranks and metrics, and the challenge's files. Nothing here needs torch."""

from corefnmn.ranking.challenge import read_dense, score, write_ranks
from corefnmn.ranking.measures import Metrics, metrics, ndcg, ranks

__all__ = ["Metrics", "metrics", "ndcg", "ranks", "read_dense", "score", "write_ranks"]

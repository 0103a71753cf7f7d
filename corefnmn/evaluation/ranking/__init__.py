"""VisDial's ranks and metrics, and the challenge's files. Nothing here needs torch."""

from corefnmn.datasets.visdial.round_files import read_dense
from corefnmn.evaluation.ranking.challenge import score, write_ranks
from corefnmn.evaluation.ranking.measures import Metrics, metrics, ndcg, ranks

__all__ = ["Metrics", "metrics", "ndcg", "ranks", "read_dense", "score", "write_ranks"]

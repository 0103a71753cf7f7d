"""`nmn score`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from corefnmn.cli import options
from corefnmn.io import files
from corefnmn.io.protection import note_inputs
from nmn_lang.errors import NmnError, printable


def _file(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="FILE", help=help_text, readable=False)


def score(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="RANKS.json | SCORES.h5...",
            help="A ranks file, as for EvalAI; or files of --scores-out, to combine.",
            readable=False,
        ),
    ],
    dialogs: Annotated[
        list[Path] | None, _file("--dialogs", "Its VisDial file, with the answers; may repeat.")
    ] = None,
    dense: Annotated[
        list[Path] | None, _file("--dense", "Dense labels, for NDCG; may repeat.")
    ] = None,
    weights: Annotated[
        list[float] | None,
        typer.Option("--weight", metavar="W", help="Of each file of scores in turn; default 1."),
    ] = None,
    ranks_out: Annotated[Path | None, _file("--ranks-out", "Write the combined ranks.")] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Print VisDial's metrics for a ranks file, or for an ensemble of models' scores.

    Ranks must be a permutation, and each round with options must have them once. An ensemble ranks
    by the sum of its files' scores. For the test split, give --ranks-out without --dialogs.
    """
    if not dialogs and (ranks_out is None or dense or as_json):
        raise typer.BadParameter("give --dialogs for the metrics, or only --ranks-out")

    from corefnmn.evaluation import ranking
    from corefnmn.evaluation.ranking import score_files

    ranks_files = [path for path in paths if score_files.may_hold_ranks(path)]
    if ranks_files and (paths[1:] or weights or ranks_out):
        hint = "nmn eval --scores-out writes the scores that an ensemble needs"
        raise NmnError(f"{ranks_files[0]} holds ranks, which cannot be combined", hint=hint)
    if ranks_out is not None:
        note_inputs(*paths, *dialogs or (), *dense or ())
        files.refuse_to_overwrite(ranks_out, force)
    if ranks_files:
        assert dialogs is not None
        found: ranking.Metrics | None = ranking.score(paths[0], dialogs, dense)
    else:
        rounds = score_files.ensemble(paths, weights or ())
        found = score_files.metrics_of(rounds, paths[0], dialogs, dense) if dialogs else None
        score_files.write_ranking(rounds, ranks_out=ranks_out)
    if found is None:
        print(printable(f"{ranks_out}: the ranks of {len(rounds):,} rounds"))
    else:
        print(json.dumps(found.to_json()) if as_json else found.as_text())

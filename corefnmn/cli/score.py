"""`nmn score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from corefnmn.cli import options


def score(
    ranks: Annotated[
        Path,
        typer.Argument(metavar="RANKS.json", help="A ranks file, as for EvalAI.", readable=False),
    ],
    dialogs: Annotated[
        Path,
        typer.Option(
            "--dialogs", metavar="FILE", help="The VisDial file that it ranks.", readable=False
        ),
    ],
    dense: Annotated[
        Path | None,
        typer.Option("--dense", metavar="FILE", help="Dense labels, for NDCG.", readable=False),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print VisDial's metrics for a ranks file."""
    from corefnmn.evaluation import ranking

    found = ranking.score(ranks, dialogs, dense)
    print(json.dumps(found.to_json()) if as_json else found.as_text())

"""`nmn label`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from corefnmn.cli import options


def label(
    dialogs: Annotated[
        Path,
        typer.Argument(metavar="DIALOGS.json", help="A file in VisDial's format.", readable=False),
    ],
    as_json: options.Json = False,
) -> None:
    """Make weak, model-labelled programs for the captions and questions of VisDial dialogs.

    It reads English, and the first 100 tokens of a text. Answers and options may be absent. It
    needs spaCy's en_core_web_sm, which conda-forge also has, as spacy-model-en_core_web_sm.
    """
    from corefnmn.datasets.visdial.official import DialogFile
    from corefnmn.io.progress import progress
    from corefnmn.parsing.labelling.labeller import Labeller
    from corefnmn.parsing.labelling.listing import as_text

    file = DialogFile(dialogs)
    labeller, count, read = Labeller(), 0, 0
    # On a terminal the labels show the progress themselves, and a bar would be drawn over them.
    with progress("labelling, MB", file.megabytes, shown=not sys.stdout.isatty()) as advance:
        for dialog, labelled in labeller.dialogs(file):
            print(json.dumps(labelled.to_json()) if as_json else as_text(file, dialog, labelled))
            advance(file.megabytes_read - read)
            count, read = count + 1, file.megabytes_read
    print(f"{count:,} model-labelled dialog{'' if count == 1 else 's'}", file=sys.stderr)

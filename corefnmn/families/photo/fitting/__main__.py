"""Trains all the learned parts of a photo model from public files: see docs/photo.md."""

import sys
from itertools import islice
from pathlib import Path
from random import Random
from typing import Annotated

import torch
import typer

from corefnmn.core.devices import choose_device
from corefnmn.core.model_card import new_card
from corefnmn.core.model_folder import files_in, find_folder
from corefnmn.datasets import coco
from corefnmn.datasets.gqa import official
from corefnmn.datasets.photo_dialogs import visdial_dialogs
from corefnmn.families.photo import settings
from corefnmn.families.photo.fitting import boxes, corpus, train_answers
from corefnmn.families.photo.fitting.train_generator import train_generator
from corefnmn.families.photo.fitting.train_heads import (
    Photo,
    familiar_answers,
    train_heads,
    with_attributes,
)
from corefnmn.families.photo.fitting.train_refer import train_refer
from corefnmn.families.photo.network import PhotoNetwork
from corefnmn.io import files
from corefnmn.io.command_line import Command
from nmn_lang.errors import NmnError

_PASSES = 3
app = typer.Typer(add_completion=False)


def _file(help_text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="FILE", help=help_text, exists=True, dir_okay=False
    )
    return option


def _folders(data_set: str) -> typer.models.OptionInfo:
    help_text = f"A folder of {data_set}'s photos. It may repeat."
    option: typer.models.OptionInfo = typer.Option(help=help_text, exists=True, file_okay=False)
    return option


@app.command(cls=Command)
def fit(
    *,
    dialogs: Annotated[Path, _file("VisDial dialogs, of which only the text is read.")],
    vispro: Annotated[Path, _file("VisPro's labels. Every other line is left for testing.")],
    visdial: Annotated[Path, _file("VisDial dialogs with options, whose photos are at hand.")],
    visdial_images: Annotated[list[Path], _folders("VisDial")],
    gqa: Annotated[Path, _file("GQA questions, with answers and programs.")],
    gqa_images: Annotated[list[Path], _folders("GQA")],
    instances: Annotated[Path, _file("COCO's boxes.")],
    coco_images: Annotated[list[Path], _folders("COCO")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    model: Annotated[
        str, typer.Option(metavar="NAME|DIR", help="Whose settings to take.")
    ] = "photo",
    max_images: Annotated[int, typer.Option(min=1, help="Of each data set.")] = 300,
    epochs: Annotated[int, typer.Option(min=1, help="Of each text network.")] = 6,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Train the generator, Refer, the priors on answers and the heads of a photo model."""
    for path in files_in(out):
        files.refuse_to_overwrite(path, force=False)
    rng, chosen = Random(seed), settings.read(find_folder(model))
    torch.manual_seed(seed)
    boxed = coco.read(instances, coco_images, max_images)
    talked_about = islice(visdial_dialogs(visdial, visdial_images), max_images)
    photos = [Photo([dialog], has_free_answers=True) for dialog in talked_about]
    photos += [
        Photo(with_attributes(own)) for own in official.by_photo(gqa, gqa_images, max_images)
    ]
    photos += [Photo(asked) for photo in boxed if (asked := boxes.questions(photo, rng))]
    text = corpus.read(dialogs, vispro, gqa)
    words = settings.WordLists(
        answers=train_answers.prior_answers(text),
        familiar=dict(sorted(familiar_answers(photos).items())),
        english=train_answers.english_words(text),
    )
    network = PhotoNetwork(chosen, words, {}).to(choose_device(device, training=True)).eval()
    reader = network.reader
    with torch.no_grad():
        train_generator(
            reader.nets.generator, reader.encoder, corpus.generator_examples(text, rng), epochs
        )
        train_answers.train_prior(reader, text, epochs)
        train_answers.train_options(reader, text, epochs)
        train_refer(reader, text, max(1, epochs // 2))
        reader.nets.half().float()  # as they will be stored
        network.encoder.settings = boxes.calibrated(network, boxed, rng)
        train_heads(network, photos, _PASSES)
    contents = network.folder_contents(out)
    files.write_all(new_card(out, contents, network.title) | contents)


if __name__ == "__main__":
    try:
        app()
    except NmnError as error:
        sys.exit(str(error))

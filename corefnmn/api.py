"""The model as users meet it: load it, run programs, ask questions, hold dialogs, save it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import torch

from corefnmn.core import plugins
from corefnmn.core.bound_program import BoundProgram, prepare
from corefnmn.core.config import ModelConfig
from corefnmn.core.devices import choose_device
from corefnmn.core.model_folder import WEIGHTS, Folder, contents, open_folder
from corefnmn.core.results import Result
from corefnmn.families.classifier.network import Network
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.dialog_loop import Interview
from corefnmn.inference.execution import run_script
from corefnmn.inference.intervention import Maps
from corefnmn.io import files, weights
from corefnmn.io.images import ImageLike, Picture, is_one_array
from corefnmn.text.lexicon import checked_words
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.errors import NmnError

Runner = Callable[[Iterable[Picture]], Iterator[Result]]


class Model(Network):
    """A `torch.nn.Module` that answers programs and questions. Get one from `load` or `train`."""

    learns = True

    def run(self, program: ProgramLike, image: ImageLike, *, maps: Maps | None = None) -> Result:
        """Run a program, or its source text, on a path, a PIL image or an array.

        `maps` are put in the place of steps' own: by id, by a let's name, or as in `"Find[red]"`.
        """
        return next(run_script(self, self._script(program), self._pictures([image], "run"), maps))

    def run_many(self, program: ProgramLike, images: Iterable[ImageLike]) -> Iterator[Result]:
        """As `run`, for each image in order. They are read and run in batches."""
        return run_script(self, self._script(program), self._pictures(images, "run"))

    def ask(
        self, questions: str | Sequence[str], image: ImageLike, *, caption: str | None = None
    ) -> Result:
        """Hold one dialog in English: predict each question's program, and run just that."""
        return next(self.ask_many(questions, [image], caption=caption))

    def ask_many(
        self,
        questions: str | Sequence[str],
        images: Iterable[ImageLike],
        *,
        caption: str | None = None,
    ) -> Iterator[Result]:
        """As `ask`, for each image in order. They are read and run in batches."""
        several = isinstance(questions, Iterable) and not isinstance(questions, str)
        asked = list(questions) if several else [cast(str, questions)]
        return self.interview(asked, caption)(self._pictures(images, "ask"))

    def interview(self, questions: Sequence[str], caption: str | None) -> Runner:
        """What `ask_many` does with its pictures. The questions are checked at once."""
        if not questions:
            raise NmnError("there is no question to ask")
        for question in questions:
            checked_words(question)
        return self._interview(questions, caption)

    def dialog(self, image: ImageLike) -> Dialog:
        """Start a dialog about an image, to be run a round at a time over one pool."""
        return Dialog(self, self.picture(image))

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write a folder that `load` opens. A model already there is replaced only by `force`."""
        stored = Folder(Path(folder), self.config, self.vocabulary)
        written = contents(stored, weights.as_bytes(self.state_dict()))
        for path in () if force else filter(Path.exists, written):
            held = "a model" if path.name == WEIGHTS else f"a {path.name}"
            raise NmnError(f"{folder} already holds {held}", hint="force=True replaces it")
        files.write_all(written)

    def _interview(self, questions: Sequence[str], caption: str | None) -> Runner:
        return Interview(self, questions, caption).results

    def _script(self, program: ProgramLike) -> BoundProgram:
        return prepare(program, self.vocabulary, modules=self.module_names)

    def _pictures(self, images: Iterable[ImageLike], verb: str) -> Iterator[Picture]:
        if isinstance(images, str) or not isinstance(images, Iterable) or is_one_array(images):
            raise NmnError(f"{verb}_many takes a list of images", hint=f"{verb} takes one")
        return map(self.picture, images)


def new_model(config: ModelConfig, vocabulary: Vocabulary) -> Model:
    """With random weights."""
    if (config.decoder != "classes") != vocabulary.is_open:
        raise NmnError(
            "VisDial takes a discriminative or generative decoder, and no other data does"
        )
    if not vocabulary.is_open:
        return Model(config, vocabulary)
    from corefnmn.families.visdial.network import VisDialModel

    return VisDialModel(config, vocabulary)


def _built(folder: Folder, device: torch.device) -> Model:
    if folder.photo is not None:
        from corefnmn.families.photo.network import PhotoModel

        return PhotoModel(folder.photo, device)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = new_model(folder.config, folder.vocabulary)
    weights.fill(model, weights.read_tensors(folder.path / WEIGHTS)[0], folder.path / WEIGHTS)
    return model


def refuse_photo(model: str | Path | Model, verb: str) -> None:
    """For work on a data set, which a photo model cannot do. Nothing is loaded to find that out."""
    if not model.learns if isinstance(model, Model) else open_folder(model).photo:
        hint = "it has no weights of its own; benchmarks/photo.py measures it"
        raise NmnError(f"a photo model cannot be {verb} on a data set", hint=hint)


def load(
    model: str | Path = "digits",
    device: str | torch.device = "auto",
    *,
    modules: Mapping[str, str] | None = None,
) -> Model:
    """Open a built-in model by name, or a model folder, ready to run.

    `modules` gives modules registered networks that need no training, as in `{"And": "Product"}`.
    """
    folder, device = open_folder(model), choose_device(device)
    loaded = _built(folder, device)
    loaded.name = str(model)
    for module, own in plugins.chosen(modules or {}).items():
        if folder.config.modules.get(module) != own.name:
            loaded.attach(module, own)
            loaded.config = replace(
                loaded.config, modules=loaded.config.modules | {module: own.name}
            )
    return loaded.to(device).eval()

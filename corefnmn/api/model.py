"""The model as users meet it: load it, run programs, ask questions, hold dialogs, save it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Self, cast, final

import torch
from torch import nn

from corefnmn.core import model_card, plugins
from corefnmn.core.bound_program import BoundProgram, bind
from corefnmn.core.config import ModelConfig
from corefnmn.core.devices import choose_device
from corefnmn.core.model_folder import WEIGHTS
from corefnmn.core.results import Result
from corefnmn.families.interface import Family
from corefnmn.families.registry import find_model
from corefnmn.inference import asking, intervention
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.encoded_images import AnyImage, EncodedImage, encode, map_images
from corefnmn.inference.execution import run_states
from corefnmn.inference.intervention import Maps
from corefnmn.inference.network import Network
from corefnmn.inference.runners_up import checked_top
from corefnmn.inference.state import DialogState
from corefnmn.io import files
from corefnmn.io.formats import errors_at
from corefnmn.io.images import is_one_array
from corefnmn.io.validation import validated
from corefnmn.text.lexicon import checked_words
from corefnmn.text.vocabulary import Vocabulary
from nmn_lang.compiler.checker import ProgramLike
from nmn_lang.errors import NmnError

Questions = str | Sequence[str]
_TABLES = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")  # of nn.Module


@final
class Model(nn.Module):
    """Answers programs and questions about images. Get one from `load` or `train`.

    An image is a path, a PIL image, an array, or what `see` returned. Running changes no model.
    """

    family: Family
    network: Network

    def __init__(self, family: Family, network: Network) -> None:
        super().__init__()
        # The network's layers are this module's own children, and it is not one itself. So
        # state-dict keys start with `encoder.` or `library.`, as they do in a model folder.
        vars(self).update({table: vars(network)[table] for table in _TABLES})
        vars(self).update(family=family, network=network)

    @property
    def name(self) -> str:
        """What it was loaded by."""
        return self.network.name

    @property
    def config(self) -> ModelConfig:
        return self.network.config

    @property
    def vocabulary(self) -> Vocabulary:
        return self.network.vocabulary

    @property
    def device(self) -> torch.device:
        return self.network.device

    def train(self, mode: bool = True) -> Self:
        """As for any module. The network shares this one's layers, but has its own flag."""
        self.network.training = mode
        return super().train(mode)

    def see(self, image: AnyImage) -> EncodedImage:
        """Encode an image once, for any number of later calls, as long as the weights stay."""
        return next(encode(self.network, [image]))[0]

    def run(self, program: ProgramLike, image: AnyImage, *, maps: Maps | None = None) -> Result:
        """Run a program, or its source text, on an image.

        `maps` are put in the place of steps' own: by id, by a let's name, or as in `"Find[red]"`.
        """
        bound, encoded = self._bind(program), self.see(image)
        shape = encoded.encoding.map_shape
        replaced = {} if maps is None else intervention.by_step(maps, bound.dag, shape)
        return run_states([DialogState(encoded, bound, maps=replaced)])[0][1]

    def run_many(
        self, program: ProgramLike | BoundProgram, images: Iterable[AnyImage]
    ) -> Iterator[Result]:
        """One program on each image in order. They are read and run in batches, on demand."""
        bound, batches = self._bind(program), encode(self.network, _several(images, "run"))
        states = ([DialogState(image, bound) for image in batch] for batch in batches)
        return (result for batch in states for _, result in run_states(batch))

    def run_batch(self, pairs: Iterable[tuple[AnyImage, ProgramLike]]) -> list[Result]:
        """Each (image, program), in batches. An image that repeats is encoded once."""
        given = _tuples(pairs, "run_batch takes (image, program) pairs")
        programs, bind_text = [], cache(self._bind)
        for place, (_, program) in enumerate(given):
            with errors_at(f"pair {place}"):
                programs.append(
                    bind_text(program) if isinstance(program, str) else self._bind(program)
                )

        def run(batch: dict[int, EncodedImage]) -> list[Result]:
            states = [DialogState(image, programs[place]) for place, image in batch.items()]
            return [result for _, result in run_states(states)]

        return map_images(self.network, [pair[0] for pair in given], run)

    def ask(
        self, questions: Questions, image: AnyImage, *, caption: str | None = None, top: int = 1
    ) -> Result:
        """Hold one dialog in English: predict each question's program, and run just that.

        With `top` over 1, each round's `runners_up` has up to `top - 1` more programs and answers.
        """
        return next(self.ask_many(questions, [image], caption=caption, top=top))

    def ask_many(
        self,
        questions: Questions,
        images: Iterable[AnyImage],
        *,
        caption: str | None = None,
        top: int = 1,
    ) -> Iterator[Result]:
        """One dialog about each image in order. They are read and run in batches, on demand."""
        asked, top, parser = _checked(questions), checked_top(top), self._build_parser()
        start = asking.opening(self.network, parser, caption)
        return (
            result
            for batch in encode(self.network, _several(images, "ask"))
            for result in asking.ask_batch(
                parser, list(map(start, batch)), [asked] * len(batch), top
            )
        )

    def ask_batch(
        self,
        pairs: Iterable[tuple[AnyImage, Questions] | tuple[AnyImage, Questions, str | None]],
        *,
        top: int = 1,
    ) -> list[Result]:
        """A dialog for each (image, questions) or (image, questions, caption), in batches.

        An image that repeats is encoded once.
        """
        given = _tuples(pairs, "ask_batch takes (image, questions) pairs", longest=3)
        checked_top(top)
        parser, asked, starts = self._build_parser(), [], []
        for place, (_, questions, *caption) in enumerate(given):
            with errors_at(f"pair {place}"):
                asked.append(_checked(questions))
                starts.append(asking.opening(self.network, parser, *caption))

        def ask(batch: dict[int, EncodedImage]) -> list[Result]:
            states = [starts[place](image) for place, image in batch.items()]
            return asking.ask_batch(parser, states, [asked[place] for place in batch], top)

        return map_images(self.network, [pair[0] for pair in given], ask)

    def dialog(self, image: AnyImage) -> Dialog:
        """Start a dialog about an image, to be run a round at a time over one pool."""
        return Dialog(self.see(image), self._build_parser)

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write a folder that `load` opens. A model already there is replaced only by `force`."""
        network, folder = self.network, Path(folder)
        contents = network.folder_contents(folder)
        for path in () if force else filter(Path.exists, contents):
            held = "a model" if path.name == WEIGHTS else f"a {path.name}"
            raise NmnError(f"{folder} already holds {held}", hint="force=True replaces it")
        card = network.origin and model_card.copied_card(network.origin, folder, contents)
        files.write_all((card or model_card.new_card(folder, contents, network.title)) | contents)

    def _bind(self, program: ProgramLike | BoundProgram) -> BoundProgram:
        if isinstance(program, BoundProgram):
            return program
        return bind(program, self.config, self.vocabulary)

    def _build_parser(self) -> asking.Parser:
        return self.family.build_parser(self.network)


def load(
    model: str | Path = "digits",
    device: str | torch.device = "auto",
    *,
    modules: Mapping[str, str] | None = None,
    answer_beams: int | None = None,
) -> Model:
    """Open a built-in model, a folder, or `owner/name[@revision]` on the hub, ready to run.

    `modules` gives modules registered networks that need no training, as in `{"And": "Product"}`.
    `answer_beams` replaces that setting of a generative VisDial model.
    """
    (family, folder), device = find_model(model), choose_device(device)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        network = family.load_network(folder)
    network.name, network.origin = folder.name, folder.path.absolute()
    for module, plugin in plugins.chosen(modules or {}).items():
        if network.config.modules.get(module) != plugin.name:
            network.library.own[module] = network.untrained_plugin(module, plugin)
            chosen = network.config.modules | {module: plugin.name}
            network.config = replace(network.config, modules=chosen)
    if answer_beams is not None:
        if network.config.decoder != "generative":
            raise NmnError(f"{folder.name} has no generative decoder, so it takes no answer beams")
        settings = asdict(network.config) | {"answer_beams": answer_beams}
        network.config = validated(ModelConfig, settings, "the options")
    return Model(family, network.to(device)).eval()


def _checked(questions: Questions) -> list[str]:
    are_several = isinstance(questions, Iterable) and not isinstance(questions, str)
    asked = list(questions) if are_several else [cast(str, questions)]
    if not asked:
        raise NmnError("there is no question to ask")
    for question in asked:
        checked_words(question)
    return asked


def _several(images: Iterable[AnyImage], verb: str) -> Iterable[AnyImage]:
    if isinstance(images, str) or not isinstance(images, Iterable) or is_one_array(images):
        raise NmnError(f"{verb}_many takes a list of images", hint=f"{verb} takes one")
    return images


def _tuples(pairs: Iterable[Any], usage: str, longest: int = 2) -> list[Any]:
    given = list(pairs) if isinstance(pairs, Iterable) else [None]
    for place, pair in enumerate(given):
        if not (isinstance(pair, tuple | list) and 2 <= len(pair) <= longest):
            raise NmnError(f"{usage}, and item {place} is not one", hint="give a list of them")
    return given

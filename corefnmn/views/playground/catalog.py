"""All that the command offers to a page: its models, its examples, and what to ask of them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from corefnmn.core.bound_program import available_modules, bind
from corefnmn.families.interface import Family
from corefnmn.families.registry import find_model
from corefnmn.inference.dialog import Dialog
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.network import Network
from corefnmn.io.images import Picture
from corefnmn.views import module_list
from corefnmn.views.playground.editing import Transcript
from corefnmn.views.playground.pictures import EXAMPLES, PictureFile
from nmn_lang.errors import NmnError, shortened
from nmn_lang.syntax.printers import spelled

_MOST_EXAMPLES = 24  # of the user's own


class Model(Protocol):
    """What the playground needs of `corefnmn.Model`."""

    family: Family
    network: Network

    def see(self, image: Picture) -> EncodedImage: ...

    def dialog(self, image: EncodedImage) -> Dialog: ...


class OfferedModel:
    """A model that the command named. Its folder is checked at once, and loaded on first use."""

    def __init__(self, name: str, load: Callable[[str], Model]) -> None:
        family, folder = find_model(name)
        self.name, self._load = name, load
        self._config, self._vocabulary = family.read_folder(folder)
        self._loaded: Model | None = None
        self.reads_english = False  # known once it is loaded
        modules = available_modules(self._config, self._vocabulary)
        self.module_list = module_list.as_text(name, self._vocabulary, modules)

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    @property
    def is_for_digit_grids(self) -> bool:
        return self._config.digit_grids

    def get(self) -> Model:
        if self._loaded is None:
            model = self._load(self.name)
            self._loaded, self.reads_english = model, _has_parser(model)
        return self._loaded

    def suits(self, picture: PictureFile) -> bool:
        """Whether it is for pictures of this kind. Of the user's own, that is taken on trust."""
        if picture.program is None:
            return True
        return picture.is_digit_grid == self.is_for_digit_grids and self._runs(picture.program)

    def suggestions(self, picture: PictureFile, transcript: Transcript) -> list[str]:
        """What to try next: an example's dialog as long as the user follows it, and a program."""
        typed = [entry.line.english or entry.line.program for entry in transcript.entries]
        if picture.program is not None and self.suits(picture):
            asked = tuple(text for text in typed if text != picture.program)
            follows = asked == picture.questions[: len(asked)]
            questions = [*picture.questions[len(asked) :][:1]] if follows else []
            programs = [picture.program] if follows and len(asked) < 2 else []
        else:
            things = transcript.result.region_names
            words = () if typed else (things or self._vocabulary.takes("Find"))[:1]
            questions = [f"What color is the {word}?" for word in words if things]
            finds = [spelled("Find", word) for word in words]
            programs = [f"{module}({find})" for module in ("Exist", "Count") for find in finds]
        programs = [text for text in programs if text not in typed and self._runs(text)]
        return [*questions, *programs] if self.reads_english else programs

    def _runs(self, program: str) -> bool:
        try:
            bind(program, self._config, self._vocabulary)
        except NmnError:
            return False
        return True


class Catalog:
    """A page chooses among these, and can name nothing else."""

    def __init__(
        self, models: Sequence[str], load: Callable[[str], Model], images: Sequence[str] = ()
    ) -> None:
        """`images` are the paths of further examples, which come first."""
        if len(images) > _MOST_EXAMPLES:
            message = f"{len(images):,} examples are over the limit of {_MOST_EXAMPLES}"
            raise NmnError(message, hint="name a few; any other picture can be dropped on the page")
        self.models = {name: OfferedModel(name, load) for name in models}
        own = [PictureFile(Path(path).name, Path(path)) for path in images]
        self.examples = [*own, *(e for e in EXAMPLES if self.suited_model(e) is not None)]
        for example in self.examples:
            _ = example.thumbnail  # one that cannot be read stops the command

    def model(self, name: str) -> OfferedModel:
        if name not in self.models:
            message = f"the model {shortened(name)} is not one that nmn serve was started with"
            raise NmnError(message, hint="start it again, with --model")
        return self.models[name]

    def example(self, index: int) -> PictureFile:
        if not 0 <= index < len(self.examples):
            raise NmnError(f"there is no example {index}")
        return self.examples[index]

    def suited_example(self, model: OfferedModel) -> PictureFile | None:
        return next(filter(model.suits, self.examples), None)

    def suited_model(self, picture: PictureFile) -> OfferedModel | None:
        return next((model for model in self.models.values() if model.suits(picture)), None)


def _has_parser(model: Model) -> bool:
    try:
        model.family.build_parser(model.network)
    except NmnError:
        return False
    return True

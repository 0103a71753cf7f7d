"""The photo model as a `Model`: it runs, asks, holds dialogs and saves as the others do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from corefnmn.api import Model, Runner
from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import CONFIG
from corefnmn.core.plugins import Implementation
from corefnmn.core.results import Result, Round
from corefnmn.families.classifier.answer_warnings import Subject
from corefnmn.families.photo import answer_warnings, attributes, nouns, regions, settings
from corefnmn.families.photo.dialog import PhotoDialog, interviewed, labeller
from corefnmn.families.photo.finding import Finder
from corefnmn.families.photo.library import PhotoLibrary
from corefnmn.families.photo.pretrained import Describer, Detector
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.inference.dialog import Dialog
from corefnmn.io import files
from corefnmn.io.images import ImageLike, Picture, read_image
from corefnmn.nn.encoders import Encoder
from corefnmn.parsing.prompts import Sentence
from nmn_lang.backend.arrays import Index
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.packing import moved
from nmn_lang.backend.table import Table
from nmn_lang.errors import NmnError

_LONGEST_SIDE = 1024  # pixels; a larger photograph is scaled down as it is read
_WITHOUT_NOUNS = {"Relocate", "Describe", "Exist", "Count"}


class PhotoModel(Model):
    """The pretrained networks are no submodules: nothing trains them, and nothing saves them."""

    learns = False
    images_at_once = 1
    queries: Tensor  # of the listed nouns

    def __init__(self, chosen: settings.Settings, device: torch.device) -> None:
        self.settings, self.detector = chosen, Detector(chosen.detector)
        self._describer: Describer | None = None
        size, most = self.detector.size, chosen.most_regions
        config = ModelConfig(
            feature_size=size - 1, text_size=size, regions=max(2, most), digit_grids=False
        )
        super().__init__(config, PhotoVocabulary())
        self.to(device)
        self.register_buffer("queries", self.detector.queries(nouns.NOUNS, keep=True), False)

    def _build(self) -> None:
        self.encoder, self.library = Encoder(self.config), PhotoLibrary(self.config.text_size)
        self.generator = self.baseline = None

    def dialog(self, image: ImageLike) -> Dialog:
        return PhotoDialog(self, self.picture(image))

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        files.refuse_to_overwrite(Path(folder) / CONFIG, force)
        settings.write(Path(folder) / CONFIG, self.settings)

    def picture(self, image: ImageLike) -> Picture:
        return read_image(image, _LONGEST_SIDE)

    def look(self, pictures: Sequence[Picture]) -> Scene:
        (picture,), device = pictures, self.device
        features, boxes = self.detector.detect(picture.pixels)
        found = regions.group(features, boxes, self.queries, self.settings)
        rows = 0, 0, 0, int(not len(found))
        return Scene(
            pad(found.looks, rows)[None],
            pad(found.boxes, rows)[None],
            None if len(found) else torch.zeros(1, 1, dtype=torch.bool, device=device),
            photo=Image.fromarray(picture.pixels),
            regions=found,
            finder=Finder(self.detector, self.settings),
            describer=self._loaded_describer,
        )

    def trace(
        self,
        tables: Sequence[Table],
        images: Images,
        done: tuple[Table, Trace] | None = None,
        given: Tensor | None = None,
        answers: Tensor | None = None,
        asked: Sequence[Sentence | None] = (),
    ) -> Trace:
        """The pool hears no answers: a subject's map says all that Refer needs."""
        arguments, plan, earlier = self._planned(tables, done)
        given = moved(given, self.device)
        phrases = [
            nouns.phrase(text) if text and signature.name not in _WITHOUT_NOUNS else nouns.ANYTHING
            for signature, text in arguments
        ]
        scene = replace(_scene(images), texts=[text or "" for _, text in arguments])
        texts = self.detector.queries(phrases)
        return self.library.executor().run_plan(plan, scene, texts, earlier=earlier, replaced=given)

    def map_shape(self, images: Images) -> tuple[int, ...]:
        return (len(_scene(images).regions),)

    def blank(self, picture: Picture, images: Images | None = None) -> Result:
        scene, size = _scene(images), picture.size or picture.pixels.shape[1::-1]
        boxes = scene.regions.boxes.cpu().numpy() * np.array(size * 2, np.float32)
        bare = super().blank(picture)
        return replace(bare, regions=boxes, region_names=scene.names, size=picture.size)

    def answers_of(self, module: str, text: str | None) -> Sequence[str]:
        is_ours = module == "Describe" and module not in self.library.own
        asked = attributes.question(text or "") if is_ours else None
        return self.vocabulary.answers if asked is None else asked.answers

    def picks(self, modules: Sequence[str], chances: NDArray[np.float32]) -> Index:
        """Count says zero only where Exist says no. Else a crowd's many counts would each lose."""
        zero, chances = self.vocabulary.answer_ids["zero"], chances.copy()
        is_count = np.array([module == "Count" for module in modules], bool)
        chances[is_count & (chances[:, zero] <= 0.5), zero] = 0
        return super().picks(modules, chances)

    def attach(self, module: str, implementation: Implementation) -> None:
        if implementation.signature.output == "context" and not implementation.answers:
            message = f"a photo model has no decoder for the context of {implementation.name}"
            raise NmnError(message, hint="register it with answers=[...], and return their scores")
        super().attach(module, implementation)

    def doubts(
        self, rounds: Sequence[Round], subjects: Sequence[Subject], images: Images
    ) -> Iterator[str]:
        return answer_warnings.about_rounds(rounds, _scene(images))

    def _interview(self, questions: Sequence[str], caption: str | None) -> Runner:
        labeller()  # so that its absence is told before any image is encoded
        return partial(interviewed, self, questions, caption)

    def _loaded_describer(self) -> Describer:
        if self._describer is None:
            self._describer = Describer(self.settings.describer)
            self._describer.net.to(self.device)
        return self._describer

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """So that `to`, `cuda` and `cpu` move the pretrained networks too."""
        for network in filter(None, (self.detector, self._describer)):
            network.net._apply(fn)
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self


def _scene(images: Images | None) -> Scene:
    assert isinstance(images, Scene)
    return images

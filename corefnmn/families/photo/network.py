"""The photo model's network: a detector's regions, and modules that have no weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import CONFIG
from corefnmn.core.plugins import Implementation
from corefnmn.core.results import Round
from corefnmn.families.photo import answer_warnings, attributes, nouns, settings
from corefnmn.families.photo.encoder import PhotoEncoder
from corefnmn.families.photo.library import PhotoLibrary
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.vocabulary import PhotoVocabulary
from corefnmn.inference.network import ImageEncoding, Network, ProgramBatch, Subject
from corefnmn.io.images import Picture
from corefnmn.nn.plugin_module import PluginModule
from corefnmn.text.lexicon import text_module
from corefnmn.text.vocabulary import is_most
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.backend.table import Argument
from nmn_lang.compiler.lowering import Step
from nmn_lang.errors import NmnError

_LONGEST_SIDE = 1024  # pixels; a larger photograph is scaled down as it is read
_WITHOUT_NOUNS = {"Relocate", "Describe", "Exist", "Count"}


def _names_nouns(module: str) -> bool:
    return text_module(module) not in _WITHOUT_NOUNS and not is_most(module)


class PhotoNetwork(Network):
    """Runs programs over the regions that the detector finds in one photograph."""

    title = "photo"
    batch_size = 1  # each photograph has its own number of regions
    encoder: PhotoEncoder

    def __init__(self, chosen: settings.Settings) -> None:
        encoder = PhotoEncoder(chosen)
        size, regions = encoder.detector.size, max(2, chosen.most_regions)
        config = ModelConfig(
            feature_size=size - 1, text_size=size, regions=regions, digit_grids=False
        )
        super().__init__(config, PhotoVocabulary())
        self.encoder, self.library, self.image_size = encoder, PhotoLibrary(size), _LONGEST_SIDE

    def encode_images(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        (picture,) = pictures
        scene, size = self.encoder(picture), picture.size or picture.pixels.shape[1::-1]
        boxes = scene.regions.boxes.cpu().numpy() * np.array(size * 2, np.float32)
        return [ImageEncoding(scene, (len(boxes),), regions=boxes, region_names=scene.names)]

    def run(self, batch: ProgramBatch) -> Trace:
        """Run the programs. The pool gets no answers: a subject's map is all that Refer needs."""
        phrases = [
            nouns.phrase(text) if text and _names_nouns(signature.name) else nouns.ANYTHING
            for signature, text in batch.arguments
        ]
        return batch.execute(self.encoder.detector.queries(phrases), candidates=self._answers_of)

    def choose_answer(
        self, last: Step, probabilities: NDArray[np.float32]
    ) -> tuple[Sequence[str], int]:
        """Each Describe has its own answers, and Count says zero only where Exist says no.

        Otherwise each of a crowd's many possible counts would lose to zero.
        """
        answers = self._answers_of(Argument(last.signature, last.text))
        if last.module == "Count" and probabilities[zero := answers.index("zero")] <= 0.5:
            probabilities = probabilities.copy()
            probabilities[zero] = 0
        return answers, int(probabilities.argmax())

    def _answers_of(self, call: Argument) -> Sequence[str]:
        """The words of the columns of a call's context."""
        is_ours = call.signature.name == "Describe" and "Describe" not in self.library.own
        asked = attributes.question(call.text or "") if is_ours else None
        return self.vocabulary.answers if asked is None else asked.answers

    def warnings(
        self, rounds: Sequence[Round], subjects: Sequence[Subject], images: Images
    ) -> Iterator[str]:
        assert isinstance(images, Scene)
        return answer_warnings.about_rounds(rounds, images)

    def untrained_plugin(self, module: str, plugin: Implementation) -> PluginModule:
        forms = plugin.signature.forms
        if any(f.output == "context" and not f.gives_value for f in forms) and not plugin.answers:
            message = f"a photo model has no decoder for the context of {plugin.name}"
            raise NmnError(message, hint="register it with answers=[...], and return their scores")
        return super().untrained_plugin(module, plugin)

    def folder_contents(self, path: Path) -> dict[Path, str | bytes]:
        return {path / CONFIG: settings.as_json(self.encoder.settings)}

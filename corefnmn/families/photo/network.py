"""The photo model's network: pretrained networks, and the small learned parts on top of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from corefnmn.core import plugins
from corefnmn.core.config import ModelConfig
from corefnmn.core.model_folder import CONFIG, HEADS, VOCABULARY, WEIGHTS
from corefnmn.core.plugins import Implementation
from corefnmn.core.results import Round
from corefnmn.families.photo import answer_warnings, heads, nouns, settings
from corefnmn.families.photo.dialog_scene import Columns, DialogScene
from corefnmn.families.photo.discourse import Discourse
from corefnmn.families.photo.encoder import PhotoEncoder
from corefnmn.families.photo.library import PhotoLibrary
from corefnmn.families.photo.modules.quantify import likeliest_count
from corefnmn.families.photo.own_answers import OwnAnswers
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.scene import Scene
from corefnmn.families.photo.vocabulary import COUNTS, PhotoVocabulary
from corefnmn.inference.encoded_images import EncodedImage
from corefnmn.inference.network import ImageEncoding, Network, ProgramBatch, Subject
from corefnmn.io import files, weights
from corefnmn.io.images import Picture, read_image
from corefnmn.nn.modes import evaluating
from corefnmn.text.lexicon import text_module
from corefnmn.text.vocabulary import Vocabulary, is_most
from nmn_lang.backend.calls import Images, Trace
from nmn_lang.compiler.lowering import Dag, Step
from nmn_lang.errors import NmnError
from nmn_lang.signatures import is_built_in

_LONGEST_SIDE = 1024  # pixels; a larger photograph is scaled down as it is read
_PHOTOS_AT_ONCE = 8
_WITHOUT_NOUNS = {"Relocate", "Describe", "Exist", "Count"}


@dataclass(frozen=True, kw_only=True)
class PhotoTrace(Trace):
    """With what the dialogs have said. Reading the answers needs that, and so do later rounds."""

    scene: DialogScene


class PhotoNetwork(Network):
    """Runs programs about one photograph at a time."""

    title = "photo"
    batch_size = 1  # each photograph has its own number of regions
    encoder: PhotoEncoder
    own_answers: OwnAnswers | None

    def __init__(
        self,
        chosen: settings.Settings,
        words: settings.WordLists,
        head_weights: heads.Weights,
        *,
        encoder: PhotoEncoder | None = None,
    ) -> None:
        """`encoder` is another model's, to share its pretrained networks."""
        encoder = encoder or PhotoEncoder(chosen)
        size, regions = encoder.detector.size, max(2, chosen.most_regions)
        config = ModelConfig(
            feature_size=size - 1,
            text_size=size,
            regions=regions,
            digit_grids=False,
            modules=chosen.modules,
        )
        super().__init__(config, PhotoVocabulary(taught=words.taught))
        self.encoder, self.library, self.image_size = encoder, PhotoLibrary(size), _LONGEST_SIDE
        self.reader, self.head_weights = Reader(chosen, words), head_weights
        self.own_answers = None
        if words.own_answers:
            self.own_answers = OwnAnswers(
                words.own_answers, text_size=chosen.text_size, feature_size=config.feature_size
            )
        self.add_plugins()

    @property
    def images_at_once(self) -> int:
        """One photograph's 577 tokens fill a CPU's matrix products, and a batch gains nothing."""
        return 1 if self.device.type == "cpu" else _PHOTOS_AT_ONCE

    def encode_images(self, pictures: Sequence[Picture]) -> list[ImageEncoding]:
        return list(map(_encoding, self.encoder([p.pixels for p in pictures]), pictures))

    def see_cached(self, path: Path) -> EncodedImage:
        """As `Model.see`, through the cache on disk that evaluation and fitting resume from."""
        picture = read_image(path, self.image_size)
        with evaluating(self):
            (scene,) = self.encoder([picture.pixels], on_disk=True)
        return EncodedImage(self, picture, _encoding(scene, picture))

    def run(self, batch: ProgramBatch) -> PhotoTrace:
        """Rounds run in turn, but the VQA network is far faster on many questions at once.

        So a run of several rounds is rehearsed without its answers, to learn what it will ask.
        """
        assert isinstance(batch.images, Scene)
        is_ours = all(is_built_in(a.signature) for a in batch.arguments) and not self.library.own
        if len(batch.plan.stages) > 2 and batch.images.has_whole and is_ours:
            with batch.images.vqa.rehearsal():
                self._run(batch)
        return self._run(batch)

    def _run(self, batch: ProgramBatch) -> PhotoTrace:
        discourses = [
            Discourse(dialog.dag, self.reader.things_in, dialog.told, dialog.replaced)
            for dialog in batch.dialogs
        ]
        if own := plugins.additions() | plugins.chosen(self.config.modules):
            for discourse in discourses:
                discourse.columns |= self._plugins_columns(discourse.dag, own)
        if isinstance(batch.earlier, PhotoTrace):
            discourses[0].go_on_from(batch.earlier.scene.discourses[0])
        scene = DialogScene(
            **{field.name: getattr(batch.images, field.name) for field in fields(Scene)},
            discourses=discourses,
            reader=self.reader,
            weigher=self.weigh,
            own_answers=self.own_answers,
        )

        def candidates(row: int) -> Sequence[str]:
            discourse, step = scene.step_at(row)
            return discourse.columns.get(step, self.vocabulary.answers)

        # Only Refer's rules and plug-ins read these vectors.
        phrases = [
            nouns.phrase(text) if text and _names_nouns(signature.name) else nouns.ANYTHING
            for signature, text in batch.arguments
        ]
        texts = self.encoder.detector.queries(phrases)
        trace = replace(batch, images=scene).execute(texts, candidates=candidates)
        return PhotoTrace(**vars(trace), scene=scene)

    def weigh(self, evidence: heads.Evidence, columns: Columns) -> Tensor:
        """Each candidate's probability. The `columns` are in the evidence too, as plain numbers."""
        return torch.tensor([*heads.weigh(evidence, self.head_weights).values()])

    def answer_reader(self, trace: Trace, dialog: int) -> "DialogReader":
        assert isinstance(trace, PhotoTrace)
        return DialogReader(self.vocabulary, trace.scene, trace.scene.discourses[dialog])

    def vocabulary_for(self, plugin: Implementation) -> Vocabulary:
        """A plug-in may have any answers, since each step has columns of its own."""
        forms = plugin.signature.forms
        if any(f.output == "context" and not f.gives_value for f in forms) and not plugin.answers:
            message = f"a photo model has no decoder for the context of {plugin.name}"
            raise NmnError(message, hint="register it with answers=[...], and return their scores")
        return PhotoVocabulary(plugin.answers)

    def _plugins_columns(
        self, dag: Dag, own: dict[str, Implementation]
    ) -> dict[int | str, tuple[str, ...]]:
        return {
            index: tuple(self.vocabulary_for(own[step.module]).answers)
            for index, step in enumerate(dag.steps)
            if step.module in own
        }

    def load_weights(self, folder: Path) -> Self:
        path = settings.file_of(folder, WEIGHTS)
        weights.load_state(self.stored_layers(), weights.read_tensors(path)[0], path)
        return self

    def folder_contents(self, path: Path) -> dict[Path, str | bytes]:
        """The text networks are stored in half precision."""
        halved = {name: tensor.half() for name, tensor in self.reader.nets.state_dict().items()}
        chosen = replace(self.encoder.settings, modules=self.config.modules)
        config, words = settings.as_json(chosen, self.reader.words)
        return {
            path / CONFIG: config,
            path / VOCABULARY: words,
            path / HEADS: files.as_json(self.head_weights),
            path / WEIGHTS: weights.as_bytes(self.stored_layers().state_dict() | halved),
        }

    def stored_layers(self) -> nn.Module:
        """Those of weights.safetensors, under the names that they have there."""
        layers = dict(self.reader.nets.named_children()) | {"plugins": self.library.own}
        if self.own_answers is not None:
            layers["own_answers"] = self.own_answers
        return nn.ModuleDict(layers)


def _names_nouns(module: str) -> bool:
    return text_module(module) not in _WITHOUT_NOUNS and not is_most(module)


def _encoding(scene: Scene, picture: Picture) -> ImageEncoding:
    size, names = picture.size or picture.pixels.shape[1::-1], scene.names
    boxes = scene.boxes[0, : len(names)].cpu().numpy() * np.array(size * 2, np.float32)
    return ImageEncoding(scene, (len(boxes),), regions=boxes, region_names=names)


@dataclass(frozen=True)
class DialogReader:
    """One dialog's `AnswerReader`."""

    vocabulary: Vocabulary
    scene: DialogScene
    discourse: Discourse

    def choose_answer(
        self, last: Step, probabilities: NDArray[np.float32]
    ) -> tuple[Sequence[str], int]:
        """Each Describe has its own answers, and Count says zero only where Exist says no."""
        answers = self.discourse.columns.get(self._places[last], self.vocabulary.answers)
        if last.module == "Count":
            zero = answers.index(COUNTS[0])
            return answers, zero + likeliest_count(probabilities[zero:][: len(COUNTS)].tolist())
        return answers, int(probabilities.argmax())

    def referent(self, step: int) -> str | None:
        mention = self.discourse.referents.get(step)
        return (mention.phrase.words or None) if mention and self.scene.has_whole else None

    def warnings(
        self, rounds: Sequence[Round], subjects: Sequence[Subject], images: Images
    ) -> Iterator[str]:
        return answer_warnings.about_rounds(rounds, self.scene, self.discourse)

    @cached_property
    def _places(self) -> dict[Step, int]:
        return {step: place for place, step in enumerate(self.discourse.dag.steps)}

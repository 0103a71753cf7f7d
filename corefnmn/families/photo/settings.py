"""A photo model's folder, laid over the built-in one, but for its tensors. This needs no torch.

Version 1 has only config.json. Version 2 adds heads.json, vocabulary.json, and weights.safetensors
with the text networks in half precision. Version 3 adds `model.modules` and `plugins` to the
config, `own_answers` and `idle` to the vocabulary, and the weights `plugins.*` and `own_answers.*`
in full precision. In heads.json, a feature that is missing has no weight.
"""

import os
from dataclasses import asdict, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic.dataclasses import dataclass

from corefnmn.backbones import hub
from corefnmn.core.model_folder import (
    BUILT_IN,
    CONFIG,
    HEADS,
    VOCABULARY,
    ModelFolder,
    plugin_files,
)
from corefnmn.families.photo.vocabulary import MAX_REGIONS
from corefnmn.io import files, formats
from corefnmn.io.validation import STRICT, validated

FORMAT, VERSION = "corefnmn-photo", 3
_PLAIN_VERSION = 2  # is written where there are no plug-ins and no taught words
_BUILT_IN = BUILT_IN / "photo"
# What a folder of version 1 means by the keys that it leaves out, where that is not the built-in's.
_VERSION_1 = {
    "describer": "google/siglip-base-patch16-224",
    "detector_alone": True,
    "bf16": False,
    "present": [1.335, 0.866, 0.204, -0.735, 1.502],
    "further": [0.987, 0.531, 0.824, -0.557, -0.729, 1.798],
}


@dataclass(frozen=True, config=STRICT)
class Settings:
    """A photo model's pretrained networks, each a hub name or a folder, and how boxes are read."""

    detector: str
    vqa: str
    text_encoder: str
    text_size: Annotated[int, Field(gt=0, le=8192)]  # of the text encoder's vectors
    describer: str | None  # if given, it ranks listed attributes in the VQA network's place
    detector_alone: bool  # whether Find, Exist and Count read only boxes, and Refer goes by rules
    bf16: bool  # whether the pretrained networks use bfloat16, on a processor that has it
    least_logit: float  # of a box's best noun, plus half its log area, for it to be a region
    most_regions: Annotated[int, Field(gt=0, le=MAX_REGIONS)]
    # The weights and the bias of the two logistic regressions that calibrate the detector.
    present: Annotated[tuple[float, ...], Field(min_length=5, max_length=5)]
    further: Annotated[tuple[float, ...], Field(min_length=6, max_length=6)]
    modules: dict[str, str] = field(default_factory=dict)  # module -> the user's network for it


@dataclass(frozen=True, config=STRICT)
class WordLists:
    """vocabulary.json: what was counted in the training text."""

    answers: tuple[str, ...]  # those that the prior gives a probability
    familiar: dict[str, int]  # how many photos had each as the answer to an open question
    english: tuple[str, ...]  # the words of questions, to tell other languages by
    # For a question, the answers that fine-tuning has taught.
    own_answers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    idle: tuple[str, ...] = ()  # groups of words that programs do without, such as "tally up"

    @property
    def taught(self) -> tuple[str, ...]:
        """The own answers, each once."""
        return tuple(dict.fromkeys(word for own in self.own_answers.values() for word in own))


def read(folder: ModelFolder) -> Settings:
    """The folder's settings, laid over the built-in ones."""
    path, stored = folder.path / CONFIG, folder.stored
    formats.check_format(path, (stored.get("format"), stored.get("version")), FORMAT, VERSION)
    defaults = formats.read_json(_BUILT_IN / CONFIG)["model"]
    defaults |= _VERSION_1 if stored["version"] == 1 else {}
    given = validated(dict[str, Any], stored.get("model", {}), path)
    settings = validated(Settings, defaults | given, path)
    folder.require_plugins(settings.modules)

    def found(name: str, role: str) -> str:
        """A folder is looked for beside the file."""
        beside = path.parent / os.path.expanduser(name)
        return hub.full_name(beside if os.path.isdir(beside) else name, role)

    return replace(
        settings,
        detector=found(settings.detector, "detector"),
        vqa=found(settings.vqa, "VQA network"),
        text_encoder=found(settings.text_encoder, "text encoder"),
        describer=settings.describer and found(settings.describer, "describer"),
    )


def file_of(folder: Path, name: str) -> Path:
    """One of the files of learned parts: the folder's own, or else the built-in one."""
    return folder / name if (folder / name).exists() else _BUILT_IN / name


def read_heads(folder: Path) -> dict[str, dict[str, float]]:
    path = file_of(folder, HEADS)
    return validated(dict[str, dict[str, float]], formats.read_json(path), path)


def read_word_lists(folder: Path) -> WordLists:
    path = file_of(folder, VOCABULARY)
    return validated(WordLists, formats.read_json(path), path)


def as_json(settings: Settings, words: WordLists) -> tuple[str, str]:
    """config.json and vocabulary.json, in the oldest version that holds them."""
    model, lists = asdict(settings), asdict(words)
    version = VERSION if settings.modules or words.own_answers or words.idle else _PLAIN_VERSION
    if version == _PLAIN_VERSION:
        del model["modules"], lists["own_answers"], lists["idle"]
    config = {"format": FORMAT, "version": version, "model": model} | plugin_files(settings.modules)
    return files.as_json(config), files.as_json(lists)

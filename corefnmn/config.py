"""The settings of a model and of its training, and the named presets."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from corefnmn.files import read_json
from nmn_lang.errors import NmnError

T = TypeVar("T")
STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)
Positive = Annotated[int, Field(gt=0)]
Size = Annotated[int, Field(gt=0, le=4096)]
Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config=STRICT)
class ModelConfig:
    library: Literal["sets"] = "sets"
    channels: tuple[Size, Size, Size, Size, Size] = (32, 32, 64, 64, 96)  # of the convolutions
    feature_size: Size = 128  # D, per cell
    text_size: Size = 64  # T
    hidden_size: Size = 64  # inside the modules


@dataclass(frozen=True, config=STRICT)
class TrainingConfig:
    steps: Positive = 11_000
    batch_size: Positive = 24  # images; all dialogs about an image share its pass
    learning_rate: Annotated[float, Field(gt=0)] = 4e-3
    warmup: Fraction = 0.02  # of the steps; a cosine decay follows
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    max_gradient_norm: Annotated[float, Field(gt=0)] = 1.0
    warp: Fraction = 0.85  # of the digits are rotated, scaled, shifted and bent
    degrade: Fraction = 0.5  # of the images are resampled or JPEG-compressed
    practice: bool = True  # whether to train on the practice dialogs as well
    validate_every: Positive = 1_000  # steps; a checkpoint is saved each time
    validation_images: Positive = 2_000
    log_every: Positive = 100  # steps


@dataclass(frozen=True, config=STRICT)
class Config:
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()


PRESETS = {
    "digits": Config(),
    "small": Config(
        ModelConfig(channels=(16, 16, 32, 32, 48), feature_size=64),
        TrainingConfig(steps=1_000, batch_size=16, validate_every=250, validation_images=500),
    ),
}


def validated(kind: type[T], value: object, origin: Path | str) -> T:
    """`value` as a `kind`, or an error that names the faulty keys."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, e['loc'])) or 'value'}: "
            + ("unknown key" if e["type"].startswith("unexpected") else e["msg"].lower())
            for e in error.errors()[:5]
        ]
        raise NmnError(f"{origin}: {'; '.join(faults)}") from None


def configure(preset: str = "digits", changes: Path | dict[str, Any] | None = None) -> Config:
    """A preset, with the settings of a JSON file or a dict laid over it."""
    if preset not in PRESETS:
        raise NmnError(f"unknown preset '{preset}'", hint=f"the presets are {', '.join(PRESETS)}")
    settings = asdict(PRESETS[preset])
    for section, values in (
        read_json(changes) if isinstance(changes, Path) else changes or {}
    ).items():
        known = section in settings and isinstance(values, dict)
        settings[section] = settings[section] | values if known else values
    return validated(Config, settings, changes if isinstance(changes, Path) else "config")

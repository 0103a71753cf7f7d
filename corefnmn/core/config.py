"""The settings of a model and of its training, as config.json and `--config` give them."""

from dataclasses import field
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from corefnmn.io.validation import STRICT

Positive = Annotated[int, Field(gt=0)]
Size = Annotated[int, Field(gt=0, le=4096)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(gt=0, le=32)]


@dataclass(frozen=True, config=STRICT)
class ModelConfig:
    """A model's architecture and sizes. Each family reads the keys that concern it."""

    library: Literal["sets", "paper"] = "sets"
    logic: Literal["minmax", "product"] = "minmax"  # of And, Or and Exist in `sets`
    grid: tuple[Side, Side] = (4, 4)  # rows and columns
    cell_pixels: Annotated[int, Field(ge=8, le=64)] = 28  # an image is scaled to the grid
    encoder: Literal["cells", "whole", "pretrained"] = "cells"
    channels: tuple[Size, Size, Size, Size, Size] = (32, 32, 64, 64, 96)  # of the convolutions
    feature_size: Size = 128  # D, per cell
    text_size: Size = 64  # T
    hidden_size: Size = 64  # inside the modules
    generator: bool = False  # whether there is a program generator
    generator_size: Size = 96  # of its LSTMs
    generator_layers: Annotated[int, Field(gt=0, le=8)] = 2
    max_modules: Annotated[int, Field(ge=2, le=100)] = 12  # in a predicted program
    memory: bool = False  # whether the generator reads the history (eq. 5-7)
    recency: bool = True  # whether Refer is given Δt
    refer: bool = True  # without Refer, the model is a plain NMN
    baseline: Literal["question", "image"] | None = None  # answers from that alone, by no module
    modules: dict[str, str] = field(default_factory=dict)  # module -> the user's network for it
    digit_grids: bool = True  # trained on grids of digits, so other images get a warning
    # The first two are for VisDial. The rest follow from the features of any model that has some.
    decoder: Literal["classes", "discriminative", "generative"] = "classes"
    word_path: bool = True  # whether the discriminative decoder also matches bags of words
    backbone: str | None = None  # the pretrained network that encodes a new image
    backbone_weights: str | None = None  # a hash of the backbone's weights
    image_pixels: Size | None = None  # the side of the backbone's square input
    regions: Size | None = None  # how many, if positions are regions and not the grid's cells
    # Later keys stand last, so that positional arguments keep their places.
    bidirectional: bool = False  # whether the generator reads a question from both ends
    beam_width: Annotated[int, Field(gt=0, le=64)] = 1  # of the generator's search; 1 is greedy
    # Of a generative decoder's search for answers of its own; with 0 it picks a stored answer.
    answer_beams: Annotated[int, Field(ge=0, le=64)] = 0
    attention_size: Size | None = None  # of its word attention, if not `generator_size`
    # For the `pretrained` encoder. Training works out the first four.
    backbone_size: Annotated[int, Field(gt=0, le=65536)] | None = None  # of a frozen feature vector
    backbone_grid: tuple[Size, Size] | None = None  # of the frozen features; None for regions
    thumbnails: bool = False  # whether it reads colours from the pixels too
    feature_files: tuple[str, ...] = ()  # that it finds images in, if it knows no backbone
    least_score: Fraction = 0.35  # of a region that it proposes
    text_encoder: str | None = None  # reads a new text by its phrase vector; without, it is refused
    equations: Literal["release", "table"] = "release"  # of `paper`: the authors' code, or Table 1
    unused_modules: tuple[str, ...] = ()  # that no training program had, and that are refused

    def __post_init__(self) -> None:
        if self.equations == "table" and self.hidden_size < 4:
            raise ValueError("the table equations need a hidden_size of at least 4")
        if self.bidirectional and self.generator_size % 2:
            raise ValueError("a bidirectional generator needs an even generator_size")
        if self.positions < 2:
            raise ValueError("the grid needs at least two cells")

    @property
    def positions(self) -> int:
        """N, the length of an attention map: the number of regions or of grid cells."""
        return self.regions or self.grid[0] * self.grid[1]

    @property
    def map_shape(self) -> tuple[int, ...]:
        return (self.regions,) if self.regions else self.grid

    @property
    def image_size(self) -> tuple[int, int]:
        """The height and width that an image is scaled to."""
        if self.image_pixels:
            return self.image_pixels, self.image_pixels
        return self.grid[0] * self.cell_pixels, self.grid[1] * self.cell_pixels


@dataclass(frozen=True, config=STRICT)
class TrainingConfig:
    """The recipe of a training run."""

    steps: Positive = 11_000
    batch_size: Positive = 24  # images; all dialogs about an image share its pass
    learning_rate: Annotated[float, Field(gt=0)] = 4e-3
    warmup: Fraction = 0.02  # of the steps; a cosine decay follows
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    library_decay: Annotated[float, Field(ge=0)] = 0.5  # on the weights that a library names
    max_gradient_norm: Annotated[float, Field(gt=0)] = 1.0
    warp: Fraction = 0.85  # the share of digits that are rotated, scaled, shifted and bent
    degrade: Fraction = 0.5  # the share of images that are resampled or JPEG-compressed
    practice: bool = True  # whether to train on the practice dialogs as well
    wordings: Annotated[int, Field(ge=0)] = 96  # questions in other wordings, added to each step
    word_supervision: bool = True  # whether attention is drawn to the words of the gold texts
    written: Fraction = 0.25  # the share of dialogs run on gold texts, and not on word attention
    init_encoder_only: bool = False  # whether to take only the CNN from a model to start from
    bf16: bool = True  # whether the CNN computes in bfloat16, on a GPU that has it
    cuda_graph: bool = True  # whether a lone GPU's step is recorded once and replayed
    validate_every: Positive = 1_000  # steps; a checkpoint is saved each time
    save_minutes: Annotated[float, Field(ge=0)] = 10  # the longest time between checkpoints
    validation_images: Positive = 2_000
    stop_at: Fraction | None = None  # a validation accuracy that ends the run
    log_every: Positive = 100  # steps
    # For VisDial only. Its batches and validations count dialogs, and its accuracy is the MRR.
    alignment: bool = True  # whether the caption's auxiliary loss counts
    negatives: Annotated[int, Field(ge=0)] = 1  # drawn for a round, if the data lists no options
    least_count: Positive = 5  # of a word in the train split; a rarer one is unknown
    answers: Positive = 3_000  # the commonest are kept, for run and ask to choose from
    # Later keys stand last, so that positional arguments keep their places.
    new_generator: bool = False  # whether to leave out the generator of a model to start from
    text_only: bool = False  # whether the generator learns alone, with no image and no answer
    map_supervision: bool = False  # whether the data's maps and objects are targets
    views: Annotated[int, Field(ge=0, le=64)] = 0  # warped copies of an image, to learn regions on
    mirror: bool = True  # whether every other one is mirrored
    anchor: Annotated[float, Field(ge=0)] = 1.0  # how firmly a photo model keeps its weights
    # For rounds that have an answer and no program.
    candidates: Annotated[int, Field(ge=0, le=256)] = 8  # programs tried; 0 leaves such rounds out
    warm_start: Annotated[int, Field(ge=0)] = 200  # the steps that pass before they count
    labelled_images: Annotated[int, Field(ge=0)] | None = None  # the others' programs are withheld
    # For VisDial only.
    dense: Fraction = 0  # the share of the answer loss that is on dense labels
    # Whether a CPU that has bfloat16 uses it: for the CNN, or for VisDial's modules.
    bf16_on_cpu: bool = False
    printed: Fraction = 0  # the share of MNIST Dialog's digits that are set in a font instead
    # For MNIST Dialog with `practice`. Above 1, one in so many images keeps its dialogs. The other
    # dialogs, and those for practice, keep only rounds like Count(Find[7]), which teach the CNN.
    dialogs_every: Positive = 1
    optimizer: Literal["adamw", "muon"] = "adamw"  # for the encoder's and the modules' matrices


@dataclass(frozen=True, config=STRICT)
class Config:
    """The `model` and `training` sections of a preset or a `--config` file."""

    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()

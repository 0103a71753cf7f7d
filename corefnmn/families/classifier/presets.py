"""The named settings for `nmn train --preset` on grids. docs/training.md describes them."""

from dataclasses import replace

from corefnmn.core.config import Config, ModelConfig, TrainingConfig

_SMALL = ModelConfig(
    channels=(16, 16, 32, 32, 48),
    feature_size=64,
    generator=True,
    generator_size=64,
    generator_layers=1,
)
PRESETS = {
    "digits": Config(ModelConfig(generator=True)),
    "small": Config(
        _SMALL,
        TrainingConfig(steps=1_000, batch_size=16, validate_every=250, validation_images=500),
    ),
    "fast": Config(
        _SMALL,
        TrainingConfig(
            steps=1_500,
            batch_size=16,
            learning_rate=3e-3,
            warmup=0.1,
            warp=0.7,
            degrade=0,
            wordings=0,
            validate_every=500,
        ),
    ),
    "faster": Config(
        _SMALL,
        TrainingConfig(
            steps=640,
            batch_size=32,
            learning_rate=8e-3,
            warmup=0.05,
            warp=0.6,
            degrade=0,
            wordings=0,
            validate_every=640,
            dialogs_every=3,
            optimizer="muon",
        ),
    ),
    "own": Config(
        replace(_SMALL, logic="product"),
        TrainingConfig(
            steps=2_000,
            batch_size=64,
            learning_rate=1e-3,  # faster, and a Find can saturate before the rest has learned
            warmup=0.1,
            warp=0,
            degrade=0,
            wordings=32,
            written=0.5,
            validate_every=250,
        ),
    ),
    "pretrained": Config(
        ModelConfig(
            logic="product",
            grid=(8, 8),
            encoder="pretrained",
            generator=True,
            generator_size=128,
            generator_layers=1,
            bidirectional=True,
            attention_size=32,
            max_modules=24,
            text_encoder="sentence-transformers/all-MiniLM-L6-v2",
        ),
        TrainingConfig(
            steps=1_600,
            batch_size=8,
            learning_rate=3e-3,
            warmup=0.05,
            wordings=48,
            written=1,
            map_supervision=True,
            views=4,
            validate_every=400,
        ),
    ),
    "paper": Config(
        replace(_SMALL, library="paper", equations="table", text_size=32),
        TrainingConfig(
            steps=3_000,
            batch_size=16,
            warmup=0.03,
            warp=0.5,
            degrade=0,
            practice=False,
            wordings=0,
            written=0.75,
        ),
    ),
    "paper-release": Config(
        ModelConfig(library="paper", hidden_size=128, generator=True, generator_size=64),
        TrainingConfig(learning_rate=5e-3, practice=False, wordings=0, written=0.5),
    ),
}
# What `faster` once named, and still does for a run that began so.
FORMER_FASTER = Config(
    _SMALL,
    TrainingConfig(
        steps=900,
        batch_size=28,
        learning_rate=5e-3,
        warmup=0.15,
        warp=0.6,
        degrade=0,
        wordings=0,
        validate_every=900,
        bf16_on_cpu=True,
    ),
)

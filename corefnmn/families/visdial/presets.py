"""The named settings for `nmn train --preset` on VisDial. docs/settings.md describes them."""

from dataclasses import replace

from corefnmn.core.config import Config, ModelConfig, TrainingConfig

ANSWER_BEAMS = 5
_VISDIAL = ModelConfig(
    library="paper",
    generator=True,
    memory=True,
    decoder="discriminative",
    answer_beams=ANSWER_BEAMS,  # which count once the decoder is set to generative
)
PRESETS = {
    "small": Config(
        replace(_VISDIAL, text_size=128, hidden_size=128, generator_size=128, generator_layers=1),
        TrainingConfig(
            steps=1_500,
            batch_size=32,
            learning_rate=4e-3,
            warmup=0.05,
            written=0.5,
            validate_every=250,
            validation_images=500,
        ),
    ),
    "paper": Config(
        replace(_VISDIAL, text_size=300, hidden_size=1024, generator_size=512, word_path=False),
        TrainingConfig(
            steps=60_000, batch_size=32, learning_rate=1e-4, written=0.5, validate_every=2_000
        ),
    ),
}
# The preset `dense`, whose model is always that of `--init`.
DENSE_RECIPE = TrainingConfig(
    steps=300,
    batch_size=32,
    learning_rate=3e-4,
    warmup=0.1,
    written=0.5,
    validate_every=50,
    log_every=25,
    dense=1,
)

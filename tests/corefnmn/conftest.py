"""Tiny random stand-ins for the pretrained networks."""

import json
import string

import pytest
import torch
from safetensors.torch import save_file

TOWER = {"hidden_size": 64, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2}
VISION = TOWER | {"image_size": 32, "patch_size": 8}


def write_detector(folder):
    import transformers

    letters = [*string.ascii_lowercase, *(f"{c}</w>" for c in string.ascii_lowercase)]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    ends = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    text = TOWER | ends | {"vocab_size": len(tokens), "max_position_embeddings": 40}
    config = transformers.OwlViTConfig(text_config=text, vision_config=VISION, projection_dim=64)
    transformers.OwlViTForObjectDetection(config).save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")


def write_describer(folder):
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokens = ["</s>", "?", *string.ascii_lowercase]
    text = TOWER | {"vocab_size": len(tokens), "max_position_embeddings": 40}
    text |= {"bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0}
    config = transformers.SiglipConfig(text_config=text, vision_config=VISION)
    transformers.SiglipModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, [], unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "</s>"}')


def write_word_pieces(folder):
    """A vocabulary for BERT's tokenizer, which spells out all but a few words."""
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "?", "'", "yes", "no", *letters]
    tokens += [f"##{letter}" for letter in letters]
    folder.mkdir()
    (folder / "vocab.txt").write_text("\n".join(tokens))
    return len(tokens)


def write_vqa(folder):
    import transformers

    text = TOWER | {"vocab_size": write_word_pieces(folder), "encoder_hidden_size": 64}
    text |= {"bos_token_id": 4, "sep_token_id": 3, "initializer_range": 0.3}
    config = transformers.BlipConfig(
        text_config=text, vision_config=VISION | {"initializer_range": 0.3}, initializer_range=0.3
    )
    transformers.BlipForQuestionAnswering(config).save_pretrained(folder)


def write_text_encoder(folder):
    import transformers

    sizes = TOWER | {"hidden_size": 384, "vocab_size": write_word_pieces(folder)}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(folder)


@pytest.fixture(scope="session")
def tiny_photo(tmp_path_factory):
    """A model folder."""
    folder = tmp_path_factory.mktemp("photo")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        write_detector(folder / "owl"), write_describer(folder / "siglip")
        write_vqa(folder / "blip"), write_text_encoder(folder / "bert")
    settings = {"detector": "owl", "vqa": "blip", "text_encoder": "bert"}
    settings |= {"least_logit": -1e6, "bf16": False}
    config = {"format": "corefnmn-photo", "version": 2, "model": settings}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def old_photo(tiny_photo):
    """A model folder of version 1, whose modules have only the detector and the describer."""
    settings = {"detector": "../owl", "describer": "../siglip", "least_logit": -1e6}
    config = {"format": "corefnmn-photo", "version": 1, "model": settings}
    (tiny_photo / "old").mkdir()
    (tiny_photo / "old" / "config.json").write_text(json.dumps(config))
    return tiny_photo / "old"


@pytest.fixture(scope="session")
def make_vgg():
    """Writes a random VGG-16 of 8 channels to a folder, with timm's names."""

    def make(folder, seed=0, gain=1.0):
        rng, weights = torch.Generator().manual_seed(seed), {"head.fc.bias": torch.zeros(3)}
        for layer in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
            kernel = torch.randn(8, 8 if layer else 3, 3, 3, generator=rng) / 5
            weights[f"features.{layer}.weight"] = kernel * gain
            weights[f"features.{layer}.bias"] = torch.full((8,), 0.1)
        folder.mkdir(exist_ok=True)
        save_file(weights, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps({"architecture": "vgg16"}))
        return folder

    return make


@pytest.fixture
def vgg(make_vgg, tmp_path):
    return make_vgg(tmp_path / "vgg")

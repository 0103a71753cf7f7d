"""Builds each supported architecture from a folder of weights. No file in it can run code.

`_BUILDERS` lists the kinds. A grid is the last layer: a ResNet's last stage, VGG's fifth pooling,
or a transformer's patch tokens. timm's weights are read without timm. Real weights have been run
for the aliases other than vgg16 and resnet152, and for google/vit-base-patch16-224,
timm/resnet18.a1_in1k and timm/resnet50.a1_in1k.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from corefnmn.backbones.hub import import_optional
from corefnmn.backbones.pretrained import Config, pretrained
from nmn_lang.errors import NmnError, shortened

_PAPER_IMAGE_SIZE = 448  # a 14x14 grid from a convnet
_VGG16_STAGES = (2, 2, 3, 3, 3)  # convolutions before each pooling


@dataclass(frozen=True)
class Network:
    """A loaded backbone, with the function that gives its grid of features."""

    module: nn.Module
    run: Callable[[Tensor], Tensor]  # [B, 3, S, S] -> [B, H, W, dim]
    dim: int
    stride: int  # the side of one grid cell, in pixels
    image_size: int  # the side of its input, unless the user gives another


def builder_for(name: str, config: Config) -> Callable[[Path, Config], Network]:
    """The function that builds the architecture which `config` names."""
    kind = str(config.get("architecture") or config.get("model_type"))  # timm's key; transformers'
    if kind not in _BUILDERS:
        hint = f"the kinds are {', '.join(_BUILDERS)}"
        raise NmnError(f"the backbone {name} is of the kind '{shortened(kind)}'", hint=hint)
    return _BUILDERS[kind]


def _vgg16(folder: Path, config: Config) -> Network:
    """VGG-16 up to its fifth pooling, with layers numbered as in torchvision and timm."""
    with safe_open(folder / "model.safetensors", "pt") as file:
        names = [name for name in file.keys() if name.startswith("features.")]  # noqa: SIM118
        weights = {name.removeprefix("features."): file.get_tensor(name) for name in names}
    stack, dim = nn.Sequential(), 3
    for convolutions in _VGG16_STAGES:
        for _ in range(convolutions):
            before, dim = dim, len(weights[f"{len(stack)}.weight"])
            stack.extend([nn.Conv2d(before, dim, 3, padding=1), nn.ReLU(inplace=True)])
        stack.append(nn.MaxPool2d(2))
    stack.load_state_dict(weights)
    return Network(
        stack,
        lambda x: stack(x).permute(0, 2, 3, 1),
        dim=dim,
        stride=32,
        image_size=_PAPER_IMAGE_SIZE,
    )


def _resnet(folder: Path, config: Config) -> Network:
    return _from_resnet(pretrained("ResNetModel", folder, config))


def _timm_resnet(folder: Path, config: Config) -> Network:
    """Load timm's ResNet weights into transformers' ResNet, which differs only in names."""
    weights = load_file(folder / "model.safetensors")
    last = 3 if "layer1.0.conv3.weight" in weights else 2
    blocks = [[n for n in weights if re.match(rf"layer{s}\.\d+\.conv{last}", n)] for s in "1234"]
    transformers = import_optional("transformers")
    resnet_config = transformers.ResNetConfig(
        embedding_size=len(weights["conv1.weight"]),
        hidden_sizes=[len(weights[stage[0]]) for stage in blocks],
        depths=[len(stage) for stage in blocks],
        layer_type="bottleneck" if last == 3 else "basic",
    )
    model = transformers.ResNetModel(resnet_config)
    model.load_state_dict(
        {_timm_to_transformers(n): w for n, w in weights.items() if not n.startswith("fc.")}
    )
    return _from_resnet(model)


def _timm_to_transformers(name: str) -> str:
    """Translate the name of a ResNet parameter."""
    name = re.sub(r"^conv1", "embedder.embedder.convolution", name)
    name = re.sub(r"^bn1", "embedder.embedder.normalization", name)
    name = re.sub(r"^layer(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers", name)
    name = re.sub(r"conv(\d)", lambda m: f"layer.{int(m[1]) - 1}.convolution", name)
    name = re.sub(r"bn(\d)", lambda m: f"layer.{int(m[1]) - 1}.normalization", name)
    name = name.replace("downsample.0", "shortcut.convolution")
    return name.replace("downsample.1", "shortcut.normalization")


def _from_resnet(model: Any) -> Network:
    """Use the output of a ResNet's last stage as the grid."""

    def run(pixels: Tensor) -> Tensor:
        maps: Tensor = model(pixels).last_hidden_state
        return maps.permute(0, 2, 3, 1)

    config = model.config
    stride = 2 ** (1 + len(config.depths) + config.downsample_in_first_stage)
    return Network(
        model, run, dim=config.hidden_sizes[-1], stride=stride, image_size=_PAPER_IMAGE_SIZE
    )


def _dinov2(folder: Path, config: Config) -> Network:
    kind = "Dinov2Model" if config["model_type"] == "dinov2" else "Dinov2WithRegistersModel"
    model = pretrained(kind, folder, config)
    return _from_vision_transformer(
        model, 16 * model.config.patch_size
    )  # its own 518 pixels give 1,369 cells


def _siglip(folder: Path, config: Config) -> Network:
    vision = config.get("vision_config", config) | {"vision_use_head": False}
    model = pretrained("SiglipVisionModel", folder, vision)
    return _from_vision_transformer(model, model.config.image_size, interpolate_pos_encoding=True)


def _vit(folder: Path, config: Config) -> Network:
    model = pretrained("ViTModel", folder, config, add_pooling_layer=False)
    return _from_vision_transformer(model, model.config.image_size, interpolate_pos_encoding=True)


def _from_vision_transformer(model: Any, image_size: int, **options: bool) -> Network:
    """Use a vision transformer's patch tokens as the grid."""
    patch = model.config.patch_size

    def run(pixels: Tensor) -> Tensor:
        side = pixels.shape[-1] // patch
        tokens: Tensor = model(pixels, **options).last_hidden_state
        patches = tokens[:, -side * side :]  # class and register tokens come first
        return patches.reshape(len(tokens), side, side, -1)

    return Network(
        model,
        run,
        dim=model.config.hidden_size,
        stride=patch,
        image_size=image_size // patch * patch,
    )


_BUILDERS: dict[str, Callable[[Path, Config], Network]] = {
    "dinov2": _dinov2,
    "dinov2_with_registers": _dinov2,
    "siglip": _siglip,
    "siglip_vision_model": _siglip,
    "vit": _vit,
    "resnet": _resnet,
    **{f"resnet{depth}": _timm_resnet for depth in (18, 34, 50, 101, 152)},
    "vgg16": _vgg16,
}

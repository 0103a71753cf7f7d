import json
import re
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from corefnmn.backbones import hub
from corefnmn.backbones.backbone import Backbone
from nmn_lang.errors import NmnError

SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = SMALL | {"image_size": 32, "patch_size": 16}
RESNET = {"embedding_size": 4, "hidden_sizes": [8, 8, 8, 8], "depths": [2, 1, 1, 1]}
MEAN, STD = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0.5, 0.25, 0.4])


def saved(folder, kind, **settings):
    import transformers

    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**settings)).eval()
    model.save_pretrained(folder)
    statistics = {"image_mean": MEAN.tolist(), "image_std": STD.tolist()}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
    return model


def pixels(size):
    rng = torch.Generator().manual_seed(0)
    return torch.randint(256, (2, size, size, 3), dtype=torch.uint8, generator=rng)


def change(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize(
    ("kind", "settings", "inner", "skipped"),
    [
        ("ResNetForImageClassification", RESNET, "resnet", None),
        ("Dinov2Model", VIT, "", 1),
        ("Dinov2WithRegistersModel", VIT | {"num_register_tokens": 2}, "", 3),
        ("ViTForImageClassification", VIT, "vit", 1),
        ("SiglipModel", {"vision_config": VIT, "text_config": SMALL}, "vision_model", 0),
    ],
)
def test_the_grid_is_the_networks_own_last_layer(tmp_path, kind, settings, inner, skipped):
    model = saved(tmp_path, kind, **settings).get_submodule(inner)
    backbone = Backbone(tmp_path, 64, "cpu")
    scaled = ((pixels(64) / 255 - MEAN) / STD).permute(0, 3, 1, 2)
    if skipped is None:
        expected = model(scaled).last_hidden_state.permute(0, 2, 3, 1)
    else:
        options = {} if "Dinov2" in kind else {"interpolate_pos_encoding": True}
        expected = model(scaled, **options).last_hidden_state[:, skipped:].unflatten(1, (4, 4))
    assert (*backbone.grid, backbone.dim) == expected.shape[1:]
    torch.testing.assert_close(backbone(pixels(64)), expected)


@pytest.mark.parametrize("layer_type", ["basic", "bottleneck"])
def test_a_resnet_with_timms_names_is_the_same_network(tmp_path, layer_type):
    model = saved(tmp_path, "ResNetModel", **RESNET, layer_type=layer_type)
    expected = Backbone(tmp_path, 64, "cpu")
    weights = {"fc.bias": torch.zeros(3)}
    for name, tensor in model.state_dict().items():
        numbers = [int(n) for n in re.findall(r"\d", name)]
        layer, is_conv = "conv" if "convolution" in name else "bn", "convolution" in name
        if not numbers:
            prefix = f"{layer}1"
        else:
            part = f"downsample.{1 - is_conv}" if "shortcut" in name else f"{layer}{numbers[2] + 1}"
            prefix = f"layer{numbers[0] + 1}.{numbers[1]}.{part}"
        weights[f"{prefix}.{name.rpartition('.')[2]}"] = tensor
    timm = tmp_path / "timm"  # `expected` has its own file mapped, so that one must stay as it is
    timm.mkdir()
    save_file(weights, timm / "model.safetensors")
    (timm / "config.json").write_text('{"architecture": "resnet50"}')
    shutil.copy(tmp_path / "preprocessor_config.json", timm)
    found = Backbone(timm, 64, "cpu")
    assert found.weights == expected.weights
    torch.testing.assert_close(found(pixels(64)), expected(pixels(64)))


def test_vgg_gives_the_papers_grid_and_it_lies_over_the_picture(vgg):
    backbone = Backbone(vgg, device="cpu")
    assert (backbone.image_size, backbone.grid, backbone.dim) == (448, (14, 14), 8)
    pair = torch.zeros(2, 448, 448, 3, dtype=torch.uint8)
    pair[1, :32, -32:] = 255
    plain, marked = backbone(pair)
    rows, columns = ((plain - marked).abs().sum(-1) > 1e-4).nonzero().T
    assert rows.max() <= 3
    assert columns.min() >= 10
    with pytest.raises(NmnError, match="takes uint8"):
        backbone(pair.float())


def test_loading_leaves_the_random_stream_alone(vgg):
    before = torch.get_rng_state()
    Backbone(vgg, device="cpu")
    assert torch.equal(torch.get_rng_state(), before)


def test_names():
    assert hub.full_name("ResNet-152") == hub.full_name("resnet152") == "microsoft/resnet-152"
    assert hub.full_name("vgg16") == "timm/vgg16.tv_in1k"
    with pytest.raises(NmnError, match=r"(?s)neither a folder.*resnet50"):
        Backbone("resnet5")


def test_a_failed_download_says_what_to_do(monkeypatch):
    def fail(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.HfApi.repo_info", fail)
    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with pytest.raises(NmnError, match=r"(?s)nobody/nothing.*no route.*give a folder"):
        Backbone("nobody/nothing")


@pytest.mark.parametrize("size", [0, 100, 4096])
def test_a_size_that_cells_do_not_tile_is_refused(vgg, size):
    with pytest.raises(NmnError, match="a multiple of 32"):
        Backbone(vgg, size)


def test_weights_that_do_not_fit_are_never_left_random(tmp_path):
    saved(tmp_path, "Dinov2Model", **VIT)
    change(tmp_path, hidden_size=4)
    with pytest.raises(NmnError, match="does not fit"):
        Backbone(tmp_path)
    change(tmp_path, hidden_size=8, num_hidden_layers=2)
    with pytest.raises(NmnError, match=r"lacks 'encoder\.layer.*1"):
        Backbone(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(NmnError, match="cannot load the backbone"):
        Backbone(tmp_path)


def test_pickles_and_a_folders_own_code_are_left_alone(tmp_path):
    saved(tmp_path, "Dinov2Model", **VIT)
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    change(tmp_path, auto_map={"AutoModel": "own.Own"}, attn_implementation="own")
    assert Backbone(tmp_path).grid == (16, 16)
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(NmnError, match=r"has no model\.safetensors"):
        Backbone(tmp_path)
    change(tmp_path, model_type="own")
    with pytest.raises(NmnError, match="of the kind 'own'"):
        Backbone(tmp_path)


def test_without_transformers_the_message_has_the_remedy(vgg, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    change(vgg, architecture=None, model_type="resnet")
    with pytest.raises(NmnError, match=r"pip install .corefnmn\[features\]"):
        Backbone(vgg)

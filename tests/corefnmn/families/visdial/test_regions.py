"""Adaptive bottom-up features, in which images differ in their number of regions."""

import pickle

import h5py
import numpy as np
import torch
from torch.testing import assert_close

import corefnmn
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.families.visdial import scoring
from corefnmn.families.visdial.compatibility import require_fit
from corefnmn.nn.modes import evaluating


def write_adaptive(path, most):
    rng = np.random.default_rng(0)
    ends = np.cumsum([0, *rng.integers(2, most + 1, 446)])
    with h5py.File(path, "w") as file:
        file["image_features"] = rng.random((ends[-1], 6), np.float32)
        file["spatial_features"] = rng.random((ends[-1], 6), np.float32)
        file["pos_boxes"] = np.stack([ends[:-1], ends[1:]], 1)
    table = path.with_name(f"{path.stem}_imgid2idx.pkl")
    table.write_bytes(pickle.dumps({image: image for image in range(446)}))
    return [path]


def test_a_model_trains_on_them_and_never_reads_the_padding(variant, fit, tmp_path, monkeypatch):
    model = fit(variant(features=write_adaptive(tmp_path / "a.hdf5", most=7)))
    fewer = variant(name="fewer", features=write_adaptive(tmp_path / "b.hdf5", most=4))
    assert (model.config.regions, corefnmn.evaluate(fewer, model).questions) == (7, 6)

    def contexts():
        lines, ids = split.lines(np.arange(8)), split.image_ids[[range(8), range(1, 9)]]
        with evaluating(model.network):
            return scoring.forward(model.network, split, lines, ids, "gold")[1].contexts

    def with_noise(features, boxes, valid):
        return stored(features.where(valid[..., None], torch.randn_like(features)), boxes, valid)

    split, stored = VisDial(fewer, "valid"), model.encoder.stored
    require_fit(model.network, split)
    plain = contexts()
    monkeypatch.setattr(model.encoder, "stored", with_noise)
    assert_close(contexts(), plain, rtol=0, atol=0)

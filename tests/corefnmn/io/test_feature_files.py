import json
import multiprocessing
import os
import pickle
import tracemalloc
from collections import OrderedDict

import h5py
import numpy as np
import pytest

from corefnmn.io.features.store import FeatureFiles
from nmn_lang.errors import NmnError

REGIONS = np.arange(3 * 2 * 5, dtype=np.float32).reshape(3, 2, 5)
PLAIN = {"features": REGIONS, "image_id": [30, 10, 20]}
OURS = {"format": "corefnmn-features", "version": 1, "backbone": "a/b", "image_size": 64}


@pytest.fixture
def put(tmp_path):
    def put(datasets, name="f.h5", **attributes):
        with h5py.File(tmp_path / name, "w") as file:
            file.update(datasets)
            file.attrs.update(attributes)
        return tmp_path / name

    return put


def test_regions_come_by_id_from_several_files(put):
    other = put({"features": -REGIONS[:1], "image_ids": [15.0]}, "g.h5")
    found = FeatureFiles([put(PLAIN), other])
    assert (found.dim, found.positions, found.grid, found.backbone) == (5, 2, None, None)
    assert [n in found for n in (10, np.int64(15), 11, 31, 2**70)] == [1, 1, 0, 0, 0]
    batch = found.read([20, 15, 30, 20])
    assert batch.dtype == np.float16
    assert (batch == [REGIONS[2], -REGIONS[0], REGIONS[0], REGIONS[2]]).all()
    assert (found.read([]).shape, found.boxes([10])) == ((0, 2, 5), None)
    with pytest.raises(NmnError, match=r"image 11 has no features in .*f\.h5"):
        found.read([10, 11])


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_grids_go_row_by_row_with_channels_first_or_last(put, axes):
    grids = np.arange(2 * 2 * 7).reshape(1, 2, 2, 7)
    found = FeatureFiles([put({"features": grids.transpose(axes), "image_id": [4]})])
    assert (found.grid, found.dim) == ((2, 2), 7)
    assert (found.read([4])[0, 1] == grids[0, 0, 1]).all()


@pytest.mark.parametrize(
    ("scale", "sizes", "reach"),
    [
        ([1, 1, 1, 1], {}, 0.5),
        ([200, 100, 200, 100], {"image_w": [200] * 3, "image_h": [100] * 3}, 0.5),
        ([200, 100, 200, 100], {}, 1),
    ],
)
def test_boxes_become_fractions(put, scale, sizes, reach):
    boxes = np.tile([[0, 0.2, 1, 0.6], [0.4, 0, 0.8, 1]], (3, 1, 1))
    found = FeatureFiles([put(PLAIN | sizes | {"boxes": boxes * 0.5 * scale})]).boxes([10])
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, boxes[:1] * reach, rtol=1e-6)


@pytest.mark.parametrize(
    ("datasets", "attributes", "message"),
    [
        ({"image_id": [1]}, {}, "needs features"),
        ({"features": REGIONS}, {}, "needs image_id or image_ids"),
        (PLAIN | {"image_id": [1, 2]}, {}, "for each of its 3 rows"),
        (PLAIN | {"image_id": [1, 2, 2.5]}, {}, "whole numbers"),
        (PLAIN | {"image_id": [1, 2, 1]}, {}, "image 1 is twice"),
        (PLAIN | {"boxes": np.zeros((3, 9, 4))}, {}, "boxes must have shape"),
        (PLAIN | {"finished": [0]}, OURS, "is unfinished"),
        (PLAIN, OURS | {"version": 9}, "has format version 9"),
        (PLAIN, OURS, "is damaged"),
    ],
)
def test_a_faulty_file_is_refused_by_name(put, datasets, attributes, message):
    with pytest.raises(NmnError, match=message) as raised:
        FeatureFiles([put(datasets, **attributes)])
    assert "f.h5" in str(raised.value)


def test_truncated_foreign_and_absent_files(put):
    path = put(PLAIN)
    for content, message in ((path.read_bytes()[:-9], "is truncated"), (b"{}", "not an HDF5")):
        path.write_bytes(content)
        with pytest.raises(NmnError, match=message):
            FeatureFiles([path])
    with pytest.raises(NmnError, match="no such file"):
        FeatureFiles([path.with_name("absent.h5")])


def test_a_file_that_links_to_another_is_read_while_the_user_has_it_open(put):
    put(PLAIN, "g.h5")
    path = put(PLAIN | {"features": h5py.ExternalLink("g.h5", "features")}, format="mine")
    with h5py.File(path):
        assert (FeatureFiles([path]).read([10]) == REGIONS[1]).all()


def test_files_that_do_not_belong_together(put):
    one = put(PLAIN | {"finished": [1]}, **OURS, weights="1")
    for datasets, weights, message in (
        (PLAIN, "1", r"image 10 is in .*f\.h5 and again in .*g\.h5"),
        (PLAIN, "2", "weights 1.*weights 2"),
        (PLAIN | {"features": REGIONS[..., :4]}, "1", "of 5 numbers.*of 4 numbers"),
    ):
        other = put(datasets | {"finished": [1]}, "g.h5", **OURS, weights=weights)
        with pytest.raises(NmnError, match=message):
            FeatureFiles([one, other])


def test_numbers_that_half_precision_cannot_hold_are_refused(put):
    with pytest.raises(NmnError, match=r"image 20 .* too large"):
        FeatureFiles([put(PLAIN | {"features": REGIONS * 3000})]).read([30, 10, 20])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_is_read_after_a_fork_and_a_pickle(put):
    found = FeatureFiles([put(PLAIN)])
    found.read([10])
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(found.read([20])))
    child.start()
    assert ours.poll(20)
    assert (ours.recv() == REGIONS[2]).all()
    child.join()
    assert (found.read([30]) == REGIONS[0]).all()
    assert (pickle.loads(pickle.dumps(found)).read([10]) == REGIONS[1]).all()


def test_a_file_that_was_replaced_is_not_read_by_the_old_rows(put):
    found = FeatureFiles([put(PLAIN)])
    put(PLAIN | {"image_id": [10, 20, 30]}, "g.h5").replace(found.paths[0])
    with pytest.raises(NmnError, match="replaced"):
        found.read([10])


def test_a_large_file_stays_on_disk(put):
    path = put({"image_id": np.arange(1000)})
    with h5py.File(path, "r+") as file:
        file.create_dataset("features", (1000, 36, 2048), "f4")  # 295 MB, none of it written
    tracemalloc.start()
    FeatureFiles([path]).read([999, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


def test_regions_with_boxes_do_not_go_with_regions_without(put):
    other = put({"features": REGIONS[:1], "image_id": [1], "boxes": np.zeros((1, 2, 4))}, "g.h5")
    with pytest.raises(NmnError, match="the other 2 regions with boxes"):
        FeatureFiles([put(PLAIN), other])


PIXELS = np.array([[[0, 0, 50, 20], [10, 5, 100, 40]]] * 3, np.float32)
FRACTIONS = PIXELS / [200, 80, 200, 80]
ROWS = {30: 0, 10: 1, 20: 2}
PYTHON_2 = b"(dp0\nS'30'\np1\nI0\nsI10\nI1\nsL20L\nI2\ns."


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("val36_imgid2idx.pkl", pickle.dumps(ROWS)),
        ("val36_imgid2idx.pkl", pickle.dumps(OrderedDict(ROWS))),
        ("val36_imgid2idx.pkl", PYTHON_2),
        ("val36_imgid2idx.json", json.dumps({"30": 0, "COCO_val2014_010.jpg": 1, 20: 2}).encode()),
    ],
)
def test_bottom_up_files_take_their_ids_from_the_table_beside_them(put, name, table):
    spatial = np.concatenate([FRACTIONS, FRACTIONS[..., 2:] - FRACTIONS[..., :2]], 2)
    datasets = {"image_features": REGIONS, "image_bb": PIXELS, "spatial_features": spatial}
    path = put(datasets, "val36.hdf5")
    path.with_name(name).write_bytes(table)
    found = FeatureFiles([path])
    assert (found.read([20, 30, 10]) == REGIONS[[2, 0, 1]]).all()
    np.testing.assert_allclose(found.boxes([10]), FRACTIONS[:1])
    assert found.valid([10]) is None


def test_beside_features_only_boxes_are_boxes(put):
    path = put(PLAIN | {"image_bb": PIXELS, "spatial_features": np.ones((3, 7, 7, 5))})
    assert FeatureFiles([path]).boxes([10]) is None


def test_adaptive_regions_are_padded_to_the_most_of_any_file(put):
    flat = {"image_features": REGIONS.reshape(6, 5), "image_bb": FRACTIONS.reshape(6, 4)}
    one = put(flat | {"pos_boxes": [[0, 1], [1, 3], [0, 0]]}, "train_btmup_f.hdf5")
    one.with_name("train_imgid2idx.pkl").write_bytes(pickle.dumps(ROWS))
    other = put(flat | {"pos_boxes": [[3, 6]], "image_id": [7]})
    found = FeatureFiles([one, other])
    assert (found.positions, found.grid, found.image_ids.tolist()) == (3, None, [7, 10, 30])
    valid = found.valid([30, 10, 7])
    assert valid.sum(1).tolist() == [1, 2, 3]
    for padded, whole in zip((found.read, found.boxes), flat.values(), strict=True):
        np.testing.assert_allclose(padded([30, 10, 7])[valid], whole)
        assert not padded([30, 10, 7])[~valid].any()
    found.pad_to(5)
    assert found.read([7]).shape == (1, 5, 5)
    with pytest.raises(NmnError, match=r"row 1 of pos_boxes is \[1, 7\]"):
        FeatureFiles([put(flat | {"pos_boxes": [[0, 1], [1, 7]], "image_id": [1, 2]}, "g.h5")])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pickle.dumps({1: 3}), "gives image 1 the row 3"),
        (pickle.dumps({1: 0, 2: 0}), "images 1 and 2 the same row"),
        (pickle.dumps({"cat": 0}), "'cat' is no image id"),
        (pickle.dumps({1, 2, 3}), "must map each image's id"),
        (pickle.dumps(ROWS)[:-5], "truncated or damaged"),
    ],
)
def test_a_faulty_table_of_ids_is_refused_by_name(put, table, message):
    path = put({"image_features": REGIONS})
    path.with_name("f_imgid2idx.pkl").write_bytes(table)
    with pytest.raises(NmnError, match=rf"f_imgid2idx\.pkl.*{message}"):
        FeatureFiles([path])


def test_a_pickled_table_runs_no_code(put, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "f_imgid2idx.pkl").write_bytes(pickle.dumps({1: MakesAFolder()}))
    with pytest.raises(NmnError, match="mkdir, and loading never runs code"):
        FeatureFiles([put({"image_features": REGIONS})])
    assert not (tmp_path / "made").exists()

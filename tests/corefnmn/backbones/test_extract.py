import logging
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from corefnmn.backbones.backbone import Backbone
from corefnmn.io.features.sources import image_id
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.images import read_image
from nmn_lang.errors import NmnError

IDS = [3, 10, 42, 43, 500]
COMMAND = "features in --size 64 --batch-size 2 --device cpu"
FILES = {"--out": "f.h5", "--backbone": "vgg"}
KILLED_IN_THE_SECOND_BATCH = """
import os, signal, sys
from corefnmn.cli.app import main
from corefnmn.io.features import writer

def put(self, name, row, value, put=writer.Writer._put):
    if (name, row) == ("image_id", 3):
        os.kill(os.getpid(), signal.SIGKILL)
    put(self, name, row, value)

writer._SECONDS_BETWEEN_SAVES, writer.Writer._put = 0, put
main(sys.argv[1:])
"""


def draw(number, seed=0):
    rng = np.random.default_rng([number, seed])
    picture = rng.integers(256, size=(20 + seed, 50, 3), dtype=np.uint8)
    Image.fromarray(picture).save(f"in/val2014_{number}.png")


@pytest.fixture
def run(nmn, vgg, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number in IDS:
        draw(number)
    return lambda *more: nmn(*arguments(*more))


def arguments(*more):
    files = (part for pair in FILES.items() if pair[0] not in more for part in pair)
    return [*COMMAND.split(), *files, *more]


def assert_right(*paths, ids=IDS):
    found = FeatureFiles(paths)
    assert found.image_ids.tolist() == ids
    backbone = Backbone(found.backbone, found.image_size, "cpu")
    pixels = np.stack([read_image(f"in/val2014_{n}.png", (64, 64)).pixels for n in ids])
    expected = backbone(torch.from_numpy(pixels)).flatten(1, 2).numpy()
    assert not np.allclose(expected[0], expected[1], rtol=0.01)
    np.testing.assert_allclose(found.read(ids), expected, rtol=1e-3, atol=1e-4)


def test_the_file_holds_what_the_backbone_gives(run, caplog):
    with caplog.at_level(logging.INFO):
        result = run()
    assert (result.status, result.out) == (0, "f.h5: 5 images (5 new), 0.0 MB\n")
    assert "2x2x8 each, 0.0 MB in all" in caplog.text
    assert_right("f.h5")
    assert "(0 new)" in run().out


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_every_image_once_counting_from_either(run, first):
    for index in range(first, first + 3):
        assert run("--shard", f"{index}/3", "--out", f"{index}.h5").status == 0
    assert_right(*Path().glob("*.h5"))


@pytest.mark.parametrize(("shard", "status"), [("3/2", 2), ("0/0", 2), ("one", 2), ("7/9", 1)])
def test_shards_that_cannot_be(run, shard, status):
    assert run("--shard", shard).status == status


def test_it_goes_on_after_a_kill(run):
    script = [sys.executable, "-c", KILLED_IN_THE_SECOND_BATCH, *arguments()]
    assert subprocess.run(script, capture_output=True).returncode == -signal.SIGKILL
    with pytest.raises(NmnError, match="unfinished"):
        FeatureFiles(["f.h5"])
    assert "5 images (2 new)" in run("--batch-size", 1).out
    assert_right("f.h5")


def test_unreadable_images_are_named_left_out_and_added_once_mended(run, caplog):
    for number in (3, 10, 43):  # a whole batch, and part of one
        Path(f"in/val2014_{number}.png").write_text("no image")
    result = run()
    assert result.status == 1
    assert "lacks 3 of the images" in result.err
    assert [n for n in IDS if f"val2014_{n}.png" in caplog.text] == [3, 10, 43]
    assert_right("f.h5", ids=[42, 500])
    for number in (3, 10, 43):
        draw(number)
    assert "5 images (3 new)" in run().out
    assert_right("f.h5")


def test_changed_settings_are_refused_and_nothing_is_lost(run, make_vgg):
    def refusal(*more):
        result = run(*more)
        assert (result.status, Path("f.h5").read_bytes()) == (1, before)
        return result.err

    run()
    before = Path("f.h5").read_bytes()
    assert "--size 64" in refusal("--size", 32)
    assert "--shard 1/1" in refusal("--shard", "1/2")
    assert "a multiple of 32" in refusal("--size", 33, "--force")
    draw(42, seed=1)
    assert "another in/val2014_42.png" in refusal()
    draw(7)
    assert "other images" in refusal()
    make_vgg(Path("vgg"), seed=1)
    assert "other weights" in refusal()
    assert run("--force").status == 0
    assert_right("f.h5", ids=sorted([*IDS, 7]))


def test_another_file_is_kept(run):
    Path("f.h5").write_text("notes")
    assert "already exists" in run().err
    assert Path("f.h5").read_text() == "notes"
    assert "is a folder" in run("--out", "in", "--force").err


def test_a_truncated_file_is_not_gone_on_with(run):
    run()
    Path("f.h5").write_bytes(Path("f.h5").read_bytes()[:-10])
    assert run().status == 1


def test_too_little_room_is_found_before_anything_is_written(run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=300_000))
    assert "0.3 MB free" in run().err
    assert not Path("f.h5").exists()


def test_features_beyond_half_precision_stop_it(run, make_vgg):
    make_vgg(Path("vgg"), gain=10)
    assert "too large for half precision" in run().err


def test_ids():
    names = ["a1/COCO_val2014_000000000042.jpg", "7.jp2", "0 copy.png"]
    assert list(map(image_id, names)) == [42, 7, 0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cat.png", "in/cat.png has no digits"),
        ("042.png", "in/042.png and in/val2014_42.png both have the id 42"),
        (f"{2**63}.png", "too large for an id"),
    ],
)
def test_a_name_without_an_id_of_its_own_stops_it_at_once(run, name, message):
    shutil.copy("in/val2014_3.png", f"in/{name}")
    assert message in run().err
    assert not Path("f.h5").exists()


@pytest.mark.parametrize("room", [2000, 5000])
def test_a_disk_that_refuses_the_file_is_one_message(run, disk, room):
    with disk.fill(room):
        ran = run("--size", 512)
    assert (ran.status, "cannot write f.h5: file too large" in ran.err) == (1, True)
    assert run().status == 0


def test_a_file_cut_in_its_header_is_named_as_truncated(run):
    run()
    Path("f.h5").write_bytes(Path("f.h5").read_bytes()[:1500])
    assert ("f.h5 is truncated" in run().err, run("--force").status) == (True, 0)

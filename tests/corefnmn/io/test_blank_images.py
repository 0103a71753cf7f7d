import numpy as np
import pytest
from PIL import Image

from corefnmn.datasets.jsonl.split import JsonLines
from corefnmn.io.blank_images import blank_warning
from corefnmn.io.images import read_image


@pytest.fixture(scope="module")
def photo(root):
    return np.array(Image.open(root / "examples/photo/coffee.jpg").reduce(4))


def warning(image):
    return blank_warning(read_image(image, 112).pixels) or ""


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_fewer_bits_in_a_16_bit_file_are_nearly_black(photo, tmp_path, bits):
    Image.fromarray(photo[..., 1].astype(np.uint16) << bits - 8).save(tmp_path / "a.png")
    assert "nearly black" in warning(tmp_path / "a.png")


def test_what_shows_next_to_nothing(photo):
    hot = photo // 16
    hot[5, 5] = 255
    assert "nearly black" in warning(hot)
    assert "nearly black" in warning((photo > 127).astype(int))
    assert "nearly white" in warning(255 - photo // 16)
    assert "nearly white" in warning(Image.new("RGBA", (9, 9)))
    assert "nearly blank" in warning(120 + photo // 16)
    assert "nearly blank" in warning(Image.new("RGB", (9, 9), "red"))


def test_a_dim_photo_and_a_small_thing_on_a_plain_ground_show_something(photo):
    dot = np.zeros((112, 112, 3), np.uint8)
    dot[50:56, 50:56, 2] = 255
    assert [warning(image) for image in (photo, photo // 3, dot, 255 - dot)] == [""] * 4


def test_a_data_set_names_its_first_blank_images_once(write_lines, tmp_path, caplog):
    for number in range(8):
        Image.new("RGB", (9, 9)).save(tmp_path / f"black{number}.png")
    rounds = [{"program": "Exist(Find[red])", "answer": "no"}]
    lines = ({"image": f"black{n}.png", "split": "train", "rounds": rounds} for n in range(8))
    path = write_lines(*lines)
    JsonLines(path, "train").fetch([0, *range(8)])
    *named, last = caplog.messages
    assert len(named) == 5
    assert all(f"black{n}.png: the picture is nearly black" in named[n] for n in range(5))
    assert last.startswith("more images are nearly black")


def test_features_name_a_blank_image(nmn, vgg, tmp_path, caplog):
    Image.new("RGB", (9, 9), "white").save(path := tmp_path / "7.png")
    ran = nmn("features", path, "--out", tmp_path / "f.h5", "--backbone", vgg, "--size", 64)
    assert ran.status == 0
    assert "7.png: the picture is nearly white" in caplog.text

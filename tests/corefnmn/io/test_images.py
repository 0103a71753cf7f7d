import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from benchmarks import image_files
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from corefnmn.families.classifier import answer_warnings
from corefnmn.io import image_formats
from corefnmn.io.images import read_image
from nmn_lang import NmnError

SOURCE = "Count(Find[red]); Count(Find[stroke]); Count(Find[yellow]); Describe[color](Find[4])"


@pytest.mark.parametrize("kind", image_files.KINDS)
def test_ordinary_files_give_the_same_answers(model, grid1, tmp_path, kind):
    image_files.KINDS[kind](Image.open(grid1), path := tmp_path / "my grid é.png")
    result = model.run(SOURCE, path)
    assert [r.answer for r in result.rounds] == ["six", "six", "five", "red"]
    assert result.warnings == []


@pytest.mark.slow
def test_many_images_give_the_same_answers_compressed_and_enlarged(model, data, monkeypatch):
    names = "JPEG, quality 75", "2x, bilinear", "3.5x, nearest, as JPEG 75"
    monkeypatch.setattr(image_files, "KINDS", {name: image_files.KINDS[name] for name in names})
    rows = image_files.measure(model, MnistDialog(data, "test"), 100)
    assert min(same for same, _ in rows.values()) >= 0.98


def test_the_benchmark_of_files_can_tell_a_bad_one(model, data, monkeypatch):
    kinds = {"BMP": image_files.KINDS["BMP"], "turned": lambda i, p: i.rotate(45).save(p, "PNG")}
    monkeypatch.setattr(image_files, "KINDS", kinds)
    rows = image_files.measure(model, MnistDialog(data, "valid"), 8)
    assert (rows["BMP"], rows["turned"][0] < 0.9, rows["turned"][1]) == ((1, 0), True, 1)


def test_a_colour_profile_is_applied_unless_it_is_damaged(grid1, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    pixels = np.array(Image.open(grid1))
    for stored, profile in [(pixels[..., ::-1], swapped), (pixels, srgb), (pixels, srgb[:200])]:
        Image.fromarray(stored).save(tmp_path / "x.png", icc_profile=profile)
        assert (
            np.abs(read_image(tmp_path / "x.png", (112, 112)).pixels - pixels.astype(int)).max()
            <= 1
        )


def test_arrays_and_pil_images(grid1):
    pixels = np.array(Image.open(grid1))
    tensor = torch.from_numpy(pixels).permute(2, 0, 1) / 255
    for image in (Image.open(grid1), pixels, pixels / 255, pixels.astype(int), tensor):
        assert np.array_equal(read_image(image, (112, 112)).pixels, pixels)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((5, 5, 7)), "shape"),
        (np.full((5, 5, 3), 200.0), "floats from 0 to 1"),
        (np.full((5, 5, 3), np.nan), "floats from 0 to 1"),
        (None, "not NoneType"),
        (Image.new("RGB", (0, 0)), "no pixels"),
    ],
)
def test_what_is_no_image(image, message):
    with pytest.raises(NmnError, match=message):
        read_image(image, (112, 112))


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("int32", 255), ("float32", 1)])
def test_deep_grey_images(grid1, dtype, white):
    grey = np.array(Image.open(grid1).convert("L"))
    deep = Image.fromarray((grey * (white / 255)).astype(dtype))
    assert np.array_equal(read_image(deep, (112, 112)).pixels[..., 0], grey)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "AVIF"])
def test_a_damaged_file_is_read_or_named(grid1, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(image_formats, "MAX_PIXELS", 10**6)  # a damaged size may be huge, and slow
    path, rng, exif = tmp_path / "image", np.random.default_rng(0), Image.Exif()
    exif.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0})
    Image.open(grid1).save(path, kind, exif=exif)
    whole, outcomes = np.fromfile(path, np.uint8), set()
    for _ in range(100):
        damaged = whole.copy()
        damaged[rng.integers(400, size=3)] = rng.integers(256, size=3)
        damaged.tofile(path)
        try:
            outcomes.add(read_image(path, (112, 112)).pixels.shape)
        except NmnError as error:
            outcomes.add(str(path) in error.message)
    assert {True} <= outcomes <= {True, (112, 112, 3)}


def test_too_many_pixels(grid1, monkeypatch):
    monkeypatch.setattr(image_formats, "MAX_PIXELS", 10_000)
    with pytest.raises(NmnError, match="limit of 10,000 pixels"):
        read_image(grid1, (112, 112))


def test_what_is_no_digit_grid_gets_a_warning(grid1):
    grid = Image.open(grid1)
    noise = np.random.default_rng(0).integers(256, size=(112, 112, 3))
    fractal = Image.effect_mandelbrot((300, 300), (-2, -1.5, 1, 1.5), 50)
    parts = [grid.crop((0, 0, side, side)) for side in (28, 56, 84)]
    for image in (noise, fractal, Image.new("RGB", (99, 99), "white"), *parts):
        (warning,) = answer_warnings.about_image(read_image(image, (112, 112)))
        assert "does not look like" in warning
        assert "--model photo" in warning
    (warning,) = answer_warnings.about_image(read_image(grid.convert("L"), (112, 112)))
    assert "grey" in warning

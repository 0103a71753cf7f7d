import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from corefnmn.io import images
from corefnmn.io.images import read_image, upright_size
from nmn_lang import NmnError

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.fixture(scope="module")
def photo(root):
    """Its sides are multiples of nothing."""
    return Image.open(root / "examples/photo/coffee.jpg").crop((0, 0, 587, 397))


def distance(picture, other):
    return np.abs(picture.pixels - other.pixels.astype(int)).mean()


def deep(photo):
    """In 16 bits. Its top is so dark that, by itself, it would pass for 8 bits."""
    grey = np.array(photo.convert("L"), np.uint16) * 257
    grey[:100] = 200
    return Image.fromarray(grey)


def with_hole(photo):
    image = photo.convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 200, 200))
    return image


KINDS = {
    **{f"{n}.jpg": lambda i, p, n=n: i.save(p, exif=exif(n)) for n in range(1, 9)},
    **{f"turned.{s}": lambda i, p: i.save(p, exif=exif(6)) for s in ("png", "tif", "webp")},
    "cmyk.jpg": lambda i, p: i.convert("CMYK").save(p),
    "profile.jpg": lambda i, p: i.save(p, icc_profile=SWAPPED),
    "deep.png": lambda i, p: deep(i).save(p),
    "clear.png": lambda i, p: with_hole(i).save(p),
    "clear.gif": lambda i, p: with_hole(i).save(p),
    "flat.heic": lambda i, p: pillow_heif.from_pillow(i).save(
        p, enc_params={"preset": "ultrafast"}
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_a_large_image_gives_what_it_would_if_it_were_read_whole(
    photo, tmp_path, monkeypatch, name
):
    KINDS[name](photo, path := tmp_path / name)
    sizes = (16, 24), 30
    expected = [read_image(path, size) for size in sizes]
    monkeypatch.setattr(images, "_LARGE", 1_000)
    monkeypatch.setattr(images, "_STRIP", 20_000)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1_000)
    for size, whole in zip(sizes, expected, strict=True):
        picture = read_image(path, size)
        assert picture.size == whole.size == upright_size(path)
        assert picture.pixels.shape == whole.pixels.shape
        assert distance(picture, whole) < 1.5
    assert Image.MAX_IMAGE_PIXELS == 1_000


def test_a_users_large_image_is_left_as_it_is(photo, tmp_path, monkeypatch):
    photo.save(tmp_path / "a.jpg", exif=exif(6))
    monkeypatch.setattr(images, "_LARGE", 1_000)
    with Image.open(tmp_path / "a.jpg") as image:
        picture = read_image(image, 30)
        assert (image.size, image.getexif()[0x0112]) == (photo.size, 6)
        array = np.array(ImageOps.exif_transpose(image)) / 255
    assert picture.size == photo.size[::-1]
    assert distance(read_image(array, 30), picture) < 1.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "size", [(8160, 6144), pytest.param((16384, 12288), marks=pytest.mark.slow)]
)
def test_a_phones_photo_is_read_without_being_decoded_whole(tmp_path, monkeypatch, size):
    image, limit = Image.new("L", size), Image.MAX_IMAGE_PIXELS
    image.paste(255, (0, 0, size[0] // 4, size[1] // 2))
    image.save(path := tmp_path / "IMG_1.JPG", exif=exif(6))
    made, new = [], Image.core.new
    monkeypatch.setattr(Image.core, "new", lambda mode, size: made.append(size) or new(mode, size))
    picture = read_image(path, (4, 4))
    assert picture.size == upright_size(path) == size[::-1]
    assert np.argwhere(picture.pixels[..., 0] > 127).tolist() == [[0, 2], [0, 3]]
    assert max(made) == (size[0] // 8, size[1] // 8)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("side", [14_200, 50_000])
def test_a_larger_one_is_refused_from_its_header(tmp_path, side):
    (path := tmp_path / "a.ppm").write_bytes(b"P5 %d %d 255 " % (side, side))
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(NmnError, match=r"a\.ppm is over the limit of 201,326,592 pixels"):
        read_image(path, 64)
    assert limit == Image.MAX_IMAGE_PIXELS

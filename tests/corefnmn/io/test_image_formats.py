import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from corefnmn.datasets.image_folders import by_number
from corefnmn.io.image_formats import image_files
from corefnmn.io.images import read_image, upright_size, write_image
from corefnmn.views.playground import pictures
from nmn_lang import NmnError

HEADER = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200)
RUN = "run", "-e", "Count(Find[red])", "--json", "--image"


@pytest.fixture(scope="module")
def heic(grid1, tmp_path_factory):
    """As a phone writes one: sideways, with its orientation."""
    image = Image.open(grid1).resize((224, 160)).rotate(90, expand=True)
    tags, path = Image.Exif(), tmp_path_factory.mktemp("phone") / "IMG_1.HEIC"
    tags[0x0112] = 6
    pillow_heif.from_pillow(image).save(path, quality=90, exif=tags.tobytes())
    return path


def test_heic_is_read_upright_alone_and_in_a_folder(nmn, heic):
    for image in (heic, heic.parent):
        ran = nmn(*RUN, image)
        assert (ran.status, ran.err, json.loads(ran.out)["rounds"][0]["answer"]) == (0, "", "six")
    assert upright_size(heic) == read_image(heic, 64).size == (224, 160)


def test_heic_and_avif_are_told_by_their_contents(heic, grid1, tmp_path):
    Image.open(grid1).save(avif := tmp_path / "a.heic", "AVIF", quality=90)
    avif.write_bytes(avif.read_bytes().replace(b"avif", b"mif1", 1))  # the brand that both may have
    for path in (avif, shutil.copy(heic, tmp_path / "a.jpg")):
        change = read_image(path, (112, 112)).pixels - np.array(Image.open(grid1), int)
        assert np.abs(change).mean() < 10


@pytest.mark.parametrize("is_whole", [True, False])
def test_without_the_extra_heic_is_named_with_the_remedy(
    nmn, heic, grid1, tmp_path, monkeypatch, is_whole
):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (path := tmp_path / "IMG_1.HEIC").write_bytes(heic.read_bytes() if is_whole else HEADER)
    shutil.copy(grid1, tmp_path)
    for image, answers in ((path, 0), (tmp_path, 1)):
        ran = nmn(*RUN, image)
        assert (ran.status, len(ran.out.splitlines())) == (1, answers)
        assert "IMG_1.HEIC: it is HEIC" in ran.err
        assert "pip install 'corefnmn[heic]'" in ran.err
        assert "damaged" not in ran.err


def test_a_heic_that_is_cut_short_is_named(heic, tmp_path):
    (path := tmp_path / "IMG_1.HEIC").write_bytes(HEADER)
    with pytest.raises(NmnError, match=r"IMG_1\.HEIC: it is HEIC, but is incomplete"):
        read_image(path, 64)
    path.write_bytes(heic.read_bytes()[:-2000])
    with pytest.raises(NmnError, match=r"cannot read the image .*IMG_1\.HEIC"):
        read_image(path, 64)


def test_heic_is_not_written(tmp_path):
    with pytest.raises(NmnError, match="not the name of an image"):
        write_image(np.zeros((2, 2, 3), np.uint8), tmp_path / "a.heic")


@pytest.mark.parametrize(("name", "kind"), [("a.DNG", "camera RAW"), ("a.jxl", "JPEG XL")])
def test_another_format_is_named_in_a_file_and_in_an_upload(grid1, tmp_path, name, kind):
    upload = pictures.new_upload(name)
    for path in (tmp_path / name, upload.path):
        if kind == "camera RAW":
            Image.open(grid1).save(path, "TIFF")  # its thumbnail
        else:
            path.write_bytes(b"\xff\x0a" + bytes(99))
    for read in (lambda: read_image(tmp_path / name, 64), lambda: upload.read(64)):
        with pytest.raises(NmnError, match=f"{name}: the format {kind} is not read"):
            read()


def test_a_heic_upload_is_read(heic):
    upload = pictures.new_upload("IMG_1.HEIC")
    shutil.copy(heic, upload.path)
    assert upload.read(64).size == (224, 160)


def test_a_folder_names_every_image_that_it_skips(heic, grid1, tmp_path, caplog):
    for name in ("1.png", "2.jpg_large", "3", ".hidden.png"):
        shutil.copy(grid1, tmp_path / name)
    for name in ("1.HEIC", "4.heif", "5.live"):
        shutil.copy(heic, tmp_path / name)
    for name in ("notes.txt", "clip.mov", "6.svg", *(f"raw{n}.dng" for n in range(7))):
        (tmp_path / name).write_text("BM is how a bitmap starts")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
    assert [Path(path).name for path in image_files([str(tmp_path)])] == ["1.png", "4.heif"]
    assert [message.split(" skipped ")[1].split(":")[0] for message in caplog.messages] == [
        "1.HEIC",
        "2.jpg_large, 3, 5.live",
        "6.svg",
        "raw0.dng, raw1.dng, raw2.dng, raw3.dng, raw4.dng and 2 more",
    ]


def test_a_data_sets_heic_is_found_by_its_number_or_named_with_the_remedy(heic, monkeypatch):
    assert by_number([heic.parent], [1], missing="refuse") == {1: heic}
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(NmnError, match=r"(?s)IMG_1\.HEIC.*corefnmn\[heic]"):
        by_number([heic.parent], [1], missing="refuse")

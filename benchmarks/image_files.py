"""Does a digit grid give the same answers in any ordinary file as in a clean PNG?

python -m benchmarks.image_files data/mnist [--images 1000] [--split test] [--model digits]

Each image is saved in each way, and its answers to ten random programs are compared.
"""

import argparse
import struct
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

import corefnmn
from benchmarks.handwritten import one_program
from corefnmn.datasets.mnist_dialog.split import MnistDialog
from nmn_lang import Program

Save = Callable[[Image.Image, Path], object]
_ROUNDS = 10  # for each image
_AT_ONCE = 50  # images, which share their programs


def _saved(kind: str, mode: str = "RGB", **options: object) -> Save:
    return lambda image, path: image.convert(mode).save(path, kind, **options)


def _enlarged(zoom: float, method: Image.Resampling, save: Save) -> Save:
    return lambda image, path: save(image.resize((round(zoom * image.width),) * 2, method), path)


def _turned(image: Image.Image, path: Path) -> None:
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    image.rotate(90).save(path, "JPEG", exif=exif, quality=90)


def _white_as_transparent(image: Image.Image, path: Path) -> None:
    pixels = np.array(image.convert("RGBA"))
    pixels[(pixels == 255).all(-1)] = 0
    Image.fromarray(pixels).save(path, "PNG")


def _deep(image: Image.Image, path: Path) -> None:
    """Pillow writes no 16-bit colour."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.array(image, int) * 257)
    header = struct.pack(">2I5B", *image.size, 16, 2, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


_PNG, _JPEG = _saved("PNG"), _saved("JPEG", quality=75)
KINDS: dict[str, Save] = {
    "BMP": _saved("BMP"),
    "RGBA, with white as transparent": _white_as_transparent,
    "16-bit PNG": _deep,
    "CMYK TIFF": _saved("TIFF", "CMYK"),
    "CMYK JPEG, quality 75": _saved("JPEG", "CMYK", quality=75),
    "JPEG, quality 75": _JPEG,
    "JPEG, quality 90, with EXIF rotation": _turned,
    "WebP, quality 80": _saved("WEBP"),
    "GIF, with a palette of its own": _saved("GIF"),
    "PNG, dithered to the web palette": _saved("PNG", "P"),
    **{
        f"{zoom}x, {method.name.lower()}{suffix}": _enlarged(zoom, method, save)
        for zoom in (2, 3.5)
        for method in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR)
        for suffix, save in (("", _PNG), (", as JPEG 75", _JPEG))
    },
}


def measure(model: corefnmn.Model, split: MnistDialog, count: int) -> dict[str, tuple[float, ...]]:
    """For each kind, the share of answers that agree, and of images that get a new warning."""
    rng, same, warned = Random(0), dict.fromkeys(KINDS, 0), dict.fromkeys(KINDS, 0)
    for start in range(0, count, _AT_ONCE):
        pixels = split.pixels(range(start, min(count, start + _AT_ONCE))).numpy()
        rounds = (one_program(split.scene(start), rng, set())[0] for _ in range(10 * _ROUNDS))
        # A Describe has a true answer in only the one scene that it was drawn for.
        kept = [r.statements[0] for r in rounds if not r.to_infix().startswith("Describe")]
        program = Program(kept[:_ROUNDS])
        clean = list(model.run_many(program, list(pixels)))
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(row)) for row in range(len(pixels))]
            for kind, save in KINDS.items():
                for array, path in zip(pixels, paths, strict=True):
                    save(Image.fromarray(array), path)
                for a, b in zip(clean, model.run_many(program, paths), strict=True):
                    pairs = zip(a.rounds, b.rounds, strict=True)
                    same[kind] += sum(x.answer == y.answer for x, y in pairs)
                    warned[kind] += a.warnings != b.warnings
    return {kind: (same[kind] / count / _ROUNDS, warned[kind] / count) for kind in KINDS}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=1000)
    options = parser.parse_args(arguments)
    split = MnistDialog(options.data, options.split)
    rows = measure(corefnmn.load(options.model), split, min(options.images, len(split)))
    for kind, (same, warned) in rows.items():
        print(f"{kind:<40}{same:8.2%} the same{warned:8.1%} warned")


if __name__ == "__main__":
    main()

"""When a digit grid's colours are changed, is the model right, or does it warn?

python -m benchmarks.image_colors data/mnist [--images 200] [--split valid] [--model digits]

An image is misread if Find gets an attribute of a cell wrong that it gets right in the clean image.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import corefnmn
from benchmarks.printed_digits import read_cells
from corefnmn.datasets.mnist_dialog.split import MnistDialog

Shift = Callable[[Image.Image], Image.Image]


def _channels(order: Sequence[int], image: Image.Image) -> Image.Image:
    return Image.fromarray(np.asarray(image)[..., order])


def _gamma(power: float, image: Image.Image) -> Image.Image:
    return image.point(lambda level: round(255 * (level / 255) ** power))


def _enhanced(kind: str, factor: float, image: Image.Image) -> Image.Image:
    changed: Image.Image = getattr(ImageEnhance, kind)(image).enhance(factor)
    return changed


def _hue(degrees: int, image: Image.Image) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    turned = hue.point(lambda level: (level + degrees * 256 // 360) % 256)
    return Image.merge("HSV", (turned, *rest)).convert("RGB")


def _palette(colors: int, method: Image.Quantize, image: Image.Image) -> Image.Image:
    return image.quantize(colors, method)


def _as_jpeg(shift: Shift, image: Image.Image) -> Image.Image:
    shift(image).convert("RGB").save(encoded := io.BytesIO(), "JPEG", quality=75)
    return Image.open(encoded)


SHIFTS: dict[str, Shift] = {
    **{
        "".join("RGB"[channel] for channel in order): partial(_channels, order)
        for order in list(permutations(range(3)))[1:]
    },
    "inverted": ImageOps.invert,
    **{f"gamma {power}": partial(_gamma, power) for power in (0.45, 0.7, 0.85, 1.2, 1.5, 2.2)},
    **{
        f"{kind.lower()} {factor}": partial(_enhanced, kind, factor)
        for kind in ("Brightness", "Contrast", "Color")
        for factor in (0.6, 0.8, 0.9, 1.1, 1.2, 1.5)
    },
    **{f"hue {degrees:+}": partial(_hue, degrees) for degrees in (-20, -10, 10, 20)},
    **{
        f"{colors} colours, {method.name.lower()}": partial(_palette, colors, method)
        for method in (Image.Quantize.MEDIANCUT, Image.Quantize.FASTOCTREE)
        for colors in (8, 16, 32, 64)
    },
    "3x, then 16 colours": lambda image: image.resize((3 * image.width,) * 2).quantize(16),
    "3x, then 32 colours": lambda image: image.resize((3 * image.width,) * 2).quantize(32),
    "2 bits a channel": partial(ImageOps.posterize, bits=2),
}
SHIFTS |= {
    f"{name}, as JPEG": partial(_as_jpeg, SHIFTS[name]) for name in ("BGR", "16 colours, mediancut")
}


def measure(
    model: corefnmn.Model, split: MnistDialog, count: int
) -> dict[str, tuple[float, float, float]]:
    """For each shift, the shares of images that are misread, warned of, and misread in silence."""
    clean = [Image.fromarray(pixels) for pixels in split.pixels(range(count)).numpy()]
    truths = [[list(cell.values()) for cell in split.scene(i).cells] for i in range(count)]
    was_right, warned = read_cells(model, clean, truths)
    rows = {"clean": (0.0, float(warned.mean()), 0.0)}
    for name, shift in SHIFTS.items():
        is_right, warned = read_cells(model, list(map(shift, clean)), truths)
        misread = (was_right & ~is_right).any((1, 2))
        rows[name] = misread.mean(), warned.mean(), (misread & ~warned).mean()
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--split", default="valid")
    parser.add_argument("--images", type=int, default=200)
    options = parser.parse_args(arguments)
    split = MnistDialog(options.data, options.split)
    rows = measure(corefnmn.load(options.model), split, min(options.images, len(split)))
    print(f"{'':<32}{'misread':>10}{'warned':>10}{'silently':>10}")
    for name, shares in rows.items():
        print(f"{name:<32}{''.join(f'{share:10.1%}' for share in shares)}")


if __name__ == "__main__":
    main()

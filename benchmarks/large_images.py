"""The peak memory and the time that reading a phone's largest photo takes, in each format.

python -m benchmarks.large_images [--size 16320 12240] [--formats jpg png tif heic]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

_PHOTO = Path(__file__).parents[1] / "examples" / "photo" / "coffee.jpg"
_OPTIONS: dict[str, dict[str, Any]] = {
    "jpg": {},
    "png": {"compress_level": 1},
    "tif": {"compression": "jpeg"},
    "heic": {"enc_params": {"preset": "ultrafast"}, "tile_size": 512},
}
# A process of its own reads each file. Linux tells its peak.
_READ = """
import re, sys, time
from corefnmn.io.images import read_image
start = time.process_time()
read_image(sys.argv[1], int(sys.argv[2]))
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(f"{int(peak) / 1024:6.0f} MB {time.process_time() - start:5.1f} s")
"""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--size", type=int, nargs=2, default=(16_320, 12_240))
    parser.add_argument("--formats", nargs="+", choices=_OPTIONS, default=["jpg", "png"])
    parser.add_argument("--side", default="1024", help="the longer side that it is scaled to")
    options = parser.parse_args(arguments)
    if "heic" in options.formats:
        import pillow_heif

        pillow_heif.register_heif_opener()
    image = Image.open(_PHOTO).resize(options.size, Image.Resampling.NEAREST)
    with tempfile.TemporaryDirectory() as folder:
        for kind in options.formats:
            image.save(path := Path(folder, f"photo.{kind}"), **_OPTIONS[kind])
            command = [sys.executable, "-c", _READ, str(path), options.side]
            print(f"{kind:<6}{subprocess.check_output(command, text=True)}", end="")


if __name__ == "__main__":
    main()

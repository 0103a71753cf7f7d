"""How long the commands take from start to end, beside a bare `import torch`.

python benchmarks/startup.py [--repeats 11] [--images 1000]
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

EXAMPLES = Path(__file__).parent.parent / "examples"
PROGRAM, IMAGE = EXAMPLES / "05_dialog.nmn", EXAMPLES / "images" / "grid1.png"


def seconds(arguments: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--images", type=int, default=1000, help="in the folder that is run (1000)")
    options = parser.parse_args()
    repeats, images = options.repeats, options.images
    with TemporaryDirectory() as folder:
        for index in range(images):
            shutil.copy(IMAGE, f"{folder}/{index}.png")
        nmn: list[str | Path] = ["-m", "corefnmn"]
        commands: dict[str, list[str | Path]] = {
            "nmn --help": [*nmn, "--help"],
            "nmn check": [*nmn, "check", PROGRAM],
            "import torch": ["-c", "import torch"],
            "nmn run, one image": [*nmn, "run", PROGRAM, "--image", IMAGE],
            f"nmn run --json, {images} images": [
                *nmn,
                "run",
                PROGRAM,
                "--image",
                folder,
                "--json",
            ],
        }
        # The commands take turns, so that a slow spell falls on all alike. The first pass warms up.
        passes = [[seconds(command) for command in commands.values()] for _ in range(repeats + 1)]
    for name, times in zip(commands, zip(*passes[1:], strict=True), strict=True):
        print(f"{name:<32}{median(times):6.2f} s   ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()

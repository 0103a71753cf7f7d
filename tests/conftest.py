import gc
import gzip
import hashlib
import json
import resource
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image, ImageDraw, ImageFont

import corefnmn
from corefnmn.cli.app import main
from corefnmn.core import devices, plugins
from corefnmn.datasets import mnist
from corefnmn.datasets.mnist_dialog.generate import generate
from corefnmn.training import initialization
from nmn_lang import Signature, register, signatures

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

gc.set_threshold(200_000)  # as nmn does; else searching for cycles takes a tenth of the time

ROOT = Path(__file__).parent.parent
LONG = (
    "test_training",
    "test_shapes",
    "test_faults",
    "test_distributed",
    "test_docs",
    "test_benchmarks",
    "test_pages",
    "test_photo_scripts",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long files go first, so that the workers end together. Training first is slow."""
    items.sort(key=lambda item: not item.path.stem.startswith(LONG))
    for item in items:
        if "trained" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session", autouse=True)
def auto_is_the_cpu():
    """Tests compare runs bit for bit, and sums on a GPU vary. A test of a GPU asks for it by name.

    Yields what `auto` does outside the tests.
    """
    real = devices._automatic
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "_automatic", lambda gpu: devices.CPU)
        yield real


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def grid1():
    return str(ROOT / "examples" / "images" / "grid1.png")


@pytest.fixture(scope="session")
def model():
    return corefnmn.load("digits", "cpu")


@pytest.fixture(scope="session")
def tiny():
    """Settings for a run of a few seconds."""
    return {
        "model": {"channels": [4, 4, 4, 4, 4], "generator_size": 8}
        | dict.fromkeys(["feature_size", "text_size", "hidden_size"], 8),
        "training": {
            "steps": 6,
            "batch_size": 2,
            "wordings": 6,
            "validate_every": 2,
            "validation_images": 4,
            "log_every": 1,
        },
    }


@pytest.fixture(scope="session")
def in_float64():
    """Given a monkeypatch, for runs that are compared: AdamW makes a full step even of rounding."""
    build = initialization.build
    return lambda patch: patch.setattr(
        initialization, "build", lambda *given, **options: build(*given, **options).double()
    )


@pytest.fixture
def nmn(capsys):
    """Runs the command in this process. An exception that escapes it fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    """No test sees what another registered. Calling it forgets them at once, as a new process."""
    built_in = dict(signatures._table)

    def forget():
        monkeypatch.setattr(signatures, "_table", dict(built_in))
        monkeypatch.setattr(plugins, "_registry", {})

    forget()
    return forget


@pytest.fixture
def write_lines(tmp_path):
    """Writes records as JSON Lines. Unless one names its image, it gets a random one, 48x32."""

    def write(*records, name="data.jsonl"):
        rng, lines = np.random.default_rng(0), []
        for index, record in enumerate(records):
            if isinstance(record, list):
                record = {"split": "train", "rounds": record}
            if isinstance(record, dict) and "image" not in record:
                record = {"image": f"{index}.png"} | record
                pixels = rng.integers(256, size=(32, 48, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(tmp_path / record["image"])
            lines.append(record if isinstance(record, str) else json.dumps(record))
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.fixture
def disk():
    """After `fill(size)`, and until its `with` ends, no file can grow past that size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    class Disk:
        def fill(self, size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            return self

        def __enter__(self):
            return self

        def __exit__(self, *_):
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return Disk()


@pytest.fixture
def own_modules():
    """Registers the signatures More(a, b) and Between[text](a, b, c) for one test."""
    register(Signature("More", 2, "context"))
    register(Signature("Between", 3, text="needed"))


def typeset_digits(count, rng):
    """Stand-ins for MNIST: digits from Pillow's own font, no two alike."""
    labels = np.arange(count, dtype=np.uint8) % 10
    images = []
    for label in labels:
        image = Image.new("L", (28, 28))
        font = ImageFont.load_default(int(rng.integers(20, 25)))
        place = tuple(14 + rng.uniform(-1, 1, 2))
        ImageDraw.Draw(image).text(place, str(label), 255, font, "mm", stroke_width=0.6)
        images.append(np.asarray(image.rotate(rng.uniform(-8, 8), Image.Resampling.BILINEAR)))
    return np.stack(images), labels


@pytest.fixture(scope="session")
def mnist_files(tmp_path_factory):
    """A folder of four small IDX files, and their checksums."""
    folder, rng, checksums = tmp_path_factory.mktemp("mnist"), np.random.default_rng(0), {}
    arrays = (*typeset_digits(600, rng), *typeset_digits(100, rng))
    for name, array in zip(mnist.CHECKSUMS, arrays, strict=True):
        data = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()
        (folder / f"{name}.gz").write_bytes(gzip.compress(data))
        checksums[name] = hashlib.md5(data).hexdigest()
    return folder, checksums


@pytest.fixture
def mnist_folder(mnist_files, monkeypatch):
    monkeypatch.setattr(mnist, "CHECKSUMS", mnist_files[1])
    return mnist_files[0]


@pytest.fixture(scope="session")
def data(mnist_files, tmp_path_factory):
    """A small data set of the typeset digits."""
    out = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mnist, "CHECKSUMS", mnist_files[1])
        generate(out, mnist_files[0], sizes=(1500, 40, 100))
    return out

"""Ways to tell the detector what it sees and the VQA network what to say; and the real networks."""

import json
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image

import corefnmn
from corefnmn.backbones.embedders import Detector
from corefnmn.backbones.text_encoder import TextEncoder
from corefnmn.families.photo.reader import Reader
from corefnmn.families.photo.vqa import Vqa


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("pretrained"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def coffee(root):
    return root / "examples" / "photo" / "coffee.jpg"


def unrelated_vectors(size):
    """For a network's `_encode`: no two texts are alike."""

    def encode(_, texts):
        rngs = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        return torch.tensor(np.array([rng.normal(size=size) for rng in rngs]), dtype=torch.float32)

    return encode


def detections(detector, things):
    """What `detect` gives if it sees these things: (noun, box) or (noun, box, logit)."""
    things = [(*thing, 0.0)[:3] for thing in (*things, ("rock", (0, 0, 1, 1), -30.0))]
    features = 20 * detector.queries([noun for noun, _, _ in things])
    features[:, -1] = torch.tensor([logit - 20 for *_, logit in things])
    return features, torch.tensor([box for _, box, _ in things], dtype=torch.float32)


def write_settings(folder, version, **networks):
    settings = {key: str(path) for key, path in networks.items()} | {"bf16": False}
    config = {"format": "corefnmn-photo", "version": version, "model": settings}
    (folder / "config.json").write_text(json.dumps(config))


def staging(folder, monkeypatch, version, **networks):
    monkeypatch.setattr(Detector, "_encode", unrelated_vectors(64))
    write_settings(folder, version, **networks)
    model = corefnmn.load(folder, "cpu")

    def stage(*things):
        seen = detections(model.encoder.detector, things)
        monkeypatch.setattr(model.encoder.detector, "detect", lambda _: seen)
        return model.dialog(np.tile(np.arange(200, dtype=np.uint8), (100, 1)))

    return stage


@pytest.fixture
def staged(tiny_photo, tmp_path, monkeypatch):
    """Opens a dialog in which the detector sees these things: (noun, box) or (noun, box, logit).

    Its folder is of version 1, so the modules have the detector alone.
    """
    networks = {"detector": tiny_photo / "owl", "describer": tiny_photo / "siglip"}
    return staging(tmp_path, monkeypatch, 1, **networks)


class Script:
    """Stands in for the VQA network. It says no to all but what `says` has a part of.

    A value of `says` is an answer, or a pair of them: for a look to the left, and to the right.
    """

    def __init__(self):
        self.says, self.batches = {}, []

    @property
    def asked(self):
        return [query.question for batch in self.batches for query in batch]

    def answer(self, image, queries):
        self.batches.append(queries)
        return [self._chances(query) for query in queries]

    def _chances(self, query):
        said = next((v for part, v in self.says.items() if part in query.question), "no")
        if isinstance(said, tuple):
            columns = query.bias[1:].view(4, 4).amax(0)
            said = said[bool(columns[2:].max() > columns[:2].max())]
        return dict.fromkeys(query.candidates, 0.0005) | (
            {said: 0.99} if said in query.candidates or not query.candidates else {}
        )


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(Vqa, "answer", script.answer)
    return script


@pytest.fixture
def scripted(tiny_photo, tmp_path, monkeypatch, script):
    """As `staged`, with the shipped heads. The VQA network follows `script`, and sees these things.

    The tiny text encoder can read nothing, so a pronoun is the latest mention, and a bat a thing.
    """
    monkeypatch.setattr(Reader, "resolve", lambda _, mentions, *rest: mentions[-1])
    monkeypatch.setattr(Reader, "things_in", lambda _, text: ("bat",) * (text == "bat"))
    networks = {"detector": "owl", "vqa": "blip", "text_encoder": "bert"}
    stage = staging(tmp_path, monkeypatch, 2, **{k: tiny_photo / v for k, v in networks.items()})

    def open_dialog(*things):
        for noun, *_ in things:
            script.says |= {f"is there a {noun}?": "yes", f"are there any {noun}s?": "yes"}
        return stage(*things)

    return open_dialog


class Album:
    """Photos of things that the detector is told of, a model that sees them, and their data."""

    def __init__(self, folder):
        self.folder, self.model, self.things = folder, folder / "start", []

    def photo(self, *things):
        """Its shade is its number."""
        path = self.folder / f"{len(self.things)}.png"
        Image.new("RGB", (20, 10), (len(self.things), 128, 128)).save(path)
        self.things.append(things)
        return str(path)

    def data(self, *lines):
        """Each line is of the train split, unless it says otherwise."""
        path = self.folder / "data.jsonl"
        path.write_text("\n".join(json.dumps({"split": "train"} | line) for line in lines))
        return path

    def train(self, *lines, out="run", train_only=(), modules=None, **recipe):
        return corefnmn.train(
            self.data(*lines),
            self.folder / out,
            init=self.model,
            config={"training": {"steps": 10, "warmup": 0} | recipe},
            train_only=train_only,
            modules=modules,
            device="cpu",
        )


@pytest.fixture
def album(tiny_photo, tmp_path, monkeypatch, script):
    """The VQA network follows `script`."""
    album = Album(tmp_path)
    monkeypatch.setattr(Detector, "_encode", unrelated_vectors(64))
    monkeypatch.setattr(TextEncoder, "_encode", unrelated_vectors(384))
    monkeypatch.setattr(Detector, "detect", lambda d, x: detections(d, album.things[x[0, 0, 0]]))
    album.model.mkdir()
    networks = {"detector": "owl", "vqa": "blip", "text_encoder": "bert"}
    write_settings(album.model, 2, **{key: tiny_photo / name for key, name in networks.items()})
    return album


@contextmanager
def downloading():
    try:
        yield
    except corefnmn.NmnError as error:
        if "cannot be downloaded" not in error.message:
            raise
        pytest.skip(error.message)


@pytest.fixture(scope="module")
def real_photo():
    """The shipped model, with its networks loaded. It skips if they cannot be downloaded."""
    with downloading():
        model = corefnmn.load("photo", "cpu")
        assert model.encoder.vqa
        assert model.reader.encoder
    return model


@pytest.fixture(scope="module")
def real_old_photo(root):
    with downloading():
        model = corefnmn.load(root / "tests" / "stored" / "1" / "photo", "cpu")
        assert model.encoder._describer.get()
    return model
